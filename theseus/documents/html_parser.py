"""Parse HTML, rejecting the pages for which the parser would need quadratic time or memory."""

import re
from collections import Counter
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from theseus.documents.isolation import require_isolation
from theseus.errors import TheseusError

MAX_HTML_DEPTH = 5_000
MAX_ATTRIBUTES = 5_000
MAX_ADDED_BYTES = 50_000_000
"""The memory that the copies of unclosed formatting elements may take, beyond `_MAX_EXPANSION_RATIO`."""
_MAX_EXPANSION_RATIO = 3
_ELEMENT_BYTES = 200
_TAG = re.compile(rb"</?[a-zA-Z][\w:-]*")
_CHUNK_SIZE = 1 << 15
_SAMPLE_STRIDE = 31
_MAX_SAMPLE_SIZE = 1 << 20
# Void elements, and elements that the next start tag of the same name closes implicitly.
_NON_NESTING_TAGS = frozenset(
    b"area base br col dd dt embed hr img input li link meta option p param source td th tr track wbr".split()
)

_ATTRIBUTE = rb"""[\s/]*+[^\s/>][^\s/>=]*+(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|[^\s>]*+))?+"""
_OVERSIZED_TAG = re.compile(rb"<[a-zA-Z_][^\s/>]*+(?:%s){%d}+" % (_ATTRIBUTE, MAX_ATTRIBUTES + 1))
_TAG_OR_RAW_TEXT = re.compile(
    rb"""<(?:!--.*?(?:-->|\Z)|!\[CDATA\[.*?(?:]]>|\Z)
    |(?:(?=(?P<raw>(?i:script|style|textarea))[\s/>]))?
    [a-zA-Z_][^\s/>]*+(?:%s){0,%d}+(?P<excess>%s)?
    (?(raw)(?:[^<]++|<(?!/(?i:(?P=raw))))*+))"""
    % (_ATTRIBUTE, MAX_ATTRIBUTES, _ATTRIBUTE),
    re.S | re.X,
)

# The repeat is bounded and stops at "<", so that tags inside an unterminated one are not scanned repeatedly.
_TAG_CONTENT = rb"""(?:[^<>"']++|(?<==)"[^"]*+"|(?<==)'[^']*+'|["']){0,64}+"""
# A link with a long start tag, or another formatting element that is not closed directly after its text.
# The lookahead rejects most other tags at a fraction of the cost.
_OPEN_FORMATTING_TAG = re.compile(
    rb"""<(?=[abisuABISU][\s/>]|[bB][iI]|[cCfFnN][oO]|[eE][mM]|[sS][mMtT]|[tT][tT])
    (?:[aA]\s[^>]{1000,}+
    |((?i:b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u))(?=[\s/>])%s(?!>[^<]*+</\1>))"""
    % _TAG_CONTENT,
    re.X,
)


def parse_html(html: bytes, error_type: type[TheseusError]) -> LexborHTMLParser:
    """Parse UTF-8 `html` as a browser does, releasing the GIL. Raises `error_type` if it exceeds a limit.

    The parser cannot be interrupted, so the limits are checked first.
    """
    check_attribute_count(html, error_type)
    tag_count = estimate_tag_count(html)
    if _expands_too_much(html, tag_count):
        raise error_type(
            "the page leaves so many formatting tags unclosed that their copies would exceed "
            f"{MAX_ADDED_BYTES // 10**6} MB, which is the memory limit for them."
        )
    if _is_too_deep(html, tag_count):
        raise error_type(f"the page nests elements more than {MAX_HTML_DEPTH:,} deep, which is the limit.")
    return LexborHTMLParser(html, scripting=True)


def check_attribute_count(markup: bytes, error_type: type[TheseusError]) -> None:
    """Raise `error_type` if a tag of HTML or XML `markup` has more than `MAX_ATTRIBUTES` attributes.

    Scanning every tag would cost more than parsing, so only the tags at regular offsets are tested. One that
    fits between two offsets is too short to matter. The full scan rules out a match in a script or a comment.
    """
    tag_offsets = (
        markup.rfind(b"<", start, start + _CHUNK_SIZE) for start in range(0, len(markup), _CHUNK_SIZE)
    )
    if any(
        _OVERSIZED_TAG.match(markup, offset, offset + _MAX_SAMPLE_SIZE)
        for offset in tag_offsets
        if offset >= 0
    ) and any(match["excess"] for match in _TAG_OR_RAW_TEXT.finditer(markup)):
        raise error_type(f"a tag has more than {MAX_ATTRIBUTES:,} attributes, which is the limit.")


def estimate_tag_count(html: bytes) -> int:
    """Return the number of tags, extrapolated from a sample if `html` is long."""
    return (
        html.count(b"<") if len(html) < _CHUNK_SIZE else html[::_SAMPLE_STRIDE].count(b"<") * _SAMPLE_STRIDE
    )


def iter_ancestor_ids(node: LexborNode | None) -> Iterator[int]:
    """Yield the `mem_id` of `node` and of each of its ancestors."""
    while node is not None:
        yield node.mem_id
        node = node.parent


def _expands_too_much(html: bytes, tag_count: int) -> bool:
    """Return whether the tree of `html` exceeds the size that its markup implies by `MAX_ADDED_BYTES`.

    The parser copies every unclosed formatting element into each later block. If that may be too much,
    growing prefixes are parsed and measured.
    """
    offset = _find_expansion_start(html, tag_count)
    if offset is None:
        return False
    require_isolation()
    step = 32
    while offset < len(html):
        offset, step = offset + step, step * 3 // 2
        prefix = html[:offset]
        if _is_too_deep(prefix, estimate_tag_count(prefix)):
            return False
        serialized = (LexborHTMLParser(prefix, scripting=True).html or "").encode()
        if _estimate_tree_size(serialized) > (
            _MAX_EXPANSION_RATIO * _estimate_tree_size(prefix) + MAX_ADDED_BYTES
        ):
            return True
    return False


def _find_expansion_start(html: bytes, tag_count: int) -> int | None:
    """Return the offset from which the copies of formatting elements may be too large, or None."""
    budget = 4 * MAX_ADDED_BYTES / (tag_count or 1) + 20 * _ELEMENT_BYTES
    if len(html) * _ELEMENT_BYTES / len(b"<b a>") < budget:
        return None
    size, counts = 0, Counter[bytes]()
    for match in _OPEN_FORMATTING_TAG.finditer(html):
        tag = match[0]
        counts[tag] += 1
        tag_size = len(tag) + _ELEMENT_BYTES * len(tag.split())
        # At most one link is open at a time, and at most three identical elements of any other kind.
        if match[1] and counts[tag] <= 3:
            size += tag_size
        if max(size, tag_size) > budget:
            return match.end()
    return None


def _estimate_tree_size(html: bytes) -> int:
    return len(html) + _ELEMENT_BYTES * (html.count(b"<") + html.count(b'="'))


def _is_too_deep(html: bytes, tag_count: int) -> bool:
    """Return whether `html` nests more than `MAX_HTML_DEPTH` deep.

    Unclosed tags are counted first. The count is an overestimate, since `</td>` also closes the elements open
    inside it. When it exceeds the threshold, the prefix scanned so far is parsed to measure the actual depth.
    """
    if len(html) < _CHUNK_SIZE * 2 or tag_count <= MAX_HTML_DEPTH:
        return False
    unclosed_counts: Counter[bytes] = Counter()
    threshold = MAX_HTML_DEPTH
    start = 0
    while start < len(html):
        end = html.find(b"<", start + _CHUNK_SIZE)
        end = len(html) if end < 0 else end
        for tag, count in Counter(_TAG.findall(html, start, end)).items():
            name = tag.lstrip(b"</").lower()
            if name not in _NON_NESTING_TAGS:
                unclosed_counts[name] += -count if tag.startswith(b"</") else count
        unclosed_counts = +unclosed_counts
        if unclosed_counts.total() > threshold:
            if _measure_open_depth(html[:end]) > MAX_HTML_DEPTH:
                return True
            threshold = unclosed_counts.total() * 2
        start = end
    return False


def _measure_open_depth(html: bytes) -> int:
    """Return the depth of the last node of `html`, where the parser would continue."""
    depth, node = 0, LexborHTMLParser(html).root
    while node is not None:
        depth, node = depth + 1, node.last_child
    return depth
