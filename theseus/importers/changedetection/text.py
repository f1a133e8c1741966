"""Translate the selectors and text filters of a watch."""

import re
from collections.abc import Mapping, Sequence

from theseus.config.regex import compile_pattern
from theseus.documents.jsonpath import is_jsonpath
from theseus.errors import InputError
from theseus.importers import selectors
from theseus.importers.agent_builder import AgentBuilder
from theseus.importers.options import OptionReader

RuleLists = Mapping[str, list[str]]
"""A watch's list settings by key, each including the entries of its tags and the global ones."""

_REGEX_RULE_PATTERN = re.compile(r"/(.*)/([a-zA-Z]*)", re.S)


def parse_regex_rule(rule: str) -> str | None:
    """Return the pattern of a `rule` of the form /pattern/flags, or None if it is plain text.

    Without flags the pattern ignores case. Raises InputError if it is invalid.
    """
    if not (match := _REGEX_RULE_PATTERN.fullmatch(rule.strip())):
        return None
    compile_pattern(pattern := f"(?{match[2].lower() or 'i'}){match[1]}")
    return pattern


def translate_text(
    watch: OptionReader, rules: RuleLists, builder: AgentBuilder, *, is_source: bool, is_html: bool
) -> None:
    _translate_selectors(rules, builder, is_source, is_html)
    for rule in rules["ignore_text"]:
        with builder.capture_errors("ignore_text"):
            builder.add_filter(
                _make_ignore_filter(parse_regex_rule(rule) or _make_caseless_pattern([rule.strip()]))
            )
    if substrings := rules["extract_lines_containing"]:
        builder.add_filter({"keep": _make_caseless_pattern(substrings)})
    if extract_rules := rules["extract_text"]:
        with builder.capture_errors("extract_text", is_required=True):
            builder.add_filter(
                _make_extract_filter(
                    [parse_regex_rule(rule) or _make_caseless_pattern([rule]) for rule in extract_rules]
                )
            )
    if watch.pop_bool("remove_duplicate_lines"):
        builder.add_filter("unique")
    if watch.pop_bool("sort_text_alphabetically"):
        builder.add_filter("sort")


def translate_price_filters(rules: RuleLists, builder: AgentBuilder) -> None:
    """Set the field `price` from the filters of a watch in price mode, if they point at the price."""
    for key in ("extract_text", "extract_lines_containing"):
        if rules[key]:
            problem = (
                'the price is not taken from this filter. Give the field "price" a select and a pattern.'
            )
            builder.add_note(key, problem, is_required=True)
    if not rules["include_filters"]:
        return
    with builder.capture_errors("include_filters", is_required=True):
        parts = [_translate_selector(rule, is_source=False) for rule in rules["include_filters"]]
        if any(map(is_jsonpath, parts)):
            raise InputError('"records: product" reads only HTML. Use fields with this JSONPath instead')
        builder.settings["fields"] = {
            "price": {"select": selectors.combine_selectors(parts), "type": "price"}
        }
    if rules["subtractive_selectors"]:
        builder.add_note("subtractive_selectors", "no element is removed before the price is read.")


def _translate_selectors(rules: RuleLists, builder: AgentBuilder, is_source: bool, is_html: bool) -> None:
    select, ignore = "", []
    with builder.capture_errors("include_filters", is_required=True):
        parts = [_translate_selector(rule, is_source) for rule in rules["include_filters"]]
        if any(map(is_jsonpath, parts)) and len(parts) > 1:
            raise InputError("only one JSONPath is supported. Use records and fields for several")
        if any(map(is_jsonpath, parts)) and is_html:
            builder.add_note(
                "include_filters", 'JSON inside a page is not read. For a price, use "records: product".'
            )
        select = selectors.combine_selectors(parts)
    for rule in rules["subtractive_selectors"]:
        with builder.capture_errors("subtractive_selectors"):
            selector = _translate_selector(rule, is_source)
            # changedetection.io cannot remove parts of JSON, so such selectors had no effect.
            if not (is_jsonpath(select) or is_jsonpath(selector)):
                ignore.append(selector)
    if not is_source:
        builder.set_if_nonempty("select", select)
        builder.set_if_nonempty("ignore", ignore)
        return
    builder.settings["format"] = "text"
    if select or ignore:
        with builder.capture_errors("include_filters", is_required=True):
            builder.add_filter({"select": select or "html"} | ({"ignore": ignore} if ignore else {}))


def _translate_selector(rule: str, is_source: bool) -> str:
    kind, _, query = rule.strip().partition(":")
    if kind == "json":
        return selectors.parse_jsonpath(query)
    if kind in ("jq", "jqraw"):
        return selectors.convert_jq_to_jsonpath(query)
    if kind in ("xpath", "xpath1") or kind.startswith("/"):
        selector = selectors.parse_xpath(rule if kind.startswith("/") else query)
    else:
        selector = selectors.parse_css(re.sub(r":-soup-contains\(", ":contains(", rule))
    return selector if is_source else selectors.allow_implied_tbody(selector)


def _make_caseless_pattern(texts: Sequence[str]) -> str:
    # changedetection.io separates columns with runs of spaces.
    return "(?i)" + "|".join(
        re.sub(r"\s{2,}|[^\S ]", r"\\s+", selectors.escape_regex(text)) for text in texts
    )


def _scope_flags(pattern: str) -> str:
    """Rewrite `(?i)x` as `(?i:x)`, which can be embedded in a larger pattern."""
    return pattern.replace(")", ":", 1) + ")"


def _make_ignore_filter(pattern: str) -> dict[str, str]:
    """Return a filter that drops the lines matching `pattern`. With flag s or m, a match may span lines."""
    spans_lines = {"s", "m"} & set(pattern.partition(")")[0])
    return {"substitute": rf"(?m:^).*?{_scope_flags(pattern)}.*\n?"} if spans_lines else {"drop": pattern}


def _make_extract_filter(patterns: Sequence[str]) -> dict[str, str]:
    """Return a filter that keeps each match of `patterns`: its groups if it has any, or else all of it."""
    group_counts = [compile_pattern(pattern).groups for pattern in patterns]
    if len(patterns) == 1:
        step = {"extract": patterns[0]}
    elif not any(group_counts):
        step = {"extract": "|".join(map(_scope_flags, patterns))}
    else:
        # (?| numbers the groups of each branch from 1.
        branches = (
            _scope_flags(pattern) if count else f"({_scope_flags(pattern)})"
            for pattern, count in zip(patterns, group_counts, strict=True)
        )
        step = {"extract": f"(?|{'|'.join(branches)})"}
    replacement = "".join(f"\\{number}" for number in range(1, max(group_counts) + 1))
    return step | ({"with": replacement} if replacement else {})
