"""The Jinja environment and its helper functions. Every value except Markup is HTML-escaped."""

import base64
import hashlib
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlencode

import msgspec
from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from theseus.delivery.event_formatter import describe_event, get_changed_fields, sanitize_link
from theseus.delivery.spans import shorten_text
from theseus.formatting import format_count
from theseus.workspace.model import format_timestamp

STATIC_DIRECTORY = Path(__file__).with_name("static")
IDENTIFIER_FIELD_PATTERN = re.compile(
    r"(?i)(^|[\W_])(id|year|zip|sku|code|number|no|issue|timestamp|at)$|^date"
)

_HTTP_URL = re.compile(r"https?://\S+")


def build_agent_path(name: str) -> str:
    return f"/agents/{quote(name, safe='')}"


def build_record_path(agent: str, key: str, url: str) -> str:
    return f"{build_agent_path(agent)}/record?{urlencode({'key': key, 'url': url})}"


def is_quantity(field_name: str, value: Any) -> bool:
    """Return whether `value` is a number to format and chart, as opposed to an identifier such as a year."""
    return (
        type(value) in (int, float) and abs(value) < 1e300 and not IDENTIFIER_FIELD_PATTERN.search(field_name)
    )


def format_value(value: Any, field_name: str = "") -> str:
    """Format `value` for display. Numbers get thousands separators unless `field_name` is an identifier."""
    if is_quantity(field_name, value):
        has_cents = isinstance(value, float) and not value.is_integer() and round(value, 2) == value
        return f"{value:,.2f}" if has_cents else f"{value:,}".removesuffix(".0")
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(format_value(item, field_name) for item in value)
    return "–" if value is None else value if isinstance(value, str) else msgspec.json.encode(value).decode()


def format_trend(old: float, new: float) -> str:
    """Format the relative change from `old` to `new`, such as "↓ 12%"."""
    ratio = abs((new - old) / old) if old else 0
    return ("↑" if new > old else "↓") + (f" {ratio:,.{0 if ratio >= 0.1 else 1}%}" if ratio else "")


def get_safe_link(value: Any) -> str | None:
    """Return `value` as a link target if it is an HTTP URL, else None."""
    return sanitize_link(value) if isinstance(value, str) and _HTTP_URL.fullmatch(value) else None


def get_link_label(url: str) -> str:
    """Return the last path segment of `url`, which is where the links of one list usually differ."""
    return shorten_text(unquote(url.rstrip("/").removesuffix("/index.html").rpartition("/")[2]), 28)


def render_time_tag(time: float | str, is_absolute: bool = False) -> Markup:
    """Return a <time> element, which app.js shows as an age, or with `is_absolute` as a local date."""
    iso_time = time if isinstance(time, str) else format_timestamp(time)
    tag = Markup('<time datetime="{}"{}>{} UTC</time>')
    return tag.format(iso_time, " data-absolute" * is_absolute, iso_time[:16].replace("T", " "))


def format_elapsed_time(seconds: float) -> str:
    return f"{seconds:,.1f} s" if seconds >= 1 else f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"


templates = Environment(
    loader=PackageLoader("theseus.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.globals.update(
    build_record_path=build_record_path,
    describe_event=describe_event,
    format_count=format_count,
    format_trend=format_trend,
    get_changed_fields=get_changed_fields,
    is_quantity=is_quantity,
)
templates.filters.update(
    agent_path=build_agent_path,
    format_duration=format_elapsed_time,
    format_timestamp=format_timestamp,
    format_value=format_value,
    link_label=get_link_label,
    safe_link=get_safe_link,
    shorten=shorten_text,
    strip_scheme=lambda url: re.sub(r"^https?://(www\.)?|/$", "", url),
    time_tag=render_time_tag,
)


def render_template(
    request: web.Request, template: str, variables: Mapping[str, Any], status: int = 200
) -> web.Response:
    theme = request.cookies.get("theseus-theme", "")
    text = templates.get_template(template).render(variables, theme=theme, path=request.rel_url.raw_path)
    return web.Response(
        body=text.encode(errors="replace"), status=status, content_type="text/html", charset="utf-8"
    )


def render_error_page(request: web.Request, status: int, error_message: str) -> web.Response:
    return _render_standalone_page(
        request, "error.html", {"status": status, "error_message": error_message}, status
    )


def render_login_page(request: web.Request, error_message: str, next_path: str | None = None) -> web.Response:
    next_path = next_path or str(request.rel_url.without_query_params("token"))
    return _render_standalone_page(
        request, "login.html", {"error_message": error_message, "next_path": next_path}, 401
    )


def _render_standalone_page(
    request: web.Request, template: str, variables: dict[str, Any], status: int
) -> web.Response:
    """Render `template` with an inline style sheet, because /static/ requires authentication."""
    style, digest = _load_style_sheet()
    response = render_template(request, template, {**variables, "style": style}, status)
    response.headers["Content-Security-Policy"] = (
        f"default-src 'none'; style-src 'sha256-{digest}'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    )
    return response


@cache
def _load_style_sheet() -> tuple[Markup, str]:
    """Return the style sheet, and its SHA-256 digest for the content security policy."""
    style = (STATIC_DIRECTORY / "style.css").read_text(encoding="utf-8")
    return Markup(style), base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
