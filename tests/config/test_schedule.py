import random
from collections import Counter
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from theseus.config.durations import format_duration, parse_duration
from theseus.config.schedule import ActivePeriod, Schedule
from theseus.errors import InputError

BERLIN = ZoneInfo("Europe/Berlin")


def parse_berlin_time(text):
    return datetime.fromisoformat(text).replace(tzinfo=BERLIN).timestamp()


def list_due_times(schedule, last_time, count):
    return [last_time := schedule.compute_next_due_time("houses", last_time) for _ in range(count)]


def format_berlin_times(times):
    return [datetime.fromtimestamp(timestamp, BERLIN).strftime("%a %H:%M%z")[:-2] for timestamp in times]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("45s", 45),
        ("30m", 1800),
        ("1h30m", 5400),
        ("1.5 Hours", 5400),
        ("2 days 1h", 176400),
        ("daily", 86400),
    ],
)
def test_duration_round_trips(text, seconds):
    assert parse_duration(text) == seconds == parse_duration(format_duration(seconds))


@pytest.mark.parametrize(
    ("settings", "key_path", "expected_message"),
    [
        ({"every": 30}, ("every",), "a number and a unit"),
        ({"every": "1 month"}, ("every",), "a number and a unit"),
        ({"every": "0s"}, ("every",), "at least 1s"),
        ({"every": "999999y"}, ("every",), "too long"),
        ({"every": "1h", "cron": "@daily"}, ("cron",), "Keep one"),
        ({"cron": "* * * * * *"}, ("cron",), "five fields"),
        ({"cron": "0 0 30 2 *"}, ("cron",), "bad day-of-month"),
        ({"cron": "0 3 * * *", "active": "9-17"}, ("cron",), "never within the active hours"),
        ({"timezone": "berlin"}, ("timezone",), "Europe/Berlin"),
        ({"timezone": "../etc"}, ("timezone",), "no time zone"),
        ({"active": "9am-5pm"}, ("active", "hours"), "24-hour clock"),
        ({"active": ActivePeriod(days="mon-fry")}, ("active", "days"), "mon-fri"),
        ({"active": ActivePeriod(days=[])}, ("active", "days"), "never run"),
    ],
)
def test_invalid_settings_report_their_key_path_and_fix(settings, key_path, expected_message):
    with pytest.raises(InputError, match=expected_message) as caught:
        Schedule.from_settings(**settings)
    assert caught.value.key_path == key_path


def test_the_default_is_hourly_and_a_late_start_does_not_drift():
    schedule = Schedule.from_settings()
    times = list_due_times(schedule, 1.8e9, 5)
    assert [round(later - earlier) for earlier, later in pairwise(times)] == [3600] * 4
    assert schedule.compute_next_due_time("houses", times[0] + 100) == times[1]


def test_starts_are_spread_over_the_interval():
    schedule = Schedule.from_settings("1m")
    per_second = Counter(
        int(schedule.compute_next_due_time(f"agent-{index}", 1.8e9)) % 60 for index in range(6000)
    )
    assert len(per_second) == 60
    assert max(per_second.values()) < 140


def test_cron_runs_once_on_daylight_saving_transitions():
    schedule = Schedule.from_settings(cron="30 2 * * *", timezone="Europe/Berlin")
    assert format_berlin_times(list_due_times(schedule, parse_berlin_time("2027-03-27"), 3)) == [
        "Sat 02:30+01",
        "Sun 03:00+02",
        "Mon 02:30+02",
    ]
    assert format_berlin_times(list_due_times(schedule, parse_berlin_time("2027-10-31"), 2)) == [
        "Sun 02:30+02",
        "Mon 02:30+01",
    ]
    in_the_repeated_hour = parse_berlin_time("2027-10-31 02:10") + 3600
    assert format_berlin_times(list_due_times(schedule, in_the_repeated_hour, 1)) == ["Mon 02:30+01"]


@pytest.fixture
def set_local_time_zone(monkeypatch):
    def set_time_zone(name):
        monkeypatch.setenv("TZ", name)
        monkeypatch.setattr("tzlocal.unix._cache_tz", None)

    return set_time_zone


def test_unnamed_local_time_zone_is_rejected_only_if_needed(set_local_time_zone):
    set_local_time_zone("XYZ-3")
    assert Schedule.from_settings("5m").interval == 300
    with pytest.raises(InputError, match="timezone: Europe/Berlin"):
        Schedule.from_settings(active="08:00-18:00")


def test_local_time_zone_is_the_default(set_local_time_zone):
    set_local_time_zone("Europe/Berlin")
    assert format_berlin_times(
        list_due_times(Schedule.from_settings(cron="@daily"), parse_berlin_time("2027-07-01 12:00"), 1)
    ) == ["Fri 00:00+02"]


def test_overnight_window_belongs_to_its_start_day():
    schedule = Schedule.from_settings(
        cron="0 * * * *", timezone="Europe/Berlin", active=ActivePeriod("23:00 - 01:30", "Friday")
    )
    expected = ["Fri 23:00+01", "Sat 00:00+01", "Sat 01:00+01", "Fri 23:00+01"]
    assert format_berlin_times(list_due_times(schedule, parse_berlin_time("2027-01-04"), 4)) == expected
    assert str(schedule) == "cron 0 * * * *, 23:00-01:30, fri (Europe/Berlin)"


def test_intervals_respect_active_hours_and_skip_no_active_day():
    rng = random.Random(1)
    for _ in range(30):
        start = rng.randrange(4, 20)
        active = ActivePeriod(f"{start}-{start + 2}", "weekdays")
        schedule = Schedule.from_settings(rng.choice(["50m", "5h", "1d"]), None, "Europe/Berlin", active)
        times = [
            datetime.fromtimestamp(timestamp, BERLIN)
            for timestamp in list_due_times(schedule, parse_berlin_time("2027-03-20"), 20)
        ]
        assert all(start <= timestamp.hour < start + 2 and timestamp.weekday() < 5 for timestamp in times)
        assert all((later.date() - earlier.date()).days in (0, 1, 3) for earlier, later in pairwise(times))


def test_catch_up_waits_for_active_hours():
    schedule = Schedule.from_settings(timezone="Europe/Berlin", active="09:00-17:00")
    assert schedule.compute_catch_up_time(
        "houses", parse_berlin_time("2027-01-04 03:00"), 0
    ) == parse_berlin_time("2027-01-04 09:00")
    assert (
        0
        <= schedule.compute_catch_up_time("houses", noon := parse_berlin_time("2027-01-04 12:00"), 5) - noon
        < 5
    )


@pytest.mark.parametrize(
    ("every", "intervals"), [("1m", [1, 1, 2, 4, 8, 8]), ("2h", [1, 1, 2, 3, 3, 3]), ("1d", [1] * 6)]
)
def test_backoff_doubles_up_to_a_limit(every, intervals):
    schedule = Schedule.from_settings(every)
    last_time = schedule.compute_next_due_time("houses", 1.8e9) + 0.01
    delays = [
        schedule.compute_next_due_time("houses", last_time, failures) - last_time
        for failures in (0, 1, 2, 3, 4, 5000)
    ]
    assert [round(delay / schedule.interval) for delay in delays] == intervals
