"""Translate the triggers of a watch into conditions for `alert_if`."""

import re
from collections.abc import Sequence

from theseus.config.regex import compile_pattern
from theseus.documents.jsonpath import is_jsonpath
from theseus.documents.text import normalize_whitespace
from theseus.errors import InputError
from theseus.importers.agent_builder import AgentBuilder
from theseus.importers.changedetection.text import RuleLists, parse_regex_rule
from theseus.importers.options import OptionReader

_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_TEXT_CONDITIONS = {
    "in": "{} in text",
    "!in": "{} not in text",
    "starts_with": "text starts with {}",
    "ends_with": "text ends with {}",
    "contains_regex": "text matches {}",
    "!contains_regex": "text not matches {}",
    "==": "text == {}",
    "!=": "text != {}",
}
_IN_STOCK_CONDITIONS = {
    "in_stock_only": "in_stock and previous.in_stock is not true",
    "all_changes": "in_stock is not previous.in_stock",
}


def translate_triggers(watch: OptionReader, rules: RuleLists, builder: AgentBuilder) -> None:
    with builder.capture_errors("trigger_text"):
        if conditions := _make_presence_conditions(rules["trigger_text"], ""):
            builder.add_alert_condition(" or ".join(conditions))
    with builder.capture_errors("text_should_not_be_present"):
        if conditions := _make_presence_conditions(rules["text_should_not_be_present"], "not "):
            builder.add_alert_condition(" and ".join(conditions))
    joiner = " and " if watch.pop_text("conditions_match_logic", "ALL") == "ALL" else " or "
    with builder.capture_errors("conditions"):
        if conditions := [
            condition
            for rule in watch.pop_sections("conditions")
            if (condition := _translate_condition(rule))
        ]:
            if any(condition.startswith("(number ") for condition in conditions):
                _add_number_field(builder)
            builder.add_alert_condition(joiner.join(conditions))
    _translate_line_filters(watch, builder)


def translate_price_mode(options: OptionReader, builder: AgentBuilder) -> None:
    builder.settings["records"] = "product"
    stock_condition = _IN_STOCK_CONDITIONS.get(options.pop_text("in_stock_processing", "in_stock_only"))
    percent = options.pop_number("price_change_threshold_percent")
    threshold_condition = f"abs(price - previous.price) > previous.price * {percent:g} / 100"
    price_condition = options.pop_bool("follow_price_changes", True) and (
        threshold_condition if percent else "price != previous.price"
    )
    builder.add_alert_condition(
        " or ".join(condition for condition in (stock_condition, price_condition) if condition) or "false"
    )
    min_price, max_price = options.pop_number("price_change_min"), options.pop_number("price_change_max")
    if range_conditions := [f"price < {min_price}"] * bool(min_price) + [f"price > {max_price}"] * bool(
        max_price
    ):
        builder.add_alert_condition(" or ".join([*range_conditions, "price is null"]))
    options.report_remaining()


def _quote_string(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _make_presence_conditions(rules: Sequence[str], negation: str) -> list[str]:
    """Return conditions that test `text` for `rules`. `negation` is "" or "not "."""
    patterns = {rule: parse_regex_rule(rule) for rule in rules}
    texts = [
        _quote_string(normalize_whitespace(rule)) for rule, pattern in patterns.items() if pattern is None
    ]
    operand = texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"
    # changedetection.io matches a pattern against each line.
    line_patterns = [
        pattern.replace("(?", "(?m", 1) if re.search(r"[$^]", pattern) else pattern
        for pattern in patterns.values()
        if pattern
    ]
    conditions = [f"text {negation}matches {_quote_string(pattern)}" for pattern in line_patterns]
    return [f"text {negation}contains {operand}"] * bool(texts) + conditions


def _translate_condition(rule: OptionReader) -> str | None:
    """Return the condition for `rule`, or None if it is incomplete. Raises InputError if unsupported."""
    field, operator, value = rule.pop_text("field"), rule.pop_text("operator"), rule.pop_text("value")
    if not (field and operator and value) or "None" in (field, operator):
        return None
    number = value.strip() if re.fullmatch(r"\s*-?[0-9]{1,15}(\.[0-9]{1,15})?\s*", value) else None
    if field == "page_filtered_text" and operator in _TEXT_CONDITIONS:
        if operator.endswith("regex"):
            compile_pattern(value := f"(?i){value}")
        return _TEXT_CONDITIONS[operator].format(_quote_string(value))
    if field == "page_filtered_text" and operator in ("length_min", "length_max") and number:
        return f"len(text) {'>=' if operator == 'length_min' else '<='} {number}"
    if field == "word_count" and operator in _COMPARISONS and number:
        return f"words(text) {operator} {number}"
    if field == "extracted_number" and operator in _COMPARISONS and number:
        # An unreadable number raises an alert, because a missed change is worse.
        return f"(number is null or number {operator} {number})"
    raise InputError(f'"{field} {operator}" is not supported, so all conditions are omitted')


def _add_number_field(builder: AgentBuilder) -> None:
    settings = builder.settings
    if "select" not in settings or settings.keys() & {"filters", "ignore"}:
        raise InputError("extracted_number needs a separate field, such as {select: .price, type: price}")
    select = settings.pop("select")
    text = {"select": select, "type": "text"} if is_jsonpath(select) else select
    settings["fields"] = {"text": text, "number": {"select": select, "type": "price"}}
    builder.add_note(
        "conditions", "the number is read from the selector's first match, and only that is watched."
    )


def _translate_line_filters(watch: OptionReader, builder: AgentBuilder) -> None:
    added, removed, replaced = (
        watch.pop_bool(f"filter_text_{kind}", True) for kind in ("added", "removed", "replaced")
    )
    if watch.pop_bool("check_unique_lines"):
        builder.alert_on_added_lines()
        builder.add_note(
            "check_unique_lines", "lines are compared with the last version, not with all history."
        )
    elif added and not removed:
        builder.alert_on_added_lines()
    elif removed and not added:
        builder.alert_on_removed_lines()
    if (added or removed) != replaced:
        builder.add_note("filter_text_replaced", "a replaced line counts as one removed and one added.")
