"""Parse HTML, XML, feeds, JSON, CSV and PDF into records and text."""

from theseus.documents.limits import DocumentError
from theseus.documents.relative_times import mask_relative_times
from theseus.documents.settings import Field, Filter, FilterEntry, Format
lazy from theseus.documents.diff import diff_words
lazy from theseus.documents.document import Document
lazy from theseus.documents.page_text import extract_visible_text
lazy from theseus.documents.wrapper import ParseResult, Wrapper

__all__ = [
    "Document",
    "DocumentError",
    "Field",
    "Filter",
    "FilterEntry",
    "Format",
    "ParseResult",
    "Wrapper",
    "diff_words",
    "extract_visible_text",
    "mask_relative_times",
]
