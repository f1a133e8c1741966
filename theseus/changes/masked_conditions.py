"""Conditions see the real values of records whose secrets are masked for storage."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from theseus.changes.rules import ChangeRules
from theseus.conditions import Condition
from theseus.config.secrets import SecretMask


class RevealingCondition(Condition):
    __slots__ = ("_mask",)

    def __init__(self, text: str, mask: SecretMask) -> None:
        super().__init__(text)
        self._mask = mask

    def __call__(
        self,
        record: Mapping[str, Any],
        previous: Mapping[str, Any] | None = None,
        last_known: Mapping[str, Any] | None = None,
    ) -> bool:
        return super().__call__(*self._mask.reveal([record, previous, last_known]))

    def split_conjuncts(self) -> list[Condition]:
        return [RevealingCondition(conjunct.text, self._mask) for conjunct in super().split_conjuncts()]


def reveal_for_conditions(rules: ChangeRules, mask: SecretMask) -> ChangeRules:
    """Return `rules` with conditions that undo `mask` before they evaluate."""
    if not mask:
        return rules
    return replace(
        rules,
        where=rules.where and RevealingCondition(rules.where.text, mask),
        alert_if=rules.alert_if and RevealingCondition(rules.alert_if.text, mask),
    )
