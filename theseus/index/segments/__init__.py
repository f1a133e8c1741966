"""Stored text, in immutable segments with their signatures and block inverted indexes."""
