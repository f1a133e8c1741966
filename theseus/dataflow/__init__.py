"""Dataflow plans and their executor. This package does not depend on HTTP, HTML or SQL."""

from theseus.dataflow.control import Fork, Iterate, Latest, Loop, Null, Queue, ResourceProvider, Wait
from theseus.dataflow.declaration import Operator, operator
from theseus.dataflow.plan import Plan
from theseus.dataflow.ports import Input, Port, Resource, Unexpanded
from theseus.dataflow.run import Invocation, Result, bind_inputs
from theseus.dataflow.threads import ThreadPool
from theseus.dataflow.tokens import Failure, Gap, Lineage, Otherwise, Outcome, Record, Relation, RunError

__all__ = [
    "Failure",
    "Fork",
    "Gap",
    "Input",
    "Invocation",
    "Iterate",
    "Latest",
    "Lineage",
    "Loop",
    "Null",
    "Operator",
    "Otherwise",
    "Outcome",
    "Plan",
    "Port",
    "Queue",
    "Record",
    "Relation",
    "Resource",
    "ResourceProvider",
    "Result",
    "RunError",
    "ThreadPool",
    "Unexpanded",
    "Wait",
    "bind_inputs",
    "operator",
]
