"""Classify the hunks of a text change as content or as noise. Pure: no I/O and no clock."""

from theseus.changes.noise.classification import classify_hunks

__all__ = ["classify_hunks"]
