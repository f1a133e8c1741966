"""Translate the request settings of a watch."""

import re
from collections.abc import Sequence
from typing import Any

from theseus.errors import InputError
from theseus.importers import selectors
from theseus.importers.agent_builder import AgentBuilder
from theseus.importers.changedetection.backup import Backup
from theseus.importers.options import OptionReader
from theseus.importers.request import RequestTranslator

JINJA_PATTERN = re.compile(r"\{[{%]")
JINJA_UNSUPPORTED = "Jinja templates are not supported."

_DEFAULT_USER_AGENT_SUFFIX = "Chrome/87.0.4280.66 Safari/537.36"
_DEFAULT_TIMEOUT = 45


class FetchTranslator:
    """Combines a backup's global request settings with those of each watch."""

    def __init__(
        self, backup: Backup, settings: OptionReader, requests: OptionReader, application: OptionReader
    ) -> None:
        self._backup = backup
        self._headers = settings.pop_text_mapping("headers") | self._read_headers_file("headers.txt")
        self._user_agents = requests.pop_text_mapping("default_ua")
        self._timeout = requests.pop_number("timeout")
        self._backend = application.pop_text("fetch_backend", "html_requests")
        self._delay = application.pop_number("webdriver_delay")
        proxy_items = backup.read_json("proxies.json").items()
        self._proxies = {
            key: str(proxy.get("url") or "") for key, proxy in proxy_items if isinstance(proxy, dict)
        }
        for proxy in requests.pop_sections("extra_proxies"):
            if url := proxy.pop_text("proxy_url"):
                self._proxies[f"ui-0{proxy.pop_text('proxy_name')}"] = url
        self._proxy = requests.pop_text("proxy") or next(iter(self._proxies), "")

    def translate_request(
        self,
        watch: OptionReader,
        request: RequestTranslator,
        builder: AgentBuilder,
        *,
        directory: str,
        tags: Sequence[str],
    ) -> None:
        backend = watch.pop_text("fetch_backend", "system")
        backend = self._backend if backend in ("system", "") else backend
        steps, delay = watch.pop_sections("browser_steps"), watch.pop_number("webdriver_delay") or self._delay
        if backend == "html_requests":
            watch.pop_value("webdriver_js_execute_code")
        else:
            request.enable_browser()
            if backend.startswith("extra_browser_"):
                # Like a proxy, a remote browser hides the user's IP address.
                problem = 'a remote browser is not supported, so pages are rendered locally. Set "proxy".'
                builder.add_note("fetch_backend", problem, is_required=True)
            for step in steps:
                with builder.capture_errors("browser_steps", is_required=True):
                    _translate_browser_step(step, request)
            if delay:
                request.add_browser_step(wait=delay)
            watch.report_unsupported(
                {"webdriver_js_execute_code": "scripts are not supported. Use browser steps."},
                is_required=True,
            )
        headers = self._merge_headers(watch, backend, directory, tags)
        body, method = watch.pop_text("body"), watch.pop_text("method")
        header_settings = {f"headers.{name}": value for name, value in headers.items()}
        for setting, value in (header_settings | {"body": body}).items():
            if JINJA_PATTERN.search(value):
                builder.add_note(setting, JINJA_UNSUPPORTED, is_required=True)
        request.set_headers(headers)
        # A body is often left over from a POST. Servers ignore it in a GET.
        request.set_body("body", method or "GET", body if method.upper() not in ("GET", "") else "")
        self._translate_proxy(watch.pop_text("proxy") or self._proxy, request, builder)
        if self._timeout != _DEFAULT_TIMEOUT:
            builder.set_if_nonempty("timeout", self._timeout)

    def _translate_proxy(self, key: str, request: RequestTranslator, builder: AgentBuilder) -> None:
        if key in self._proxies:
            request.set_proxy(self._proxies[key])
        elif key not in ("", "no-proxy"):
            builder.add_note("proxy", "the backup does not contain the URL of this proxy.", is_required=True)

    def _merge_headers(
        self, watch: OptionReader, backend: str, directory: str, tags: Sequence[str]
    ) -> dict[str, str]:
        user_agent = self._user_agents.get(backend, "")
        headers = (
            {"User-Agent": user_agent}
            if user_agent and not user_agent.endswith(_DEFAULT_USER_AGENT_SUFFIX)
            else {}
        )
        headers |= (
            watch.pop_text_mapping("headers")
            | self._headers
            | self._read_headers_file(f"{directory}/headers.txt")
        )
        for tag in tags:
            headers |= self._read_headers_file(f"headers-{''.join(filter(str.isalnum, tag)).lower()}.txt")
        return headers

    def _read_headers_file(self, file: str) -> dict[str, str]:
        pairs = (line.strip().partition(":") for line in self._backup.read_text(file).splitlines())
        return {name.strip(): value.strip() for name, colon, value in pairs if colon and name[:1] != "#"}


def _translate_browser_step(step: OptionReader, request: RequestTranslator) -> None:
    operation, selector, value = (
        step.pop_text("operation"),
        step.pop_text("selector"),
        step.pop_text("optional_value"),
    )
    if JINJA_PATTERN.search(value + selector):
        raise InputError(JINJA_UNSUPPORTED)
    selector = selector.strip().replace("xpath=", "xpath:", 1)
    optional: dict[str, Any] = {"optional": True} if operation.endswith(" if exists") else {}
    match operation.removesuffix(" if exists"):
        case "" | "Choose one" | "Goto site":
            pass
        case "Click element" | "Check checkbox" | "Uncheck checkbox":
            request.add_browser_step(click=selector, **optional)
        case "Click element containing text":
            request.add_browser_step(click=_make_text_xpath(value), **optional)
        case "Enter text in field" | "Select by label" | "<select> by option text":
            request.add_browser_step(fill={selector: value})
        case "Press Enter" | "Press Page Up" | "Press Page Down":
            request.add_browser_step(press=operation.removeprefix("Press ").replace(" ", ""))
        case "Scroll down":
            request.add_browser_step(scroll=1)
        case "Wait for seconds":
            request.add_browser_step(wait=f"{value.strip() or 1}s")
        case "Wait for text":
            request.add_browser_step(wait=_make_text_xpath(value))
        case "Wait for text in element":
            request.add_browser_step(
                wait=f"({selectors.to_xpath(selector)})[contains(., {_quote_xpath_string(value)})]"
            )
        case _:
            raise InputError(f'the browser step "{operation}" is not supported')


def _make_text_xpath(text: str) -> str:
    """Return an XPath for the elements whose own text contains `text`."""
    return f"//*[text()[contains(., {_quote_xpath_string(text.strip())})]]"


def _quote_xpath_string(text: str) -> str:
    if '"' not in text:
        return f'"{text}"'
    return "concat(" + """, '"', """.join(f'"{part}"' for part in text.split('"')) + ")"
