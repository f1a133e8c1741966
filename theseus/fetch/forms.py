"""Parsing of login forms, and detection of pages that require a login."""

import re
from urllib.parse import parse_qsl, urlencode

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError
from w3lib.encoding import html_to_unicode

from theseus.documents.html_parser import parse_html
from theseus.errors import InputError
from theseus.fetch.config import Login
from theseus.fetch.errors import FetchError, LoginRedirectError
from theseus.fetch.messages import FORM_CONTENT_TYPE, Page, Request
from theseus.fetch.urls import ParsedUrl, validate_url

PASSWORD_INPUT = "input[type=password i]"
_NAMED_CONTROLS = "input[name], select[name], textarea[name], button[name]"
_LOGIN_URL = re.compile(r"/(?:wp-)?(?:log|sign)[_-]?[io]n(?:[/.]|$)", re.IGNORECASE)


def validate_login(login: Login) -> None:
    """Raise InputError if `login` has an invalid URL or selector, or an empty `form`."""
    validate_url(login.url, ("login", "url"))
    if login.submit_to is not None:
        validate_url(login.submit_to, ("login", "submit_to"))
    if not login.form:
        message = "login.form is empty. Set the input values, as in form: {user: me, password: ${PASSWORD}}"
        raise InputError(message, key_path=("login", "form"))
    for key, selector in (("select", login.select), ("logged_in", login.logged_in)):
        if selector is not None:
            validate_css_selector(selector, ("login", key))


def validate_css_selector(selector: str, key_path: tuple[str | int, ...]) -> None:
    try:
        LexborHTMLParser("").css(selector)
    except SelectolaxError:
        message = f'"{selector}" is not a CSS selector. Use one such as a.more'
        raise InputError(message, key_path=key_path) from None


def reject_login_redirect(requested_url: ParsedUrl, page: Page) -> None:
    """Raise LoginRedirectError if `requested_url` redirected to `page` and that is a login page.

    Otherwise the agent would monitor the login page and report no error. Many ordinary pages have a
    password input, so the final URL must also be a login URL or contain the requested path in its query.
    """
    if _is_login_url(requested_url):
        return
    final_url = ParsedUrl.parse(page.url)
    has_return_path = requested_url.path not in final_url.path and any(
        requested_url.path in value for _, value in parse_qsl(final_url.url.partition("?")[2])
    )
    if has_return_path or _is_login_url(final_url):
        _, tree = _parse_page(page)
        if tree.css_first(PASSWORD_INPUT):
            raise LoginRedirectError(
                f"{requested_url.origin.host} redirects to a login page, with the inputs "
                f"{_format_visible_inputs(tree)}. "
                'Add "login" to the agent (see docs/login-and-browser.md), or renew its cookies'
            )


class LoginPageParser:
    """Finds the form and links of a configured login in one page."""

    def __init__(self, page: Page, login: Login) -> None:
        self.page_url = ParsedUrl.parse(page.url)
        self._login = login
        self._encoding, self._tree = _parse_page(page)

    def has_element(self, selector: str) -> bool:
        return self._tree.css_first(selector) is not None

    def has_login_form(self) -> bool:
        return self._find_login_form() is not None

    def has_login_link(self) -> bool:
        login_path = ParsedUrl.parse(self._login.url).path
        hrefs = (link.attributes["href"] or "" for link in self._tree.css("a[href]"))
        return login_path != "/" and any(
            href.partition("?")[0].endswith(login_path.lstrip("/")) for href in hrefs
        )

    def build_submission(self) -> Request:
        """Return the request that a browser would send for the form, filled in with `login.form`.

        Raises FetchError if the page has no matching form.
        """
        form = self._tree.css_first(self._login.select) if self._login.select else self._find_login_form()
        if form is None:
            raise self._make_missing_form_error()
        default_pairs = [
            pair for pair in self._collect_default_values(form) if pair[0] not in self._login.form
        ]
        accepts_unicode = "utf" in f"{form.attributes.get('accept-charset')} {self._encoding}".lower()
        encoded_form = urlencode(
            [*default_pairs, *self._login.form.items()],
            encoding="utf-8" if accepts_unicode else self._encoding,
            errors="xmlcharrefreplace",
        )
        action_url = self._resolve_action_url(form)
        # Default to POST: a form without a method is submitted by a script, and GET exposes the password.
        if (form.attributes.get("method") or "").lower() == "get":
            return Request(f"{action_url.partition('?')[0]}?{encoded_form}")
        return Request(action_url, "POST", encoded_form.encode(), FORM_CONTENT_TYPE)

    def _resolve_action_url(self, form: LexborNode) -> str:
        if not (action := form.attributes.get("action")):
            return self.page_url.url
        base_element = self._tree.css_first("base[href]")
        base_url = (
            self.page_url.join(base_element.attributes["href"] or "") if base_element else self.page_url
        )
        return base_url.join(action).url

    def _find_login_form(self) -> LexborNode | None:
        """Return the form that has every input of `login.form`.

        If several do, the one with the fewest visible inputs is chosen, which excludes a sign-up form.
        """
        required_names = self._login.form.keys()
        forms = [
            form
            for form in self._tree.css("form")
            if required_names <= _get_control_names(self._find_controls(form))
        ]
        return min(forms, key=lambda form: len(form.css("input:not([type=hidden i])")), default=None)

    def _find_controls(self, form: LexborNode) -> list[LexborNode]:
        associated_controls = [
            node for node in self._tree.css("[form][name]") if form.id and node.attributes["form"] == form.id
        ]
        # The parser leaves a form opened inside a table empty, but browsers submit the table's inputs.
        nested_controls = form.css(_NAMED_CONTROLS) or (
            form.parent.css(_NAMED_CONTROLS) if _is_in_table(form) and form.parent else []
        )
        return nested_controls + [node for node in associated_controls if node not in nested_controls]

    def _collect_default_values(self, form: LexborNode) -> list[tuple[str, str]]:
        """Return the name-value pairs that `form` submits when unedited, using its first submit button."""
        pairs, has_submit_button = [], False
        for control in self._find_controls(form):
            attributes = control.attributes
            input_type = (attributes.get("type") or ("submit" if control.tag == "button" else "text")).lower()
            if "disabled" in attributes or input_type in ("button", "reset", "file", "image"):
                continue
            if input_type in ("checkbox", "radio") and "checked" not in attributes:
                continue
            if input_type == "submit":
                if has_submit_button:
                    continue
                has_submit_button = True
            pairs.append((attributes["name"] or "", _get_control_value(control, input_type)))
        return pairs

    def _make_missing_form_error(self) -> FetchError:
        host = self.page_url.origin.host
        if self._login.select:
            return FetchError(
                f'login.select "{self._login.select}" matches nothing on the login page of {host}'
            )
        if input_names := _format_visible_inputs(self._tree):
            hint = f"Its inputs are: {input_names}"
        else:
            hint = "If a script builds the form, log in with browser steps"
        return FetchError(
            f"the login page of {host} has no form with the inputs {', '.join(self._login.form)}. {hint}"
        )


def _is_login_url(url: ParsedUrl) -> bool:
    return _LOGIN_URL.search(url.origin.name + url.path) is not None


def _parse_page(page: Page) -> tuple[str, LexborHTMLParser]:
    """Return the character encoding and the tree of `page`. The tree is empty if `page` is not HTML."""
    media_type = page.content_type.partition(";")[0].lower()
    body = page.body if not media_type or "html" in media_type else b""
    encoding, text = html_to_unicode(page.content_type, body, url=page.url)
    return encoding, parse_html(text.encode(), FetchError)


def _format_visible_inputs(tree: LexborHTMLParser) -> str:
    return ", ".join(sorted(_get_control_names(tree.css("input[name]:not([type=hidden i])")))[:12])


def _get_control_names(controls: list[LexborNode]) -> set[str]:
    return {control.attributes["name"] or "" for control in controls}


def _is_in_table(form: LexborNode) -> bool:
    return form.parent is not None and form.parent.tag in ("table", "tbody", "tr")


def _get_control_value(control: LexborNode, input_type: str) -> str:
    if control.tag == "textarea":
        return control.text()
    if control.tag == "select":
        option = control.css_first("option[selected]") or control.css_first("option")
        return "" if option is None else option.attributes.get("value", option.text(strip=True)) or ""
    return control.attributes.get("value", "on" if input_type in ("checkbox", "radio") else "") or ""
