"""OptionReader: typed access to another monitor's settings, which tracks the ones left unread."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from theseus.importers.agent_builder import AgentBuilder

# urlwatch reads YAML 1.1, where these words are booleans.
_BOOLEAN_WORDS = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}


class OptionReader:
    """Each `pop_*` method removes its key, so `report_remaining` finds the keys that nothing translated.

    A value of the wrong type adds a note to `builder`, under `prefix` and its key, and pauses the agent.
    """

    def __init__(self, values: Mapping[str, Any], builder: AgentBuilder, prefix: str = "") -> None:
        self._values = dict(values)
        self._builder = builder
        self._prefix = prefix

    def __contains__(self, key: str) -> bool:
        return self._values.get(key) is not None

    def pop_value(self, key: str) -> Any:
        return self._values.pop(key, None)

    def pop_text(self, key: str, default: str = "") -> str:
        value = self.pop_value(key)
        if isinstance(value, str) or type(value) in (int, float):
            return str(value)
        self._report_type_error(key, value, "text")
        return default

    def pop_bool(self, key: str, default: bool = False) -> bool:
        value = self.pop_value(key)
        if isinstance(value, int):
            return bool(value)
        if isinstance(value, str) and value.lower() in _BOOLEAN_WORDS:
            return _BOOLEAN_WORDS[value.lower()]
        self._report_type_error(key, value, "true or false")
        return default

    def pop_number(self, key: str) -> float:
        """Return the non-negative number at `key`, as an int if it is integral. The default is 0."""
        value = self.pop_value(key)
        with suppress(TypeError, ValueError, OverflowError):
            if math.isfinite(number := float(value)) and 0 <= number < 1e12:
                return int(number) if number.is_integer() else number
        self._report_type_error(key, value, "a non-negative number")
        return 0

    def pop_list(self, key: str) -> list[Any]:
        """Return the list at `key`. A single value becomes a list of one item."""
        value = self.pop_value(key)
        return value if isinstance(value, list) else [value] if value else []

    def pop_texts(self, key: str) -> list[str]:
        """Return the non-blank strings of the list at `key`."""
        values = (
            OptionReader({key: item}, self._builder, self._prefix).pop_text(key)
            for item in self.pop_list(key)
        )
        return [value for value in values if value.strip()]

    def pop_mapping(self, key: str) -> dict[str, Any]:
        value = self.pop_value(key)
        if isinstance(value, dict):
            return value
        self._report_type_error(key, value, "a mapping")
        return {}

    def pop_text_mapping(self, key: str) -> dict[str, str]:
        """Return the mapping at `key`, with its values as strings."""
        values = {
            name: str(value) if isinstance(value, bool) else value
            for name, value in self.pop_mapping(key).items()
        }
        section = OptionReader(values, self._builder, f"{self._prefix}{key}.")
        return {name: section.pop_text(name) for name in values if name in section}

    def pop_section(self, key: str) -> OptionReader:
        return OptionReader(self.pop_mapping(key), self._builder, f"{self._prefix}{key}.")

    def pop_sections(self, key: str) -> list[OptionReader]:
        return [
            OptionReader({key: item}, self._builder, self._prefix).pop_section(key)
            for item in self.pop_list(key)
        ]

    def report_unsupported(self, reasons: Mapping[str, str], *, is_required: bool = False) -> None:
        """Add a note for each key of `reasons` whose setting is enabled, with its value as the message."""
        for key, reason in reasons.items():
            value = self.pop_value(key)
            if value and not (isinstance(value, str) and _BOOLEAN_WORDS.get(value.lower()) is False):
                self._builder.add_note(self._prefix + key, reason, is_required=is_required)

    def report_remaining(self, ignored_keys: re.Pattern[str] | None = None) -> None:
        """Add a note for each unread setting whose key does not match `ignored_keys`."""
        remaining_keys = [
            key
            for key, value in self._values.items()
            if value and not (ignored_keys and ignored_keys.fullmatch(key))
        ]
        self.report_unsupported(dict.fromkeys(remaining_keys, "this setting is not supported."))

    def _report_type_error(self, key: str, value: Any, expected: str) -> None:
        if value:
            # The value may be a secret, so only its type is shown.
            problem = f"expected {expected}, got a value of type {type(value).__name__}."
            self._builder.add_note(self._prefix + key, problem, is_required=True)
