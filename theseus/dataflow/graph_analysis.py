"""Derives the step order, scopes and ancestors from a plan's graph.

Thousands of agents compile to a few distinct graphs, so the analysis is cached by graph.
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

lazy import networkx as nx

from theseus.dataflow.tokens import Outcome
from theseus.errors import InputError

type Scope = tuple[str, ...]
"""The steps that opened a scope and its enclosing scopes, outermost first. A tag has an index for each."""


class StepRole(Enum):
    """How a step transforms tags."""

    INPUT = auto()
    PLAIN = auto()
    STREAM = auto()
    LOOP = auto()
    QUEUE = auto()
    BATCHES = auto()
    NULL = auto()
    LATEST = auto()


class SourcePort(NamedTuple):
    step: str
    outcome: Outcome


class Vertex(NamedTuple):
    name: str
    role: StepRole
    sources: tuple[SourcePort, ...] = ()
    feedback: SourcePort | None = None


@dataclass(frozen=True, slots=True)
class StepPosition:
    """The result of the analysis for one step. Sets of steps are bit masks of step indexes."""

    index: int
    scope: Scope
    output_scope: Scope
    """The scope of the true outcome. The false and error outcomes are emitted in `scope`."""
    ancestors: int
    lineage: int
    """The step itself and its ancestors, ignoring feedback edges."""

    def get_outcome_scope(self, outcome: Outcome) -> Scope:
        return self.output_scope if outcome is Outcome.TRUE else self.scope


@lru_cache(maxsize=256)
def analyze_graph(vertices: tuple[Vertex, ...]) -> dict[str, StepPosition]:
    """Return the position of each step by name, in topological order without feedback edges.

    Raises InputError for a cycle without a Loop, or for inputs whose scopes are incompatible.
    """
    vertices_by_name = {vertex.name: vertex for vertex in vertices}
    declaration_order = {name: index for index, name in enumerate(vertices_by_name)}
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(vertices_by_name)
    graph.add_edges_from((source.step, vertex.name) for vertex in vertices for source in vertex.sources)
    try:
        order = list(nx.lexicographical_topological_sort(graph, key=declaration_order.__getitem__))
    except nx.NetworkXUnfeasible:
        cycle = [edge[0] for edge in nx.find_cycle(graph)]
        displayed_cycle = cycle if len(cycle) <= 8 else [*cycle[:7], "..."]
        raise _make_step_error(
            cycle[0],
            f"waits for itself ({' -> '.join([*displayed_cycle, cycle[0]])}). "
            'A cycle must pass through the "again" of a loop.',
        ) from None
    graph.add_edges_from((vertex.feedback.step, vertex.name) for vertex in vertices if vertex.feedback)
    ancestors = _compute_ancestor_masks(graph, {name: 1 << index for index, name in enumerate(order)})
    positions: dict[str, StepPosition] = {}
    for index, name in enumerate(order):
        vertex, lineage = vertices_by_name[name], 1 << index
        for source in vertex.sources:
            lineage |= positions[source.step].lineage
        scope = _compute_scope(vertex, positions)
        positions[name] = StepPosition(
            index=index,
            scope=scope,
            output_scope=_compute_output_scope(vertex, scope),
            ancestors=ancestors[name],
            lineage=lineage,
        )
    for vertex in vertices:
        _validate_feedback(vertex, positions)
    return positions


def _compute_ancestor_masks(graph: nx.DiGraph[str], bits: dict[str, int]) -> dict[str, int]:
    """Return each step's ancestor mask. Steps of a strongly connected component include each other."""
    components = nx.condensation(graph)
    closure_masks: dict[int, int] = {}
    ancestors: dict[str, int] = {}
    for component in nx.topological_sort(components):
        members = components.nodes[component]["members"]
        member_mask, predecessor_mask = sum(bits[name] for name in members), 0
        for predecessor in components.predecessors(component):
            predecessor_mask |= closure_masks[predecessor]
        closure_masks[component] = predecessor_mask | member_mask
        ancestors |= dict.fromkeys(
            members, predecessor_mask | member_mask if len(members) > 1 else predecessor_mask
        )
    return ancestors


def _compute_scope(vertex: Vertex, positions: dict[str, StepPosition]) -> Scope:
    """Return the deepest scope among the sources of `vertex`. Raises InputError unless they nest."""
    source_scopes = [
        (source.step, positions[source.step].get_outcome_scope(source.outcome)) for source in vertex.sources
    ]
    deepest_source, scope = max(source_scopes, key=lambda pair: len(pair[1]), default=("", ()))
    for name, source_scope in source_scopes:
        description = (
            f'"${deepest_source}", {_describe_scope(scope)}, and "${name}", {_describe_scope(source_scope)}'
        )
        if source_scope != scope[: len(source_scope)]:
            hint = "Gather one with queue, or keep its newest value with latest."
            raise _make_step_error(vertex.name, f"reads {description}. Nothing pairs their tokens. {hint}")
        if source_scope != scope and vertex.role is StepRole.NULL:
            raise _make_step_error(vertex.name, f"merges {description}. Give it branches of one stream.")
    return scope


def _describe_scope(scope: Scope) -> str:
    return f'which emits once for each token of "{scope[-1]}"' if scope else "which emits once per run"


def _compute_output_scope(vertex: Vertex, scope: Scope) -> Scope:
    if vertex.role in (StepRole.STREAM, StepRole.LOOP):
        return (*scope, vertex.name)
    if vertex.role is StepRole.BATCHES:
        return (vertex.name,)
    return () if vertex.role in (StepRole.QUEUE, StepRole.LATEST) else scope


def _validate_feedback(vertex: Vertex, positions: dict[str, StepPosition]) -> None:
    position = positions[vertex.name]
    if vertex.feedback:
        feedback_scope = positions[vertex.feedback.step].get_outcome_scope(vertex.feedback.outcome)
        if feedback_scope != position.output_scope:
            raise _make_step_error(
                vertex.name,
                f'loops on "${vertex.feedback.step}", {_describe_scope(feedback_scope)}. '
                f'"again" must come once for each turn: compute it from "${vertex.name}", '
                "and put any inner stream in a fork.",
            )
    if vertex.role in (StepRole.QUEUE, StepRole.BATCHES) and position.ancestors >> position.index & 1:
        raise _make_step_error(
            vertex.name,
            "is a queue inside a loop, so each would wait for the other to end. "
            "To gather within one iteration, put it in a fork.",
        )


def _make_step_error(step: str, message: str) -> InputError:
    return InputError(f'step "{step}" {message}', key_path=("steps", step))
