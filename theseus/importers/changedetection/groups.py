"""The settings that a watch takes from its groups, which a backup calls tags."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from theseus.importers.agent_builder import AgentBuilder

type Settings = Mapping[str, Any]

_MODE_SUFFIX = "_group_mode"
_NOTIFICATION_MODES = ("off", "fallback", "add", "replace")
# For each setting with a group mode, the keys that are copied from the group.
_COPIED_KEYS = {
    "proxy": ("proxy",),
    "fetch_backend": ("fetch_backend",),
    "processor": ("processor",),
    "time_between_check": ("time_between_check", "time_schedule_limit"),
}


def matches_url_patterns(url: str, patterns: Any) -> bool:
    """Return whether `url` matches one of the comma-separated `patterns`: wildcards or substrings."""
    url = url.lower()
    return any(
        fnmatchcase(url, pattern) if re.search(r"[*?[]", pattern) else pattern in url
        for pattern in map(str.strip, [str(patterns).lower(), *re.split("[,\n]", str(patterns).lower())])
        if pattern
    )


def apply_group_settings(
    watch: Settings, groups: Sequence[Settings], builder: AgentBuilder
) -> dict[str, Any]:
    """Return `watch` with the settings that `groups` decide. An unknown mode or a conflict pauses the agent.

    The precedence is: a group in mode "replace", the watch's own value, a group in mode "fallback".
    """
    _report_unknown_modes(groups, builder)
    merged = dict(watch)
    for name, keys in _COPIED_KEYS.items():
        candidates = [group for group in groups if _has_group_value(group, name)]
        deciding_groups = [group for group in candidates if group.get(name + _MODE_SUFFIX) == "replace"]
        if not (deciding_groups or _has_own_value(watch, name)):
            deciding_groups = [group for group in candidates if group.get(name + _MODE_SUFFIX) == "fallback"]
        if not deciding_groups:
            continue
        first_values, *other_values = ({key: group.get(key) for key in keys} for group in deciding_groups)
        if any(values != first_values for values in other_values):
            problem = "the watch's groups set different values, and the first one is used."
            builder.add_note(f"tag.{name}", problem, is_required=True)
        merged |= first_values
        if name == "time_between_check":
            merged |= {"time_between_check_use_default": False, "minutes_between_check": None}
    return merged


def _has_group_value(group: Settings, name: str) -> bool:
    if name != "time_between_check":
        return group.get(name) not in (None, "", "system")
    limit = group.get("time_schedule_limit")
    return _has_interval(group) or (isinstance(limit, dict) and bool(limit.get("enabled")))


def _has_own_value(watch: Settings, name: str) -> bool:
    if name == "time_between_check":
        return not watch.get("time_between_check_use_default", not _has_interval(watch))
    return watch.get(name) not in (None, "", "system", "text_json_diff")


def _has_interval(settings: Settings) -> bool:
    parts = settings.get("time_between_check")
    return isinstance(parts, dict) and any(parts.values())


def _report_unknown_modes(groups: Sequence[Settings], builder: AgentBuilder) -> None:
    for group in groups:
        for key, mode in group.items():
            name = key.removesuffix(_MODE_SUFFIX)
            if name == key or mode in (None, "", "off"):
                continue
            is_known = (
                mode in _NOTIFICATION_MODES
                if name == "notification"
                else name in _COPIED_KEYS and mode in ("fallback", "replace")
            )
            if not is_known:
                builder.add_note(f"tag.{key}", "this group mode is not supported.", is_required=True)
