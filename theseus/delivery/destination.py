"""Alert destinations and their due times.

A *destination key* is the URL with secrets unexpanded, or the settings as JSON. The outbox holds its
*stored key*, which is a reference if the destination key may contain a literal credential.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime, time, timedelta
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from theseus.config.destination_references import build_reference, format_channel_name, to_stored_key
from theseus.config.schedule import get_time_zone
from theseus.dataflow import Plan
from theseus.operators.request_template import RequestTemplate
from theseus.store.model import DeliveryRoute

NO_DESTINATION = ""
"""The destination key of alerts whose destination was removed from the agent file."""


class Destination(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """An entry of `notify` in mapping form."""

    url: str
    """An Apprise URL, or an http(s) URL for a JSON webhook."""
    name: str | None = None
    """The name shown in `status` and in error messages."""
    digest: Literal["hourly", "daily"] | None = None
    """Collect alerts and send them as one message per period."""
    at: str | None = None
    """The time of day of a daily digest, in the agent's time zone. Default: 08:00."""
    title: str | None = None
    """A Jinja template for the message title."""
    template: str | None = None
    """A Jinja template for the text of each record event, or for the body of a webhook."""
    headers: dict[str, str] = {}
    """Additional HTTP headers, for a webhook."""
    timeout: Annotated[float, Meta(gt=0, le=600)] = 15.0
    """The number of seconds to wait for a response."""


NotifyEntry = str | Destination
Endpoint = Destination | RequestTemplate
"""What a destination key encodes."""


def to_destination(entry: NotifyEntry) -> Destination:
    return Destination(entry) if isinstance(entry, str) else entry


def encode_destination(entry: NotifyEntry) -> str:
    """Return the destination key of `entry`: its URL if it has no other settings, or else its JSON."""
    destination = to_destination(entry)
    has_only_url = destination == Destination(destination.url)
    return destination.url if has_only_url else msgspec.json.encode(destination).decode()


def decode_endpoint(destination_key: str) -> Endpoint:
    if RequestTemplate.is_destination_key(destination_key):
        return msgspec.json.decode(destination_key, type=RequestTemplate)
    if destination_key.startswith('{"'):
        return msgspec.json.decode(destination_key, type=Destination)
    return Destination(destination_key)


def is_http_url(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def get_channel_name(endpoint: Endpoint) -> str:
    """Return a display name for `endpoint` that omits every part of its URL that could be a secret."""
    return (isinstance(endpoint, Destination) and endpoint.name) or format_channel_name(endpoint.url)


def get_stored_channel_name(stored_key: str) -> str:
    return build_reference(stored_key).channel


def build_routes(
    entries: Iterable[NotifyEntry], now: float, timezone: str | None = None
) -> list[DeliveryRoute]:
    """Return the stored key and earliest delivery time of each entry, for events detected at `now`."""
    return [
        DeliveryRoute(
            to_stored_key(encode_destination(entry)), _compute_due_time(to_destination(entry), now, timezone)
        )
        for entry in entries
    ]


def list_destination_keys(entries: Iterable[NotifyEntry], plan: Plan | None = None) -> list[str]:
    """Return the distinct destination keys of `entries` and of the steps of `plan`."""
    plan_keys = [key for _, key in iter_plan_destinations(plan)] if plan else []
    return list(dict.fromkeys([*map(encode_destination, entries), *plan_keys]))


def iter_plan_destinations(plan: Plan) -> Iterator[tuple[str, str]]:
    """Yield (step name, destination key) for each destination set in a step of `plan` or its sub-plans."""
    for step_name, step in plan.steps.items():
        yield from ((step_name, key) for key in getattr(step.operator, "destinations", ()))
        if isinstance(sub_plan := getattr(step.operator, "plan", None), Plan):
            yield from ((step_name, key) for _, key in iter_plan_destinations(sub_plan))


def _parse_time_of_day(text: str) -> time:
    return time.fromisoformat(text.strip().zfill(5))


def _compute_due_time(destination: Destination, now: float, timezone: str | None) -> float:
    if destination.digest is None:
        # 0 instead of `now`, so that setting the clock back cannot delay an alert.
        return 0.0
    local_now = datetime.fromtimestamp(now, get_time_zone(timezone))
    if destination.digest == "hourly":
        return local_now.replace(minute=0, second=0, microsecond=0).timestamp() + 3600
    due_today = datetime.combine(
        local_now.date(), _parse_time_of_day(destination.at or "08:00"), local_now.tzinfo
    )
    return (due_today if due_today.timestamp() > now else due_today + timedelta(days=1)).timestamp()
