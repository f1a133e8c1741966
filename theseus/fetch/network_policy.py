"""The network policy: an origin that is not configured in the agent file must have a public IP address.

Pages control their links and redirects, so without it any site could read the user's private network (SSRF).
"""

import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

from theseus.fetch.errors import ForbiddenError
from theseus.fetch.resolver import ThreadPoolResolver
from theseus.fetch.urls import Origin

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
_PROTOCOL_ASSIGNMENTS = ip_network("192.0.0.0/24")  # `is_global` is true for its two anycast addresses.
_LOCAL_SUFFIXES = (".localhost", ".local", ".internal", ".lan", ".home.arpa")


class PrivateAddressError(OSError):
    """The IP address is not public. It is an OSError so that aiohttp tries the host's other addresses."""


def is_public_address(address_text: str) -> bool:
    """Return whether `address_text`, or the IPv4 address embedded in it, is a global unicast address."""
    address = ip_address(address_text)
    if isinstance(address, IPv6Address):
        nat64_address = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if embedded_address := nat64_address or address.ipv4_mapped or address.sixtofour:
            return is_public_address(str(embedded_address))
        return address.is_global and address in _GLOBAL_UNICAST
    return address.is_global and not address.is_multicast and address not in _PROTOCOL_ASSIGNMENTS


def create_public_socket(address_info: tuple[Any, ...]) -> socket.socket:
    """Create a socket for `address_info`, or raise PrivateAddressError.

    As aiohttp's socket factory, it checks the address that is connected to, which prevents DNS rebinding.
    """
    family, socket_type, protocol, _, address = address_info
    if not is_public_address(address[0]):
        raise PrivateAddressError
    return socket.socket(family, socket_type, protocol)


async def require_public_host(origin: Origin, resolver: ThreadPoolResolver) -> None:
    """Raise ForbiddenError if `origin` has a local name or resolves to a private address.

    This replaces `create_public_socket` when a proxy opens the connection.
    """
    hostname = origin.hostname.rstrip(".")
    if hostname.endswith(_LOCAL_SUFFIXES) or not ("." in hostname or ":" in hostname):
        raise make_private_address_error(origin)
    try:
        addresses = await resolver.resolve(hostname)
    except socket.gaierror:
        return  # On many networks, only the proxy can resolve public names.
    if not all(is_public_address(address["host"]) for address in addresses):
        raise make_private_address_error(origin)


def make_private_address_error(origin: Origin) -> ForbiddenError:
    return ForbiddenError(
        f"{origin.host} is a private address. Links and redirects may lead only to public addresses, "
        "or to a host and port that is configured in the agent file"
    )
