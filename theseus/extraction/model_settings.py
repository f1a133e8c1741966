"""The settings of a language model extractor. The agent schema imports this module, so keep it light."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct


class LanguageModel(Struct, frozen=True, forbid_unknown_fields=True):
    """A language model endpoint, and the fields to extract with it."""

    endpoint: str
    """The base URL, such as `http://localhost:11434/v1`."""
    model: str
    fields: dict[str, str] | list[str]
    """The field names, or a mapping from each name to its description."""
    key: str | None = None
    """Sent as a bearer token. Write it as `${NAME}`."""
    instructions: str = ""
    per: Literal["line", "sentence", "paragraph", "page"] = "paragraph"
    """The unit of text in one request. Responses are cached, so each distinct text is sent only once."""
    budget: Annotated[int, Meta(ge=1)] = 200
    """The maximum number of texts to send in one check or run."""
    retries: Annotated[int, Meta(ge=0, le=10)] = 3
    timeout: Annotated[float, Meta(gt=0, le=3600)] = 120
    concurrency: Annotated[int, Meta(ge=1, le=64)] = 4
    options: dict[str, Any] = {}
    """Merged into each request body. Null removes a default: `temperature` or `response_format`."""
