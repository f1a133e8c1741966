"""The format-independent model of a plan diagram. It omits settings, which may contain secrets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from theseus.dataflow.compiler import CompiledPlan
from theseus.dataflow.control import Fork
from theseus.dataflow.graph_analysis import StepRole
from theseus.dataflow.plan import Plan, Step
from theseus.dataflow.ports import Port
from theseus.dataflow.tokens import Outcome

type Metrics = Mapping[str, Any]


@dataclass(frozen=True)
class DiagramEdge:
    """An enablement."""

    port: Port[Any]
    is_persistent: bool = False
    keyword: Literal["", "again", "after"] = ""

    @property
    def label(self) -> str:
        outcome = self.port.outcome.name.lower() if self.port.outcome is not Outcome.TRUE else ""
        return f"{self.keyword} {outcome}".strip()


@dataclass(frozen=True, eq=False)
class DiagramNode:
    name: str
    kind: Literal["input", "step", "output"]
    operator: str
    edges: tuple[DiagramEdge, ...] = ()
    depth: int = 0
    """The number of scopes that enclose the step."""
    metrics: Metrics | None = None
    children: tuple[DiagramNode, ...] = ()

    @property
    def summary(self) -> str:
        """The step's metrics on one line, or an empty string if there are none."""
        if not self.metrics:
            return ""
        if not (firings := self.metrics["firings"]):
            return "did not fire"
        errors = [f"{self.metrics['errors']:,} failed"] if self.metrics["errors"] else []
        return " · ".join(
            [
                f"{firings:,}×",
                format_duration(self.metrics["seconds"]),
                f"queue {self.metrics['queue_depth']:,}",
                *errors,
            ]
        )


def build_diagram(plan: Plan, figures: Metrics | None, prefix: str = "") -> tuple[DiagramNode, ...]:
    """Return nodes for the used inputs, the steps in topological order, and the outputs of `plan`."""
    compiled_plan, step_metrics = plan.validate(), (figures or {}).get("steps", {})
    used_names = {port.step for step in plan.steps.values() for _, port in step.reads}
    used_names |= {port.step for port in plan.outputs.values()}
    nodes = [DiagramNode(name, "input", "input") for name in plan.inputs if name in used_names]
    for compiled_step in compiled_plan.compiled_steps:
        if step := plan.steps.get(compiled_step.vertex.name):
            name, depth = prefix + step.name, len(compiled_step.position.scope)
            children = (
                build_diagram(step.operator.plan, figures, f"{name}/")
                if isinstance(step.operator, Fork)
                else ()
            )
            edges = _build_edges(compiled_plan, step, compiled_step.vertex.role)
            nodes.append(
                DiagramNode(
                    name=step.name,
                    kind="step",
                    operator=step.declaration.key,
                    edges=edges,
                    depth=depth,
                    metrics=step_metrics.get(name),
                    children=children,
                )
            )
    return (
        *nodes,
        *(DiagramNode(name, "output", "output", (DiagramEdge(port),)) for name, port in plan.outputs.items()),
    )


def _build_edges(compiled_plan: CompiledPlan, step: Step, role: StepRole) -> tuple[DiagramEdge, ...]:
    edges = []
    for parameter_name, port in step.reads:
        if parameter_name == "again" and role is StepRole.LOOP:
            edges.append(DiagramEdge(port, keyword="again"))
        else:
            keyword: Literal["", "after"] = "after" if parameter_name == "after" else ""
            edges.append(DiagramEdge(port, compiled_plan.is_persistent(port, step.name), keyword))
    return tuple(dict.fromkeys(edges))


def format_duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"
    if seconds >= 0.01:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds * 1000:.1f} ms" if seconds >= 0.0001 else "<0.1 ms"
