"""Creating and migrating the schema. Alembic is imported only if a migration is needed."""

from pathlib import Path

from sqlalchemy import Connection, inspect, select
lazy from alembic import command
lazy from alembic.config import Config

from theseus.store import schema
from theseus.store.errors import StoreUnavailableError

MIGRATIONS_DIRECTORY = Path(__file__).with_name("migrations")


def get_revision(connection: Connection) -> str | None:
    """Return the schema revision, or None if the database has no store tables."""
    if not inspect(connection).has_table(schema.revision.name):
        return None
    revision: str | None = connection.scalar(select(schema.revision.c.version_num))
    return revision


def upgrade_schema(connection: Connection, label: str) -> None:
    """Create or migrate the tables in the caller's transaction, so that a crash leaves no partial schema.

    Raises StoreUnavailableError, naming the store by `label`, if its revision is newer than
    `schema.REVISION`.
    """
    revision = get_revision(connection)
    if revision is None:
        schema.metadata.create_all(connection, checkfirst=False)
        schema.revision.create(connection)
        connection.execute(schema.revision.insert().values(version_num=schema.REVISION))
    elif revision > schema.REVISION:
        raise StoreUnavailableError(
            f"the store {label} was written by a newer release of Theseus (schema {revision};"
            f" this release supports {schema.REVISION}). Upgrade Theseus"
        )
    elif revision < schema.REVISION:
        command.upgrade(build_alembic_config(connection), "head")


def build_alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY).replace("%", "%%"))
    return config
