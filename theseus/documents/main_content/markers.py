"""What an element's tag, ARIA role, class and id say about its purpose, as a bit mask."""

import re
from functools import lru_cache

from selectolax.lexbor import LexborNode

# Plain integers, because enum.Flag operators would dominate the traversal of a page.
(
    NAV_LANDMARK,
    FOOTER_LANDMARK,
    HEADER_LANDMARK,
    ASIDE_LANDMARK,
    DIALOG_LANDMARK,
    MENU,
    FOOTER,
    HEADER,
    SIDEBAR,
    POPUP,
    CONSENT,
    PROMOTION,
    RELATED,
    SHARING,
    COMMENTS,
    BYLINE,
    MAIN_LANDMARK,
    ARTICLE,
    CONTENT,
    CARD,
    FORM,
    CONTROL,
    TABLE,
    LIST_ITEM,
    HEADING,
    CODE,
    FIGURE,
    HIDDEN,
    NOTICE,
    OFFER,
) = (1 << bit for bit in range(30))
MARKER_COUNT = 30
LANDMARKS = NAV_LANDMARK | FOOTER_LANDMARK | HEADER_LANDMARK | ASIDE_LANDMARK | DIALOG_LANDMARK
BOILERPLATE_MARKERS = MAIN_LANDMARK - 1
"""Every marker that suggests boilerplate: those declared before `MAIN_LANDMARK`."""

_MARKERS_BY_TAG = {
    "nav": NAV_LANDMARK,
    "footer": FOOTER_LANDMARK,
    "header": HEADER_LANDMARK,
    "aside": ASIDE_LANDMARK,
    "dialog": DIALOG_LANDMARK,
    "main": MAIN_LANDMARK,
    "article": ARTICLE,
    "form": FORM,
    "table": TABLE,
    "pre": CODE,
    "figure": FIGURE,
    **dict.fromkeys(("li", "dd", "dt"), LIST_ITEM),
    **dict.fromkeys(("button", "select", "label", "textarea"), CONTROL),
    **dict.fromkeys(("h1", "h2", "h3", "h4", "h5", "h6"), HEADING),
}
_MARKERS_BY_ROLE = {
    **dict.fromkeys(("navigation", "menu", "menubar", "search"), NAV_LANDMARK),
    **dict.fromkeys(("alert", "status"), NOTICE),
    **dict.fromkeys(("dialog", "alertdialog"), DIALOG_LANDMARK),
    "contentinfo": FOOTER_LANDMARK,
    "banner": HEADER_LANDMARK,
    "complementary": ASIDE_LANDMARK,
    "main": MAIN_LANDMARK,
}
_NAME_PATTERNS = {
    MENU: r"\w*nav|nav(?:bar|ig|menu|link|item)\w*|\w*menus?|\w*crumbs?|toc|skip|pagination|pager|toolbar",
    FOOTER: r"\w*footer\w*|foot|colophon|copyright",
    HEADER: r"\w*header|masthead|topbar|logo|banner",
    SIDEBAR: r"\w*sidebar\w*|aside|rail",
    POPUP: r"modal|popup|popover|overlay|drawer|flyout|offcanvas|dropdown|minicart|login|signin",
    CONSENT: r"cookie\w*|consent\w*|gdpr|onetrust|didomi|cybot|usercentrics",
    PROMOTION: r"promo(?:s|tions?|tional|bar)?|ads?|advert\w*|adsbygoogle|sponsor\w*|cta|newsletter\w*"
    r"|subscri(?:be|ption)|signup|optin|upsell|donate|marquee|ticker",
    RELATED: r"related\w*|recommend\w*|similar|popular|trending|recent|prev|previous|next|readmore",
    SHARING: r"share\w*|sharing|social\w*|follow|feedback|helpful",
    COMMENTS: r"comments?|commentlist|respond|disqus",
    BYLINE: r"author\w*|byline|bio|meta|tags|categories",
    CONTENT: r"content|article|entry|post|prose|markdown|story|description|richtext|rte",
    CARD: r"cards?|teaser|tile|carousel|slider|swiper|widget",
    HIDDEN: r"hidden|sr|visuallyhidden",
    NOTICE: r"notices?|alerts?|announce\w*|warning|emergency|outage|incident|maintenance|advisory|urgent",
    OFFER: r"\w*price\w*|pricing|\w*stock|availab\w*|soldout|buybox|offers?|status",
}
_NAME_PATTERN = re.compile("|".join(f"({pattern})" for pattern in _NAME_PATTERNS.values()))
_NAME_MARKERS = (0, *_NAME_PATTERNS)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Names that describe a state, a taxonomy or a style, as in "has-sidebar", "tag-cookies" or "md:hidden".
_MODIFIER = re.compile(r"(?:has|with|without|no|not|is|tag|category|bg|text)[-_]|.*[:\[]")
_INVISIBLE_STYLE = re.compile(r"display:\s*none|visibility:\s*hidden")


def read_markers(node: LexborNode, tag: str) -> int:
    """Return the markers of the element `node`, whose name is `tag`."""
    markers = _MARKERS_BY_TAG.get(tag, 0)
    if "-" in tag:
        markers |= _parse_name(tag)
    for name, value in node.attributes.items():
        if name == "hidden":
            markers |= HIDDEN
        elif not value:
            continue
        elif name in {"class", "id", "itemprop", "data-testid"}:
            markers |= _parse_names(value[:400])
        elif name == "role":
            markers |= _MARKERS_BY_ROLE.get(value, 0)
        elif (name == "aria-hidden" and value == "true") or (
            name == "style" and _INVISIBLE_STYLE.search(value)
        ):
            markers |= HIDDEN
    return markers


@lru_cache(maxsize=4096)
def _parse_names(names: str) -> int:
    markers = 0
    for name in names.split():
        markers |= _parse_name(name)
    return markers


@lru_cache(maxsize=8192)
def _parse_name(name: str) -> int:
    markers = 0
    if not _MODIFIER.match(name):
        for word in _WORD.findall(name):
            markers |= _parse_word(word)
    return markers


@lru_cache(maxsize=8192)
def _parse_word(word: str) -> int:
    match = _NAME_PATTERN.fullmatch(word.lower())
    return _NAME_MARKERS[match.lastindex or 0] if match else 0
