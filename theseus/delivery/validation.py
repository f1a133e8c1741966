"""Validates destinations when an agent file is loaded, before any alert depends on them."""

import re
import zlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from theseus.config.conversion import prefix_error_path
from theseus.config.destination_references import hash_without_passwords
from theseus.config.secrets import Secrets
from theseus.dataflow import Plan
from theseus.delivery.destination import (
    Destination,
    Endpoint,
    NotifyEntry,
    decode_endpoint,
    is_http_url,
    iter_plan_destinations,
    to_destination,
)
from theseus.errors import InputError

# These import Apprise, Jinja or yarl.
lazy from theseus.delivery.apprise_sender import create_service
lazy from theseus.delivery.body_template import BodyTemplate
lazy from theseus.delivery.templates import MessageTemplates
lazy from theseus.fetch import Access, validate_url

# These webhooks reject a body of {"events": [...]}, so they need their Apprise URL.
_APPRISE_URLS_BY_WEBHOOK_PATTERN = {
    r"https://(\w+\.)?discord(app)?\.com/api/webhooks/": "discord://WEBHOOK_ID/WEBHOOK_TOKEN",
    r"https://hooks\.slack\.com/services/": "slack://TOKEN_A/TOKEN_B/TOKEN_C",
}


def validate_destination(
    entry: NotifyEntry, secrets: Secrets, root: Path, fields: Collection[str] | None = None
) -> None:
    """Raise InputError if `entry` is not a usable destination.

    `root` is the workspace directory. `fields` are the field names of the agent's records, if known.
    """
    destination = to_destination(entry)
    url = secrets.expand_url(destination.url.strip())
    if destination.at is not None:
        _validate_digest_time(destination.at, destination.digest)
    if is_http_url(url):
        _validate_webhook(destination, url, secrets, fields)
    elif destination.headers:
        raise InputError('"headers" is only for http(s) webhooks. Remove it.', key_path=("headers",))
    else:
        _validate_apprise_destination(destination, url, root, fields)


def validate_plan_destinations(plan: Plan, secrets: Secrets, root: Path) -> None:
    """Raise InputError if a Notify or Action step of `plan` has an invalid destination."""
    for step_name, destination_key in iter_plan_destinations(plan):
        endpoint = decode_endpoint(destination_key)
        try:
            if isinstance(endpoint, Destination):
                validate_destination(endpoint, secrets, root)
            else:
                secrets.expand(destination_key)  # Raises if a variable is unset.
                _validate_request_settings(endpoint, secrets.expand_url(endpoint.url), secrets)
        except InputError as error:
            raise InputError(f'step "{step_name}": {error.problem}', key_path=("steps", step_name)) from None


def _validate_digest_time(time_text: str, digest: str | None) -> None:
    if digest != "daily":
        message = '"at" requires a daily digest. Add "digest: daily", or remove "at".'
        raise InputError(message, key_path=("at",))
    if not re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d", time_text.strip(), re.ASCII):
        message = f'"at" must be a time on the 24-hour clock, such as 18:30, got "{time_text}".'
        raise InputError(message, key_path=("at",))


def _validate_webhook(
    destination: Destination, url: str, secrets: Secrets, fields: Collection[str] | None
) -> None:
    if destination.title is not None:
        message = '"title" does not apply to a webhook. Remove it, or write the whole body as "template".'
        raise InputError(message, key_path=("title",))
    if destination.template is not None:
        with prefix_error_path("template"):
            secrets.expand(destination.template)  # Raises if a variable is unset.
        BodyTemplate(destination, fields)
    for pattern, apprise_url in _APPRISE_URLS_BY_WEBHOOK_PATTERN.items():
        if destination.template is None and re.match(pattern, url):
            raise InputError(f"this service does not accept generic JSON. Use the Apprise URL {apprise_url}.")
    _validate_request_settings(destination, url, secrets)


def _validate_request_settings(endpoint: Endpoint, url: str, secrets: Secrets) -> None:
    validate_url(url)
    # The constructor validates the headers and the timeout.
    Access(
        headers={name: secrets.expand(value) for name, value in endpoint.headers.items()},
        timeout=endpoint.timeout,
    )


def _validate_apprise_destination(
    destination: Destination, url: str, root: Path, fields: Collection[str] | None
) -> None:
    """Validate `destination` and cache a success in a marker file, as Apprise takes almost 1 s to import."""
    # 16 bits of the expanded URL detect a changed secret, but are too few to reveal it.
    url_checksum = zlib.crc32(url.encode(errors="replace")) & 0xFFFF
    template_fields = sorted(fields or ()) if destination.template else None
    cache_key = hash_without_passwords(ascii((destination, template_fields, url_checksum)))
    marker_path = root / ".theseus" / "destinations" / cache_key
    if marker_path.exists():
        return
    create_service(url, destination)
    if destination.title is not None or destination.template is not None:
        MessageTemplates(destination, fields)
    # The cache is optional: .theseus may not exist until the store creates it, or may be read-only.
    with suppress(OSError):
        marker_path.parent.mkdir(exist_ok=True)
        marker_path.touch()
