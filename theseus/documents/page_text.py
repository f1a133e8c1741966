"""Extract the visible text of a document in any format."""

from theseus.documents.document import Document
lazy from theseus.documents.feeds import extract_feed_text


def extract_visible_text(document: Document) -> str:
    """Return the text of `document`, one line per block. Plain text and CSV are returned unchanged."""
    if document.format in ("text", "csv"):
        return document.text
    with document.lock:
        if document.is_feed:
            return extract_feed_text(document)
        return document.get_tree(document.format).extract_text()
