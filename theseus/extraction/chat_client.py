"""A client for the chat completions of any OpenAI-compatible endpoint, with JSON answers."""

import json
import re
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit
lazy from email.utils import parsedate_to_datetime
lazy from http.client import HTTPException
lazy from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, Request

from theseus.errors import InputError
from theseus.extraction.extractors import ExtractorError
from theseus.extraction.model_settings import LanguageModel

_RETRYABLE_CLIENT_STATUSES = (408, 409, 425, 429)
_MAX_RETRY_DELAY = 60.0
_MAX_RESPONSE_BYTES = 2**22
_DEFAULT_OPTIONS = {"temperature": 0, "response_format": {"type": "json_object"}}
_CONTENT_FILTER_CODE = re.compile(r'"code": ?"content_(?:filter|policy_violation)"')


class RefusalError(ExtractorError):
    """The model or its content filter declined this text, so a retry would have the same result."""


class RetryableError(ExtractorError):
    retry_after: float | None = None


def validate_endpoint(endpoint: str, key: str | None) -> None:
    """Raise InputError if `endpoint` or `key` cannot be used in a request."""
    if not re.fullmatch(r"https?://[^\s/@\[]+(/[!-~]*)?|https?://\[[\da-fA-F:]+][!-~]*", endpoint):
        raise InputError(
            'endpoint must be an HTTP(S) URL without credentials, such as "http://localhost:11434/v1".',
            key_path=("endpoint",),
        )
    if key and not re.fullmatch("[!-~]+", key):
        raise InputError("key must consist of printable ASCII characters without spaces.", key_path=("key",))


def request_json(settings: LanguageModel, prompt: str, text: str) -> dict[str, Any]:
    """Return the JSON object that the model answers to the system `prompt` and the user's `text`.

    Blocks. Raises ExtractorError for any failure, including invalid `settings`.
    """
    try:
        validate_endpoint(settings.endpoint, settings.key)
    except InputError as error:
        raise ExtractorError(error.problem) from None
    return ChatClient(settings, prompt, time.sleep).request_answer(text, decode_json_object)


def decode_json_object(content: str, parse_number: Callable[[str], Any] | None = None) -> dict[str, Any]:
    """Return the first JSON object in `content`, where it may follow a reasoning block or a code fence."""
    content = content.rpartition("</think>")[2]
    decoder = json.JSONDecoder(parse_float=parse_number, parse_int=parse_number)
    try:
        answer: dict[str, Any] = decoder.raw_decode(content, content.index("{"))[0]
    except ValueError, RecursionError:
        raise RetryableError("the response is not JSON") from None
    return answer


class ChatClient:
    def __init__(self, settings: LanguageModel, prompt: str, sleep: Callable[[float], None]) -> None:
        self.settings = settings
        self._prompt = prompt
        self._sleep = sleep
        parts = urlsplit(settings.endpoint)
        path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self._url = parts._replace(path=path).geturl()
        self._host = parts.netloc
        self._rejected_defaults: set[str] = set()

    def request_answer[T](self, text: str, parse_content: Callable[[str], T]) -> T:
        """Return `parse_content` of the answer to `text`. It may raise RetryableError to request another."""
        attempt = 0
        while True:
            try:
                return parse_content(_extract_content(self._request_completion(text)))
            except RetryableError as error:
                if attempt == self.settings.retries:
                    raise ExtractorError(f"{self._host}: {error} (tried {attempt + 1} times).") from None
                self._sleep(
                    min(2.0**attempt if error.retry_after is None else error.retry_after, _MAX_RETRY_DELAY)
                )
                attempt += 1

    def _request_completion(self, text: str) -> bytes:
        """Return the body of a successful response, omitting each default option that the server rejects."""
        settings = self.settings
        default_names = _DEFAULT_OPTIONS.keys() - self._rejected_defaults - settings.options.keys()
        defaults = {name: value for name, value in _DEFAULT_OPTIONS.items() if name in default_names}
        status, headers, body = self._post_messages(text, defaults | settings.options)
        if status == 200:
            return body
        detail = " ".join(body.decode(errors="replace").split())
        if settings.key:
            detail = detail.replace(settings.key, "[key]")
        message = f"HTTP {status}: {detail[:200]}"
        if status >= 500 or status in _RETRYABLE_CLIENT_STATUSES:
            error = RetryableError(message)
            error.retry_after = _parse_retry_after(headers.get("Retry-After", ""), headers.get("Date"))
            raise error
        if status == 400 and _CONTENT_FILTER_CODE.search(detail):
            raise RefusalError("the content filter rejected the text.")
        if status in (400, 422) and (rejected_names := {name for name in default_names if name in detail}):
            self._rejected_defaults.update(rejected_names)
            return self._request_completion(text)
        raise ExtractorError(f"{self._host} rejected the request with {message}")

    def _post_messages(self, text: str, options: dict[str, Any]) -> tuple[int, Any, bytes]:
        """Send one request, and return the status, headers and body of its response."""
        settings = self.settings
        messages = [{"role": "system", "content": self._prompt}, {"role": "user", "content": text}]
        body = {name: value for name, value in options.items() if value is not None}
        headers = {"Content-Type": "application/json", "User-Agent": "theseus"}
        if settings.key:
            headers["Authorization"] = f"Bearer {settings.key}"
        request = Request(
            self._url, json.dumps(body | {"model": settings.model, "messages": messages}).encode(), headers
        )
        # No redirect handler is installed, so the key is sent only to this host.
        opener = OpenerDirector()
        for handler in (HTTPHandler(), HTTPSHandler()):
            opener.add_handler(handler)
        try:
            with opener.open(request, timeout=settings.timeout) as response:
                return response.status, response.headers, response.read(_MAX_RESPONSE_BYTES)
        except (OSError, HTTPException, UnicodeError) as error:
            raise RetryableError(f"no response: {getattr(error, 'reason', error)}") from None


def _parse_retry_after(value: str, server_date: str | None) -> float | None:
    """Return the delay in seconds for the Retry-After `value`, a number or a date, or None if invalid."""
    if re.fullmatch(r"[0-9]+(?:\.[0-9]+)?", value.strip()):
        return float(value)
    try:
        now = parsedate_to_datetime(server_date).timestamp() if server_date else time.time()
        return max(parsedate_to_datetime(value).timestamp() - now, 0.0)
    except ValueError, OverflowError:
        return None


def _extract_content(response_body: bytes) -> str:
    """Return the text of the first choice, whose content is a string or a list of typed chunks."""
    try:
        choice = json.loads(response_body)["choices"][0]
        if choice.get("finish_reason") == "length":
            raise ExtractorError(
                "the response was cut off at the token limit. Raise max_tokens in options, or lower per."
            )
        if choice.get("finish_reason") in ("content_filter", "refusal") or choice["message"].get("refusal"):
            raise RefusalError("the model refused the text.")
        content = choice["message"]["content"]
        if isinstance(content, str):
            return content
        return "".join(chunk["text"] for chunk in content if chunk["type"] == "text")
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        raise RetryableError('the response is not JSON of the form {"choices": [...]}') from None
