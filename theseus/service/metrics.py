"""The service's Prometheus metrics."""

from collections.abc import Iterator
from itertools import accumulate
from math import isinf

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from theseus.service.scheduler import START_DELAY_BUCKETS
from theseus.service.service import Service
from theseus.workspace.status import summarize_workspace


class ServiceCollector(Collector):
    """Reads the metrics from `service` and its store at scrape time. `collect` blocks on the store."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        yield from self._collect_gauges()
        yield from self._collect_counters()
        yield self._build_start_delay_histogram()

    def _collect_gauges(self) -> Iterator[Metric]:
        service, scheduler = self._service, self._service.scheduler
        entries = service.registry.entries
        summary = summarize_workspace(service.workspace.reader, entries)
        for name, description, value in (
            ("agents", "Agent files in the workspace.", len(entries)),
            ("agents_failing", "Agents that are failing or have an invalid file.", summary.failing_count),
            ("agents_scheduled", "Agents that this server runs.", len(scheduler)),
            ("agents_running", "Agents being checked now.", len(scheduler.running_names)),
            ("events_unread", "Reported events not marked as read.", summary.unread_count),
            ("alerts_undelivered", "Pending and rejected alerts.", summary.undelivered_count),
            ("servers", "Servers that share the workspace.", len(service.shard.holders)),
            (
                "scheduler_last_tick_timestamp_seconds",
                "Time of the last scheduler tick.",
                scheduler.last_tick_at,
            ),
        ):
            yield GaugeMetricFamily(f"theseus_{name}", description, value=value)

    def _collect_counters(self) -> Iterator[Metric]:
        totals = self._service.totals
        for name, description, value in (
            ("runs_total", "Runs of an agent.", totals["runs"]),
            ("checks_total", "Checks of a start URL.", totals["checked"]),
            ("checks_failed_total", "Checks that failed.", totals["failed"]),
            ("requests_total", "Requests made by checks.", totals["requests"]),
        ):
            yield CounterMetricFamily(f"theseus_{name}", description, value=value)
        events = CounterMetricFamily("theseus_events_total", "Record events reported.", labels=["event"])
        for kind in ("new", "changed", "removed"):
            events.add_metric([kind], totals[kind])
        yield events

    def _build_start_delay_histogram(self) -> Metric:
        scheduler = self._service.scheduler
        labels = ["+Inf" if isinf(bound) else f"{bound:g}" for bound in START_DELAY_BUCKETS]
        cumulative_counts = accumulate(scheduler.start_delay_counts[bound] for bound in START_DELAY_BUCKETS)
        return HistogramMetricFamily(
            "theseus_start_delay_seconds",
            "Delay between an agent's due time and the start of its check.",
            buckets=list(zip(labels, cumulative_counts, strict=True)),
            sum_value=scheduler.start_delay_sum,
        )
