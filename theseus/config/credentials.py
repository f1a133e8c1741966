"""Recognition of credentials that are written literally in a URL or in a request's settings."""

import re
from base64 import b64decode
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

MIN_MASKED_LENGTH = 6
"""A shorter value occurs in ordinary text by chance, so it is masked only in the position of a credential."""

NameKind = Literal["password", "token", "ambiguous", "other"]
"""`password` always names a credential, `token` usually, and `ambiguous` only if the value looks random."""

_NAME_PATTERNS: dict[NameKind, re.Pattern[str]] = {
    "other": re.compile(r"(page|next|continuation|cursor|sort|order) (token|key)$"),
    "password": re.compile(
        r"passw|passphrase|passcode|kennwort|contrase|\bsenha|de passe|authorization$|\b(pwd?|jwt)$"
        r"|(secret|credentials?)$|(api|access|auth|app|secret|private|subscription|licen[cs]e) ?(key|token)$"
    ),
    "token": re.compile(r"token$|\b(pass|pin|pin ?code|otp|bearer|signature)$"),
    "ambiguous": re.compile(r"key$|\b(auth|sig|sid|app ?id|access ?code)$|sess(ion)?( ?id)?$"),
}
_CHOSEN_SECRET_NAME = re.compile(r"pass|pw|kennwort|contrase|senha", re.IGNORECASE)
_CHARACTER_RUN = re.compile(r"[a-z]+|[A-Z][a-z]+|[A-Z]+|\d+")
_FLAG_VALUES = frozenset({"", "0", "1", "true", "false", "yes", "no", "on", "off", "none", "null"})
_LITERAL_PASSWORD = re.compile(r"(://[^/?#:@\s]*):(?!\$\{\w+\}@)([^/?#\s]*)@")
_USER_NAME = re.compile(r"(?<=://)[^/?#:@\s]+(?=(?::\$\{\w+\})?@)")
_PARAMETER = re.compile(r"""(?<=[?&;#])([\w.%\[\]-]{1,80})=([^&#?\s"<>]+)(?![^&#\s"<>])""")
_TEMPLATE_FIELD = re.compile(r"\{[\w.]+\}")


class Credential(NamedTuple):
    value: str
    """As written, so percent-encoded if it is part of a URL."""
    parameter: str
    is_distinctive: bool
    """Whether every occurrence of `value` in a page can be taken for the credential."""


def get_reference_name(value: str, *, is_short: bool) -> str:
    """Return the variable name that stands for the literal `value`.

    A short name has 8 bits of hash, too few to confirm a guess of `value`. A long name is unique.
    """
    digest = blake2b(value.encode(errors="replace"), digest_size=6).hexdigest()
    return "HIDDEN_" + (digest[:2] if is_short else digest)


def assign_reference_names(literals: Collection[Credential]) -> dict[str, str]:
    """Return a distinct name for the value of each of `literals`. Short names that collide are numbered."""
    guessable_values = {value for value, parameter, _ in literals if _is_guessable(parameter, value)}
    names, counts = {}, Counter[str]()
    for value in sorted({literal.value for literal in literals}):
        name = get_reference_name(value, is_short=value in guessable_values)
        counts[name] += 1
        names[value] = name if counts[name] == 1 else f"{name}_{counts[name]}"
    return names


def _format_reference(parameter: str, value: str, *, is_unique: bool) -> str:
    return "${" + get_reference_name(value, is_short=not is_unique and _is_guessable(parameter, value)) + "}"


def _is_guessable(parameter: str, value: str) -> bool:
    """Return whether a person may have chosen the secret `value`, as opposed to a generator of keys."""
    if _CHOSEN_SECRET_NAME.search(parameter):
        return True
    is_generated = len(value) >= 16 and len(_CHARACTER_RUN.findall(value)) >= 8
    return classify_name(parameter) == "password" and not is_generated


@lru_cache(maxsize=1024)
def classify_name(name: str) -> NameKind:
    """Classify the name of a parameter, header, cookie, form field or variable, such as `X-Api-Key`."""
    words = " ".join(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", unquote(name[:200])).lower()))
    return next((kind for kind, pattern in _NAME_PATTERNS.items() if pattern.search(words)), "other")


def strip_url_passwords(text: str) -> str:
    """Remove literal passwords from the URLs in `text`. A password written as `${NAME}` is kept."""
    return _LITERAL_PASSWORD.sub(r"\1@", text) if "@" in text else text


def redact_url_credentials(text: str, *, mark_passwords: bool = False, is_unique: bool = False) -> str:
    """Replace the literal credentials of the URLs in `text` with references. Idempotent.

    A password is removed, so that renewing it keeps the URL's history, unless `mark_passwords` is true.
    With `is_unique`, every reference has a long name.
    """

    def redact_password(match: re.Match[str]) -> str:
        if not mark_passwords:
            return f"{match[1]}@"
        return f"{match[1]}:{_format_reference('password', match[2], is_unique=is_unique)}@"

    def redact_value(name: str, value: str, kind: NameKind) -> str:
        is_credential = _classify_value(name, value, kind)
        return _format_reference(name, value, is_unique=is_unique) if is_credential else value

    if "@" in text:
        text = _LITERAL_PASSWORD.sub(redact_password, text)
        text = _USER_NAME.sub(lambda match: redact_value("user", match[0], "ambiguous"), text)
    if "=" not in text:
        return text
    return _PARAMETER.sub(
        lambda match: f"{match[1]}={redact_value(match[1], match[2], classify_name(match[1]))}", text
    )


def find_url_credentials(url: str) -> Iterator[Credential]:
    if "@" in url:
        for match in _LITERAL_PASSWORD.finditer(url):
            yield from _classify_value("password", match[2], "password")
        for user_name in _USER_NAME.findall(strip_url_passwords(url)):
            yield from _classify_value("user", user_name, "ambiguous")
    for name, value in _PARAMETER.findall(url) if "=" in url else ():
        yield from _classify_value(name, value, classify_name(name))


def find_credentials(data: Any, name: str = "") -> Iterator[Credential]:
    """Yield the credentials in the JSON `data` of the setting `name`, by their keys and inside its URLs."""
    if isinstance(data, Mapping):
        for key, item in data.items():
            if name in ("headers", "cookies") and isinstance(item, str | int):
                yield from _find_header_credentials(str(key), str(item), is_cookie=name == "cookies")
            else:
                yield from find_credentials(item, str(key))
    elif isinstance(data, list | tuple):
        for item in data:
            yield from find_credentials(item, name)
    elif isinstance(data, str) and ("://" in data or "?" in data) and classify_name(name) != "password":
        yield from find_url_credentials(data)
    elif isinstance(data, str | int):
        yield from _classify_value(name, str(data), classify_name(name))


def _find_header_credentials(name: str, value: str, *, is_cookie: bool) -> Iterator[Credential]:
    kind = classify_name(name)
    if not is_cookie and name.lower() == "cookie":
        for cookie in value.split(";"):
            cookie_name, _, cookie_value = cookie.strip().partition("=")
            yield from _find_header_credentials(cookie_name, cookie_value, is_cookie=True)
    elif name.lower().endswith("authorization"):
        scheme, _, token = value.strip().rpartition(" ")
        is_basic = scheme.lower() == "basic"
        yield from _classify_value("password" if is_basic else "access_token", token, "password")
        if is_basic:
            with suppress(ValueError):
                password = b64decode(token).decode().partition(":")[2]
                yield from _classify_value("password", password, "password")
    elif kind != "other":
        yield from _classify_value(name, value, "token" if kind == "ambiguous" else kind)
    elif is_cookie and len(value) >= 16:
        # Sites give their session cookies arbitrary names.
        yield from _classify_value(name, value, "ambiguous")
    else:
        yield from find_url_credentials(value)


def _classify_value(name: str, value: str, kind: NameKind) -> list[Credential]:
    """Return the credential that `value` is, or an empty list."""
    if kind == "other" or value.lower() in _FLAG_VALUES or _TEMPLATE_FIELD.search(value):
        return []
    if kind == "ambiguous":
        return [Credential(value, name, True)] if _looks_random(value) else []
    # `token=ethereum` and `pin=110001` may be what the page is about.
    is_ordinary = kind == "token" and len(value) < 10 and (value.isalpha() or value.isdigit())
    return [Credential(value, name, len(value) >= MIN_MASKED_LENGTH and not is_ordinary)]


def _looks_random(value: str) -> bool:
    """False for ordinary identifiers, such as `price`, `2027-2028`, `address1` and `PROJ-1234`."""
    if len(value) >= 16:
        return " " not in value and "@" not in unquote(value)
    is_mixed = re.search(r"\d", value) and re.search("[A-Za-z]", value)
    return len(value) >= 8 and bool(is_mixed) and not re.fullmatch(r"[A-Z]+-\d+|[A-Za-z._]+\d{1,2}", value)
