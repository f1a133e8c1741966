import subprocess
import sys
from datetime import datetime

import pytest

from theseus.config.secrets import Secrets
from theseus.delivery import Destination, build_routes, validate_destination
from theseus.delivery.destination import get_channel_name
from theseus.errors import InputError

WEBHOOK_URL = "https://example.org/hook"
MAIL_URL = "mailto://me:pw@example.org"


@pytest.mark.parametrize(
    ("entry", "key_path", "expected_message"),
    [
        ("me@example.org", (), "not a notification URL"),
        ("mialto://me@example.org", (), 'Did you mean "mailto"'),
        ("tgram://not-a-s3cret-token/1", (), "not a valid Telegram URL"),
        ("https://", (), "no valid host"),
        ("https://discord.com/api/webhooks/1/s3cret", (), "discord://"),
        ("${UNSET_HOOK}", (), "is not set"),
        (Destination(WEBHOOK_URL, headers={"Key": "a\nb"}), ("headers", "Key"), "line break"),
        (Destination(WEBHOOK_URL, title="x"), ("title",), "whole body"),
        (Destination(MAIL_URL, headers={"a": "b"}), ("headers",), "only for"),
        (Destination(MAIL_URL, at="08:00"), ("at",), "digest: daily"),
        (Destination(MAIL_URL, digest="daily", at="8pm"), ("at",), "24-hour"),
        (Destination(MAIL_URL, template="{{ record.price"), ("template",), "not a valid Jinja"),
        (Destination(MAIL_URL, template="{{ key | shout }}"), ("template",), "shout"),
        (Destination(MAIL_URL, template="{{ price }}"), ("template",), '"record.price"'),
        (Destination(MAIL_URL, template="{{ record.prise }}"), ("template",), 'Did you mean "price"'),
        (Destination(MAIL_URL, title="{{ record.title }}"), ("title",), "agent, summary, count"),
    ],
)
def test_invalid_destination_raises_input_error_with_hint(tmp_path, entry, key_path, expected_message):
    with pytest.raises(InputError) as exc_info:
        validate_destination(entry, Secrets(tmp_path), tmp_path, ["title", "price"])
    assert (
        exc_info.value.key_path == key_path
        and expected_message in str(exc_info.value)
        and "s3cret" not in str(exc_info.value)
    )


def test_apprise_validation_is_cached_until_secret_changes(tmp_path, monkeypatch):
    (tmp_path / ".theseus").mkdir()
    monkeypatch.setenv("ALERTS", MAIL_URL)
    validate_destination("${ALERTS}", Secrets(tmp_path), tmp_path)
    script = """if True:
        import pathlib, sys, theseus.delivery, theseus.config.secrets
        root = pathlib.Path(sys.argv[1])
        theseus.delivery.validate_destination("${ALERTS}", theseus.config.secrets.Secrets(root), root)
        assert "apprise" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    monkeypatch.setenv("ALERTS", "mialto://me@example.org")
    with pytest.raises(InputError):
        validate_destination("${ALERTS}", Secrets(tmp_path), tmp_path)


@pytest.mark.parametrize(
    ("url", "expected_name"),
    [
        ("https://me:pw@example.org:8443/token?key=1", "https://example.org:8443"),
        ("mailto://me:p@ss@example.org", "mailto://example.org"),
        ("mailto://me:pass/word@example.org", "mailto://"),
        ("tgram://123:token/1", "tgram://"),
        ("${HOOK}/path", "${HOOK}"),
    ],
)
def test_channel_name_contains_no_secret(url, expected_name):
    assert get_channel_name(Destination(url)) == expected_name


@pytest.mark.parametrize(
    ("settings", "timezone", "now", "expected_due"),
    [
        ({"digest": "hourly"}, "Asia/Kolkata", "2026-05-01T10:00+05:30", "2026-05-01T11:00+05:30"),
        ({"digest": "hourly"}, "Europe/Berlin", "2026-10-25T02:10+01:00", "2026-10-25T03:00+01:00"),
        ({"digest": "daily"}, "Europe/Berlin", "2026-03-28T08:00+01:00", "2026-03-29T08:00+02:00"),
        ({"digest": "daily", "at": "9:30"}, "UTC", "2026-05-01T09:29Z", "2026-05-01T09:30Z"),
    ],
)
def test_digest_due_time_uses_agent_time_zone(settings, timezone, now, expected_due):
    (route,) = build_routes(
        [Destination(MAIL_URL, **settings)], datetime.fromisoformat(now).timestamp(), timezone
    )
    assert route.due == datetime.fromisoformat(expected_due).timestamp()
