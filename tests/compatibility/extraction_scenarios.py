"""Pages of which the release observed less than today's code does. They have a fixture of their own.

After editing `config` or `history`, run generate_fixture.py again.
"""

from dataclasses import dataclass

from tests.compatibility.pages import render_feed, render_page, render_terms

_ROWS = "url: http://site.test/\nrecords: li\nkey: name\nfields: {name: b, price: i}"


@dataclass(frozen=True, kw_only=True)
class ExtractionScenario:
    config: str
    history: list[dict]
    """The site's pages at each check by the release."""
    edited_pages: dict
    """Pages with a change that the release would have seen too."""
    edit_events: list[tuple[str, str]]
    subtle_pages: dict | None = None
    """Pages with a change that only a stored page can reveal."""
    subtle_events: list[tuple[str, str]] | None = None
    needs_stored_page: bool = False
    """The stored records alone cannot tell more observed from changed."""


def _render_rows(*rows):
    items = "".join(f"<li><b>{name}</b> <i>{price}</i></li>" for name, price in rows)
    return {"/": render_page(f"<ul>{items}</ul>")}


def _render_redirect(refund_days):
    return {
        "/": render_page('<meta http-equiv="refresh" content="0; url=/current">Moved'),
        "/current": render_terms(refund_days),
    }


EXTRACTION_SCENARIOS = {
    "duplicates": ExtractionScenario(
        config=_ROWS,
        history=[_render_rows(("Engineer", 1), ("Engineer", 2), ("Cook", 3))],
        edited_pages=_render_rows(("Engineer", 1), ("Engineer", 2), ("Cook", 4)),
        edit_events=[("changed", "Cook")],
        subtle_pages=_render_rows(("Engineer", 1), ("Cook", 3)),
        subtle_events=[("removed", "Engineer")],
    ),
    "ages": ExtractionScenario(
        config=_ROWS,
        history=[_render_rows(("5 Years Ago", 1), ("Cook", 3))],
        edited_pages=_render_rows(("5 Years Ago", 2), ("Cook", 3)),
        edit_events=[("changed", "5 Years Ago")],
    ),
    "marks": ExtractionScenario(
        config=_ROWS,
        history=[_render_rows(("Lamp", "<s>9</s>"), ("Rug", "5 <u hidden>Sold out</u>"), ("Desk", 7))],
        edited_pages=_render_rows(("Lamp", "<s>9</s>"), ("Rug", "5 <u hidden>Sold out</u>"), ("Desk", 6)),
        edit_events=[("changed", "Desk")],
        subtle_pages=_render_rows(
            ("Lamp", "<s>9</s>"), ("Rug", "5 <u hidden>Sold out</u>"), ("Desk", "<s>7</s>")
        ),
        subtle_events=[("changed", "Desk")],
    ),
    "feed": ExtractionScenario(
        config="url: http://site.test/feed.xml",
        history=[{"/feed.xml": render_feed([2, 1])}, {"/feed.xml": render_feed([3, 2])}],
        edited_pages={"/feed.xml": render_feed([3, 2, 1], {3: "Corrected"})},
        edit_events=[("changed", "3")],
        subtle_pages={"/feed.xml": render_feed([3, 2]).replace("Body of 2", "Resolved")},
        subtle_events=[("changed", "2")],
    ),
    "text": ExtractionScenario(
        config="url: http://site.test/",
        history=[{"/": render_terms(30)}],
        edited_pages={"/": render_terms(7)},
        edit_events=[("changed", "http://site.test/")],
        subtle_pages={"/": render_terms(30).replace("/privacy", "/cookies")},
        subtle_events=[("changed", "http://site.test/")],
    ),
    "total": ExtractionScenario(
        config="url: http://site.test/sales.csv\nrecords: csv\nkey: item",
        history=[{"/sales.csv": "item,count\nLamp,1\nRug,2\nTotal,3\n"}],
        edited_pages={"/sales.csv": "item,count\nLamp,1\nRug,3\nTotal,4\n"},
        edit_events=[("changed", "Rug")],
        needs_stored_page=True,
    ),
    "redirect": ExtractionScenario(
        config="url: http://site.test/",
        history=[_render_redirect(30)],
        edited_pages=_render_redirect(30),
        edit_events=[],
        needs_stored_page=True,
    ),
}
