"""Translate the schedule of a watch."""

import re

from theseus.config.durations import format_duration
from theseus.errors import InputError
from theseus.importers.agent_builder import AgentBuilder
from theseus.importers.options import OptionReader

_SECONDS_PER_UNIT = {"weeks": 7 * 86400, "days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DEFAULT_INTERVAL = 3 * 3600
_MINUTES_PER_DAY = 24 * 60


def translate_schedule(
    watch: OptionReader, requests: OptionReader, timezone: str, builder: AgentBuilder
) -> None:
    """Set `every`, `active` and `timezone` from `watch`, or from the global settings in `requests`."""
    watch_interval, watch_limit = _pop_interval(watch), watch.pop_section("time_schedule_limit")
    global_interval = _pop_interval(requests) or _DEFAULT_INTERVAL
    # Before this flag existed, an empty interval meant the default.
    uses_default = watch.pop_bool("time_between_check_use_default", not watch_interval)
    builder.settings["every"] = format_duration(
        global_interval if uses_default else watch_interval or global_interval
    )
    limit = requests.pop_section("time_schedule_limit") if uses_default else watch_limit
    if limit.pop_bool("enabled"):
        with builder.capture_errors("time_schedule_limit"):
            _translate_schedule_limit(limit, builder)
            if "active" in builder.settings:
                builder.set_if_nonempty("timezone", limit.pop_text("timezone").strip() or timezone)


def _pop_interval(options: OptionReader) -> float:
    parts = options.pop_section("time_between_check")
    seconds = sum(parts.pop_number(unit) * unit_seconds for unit, unit_seconds in _SECONDS_PER_UNIT.items())
    return seconds or options.pop_number("minutes_between_check") * 60


def _translate_schedule_limit(limit: OptionReader, builder: AgentBuilder) -> None:
    days = {name[:3]: limit.pop_section(name) for name in _DAYS}
    hours = {
        name: window
        for name, day in days.items()
        if day.pop_bool("enabled") and (window := _pop_time_window(day))
    }
    if not hours:
        builder.add_note("time_schedule_limit", "no day is enabled.", is_required=True)
        return
    windows = sorted(set(hours.values()))
    if len(windows) > 1:
        builder.add_note(
            "time_schedule_limit", "hours cannot differ by day, so every day gets all time windows."
        )
    active: dict[str, str | list[str]] = {}
    if "00:00-24:00" not in windows:
        active["hours"] = windows[0] if len(windows) == 1 else windows
    if len(hours) < len(days):
        active["days"] = "mon-fri" if list(hours) == list(days)[:5] else list(hours)
    builder.set_if_nonempty("active", active)


def _pop_time_window(day: OptionReader) -> str | None:
    """Return the active hours of `day` as "HH:MM-HH:MM", or None if their duration is zero."""
    if not (
        match := re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::00)?", day.pop_text("start_time", "0:00"))
    ):
        raise InputError("start_time must have the form HH:MM")
    start, duration = int(match[1]) * 60 + int(match[2]), day.pop_section("duration")
    length = int(duration.pop_number("hours") * 60 + duration.pop_number("minutes"))
    end = (
        _MINUTES_PER_DAY
        if length >= _MINUTES_PER_DAY or start + length == _MINUTES_PER_DAY
        else (start + length) % _MINUTES_PER_DAY
    )
    return (
        "-".join("{:02}:{:02}".format(*divmod(minutes, 60)) for minutes in (start, end)) if length else None
    )
