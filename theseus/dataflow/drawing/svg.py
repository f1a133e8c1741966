"""Renders a plan as an SVG graph. A sub-plan is drawn inside the box of its Fork."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from theseus.dataflow.drawing.diagram import DiagramEdge, DiagramNode, Metrics, build_diagram
from theseus.dataflow.drawing.layout import LayoutNode, compute_layout
from theseus.dataflow.drawing.markup import (
    OUTCOME_COLORS,
    TEXT_COLOR,
    estimate_text_width,
    render_document,
    render_element,
    render_label,
    render_translated,
)
from theseus.dataflow.plan import Plan
from theseus.dataflow.tokens import Outcome

MARGIN = 16
LINE_HEIGHT = 15
DASH_PATTERN = "5 4"
ARROWHEAD_LENGTH = 7


class SvgFragment(NamedTuple):
    parts: list[str]
    width: float
    height: float


@dataclass
class RoutedEdge:
    """An edge with its route. A feedback edge is routed downward and has its arrowhead at the top."""

    edge: DiagramEdge
    route: list[LayoutNode]
    top_x: float = 0
    bottom_x: float = 0


def as_svg(plan: Plan, figures: Metrics | None = None) -> str:
    """Return an SVG diagram of `plan`, with the metrics of a run if `figures` is given."""
    graph, legend = _render_graph(build_diagram(plan, figures)), _render_legend()
    width = max(graph.width, legend.width) + 4 * MARGIN
    parts = [
        render_translated(graph.parts, (width - graph.width) / 2, MARGIN),
        render_translated(legend.parts, (width - legend.width) / 2, graph.height + 3 * MARGIN),
    ]
    return render_document(f"The plan {plan.name}", parts, width, graph.height + 4 * MARGIN)


def _render_graph(nodes: Sequence[DiagramNode]) -> SvgFragment:
    fragments = {node: _render_node(node) for node in nodes}
    layout_nodes = {node: LayoutNode(fragment.width, fragment.height) for node, fragment in fragments.items()}
    producers = {node.name: layout_nodes[node] for node in nodes if node.kind != "output"}
    order = {layout_node: index for index, layout_node in enumerate(layout_nodes.values())}
    edges: dict[tuple[LayoutNode, LayoutNode, str], DiagramEdge] = {}
    for node in nodes:
        for edge in node.edges:
            top, bottom = sorted((producers[edge.port.step], layout_nodes[node]), key=order.__getitem__)
            edges.setdefault((top, bottom, edge.label), edge)
    # Omit self-edges: a Loop that reads its own output ends after one iteration.
    edges = {endpoints: edge for endpoints, edge in edges.items() if endpoints[0] is not endpoints[1]}
    routes, width, height = compute_layout(list(order), [endpoints[:2] for endpoints in edges])
    routed_edges = [RoutedEdge(edge, route) for edge, route in zip(edges.values(), routes, strict=True)]
    _spread_endpoints(routed_edges)
    node_parts = [
        render_translated(fragments[node].parts, layout_node.x - layout_node.width / 2, layout_node.y)
        for node, layout_node in layout_nodes.items()
    ]
    return SvgFragment([*map(_render_edge, routed_edges), *node_parts], width, height)


def _render_node(node: DiagramNode) -> SvgFragment:
    if node.kind != "step":
        width = estimate_text_width(f"{node.operator} {node.name}", 12) + 24
        pill = render_element(
            "rect", width=width, height=26, rx=13, fill="none", stroke=TEXT_COLOR, stroke_opacity=0.45
        )
        return SvgFragment(
            [pill, render_label(f"{node.operator} {node.name}", width / 2, 17, 12, text_anchor="middle")],
            width,
            26,
        )
    lines = [line for line in (node.operator, node.summary) if line]
    sub_graph = _render_graph(node.children) if node.children else SvgFragment([], 0, 0)
    width = max(
        84,
        estimate_text_width(node.name, 14) + 20,
        *(estimate_text_width(line) + 12 for line in lines),
        sub_graph.width + 4 * MARGIN,
    )
    header_height = 26 + LINE_HEIGHT * len(lines)
    height = header_height + (sub_graph.height + 1.5 * MARGIN if node.children else 0)
    color = OUTCOME_COLORS["error" if node.metrics and node.metrics["errors"] else "true"]
    is_idle = node.metrics is not None and not node.metrics["firings"]
    frame = render_element(
        "rect",
        width=width,
        height=height,
        rx=7,
        fill=color,
        fill_opacity=0 if is_idle else 0.04 if node.children else 0.11,
        stroke=color,
        stroke_opacity=0.4 if is_idle else None,
    )
    parts = [frame, render_label(node.name, width / 2, 18, 13, text_anchor="middle", font_weight=600)]
    parts += [
        render_label(line, width / 2, 18 + LINE_HEIGHT * index, text_anchor="middle", opacity=0.75)
        for index, line in enumerate(lines, 1)
    ]
    if node.children:
        parts.append(
            render_translated(sub_graph.parts, (width - sub_graph.width) / 2, header_height + MARGIN / 2)
        )
    return SvgFragment(parts, width, height)


def _spread_endpoints(routed_edges: Sequence[RoutedEdge]) -> None:
    """Spread the endpoints along the top and bottom of each box, ordered by where the edges lead."""
    for end_index, neighbor_index, attribute in ((0, 1, "top_x"), (-1, -2, "bottom_x")):
        sides: dict[LayoutNode, list[RoutedEdge]] = {}
        for routed_edge in sorted(routed_edges, key=lambda routed_edge: routed_edge.route[neighbor_index].x):
            sides.setdefault(routed_edge.route[end_index], []).append(routed_edge)
        for layout_node, side in sides.items():
            spacing = min(26, (layout_node.width - 16) / len(side))
            for index, routed_edge in enumerate(side):
                setattr(routed_edge, attribute, layout_node.x + (index - (len(side) - 1) / 2) * spacing)


def _render_edge(routed_edge: RoutedEdge) -> str:
    edge, first, last = routed_edge.edge, routed_edge.route[0], routed_edge.route[-1]
    is_feedback = edge.keyword == "again"
    color = (
        TEXT_COLOR if edge.port.outcome is Outcome.TRUE else OUTCOME_COLORS[edge.port.outcome.name.lower()]
    )
    top, x, y = first.y + first.height, routed_edge.top_x, first.row_bottom
    start_y = top + ARROWHEAD_LENGTH * is_feedback
    path = f"M{x:.1f} {start_y:.1f}V{max(y, start_y):.1f}"
    for layout_node in routed_edge.route[1:]:
        to_x, to_y = (
            (routed_edge.bottom_x, layout_node.y - ARROWHEAD_LENGTH * (not is_feedback))
            if layout_node is last
            else (layout_node.x, layout_node.y)
        )
        middle = (y + to_y) / 2
        path += f"C{x:.1f} {middle:.1f} {to_x:.1f} {middle:.1f} {to_x:.1f} {to_y:.1f}"
        if layout_node is not last:
            path, x, y = f"{path}V{layout_node.row_bottom:.1f}", to_x, layout_node.row_bottom
    tip_x, tip_y, arrowhead_dy = (
        (routed_edge.top_x, top, ARROWHEAD_LENGTH)
        if is_feedback
        else (routed_edge.bottom_x, last.y, -ARROWHEAD_LENGTH)
    )
    parts = [
        render_element(
            "path",
            d=path,
            fill="none",
            stroke=color,
            stroke_width=1.3,
            stroke_dasharray=DASH_PATTERN if edge.is_persistent else None,
        ),
        render_element("path", d=f"M{tip_x:.1f} {tip_y:.1f}l-4 {arrowhead_dy}h8z", fill=color),
    ]
    line = render_element("g", "".join(parts), opacity=0.6 if color == TEXT_COLOR else None)
    return line + (_render_edge_label(routed_edge, color) if edge.label else "")


def _render_edge_label(routed_edge: RoutedEdge, color: str) -> str:
    """Render an edge's label next to its arrowhead, on the side away from the line."""
    end_index, neighbor_index = (0, 1) if routed_edge.edge.keyword == "again" else (-1, -2)
    layout_node = routed_edge.route[end_index]
    x, y = (
        (routed_edge.top_x, layout_node.y + layout_node.height + 12)
        if end_index == 0
        else (routed_edge.bottom_x, layout_node.y - 5)
    )
    on_right = (
        x > layout_node.x if abs(x - layout_node.x) > 1 else routed_edge.route[neighbor_index].x <= x + 1
    )
    return render_label(
        routed_edge.edge.label,
        x=x + (7 if on_right else -7),
        y=y,
        font_size=10,
        color=color,
        text_anchor="start" if on_right else "end",
    )


def _render_legend() -> SvgFragment:
    parts, x = [], 0.0
    for caption, dashes in (("queued", None), ("persistent", DASH_PATTERN)):
        parts += [
            render_element(
                "path", d=f"M{x} -4h26", stroke=TEXT_COLOR, stroke_width=1.3, stroke_dasharray=dashes
            ),
            render_label(caption, x + 32, 0),
        ]
        x += estimate_text_width(caption) + 44
    return SvgFragment([render_element("g", "".join(parts), opacity=0.7)], x - 16, 0)
