"""Operators that send notifications and requests. Nothing leaves the outbox unless the check commits."""

from collections.abc import Mapping
from dataclasses import field
from functools import cached_property
from typing import Any, Literal

import msgspec

from theseus.dataflow import Input, Lineage, Outcome, Record, Relation, Resource, Unexpanded, operator
from theseus.errors import TheseusError
from theseus.operators.request_template import RequestTemplate
from theseus.operators.resources import CheckLog, CheckTransaction
from theseus.store.model import DeliveryRoute, OutboxMessage


@operator(inline=True)
class Notify:
    """Send rows, in one message, to the agent's `notify` destinations. False if there are no rows.

    `to` names other destinations instead, and `title` heads the message. Gather a stream with Queue
    first, or each row is a message. Changes reports its own events and needs no Notify.
    """

    rows: Input[Relation[Any]]
    to: Unexpanded[str | list[str]] = field(default_factory=list)
    title: str | None = None

    @property
    def destinations(self) -> list[str]:
        return [self.to] if isinstance(self.to, str) else self.to

    def fire(
        self,
        rows: Relation[Any],
        transaction: Resource[CheckTransaction],
        log: Resource[CheckLog],
        lineage: Resource[Lineage],
    ) -> Relation[Any] | Literal[Outcome.FALSE]:
        if log.reject_invalid_input(lineage, "a notification") or not rows:
            return Outcome.FALSE
        payload = _build_payload(transaction, _to_json_records(rows)) | {"title": self.title}
        routes = [DeliveryRoute(destination, 0.0) for destination in self.destinations] or transaction.routes
        if not routes:
            log.add_warning(
                'Notify has rows but nowhere to send them. Add "notify" to the agent, or "to" to the step.'
            )
        for route in routes:
            transaction.enqueue_message(OutboxMessage("message", route.destination, payload, route.due))
        return rows


@operator(inline=True)
class Action:
    """Make an HTTP request for each row, tried until accepted, with an Idempotency-Key. False if no rows.

    `{field}` in `url`, `headers`, `json` or `form` is the row's value, escaped for its position; it cannot
    stand in the host. Without `json` or `form`, the body is the row as JSON.
    """

    rows: Input[Relation[Record]]
    url: Unexpanded[str]
    method: str = "POST"
    headers: Unexpanded[dict[str, str]] = field(default_factory=dict)
    json: Unexpanded[Any] = None
    form: Unexpanded[dict[str, Any] | None] = None
    timeout: float = 15.0

    def __post_init__(self) -> None:
        self.template.validate()

    @cached_property
    def template(self) -> RequestTemplate:
        return RequestTemplate(
            self.url, self.method.upper(), self.headers, self.json, self.form, self.timeout
        )

    @cached_property
    def destinations(self) -> list[str]:
        return [self.template.destination_key]

    def fire(
        self,
        rows: Relation[Record],
        transaction: Resource[CheckTransaction],
        log: Resource[CheckLog],
        lineage: Resource[Lineage],
    ) -> Relation[Record] | Literal[Outcome.FALSE]:
        if log.reject_invalid_input(lineage, "an action"):
            return Outcome.FALSE
        records = _to_json_records(rows)
        # Validate every row first: a misspelt field must fail the step before any request is enqueued.
        for record in records:
            self.template.build_request(record)
        for record in records:
            transaction.enqueue_message(
                OutboxMessage("request", self.destinations[0], _build_payload(transaction, [record]), 0.0)
            )
        return rows if records else Outcome.FALSE


def _build_payload(transaction: CheckTransaction, records: list[Record]) -> dict[str, Any]:
    return {"rows": records, "url": transaction.url, "at": transaction.start_time}


def _to_json_records(rows: Relation[Any]) -> list[Record]:
    try:
        return [
            msgspec.to_builtins(dict(row) if isinstance(row, Mapping) else {"value": row}) for row in rows
        ]
    except TypeError as error:
        raise TheseusError(f"only JSON values can be sent ({error}). Extract records first.") from None
