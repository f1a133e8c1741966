"""The choice between text, listing and product."""

import random

import pytest

from benchmarks.page_types import evaluate_pages
from benchmarks.page_types_corpus import list_pages
from tests.inference.sites import ITEMS, render_items
from theseus.documents import Document
from theseus.inference import suggest_settings
from theseus.inference.page_type import PageTypeProbabilities, is_listing_safe, is_product_certain

PROSE = render_items("<p>{t.summary} We may change these terms at any time, and will say so here.</p>")
TABLE = "<table><tr><th>Item<th>Fee" + render_items("<tr><td>{t.title}<td>£{t.price}") + "</table>"
TEASERS = render_items(
    '<div class="teaser"><a href="{t.href}">{t.title}</a><p>{t.summary}</p></div>', ITEMS[:4]
)


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (PROSE + TABLE, "text"),
        (TABLE + PROSE, "text"),
        (PROSE + "<h2>Related</h2>" + TEASERS, "text"),
        (PROSE + '<p>The fee is <b class="price">£10</b></p>', "text"),
        ("<p>Our fees.</p>" + TABLE, "records"),
        ('<p class="price">£45</p><button>Add to basket</button><h2>Related</h2>' + TEASERS, "product"),
    ],
    ids=["table last", "table first", "teasers", "price", "table", "product"],
)
def test_plain_pages(content, kind):
    document = Document(f"<h1>Removals</h1>{content}".encode(), "text/html", "https://site.example/")
    assert suggest_settings(document)[0].kind == kind


@pytest.mark.parametrize(
    ("listing_probability", "coverage", "price_ratio", "expected"),
    [
        (0.99, 0.3, 0, True),
        (0.6, 0.95, 0, True),
        (0.6, 0.6, 0, False),
        (0.6, 0.6, 1, True),
        (0.3, 0.6, 1, False),
    ],
)
def test_uncertain_listing_requires_high_coverage(listing_probability, coverage, price_ratio, expected):
    probabilities = PageTypeProbabilities(1 - listing_probability, listing_probability, 0)
    features = {"text_length": 8000, "list_prices": price_ratio}
    assert is_listing_safe(features, probabilities, coverage, 8000) is expected


@pytest.mark.parametrize(
    ("text_probability", "has_price", "expected"), [(0.05, 1, True), (0.05, 0, False), (0.5, 1, False)]
)
def test_certain_product_requires_price_and_low_text_probability(text_probability, has_price, expected):
    probabilities = PageTypeProbabilities(text_probability, 0, 1 - text_probability)
    features = {
        "product_price": has_price,
        "product_stock": 1,
        "product_declared_price": has_price,
        "buy_buttons": 1,
    }
    assert is_product_certain(features, probabilities) is expected


def test_seeded_slice_of_the_benchmark():
    """Detects features that no longer fit the weights. These pages are in the training set."""
    pages = [page for page in list_pages(held_out=False) if page.path.stat().st_size < 150_000]
    random.Random(0).shuffle(pages)
    page_types = ("text", "listing", "product")
    counts = evaluate_pages(
        [page for name in page_types for page in [page for page in pages if page.page_type == name][:4]]
    )
    assert counts["text", True] == 4
    assert counts["listing", True] + counts["product", True] >= 6
    assert counts["watched_edits"] == counts["edits"] > 0
