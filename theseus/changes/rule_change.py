"""What an edit or an upgrade has changed in the extraction rules."""

from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from theseus.changes.state import EXTRACTION_VERSION, ConfigHashes, PreviousState
from theseus.documents.companion_fields import COMPANION_SUFFIXES
from theseus.documents.values import RAW_SUFFIX


@dataclass(frozen=True)
class RuleChange:
    """How the current extraction rules differ from those of the stored records."""

    old: ConfigHashes
    new: ConfigHashes
    is_upgrade: bool

    @classmethod
    def detect(cls, previous: PreviousState, hashes: ConfigHashes) -> RuleChange | None:
        """Return None if there is no baseline yet, or if no rule but the pagination has changed."""
        old = previous.comparison.config_hashes
        is_upgrade = previous.comparison.extraction_version != EXTRACTION_VERSION
        if old is None or (not is_upgrade and replace(hashes, pagination=old.pagination) == old):
            return None
        return cls(old, hashes, is_upgrade)

    @property
    def is_selection_edited(self) -> bool:
        return self.old.identity != self.new.identity

    @property
    def affects_all_fields(self) -> bool:
        return self.is_upgrade or self.is_selection_edited

    @cached_property
    def edited_fields(self) -> set[str]:
        old, new = self.old.fields, self.new.fields
        return {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}

    def is_field_edited(self, name: str) -> bool:
        return get_base_name(name) in self.edited_fields

    def list_edits(self) -> list[str]:
        edits = ["the selectors or the key"] * self.is_selection_edited
        edits += [f'"{name}"' for name in sorted(self.edited_fields)]
        edits += ["the details"] * (self.old.details != self.new.details)
        return edits + ['"where"'] * (self.old.where != self.new.where)


def is_companion(name: str) -> bool:
    return name.endswith(tuple(COMPANION_SUFFIXES))


def get_base_name(name: str) -> str:
    """Return the field that the raw value or companion `name` belongs to, or else `name`."""
    for suffix in (RAW_SUFFIX, *COMPANION_SUFFIXES):
        name = name.removesuffix(suffix)
    return name
