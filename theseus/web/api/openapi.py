"""The OpenAPI document and the JSON Schema of agent files, both generated from the code."""

import ast
import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib.metadata import version
from itertools import pairwise
from typing import Any, get_args

import msgspec
from aiohttp import web
from msgspec import Struct

from theseus.agents.config import AgentConfig
from theseus.web.routing import Endpoint, define_struct

JsonSchema = dict[str, Any]


class ErrorResponse(Struct):
    """The body of every error response."""

    error: str
    line: int | None = None
    """The line number of the error, if it is in the submitted text of an agent file."""


def build_agent_schema() -> JsonSchema:
    _, definitions = _generate_schema(AgentConfig, "#/$defs/{name}")
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **definitions.pop(AgentConfig.__name__),
        "title": "Theseus agent file",
        "$defs": definitions,
    }


def build_openapi_document(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    components: dict[str, JsonSchema] = {}

    def register_schema(annotation: Any) -> JsonSchema:
        schema, definitions = _generate_schema(annotation, "#/components/schemas/{name}")
        components.update(definitions)
        return schema

    paths: dict[str, dict[str, Any]] = {}
    for endpoint in endpoints:
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = _build_operation(
            endpoint, register_schema
        )
    paths["/healthz"]["get"]["security"] = []
    return {
        "openapi": "3.1.0",
        "info": {"title": "Theseus", "version": version("theseus-monitor")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _build_operation(endpoint: Endpoint, register_schema: Callable[[Any], JsonSchema]) -> dict[str, Any]:
    """Return the OpenAPI operation object for `endpoint`."""
    summary, _, description = (inspect.getdoc(endpoint.function) or "").partition("\n\n")
    body_parameters = [
        parameter
        for parameter in endpoint.parameters
        if endpoint.has_body and parameter.name not in endpoint.path_parameters
    ]
    result = {} if endpoint.result_type is web.Response else {"schema": register_schema(endpoint.result_type)}
    operation = {
        "operationId": endpoint.function.__name__,
        "summary": summary,
        "description": description,
        "parameters": [
            {
                "name": parameter.name,
                "in": "path" if parameter.name in endpoint.path_parameters else "query",
                "required": parameter.default is parameter.empty,
                "schema": register_schema(parameter.annotation)
                | ({} if parameter.default is parameter.empty else {"default": parameter.default}),
            }
            for parameter in endpoint.parameters
            if parameter not in body_parameters
        ],
        "responses": {
            str(endpoint.status): {"description": "Success", "content": {endpoint.media_type: result}},
            "default": {
                "description": "Failure",
                "content": _build_json_content(register_schema(ErrorResponse)),
            },
        },
    }
    if body_parameters:
        body_name = endpoint.function.__name__.title().replace("_", "") + "Request"
        body_schema = register_schema(define_struct(body_name, body_parameters))
        operation["requestBody"] = {"content": _build_json_content(body_schema)}
    return operation


def _build_json_content(schema: JsonSchema) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}


def _generate_schema(annotation: Any, ref_template: str) -> tuple[JsonSchema, dict[str, JsonSchema]]:
    """Return the schema of `annotation` and its definitions, with attribute docstrings as descriptions."""
    (schema,), definitions = msgspec.json.schema_components([annotation], ref_template=ref_template)
    for struct in set(_iter_struct_types(annotation)):
        docstrings = {
            name: text
            for base in reversed(struct.__mro__)
            for name, text in _read_attribute_docstrings(base).items()
        }
        for field in msgspec.structs.fields(struct):
            if field.name in docstrings:
                properties = definitions[struct.__name__]["properties"]
                properties[field.encode_name]["description"] = docstrings[field.name]
    return schema, definitions


def _iter_struct_types(annotation: Any) -> Iterator[type[Struct]]:
    """Yield every Struct type that occurs in `annotation`, at any depth."""
    nested_types = get_args(annotation)
    if isinstance(annotation, type) and issubclass(annotation, Struct):
        yield annotation
        nested_types = tuple(field.type for field in msgspec.structs.fields(annotation))
    for nested_type in nested_types:
        yield from _iter_struct_types(nested_type)


@cache
def _read_attribute_docstrings(cls: type) -> dict[str, str]:
    # Attribute docstrings do not exist at run time, so they are parsed from the source.
    module = inspect.getmodule(cls)
    if not cls.__module__.startswith("theseus.") or getattr(module, cls.__name__, None) is not cls:
        return {}
    (definition,) = ast.parse(inspect.getsource(cls)).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(statement.target): " ".join(ast.literal_eval(next_statement.value).split())
        for statement, next_statement in pairwise(definition.body)
        if isinstance(statement, ast.AnnAssign) and isinstance(next_statement, ast.Expr)
    }
