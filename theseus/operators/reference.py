"""Generate the operator reference in Markdown from the operator declarations."""

import json
from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin

from theseus import operators
from theseus.dataflow.declaration import Declaration, Parameter, to_snake_case
from theseus.dataflow.tokens import Gap
from theseus.dataflow.type_hints import format_classes, get_union_members

GROUPS = {
    "Data": ["Select", "Project", "Join", "SetDifference", "Union", "Concat", "Aggregate", "Sort"],
    "Control": ["Iterate", "Loop", "Compare", "Queue", "Fork", "Null", "Wait", "Latest"],
    "Pages": ["Retrieve", "Get", "Post", "Link", "Extract", "Sitemap", "Crawl", "Xlog", "Find"],
    "Detail pages": ["DetailsDue", "PairDetails"],
    "Tables": ["DbRetrieve", "DbStore", "DbInsert", "DbDelete", "DbExport"],
    "Output": ["Changes", "Notify", "Action", "Print"],
}

_INTRODUCTION = """\
# Operators

The steps that a [plan](plans.md) can use. `theseus operators` prints this page from the operators'
declarations, with those of your workspace added.

In YAML, the operator's key takes its first argument: `{link: $page, select: a.next}`. In Python that is
`Link(page, select="a.next")`, from `theseus.operators`. Inputs are in **bold**. An argument with no
default is required, and every step also takes `after`, `concurrency` and `time_limit`."""


def render_reference(workspace_operators: Mapping[str, Any] | None = None) -> str:
    """Return the page for the built-ins and `workspace_operators`, which maps YAML keys to classes."""
    groups = {
        title: {to_snake_case(name): getattr(operators, name) for name in names}
        for title, names in GROUPS.items()
    }
    groups |= {"This workspace": dict(workspace_operators)} if workspace_operators else {}
    index = [
        f"| {title} | {', '.join(f'[{key}](#{key})' for key in group)} |" for title, group in groups.items()
    ]
    sections = [_INTRODUCTION, "\n".join(["| Group | Operators |", "|---|---|", *index])]
    for title, group in groups.items():
        sections += [
            f"## {title}",
            *(render_operator(key, operator_class) for key, operator_class in group.items()),
        ]
    return "\n\n".join(sections) + "\n"


def render_operator(key: str, operator_class: Any) -> str:
    declaration: Declaration = operator_class.__declaration__
    rows = [_render_parameter_row(parameter) for parameter in declaration.parameters.values()]
    table = "\n".join([f"| `{declaration.name}` | Takes | Default |", "|---|---|---|", *rows]) if rows else ""
    return "\n\n".join(filter(None, [f"### {key}", declaration.doc, table, _format_result_type(declaration)]))


def _render_parameter_row(parameter: Parameter) -> str:
    name = f"**`{parameter.name}`**" if parameter.is_input else f"`{parameter.name}`"
    default = parameter.default
    is_empty = default is None or default in ("", (), [], {})
    default_text = (
        "" if parameter.required else "none" if is_empty else f"`{json.dumps(default, default=str)}`"
    )
    return f"| {name} | {_format_accepted_types(parameter)} | {default_text} |"


def _format_accepted_types(parameter: Parameter) -> str:
    choices = [member for member in get_union_members(parameter.hint) if get_origin(member) is Literal]
    literals = [f"`{value}`" for choice in choices for value in get_args(choice)]
    other_classes = tuple(cls for cls in parameter.classes if not (literals and cls in (str, type(None))))
    description = (
        format_classes(other_classes)
        if parameter.is_input
        else format_classes(other_classes).replace("record", "mapping")
    )
    return " or ".join(filter(None, [", ".join(literals), description]))


def _format_result_type(declaration: Declaration) -> str:
    result_classes = tuple(cls for cls in declaration.result_classes if cls is not Gap)
    if declaration.passthrough_input:
        return ""
    if result_classes == (object,):
        return "Gives a stream." if declaration.is_generator else ""
    return f"Gives{' a stream of' if declaration.is_generator else ''}: {format_classes(result_classes)}."
