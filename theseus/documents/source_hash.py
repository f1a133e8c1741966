"""Hash the source of a whole HTML page without parsing it, leaving out the parts that are never observed.

The patterns follow the states of the HTML tokenizer. From the first construct that they could read
differently, the rest of the page is hashed unchanged.
"""

import re

from xxhash import xxh3_64

_NAME_END = rb"(?=[\t\n\f\r />])"
# The tokenizer pairs quotes only around a value, so any other quote ends the match.
_VALUE = rb""""[^"]*+"|'[^']*+'|[^\t\n\f\r "'>]++"""
_ATTRIBUTES = rb"""(?:[^"'=>]++|(?<![\s/="'])=(?:%b))*+""" % _VALUE
_RAW_TEXT_TAGS = b"script|style|title|textarea|noscript|iframe|noembed|noframes|xmp"
_OTHER_TAGS = b"input|meta|link|svg|math"
_OBSERVED_RUN = re.compile(
    rb"[^<]*+(?:<(?:/(?!svg|math)[a-z][\w:-]*+>|(?!(?:%b|%b|plaintext)%b)[a-z][\w:-]*+%b%b>|!doctype[^>]*+>"
    rb"|(?=[^a-z/!?]))[^<]*+)*+" % (_RAW_TEXT_TAGS, _OTHER_TAGS, _NAME_END, _NAME_END, _ATTRIBUTES),
    re.I,
)
_SPECIAL_CONSTRUCT = re.compile(
    rb"<!--(?!-?>)(?:[^-]++|-(?!-!?>))*+-->"
    rb"|<(?P<raw>%b)%b%b>(?P<content>(?:[^<]++|<(?!/(?P=raw)))*+)</(?P=raw)>"
    rb"|<(?P<tag>/?(?:%b))%b(?P<attributes>%b)>"
    % (_RAW_TEXT_TAGS, _NAME_END, _ATTRIBUTES, _OTHER_TAGS, _NAME_END, _ATTRIBUTES),
    re.I,
)
_ATTRIBUTE = re.compile(rb"([^\t\n\f\r /=]++)(?:=(%b))?" % _VALUE)
_FOREIGN_DEPTH_CHANGES = {b"svg": 1, b"math": 1, b"/svg": -1, b"/math": -1}


def hash_page_source(html: bytes, encoding: str) -> int:
    """Return a hash of `html` without its comments, scripts, metadata and hidden inputs."""
    digest, position, foreign_depth = xxh3_64(encoding.encode()), 0, 0
    while run := _OBSERVED_RUN.match(html, position):
        match = _SPECIAL_CONSTRUCT.match(html, run.end())
        if match is None or _is_ambiguous(match, is_foreign=foreign_depth > 0):
            break
        name = (match["raw"] or match["tag"] or b"!").lower()
        is_omitted = not foreign_depth and _is_unobserved(name, match)
        # The name stays, because an element affects which style rules its siblings match.
        is_sheet = name == b"link" and b"stylesheet" in (_get_attribute(match, b"rel") or b"")
        digest.update(run[0] + (b"<%b\0%d>" % (name, is_sheet) if is_omitted else match[0]))
        foreign_depth = max(0, foreign_depth + _FOREIGN_DEPTH_CHANGES.get(name, 0))
        position = match.end()
    digest.update(html[position:])
    return digest.intdigest()


def _is_ambiguous(match: re.Match[bytes], *, is_foreign: bool) -> bool:
    """Return whether the element of `match` may not end at its first end tag.

    Inside <svg> and <math> no element holds raw text. In a script, `<!--<script` escapes the next end tag.
    """
    content = match["content"] or b""
    return b"<" in content if is_foreign else b"<!--" in content and b"<script" in content.lower()


def _get_attribute(match: re.Match[bytes], name: bytes) -> bytes | None:
    """Return the value of the attribute `name` of the tag `match`, in lower case and with its quotes."""
    attributes = _ATTRIBUTE.findall(match["attributes"].lower())
    return next((value for attribute, value in attributes if attribute == name), None)


def _is_unobserved(name: bytes, match: re.Match[bytes]) -> bool:
    if name == b"input":
        return _get_attribute(match, b"type") in (b"hidden", b'"hidden"', b"'hidden'")
    if name == b"meta":
        return b"http-equiv" not in match[0].lower()
    return name in (b"!", b"script", b"link", b"title", b"noscript", b"iframe")
