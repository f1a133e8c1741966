"""Renders when each step fired. Overlap across rows shows pipelining, and within a row, concurrency."""

from collections.abc import Iterator, Sequence
from math import ceil, floor, log10
from typing import Any

from theseus.dataflow.drawing.diagram import Metrics, format_duration
from theseus.dataflow.drawing.markup import (
    OUTCOME_COLORS,
    TEXT_COLOR,
    estimate_text_width,
    render_document,
    render_element,
    render_label,
    render_tooltip,
)

PLOT_WIDTH = 620
COLUMN_COUNT = 60
TRACK_HEIGHT = 7
MAX_ROW_HEIGHT = 84
_LOAD_SYMBOLS = " .:=#"


def _get_fired_steps(figures: Metrics) -> list[tuple[str, Metrics]]:
    return [(name, step) for name, step in figures["steps"].items() if step["spans"]]


def _get_end_time(figures: Metrics) -> float:
    """Return the end time of the last recorded span. In a long run it is well before the run's end."""
    return float(max([1e-6, *(span[1] for _, step in _get_fired_steps(figures) for span in step["spans"])]))


def _format_firing_count(step: Metrics) -> str:
    nodes = len(step["spans"])
    return f"{nodes:,}×" if nodes >= step["firings"] else f"first {nodes} of {step['firings']:,}"


def timeline_text(figures: Metrics) -> str:
    """Return a text timeline with one row for each step that fired."""
    steps, end_time = _get_fired_steps(figures), _get_end_time(figures)
    margin = max((len(name) for name, _ in steps), default=0)
    lines = [f"{'':{margin}}  0{format_duration(end_time):>{COLUMN_COUNT - 1}}"]
    for name, step in steps:
        lines.append(
            f"{name:{margin}} |{_render_text_row(step['spans'], end_time)}| {_format_firing_count(step)}"
        )
    return "\n".join(
        [*lines, "", "Firings in flight: . a moment of one, : one, = two or three, # more. ! is an error."]
    )


def _render_text_row(spans: Sequence[Sequence[Any]], end_time: float) -> str:
    load, error_columns = [0.0] * COLUMN_COUNT, set()
    for start, end, outcome in spans:
        left, right = start / end_time * COLUMN_COUNT, end / end_time * COLUMN_COUNT
        for column in range(min(floor(left), COLUMN_COUNT - 1), min(floor(right), COLUMN_COUNT - 1) + 1):
            load[column] += max(min(right, column + 1) - max(left, column), 1e-9)
        if outcome == "error":
            error_columns.add(min(floor(right), COLUMN_COUNT - 1))
    return "".join(
        "!"
        if column in error_columns
        else _LOAD_SYMBOLS[sum(column_load > threshold for threshold in (0, 0.5, 1.5, 3.5))]
        for column, column_load in enumerate(load)
    )


def timeline_svg(figures: Metrics) -> str:
    """Return an SVG timeline with one row for each step that fired."""
    steps, end_time = _get_fired_steps(figures), _get_end_time(figures)
    left = max((estimate_text_width(name, 12) for name, _ in steps), default=0) + 24
    right = max((estimate_text_width(_format_firing_count(step)) for _, step in steps), default=0) + 28
    parts, y = [], 30.0
    for index, (name, step) in enumerate(steps):
        tracks = _assign_tracks(step["spans"])
        track_height = min(TRACK_HEIGHT, MAX_ROW_HEIGHT / (max(tracks) + 1)) if max(tracks) else 12
        height = max(22, track_height * (max(tracks) + 1) + 10)
        if index % 2 == 0:
            parts.append(
                render_element(
                    "rect",
                    x=4,
                    y=y,
                    width=left + PLOT_WIDTH + right - 8,
                    height=height,
                    rx=3,
                    fill=TEXT_COLOR,
                    opacity=0.05,
                )
            )
        parts.append(render_label(name, left - 10, y + height / 2 + 4, 12, text_anchor="end"))
        parts.append(
            render_label(_format_firing_count(step), left + PLOT_WIDTH + 12, y + height / 2 + 4, opacity=0.7)
        )
        top = y + (height - track_height * (max(tracks) + 1)) / 2
        for (start, end, outcome), track in zip(step["spans"], tracks, strict=True):
            tooltip = render_tooltip(f"{name}: {outcome} after {format_duration(end - start)}")
            x, width = (
                left + start / end_time * PLOT_WIDTH,
                max(1.5, (end - start) / end_time * PLOT_WIDTH - 0.5),
            )
            parts.append(
                render_element(
                    "rect",
                    tooltip,
                    x=x,
                    y=top + track * track_height,
                    width=width,
                    height=track_height * 0.85,
                    fill=OUTCOME_COLORS[outcome],
                )
            )
        y += height
    return render_document(
        "When each step fired",
        [*_render_axis(end_time, left, y), *parts, *_render_legend(left, y + 20)],
        left + PLOT_WIDTH + right,
        y + 32,
    )


def _assign_tracks(spans: Sequence[Sequence[Any]]) -> list[int]:
    """Return, for each span, the index of the first track that is free at its start time."""
    track_end_times: list[float] = []
    tracks = [0] * len(spans)
    for index, (start, end, _) in sorted(enumerate(spans), key=lambda pair: pair[1][0]):
        tracks[index] = track = next(
            (candidate for candidate, time in enumerate(track_end_times) if time <= start),
            len(track_end_times),
        )
        track_end_times[track : track + 1] = [end]
    return tracks


def _render_axis(end_time: float, left: float, bottom: float) -> Iterator[str]:
    magnitude = 10.0 ** floor(log10(end_time / 6))
    tick_interval = next(
        magnitude * factor for factor in (1, 2, 5, 10) if end_time / (magnitude * factor) <= 8
    )
    scale, unit = (1, "s") if end_time >= 2 else (1000, "ms")
    for tick in range(ceil(end_time / tick_interval)):
        x = left + tick * tick_interval / end_time * PLOT_WIDTH
        yield render_element("path", d=f"M{x:.1f} 24V{bottom:.1f}", stroke=TEXT_COLOR, opacity=0.15)
        yield render_label(
            f"{tick * tick_interval * scale:g} {unit}" if tick else "0",
            x,
            18,
            text_anchor="middle",
            opacity=0.7,
        )


def _render_legend(x: float, y: float) -> Iterator[str]:
    for outcome, color in OUTCOME_COLORS.items():
        yield render_element("rect", x=x, y=y - 9, width=10, height=10, rx=2, fill=color)
        yield render_label(outcome, x + 15, y, opacity=0.7)
        x += 64
