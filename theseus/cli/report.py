"""Terminal output for the results and errors of a run."""

from collections.abc import Mapping, Sequence

from theseus.cli.event_output import print_events
from theseus.cli.output import StyledSpan, print_error, print_line, print_stderr
from theseus.formatting import format_count
lazy from theseus.cli.tables import print_table
lazy from theseus.delivery import DeliveryResult
lazy from theseus.formatting import collect_column_names
lazy from theseus.runner.report import AgentRunResult, RunReport
lazy from theseus.workspace.model import Fields

_MAX_EVENTS = 100
_MAX_FAILURES = 10
_MAX_LISTED_AGENTS = 20
"""With more agents than this, those without events or warnings are only counted."""
_MAX_TABLES = 5
_MAX_TEXT_LINES = 5


def print_report(report: RunReport, *, show_events: bool = True, verbose: bool = True) -> None:
    """Print each agent's result. Without `verbose`, print only events.

    Without `show_events`, all output goes to standard error, which leaves standard output to the caller.
    """
    print_text = print_line if show_events else print_stderr
    list_all_agents = len(report.outcomes) <= _MAX_LISTED_AGENTS
    show_tables = show_events and sum(bool(result.found) for result in report.outcomes) <= _MAX_TABLES
    for result in report.outcomes:
        warnings = get_warnings(result) if verbose and (list_all_agents or not result.run.baselines) else []
        if (show_events and result.events) or warnings or (verbose and list_all_agents):
            print_text((result.run.agent, "bold"), ": ", *_build_headline(result))
        for warning in warnings:
            print_text(("  " + warning, "dim"))
        if show_tables and verbose and result.found:
            print_records(result.found, result.run.records, max_lines=_MAX_TEXT_LINES)
            print_line()
        if show_events and result.events:
            _print_result_events(result)
    if verbose and not list_all_agents:
        print_text(_format_totals(report))
    if verbose and not (report.outcomes or report.errors):
        print_text("Nothing was checked: the agents here are paused. Name one to check it anyway.")
    if verbose and report.delivery and report.delivery.sent:
        print_text(f"Delivered {format_count(report.delivery.sent, 'alert')}.")


def print_records(records: Sequence[Fields], total_count: int, *, max_lines: int | None = None) -> None:
    """Print `records` as a table, or a text watch's record as plain text of at most `max_lines` lines."""
    columns = collect_column_names(records)
    if columns == ["text"] and total_count == 1:
        lines = str(records[0]["text"]).splitlines()
        print_line("\n".join(lines if max_lines is None else (line[:300] for line in lines[:max_lines])))
        if max_lines is not None and len(lines) > max_lines:
            print_line((f"… and {format_count(len(lines) - max_lines, 'more line')}", "dim"))
        return
    print_table(columns, ([record.get(column) for column in columns] for record in records))
    if total_count > len(records):
        print_line((f"… and {total_count - len(records):,} more", "dim"))


def print_errors(report: RunReport) -> None:
    for error in report.errors:
        print_error(str(error))
    for result in report.outcomes:
        print_failures(result.run.agent, result.failures)
    if report.delivery:
        print_delivery_failures(report.delivery)


def print_failures(agent: str, causes: Mapping[str, str]) -> None:
    for url, cause in list(causes.items())[:_MAX_FAILURES]:
        print_error(f"{agent}: {url}: {cause}")
    if len(causes) > _MAX_FAILURES:
        print_error(f"{agent}: {format_count(len(causes) - _MAX_FAILURES, 'more URL')} failed")


def print_delivery_failures(delivery: DeliveryResult) -> None:
    # Print one line per destination and cause, not one per batch.
    for channel, cause, is_rejected in dict.fromkeys(
        (failure.channel, failure.cause, failure.refused) for failure in delivery.problems
    ):
        description = "permanently rejected alerts" if is_rejected else "did not accept its alerts"
        hint = 'They are kept; see "theseus status".' if is_rejected else "The next run tries again."
        print_error(f"{channel} {description}: {cause.rstrip('.')}. {hint}")


def get_warnings(result: AgentRunResult) -> list[str]:
    """Return the run's notes, except those about failures, which are printed as errors."""
    return [text for text in result.run.notes if not text.startswith("Failed: ")]


def _build_headline(result: AgentRunResult) -> list[StyledSpan]:
    run = result.run
    parts: list[StyledSpan] = [format_count(run.records, "record")] if run.records or not run.failed else []
    count_spans: list[StyledSpan] = [
        (f"{run.new:,} new", "green"),
        (f"{run.changed:,} changed", "yellow"),
        (f"{run.removed:,} removed", "red"),
    ]
    parts += [
        span for span, count in zip(count_spans, (run.new, run.changed, run.removed), strict=True) if count
    ]
    if result.message_count:
        parts.append((format_count(result.message_count, "message"), "green"))
    if run.baselines:
        is_all_baseline = run.baselines == run.checked
        parts.append(
            (
                "kept as the baseline"
                if is_all_baseline
                else f"a baseline for {format_count(run.baselines, 'URL')}",
                "dim",
            )
        )
    if run.failed:
        parts.append(
            ("failed" if run.checked == 1 else f"{run.failed:,} of {run.checked:,} URLs failed", "red")
        )
    elif not (result.events or result.message_count or run.baselines):
        parts.append(("nothing to report", "dim"))
    if (reuse := run.figures.get("reuse")) and reuse["reused"]:
        parts.append((f"{reuse['reused'] / reuse['characters']:.0%} of the text reused", "dim"))
    return [span for part in parts for span in (", ", part)][1:]


def _print_result_events(result: AgentRunResult) -> None:
    print_events(result.events[:_MAX_EVENTS])
    if (omitted_count := len(result.events) - _MAX_EVENTS) > 0:
        print_line(
            (
                f"  … and {omitted_count:,} more: "
                f"theseus events {result.run.agent} --limit {len(result.events)}",
                "dim",
            )
        )


def _format_totals(report: RunReport) -> str:
    runs = report.runs
    counts = {
        "at their baseline": sum(bool(run.baselines) for run in runs),
        "with events": sum(bool(result.events) for result in report.outcomes),
        "with messages": sum(bool(result.message_count) for result in report.outcomes),
        "failed": sum(bool(run.failed) for run in runs),
    }
    detail = ", ".join(f"{count:,} {label}" for label, count in counts.items() if count)
    return f"Checked {len(runs):,} agents: {detail or 'nothing to report'}."
