"""Read the JSON export of Distill's watchlist."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from theseus.config.durations import format_duration
from theseus.config.text_file import read_text
from theseus.documents.json import parse_json
from theseus.documents.limits import DocumentError
from theseus.errors import InputError
from theseus.importers import selectors
from theseus.importers.agent_builder import AgentBuilder
from theseus.importers.options import OptionReader
from theseus.importers.request import RequestTranslator

_PAUSED_STATE = 45
_IGNORED_KEYS = re.compile("id|ts.*|content_type|client_id|version|ignoreEmptyText|viewport")


def read_distill(path: Path, global_builder: AgentBuilder) -> Iterator[AgentBuilder]:
    try:
        export = parse_json(read_text(path).encode())
    except DocumentError as error:
        raise InputError(f"{error} Export it again.", file=path) from None
    if not isinstance(export, dict) or not isinstance(export.get("data"), list):
        raise InputError(
            'this JSON is not a Distill export: expected an object with a list "data".', file=path
        )
    for number, values in enumerate(export["data"], 1):
        builder = AgentBuilder(f"monitor {number}", global_builder.secret_collector)
        monitor = OptionReader({"monitor": values}, builder).pop_mapping("monitor")
        builder.identity = [monitor.get("name"), monitor.get("config")]
        _translate_monitor(OptionReader(monitor, builder), builder)
        yield builder


def _translate_monitor(monitor: OptionReader, builder: AgentBuilder) -> None:
    tags = [tag.get("name", "") if isinstance(tag, dict) else tag for tag in monitor.pop_list("tags")]
    builder.set_metadata(monitor.pop_text("name"), list(map(str, tags)))
    if not RequestTranslator(builder).set_url(monitor.pop_text("uri"), "uri"):
        return
    builder.set_if_nonempty("paused", monitor.pop_number("state") == _PAUSED_STATE)
    with builder.capture_errors("config", is_required=True):
        _translate_config(_pop_embedded_json(monitor, "config", builder), builder)
    with builder.capture_errors("schedule"):
        _translate_schedule(_pop_embedded_json(monitor, "schedule", builder), builder)
    monitor.report_unsupported(
        {"actions": "add an Apprise URL to notify.", "rule": 'write conditions as "alert_if".'}
    )
    monitor.report_remaining(_IGNORED_KEYS)


def _pop_embedded_json(monitor: OptionReader, key: str, builder: AgentBuilder) -> OptionReader:
    """Return the section `key` of `monitor`, which Distill may store as a JSON string."""
    value: Any = monitor.pop_value(key)
    try:
        value = parse_json(value.encode()) if value and isinstance(value, str) else value
    except DocumentError as error:
        raise InputError(str(error)) from None
    return OptionReader({key: value}, builder).pop_section(key)


def _translate_config(config: OptionReader, builder: AgentBuilder) -> None:
    selectors_by_key: dict[str, list[str]] = {"includes": [], "excludes": []}
    for selection in config.pop_sections("selections"):
        if selection.pop_bool("dynamic"):
            builder.add_note("config.dynamic", 'if scripts build the watched part, add "browser: true".')
        for frame in selection.pop_sections("frames"):
            if frame.pop_number("index"):
                raise InputError("selectors inside a frame are not supported. Watch the frame's URL instead")
            for key, selector_list in selectors_by_key.items():
                selector_list += [
                    selector
                    for entry in frame.pop_sections(key)
                    for selector in _iter_selectors(entry, builder)
                ]
    builder.set_if_nonempty("select", selectors.combine_selectors(selectors_by_key["includes"]))
    builder.set_if_nonempty("ignore", selectors_by_key["excludes"])
    pattern = config.pop_value("regexp")
    pattern = OptionReader(
        pattern if isinstance(pattern, dict) else {"expr": pattern}, builder, "config.regexp."
    )
    if expression := pattern.pop_text("expr"):
        flags = re.sub("[^ims]", "", pattern.pop_text("flags", "gim"))
        builder.add_filter({"extract": f"(?{flags}){expression}" if flags else expression})
    if config.pop_text("dataAttr", "text") != "text":
        builder.add_note("config.dataAttr", "the text is watched, not the markup.")
    config.report_remaining(_IGNORED_KEYS)


def _iter_selectors(entry: OptionReader, builder: AgentBuilder) -> Iterator[str]:
    kind, expression = entry.pop_text("type"), entry.pop_text("expr")
    if kind not in ("css", "xpath"):
        raise InputError(f'the selector type must be css or xpath, got "{kind}". Write a selector')
    selector = (selectors.parse_css if kind == "css" else selectors.parse_xpath)(expression)
    for field in entry.pop_sections("fields") or [OptionReader({}, builder)]:
        if field.pop_text("type") == "attribute":
            yield selectors.parse_xpath(f"({selectors.to_xpath(selector)})/@{field.pop_text('name')}")
        else:
            yield selector


def _translate_schedule(schedule: OptionReader, builder: AgentBuilder) -> None:
    kind, values = schedule.pop_text("type"), schedule.pop_section("params")
    if kind == "CRON":
        builder.set_if_nonempty("cron", values.pop_text("expr"))
        builder.add_note("schedule", 'the cron line uses the local time zone, unless you set "timezone".')
    elif (
        seconds := values.pop_number("interval") or (values.pop_number("min") + values.pop_number("max")) / 2
    ):
        builder.set_if_nonempty("every", format_duration(seconds))
    elif kind:
        raise InputError(f'the schedule type "{kind}" is not supported. Set "every"')
