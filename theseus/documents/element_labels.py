"""Describe what an element shows a reader apart from its text nodes."""

from collections.abc import Iterable, Mapping

from selectolax.lexbor import LexborNode

from theseus.documents.text import make_word_set, normalize_whitespace

HEADING_TAGS = make_word_set("h1 h2 h3 h4 h5 h6")
LABELLED_TAGS = make_word_set(
    "area button details fieldset img input meter ol optgroup option progress select textarea"
)
_ARIA_STATES = {
    "aria-checked": "checked", "aria-pressed": "checked", "aria-selected": "selected",
    "aria-disabled": "disabled",
}  # fmt: skip
_ARIA_SELECTOR = ", ".join(
    [*(f"[{name}=true]" for name in _ARIA_STATES), "[aria-label], [title], [role], li[value]"]
)
_ICON_TAGS = make_word_set("a button i span svg")
_BUTTON_TYPES = make_word_set("submit button reset")
_BOOLEAN_STATES = {"selected": "selected", "disabled": "disabled", "open": "expanded", "reversed": "reversed"}
_STATE_ATTRIBUTES = frozenset([*_BOOLEAN_STATES, *_ARIA_STATES])

ROLES = make_word_set("heading listitem row")
"""The ARIA roles that affect the structure of the text."""


def find_annotated_ids(roots: Iterable[object]) -> set[int]:
    """Return the `mem_id` of the elements that may have a label or role although their tag implies none."""
    return {
        node.mem_id for root in roots if isinstance(root, LexborNode) for node in root.css(_ARIA_SELECTOR)
    }


def describe_element(node: LexborNode, tag: str) -> str:
    """Return labels such as "[image: A map] [disabled]" for `node`, or "" if it has none."""
    attributes = node.attributes
    content = _describe_content(node, tag, attributes)
    if _STATE_ATTRIBUTES.isdisjoint(attributes):
        return content and f"[{normalize_whitespace(content)}]"
    labels = [content]
    if tag in LABELLED_TAGS:
        labels += [label for name, label in _BOOLEAN_STATES.items() if name in attributes]
    labels += [label for name, label in _ARIA_STATES.items() if attributes.get(name) == "true"]
    return " ".join([f"[{normalize_whitespace(label)}]" for label in dict.fromkeys(labels) if label])


def is_hidden_input(node: LexborNode) -> bool:
    return (node.attrs.get("type") or "").lower() == "hidden"


def _describe_content(node: LexborNode, tag: str, attributes: Mapping[str, str | None]) -> str:
    get = attributes.get
    kind = (get("type") or "").lower() if tag == "input" else tag
    if kind in ("checkbox", "radio"):
        return "checked" if "checked" in attributes else "unchecked"
    if kind in ("img", "area", "image"):
        return _format_label("image", get("alt") or get("aria-label") or get("title"))
    if tag == "input" and kind in _BUTTON_TYPES:
        return _format_label("button", get("value"))
    if tag in ("input", "textarea"):
        return _format_label("input", ", ".join(filter(None, [get("placeholder"), get("value")])))
    if tag in ("progress", "meter"):
        return _format_label(tag, " of ".join(filter(None, [get("value"), get("max")])))
    if tag in ("ol", "li"):
        return _format_label("number", get("start" if tag == "ol" else "value"))
    if tag in ("option", "optgroup"):
        return _format_label("label", get("label"))
    label = get("aria-label") or get("title")
    if label and (get("role") == "img" or (tag in _ICON_TAGS and not _has_text(node))):
        return _format_label("icon", label)
    return ""


def _has_text(node: LexborNode) -> bool:
    """Return whether `node` has a non-blank text node outside scripts, styles and SVG titles."""
    if (first := node.first_child) is not None and (first.text_content or "").strip():
        return True
    return any(
        (child.text_content or "").strip() and child.parent.tag not in ("script", "style", "title")
        for child in node.traverse(include_text=True)
        if child.is_text_node and child.parent is not None
    )


def _format_label(kind: str, text: str | None) -> str:
    return f"{kind}: {text}" if text and not text.isspace() else ""
