"""TLS contexts for custom certificate authorities."""

import ssl
from functools import lru_cache

from theseus.errors import InputError


@lru_cache(maxsize=64)
def load_tls_context(ca_path: str) -> ssl.SSLContext:
    """Return a context that trusts the certificates in `ca_path`. Raises InputError if it is unreadable."""
    try:
        return ssl.create_default_context(cafile=ca_path)
    except OSError:
        message = f"cannot read certificates from {ca_path}. Set verify to a PEM file, true or false"
        raise InputError(message, key_path=("verify",)) from None
