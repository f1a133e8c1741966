"""Theseus watches pages and reports which records are new, changed or gone."""

lazy from theseus.dataflow import (
    Gap,
    Input,
    Otherwise,
    Outcome,
    Plan,
    Record,
    Relation,
    Resource,
    RunError,
    operator,
)
lazy from theseus.errors import InputError, TheseusError
lazy from theseus.extraction import extractor, predicate
lazy from theseus.importers import import_agents
lazy from theseus.operators.loading import load_plan
lazy from theseus.store.public_event import Event
lazy from theseus.workspace.facade import AsyncWorkspace, Workspace

__all__ = [
    "AsyncWorkspace",
    "Event",
    "Gap",
    "Input",
    "InputError",
    "Otherwise",
    "Outcome",
    "Plan",
    "Record",
    "Relation",
    "Resource",
    "RunError",
    "TheseusError",
    "Workspace",
    "extractor",
    "import_agents",
    "load_plan",
    "operator",
    "predicate",
]
