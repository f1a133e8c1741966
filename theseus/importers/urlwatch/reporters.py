"""Translate the reporters of a configuration file into Apprise URLs."""

import re
from collections.abc import Iterable
from email.utils import getaddresses, parseaddr
from urllib.parse import quote, urlencode

from theseus.errors import InputError
from theseus.importers.agent_builder import COMMAND_NOT_IMPORTED, AgentBuilder
from theseus.importers.destinations import convert_chat_webhook_url, make_destination
from theseus.importers.options import OptionReader

_FORMATTING_KEYS = re.compile("html|embed|colored|monospace|markdown|rich_text|max_message_length|sendmail")
_PUSHOVER_PRIORITIES = {"lowest": "low", "low": "moderate"}


def translate_reporters(report: dict[str, object], global_builder: AgentBuilder) -> list[str]:
    """Return the entries of `notify` for the enabled reporters. Errors become notes of `global_builder`."""
    entries = []
    for name, values in report.items():
        if not isinstance(values, dict) or name == "stdout":
            continue
        options = OptionReader(values, global_builder, f"report.{name}.")
        with global_builder.capture_errors(f"report.{name}"):
            if options.pop_bool("enabled"):
                entries.append(
                    make_destination(_build_apprise_url(name, options), global_builder.secret_collector)
                )
                subject = (
                    options.pop_text("subject").removeprefix("[webchanges] ").replace("{jobs_files}", "")
                )
                if subject not in ("", "{count} changes: {jobs}"):
                    global_builder.add_note(
                        f"report.{name}.subject", 'the subject is not imported. Set "title" in notify.'
                    )
                options.report_remaining(_FORMATTING_KEYS)
    return entries


def _build_apprise_url(name: str, options: OptionReader) -> str:
    def pop_quoted(key: str) -> str:
        return quote(options.pop_text(key), safe="")

    match name:
        case "email":
            return _build_email_url(options)
        case "telegram":
            query = _build_query(silent="yes" * options.pop_bool("silent"))
            return (
                f"tgram://{options.pop_text('bot_token')}/{_build_path(options.pop_texts('chat_id'))}{query}"
            )
        case "slack" | "discord" | "mattermost" | "webhook":
            return _build_webhook_url(options.pop_text("webhook_url"))
        case "pushover":
            priority = options.pop_text("priority")
            query = _build_query(
                sound=options.pop_text("sound"), priority=_PUSHOVER_PRIORITIES.get(priority, priority)
            )
            return f"pover://{pop_quoted('user')}@{pop_quoted('app')}/{pop_quoted('device')}{query}"
        case "pushbullet":
            return f"pbul://{pop_quoted('api_key')}"
        case "prowl":
            return f"prowl://{pop_quoted('api_key')}{_build_query(priority=options.pop_text('priority'))}"
        case "gotify":
            server = _replace_scheme("gotify", options.pop_text("server_url"))
            return f"{server}/{pop_quoted('token')}{_build_query(priority=options.pop_text('priority'))}"
        case "matrix":
            query = _build_query(token=options.pop_text("access_token"))
            return (
                f"{_replace_scheme('matrix', options.pop_text('homeserver'))}/{pop_quoted('room_id')}{query}"
            )
        case "ntfy":
            options.pop_value("priorities")
            token = options.pop_text("authorization").removeprefix("Bearer ")
            return _replace_scheme("ntfy", options.pop_text("topic_url")) + _build_query(
                mode="private", token=token
            )
        case "ifttt":
            return f"ifttt://{pop_quoted('key')}/{pop_quoted('event')}"
        case "mailgun":
            sender = quote(options.pop_text("from_mail").partition("@")[0], safe="")
            query = _build_query(region=options.pop_text("region"), name=options.pop_text("from_name"))
            return f"mailgun://{sender}@{pop_quoted('domain')}/{pop_quoted('api_key')}/{_build_path(_pop_recipients(options))}{query}"
        case "shell" | "run_command":
            raise InputError(COMMAND_NOT_IMPORTED)
    raise InputError(f'the reporter "{name}" is not supported. Add an Apprise URL to notify')


def _build_email_url(options: OptionReader) -> str:
    smtp, (name, sender) = options.pop_section("smtp"), parseaddr(options.pop_text("from"))
    if options.pop_text("method") == "sendmail":
        raise InputError(f"{COMMAND_NOT_IMPORTED} Add a mailto:// URL to notify")
    user, password = smtp.pop_text("user") or sender, smtp.pop_text("insecure_password")
    uses_auth = smtp.pop_bool("auth", smtp.pop_bool("keyring", True))
    if uses_auth and not password:
        raise InputError("its password is in the system's keyring. Add a mailtos:// URL to notify")
    uses_starttls = smtp.pop_bool("starttls", True)
    login = f"{quote(user, safe='')}:{quote(password, safe='')}@" if uses_auth else ""
    host = smtp.pop_text("host", "localhost")
    query = _build_query(
        smtp=host,
        mode="starttls" if uses_starttls else "insecure",
        to=",".join(_pop_recipients(options)),
        name=name,
        reply=options.pop_text("reply_to"),
        **{"from": sender},
    )
    return f"mailto{'s' * uses_starttls}://{login}{host}:{smtp.pop_text('port', '25')}{query}"


def _build_webhook_url(url: str) -> str:
    if apprise_url := convert_chat_webhook_url(url):
        return apprise_url
    server, separator, token = url.rpartition("/hooks/")
    if not separator:
        raise InputError("webhook_url is not for Slack, Discord or Mattermost. Add an Apprise URL to notify")
    return f"{_replace_scheme('mmost', server)}/{token}"


def _pop_recipients(options: OptionReader) -> list[str]:
    return [address for _, address in getaddresses(options.pop_texts("to"))]


def _replace_scheme(scheme: str, server: str) -> str:
    """Return the URL `server` with "http" replaced by `scheme`. The "s" of "https" is kept."""
    return scheme + server.removeprefix("http").rstrip("/")


def _build_path(parts: Iterable[str]) -> str:
    return "/".join(quote(part, safe="@") for part in parts)


def _build_query(**values: str) -> str:
    query = urlencode({name: value for name, value in values.items() if value}, quote_via=quote)
    return f"?{query}" if query else ""
