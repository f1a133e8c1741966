"""SVG primitives. They use no styles or ids and inherit the text color, so pages can embed them."""

import unicodedata
from collections.abc import Iterable
from html import escape

TEXT_COLOR = "currentColor"
# Mid tones, which are legible on light and dark backgrounds.
OUTCOME_COLORS = {"true": "#3b82d6", "false": "#c47f0a", "error": "#e0483e"}


def render_element(tag: str, content: str = "", /, **attributes: str | float | None) -> str:
    attribute_text = "".join(
        f' {name.replace("_", "-")}="{escape(str(round(value, 2) if isinstance(value, float) else value))}"'
        for name, value in attributes.items()
        if value is not None
    )
    return f"<{tag}{attribute_text}>{content}</{tag}>" if content else f"<{tag}{attribute_text}/>"


def render_label(
    text: str,
    x: float,
    y: float,
    font_size: int = 11,
    color: str = TEXT_COLOR,
    **attributes: str | float | None,
) -> str:
    return render_element("text", _escape_text(text), x=x, y=y, font_size=font_size, fill=color, **attributes)


def render_tooltip(text: str) -> str:
    return render_element("title", _escape_text(text))


def _escape_text(text: str) -> str:
    return escape("".join(character if character.isprintable() else " " for character in text))


def estimate_text_width(text: str, font_size: int = 11) -> float:
    """Return an upper bound for the width of `text`, since the viewer chooses the font."""
    return font_size * sum(
        1.0 if unicodedata.east_asian_width(character) in "WF" or character in "MWmw" else 0.62
        for character in text
    )


def render_translated(parts: Iterable[str], x: float, y: float) -> str:
    return render_element("g", "\n".join(parts), transform=f"translate({x:.1f} {y:.1f})")


def render_document(title: str, parts: Iterable[str], width: float, height: float) -> str:
    width, height = round(width), round(height)
    return render_element(
        "svg",
        "\n".join([render_tooltip(title), *parts]),
        xmlns="http://www.w3.org/2000/svg",
        role="img",
        viewBox=f"0 0 {width} {height}",
        width=width,
        height=height,
        font_family="system-ui, sans-serif",
    )
