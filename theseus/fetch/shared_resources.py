"""Reference-counted resources that one agent's concurrent checks share."""

from collections.abc import Callable
from typing import Any, Protocol

from theseus.fetch.access import Access

type ResourceKey = tuple[type, Access]


class Closable(Protocol):
    async def close(self) -> None: ...


class SharedResources:
    """Holds one resource per type and `Access` object, and closes it when its last lease is released."""

    def __init__(self) -> None:
        self._entries: dict[ResourceKey, tuple[Any, set[ResourceLease[Any]]]] = {}

    def acquire[T: Closable](
        self, resource_type: type[T], access: Access, factory: Callable[[], T]
    ) -> ResourceLease[T]:
        """Return a lease on the `resource_type` of `access`, calling `factory` if there is none yet."""
        key = resource_type, access
        if key not in self._entries:
            self._entries[key] = factory(), set()
        resource, leases = self._entries[key]
        lease = ResourceLease(resource, self, key)
        leases.add(lease)
        return lease

    async def release(self, lease: ResourceLease[Any]) -> None:
        """Release `lease`. Releasing it again has no effect."""
        resource, leases = self._entries.get(lease.key, (None, set()))
        if lease in leases:
            leases.remove(lease)
            if not leases:
                del self._entries[lease.key]
                await resource.close()

    async def close(self) -> None:
        while self._entries:
            _, (resource, _) = self._entries.popitem()
            await resource.close()


class ResourceLease[T: Closable]:
    def __init__(self, resource: T, owner: SharedResources, key: ResourceKey) -> None:
        self.resource = resource
        self.key = key
        self._owner = owner

    async def release(self) -> None:
        await self._owner.release(self)
