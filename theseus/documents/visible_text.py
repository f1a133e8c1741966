"""Extract the visible text of HTML elements, separating blocks and skipping scripts and styles."""

import re
from collections.abc import Container

from selectolax.lexbor import LexborNode

from theseus.documents.html_parser import parse_html
from theseus.documents.limits import DocumentError
from theseus.documents.text import make_word_set, normalize_lines, normalize_whitespace

BLOCK_TAGS = make_word_set(
    "address article aside blockquote body br caption center dd details dialog div dl dt fieldset "
    "figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li main menu nav ol optgroup "
    "option p pre section summary table tbody textarea tfoot thead tr ul"
)
INVISIBLE_TAGS = make_word_set("-comment head iframe noembed noframes noscript script style template title")
STRIKETHROUGH_TAGS = frozenset({"del", "s", "strike"})
# The parser removes NUL from text, so it is safe as a line break marker.
LINE_BREAK = "\0"
SEPARATORS = dict.fromkeys(BLOCK_TAGS, LINE_BREAK) | dict.fromkeys(("td", "th", "button", "select"), " ")
_CENTS = re.compile(r"\d\d(?![\d.,%])")
_INTEGER_PART = re.compile(r"(?<![\d.,])\d+(?:[.,]\d{3})*$")


def _collect_fragments(
    root: LexborNode, ignored_ids: Container[int] = (), skipped_tags: Container[str] = INVISIBLE_TAGS
) -> list[str]:
    """Return the texts under `root`, with separators around blocks. Iterative, because pages nest deeply."""
    fragments: list[str] = []
    stack: list[tuple[LexborNode, str, bool]] = []
    node, is_preformatted = root.first_child, root.tag == "pre"
    while True:
        while node is not None:
            tag = node.tag or ""
            if tag == "-text":
                text = node.text_content or ""
                fragments.append(text.replace("\n", LINE_BREAK) if is_preformatted else text)
            elif tag not in skipped_tags:
                if separator := SEPARATORS.get(tag, ""):
                    fragments.append(separator)
                if (child := node.first_child) is not None and not (
                    ignored_ids and node.mem_id in ignored_ids
                ):
                    stack.append((node, separator, is_preformatted))
                    node, is_preformatted = child, is_preformatted or tag == "pre"
                    continue
            node = node.next
        if not stack:
            return fragments
        parent, separator, is_preformatted = stack.pop()
        if separator:
            fragments.append(separator)
        node = parent.next


def extract_block_text(node: LexborNode, ignored_ids: Container[int] = ()) -> str:
    """Return the text of `node`, one line per block, skipping elements whose `mem_id` is in `ignored_ids`."""
    return normalize_lines("".join(_collect_fragments(node, ignored_ids)).split(LINE_BREAK))


def extract_inline_text(node: LexborNode) -> str:
    """Return the text of `node` on one line."""
    child = node.first_child
    if child is not None and child.next is None and (text := child.text_content) is not None:
        return " ".join(text.split())
    return normalize_whitespace("".join(_collect_fragments(node)).replace(LINE_BREAK, " "))


def extract_price_text(node: LexborNode) -> str:
    """Return the text of `node` on one line, without strikethrough text unless that is all it has.

    A decimal mark is inserted before cents in a separate element, as in 19<sup>99</sup>.
    """
    fragments = _collect_fragments(node, skipped_tags=INVISIBLE_TAGS | STRIKETHROUGH_TAGS)
    for index in range(1, len(fragments)):
        if _CENTS.match(fragments[index]) and (
            integer_part := _INTEGER_PART.search(fragments[index - 1][-24:])
        ):
            fragments[index] = ("," if "." in integer_part[0] else ".") + fragments[index]
        elif fragments[index][:1].isdecimal() and fragments[index - 1][-1:].isdecimal():
            fragments[index] = " " + fragments[index]
    return normalize_whitespace("".join(fragments).replace(LINE_BREAK, " ")) or extract_inline_text(node)


def extract_direct_texts(node: LexborNode) -> list[str]:
    """Return the direct text of `node`, split at child elements.

    Comments do not split it, because frameworks insert them inside words.
    """
    fragments = [
        LINE_BREAK if child.is_element_node else child.text_content or ""
        for child in node.iter(include_text=True)
    ]
    return [
        text for fragment in "".join(fragments).split(LINE_BREAK) if (text := normalize_whitespace(fragment))
    ]


def extract_fragment_text(markup: str) -> str:
    """Return the text of the HTML fragment `markup`, such as a feed entry's summary, on one line."""
    if "<" not in markup and "&" not in markup:
        return normalize_whitespace(markup)
    body = parse_html(markup.encode(), DocumentError).body
    return extract_inline_text(body) if body else ""
