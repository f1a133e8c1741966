"""The agents of the fixture workspace, the pages that the release checked, and the expected events.

After editing `config`, `history` or `SHARED_FILES`, run generate_fixture.py again.
"""

import json
from dataclasses import dataclass, field

from tests.compatibility.pages import (
    CLOSING_TAGS,
    render_article,
    render_chain,
    render_details,
    render_feed,
    render_history,
    render_listing,
    render_page,
    render_product,
    render_sitemap,
    render_terms,
)
from tests.compatibility.proxy_server import SECRET_TOKEN

WORKSPACE_NAME = "compatibility"
WEBHOOK_ORIGIN = "http://127.0.0.1:${WEBHOOK_PORT}"
SEARCH_QUERY = "refunded within #Find[1] days"


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """One agent. An expected event is `(kind, key)`, or `("changed", key, {field: (old, new)})`."""

    config: str
    history: list[dict]
    """The site's pages at each check by the release."""
    pending_events: list[tuple] = field(default_factory=list)
    """The events of the first check after the upgrade, if the site still serves `history[-1]`."""
    edited_pages: dict
    """The pages that the site changes or adds during the upgrade."""
    edit_events: list[tuple]
    """The events of the first check after the upgrade, if the site serves `edited_pages`."""
    is_failing: bool = False
    """Whether a check of `history[-1]` fails."""
    is_edit_visible_later: bool = True
    """False if only the first check after the upgrade fetches `edited_pages`."""


_RECORDS = """
records: .item
key: id
fields:
  id: ::attr(data-id)
  title: a
  link: a::attr(href)
  price: {select: .price, type: price}
"""
_DETAILS = "details: {url: link, fields: {seller: .seller}%s}\n"
_LOGIN_PAGE = render_page(
    '<form method="post" action="/login"><input name="user"><input name="password" type="password"></form>'
)
_TWELVE_PRICES = {item_id: 100 + item_id for item_id in range(1, 13)}

SHARED_FILES = {
    "theseus.yaml": (
        "defaults:\n"
        "  proxy: http://127.0.0.1:${PROXY_PORT}\n"
        "  retries: 0\n"
        f"  notify: ['{WEBHOOK_ORIGIN}/events']\n"
    ),
    "documents/policy.txt": "Tickets are refunded within 90 days.\n",
    "operators/years.py": """\
import re
import time

from theseus import extractor


@extractor(per="line")
def slow_years(text):
    time.sleep(0.005)  # The optimizer stores reuse data only for a costly extractor.
    for match in re.finditer(r"\\b19\\d\\d\\b", text):
        yield match.span()
""",
    "plans/years.xlog": r'dated(y) :- docs(d), lines(d, l), pattern(l, "19\d\d", y), number(y) > 1900.',
    "plans/chain.yaml": """\
inputs: [url]
steps:
  request: {loop: $url, again: $next}
  page: {retrieve: $request}
  next: {link: $page, select: a.next}
  listed:
    extract: $page
    records: .item
    fields: {id: "::attr(data-id)", url: "a::attr(href)", price: {select: .price, type: price}}
  cheap: {select: $listed, where: price < 500}
  item: {iterate: $cheap}
  detail: {retrieve: $item.url}
  full: {extract: $detail, fields: {seller: .seller}, extend: $item}
  items: {queue: $full}
  sorted: {sort: $items, by: price}
  events: {changes: $sorted, key: id}
""",
    "plans/wrapper.yaml": """\
inputs: [url]
steps:
  items:
    retrieve: $url
    wrapper: {records: .item, fields: {id: "::attr(data-id)", price: {select: .price, type: price}}}
  events: {changes: $items, key: id, where: price < 500}
""",
    "plans/tables.yaml": """\
inputs: [url]
steps:
  items: {retrieve: $url, wrapper: {records: .item, fields: {id: "::attr(data-id)"}}}
  stored: {db_retrieve: items}
  new: {set_difference: $items, minus: $stored, key: id}
  save: {db_insert: $new, table: items}
  message: {notify: $new, title: New items}
""",
    "plans/outbox.yaml": f"""\
inputs: [url]
steps:
  items: {{retrieve: $url, wrapper: {{records: .item, fields: {{id: "::attr(data-id)"}}}}}}
  stored: {{db_retrieve: items}}
  new: {{set_difference: $items, minus: $stored, key: id}}
  save: {{db_insert: $new, table: items}}
  message: {{notify: $new, to: "{WEBHOOK_ORIGIN}/unavailable/message"}}
  request: {{action: $new, url: "{WEBHOOK_ORIGIN}/unavailable/action", json: {{item: "{{id}}"}}}}
""",
    "plans/program.yaml": """\
inputs: [url]
steps:
  page: {retrieve: $url}
  years: {xlog: $page, program: years.xlog}
  events: {changes: $years, key: y}
""",
}


def _make_listing_scenario(config):
    """Return a scenario in which the release saw item 1 change, and then items 2, 3 and 4 change."""
    return Scenario(
        config=config,
        history=[render_chain({1: 100, 2: 200, 3: 300}), render_chain({1: 90, 2: 200, 3: 300})],
        edited_pages=render_chain({1: 90, 2: 150, 4: 400}),
        edit_events=[("changed", "2", {"price": (200, 150)}), ("removed", "3"), ("new", "4")],
    )


def _make_extraction_scenario(config):
    return Scenario(
        config=config,
        history=[{"/": render_history([1952])}, {"/": render_history([1952, 1960])}],
        edited_pages={"/": render_history([1960, 1987])},
        edit_events=[("removed", "1952"), ("new", "1987")],
    )


def _describe_refund_change(url, old_days, new_days):
    lines = ([f"Deposits are refunded within {days} days."] for days in (old_days, new_days))
    return "changed", url, {"text": tuple(lines)}


SCENARIOS = {
    "listing": _make_listing_scenario(f"url: http://listing.test/{_RECORDS}"),
    "form": _make_listing_scenario(
        "url: http://form.test/\nform: {city: Oslo}\nheaders: {Accept-Language: nb}\n"
        f"cookies: {{region: north}}{_RECORDS}"
    ),
    "paused": _make_listing_scenario(f"url: http://paused.test/{_RECORDS}"),
    "default-key": Scenario(
        config="url: http://default-key.test/\nrecords: .item\nfields: {title: a}",
        history=[render_chain({1: 100, 2: 200})],
        edited_pages=render_chain({2: 200, 3: 300}),
        edit_events=[("removed", "Item 1"), ("new", "Item 3")],
    ),
    "compound-key": Scenario(
        config="url: http://compound-key.test/\nrecords: .item\nkey: [id, title]\n"
        "fields: {id: '::attr(data-id)', title: a, price: {select: .price, watch: false}}",
        history=[render_chain({1: 100, 2: 200})],
        edited_pages=render_chain({1: 50}),
        edit_events=[("removed", "2 | Item 2")],
    ),
    "json": Scenario(
        config="url: http://json.test/items.json\nrecords: $.items\nkey: id",
        history=[{"/items.json": json.dumps({"items": [{"id": 1, "tags": ["a"]}, {"id": 2, "tags": []}]})}],
        edited_pages={
            "/items.json": json.dumps({"items": [{"id": 1, "tags": ["a"]}, {"id": 2, "tags": ["b"]}]})
        },
        edit_events=[("changed", "2", {"tags": ([], ["b"])})],
    ),
    "csv": Scenario(
        config="url: http://csv.test/stock.csv\nrecords: csv\nkey: sku",
        history=[{"/stock.csv": "sku,count\na,1\nb,2\n"}],
        edited_pages={"/stock.csv": "sku,count\na,1\nb,3\n"},
        edit_events=[("changed", "b", {"count": ("2", "3")})],
    ),
    "where": Scenario(
        config=f"url: http://where.test/{_RECORDS}where: price < 500",
        history=[render_chain({1: 100, 2: 600, 3: 700, 4: 400})],
        edited_pages=render_chain({1: 550, 2: 450, 3: 650, 4: 400}),
        edit_events=[("removed", "1"), ("new", "2")],
    ),
    "alert-if": Scenario(
        config=f"url: http://alert-if.test/{_RECORDS}alert_if: price < previous.price",
        history=[render_chain({1: 100, 2: 200}), render_chain({1: 110, 2: 200})],
        edited_pages=render_chain({1: 105, 2: 210}),
        edit_events=[("changed", "1", {"price": (110, 105)})],
    ),
    "chain": Scenario(
        config=f"url: http://chain.test/{_RECORDS}next: a.next",
        history=[render_chain({1: 100, 2: 200}, {3: 300, 4: 400}, {5: 500})] * 2,
        edited_pages=render_chain({1: 100, 2: 200}, {3: 300}, {5: 450, 6: 600}),
        edit_events=[("removed", "4"), ("changed", "5", {"price": (500, 450)}), ("new", "6")],
    ),
    "max-pages": Scenario(
        config=f"url: http://max-pages.test/{_RECORDS}next: a.next\nmax_pages: 2",
        history=[render_chain({3: 300}, {2: 200}, {1: 100}), render_chain({4: 400}, {3: 300}, {2: 200})],
        # Item 2 scrolls back in, which is no event.
        edited_pages=render_chain({5: 500}, {2: 200}, {1: 100}),
        edit_events=[("new", "5")],
    ),
    "details": Scenario(
        config=f"url: http://details.test/{_RECORDS}{_DETAILS % ''}",
        history=[render_chain({1: 100, 2: 200}) | render_details({1: "Ada", 2: "Bo"})],
        edited_pages=render_chain({1: 100, 2: 150, 3: 300}) | render_details({2: "Cy", 3: "Di"}),
        edit_events=[("changed", "2", {"price": (200, 150), "seller": ("Bo", "Cy")}), ("new", "3")],
    ),
    "details-due": Scenario(
        config=f"url: http://details-due.test/{_RECORDS}{_DETAILS % ', every: 1d'}",
        history=[render_chain({1: 100, 2: 200}) | render_details({1: "Ada", 2: "Bo"})],
        edited_pages=render_details({2: "Cy"}),
        edit_events=[("changed", "2", {"seller": ("Bo", "Cy")})],
        is_edit_visible_later=False,
    ),
    "details-not-due": Scenario(
        config=f"url: http://details-not-due.test/{_RECORDS}{_DETAILS % ', every: 5000w'}",
        history=[render_chain({1: 100, 2: 200}) | render_details({1: "Ada", 2: "Bo"})],
        edited_pages=render_chain({1: 90, 2: 200}) | render_details({2: "Cy"}),
        edit_events=[("changed", "1", {"price": (100, 90)})],
    ),
    "details-failed": Scenario(
        config=f"url: http://details-failed.test/{_RECORDS}{_DETAILS % ''}where: seller == 'Ada'",
        history=[
            render_chain({1: 100}) | render_details({1: "Ada"}),
            render_chain({1: 100, 2: 200}) | render_details({1: "Ada"}) | {"/item/2": 500},
        ],
        pending_events=[("failing", "http://details-failed.test/")],
        edited_pages=render_details({2: "Ada"}),
        edit_events=[("new", "2")],
        is_failing=True,
    ),
    "record-per-page": Scenario(
        config="urls: [http://record-per-page.test/item/1, http://record-per-page.test/item/2]\n"
        "fields: {seller: .seller}",
        history=[render_details({1: "Ada", 2: "Bo"})],
        edited_pages=render_details({2: "Cy"}),
        edit_events=[("changed", "http://record-per-page.test/item/2", {"seller": ("Bo", "Cy")})],
    ),
    "product": Scenario(
        config="url: http://product.test/\nrecords: product",
        history=[{"/": render_product(40)}],
        edited_pages={"/": render_product(35)},
        edit_events=[("changed", "http://product.test/", {"price": (40, 35)})],
    ),
    "crawl": Scenario(
        config="url: http://crawl.test/\ncrawl: {depth: 2, exclude: /private}\nselect: main",
        history=[
            {
                "/": render_article("Start", ["/a", "/b", "/c", "/private"]),
                "/a": render_article("Open on Monday"),
                "/b": render_article("Second page"),
            }
        ],
        edited_pages={"/a": render_article("Open on Friday"), "/b": 404, "/c": render_article("Third page")},
        edit_events=[
            ("changed", "http://crawl.test/a", {"text": (["Open on Monday"], ["Open on Friday"])}),
            ("removed", "http://crawl.test/b"),
            ("new", "http://crawl.test/c"),
        ],
    ),
    "sitemap": Scenario(
        config="url: http://sitemap.test/sitemap.xml\nsitemap: {include: /item/}\nfields: {seller: .seller}",
        history=[
            {"/sitemap.xml": render_sitemap("http://sitemap.test", ["/item/1", "/item/2"])}
            | render_details({1: "Ada", 2: "Bo"})
        ],
        edited_pages={"/sitemap.xml": render_sitemap("http://sitemap.test", ["/item/1", "/item/3"])}
        | render_details({1: "Cy", 3: "Di"}),
        edit_events=[
            ("changed", "http://sitemap.test/item/1", {"seller": ("Ada", "Cy")}),
            ("removed", "http://sitemap.test/item/2"),
            ("new", "http://sitemap.test/item/3"),
        ],
    ),
    "text": Scenario(
        config="url: http://text.test/",
        history=[{"/": render_terms(60)}, {"/": render_terms(30)}],
        edited_pages={"/": render_terms(14)},
        edit_events=[_describe_refund_change("http://text.test/", 30, 14)],
    ),
    "filtered-text": Scenario(
        config="url: http://filtered-text.test/\nselect: main\nignore: .advert\n"
        "filters: [{drop: ^No}, {substitute: month, with: period}, trim]",
        # The release stores a hash of the words once it has seen the markup change on its own.
        history=[{"/": render_terms(30)}, {"/": render_terms(30).replace("<h1>", '<h1 id="top">')}],
        edited_pages={"/": render_terms(14)},
        edit_events=[_describe_refund_change("http://filtered-text.test/", 30, 14)],
    ),
    "feed": Scenario(
        config="url: http://feed.test/feed.xml",
        history=[{"/feed.xml": render_feed("abc")}, {"/feed.xml": render_feed("bcd")}],
        # Entry a scrolls back in and entry b scrolls out. Neither is an event.
        edited_pages={"/feed.xml": render_feed("acde", titles={"d": "Corrected"})},
        edit_events=[("changed", "d", {"title": ("Entry d", "Corrected")}), ("new", "e")],
    ),
    "confirm": Scenario(
        config=f"url: http://confirm.test/{_RECORDS}confirm: 3",
        history=[render_chain({1: 100, 2: 200, 3: 300}), *[render_chain({1: 90, 3: 300, 4: 400})] * 2],
        pending_events=[("changed", "1", {"price": (100, 90)}), ("removed", "2"), ("new", "4")],
        edited_pages=render_chain({1: 100, 2: 200, 3: 300, 4: 400}),
        edit_events=[("new", "4")],
    ),
    "confirm-text": Scenario(
        config="url: http://confirm-text.test/\nconfirm: 2",
        history=[{"/": render_terms(60)}, {"/": render_terms(30)}],
        pending_events=[_describe_refund_change("http://confirm-text.test/", 60, 30)],
        edited_pages={"/": render_terms(60)},
        edit_events=[],
    ),
    "shrunk": Scenario(
        config=f"url: http://shrunk.test/{_RECORDS}",
        history=[render_chain(_TWELVE_PRICES), render_chain({1: 101, 2: 102})],
        pending_events=[("removed", str(item_id)) for item_id in range(3, 13)],
        edited_pages=render_chain(_TWELVE_PRICES | {1: 50}),
        edit_events=[("changed", "1", {"price": (101, 50)})],
    ),
    "truncated": Scenario(
        config=f"url: http://truncated.test/{_RECORDS}",
        history=[
            render_chain({1: 100, 2: 200, 3: 300}),
            {"/": render_listing({1: 100, 2: 200}).removesuffix(CLOSING_TAGS)},
        ],
        pending_events=[("removed", "3")],
        edited_pages=render_chain({1: 90, 2: 200, 3: 300}),
        edit_events=[("changed", "1", {"price": (100, 90)})],
    ),
    "failed-once": Scenario(
        config=f"url: http://failed-once.test/{_RECORDS}",
        history=[render_chain({1: 100}), {"/": 500}],
        pending_events=[("failing", "http://failed-once.test/")],
        edited_pages=render_chain({1: 100, 2: 200}),
        edit_events=[("new", "2")],
        is_failing=True,
    ),
    "failing": Scenario(
        config=f"url: http://failing.test/{_RECORDS}",
        history=[render_chain({1: 100}), {"/": 500}, {"/": 500}],
        edited_pages=render_chain({1: 100, 2: 200}),
        edit_events=[("recovered", "http://failing.test/"), ("new", "2")],
        is_failing=True,
    ),
    "empty-baseline": Scenario(
        config=f"url: http://empty-baseline.test/{_RECORDS}",
        history=[render_chain({})],
        pending_events=[("failing", "http://empty-baseline.test/")],
        edited_pages=render_chain({1: 100}),
        edit_events=[("new", "1")],
        is_failing=True,
    ),
    "secret": Scenario(
        config=f"url: http://secret.test/?token=${{API_TOKEN}}{_RECORDS}next: a.next",
        # The pages repeat the secret in a link and in a field.
        history=[
            {
                f"/?token={SECRET_TOKEN}": render_listing({SECRET_TOKEN: 100}, f"/2?token={SECRET_TOKEN}"),
                f"/2?token={SECRET_TOKEN}": render_listing({2: 200}),
            }
        ],
        edited_pages={f"/2?token={SECRET_TOKEN}": render_listing({2: 150})},
        edit_events=[("changed", "2", {"price": (200, 150)})],
    ),
    "login": Scenario(
        config="url: http://login.test/members\n"
        f"login: {{url: http://login.test/login, form: {{user: ada, password: '${{API_TOKEN}}'}}}}{_RECORDS}",
        history=[{"/login": _LOGIN_PAGE, "/members": render_listing({1: 100})}],
        edited_pages={"/members": render_listing({1: 90})},
        edit_events=[("changed", "1", {"price": (100, 90)})],
    ),
    "extractor": _make_extraction_scenario("url: http://extractor.test/\nextract: slow_years"),
    "xlog": _make_extraction_scenario("url: http://xlog.test/\nextract: years.xlog"),
    "query": _make_extraction_scenario("url: http://query.test/\nextract: 'opened in #Find:year[1]'"),
    "plan-xlog": _make_extraction_scenario(
        "plan: ../plans/program.yaml\ninputs: {url: http://plan-xlog.test/}"
    ),
    "plan-wrapper": _make_listing_scenario(
        "plan: ../plans/wrapper.yaml\ninputs: {url: http://plan-wrapper.test/}"
    ),
    "plan-chain": Scenario(
        config="plan: ../plans/chain.yaml\ninputs: {url: http://plan-chain.test/}",
        history=[render_chain({1: 100, 2: 900}, {3: 300}) | render_details({1: "Ada", 3: "Bo"})],
        edited_pages=render_chain({1: 100, 2: 900}, {4: 400}) | render_details({1: "Cy", 4: "Di"}),
        edit_events=[("changed", "1", {"seller": ("Ada", "Cy")}), ("removed", "3"), ("new", "4")],
    ),
    "plan-tables": Scenario(
        config="plan: ../plans/tables.yaml\ninputs: {url: http://plan-tables.test/}",
        history=[render_chain({1: 100, 2: 200})],
        edited_pages=render_chain({1: 100, 2: 200, 3: 300}),
        edit_events=[],
    ),
    "plan-outbox": Scenario(
        config="plan: ../plans/outbox.yaml\ninputs: {url: http://plan-outbox.test/}",
        history=[render_chain({1: 100})],
        edited_pages=render_chain({1: 90}),
        edit_events=[],
    ),
    "undelivered": _make_listing_scenario(
        f"url: http://undelivered.test/{_RECORDS}notify: ['{WEBHOOK_ORIGIN}/unavailable/events']"
    ),
    "rejected": _make_listing_scenario(
        f"url: http://rejected.test/{_RECORDS}notify: ['{WEBHOOK_ORIGIN}/rejecting']"
    ),
    "digest": _make_listing_scenario(
        f"url: http://digest.test/{_RECORDS}notify: [{{url: '{WEBHOOK_ORIGIN}/digest', digest: daily}}]"
    ),
}

RELEASE_WEBHOOK_STATUSES = {
    "/unavailable/events": 503,
    "/unavailable/message": 503,
    "/unavailable/action": 503,
    "/rejecting": 400,
}
"""How the webhook responded to the release, which left these alerts in the outbox."""
