"""The base classes of all exceptions that Theseus raises deliberately."""

from collections.abc import Iterable
from os import PathLike
lazy from difflib import get_close_matches


class TheseusError(Exception):
    """A failure with a user-facing message. Commands print the message and exit with status 1."""


class InputError(TheseusError):
    """An invalid file or argument. `problem` describes the error and its fix. Commands exit with status 2.

    Code that has only the parsed values sets `key_path`, the keys and indexes that lead to the invalid value.
    The code that read the file converts that to `file` and `line` (see `YamlFile.locate_errors`).
    """

    def __init__(
        self,
        problem: str,
        *,
        file: str | PathLike[str] | None = None,
        line: int | None = None,
        column: int | None = None,
        key_path: tuple[str | int, ...] = (),
    ) -> None:
        super().__init__(problem)
        self.problem = problem
        self.file = file
        self.line = line
        self.column = column
        self.key_path = key_path

    def __str__(self) -> str:
        location = ":".join(str(part) for part in (self.file, self.line, self.column) if part is not None)
        return f"{location}: {self.problem}" if location else self.problem


class MissingExtraError(InputError):
    """A feature needs an optional dependency that is not installed."""

    def __init__(self, extra: str) -> None:
        super().__init__(extra)
        self.problem = f'this needs the "{extra}" extra. In a clone of Theseus, run: pip install ".[{extra}]"'


def format_suggestion(word: str, valid_names: Iterable[str]) -> str:
    """Return ' Did you mean "x"?' for the closest match to `word` in `valid_names`, or "" if none."""
    matches = get_close_matches(word, list(valid_names), n=1)
    return f' Did you mean "{matches[0]}"?' if matches else ""
