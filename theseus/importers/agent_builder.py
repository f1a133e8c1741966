"""AgentBuilder: the settings of one imported job, and notes about what could not be translated."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from theseus.config.conversion import convert_settings
from theseus.documents.filters import validate_filter
from theseus.documents.settings import FilterEntry
from theseus.documents.text import normalize_whitespace
from theseus.errors import InputError
from theseus.formatting import truncate_text
from theseus.importers.secrets import SecretCollector

COMMAND_NOT_IMPORTED = "it runs an external command, and commands are never imported."

_EXTRACTION_KEYS = ("select", "ignore", "filters", "format", "fields", "records")


class ImportNote(NamedTuple):
    """A setting that was not translated, or only approximately."""

    setting: str
    problem: str


class ImportedPage(NamedTuple):
    """The response that the other monitor extracted a snapshot from. `read` loads its body."""

    content_type: str
    read: Callable[[], bytes]


class ImportedSnapshot(NamedTuple):
    """One version of a job's text from the other monitor's history. `read` loads its content."""

    timestamp: float
    read: Callable[[], bytes]
    page: ImportedPage | None = None


def sanitize_line(text: str, max_length: int = 300) -> str:
    """Return `text` as one printable line of at most `max_length` characters, for a title or a comment."""
    text = normalize_whitespace(text[: max_length * 4])
    # Emoji and Persian words need the zero-width joiners.
    return truncate_text(
        "".join(character for character in text if character.isprintable() or character in "\u200c\u200d"),
        max_length,
    )


@dataclass
class AgentBuilder:
    location: str
    """Where the job is in its file, such as "line 12"."""
    secret_collector: SecretCollector
    identity: object = None
    """Together with the URL, identifies this job in a later import. Must not contain a secret."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Keys of an agent file. Without `url`, the job is skipped."""
    notes: list[ImportNote] = field(default_factory=list)
    history: Sequence[ImportedSnapshot] = ()

    def add_note(self, setting: str, problem: str, *, is_required: bool = False) -> None:
        """Record `problem` for `setting`.

        Without a setting that `is_required` the agent would watch the wrong content, so it is also paused.
        """
        if is_required:
            self.settings["paused"] = True
            problem += " The agent is paused until you fix this."
        self.notes.append(ImportNote(sanitize_line(setting, 80), sanitize_line(problem, 400)))

    @contextmanager
    def capture_errors(self, setting: str, *, is_required: bool = False) -> Iterator[None]:
        """Turn an InputError raised in the block into a note for `setting`."""
        try:
            yield
        except InputError as error:
            self.add_note(setting, error.problem.removesuffix(".") + ".", is_required=is_required)

    def set_if_nonempty(self, key: str, value: Any) -> None:
        """Set the agent key `key`, unless `value` is empty."""
        if value:
            self.settings[key] = value

    def set_metadata(self, title: str, tags: Sequence[str] = ()) -> None:
        self.set_if_nonempty("title", sanitize_line(title))
        self.set_if_nonempty("tags", list(dict.fromkeys(filter(None, map(sanitize_line, tags)))))

    def add_filter(self, entry: str | dict[str, Any]) -> None:
        self.settings.setdefault("filters", []).append(validate_filter_entry(entry))

    def add_alert_condition(self, condition: str) -> None:
        """Add `condition` to `alert_if`, joined with "and"."""
        existing = self.settings.get("alert_if")
        self.settings["alert_if"] = (
            f"{_parenthesize_disjunction(existing)} and {_parenthesize_disjunction(condition)}"
            if existing
            else condition
        )

    def alert_on_added_lines(self) -> None:
        self.add_alert_condition('added(text, previous.text) != ""')

    def alert_on_removed_lines(self) -> None:
        # When the selected element disappears, the event's record equals the previous one.
        removal_clause = " or text == previous.text" * ("allow_empty" in self.settings)
        self.add_alert_condition('added(previous.text, text) != ""' + removal_clause)

    def force_text_mode(self) -> None:
        """Add a no-op filter if `alert_if` needs `text`. Without extraction keys, a feed yields entries."""
        if "alert_if" in self.settings and self.settings.keys().isdisjoint(_EXTRACTION_KEYS):
            self.add_filter("trim")


def validate_filter_entry(entry: str | dict[str, Any]) -> str | dict[str, Any]:
    """Return `entry`. Raises InputError if it is not a valid item of `filters`."""
    entry_type: Any = FilterEntry
    validate_filter(convert_settings(entry, entry_type))
    return entry


def _parenthesize_disjunction(condition: str) -> str:
    return f"({condition})" if " or " in condition else condition
