"""Check the `next` setting of a suggestion on the page that it leads to."""

from typing import Any

from msgspec import structs

from theseus.documents.document import Document
from theseus.documents.json import format_json_value
from theseus.documents.limits import DocumentError
from theseus.documents.tree import Record
from theseus.inference.next_link import choose_next_link, resolve_next_link
from theseus.inference.ranking import Suggestion


def find_second_page_url(suggestions: list[Suggestion], document: Document) -> str | None:
    """Return the URL that the `next` setting of `suggestions` leads to from `document`, or None."""
    setting = next(filter(None, (suggestion.settings.get("next") for suggestion in suggestions)), None)
    with document.lock:
        return resolve_next_link(setting, document) if setting else None


def check_second_page(
    suggestions: list[Suggestion], first_page: Document, second_page: Document, second_url: str
) -> list[Suggestion]:
    """Return `suggestions` with a `next` setting that works on `second_page` too, or else without one."""
    with first_page.lock, second_page.lock:
        setting = choose_next_link(first_page, second_page, second_url)

    def check_suggestion(suggestion: Suggestion) -> Suggestion:
        if "next" not in suggestion.settings:
            return suggestion
        if not _has_further_records(suggestion, second_page):
            return remove_next_link(suggestion, "the next page has no further records")
        if setting is None:
            return remove_next_link(suggestion, "the link to the next page leads back from the second page")
        return structs.replace(suggestion, settings=suggestion.settings | {"next": setting})

    return list(map(check_suggestion, suggestions))


def remove_next_link(suggestion: Suggestion, reason: str) -> Suggestion:
    """Return `suggestion` without its `next` setting, and with a note that gives `reason`."""
    settings: dict[str, Any] = {name: value for name, value in suggestion.settings.items() if name != "next"}
    return structs.replace(
        suggestion, settings=settings, notes=[*suggestion.notes, f"Only this page is watched: {reason}."]
    )


def _has_further_records(suggestion: Suggestion, second_page: Document) -> bool:
    def serialize_records(records: list[Record]) -> set[str]:
        return {format_json_value([record.get(name) for name in names or record]) for record in records}

    key = suggestion.settings.get("key", [])
    names = [key] if isinstance(key, str) else key
    try:
        records = suggestion.build_wrapper().read(second_page).records
    except DocumentError:
        return False
    return bool(serialize_records(records) - serialize_records(suggestion.records))
