"""Unstructured documents: plain text and the text of a PDF."""

import threading
from collections.abc import Sequence
from typing import Any

from theseus.documents.isolation import require_isolation
from theseus.documents.limits import MAX_PDF_PAGES, DocumentError
from theseus.documents.settings import Field
from theseus.documents.text import normalize_lines, normalize_whitespace
from theseus.documents.tree import Column
from theseus.errors import MissingExtraError

# PDFium is not thread-safe, even across documents.
_PDFIUM_LOCK = threading.Lock()


class PlainTextTree:
    """A text without structure. The value of a field is the entire text, to which its pattern applies."""

    language = ""

    def __init__(self, text: str, url: str, format_description: str) -> None:
        self.root = text.replace("\0", "")
        self.base_url = url
        self._format_description = format_description

    def find_nodes(self, selector: str) -> list[Any]:
        if selector != ".":
            raise DocumentError(
                f'the page is {self._format_description}, so "{selector}" cannot select from it. '
                "Use filters, or fields that have only a pattern."
            )
        return [self.root]

    def select_columns(
        self, records: list[Any], fields: Sequence[Field], warnings: list[str]
    ) -> list[Column]:
        return [[[normalize_whitespace(text) for text in self.find_nodes(field.select)]] for field in fields]

    def extract_text(self, select: str | None = None, ignore: Sequence[str] = ()) -> str:
        for selector in (select or ".", *ignore):
            self.find_nodes(selector)
        return normalize_lines(self.root.splitlines())


def extract_pdf_text(body: bytes) -> str:
    """Return the text of all pages. Raises DocumentError if the PDF is unreadable or has no text."""
    try:
        import pypdfium2
    except ImportError:
        raise MissingExtraError("pdf") from None

    texts = []
    require_isolation()  # A PDF can be a decompression bomb.
    with _PDFIUM_LOCK:
        try:
            with pypdfium2.PdfDocument(body) as pdf:
                if len(pdf) > MAX_PDF_PAGES:
                    raise DocumentError(f"the PDF has more than {MAX_PDF_PAGES:,} pages, which is the limit.")
                for page in pdf:
                    texts.append(page.get_textpage().get_text_bounded())
                    page.close()
        except pypdfium2.PdfiumError as error:
            raise DocumentError(f"the PDF is truncated, corrupt or password-protected: {error}") from None
    # PDFium marks a hyphen at a line's end with U+0002.
    text = "\n".join(texts).replace("\x02", "")
    if not text.strip():
        raise DocumentError("the PDF contains no text. It may be a scan; OCR is not supported.")
    return text
