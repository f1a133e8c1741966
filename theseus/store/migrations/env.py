"""Alembic's entry point. The caller supplies the connection and manages the transaction."""

from alembic import context

from theseus.store import schema

context.configure(connection=context.config.attributes["connection"], version_table=schema.revision.name)
context.run_migrations()
