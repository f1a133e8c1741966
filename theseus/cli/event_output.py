"""Terminal output for events and diffs."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache

from theseus.cli.output import StyledSpan, TextStyle, print_line
lazy from theseus.delivery.event_formatter import describe_event, remove_repeated_links
lazy from theseus.workspace.events import list_noise_rules
lazy from theseus.workspace.model import StoredEvent

_LINE_PREFIX = "\n      "
_EVENT_MARKERS: dict[str, tuple[str, TextStyle]] = {
    "new": ("+", "green"),
    "changed": ("~", "yellow"),
    "removed": ("-", "red"),
    "failing": ("!", "red"),
    "recovered": ("*", "green"),
}
_ROLE_FORMATS: dict[str, tuple[str, TextStyle]] = {
    "plain": ("{}", ""),
    "label": ("{}", "dim"),
    "heading": ("§ {}", "bold"),
    "old": ("{}", "red"),
    "new": ("{}", "green"),
    "removed": ("[-{}-]", "red"),
    "added": ("{{+{}+}}", "green"),
}


def print_events(events: Sequence[StoredEvent]) -> None:
    descriptions = remove_repeated_links(
        describe_event(event, max_length=240, max_lines=20) for event in events
    )
    for event, description in zip(events, descriptions, strict=True):
        marker, style = _EVENT_MARKERS[event.event]
        spans: list[StyledSpan] = [(f"  {marker} {event.event}", style)]
        spans += [" ", (description.subject, "bold")] if description.subject else []
        spans += [] if event.reported else [(f" ({_describe_silence(event)})", "dim")]
        for line in description.lines:
            spans += [_LINE_PREFIX, *(mark_change(text, role) for text, role in line)]
        if event.suppressed and (rules := list_noise_rules(event)):
            hint = f"To be alerted, add to the agent: always_report: {json.dumps(rules, ensure_ascii=False)}"
            spans += [_LINE_PREFIX, (hint, "dim")]
        spans += [_LINE_PREFIX, (description.link, "cyan")] if description.link else []
        print_line(*spans)


def _describe_silence(event: StoredEvent) -> str:
    return f"suppressed: {event.suppressed}" if event.suppressed else "not reported"


def mark_change(text: str, role: str) -> StyledSpan:
    """Style `text` for its `role` in a diff. Changes also get brackets, for output without colour."""
    template, style = _ROLE_FORMATS[role]
    return template.format(text), style


@lru_cache(maxsize=16)
def format_local_time(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).astimezone().strftime("%Y-%m-%d %H:%M:%S")
