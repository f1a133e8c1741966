"""Add the diffs of events, the delivery state of each recipient, and the profiles of agents."""

import json

import sqlalchemy as sa
from alembic import op

from theseus.config.destination_references import to_stored_key
from theseus.store.codec import compute_hash_id

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("theseus_events", sa.Column("diff", sa.Text()))
    op.add_column("theseus_events", sa.Column("diff_blob", sa.LargeBinary()))
    op.add_column("theseus_events", sa.Column("suppressed", sa.Text()))
    op.add_column("theseus_events", sa.Column("summary", sa.Text()))
    op.add_column("theseus_batches", sa.Column("failed_at", sa.Double(), nullable=False, server_default="0"))
    op.add_column("theseus_batches", sa.Column("recipients", sa.Text()))
    op.execute("UPDATE theseus_batches SET failed_at = retry_at")
    op.add_column(
        "theseus_agents", sa.Column("suppressed", sa.BigInteger(), nullable=False, server_default="0")
    )
    op.add_column("theseus_agents", sa.Column("profile", sa.Text(), nullable=False, server_default=""))
    op.execute("INSERT INTO theseus_settings SELECT id, 'redaction pending', 'true' FROM theseus_workspaces")
    _redact_routes(op.get_bind())
    _redact_destination_settings(op.get_bind())


def _redact_routes(connection: sa.Connection) -> None:
    """Replace each destination that may hold a credential with its reference. The route's id changes."""
    query = sa.text("SELECT workspace, id, agent, kind, destination FROM theseus_routes")
    for workspace, old_id, agent_id, kind, destination in connection.execute(query).all():
        if (key := to_stored_key(destination)) == destination:
            continue
        values = {
            "workspace": workspace,
            "old_id": old_id,
            "id": compute_hash_id(agent_id, f"{kind} {key}"),
            "agent": agent_id,
            "address": compute_hash_id(0, key),
            "kind": kind,
            "key": key,
        }
        for statement in (
            "DELETE FROM theseus_routes WHERE workspace = :workspace AND id IN (:old_id, :id)",
            "INSERT INTO theseus_routes VALUES (:workspace, :id, :agent, :address, :kind, :key)",
            "UPDATE theseus_outbox SET route = :id WHERE workspace = :workspace AND route = :old_id",
            "UPDATE theseus_batches SET route = :id WHERE workspace = :workspace AND route = :old_id",
        ):
            connection.execute(sa.text(statement), values)


def _redact_destination_settings(connection: sa.Connection) -> None:
    query = sa.text("SELECT workspace, name, value FROM theseus_settings WHERE name LIKE 'destinations of %'")
    update = sa.text(
        "UPDATE theseus_settings SET value = :value WHERE workspace = :workspace AND name = :name"
    )
    for workspace, name, value in connection.execute(query).all():
        keys = json.dumps(list(map(to_stored_key, json.loads(value))))
        connection.execute(update, {"workspace": workspace, "name": name, "value": keys})
