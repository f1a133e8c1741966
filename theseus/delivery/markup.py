"""Renders an event description as text, HTML or Markdown. Page text is escaped here, after truncation."""

import html
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from theseus.delivery.event_formatter import EventDescription
from theseus.delivery.spans import SpanRole

_CONTROL_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# These mentions notify every member of a chat room. An inserted zero-width space disables them.
_BROADCAST_MENTION = re.compile(r"@(?=(?:everyone|here|channel|room|all)\b)")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_~|\[\]<>#]|&(?=#?\w+;)|^[-+=]|(?<=^\d)[.)]", re.MULTILINE)
_LOOKALIKES = str.maketrans(
    "<>&*_`~|[]\\", "\u2039\u203a\uff06\u2217\uff3f\u02cb\u223c\u2223\uff3b\uff3d\u2216"
)


@dataclass(frozen=True, kw_only=True)
class MessageMarkup:
    """The escaping rules and format strings of one markup language."""

    escape: Callable[[str], str]
    format_link: Callable[[str], str]
    heading_format: str
    role_formats: Mapping[SpanRole, str]
    """A format string for each highlighted span role."""
    newline: str

    def format_text(self, text: str) -> str:
        """Escape `text` so that it displays literally, without control characters or broadcast mentions."""
        return self.escape(sanitize_text(text)).replace("\n", self.newline)

    def format_description(self, description: EventDescription) -> str:
        heading = ": ".join(filter(None, (description.label, description.subject)))
        lines = [self.heading_format.format(self.format_text(heading))] if heading else []
        lines += [
            "".join(self.role_formats.get(role, "{}").format(self.format_text(text)) for text, role in line)
            for line in description.lines
        ]
        if description.link:
            lines.append(self.format_link(description.link))
        if description.diff_url:
            lines.append(f"Diff: {self.format_link(description.diff_url)}")
        return self.newline.join(lines)


def sanitize_text(text: str) -> str:
    """Return `text` without control characters, and with broadcast mentions disabled."""
    return _BROADCAST_MENTION.sub("@\u200b", _CONTROL_CHARACTER.sub(" ", text))


def replace_markup_characters(text: str) -> str:
    """Return `text` with lookalikes of markup characters, for a title: services disagree on its escaping."""
    return _disable_mentions(sanitize_text(text)).translate(_LOOKALIKES)


def _disable_mentions(text: str) -> str:
    return re.sub(r"(?<!\w)@(?=\w)", "@\u200b", text)


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", _disable_mentions(text))


def _format_markdown_link(url: str) -> str:
    return "<" + re.sub(r"[<>`@\\]", lambda match: f"%{ord(match[0]):02X}", url) + ">"


def _format_html_link(url: str) -> str:
    escaped_url = html.escape(url)
    return f'<a href="{escaped_url}">{escaped_url}</a>'


TEXT = MessageMarkup(
    escape=str,
    format_link=str,
    heading_format="{}",
    role_formats={"heading": "§ {}", "removed": "[-{}-]", "added": "{{+{}+}}"},
    newline="\n",
)
MARKDOWN = MessageMarkup(
    escape=_escape_markdown,
    format_link=_format_markdown_link,
    heading_format="**{}**",
    role_formats={"heading": "§ **{}**", "new": "**{}**", "removed": "\\[-{}-\\]", "added": "**{{+{}+}}**"},
    newline="  \n",
)
# Chat and push services may drop <del> and <ins>, so changes are also marked with brackets.
HTML = MessageMarkup(
    escape=html.escape,
    format_link=_format_html_link,
    heading_format="<b>{}</b>",
    role_formats={
        "heading": "§ <b>{}</b>",
        "new": "<b>{}</b>",
        "removed": '<del style="color:#b42318">[-{}-]</del>',
        "added": '<ins style="color:#067647">{{+{}+}}</ins>',
    },
    newline="<br>",
)
_DELETION = '<del style="color:#912018;background:#fee4e2">{}</del>'
_INSERTION = '<ins style="color:#085d3a;background:#dcfae6">{}</ins>'
MAIL_HTML = replace(
    HTML,
    role_formats={
        "heading": '<b style="display:inline-block;margin-top:.7em;color:#344054">{}</b>',
        "label": '<span style="color:#667085">{}</span>',
        **dict.fromkeys(("old", "removed"), _DELETION),
        "new": _INSERTION,
        # The space keeps "30" and "14" from reading as "3014".
        "added": f" {_INSERTION}",
    },
)
