"""The stored records, adapted to any edit of the agent's settings since they were stored."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import to_builtins
from msgspec.structs import replace

from theseus.changes.keyed_records import KeyedRecords
from theseus.changes.state import ComparisonState, ConfigHashes, PreviousState, get_record_state
from theseus.conditions import Condition, ConditionError
from theseus.documents.values import RAW_SUFFIX
from theseus.store.model import StoredRecord


class RebasedState(PreviousState, frozen=True):
    """A previous state that has been rewritten for the current extraction rules, but not stored yet."""

    obsolete_keys: Sequence[str] = ()
    rewritten_keys: Sequence[str] = ()
    warning: str | None = None


class PreviousRecords:
    """An edit that no rebase has absorbed starts a new baseline for the settings that it touched."""

    def __init__(self, previous: PreviousState, hashes: ConfigHashes, where: Condition | None) -> None:
        old = previous.comparison.config_hashes
        is_restart = old is None or old.identity != hashes.identity
        self.pages = previous.pages
        self.state = ComparisonState() if is_restart else previous.comparison
        self.is_baseline = is_restart and previous.comparison.empty_baseline_identity != hashes.identity
        self.obsolete_keys = list(previous.records) if is_restart else []
        """Keys to delete without an event."""
        self.edited_fields: list[str] = []
        self.is_pagination_edited = False
        self.warning: str | None = None
        self._stored = {} if is_restart else previous.records
        self._where = where
        self._needs_rewrite = False
        self._rewritten_keys: Sequence[str] = ()
        if old and self.is_baseline:
            self.warning = (
                "New baseline, because nothing that is stored suits the edited request, selectors or key."
            )
        elif old and not is_restart and old != hashes:
            self._apply_edit(old, hashes)
        if isinstance(previous, RebasedState):
            self.obsolete_keys += previous.obsolete_keys
            self._rewritten_keys = previous.rewritten_keys
            self.warning = " ".join(filter(None, [previous.warning, self.warning])) or None

    def _apply_edit(self, old: ConfigHashes, new: ConfigHashes) -> None:
        names = sorted(old.fields.keys() | new.fields.keys())
        self.edited_fields = [name for name in names if old.fields.get(name) != new.fields.get(name)]
        self.is_pagination_edited = old.pagination != new.pagination
        self._needs_rewrite = bool(self.edited_fields) or old.where != new.where
        parts = [f'"{name}"' for name in self.edited_fields]
        parts += ["the details"] * (old.details != new.details)
        parts += ['"where"'] * (old.where != new.where)
        parts += ["the pages that are now in or out of reach"] * self.is_pagination_edited
        self.warning = f"New baseline for what was edited: {', '.join(parts)}."

    @cached_property
    def records(self) -> dict[str, StoredRecord]:
        if not self._needs_rewrite:
            return self._stored
        return {key: self._rewrite_record(record) for key, record in self._stored.items()}

    @property
    def rewritten_keys(self) -> list[str]:
        """The keys of `records` that differ from what is stored."""
        return list(self.records if self._needs_rewrite else self._rewritten_keys)

    def get_record(self, key: str) -> StoredRecord | None:
        """Return `records.get(key)` without adapting every record."""
        record = self._stored.get(key)
        return self._rewrite_record(record) if record and self._needs_rewrite else record

    def _rewrite_record(self, record: StoredRecord) -> StoredRecord:
        state = get_record_state(record)
        raw_names = (name + RAW_SUFFIX for name in self.edited_fields)
        state = replace(state, stale_fields=sorted({*state.stale_fields, *self.edited_fields, *raw_names}))
        try:
            matches_filter = self._where is None or self._where(record.fields)
        except ConditionError:
            # The same edit may have given the field its type. The next extraction decides.
            matches_filter = record.matches_filter
        return replace(record, matches_filter=matches_filter, notes=to_builtins(state))

    def detect_pagination_repair(self, observed: KeyedRecords) -> None:
        """Treat an edit of `next` that leads to as many pages as before as a repair, which hides no event."""
        page_count = sum(not state.is_detail for state in self.pages.values())
        if len(observed.pages) == page_count == max((page.number for page in observed.pages), default=0):
            self.is_pagination_edited = False
