"""Validate a wrapper's settings before any page is fetched."""

from collections.abc import Iterator

from theseus.config.conversion import KeyPath, prefix_error_path
from theseus.config.regex import compile_pattern
from theseus.documents.filters import requires_source, validate_filter
from theseus.documents.jsonpath import compile_jsonpath, is_jsonpath
from theseus.documents.pagination import list_next_selectors
from theseus.documents.selectors import has_pseudo_element, is_xpath, validate_markup_selector
from theseus.documents.settings import Field
from theseus.documents.wrapper_settings import WrapperSettings
from theseus.errors import InputError


def validate_wrapper(wrapper: WrapperSettings) -> None:
    """Raise InputError, with the key path of the setting, if a setting of `wrapper` is invalid."""
    for key in ("select", "ignore", "filters"):
        if getattr(wrapper, key) and (wrapper.records or wrapper.field_specs):
            hint = "give the field a pattern" if key == "filters" else "narrow the selectors"
            raise InputError(
                f'"{key}" applies only to text, not to records. Remove it and {hint}.', key_path=(key,)
            )
    if wrapper.encoding is not None:
        _validate_encoding(wrapper.encoding)
    for key_path, selector in _iter_selectors(wrapper):
        with prefix_error_path(*key_path):
            _validate_selector(wrapper, selector, key_path[0])
    for name, spec in wrapper.field_specs.items():
        with prefix_error_path("fields", name):
            _validate_field(spec)
    for index, entry in enumerate(wrapper.filters):
        with prefix_error_path("filters", index):
            validate_filter(entry)
    for index, entry in enumerate(wrapper.filters):
        if requires_source(entry) and wrapper.format != "text":
            message = 'this filter works on the source of a page. Add "format: text".'
            raise InputError(message, key_path=("filters", index))


def _iter_selectors(wrapper: WrapperSettings) -> Iterator[tuple[KeyPath, str]]:
    """Yield the key path and text of every selector in `wrapper`."""
    if wrapper.records is not None and wrapper.records not in ("feed", "product", "csv"):
        yield ("records",), wrapper.records
    if wrapper.select is not None:
        yield ("select",), wrapper.select
    for index, selector in enumerate(wrapper.ignore):
        yield ("ignore", index), selector
    for name, spec in wrapper.field_specs.items():
        is_shorthand = isinstance(wrapper.fields[name], str)
        yield ("fields", name) if is_shorthand else ("fields", name, "select"), spec.select
    for selector in list_next_selectors(wrapper.next) if wrapper.next is not None else ():
        yield ("next",), selector


def _validate_selector(wrapper: WrapperSettings, selector: str, key: str | int) -> None:
    if not selector.strip():
        raise InputError("the selector is empty. Write one such as div.item; quote it if it starts with #.")
    may_be_json = wrapper.records in (None, "feed", "csv")
    if wrapper.expected_format == "json" or (may_be_json and is_jsonpath(selector)):
        if is_xpath(selector) or "::" in selector:
            raise InputError(f'"{selector}" is for HTML, but this is JSON. Write a path such as price.net.')
        compile_jsonpath(selector)
    elif wrapper.expected_format != "csv":
        in_record = key == "fields" and wrapper.records not in (None, "product")
        validate_markup_selector(selector, in_record=in_record)
        if key in ("records", "ignore") and has_pseudo_element(selector):
            raise InputError(f'{key} selects elements. Remove the ::text or ::attr() from "{selector}".')


def _validate_encoding(name: str) -> None:
    try:
        b"a".decode(name, "replace")
    except LookupError, ValueError:
        hint = "Write one such as utf-8, windows-1252 or shift_jis."
        raise InputError(f'"{name}" is not a known text encoding. {hint}', key_path=("encoding",)) from None


def _validate_field(spec: Field) -> None:
    if spec.pattern is not None:
        with prefix_error_path("pattern"):
            compile_pattern(spec.pattern)
    if spec.decimal and spec.type not in ("int", "number", "price"):
        raise InputError(
            f'"decimal" requires the type number, int or price, got {spec.type or "no type"}.',
            key_path=("decimal",),
        )
    if spec.order and spec.type != "date":
        raise InputError(
            f'"order" requires the type date, got {spec.type or "no type"}.', key_path=("order",)
        )
