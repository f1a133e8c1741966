"""Format settings as a readable, editable agent file."""

import io
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, SingleQuotedScalarString

_MAX_INLINE_LENGTH = 60


def format_agent_yaml(settings: Mapping[str, Any], base_yaml: str = "") -> str:
    """Return `settings` as agent file YAML, with each field on one line.

    The settings are merged into `base_yaml`, whose comments and layout are preserved.
    """
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 10_000
    yaml.indent(sequence=4, offset=2)
    merged, output = yaml.load(base_yaml) if base_yaml else CommentedMap(), io.StringIO()
    merged.update(_apply_style(settings, 0))
    yaml.dump(merged, output)
    return output.getvalue()


def _apply_style(value: Any, depth: int, is_list_item: bool = False) -> Any:
    if isinstance(value, str):
        return _quote_string(value, in_flow_mapping=depth > 2)
    styled: Any = value
    if isinstance(value, Mapping):
        styled = CommentedMap(
            (_apply_style(key, depth + 1), _apply_style(item, depth + 1)) for key, item in value.items()
        )
    elif isinstance(value, list):
        styled = CommentedSeq(_apply_style(item, depth + 1, is_list_item=True) for item in value)
    if _is_short_list(value) or (isinstance(value, Mapping) and depth > 1 and not is_list_item):
        styled.fa.set_flow_style()
    return styled


def _quote_string(text: str, in_flow_mapping: bool) -> Any:
    """Mark `text` for quoting if ruamel.yaml would emit it unquoted and it would not round-trip."""
    if not text.isprintable():
        return DoubleQuotedScalarString(text)
    # In flow mappings, YAML parsers disagree about colons and question marks.
    if re.search(r"[#\\]|^[?“‘„]", text) or (in_flow_mapping and re.search("[:?]", text)):
        return SingleQuotedScalarString(text)
    return text


def _is_short_list(value: Any) -> bool:
    if not isinstance(value, list) or any(isinstance(item, Mapping | list) for item in value):
        return False
    return len(", ".join(map(str, value))) <= _MAX_INLINE_LENGTH


def derive_agent_name(url: str) -> str:
    """Return an agent name from the site name in `url` and its last alphabetic path segment."""
    parts = urlsplit(url)
    labels = (parts.hostname or "").removeprefix("www.").split(".")
    site = "" if labels[-1].isdecimal() else max(labels[:-1] or labels, key=len)
    stems = (re.sub(r"\.\w{1,5}$", "", segment) for segment in reversed(unquote(parts.path).split("/")))
    last = next((stem for stem in stems if re.search(r"[^\W\d]{3}", stem) and stem != "index"), "")
    return re.sub(r"[\W_]+", "-", f"{site} {last}").lower()[:48].strip("-") or "page"
