"""The optional parts of a feed entry: content, categories, enclosures, links and extensions."""

import re
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from typing import Any

from theseus.documents.html_parser import parse_html
from theseus.documents.json import format_json_value
from theseus.documents.limits import DocumentError
from theseus.documents.link_targets import normalize_link_target
from theseus.documents.selectors import PREFIX_ATTRIBUTE
from theseus.documents.text import make_word_set, normalize_whitespace
from theseus.documents.tree import Record
from theseus.documents.visible_text import STRIKETHROUGH_TAGS, extract_fragment_text, extract_inline_text
from theseus.documents.xml import extract_element_text

type UrlResolver = Callable[[str], str | None]

# Counters, bookkeeping and preview images, which change while the entry's content does not.
_VOLATILE_NAMES = make_word_set(
    "comments commentrss commentcount comment_count total community statistics starrating views likes "
    "score votes seeders leechers peers downloads edited updated modified source thumbnail origlink"
)
_JSON_STANDARD_KEYS = make_word_set(
    "id url external_url title summary content_text content_html author authors date_published date_modified "
    "tags attachments image banner_image"
)
_STRUCK_TEXT = "struck text"
_OBSERVED_TAG = re.compile(r"<(?:a|img|del|s|strike)[\s>]", re.IGNORECASE)


@dataclass(slots=True)
class EntryParts:
    """Collects the optional fields of one entry. `ignored_names` are elements that the user selects."""

    resolve: UrlResolver
    ignored_names: Container[str]
    categories: list[str] = field(default_factory=list)
    enclosures: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    extensions: list[tuple[str, str]] = field(default_factory=list)

    def read_markup(self, markup: str) -> str:
        """Return the text of the HTML `markup`, and add what a reader sees in it besides the words."""
        if not _OBSERVED_TAG.search(markup):
            return extract_fragment_text(markup)
        if (body := parse_html(markup.encode(), DocumentError).body) is None:
            return ""
        # A traversal is faster than compiling a selector for each fragment.
        for node in body.traverse():
            tag = node.tag
            if tag == "a" and not (reference := node.attrs.get("href") or "#").startswith("#"):
                self.links.append(reference)
            elif tag == "img":
                self.extensions.append(
                    ("image descriptions", normalize_whitespace(node.attrs.get("alt") or ""))
                )
            elif tag in STRIKETHROUGH_TAGS:
                self.extensions.append((_STRUCK_TEXT, extract_inline_text(node)))
        return extract_inline_text(body)

    def add_element(self, element: Any, parent_path: str = "") -> None:
        """Add the XML `element`, a descendant of the entry that none of the standard fields holds."""
        name, prefix = str(element.tag).lower(), element.get(PREFIX_ATTRIBUTE)
        qualified_name = f"{prefix}:{element.tag}" if prefix else element.tag
        if name in ("category", "subject"):
            self.categories.append(
                element.get("label") or element.get("term") or extract_element_text(element)
            )
        elif name == "link":
            relation, reference = element.get("rel", "alternate"), element.get("href") or element.text or ""
            if relation in ("enclosure", "alternate", "related", "via"):
                (self.enclosures if relation == "enclosure" else self.links).append(reference)
        elif name in ("enclosure", "content") and (
            url := element.get("url") or element.get("src") or element.get("resource")
        ):
            self.enclosures.append(url)
            for child in element:
                self.add_element(child, f"{parent_path}{qualified_name}/")
        elif not (name in _VOLATILE_NAMES or name in self.ignored_names):
            attributes = (
                f"{key}={normalize_link_target(value) if value.startswith('http') else value}"
                for key, value in sorted(element.items())
                if key != PREFIX_ATTRIBUTE
            )
            texts = (element.text, *(child.tail for child in element))
            text = extract_fragment_text(" ".join(filter(None, texts)))
            value = normalize_link_target(text) if text.startswith("http") and " " not in text else text
            self.extensions.append((parent_path + qualified_name, " ".join([value, *attributes]).strip()))
            for child in element:
                self.add_element(child, f"{parent_path}{qualified_name}/")

    def add_json_item(self, item: Record) -> None:
        """Add the members of the JSON Feed `item` that none of the standard fields holds."""
        self.categories += (format_json_value(tag) for tag in to_list(item.get("tags")))
        self.enclosures += (
            str(attachment.get("url") or "")
            for attachment in to_list(item.get("attachments"))
            if isinstance(attachment, dict)
        )
        self.links.append(str(item.get("external_url") or ""))
        for name, value in item.items():
            if name not in _JSON_STANDARD_KEYS:
                self.extensions += self._flatten_json(name, value)

    def update_record(self, record: Record, content: str | None) -> None:
        """Add the parts that exist, and that the standard fields of `record` do not repeat, to `record`."""
        if content and content != record["summary"]:
            record["content"] = content
        if categories := sorted(set(self.categories) - {""}):
            record["categories"] = categories
        if self.enclosures and (enclosures := self._resolve_urls(self.enclosures)):
            record["enclosures"] = enclosures
        if self.links:
            entry_link = normalize_link_target(record["link"] or "")
            if links := [link for link in self._resolve_urls(self.links) if link != entry_link]:
                record["links"] = links
        values_by_name: dict[str, list[str]] = {}
        for name, value in dict.fromkeys(self.extensions):
            is_repeated = value in (record["title"], record["summary"], record["author"], content)
            if value and (name == _STRUCK_TEXT or not is_repeated):
                values_by_name.setdefault(name, []).append(value)
        if values_by_name:
            record["extensions"] = {
                name: ", ".join(values) for name, values in sorted(values_by_name.items())
            }

    def _resolve_urls(self, references: list[str]) -> list[str]:
        return list(dict.fromkeys(map(normalize_link_target, filter(None, map(self.resolve, references)))))

    def _flatten_json(self, path: str, value: Any) -> Iterator[tuple[str, str]]:
        name = path.rpartition(".")[2].lower()
        if value is None or name.lstrip("_") in _VOLATILE_NAMES or name in self.ignored_names:
            return
        if isinstance(value, dict) and path.count(".") < 8:
            for key, child in value.items():
                yield from self._flatten_json(f"{path}.{key}", child)
        else:
            yield path, format_json_value(value)


def to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
