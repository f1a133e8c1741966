"""The URLs that a plan's author wrote. Only their hosts may have private addresses."""

from collections.abc import Iterator, Mapping
from typing import Any

from theseus.dataflow import Plan
from theseus.fetch import Request

_REQUEST_SOURCES = {
    "Retrieve",
    "Get",
    "Post",
    "Loop",
    "Iterate",
    "Fork",
    "Sitemap",
    "Crawl",
    "Concat",
    "Union",
}
"""Built-in operators whose constants can become requests. A webhook's URL, for example, is never fetched."""


def find_configured_urls(plan: Plan, inputs: Mapping[str, Any]) -> frozenset[str]:
    """Return every http(s) URL among `inputs` and the constants of `plan` and its sub-plans."""
    return frozenset([*_iter_urls(plan), *_iter_urls(inputs)])


def _iter_urls(value: Any) -> Iterator[str]:
    if isinstance(value, Request):
        yield value.url
    elif isinstance(value, str):
        if value.lower().startswith(("http://", "https://")):
            yield value
    elif isinstance(value, Plan):
        yield from _iter_urls([plan_input.default for plan_input in value.inputs.values()])
        for step in value.steps.values():
            is_built_in = type(step.operator).__module__.startswith("theseus.")
            if step.declaration.name in _REQUEST_SOURCES or not is_built_in:
                yield from _iter_urls([getattr(step.operator, name) for name in step.declaration.parameters])
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _iter_urls(item)
