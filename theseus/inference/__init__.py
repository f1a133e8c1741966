"""Infer selectors from a page, and repair them after a site changes."""

from theseus.inference.ranking import Suggestion, suggest_fields, suggest_settings
from theseus.inference.repair import Repair, propose_repair
from theseus.inference.yaml_writer import derive_agent_name, format_agent_yaml

__all__ = [
    "Repair",
    "Suggestion",
    "derive_agent_name",
    "format_agent_yaml",
    "propose_repair",
    "suggest_fields",
    "suggest_settings",
]
