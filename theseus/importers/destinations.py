"""Notification URLs of imported jobs. Each is stored as a secret, because most contain a token."""

import re
from functools import lru_cache

from theseus.delivery import validate_destination
from theseus.errors import InputError
from theseus.importers.secrets import SecretCollector

_CHAT_WEBHOOK_SCHEMES = {
    r"https://(?:\w+\.)?discord(?:app)?\.com/api/webhooks/": "discord://",
    r"https://hooks\.slack\.com/services/": "slack://",
}


def convert_chat_webhook_url(url: str) -> str | None:
    """Return the Apprise URL for the Discord or Slack webhook `url`, or None for any other URL."""
    for pattern, scheme in _CHAT_WEBHOOK_SCHEMES.items():
        if prefix := re.match(pattern, url):
            return scheme + url[prefix.end() :]
    return None


@lru_cache(maxsize=64)
def make_destination(url: str, secret_collector: SecretCollector) -> str:
    """Return a `${NAME}` entry of `notify` that stands for `url`. Raises InputError if `url` is invalid."""
    if not (scheme := re.match(r"(\w+)://", url)):
        raise InputError("expected an Apprise URL of the form scheme://...")
    entry = secret_collector.add_secret(f"notify {scheme[1]}", url)
    try:
        validate_destination(entry, secret_collector.create_secrets(), secret_collector.root)
    except InputError:
        # Apprise's message may quote a part of the secret URL.
        raise InputError(f"Apprise rejects this {scheme[1]}:// URL. Add it to notify manually") from None
    return entry
