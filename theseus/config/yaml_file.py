"""A YAML parser that records each value's line for error messages, and diagnoses common syntax errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.cyaml import CParser  # type: ignore[attr-defined]
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from theseus.config.conversion import KeyPath, convert_settings
from theseus.config.text_file import read_text
from theseus.errors import InputError

MAX_DEPTH = 64
MAX_VALUES = 1_000_000

_LITERALS: dict[str, Any] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
# Stricter than YAML's rules, which turn the postcode 01234 into 1234 and `.inf` into infinity.
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(\.[0-9]+)?")
_SELECTOR_KEYS = {"records", "select", "ignore", "next", "wait", "click", "extract", "find", "query"}
_QUOTED_OR_NBSP = re.compile(r"""('[^'\n]*'|"(?:[^"\\\n]|\\.)*")|\u00a0""")
_UNSPACED_COMMENT = re.compile(r"[ \t]+(#[^\s#].*)")


class YamlFile:
    """One parsed YAML document. `data` contains only mappings with string keys, lists and JSON scalars."""

    def __init__(self, text: str, path: str | Path) -> None:
        self.path = path
        # Text copied from a web page has no-break spaces; replace those outside quotes.
        self._text = _QUOTED_OR_NBSP.sub(lambda match: match[1] or " ", text) if "\u00a0" in text else text
        try:
            self.data = self._parse()
        except YAMLError as error:
            raise self._translate_syntax_error(error) from None

    @classmethod
    def read(cls, path: Path) -> YamlFile:
        return cls(read_text(path), path)

    def convert[Settings](self, target_type: type[Settings]) -> Settings:
        """Convert `data` to `target_type`. Raises InputError at the line of an invalid key or value."""
        with self.locate_errors():
            return convert_settings(self.data, target_type)

    def make_error(self, key_path: KeyPath, problem: str) -> InputError:
        """Return an InputError at the line of `key_path`, or of its nearest ancestor in the file."""
        while key_path not in self._line_numbers:
            key_path = key_path[:-1]
        return InputError(problem, file=self.path, line=self._line_numbers[key_path])

    @contextmanager
    def locate_errors(self, *prefix: str | int) -> Iterator[None]:
        """Add this file and a line to any InputError from the block that has no file.

        `prefix` is prepended to the error's `key_path` to find the line.
        """
        try:
            yield
        except InputError as error:
            if error.file is not None:
                raise
            raise self.make_error((*prefix, *error.key_path), error.problem) from None

    def _parse(self) -> Any:
        try:
            return self._parse_document(iter(CParser(self._text).get_event, None))
        except YAMLError:
            # The C parser is many times faster but supports only YAML 1.1, where [https://a] is an error.
            return self._parse_document(YAML(typ="safe", pure=True).parse(self._text))

    def _parse_document(self, stream: Iterator[Any]) -> Any:
        self._line_numbers: dict[KeyPath, int] = {(): 1}
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._value_count = 0
        self._source_lines = self._text.split("\n") if "#" in self._text else []
        data = None
        for event in stream:
            if isinstance(event, events.DocumentStartEvent):
                document = self._parse_value(next(stream), stream, ())
                if data is not None and document is not None:
                    raise self._make_event_error(
                        event, "a second document starts here. Give it a file of its own."
                    )
                data = document if data is None else data
        return data

    def _parse_value(self, event: Any, stream: Iterator[Any], key_path: KeyPath) -> Any:
        initial_count = self._value_count
        self._value_count += 1
        if isinstance(event, events.AliasEvent):
            return self._resolve_alias(event)
        if len(key_path) > MAX_DEPTH:
            raise self._make_event_error(event, f"values nest deeper than the limit of {MAX_DEPTH}.")
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._make_event_error(event, 'a value that starts with "!" needs single quotes around it.')
        if isinstance(event, events.ScalarEvent):
            value = self._parse_scalar(event, key_path)
        elif isinstance(event, events.MappingStartEvent):
            value = self._parse_mapping(stream, key_path)
        else:
            value = []
            while not isinstance(item := next(stream), events.SequenceEndEvent):
                child_path = (*key_path, len(value))
                self._line_numbers[child_path] = item.start_mark.line + 1
                value.append(self._parse_value(item, stream, child_path))
        if event.anchor:
            self._anchors[event.anchor] = (value, self._value_count - initial_count)
        return value

    def _parse_mapping(self, stream: Iterator[Any], key_path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while not isinstance(key := next(stream), events.MappingEndEvent):
            if not isinstance(key, events.ScalarEvent):
                raise self._make_event_error(
                    key, 'a value that starts with "{" or "[" needs single quotes if it is text.'
                )
            child_path = (*key_path, key.value)
            if key.value in mapping:
                first_line = self._line_numbers[child_path]
                raise self._make_event_error(
                    key, f'"{key.value}" is also set on line {first_line}. Keep one of the two.'
                )
            self._line_numbers[child_path] = key.start_mark.line + 1
            mapping[key.value] = self._parse_value(next(stream), stream, child_path)
        merge_sources = mapping.pop("<<", [])
        for inherited in merge_sources if isinstance(merge_sources, list) else [merge_sources]:
            if not isinstance(inherited, dict):
                raise self.make_error((*key_path, "<<"), '"<<" takes a mapping, such as *name.')
            mapping = inherited | mapping
        return mapping

    def _parse_scalar(self, event: Any, key_path: KeyPath) -> Any:
        text: str = event.value
        if event.style or event.tag:
            if not text.isascii() and re.search("[\ud800-\udfff]", text):
                raise self._make_event_error(event, "write this character itself instead of its \\u escapes.")
            return text
        if text[:1] in ("“", "‘", "„") and text[-1] in "”’“" and key_path[-1:] != ("title",):
            raise self._make_event_error(event, "these are curly quotes. Use straight ones, or none.")
        if self._source_lines:
            self._reject_truncated_selector(event, key_path)
        if text in _LITERALS:
            return _LITERALS[text]
        if number := _NUMBER.fullmatch(text):
            return float(text) if number[1] else int(text)
        return text

    def _reject_truncated_selector(self, event: Any, key_path: KeyPath) -> None:
        """Raise InputError for an unquoted selector such as `div #id`, where `#id` is a YAML comment."""
        keys = [key for key in key_path if isinstance(key, str)]
        if not (_SELECTOR_KEYS.intersection(keys[-1:]) or keys[-2:-1] == ["fields"]):
            return
        # The two parsers report different positions for an empty value, so use the line of its key.
        line = event.end_mark.line + 1 if event.value else self._line_numbers[key_path]
        source_line = "".join(self._source_lines[line - 1 : line])
        column = event.end_mark.column if event.value else source_line.find(" #")
        if comment := _UNSPACED_COMMENT.match(source_line, max(column, 1)):
            full_selector = f"{event.value} {comment[1]}".strip()
            raise self.make_error(
                key_path,
                f'YAML reads "{comment[1].strip()}" as a comment. '
                f"Put the value in quotes, '{full_selector}', or a space after the # of a comment.",
            )

    def _resolve_alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise self._make_event_error(event, 'a value that starts with "*" needs single quotes around it.')
        value, value_count = self._anchors[event.anchor]
        self._value_count += value_count
        if self._value_count > MAX_VALUES:
            raise self._make_event_error(event, f"aliases expand past the limit of {MAX_VALUES:,} values.")
        return value

    def _make_event_error(self, event: Any, message: str) -> InputError:
        return InputError(message, file=self.path, line=event.start_mark.line + 1)

    def _translate_syntax_error(self, error: YAMLError) -> InputError:
        if isinstance(error, ReaderError):
            line = self._text.count("\n", 0, error.position) + 1
            return InputError("there is a control character here. Delete it.", file=self.path, line=line)
        assert isinstance(error, MarkedYAMLError)
        mark = error.problem_mark
        # An unclosed quote or bracket is detected far below the line that opened it.
        if error.context_mark and re.search("quoted|flow|simple key", error.context or ""):
            mark = error.context_mark
        problem = str(error.problem)
        if "\\t" in problem:
            hint = "Use spaces instead of tabs."
        elif "'`'" in problem:
            hint = "Delete any ``` lines, and put single quotes around a value that starts with `."
        elif "escape" in problem or "hexdecimal" in problem:
            hint = "Use single quotes, in which a backslash is only a backslash."
        else:
            hint = (
                "Check the indentation and the space after each colon, and put single quotes "
                "around a value that starts with punctuation or holds a colon and a space."
            )
        return InputError(f"this is not valid YAML ({problem}). {hint}", file=self.path, line=mark.line + 1)
