"""Computing when an agent is due, from an interval or a cron expression, and its active hours."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo
lazy from zoneinfo import ZoneInfo, available_timezones

from msgspec import Struct
from xxhash import xxh3_64_intdigest
lazy from cronsim import CronSim, CronSimError
lazy from tzlocal import get_localzone

from theseus.config.durations import format_duration, parse_duration
from theseus.errors import InputError, format_suggestion

DEFAULT_INTERVAL = 3600.0
MAX_SKIPPED_RUNS = 7
"""The most consecutive scheduled runs that a failing agent skips."""
MAX_BACKOFF = 6 * 3600.0
"""The most seconds after its last check to which a failing agent's next run is postponed."""

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_GROUPS = {"weekdays": "mon-fri", "weekend": "sat-sun", "weekends": "sat-sun"}
_CRON_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_MINUTES_PER_DAY = 24 * 60


class ActivePeriod(Struct, frozen=True, forbid_unknown_fields=True):
    """The period in which checks may start: `hours` such as 08:00-18:00, on `days` such as mon-fri."""

    hours: str | list[str] = "00:00-24:00"
    days: str | list[str] = "mon-sun"


@dataclass(frozen=True, slots=True)
class Schedule:
    """An agent's schedule. Create one with `Schedule.from_settings`. Times are seconds since the epoch."""

    interval: float = DEFAULT_INTERVAL
    cron: str | None = None
    timezone: str | None = None
    windows: tuple[tuple[int, int], ...] = ()
    """Active (start, end) minutes of a day; `end` exceeds 1,440 past midnight. Empty means always active."""
    days: frozenset[int] = frozenset()

    @classmethod
    def from_settings(
        cls,
        every: str | float | None = None,
        cron: str | None = None,
        timezone: str | None = None,
        active: ActivePeriod | str | None = None,
    ) -> Schedule:
        """Create a schedule from the agent keys of the same names. A string for `active` gives the hours.

        Raises InputError with the `key_path` of the invalid key.
        """
        if every is not None and cron is not None:
            raise InputError('"every" and "cron" are both set. Keep one of the two.', key_path=("cron",))
        seconds = DEFAULT_INTERVAL if every is None else parse_duration(every, ("every",))
        if seconds < 1:
            raise InputError(f'"every" must be at least 1s, got "{every}".', key_path=("every",))
        if timezone is not None or cron is not None or active:
            get_time_zone(timezone)
        active = ActivePeriod(active) if isinstance(active, str) else active
        schedule = cls(
            interval=seconds,
            cron=None if cron is None else _parse_cron_expression(cron),
            timezone=timezone,
            windows=tuple(map(_parse_hour_range, _split_items(active.hours, "hours"))) if active else (),
            days=_parse_days(active.days) if active else frozenset(),
        )
        if cron is not None:
            schedule._find_next_cron_time(datetime(2024, 1, 1, tzinfo=UTC).timestamp())
        return schedule

    def compute_next_due_time(self, name: str, last_start_time: float, failure_count: int = 0) -> float:
        """Return the next due time of agent `name` after a check that started at `last_start_time`.

        `failure_count`, the number of consecutive failed runs, backs off exponentially up to MAX_SKIPPED_RUNS
        and MAX_BACKOFF.
        """
        due_time = self._find_due_time_after(name, last_start_time)
        for _ in range(min(2 ** min(failure_count, 8) // 2 - 1, MAX_SKIPPED_RUNS)):
            next_due_time = self._find_due_time_after(name, due_time)
            if next_due_time - last_start_time > MAX_BACKOFF:
                break
            due_time = next_due_time
        return due_time

    def compute_catch_up_time(self, name: str, now: float, spread: float) -> float:
        """Return the due time of a new or overdue agent: within `spread` seconds of `now`, once active."""
        return self._find_next_active_time(now + _compute_phase(name) * min(spread, self.interval))

    def __str__(self) -> str:
        text = f"cron {self.cron}" if self.cron else f"every {format_duration(self.interval)}"
        if self.windows and self.windows != ((0, _MINUTES_PER_DAY),):
            text += ", " + " ".join(
                f"{_format_time_of_day(start)}-{_format_time_of_day(end)}" for start, end in self.windows
            )
        if 0 < len(self.days) < 7:
            text += ", " + " ".join(_DAYS[day][:3] for day in sorted(self.days))
        return f"{text} ({self.timezone})" if self.timezone and (self.cron or self.windows) else text

    def _find_due_time_after(self, name: str, last_time: float) -> float:
        if self.cron:
            return self._find_next_cron_time(last_time)
        # The offset is a hash of `name`, so start times are spread, equal in every process and do not drift.
        # At least half an interval must pass after `last_time`, which matters after a manual check.
        offset = _compute_phase(name) * self.interval
        slot_time = offset + (last_time - offset) // self.interval * self.interval
        while True:
            slot_time += self.interval
            due_time = self._find_next_active_time(slot_time)
            if due_time > slot_time:
                due_time = self._find_next_active_time(
                    due_time + _compute_phase(name) * min(self.interval, 60)
                )
            if due_time > last_time + self.interval / 2:
                return due_time

    def _find_next_cron_time(self, after: float) -> float:
        assert self.cron
        zone = get_time_zone(self.timezone)
        for _ in range(3000):
            # In the repeated hour at the end of daylight saving time, cronsim can return a past time.
            cron_times = (
                cron_time.timestamp() for cron_time in CronSim(self.cron, datetime.fromtimestamp(after, zone))
            )
            cron_time = next((cron_time for cron_time in cron_times if cron_time > after), None)
            if cron_time is None:
                break
            if (active_time := self._find_next_active_time(cron_time)) == cron_time:
                return cron_time
            after = active_time - 1
        raise InputError(
            f'the cron expression "{self.cron}" never matches, or never within the active hours. Change it.',
            key_path=("cron",),
        )

    def _find_next_active_time(self, timestamp: float) -> float:
        """Return the first time at or after `timestamp` that is within the active hours and days."""
        if not self.windows:
            return timestamp
        zone = get_time_zone(self.timezone)
        today = datetime.fromtimestamp(timestamp, zone).date()
        midnights = (
            datetime.combine(today + timedelta(day_offset), time(), zone) for day_offset in range(-1, 15)
        )
        for midnight in (candidate for candidate in midnights if candidate.weekday() in self.days):
            spans = [
                [(midnight + timedelta(minutes=minutes)).timestamp() for minutes in window]
                for window in self.windows
            ]
            if active_times := [max(start, timestamp) for start, end in spans if max(start, timestamp) < end]:
                return min(active_times)
        raise AssertionError(
            f"no active time in two weeks for {self}; daylight saving can skip only one window"
        )


def _compute_phase(name: str) -> float:
    """Return a deterministic fraction in [0, 1) for `name`."""
    return xxh3_64_intdigest(name.encode(errors="replace")) / 2**64


def _format_time_of_day(minutes: int) -> str:
    return "{:02}:{:02}".format(
        *divmod(minutes if minutes <= _MINUTES_PER_DAY else minutes - _MINUTES_PER_DAY, 60)
    )


def get_time_zone(name: str | None) -> tzinfo:
    """Return the time zone `name`, or the local one if it is None. Raises InputError if it is unknown."""
    if name is None:
        try:
            return get_localzone()
        except KeyError, ValueError, OSError:
            message = "this machine's time zone has no known name. Add one, as in timezone: Europe/Berlin."
            raise InputError(message) from None
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        zone_names = available_timezones()
        city_matches = [
            zone for zone in zone_names if zone.lower().endswith("/" + name.lower().replace(" ", "_"))
        ]
        hint = (
            format_suggestion(min(city_matches, default=name), zone_names)
            or " Use a name such as Europe/Berlin."
        )
        raise InputError(f'there is no time zone "{name}".{hint}', key_path=("timezone",)) from None


def _parse_cron_expression(text: str) -> str:
    expression = " ".join(_CRON_ALIASES.get(text.strip().lower(), text).split())
    hint = "Write five fields: minute, hour, day of month, month and weekday, as in '0 9 * * mon-fri'."
    if expression.count(" ") != 4:
        raise InputError(f'"{text}" is not a cron expression. {hint}', key_path=("cron",))
    try:
        CronSim(expression, datetime.now(UTC))
    except (CronSimError, ValueError) as error:
        raise InputError(
            f'"{text}" is not a cron expression ({str(error).lower()}). {hint}', key_path=("cron",)
        ) from None
    return expression


def _split_items(value: str | list[str], key: str) -> list[str]:
    text = value if isinstance(value, str) else ",".join(value)
    items = re.sub(r" ?(?:[-–]|\bto\b) ?", "-", " ".join(text.lower().split())).replace(",", " ").split()
    if not items:
        raise InputError(
            f'"{key}" is empty, so the agent would never run. Remove it.', key_path=("active", key)
        )
    return items


def _parse_hour_range(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"(\d\d?)(?::([0-5]\d))?-(\d\d?)(?::([0-5]\d))?", text):
        start, end = (int(match[group]) * 60 + int(match[group + 1] or 0) for group in (1, 3))
        if start < _MINUTES_PER_DAY and end <= _MINUTES_PER_DAY and start != end:
            return start, end if end > start else end + _MINUTES_PER_DAY
    message = f'"{text}" is not a range of hours. Use the 24-hour clock, as in 08:00-18:00.'
    raise InputError(message, key_path=("active", "hours"))


def _parse_days(value: str | list[str]) -> frozenset[int]:
    return frozenset(day for item in _split_items(value, "days") for day in _parse_day_range(item))


def _parse_day_range(text: str) -> list[int]:
    bounds = [
        next((index for index, day in enumerate(_DAYS) if len(word) > 1 and day.startswith(word)), -1)
        for word in _DAY_GROUPS.get(text, text).split("-")
    ]
    if -1 in bounds or len(bounds) > 2:
        message = f'"{text}" is not a day or a range of days. Write them as in mon-fri or [sat, sun].'
        raise InputError(message, key_path=("active", "days"))
    return [(bounds[0] + offset) % 7 for offset in range((bounds[-1] - bounds[0]) % 7 + 1)]
