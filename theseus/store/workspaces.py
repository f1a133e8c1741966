"""Looking up and registering a workspace in a database that several may share."""

from dataclasses import dataclass
from typing import NamedTuple
from uuid import uuid4

from sqlalchemy import Connection, func, select

from theseus.errors import InputError
from theseus.store.schema import workspaces


class WorkspaceRow(NamedTuple):
    id: int
    identity: str


@dataclass(frozen=True)
class Tenant:
    """The workspace that is opening a store."""

    name: str
    owns_store: bool
    """Whether the store is in the workspace's `.theseus/`. If so, the `home` row is used whatever its name.
    """
    must_exist: bool
    """Whether to require an existing row: the one with `name`, or else the `home` row."""

    def find_row(self, connection: Connection) -> WorkspaceRow | None:
        """Return the workspace's row, or None if `register_workspace` must create or update it."""
        query = select(workspaces.c.id, workspaces.c.identity).where(workspaces.c.name == self.name)
        row = connection.execute(query.where(workspaces.c.home) if self.owns_store else query).first()
        return WorkspaceRow(*row) if row else None

    def check_may_create(self, label: str) -> None:
        """Raise InputError, naming the database by `label`, if `must_exist` is true."""
        if self.must_exist:
            raise InputError(f"there is no store in {label}")

    def register_workspace(self, connection: Connection, label: str) -> WorkspaceRow:
        """Create the workspace's row, or update it after its directory has moved. Requires the write lock."""
        rows = connection.execute(select(workspaces).order_by(workspaces.c.name)).all()
        same_name_rows = [row for row in rows if row.name == self.name]
        home_rows = [row for row in rows if row.home]
        if self.owns_store and (matches := home_rows or same_name_rows):
            name_update = {} if same_name_rows else {"name": self.name}
            connection.execute(
                workspaces.update().filter_by(id=matches[0].id).values(home=True, **name_update)
            )
            return WorkspaceRow(matches[0].id, matches[0].identity)
        if self.must_exist:
            if home_rows:
                return WorkspaceRow(home_rows[0].id, home_rows[0].identity)
            raise InputError(
                f'the store {label} has no workspace "{self.name}".'
                f" Set THESEUS_WORKSPACE to one of: {', '.join(row.name for row in rows)}"
            )
        new_row = WorkspaceRow((connection.scalar(select(func.max(workspaces.c.id))) or 0) + 1, uuid4().hex)
        connection.execute(
            workspaces.insert().values(name=self.name, home=self.owns_store, **new_row._asdict())
        )
        return new_row
