"""Convert the raw values that selectors match to a field's type."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from theseus.documents.json import format_json_value
from theseus.documents.links import make_link_resolver
from theseus.documents.patterns import get_captured_text, limit_pattern_time
from theseus.documents.selectors import selects_url_attribute
from theseus.documents.settings import Field
from theseus.documents.text import make_word_set, normalize_whitespace
from theseus.documents.tree import Column, DocumentTree, Record

# These two compile large patterns on import, and only typed fields need them.
lazy from theseus.documents.dates import DateParser
lazy from theseus.documents.numbers import NumberParser

# An unparsable value becomes null, and its text is stored under the field's name plus this suffix.
RAW_SUFFIX = "_raw"

_TRUE_WORDS = make_word_set("true yes y 1 on x ✓ ✔ ✅ ja oui si sí sim да wahr vrai available") | {"in stock"}
_FALSE_WORDS = make_word_set("false no n 0 off ✗ ✘ ❌ nein non não нет falsch faux unavailable")
_FALSE_WORDS |= {"not available", "out of stock", "sold out"}
_BOOLEANS = dict.fromkeys(_TRUE_WORDS, True) | dict.fromkeys(_FALSE_WORDS, False)
_TYPE_DESCRIPTIONS = {
    "int": "a whole number", "number": "a number", "price": "a price", "date": "a date",
    "url": "an address", "bool": "true or false",
}  # fmt: skip


def populate_field(
    records: list[Record], name: str, field: Field, column: Column, tree: DocumentTree, warnings: list[str]
) -> None:
    """Set `record[name]` in each of `records` from `column`, appending parse warnings to `warnings`."""
    if field.pattern is not None:
        column = apply_pattern(column, field)
    elif field.type is None and selects_url_attribute(field.select):
        resolve = make_link_resolver(tree)
        column = [[resolve(link) or link for link in links] for links in column]
    if field.type is None:
        for record, values in zip(records, column, strict=True):
            record[name] = values if field.all else values[0] if values else None
        return
    converter = _FieldConverter(field, column, tree)
    for record, raw_values in zip(records, column, strict=True):
        unparsed_count = len(converter.unparsed_texts)
        record[name] = (
            [converter(raw_value) for raw_value in raw_values]
            if field.all
            else converter(raw_values[0])
            if raw_values
            else None
        )
        if len(converter.unparsed_texts) > unparsed_count:
            record[name + RAW_SUFFIX] = raw_values if field.all else raw_values[0]
    warnings += [f"{name}: {warning}" for warning in converter.iter_warnings()]


def apply_pattern(column: Column, field: Field) -> Column:
    """Replace the values in `column` by the matches of `field.pattern`, or by booleans for the type bool."""
    texts = [[format_json_value(value) for value in values if value is not None] for values in column]
    with limit_pattern_time(
        field.pattern or "", sum(len(text) + 20 for values in texts for text in values)
    ) as pattern:
        if field.type == "bool":
            results = [[pattern.search(text) is not None for text in values] for values in texts]
            return results if field.all else [[any(flags)] for flags in results]
        if field.all:
            return [
                [get_captured_text(match) for text in values for match in pattern.find_all(text)]
                for values in texts
            ]
        first_matches = (next(filter(None, map(pattern.search, values)), None) for values in texts)
        return [[get_captured_text(match)] if match else [] for match in first_matches]


class _FieldConverter:
    """Converts the values of one field on one page, caching the result for each distinct text."""

    def __init__(self, field: Field, column: Column, tree: DocumentTree) -> None:
        self._field = field
        self._parse = _make_parser(field, column, tree)
        self._cache: dict[str, Any] = {}
        self.unparsed_texts: list[str] = []

    def __call__(self, raw_value: Any) -> Any:
        field_type = self._field.type
        if raw_value is None or (type(raw_value) is bool and field_type == "bool"):
            return raw_value
        if type(raw_value) in (int, float) and field_type in ("int", "number", "price"):
            text, value = str(raw_value), raw_value
        else:
            text = normalize_whitespace(format_json_value(raw_value))
            if text not in self._cache:
                self._cache[text] = (
                    self._parse(text) if type(raw_value) not in (dict, list) or field_type == "text" else None
                )
            value = self._cache[text]
        if field_type == "int" and value is not None:
            value = int(value) if value == int(value) else None
        if value is None and text:
            self.unparsed_texts.append(text)
        return value

    def iter_warnings(self) -> Iterator[str]:
        if self.unparsed_texts:
            first_text, other_count = self.unparsed_texts[0], len(self.unparsed_texts) - 1
            suffix = f" and {other_count:,} more" if other_count else ""
            description = _TYPE_DESCRIPTIONS[self._field.type or ""]
            hint = _get_hint(self._field, first_text)
            yield f'could not read "{first_text[:60]}"{suffix} as {description}{hint}'
        if ambiguous := getattr(self._parse, "first_ambiguous", None):
            yield f'took "{ambiguous[0]}" as {ambiguous[1]}; set decimal: "." or decimal: "," to settle it'


def _make_parser(field: Field, column: Column, tree: DocumentTree) -> Callable[[str], Any]:
    texts = (value for values in column for value in values if isinstance(value, str))
    if field.type == "text":
        return str
    if field.type == "url":
        return make_link_resolver(tree)
    if field.type == "bool":
        return lambda text: _BOOLEANS.get(text.casefold().rstrip(".!"))
    if field.type == "date":
        return DateParser(texts, order=field.order, language=tree.language)
    return NumberParser(texts, is_price=field.type == "price", decimal=field.decimal, language=tree.language)


def _get_hint(field: Field, text: str) -> str:
    """Return advice to append to the warning about the unparsable `text`, or an empty string."""
    if field.type == "date":
        return "; set order: dmy or order: mdy" if re.search(r"\b\d\d?[/-]\d\d?[/-]\d\d", text) else ""
    if field.type == "bool":
        return "; give a pattern that means true"
    return "; give a pattern that picks one number" if re.search(r"\d[^\d.,]+\d", text) else ""
