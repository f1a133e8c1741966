"""Step charts of the numeric fields of records over time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from theseus.web.api.records import RecordInfo
from theseus.web.rendering import format_trend, is_quantity
from theseus.web.routing import RequestContext
from theseus.workspace.events import iter_events, list_latest_events
from theseus.workspace.model import StoredEvent
from theseus.workspace.records import get_single_records

MAX_CHART_EVENTS = 500
_MAX_SPARKLINE_EVENTS = 10


@dataclass(frozen=True)
class StepChart:
    """A time series in which each value holds until the time of the next point."""

    points: list[tuple[float, float]]
    """(time, value) pairs. There are at least two, and consecutive values differ."""
    end_time: float

    @property
    def start_time(self) -> float:
        return self.points[0][0]

    @property
    def min_value(self) -> float:
        return min(value for _, value in self.points)

    @property
    def max_value(self) -> float:
        return max(value for _, value in self.points)

    @property
    def coordinates(self) -> list[tuple[float, float]]:
        """The (x, y) position of each point, in percent of the chart's size from its top left corner."""
        duration, max_value = max(self.end_time - self.start_time, 1), self.max_value
        value_range = max_value - self.min_value
        return [
            (
                round(100 * (time - self.start_time) / duration, 2),
                round(100 * (max_value - value) / value_range, 2),
            )
            for time, value in self.points
        ]

    @property
    def svg_path(self) -> str:
        (_, first_y), *remaining = self.coordinates
        return f"M0 {first_y}" + "".join(f"H{x}V{y}" for x, y in remaining) + "H100"

    @property
    def trend(self) -> str:
        return format_trend(self.points[-2][1], self.points[-1][1])


def list_chart_events(
    ctx: RequestContext, agent: str, key: str | None = None, url: str | None = None
) -> list[StoredEvent]:
    """Return the latest events of `agent`, or of its record `key` at `url`, reported or not, oldest first."""
    return list(iter_events(ctx.reader, MAX_CHART_EVENTS, agents=[agent], key=key, url=url, everything=True))


def build_charts(
    record: RecordInfo | None, events: Sequence[StoredEvent], now: float
) -> dict[str, StepChart]:
    """Return a chart for each numeric field that has more than one value in the `events` of `record`."""
    if not events:
        return {}
    first_event = events[0]
    # If older events were omitted or pruned, the first value is extended back to `first_seen`.
    start_time = datetime.fromisoformat(record.first_seen).timestamp() if record else first_event.at
    snapshots = [
        (min(start_time, first_event.at), first_event.previous),
        *((event.at, event.record) for event in events),
    ]
    series: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    for time, fields in snapshots:
        for name, value in (fields or {}).items():
            if is_quantity(name, value) and not (series[name] and series[name][-1][1] == value):
                series[name].append((time, value))
    end_time = max(now, events[-1].at)
    return {name: StepChart(points, end_time) for name, points in series.items() if len(points) > 1}


def build_charts_per_record(
    records: Sequence[tuple[str, RecordInfo]], events: Sequence[StoredEvent], now: float
) -> list[dict[str, StepChart]]:
    """Return the charts of each (agent name, record) pair in `records`, given the `events` of all of them."""
    events_by_record: defaultdict[tuple[str, str, str], list[StoredEvent]] = defaultdict(list)
    for event in events:
        events_by_record[event.agent, event.url, event.key].append(event)
    return [
        build_charts(record, events_by_record[agent, record.url, record.key], now)
        for agent, record in records
    ]


def build_price_charts(
    ctx: RequestContext, agents: Sequence[str]
) -> dict[str, tuple[RecordInfo, StepChart | None]]:
    """Return the record and the price chart of each of `agents`, which must have one record each."""
    records = [
        (agent, RecordInfo.from_entry(record))
        for agent, record in get_single_records(ctx.reader, agents).items()
    ]
    events = list_latest_events(ctx.reader, agents, _MAX_SPARKLINE_EVENTS)
    charts_per_record = build_charts_per_record(records, events, ctx.service.clock.now())
    return {
        agent: (record, charts.get("price"))
        for (agent, record), charts in zip(records, charts_per_record, strict=True)
    }
