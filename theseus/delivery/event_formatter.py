"""Describes an event as structured text, which messages, the terminal and web pages each render."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from theseus.delivery.hunks import format_hunk_gist, format_hunk_lines, list_hunks
from theseus.delivery.spans import DescriptionLine, TextSpan, format_diff_lines, shorten_text
from theseus.formatting import format_count
from theseus.store.model import Fields, StoredEvent

_SUBJECT_FIELDS = ("title", "name", "headline", "subject", "address")
_LINK_FIELDS = ("link", "url", "href")
_HTTP_URL = re.compile(r"(https?://)(?:[^/?#\s]*@)?(\S+)", re.IGNORECASE)
_WORD_DIFF_THRESHOLD = 80
"""Values with more characters than this are compared word by word."""
_MAX_SUBJECT_LENGTH = 120
_MAX_PAGE_NAME_LENGTH = 50
_MAX_CAUSE_LENGTH = 400
_MAX_CONTEXT_VALUE_LENGTH = 32


class EventDescription(Struct, frozen=True):
    label: str
    """New, Changed, Removed, Failing or Recovered."""
    subject: str
    """The display name of the record, or "" if it has none."""
    lines: list[DescriptionLine]
    link: str | None
    """The record's URL, or else the start URL. Always http(s), and without credentials."""
    diff_url: str | None = None
    """The event's page on the dashboard."""


def describe_event(event: StoredEvent, *, max_length: int = 400, max_lines: int = 30) -> EventDescription:
    """Describe `event` in at most `max_lines` lines, truncating each value to `max_length` characters."""
    record = event.record or {}
    record_url = _find_record_url(record)
    label, link = event.event.title(), sanitize_link(record_url or _get_page_url(event))
    if event.event in ("failing", "recovered"):
        return EventDescription(label, "", list(_format_health_lines(event.event, record, max_length)), link)
    changed_fields, subject = get_changed_fields(event), _get_subject(event)
    other_fields = {
        field: value
        for field, value in record.items()
        if field not in changed_fields
        and value not in (None, "", [], record_url)
        and _format_value(value) != subject
    }
    lines: list[DescriptionLine] = []
    if event.summary:
        lines.append([("Summary: ", "label"), (shorten_text(event.summary, 4 * max_length), "plain")])
    if text_lines := _format_text_lines(event, max_length):
        lines += text_lines
        changed_fields.pop("text", None)
        other_fields.pop("text", None)
    lines += _format_change_lines(changed_fields, max_length)
    is_change = bool(text_lines or changed_fields)
    if event.event != "changed" or not is_change:
        lines += (
            [_format_label(field), (_format_short_value(value, max_length), "plain")]
            for field, value in other_fields.items()
        )
    elif len(lines) < max_lines:
        lines += _format_context_lines(other_fields)
    if len(lines) > max_lines:
        omitted_count = len(lines) - max_lines + 1
        overflow_text = f"… and {omitted_count:,} more {'changes' if is_change else 'fields'}"
        lines[max_lines - 1 :] = [[(overflow_text, "label")]]
    return EventDescription(label, shorten_text(subject, min(max_length, _MAX_SUBJECT_LENGTH)), lines, link)


def format_gist(event: StoredEvent) -> str:
    """Return one line that says what happened, or "" if the kind of `event` is all there is to say."""
    if hunks := list_hunks(event):
        return format_hunk_gist(hunks)
    changes = [
        f"{field} {_format_short_value(old, _MAX_CONTEXT_VALUE_LENGTH)} → "
        + _format_short_value(new, _MAX_CONTEXT_VALUE_LENGTH)
        for field, (old, new) in get_changed_fields(event).items()
    ]
    subject = shorten_text(_get_subject(event), _MAX_PAGE_NAME_LENGTH)
    return ": ".join(filter(None, (subject, ", ".join(changes[:3]))))


def format_page_name(event: StoredEvent) -> str:
    """Return the host and path of the page of `event`, or "" if it has no URL."""
    link = sanitize_link(_get_page_url(event)) or ""
    name = re.split("[?#]", link.partition("://")[2])[0].removeprefix("www.").rstrip("/")
    return shorten_text(name, _MAX_PAGE_NAME_LENGTH)


def remove_repeated_links(descriptions: Iterable[EventDescription]) -> Iterator[EventDescription]:
    """Yield `descriptions`, omitting each link that equals the previous one, such as a shared start URL."""
    previous_link = None
    for description in descriptions:
        yield replace(description, link=None) if description.link == previous_link else description
        previous_link = description.link


def get_changed_fields(event: StoredEvent) -> dict[str, tuple[Any, Any]]:
    """Return the (old, new) values of the fields that differ between `event.previous` and `event.record`."""
    if event.previous is None or event.record is None:
        return {}
    value_pairs = {
        name: (event.previous.get(name), event.record.get(name)) for name in event.record | event.previous
    }
    return {name: (old, new) for name, (old, new) in value_pairs.items() if _is_different(old, new)}


def sanitize_link(url: str) -> str | None:
    """Return `url` without credentials, or None unless it is a printable http(s) URL."""
    match = _HTTP_URL.fullmatch(url.strip().replace(" ", "%20"))
    return match[1] + match[2] if match and match[0].isprintable() else None


def _format_text_lines(event: StoredEvent, max_length: int) -> list[DescriptionLine]:
    """Return the lines for a changed text. Empty for a record, and for a text that is one short value."""
    hunks = list_hunks(event)
    old, new = ((fields or {}).get("text") for fields in (event.previous, event.record))
    is_whole_text = [(hunk.section, hunk.removed, hunk.added) for hunk in hunks] == [("", old, new)]
    if is_whole_text and max(len(str(old)), len(str(new))) <= min(_WORD_DIFF_THRESHOLD, max_length):
        return []
    lines = list(format_hunk_lines(hunks, max_length)) if hunks else []
    if (noise_count := len(event.diff or ()) - len(hunks)) > 0:
        lines.append([(f"Not shown: {format_count(noise_count, 'change')} classified as noise", "label")])
    return lines


def _format_health_lines(kind: str, record: Fields, max_length: int) -> Iterator[DescriptionLine]:
    """Yield the cause and suggested repair of a `failing` or `recovered` event."""
    if cause := record.get("cause"):
        cause_span: TextSpan = (shorten_text(str(cause), max(max_length, _MAX_CAUSE_LENGTH)), "plain")
        if kind == "recovered":
            yield [("It works again. The problem was: ", "label"), cause_span]
        else:
            yield [cause_span]
    if repair := record.get("repair"):
        yield [("These keys find the records again. Check them, then put them in the agent's file:", "label")]
        for key, value in repair.items():
            # JSON is valid YAML, and stays valid in channels that strip indentation.
            yield [(f"{key}: {json.dumps(value, ensure_ascii=False)}", "plain")]


def _format_change_lines(
    changed_fields: dict[str, tuple[Any, Any]], max_length: int
) -> Iterator[DescriptionLine]:
    for field, values in changed_fields.items():
        old, new = map(_format_value, values)
        # Truncating two long values could remove the part in which they differ.
        if old and new and old != new and max(len(old), len(new)) > min(_WORD_DIFF_THRESHOLD, max_length):
            for line in format_diff_lines(old, new, max_length):
                yield [_format_label(field), *line]
        else:
            old, new = (_format_short_value(value, max_length) for value in values)
            yield [_format_label(field), (old, "old"), (" → ", "plain"), (new, "new")]


def _format_context_lines(unchanged_fields: Fields) -> list[DescriptionLine]:
    """Return a line with up to four short `unchanged_fields`, since the subject may be ambiguous."""
    entries = [
        f"{field}: {text}"
        for field, value in unchanged_fields.items()
        if not isinstance(value, bool) and len(text := _format_value(value)) <= _MAX_CONTEXT_VALUE_LENGTH
    ]
    return [[(shorten_text(" · ".join(entries[:4]), _MAX_SUBJECT_LENGTH * 2), "label")]] if entries else []


def _format_label(field: str) -> TextSpan:
    return f"{shorten_text(field, _MAX_SUBJECT_LENGTH)}: ", "label"


def _get_page_url(event: StoredEvent) -> str:
    """The key of a text is the URL of its page, which in a crawl or a plan is not the start URL."""
    return event.key if event.diff and _is_http_url(event.key) else event.url


def _find_record_url(record: Fields) -> str | None:
    """Return the URL of the record's page, preferring the _LINK_FIELDS and ignoring image fields."""
    urls_by_field = {field.lower(): value for field, value in record.items() if _is_http_url(value)}
    page_fields = [
        field for field in urls_by_field if not re.search("image|img|photo|thumb|logo|avatar", field)
    ]
    page_fields.sort(key=lambda field: (field not in _LINK_FIELDS, not field.endswith(_LINK_FIELDS)))
    return str(urls_by_field[page_fields[0]]) if page_fields else None


def _is_http_url(value: Any) -> bool:
    return isinstance(value, str) and len(value) <= 2000 and _HTTP_URL.fullmatch(value) is not None


def _get_subject(event: StoredEvent) -> str:
    """Return the first of the _SUBJECT_FIELDS, or else `event.key` if it is a short, non-URL field value."""
    record = event.record or {}
    for field, value in record.items():
        if field.lower() in _SUBJECT_FIELDS and value:
            return _format_value(value)
    is_readable = len(event.key) <= _WORD_DIFF_THRESHOLD and not _is_http_url(event.key)
    return event.key if is_readable and event.key in map(_format_value, record.values()) else ""


def _is_different(old: Any, new: Any) -> bool:
    # The type check distinguishes False from 0, which compare equal.
    return bool(old != new or isinstance(old, bool) != isinstance(new, bool))


def _format_short_value(value: Any, max_length: int) -> str:
    return shorten_text(_format_value(value), max_length) or "(none)"


def _format_value(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_format_value, value))
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode()
