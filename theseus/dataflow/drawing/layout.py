"""Layered layout of a directed acyclic graph: edges point downward and crossings are minimized."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from statistics import fmean, median

NODE_GAP = 22
ROW_GAP = 40
SWEEP_COUNT = 12
MAX_OPTIMIZED_NODES = 3000
"""Larger diagrams are unreadable anyway, so the optimization sweeps are skipped."""


@dataclass(eq=False)
class LayoutNode:
    """A box, or a waypoint of an edge that spans rows. `x` is its center and `y` its top."""

    width: float = 0
    height: float = 0
    row: int = 0
    x: float = 0
    y: float = 0
    row_bottom: float = 0
    predecessors: list[LayoutNode] = field(default_factory=list)
    successors: list[LayoutNode] = field(default_factory=list)


def compute_layout(
    nodes: Sequence[LayoutNode], edges: Sequence[tuple[LayoutNode, LayoutNode]]
) -> tuple[list[list[LayoutNode]], float, float]:
    """Position `nodes`, which are in topological order. Return the edge routes, the width and the height."""
    _assign_rows(nodes, edges)
    rows: list[list[LayoutNode]] = [
        [] for _ in range(max((layout_node.row for layout_node in nodes), default=0) + 1)
    ]
    for layout_node in nodes:
        rows[layout_node.row].append(layout_node)
    routes = []
    for top, bottom in edges:
        route = [top, *(LayoutNode(row=row) for row in range(top.row + 1, bottom.row)), bottom]
        for upper, lower in pairwise(route):
            upper.successors.append(lower)
            lower.predecessors.append(upper)
        for waypoint in route[1:-1]:
            rows[waypoint.row].append(waypoint)
        routes.append(route)
    sweep_count = SWEEP_COUNT if sum(map(len, rows)) < MAX_OPTIMIZED_NODES else 0
    rows = _minimize_crossings(rows, sweep_count)
    _assign_x_coordinates(rows, sweep_count)
    return routes, *_normalize_coordinates(rows)


def _assign_rows(nodes: Sequence[LayoutNode], edges: Sequence[tuple[LayoutNode, LayoutNode]]) -> None:
    successors: dict[LayoutNode, list[LayoutNode]] = {node: [] for node in nodes}
    in_degrees = dict.fromkeys(nodes, 0)
    for top, bottom in edges:
        successors[top].append(bottom)
        in_degrees[bottom] += 1
    for node in nodes:
        for successor in successors[node]:
            successor.row = max(successor.row, node.row + 1)
    # Moving a node down to its first successor shortens at least as many edges as it lengthens.
    for node in reversed(nodes):
        if successors[node] and len(successors[node]) >= in_degrees[node]:
            node.row = min(successor.row for successor in successors[node]) - 1


def _minimize_crossings(rows: list[list[LayoutNode]], sweep_count: int) -> list[list[LayoutNode]]:
    """Sort each row by its neighbors' mean position in alternating sweeps, and return the best order."""
    best_rows, min_crossings = rows, None
    for sweep in range(sweep_count):
        positions = {layout_node: index / len(row) for row in rows for index, layout_node in enumerate(row)}
        for row in reversed(rows) if sweep % 2 else rows:
            barycenters = {
                layout_node: fmean(
                    map(
                        positions.__getitem__,
                        (layout_node.successors if sweep % 2 else layout_node.predecessors) or [layout_node],
                    )
                )
                for layout_node in row
            }
            row.sort(key=barycenters.__getitem__)
            positions |= {layout_node: index / len(row) for index, layout_node in enumerate(row)}
        crossings = sum(_count_crossings(row, positions) for row in rows)
        if min_crossings is None or crossings < min_crossings:
            best_rows, min_crossings = [list(row) for row in rows], crossings
    return best_rows


def _count_crossings(row: list[LayoutNode], positions: dict[LayoutNode, float]) -> int:
    endpoints = [
        (positions[layout_node], positions[lower]) for layout_node in row for lower in layout_node.successors
    ]
    return sum(
        (top - other_top) * (bottom - other_bottom) < 0
        for (top, bottom), (other_top, other_bottom) in combinations(endpoints, 2)
    )


def _assign_x_coordinates(rows: list[list[LayoutNode]], sweep_count: int) -> None:
    for row in rows:
        _position_row(row, [0.0] * len(row))
    for sweep in range(sweep_count * 4):
        for row in reversed(rows) if sweep % 2 else rows:
            _position_row(
                row,
                [
                    median(
                        [neighbor.x for neighbor in layout_node.predecessors + layout_node.successors]
                        or [layout_node.x]
                    )
                    for layout_node in row
                ],
            )


def _position_row(row: list[LayoutNode], target_positions: list[float]) -> None:
    """Move the nodes of `row` as close to `target_positions` as their order and widths allow.

    Nodes that would overlap are merged into a block, which moves to their mean target position.
    """
    offsets = [0.0]
    for left, right in pairwise(row):
        offsets.append(offsets[-1] + (left.width + right.width) / 2 + NODE_GAP)
    blocks: list[tuple[float, int]] = []
    for position, offset in zip(target_positions, offsets, strict=False):
        total, size = position - offset, 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / size:
            earlier_total, earlier_size = blocks.pop()
            total, size = total + earlier_total, size + earlier_size
        blocks.append((total, size))
    starts = [total / size for total, size in blocks for _ in range(size)]
    for node, start, offset in zip(row, starts, offsets, strict=False):
        node.x = start + offset


def _normalize_coordinates(rows: list[list[LayoutNode]]) -> tuple[float, float]:
    """Assign the y coordinates, align the layout with the origin, and return its width and height."""
    nodes = [layout_node for row in rows for layout_node in row]
    left, y = min((layout_node.x - layout_node.width / 2 for layout_node in nodes), default=0), 0.0
    for row in filter(None, rows):
        height = max(layout_node.height for layout_node in row)
        for layout_node in row:
            layout_node.height = layout_node.height or height
            layout_node.x, layout_node.y = layout_node.x - left, y
            layout_node.row_bottom = y + height
        y += height + ROW_GAP
    return max((layout_node.x + layout_node.width / 2 for layout_node in nodes), default=0), max(
        y - ROW_GAP, 0
    )
