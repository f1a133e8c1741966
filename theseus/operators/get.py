"""The operator that builds a URL from a record."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from theseus.dataflow import Input, operator
from theseus.fetch import Request
from theseus.operators.request_template import RequestTemplate


@operator(inline=True, effects=False)
class Get:
    """Build the request for a URL with `{field}` placeholders, filled from `values`. Retrieve sends it.

    Each value is escaped, and none can stand in the host.
    """

    url: str
    values: Input[Mapping[str, Any]]

    def __post_init__(self) -> None:
        self.template.validate()

    @cached_property
    def template(self) -> RequestTemplate:
        return RequestTemplate(self.url, "GET")

    def fire(self, values: Mapping[str, Any]) -> Request:
        return self.template.build_request(values)[0]
