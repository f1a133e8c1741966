"""Diagrams of plans and timelines of runs. Every `figures` parameter takes `Result.figures`."""

from theseus.dataflow.drawing.svg import as_svg
from theseus.dataflow.drawing.text import as_mermaid, as_text
from theseus.dataflow.drawing.timeline import timeline_svg, timeline_text

__all__ = ["as_mermaid", "as_svg", "as_text", "timeline_svg", "timeline_text"]
