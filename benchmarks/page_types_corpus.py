"""The labelled pages of wcxb-dev, split by host into a development part and a held-out third."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.support.dependencies import get_corpus_directory
from theseus.documents import Document

PAGE_TYPES = {
    "article": "text",
    "documentation": "text",
    "service": "text",
    "forum": "text",
    "listing": "listing",
    "collection": "listing",
    "product": "product",
}
# The real URL is withheld, so that results hold for a page that is served from anywhere.
PAGE_URL = "https://site.example/page"


class LabelledPage(NamedTuple):
    path: Path
    host: str
    corpus_type: str
    snippets: list[str]

    @property
    def page_type(self):
        return PAGE_TYPES[self.corpus_type]

    @property
    def is_held_out(self):
        return hashlib.sha256(self.host.encode()).digest()[0] % 3 == 0

    def load_document(self):
        return Document(self.path.read_bytes(), "text/html; charset=utf-8", PAGE_URL)


def list_product_pages():
    """Return the pages of the corpus `products`, which adds shops in languages other than English."""
    directory = get_corpus_directory("products")
    return [
        LabelledPage(directory / f"{name}.html", urlsplit(labels["url"]).hostname, "product", [])
        for name, labels in json.loads((directory / "ground-truth.json").read_bytes()).items()
    ]


def list_pages(*, held_out):
    """Return the pages of the held-out part, or of the development part."""
    directory = get_corpus_directory("wcxb-dev")
    pages = []
    for path in sorted((directory / "ground-truth").glob("*.json")):
        labels = json.loads(path.read_bytes())
        host = (urlsplit(labels.get("url") or "").hostname or path.stem).removeprefix("www.")
        corpus_type = labels["_internal"]["page_type"]
        pages.append(
            LabelledPage(
                directory / "html" / f"{path.stem}.html",
                host,
                corpus_type["primary"] if isinstance(corpus_type, dict) else corpus_type,
                labels["ground_truth"].get("with") or [],
            )
        )
    return [page for page in pages if page.is_held_out == held_out]
