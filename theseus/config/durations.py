"""Parsing and formatting of durations such as "1h30m"."""

import re

from theseus.errors import InputError

MAX_DURATION = 100 * 365 * 86400

_UNITS = {
    0.001: "ms",
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
    7 * 86400: "w week weeks",
    365 * 86400: "y year years",
}
_SECONDS_PER_UNIT = {name: seconds for seconds, names in _UNITS.items() for name in names.split()}
_NAMED_DURATIONS = {
    "minute": "1m",
    "hour": "1h",
    "hourly": "1h",
    "day": "1d",
    "daily": "1d",
    "week": "1w",
    "weekly": "1w",
}
_COMPONENT_PATTERN = r"(\d{1,12}(?:\.\d{1,9})?) ?([a-z]+) ?"


def parse_duration(value: str | float, key_path: tuple[str | int, ...] = ()) -> float:
    """Return the seconds in a duration such as "90s", "1h30m", "2 days" or "daily".

    Raises InputError with `key_path` if `value` is malformed, has no unit, or exceeds MAX_DURATION.
    """
    text = " ".join(str(value).lower().split())
    text = _NAMED_DURATIONS.get(text, text)
    components = (
        re.findall(_COMPONENT_PATTERN, text) if re.fullmatch(f"(?:{_COMPONENT_PATTERN})+", text) else []
    )
    if not components or any(unit not in _SECONDS_PER_UNIT for _, unit in components):
        message = f'"{value}" is not a length of time. Give a number and a unit: 30s, 15m, 1h30m, 2d or 1w.'
        raise InputError(message, key_path=key_path)
    seconds = sum(float(count) * _SECONDS_PER_UNIT[unit] for count, unit in components)
    if seconds > MAX_DURATION:
        raise InputError(f'"{value}" is too long. The limit is 100 years.', key_path=key_path)
    return seconds


def format_duration(seconds: float) -> str:
    """Format `seconds`, rounded to an integer, in the syntax of `parse_duration`, such as "1h30m"."""
    remaining, text = round(seconds), ""
    for unit_seconds, unit in ((86400, "d"), (3600, "h"), (60, "m"), (1, "s")):
        count, remaining = divmod(remaining, unit_seconds)
        text += f"{count}{unit}" if count else ""
    return text or "0s"
