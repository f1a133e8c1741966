"""Renders a plan as a text table or as a Mermaid flowchart."""

from collections.abc import Iterator, Sequence
from itertools import count

from theseus.dataflow.drawing.diagram import DiagramEdge, DiagramNode, Metrics, build_diagram, format_duration
from theseus.dataflow.plan import Plan

_LEGEND = "[$x] is persistent, $x is queued. Each bar is a stream that the step is inside."


def as_text(plan: Plan, figures: Metrics | None = None) -> str:
    """Return a table of the steps of `plan`, with the metrics of a run if `figures` is given."""
    metric_headers = ["firings", "false", "errors", "time", "queue"] if figures else []
    rows = [
        ["step", "operator", "reads", *metric_headers],
        *_iter_table_rows(build_diagram(plan, figures), "", ""),
    ]
    widths = [max(len(row[column]) for row in rows if column < len(row)) for column in range(len(rows[0]))]
    lines = [
        "  ".join(
            cell.ljust(widths[column]) if column < 3 else cell.rjust(widths[column])
            for column, cell in enumerate(row)
        ).rstrip()
        for row in rows
    ]
    total_lines = (
        [f"The run took {format_duration(figures['seconds'])}. Times add up over parallel firings."]
        if figures
        else []
    )
    return "\n".join([*lines, "", _LEGEND, *total_lines])


def _iter_table_rows(nodes: Sequence[DiagramNode], indent: str, prefix: str) -> Iterator[list[str]]:
    for node in nodes:
        bars = indent + "| " * node.depth
        row = [bars + prefix + node.name, node.operator, ", ".join(map(_format_edge, node.edges))]
        if metrics := node.metrics:
            counts = [f"{metrics[name]:,}" if metrics[name] else "" for name in ("false", "errors")]
            time = format_duration(metrics["seconds"]) if metrics["firings"] else ""
            row += [f"{metrics['firings']:,}", *counts, time, f"{metrics['queue_depth']:,}"]
        yield row
        yield from _iter_table_rows(node.children, bars, f"{prefix}{node.name}/")


def _format_edge(edge: DiagramEdge) -> str:
    return f"{edge.keyword} {f'[{edge.port}]' if edge.is_persistent else edge.port}".strip()


def as_mermaid(plan: Plan, figures: Metrics | None = None) -> str:
    """Return a Mermaid flowchart of `plan`. Queued enablements are solid, persistent ones dotted."""
    return "\n".join(["flowchart TD", *_iter_mermaid_lines(build_diagram(plan, figures), "  ", count())])


def _iter_mermaid_lines(
    nodes: Sequence[DiagramNode], indent: str, id_counter: Iterator[int]
) -> Iterator[str]:
    # Number the nodes, because step names such as "end" and "click" are Mermaid keywords.
    ids = {node: f"n{next(id_counter)}" for node in nodes}
    producers = {node.name: ids[node] for node in nodes if node.kind != "output"}
    for node in nodes:
        label = "<br>".join(
            _escape_mermaid(line) for line in (node.name, node.operator, node.summary) if line
        )
        if node.children:
            yield f'{indent}subgraph {ids[node]} ["{label.replace("<br>", " · ")}"]'
            yield from _iter_mermaid_lines(node.children, indent + "  ", id_counter)
            yield f"{indent}end"
        else:
            yield indent + ids[node] + (f'["{label}"]' if node.kind == "step" else f'(["{label}"])')
    for node in nodes:
        lines = [
            f"{indent}{producers[edge.port.step]} {'-.->' if edge.is_persistent else '-->'}"
            f"{f'|{edge.label}|' if edge.label else ''} {ids[node]}"
            for edge in node.edges
        ]
        yield from dict.fromkeys(lines)


def _escape_mermaid(text: str) -> str:
    return "".join(
        character if character.isalnum() or character in " _-.,·×" else f"#{ord(character)};"
        for character in text
    )
