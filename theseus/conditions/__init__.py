"""The condition language of `where`, `alert_if` and Select, compiled to closures."""

from theseus.conditions.condition import Condition
from theseus.conditions.values import ConditionError

__all__ = ["Condition", "ConditionError"]
