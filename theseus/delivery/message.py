"""Composes a batch's title and body within a channel's length limit. Omitted events are counted."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from theseus.delivery.batch import DeliveryBatch
from theseus.delivery.event_formatter import (
    EventDescription,
    describe_event,
    format_gist,
    format_page_name,
    remove_repeated_links,
)
from theseus.delivery.hunks import list_hunks
from theseus.delivery.markup import TEXT, MessageMarkup, sanitize_text
from theseus.delivery.spans import shorten_text
from theseus.formatting import truncate_text
from theseus.store.model import StoredEvent

# Imports Jinja.
lazy from theseus.delivery.templates import MessageTemplates


class _DetailLevel(NamedTuple):
    max_value_length: int
    max_lines: int


_DETAIL_LEVELS = (_DetailLevel(3000, 300), _DetailLevel(600, 60), _DetailLevel(160, 12), _DetailLevel(60, 4))
"""The limits per event, tried in order until all events fit."""
_EVENT_KINDS = ("failing", "recovered", "new", "changed", "removed")


@dataclass(frozen=True)
class MessageComposer:
    markup: MessageMarkup
    measure_length: Callable[[str], int]
    """Returns the length of a text in the channel's units."""
    templates: MessageTemplates | None = None
    escape_title: Callable[[str], str] = sanitize_text
    """Applied to the page text in a title, which Apprise does not escape."""

    def compose_title(self, batch: DeliveryBatch) -> str:
        """Return the title for `batch`. It names the pages of changed texts, and the gist of one event."""
        events = batch.events
        agents = list(dict.fromkeys(event.agent for event in events))
        agent_label = ", ".join(agents) if len(agents) <= 3 else f"{len(agents):,} agents"
        summary, gist = batch.title or _summarize_events(events), self.escape_title(format_gist(events[0]))
        title = f"{agent_label}: {summary}"
        if not batch.title and all(map(list_hunks, events)):
            page_names = dict.fromkeys(filter(None, map(format_page_name, events)))
            pages = self.escape_title(", ".join(list(page_names)[:3]) + ", …" * (len(page_names) > 3))
            title = f"{agent_label} ({pages})" if pages else agent_label
            title += f": {gist if len(events) == 1 else summary}"
        elif not batch.title and len(events) == 1 and gist:
            title += f": {gist}"
        variables = {"agent": agent_label, "summary": summary, "count": len(events), "gist": gist}
        return shorten_text((self.templates and self.templates.render_title(variables)) or title, 200)

    def compose_body(self, batch: DeliveryBatch, max_length: int) -> str:
        """Return a body of at most `max_length`, first reducing the detail and then omitting events."""
        # Health events are sorted first, so that they are not the ones omitted.
        events = sorted(batch.events, key=lambda event: event.event not in ("failing", "recovered"))
        include_agent = len({event.agent for event in events}) > 1
        separator = self.markup.newline * 2
        for level in _DETAIL_LEVELS:
            descriptions = (self._describe_event(event, batch, include_agent, level) for event in events)
            paragraphs = self._take_fitting_paragraphs(
                map(self.markup.format_description, remove_repeated_links(descriptions)), max_length
            )
            if len(paragraphs) == len(events):
                return separator.join(paragraphs)
        if len(events) > 1:
            max_length -= self.measure_length(
                separator + self._format_omitted_count(events, included_count=0)
            )
        paragraphs = self._take_fitting_paragraphs(paragraphs, max_length)
        if not paragraphs:
            description = self._describe_event(events[0], batch, include_agent, _DETAIL_LEVELS[-1])
            paragraphs = [self._truncate_description(description, max_length)]
        if len(events) > 1:
            paragraphs.append(self._format_omitted_count(events, included_count=len(paragraphs)))
        return separator.join(paragraphs)

    def _describe_event(
        self, event: StoredEvent, batch: DeliveryBatch, include_agent: bool, level: _DetailLevel
    ) -> EventDescription:
        custom_text, template_error = (
            self.templates.render_event(event, batch) if self.templates else (None, None)
        )
        if custom_text is not None:
            text = truncate_text(custom_text, level.max_value_length * level.max_lines)
            return EventDescription(label="", subject="", lines=[[(text, "plain")]], link=None)
        description = describe_event(event, max_length=level.max_value_length, max_lines=level.max_lines)
        if template_error:
            description.lines.append([(shorten_text(template_error, level.max_value_length), "label")])
        # A row from a Notify step has no key, and is not necessarily new.
        label = description.label if event.key else ""
        agent = event.agent if include_agent else ""
        return replace(
            description, label=" · ".join(filter(None, (agent, label))), diff_url=batch.get_diff_url(event)
        )

    def _take_fitting_paragraphs(self, paragraphs: Iterable[str], max_length: int) -> list[str]:
        """Return the longest prefix of `paragraphs` that fits in `max_length`, including separators."""
        fitting_paragraphs, remaining_length = [], max_length
        separator_length = self.measure_length(self.markup.newline * 2)
        for paragraph in paragraphs:
            remaining_length -= self.measure_length(paragraph)
            if remaining_length < 0:
                break
            # A row without values would produce an empty message, which services reject.
            fitting_paragraphs.append(paragraph or "(empty)")
            remaining_length -= separator_length
        return fitting_paragraphs

    def _format_omitted_count(self, events: Sequence[StoredEvent], included_count: int) -> str:
        hint = " (see `theseus events`)" if events[-1].id else ""
        return self.markup.format_text(f"… and {len(events) - included_count:,} more{hint}")

    def _truncate_description(self, description: EventDescription, max_length: int) -> str:
        """Return the start of `description` without highlighting, for small channels such as SMS."""
        text = TEXT.format_description(replace(description, link=None, diff_url=None))
        url = description.diff_url or description.link
        link = self.markup.newline + self.markup.format_link(url) if url else ""
        # A truncated link is unusable, so a long one is omitted.
        if self.measure_length(link) > max_length * 2 // 3:
            link = ""
        text_length = max_length
        while True:
            body = self.markup.format_text(truncate_text(text, max(text_length, 1))) + link
            if text_length <= 1 or self.measure_length(body) <= max_length:
                return body
            text_length = text_length * 9 // 10


def _summarize_events(events: Sequence[StoredEvent]) -> str:
    counts = Counter(event.event if event.key else "found" for event in events)
    return ", ".join(f"{counts[kind]:,} {kind}" for kind in (*_EVENT_KINDS, "found") if kind in counts)
