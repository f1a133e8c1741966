"""Translate a job's filter chain.

urlwatch filters a page's source, as does an agent with `format: text`. A chain is first translated to
that form, filter by filter, and then simplified to `select` and `ignore` if those are equivalent.
"""

import re
from collections.abc import Iterator
from typing import Any

from theseus.documents.jsonpath import is_jsonpath
from theseus.errors import InputError
from theseus.importers import selectors
from theseus.importers.agent_builder import COMMAND_NOT_IMPORTED, AgentBuilder, validate_filter_entry
from theseus.importers.options import OptionReader

FilterStep = str | dict[str, Any]

_FILTERS_BY_DEFAULT_OPTION = {
    "selector": "css",
    "path": "xpath",
    "re": "grep grepi",
    "pattern": "re.sub re.findall",
    "query": "jq",
    "method": "html2text",
    "separator": "sort reverse remove-duplicate-lines remove_repeated",
    "text": "keep_lines_containing delete_lines_containing",
    "chars": "strip",
    "indentation": "format-json pretty-xml jsontoyaml beautify",
    "password": "pdf2text pypdf",
    **{kind: f"element-by-{kind}" for kind in ("id", "class", "style", "tag")},
}
_DEFAULT_OPTION = {
    name: option for option, names in _FILTERS_BY_DEFAULT_OPTION.items() for name in names.split()
}
_ENCODERS = ("sha1sum", "sha256sum", "hexdump", "base64", "ascii85", "jsontoyaml", "csv2text")
"""These filters preserve every difference, so at the end of a chain they can be omitted."""
_VALUE_XPATH_PATTERN = re.compile(r"(?:text\(\)|comment\(\)|@[\w:*-]+)\)?(?:\[[^][]*])*\s*(?:\||$)")

# Intermediate steps, which are not valid in `filters`.
_VISIBLE_TEXT, _PDF = "visible text", "pdf"
_STRIP: FilterStep = {"substitute": r"\A\s+|\s+\Z"}
_INDENT_XML: FilterStep = {"substitute": r">\s*<", "with": r">\n<"}
_TAG_PER_LINE: FilterStep = {"substitute": r"\s*(<[^<>]*>)\s*", "with": r"\n\1\n"}
_WHITESPACE_STEPS = (_STRIP, "trim", _TAG_PER_LINE)


def iter_filters(chain: Any, builder: AgentBuilder, key: str) -> Iterator[tuple[str, OptionReader]]:
    """Yield the name and options of each filter in `chain`: a list, a single filter or a "a:b,c" string."""
    if isinstance(chain, str):
        chain = [dict([item.split(":", 1)]) if ":" in item else item for item in chain.split(",")]
    for item in chain if isinstance(chain, list) else [chain] if chain else []:
        name, value = next(iter(item.items())) if isinstance(item, dict) and item else (str(item), None)
        if not isinstance(value, dict):
            value = {} if value is None else {_DEFAULT_OPTION.get(name, "value"): value}
        yield name.strip(), OptionReader(value, builder, f"{key}.{name}.")


class FilterChainTranslator:
    def __init__(self, builder: AgentBuilder, is_webchanges: bool) -> None:
        self._builder = builder
        self._is_webchanges = is_webchanges
        self._is_xml = False

    def translate_chain(self, chain: Any, key: str) -> None:
        """Set the extraction keys from `chain`, the value of the job setting `key`."""
        filters, steps = list(iter_filters(chain, self._builder, key)), list[FilterStep]()
        while filters and filters[-1][0] in _ENCODERS:
            self._builder.add_note(f"{key}.{filters.pop()[0]}", "alerts show the text before this filter.")
        for name, options in filters:
            with self._builder.capture_errors(f"{key}.{name}", is_required=True):
                steps += self._translate_filter(name, options)
                options.report_remaining()
        if _PDF in steps[1:] or (_PDF in steps and any(map(_is_selection, steps))):
            self._builder.add_note(
                key, "pdf2text must be the first filter, and excludes selectors.", is_required=True
            )
            steps = [_PDF]
        # White space is never a change, so steps that alter only that matter only to later patterns.
        last_content_index = max(
            (index for index, step in enumerate(steps) if not _is_reordering_step(step)), default=-1
        )
        steps = [
            step
            for index, step in enumerate(steps)
            if index < last_content_index or step not in _WHITESPACE_STEPS
        ]
        keys, remaining_steps = self._simplify_steps(steps) or ({"format": "text"}, steps)
        if _VISIBLE_TEXT in remaining_steps or (
            _VISIBLE_TEXT in steps and not all(map(_is_reordering_step, remaining_steps))
        ):
            problem = "line breaks differ from this method's output. Check the patterns with theseus try."
            self._builder.add_note(f"{key}.html2text", problem)
        self._builder.settings |= keys
        self._builder.set_if_nonempty(
            "filters", ["strip_tags" if step == _VISIBLE_TEXT else step for step in remaining_steps]
        )
        # For urlwatch, a selector without a match gives empty text.
        self._builder.set_if_nonempty("allow_empty", "select" in keys)

    def _simplify_steps(self, steps: list[FilterStep]) -> tuple[dict[str, str], list[FilterStep]] | None:
        """Return (agent keys equivalent to the leading `steps`, remaining steps), or None if impossible."""
        if steps[:1] == [_PDF]:
            return {"format": "pdf"}, steps[1:]
        if steps in (["indent_json"], [_INDENT_XML]):
            return {"format": "json" if steps == ["indent_json"] else "xml"}, []
        selection: Any = steps[0] if steps and _is_selection(steps[0]) else {}
        select, rest = selection.get("select", ""), steps[bool(selection) :]
        if is_jsonpath(select):
            return (
                (selection, [])
                if all(_is_reordering_step(step) or step == "indent_json" for step in rest)
                else None
            )
        if self._is_xml or "comment()" in select or _VALUE_XPATH_PATTERN.search(selection.get("ignore", "")):
            return None
        keys = {key: selectors.allow_implied_tbody(selector) for key, selector in selection.items()}
        if _VALUE_XPATH_PATTERN.search(select):
            return (keys, rest) if all(map(_is_reordering_step, rest)) else None
        if rest[:1] == [_VISIBLE_TEXT] and not any(map(_reads_source, rest[1:])):
            return keys, rest[1:]
        # Stripping tags leaves the lines of the source, on which any later filter depends.
        return (keys, []) if rest == ["strip_tags"] else None

    def _translate_filter(self, name: str, options: OptionReader) -> list[FilterStep]:
        """Return the steps for the filter `name`. Raises InputError if it is unsupported."""
        match name:
            case "css" | "xpath":
                return [validate_filter_entry(self._translate_selection(name, options))]
            case "element-by-id" | "element-by-class" | "element-by-style" | "element-by-tag":
                return [
                    validate_filter_entry(
                        {
                            "select": selectors.parse_css(
                                _make_element_selector(name.removeprefix("element-by-"), options)
                            )
                        }
                    )
                ]
            case "jq":
                return [{"select": selectors.convert_jq_to_jsonpath(_pop_required_text(options, "query"))}]
            case "html2text":
                method = options.pop_text("method", "html2text" if self._is_webchanges else "re")
                if method in ("re", "strip_tags"):
                    return ["strip_tags"]
                _report_markdown_differences(
                    method if self._is_webchanges else f"urlwatch {method}", options, self._builder
                )
                return [_VISIBLE_TEXT]
            case "grep" | "keep_lines_containing" | "grepi" | "delete_lines_containing":
                action = "keep" if name in ("grep", "keep_lines_containing") else "drop"
                pattern = selectors.escape_regex(options.pop_text("text")) or _pop_required_text(
                    options, "re"
                )
                return [validate_filter_entry({action: pattern})]
            case "re.sub" | "re.findall":
                step = {
                    "substitute" if name == "re.sub" else "extract": _pop_required_text(options, "pattern")
                }
                return [
                    validate_filter_entry(
                        step | ({"with": replacement} if (replacement := options.pop_text("repl")) else {})
                    )
                ]
            case "sort" | "reverse" | "remove-duplicate-lines" | "remove_repeated":
                actions = [name if name in ("sort", "reverse") else "unique"]
                actions += ["reverse"] * (name == "sort" and options.pop_bool("reverse"))
                if name == "remove_repeated" and options.pop_bool("adjacent", True):
                    self._builder.add_note(
                        "remove_repeated", "all repeated lines are removed, not only adjacent ones."
                    )
                separator = options.pop_text("separator", "\n")
                return [
                    action if separator == "\n" else validate_filter_entry({action: separator})
                    for action in actions
                ]
            case "strip":
                return [_translate_strip(options)]
            case "striplines":
                return ["trim"]
            case "between":
                return [
                    validate_filter_entry(step)
                    for step in _translate_between(options.pop_text("start"), options.pop_text("end"))
                ]
            case "format-json":
                options.pop_value("sort_keys")
                indent = int(options.pop_number("indentation")) if "indentation" in options else 4
                reindent_steps = [{"substitute": r"(?m)(?:^|\G)    ", "with": " " * min(indent, 16)}]
                return ["indent_json", *(reindent_steps if indent != 4 else [])]
            case "pretty-xml" | "format-xml" | "beautify":
                for layout_key in ("indentation", "indent", "absolute_links"):
                    options.pop_value(layout_key)
                return [_TAG_PER_LINE if name == "beautify" else _INDENT_XML]
            case "pdf2text" | "pypdf":
                if options.pop_text("password"):
                    raise InputError("password-protected PDFs are not supported")
                return [_PDF]
            case "ical2text":
                self._builder.add_note("ical2text", "alerts and later patterns see the raw iCalendar lines.")
                return [{"keep": "^(DTSTART|DTEND|SUMMARY)[:;]"}]
            case "absolute_links":
                return []
            case "shellpipe" | "execute":
                raise InputError(COMMAND_NOT_IMPORTED)
        raise InputError(
            f'the filter "{name}" is not supported' + " before other filters" * (name in _ENCODERS)
        )

    def _translate_selection(self, kind: str, options: OptionReader) -> dict[str, Any]:
        parse_selector = selectors.parse_css if kind == "css" else selectors.parse_xpath
        select = parse_selector(_pop_required_text(options, _DEFAULT_OPTION[kind]))
        self._is_xml |= options.pop_text("method") == "xml"
        # Names match without their namespace, and the order of matches is never a change.
        options.pop_value("namespaces")
        options.pop_value("sort")
        skip, max_items = int(options.pop_number("skip")), int(options.pop_number("maxitems"))
        if skip or max_items:
            bounds = [f"position() > {skip}"] * bool(skip) + [f"position() <= {skip + max_items}"] * bool(
                max_items
            )
            select = f"({selectors.to_xpath(select, xml=self._is_xml)})[{' and '.join(bounds)}]"
        exclude = options.pop_text("exclude")
        return {"select": select} | ({"ignore": parse_selector(exclude)} if exclude else {})


def _pop_required_text(options: OptionReader, key: str) -> str:
    if not (value := options.pop_text(key)):
        raise InputError(f'the option "{key}" is required')
    return value


def _make_element_selector(kind: str, options: OptionReader) -> str:
    value = _pop_required_text(options, kind)
    if kind == "tag":
        return value
    if kind == "id" and re.fullmatch(r"[A-Za-z][\w-]*", value):
        return f"#{value}"
    # urlwatch compares the whole attribute, also for a class.
    escaped = re.sub(r'["\\]', r"\\\g<0>", value)
    return f'[{kind}="{escaped}"]'


def _report_markdown_differences(method: str, options: OptionReader, builder: AgentBuilder) -> None:
    if method in ("html2text", "urlwatch pyhtml2text") and not options.pop_bool("ignore_links"):
        builder.add_note("html2text", "the visible text is watched, without link URLs.")
    for layout_key in (
        "body_width",
        "width",
        "pad_tables",
        "unicode_snob",
        "ignore_images",
        "ignore_emphasis",
    ):
        options.pop_value(layout_key)


def _translate_strip(options: OptionReader) -> FilterStep:
    characters, side, is_per_line = (
        options.pop_text("chars"),
        options.pop_text("side"),
        options.pop_bool("splitlines"),
    )
    if not characters:
        return "trim" if is_per_line else _STRIP
    character_class = "[" + re.sub(r"[][\\^-]", r"\\\g<0>", characters) + "]+"
    start, end = ("^", "$") if is_per_line else (r"\A", r"\Z")
    ends = [start + character_class] * (side != "right") + [character_class + end] * (side != "left")
    return validate_filter_entry({"substitute": "(?m)" * is_per_line + "|".join(ends)})


def _translate_between(start: str, end: str) -> Iterator[FilterStep]:
    if start:
        yield {"substitute": rf"\A(?:(?s:.*?)(?m:{start}).*\n?|(?s:.*))"}
    if end:
        yield {"substitute": rf"(?m:^.*?(?:{end}))(?s:.*)"}


def _is_selection(step: FilterStep) -> bool:
    return isinstance(step, dict) and "select" in step


def _reads_source(step: FilterStep) -> bool:
    return _is_selection(step) or step in ("strip_tags", "indent_json", _VISIBLE_TEXT)


def _is_reordering_step(step: FilterStep) -> bool:
    """Return whether `step` changes only the order of lines and their white space."""
    return step in ("sort", "reverse", *_WHITESPACE_STEPS)
