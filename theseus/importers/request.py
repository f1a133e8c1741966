"""Translate an imported job's request, replacing its secrets with `${NAME}` references."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, unquote_plus

from theseus.config.conversion import convert_settings
from theseus.config.secrets import MIN_MASKED_LENGTH
from theseus.documents.json import parse_json
from theseus.documents.limits import DocumentError
from theseus.errors import InputError
from theseus.fetch import Access, validate_url
from theseus.fetch.browser_steps import validate_step
from theseus.fetch.config import BrowserStep
from theseus.importers.agent_builder import AgentBuilder
from theseus.importers.secrets import escape_variables, is_secret_name

_URL_PATTERN = re.compile(r"(\w+://)(?:([^/?#]*)@)?([^?#]*)(?:\?([^#]*))?(#.*)?", re.S)
_PUBLIC_HEADER = re.compile(
    r"accept.*|user-agent|content-type|cache-control|pragma|dnt|sec-(fetch|ch)-.*|x-requested-with|connection"
    r"|upgrade-insecure-requests|te|priority|host",
    re.I,
)
_PUBLIC_COOKIE = re.compile(r"lang|locale|currency|country|region|consent|theme|timezone", re.I)
_FORM_PATTERN = re.compile(r"[^=&\s{\[<]+=[^&\n]*(?:&[^=&\s]+(?:=[^&\n]*)?)*&?")
_PASSWORD_PATTERN = re.compile(r"(?=.{6})(?=.*[^\W\d])(?=.*[\d!#$%&*@_])\S+")


class RequestTranslator:
    """Sets the fetch keys of `builder`. Call `set_url` first; if it returns False, skip the job."""

    def __init__(self, builder: AgentBuilder) -> None:
        self._builder = builder
        self._host = ""
        self._has_filled_input = False

    def set_url(self, url: str, setting: str = "url") -> bool:
        """Set `url` and return True, or add a note for `setting` and return False if `url` is invalid."""
        with self._builder.capture_errors(setting):
            url = url.strip()
            if not url.lower().startswith(("http://", "https://")):
                raise InputError(
                    "the URL must start with http:// or https://" if url else "the URL is missing"
                )
            self._host = validate_url(url).hostname.removeprefix("www.")
            self._builder.settings["url"] = self._mask_url(url, self._host)
        return "url" in self._builder.settings

    def set_headers(self, headers: Mapping[str, str]) -> None:
        # If names differ only in case, the last one wins.
        for name, value in {name.lower(): (name, value) for name, value in headers.items()}.values():
            with self._builder.capture_errors(f"headers.{name}"):
                Access(headers={name: value})
                if name.lower() in ("referer", "origin"):
                    masked = self._mask_url(value, self._host)
                else:
                    masked = self._mask_header_value(
                        name, value.strip(), is_public=bool(_PUBLIC_HEADER.fullmatch(name))
                    )
                self._builder.settings.setdefault("headers", {})[name] = masked

    def set_cookies(self, cookies: Mapping[str, str]) -> None:
        for name, value in cookies.items():
            with self._builder.capture_errors(f"cookies.{name}"):
                Access(cookies={name: value})
                masked = self._mask_header_value(name, value, is_public=bool(_PUBLIC_COOKIE.search(name)))
                self._builder.settings.setdefault("cookies", {})[name] = masked

    def set_proxy(self, url: str, setting: str = "proxy") -> None:
        # Without its proxy, the agent would reveal an IP address that the user meant to hide.
        with self._builder.capture_errors(setting, is_required=True):
            if url:
                url = url if "://" in url else f"http://{url}"
                Access(proxy=url)
                self._builder.settings["proxy"] = self._mask_url(url, "proxy")

    def set_body(self, setting: str, method: str, body: Any, *, as_json: bool = False) -> None:
        """Set `method`, and `form` or `json`. A string `body` is parsed as whichever of the two it is.

        Call this after `set_headers` and `enable_browser`.
        """
        settings = self._builder.settings
        with self._builder.capture_errors(setting, is_required=True):
            method = method.upper() or ("POST" if body else "GET")
            if method not in ("GET", "POST", "PUT", "PATCH", "DELETE"):
                raise InputError(f"the method {method} is not supported")
            if method == "GET" and not body:
                return
            if "browser" in settings:
                raise InputError("the browser opens pages with GET. Submit the form with steps")
            if method == "GET":
                raise InputError("a GET request cannot have a body")
            if method != "POST" or not body:
                settings["method"] = method
            if body:
                key, value = _parse_body(body, as_json)
                settings[key] = self._mask_body_fields(value, "")

    def enable_browser(self) -> None:
        self._builder.settings.setdefault("browser", True)

    def add_browser_step(self, **step: Any) -> None:
        """Append `step` to the browser steps. Raises InputError if it is invalid."""
        validate_step(convert_settings(step, BrowserStep), ())
        for selector, text in step.get("fill", {}).items():
            # A password follows a user name. In the first input, such a text is probably a search term.
            is_secret = is_secret_name(selector) or (
                self._has_filled_input and _PASSWORD_PATTERN.fullmatch(text[:200])
            )
            self._has_filled_input = True
            step["fill"][selector] = self._add_secret(selector, text) if is_secret else escape_variables(text)
        settings = self._builder.settings
        if not isinstance(settings.get("browser"), dict):
            settings["browser"] = {"steps": []}
        settings["browser"]["steps"].append(
            {key: escape_variables(value) if isinstance(value, str) else value for key, value in step.items()}
        )

    def _add_secret(self, name: str, value: str) -> str:
        return self._builder.secret_collector.add_secret(f"{self._host} {name}", value)

    def _mask_header_value(self, name: str, value: str, *, is_public: bool) -> str:
        """Return a reference to the header or cookie `value`, or `value` if it is short or `is_public`."""
        is_harmless = (is_public or len(value) < MIN_MASKED_LENGTH) and not is_secret_name(name)
        return escape_variables(value) if is_harmless else self._add_secret(name, value)

    def _mask_body_fields(self, value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {key: self._mask_body_fields(part, key) for key, part in value.items()}
        if isinstance(value, list):
            return [self._mask_body_fields(part, name) for part in value]
        if is_secret_name(name) and (isinstance(value, str) or type(value) is int):
            return self._add_secret(name, str(value))
        return escape_variables(value) if isinstance(value, str) else value

    def _mask_url(self, url: str, label: str) -> str:
        if not (parts := _URL_PATTERN.fullmatch(url)):
            return escape_variables(url)
        scheme, userinfo, path, query, fragment = parts.groups()
        add_secret, masked = self._builder.secret_collector.add_secret, scheme
        if userinfo:
            user, _, password = userinfo.partition(":")
            masked += (
                f"{escape_variables(user)}:{add_secret(f'{label} password', unquote(password))}@"
                if password
                else f"{add_secret(f'{label} token', unquote(user))}@"
            )
        masked += escape_variables(path)
        if query is not None:
            pairs = [(pair, *pair.partition("=")[::2]) for pair in query.split("&")]
            masked += "?" + "&".join(
                f"{escape_variables(name)}={add_secret(f'{label} {name}', unquote_plus(value))}"
                if value and is_secret_name(unquote(name))
                else escape_variables(pair)
                for pair, name, value in pairs
            )
        return masked + escape_variables(fragment or "")


def _parse_body(body: Any, as_json: bool) -> tuple[str, Any]:
    """Return the agent key for `body`, "form" or "json", and its value. Raises InputError if neither."""
    if not isinstance(body, str):
        return ("json", body) if as_json else ("form", _normalize_form(body))
    if body.lstrip().startswith(("{", "[")):
        try:
            return "json", parse_json(body.encode())
        except DocumentError:
            pass
    elif _FORM_PATTERN.fullmatch(body.strip()):
        form: dict[str, list[str]] = {}
        for name, value in parse_qsl(body.strip(), keep_blank_values=True):
            form.setdefault(name, []).append(value)
        return "form", {name: values[0] if len(values) == 1 else values for name, values in form.items()}
    raise InputError("the body must be URL-encoded form data or JSON")


def _normalize_form(fields: Any) -> dict[str, Any]:
    def format_value(value: Any) -> Any:
        # The other monitors send Python's str() of these values.
        return str(value) if isinstance(value, bool | float) else value

    if not isinstance(fields, dict):
        raise InputError(f"a form must be a mapping of names to values, got {type(fields).__name__}")
    return {
        name: [format_value(item) for item in value] if isinstance(value, list) else format_value(value)
        for name, value in fields.items()
        if value is not None
    }
