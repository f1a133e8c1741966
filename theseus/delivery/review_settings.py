"""The settings of the language model behind `alert_when` and `summary`. The agent schema imports this."""

from typing import Annotated, Any

from msgspec import Meta, Struct


class ReviewModel(Struct, frozen=True, forbid_unknown_fields=True):
    """An OpenAI-compatible endpoint that judges and summarises changes."""

    endpoint: str
    """The base URL, such as `http://localhost:11434/v1`."""
    model: str
    key: str | None = None
    """Sent as a bearer token. Write it as `${NAME}`."""
    timeout: Annotated[float, Meta(gt=0, le=600)] = 30
    """The number of seconds that one check waits for all of its answers."""
    budget: Annotated[int, Meta(ge=1)] = 50
    """The maximum number of requests in one check."""
    concurrency: Annotated[int, Meta(ge=1, le=64)] = 4
    options: dict[str, Any] = {}
    """Merged into each request body. Null removes a default: `temperature` or `response_format`."""
