"""`theseus add`."""

import asyncio
import json

import pytest

from tests.inference.sites import CARD, ITEMS, STYLES, render_items
from tests.support.cli import run_cli


def run_cli_async(*arguments, cwd):
    return asyncio.to_thread(run_cli, *arguments, cwd=cwd)


async def test_added_agent_reports_change(site, tmp_path):
    listing = STYLES["grid of cards"].replace("?page=2", "#")
    url = site.set_response("/furniture", listing)
    added = await run_cli_async("add", url, cwd=tmp_path)
    assert added.status == 0
    assert ITEMS[0].title in added.out
    assert (await run_cli_async("run", "furniture", "--json", cwd=tmp_path)).json == []
    site.set_response("/furniture", listing.replace("£15.00", "£12.00"))
    [event] = (await run_cli_async("run", "--json", cwd=tmp_path)).json
    assert (event["event"], event["key"], event["record"]["price"]) == ("changed", "4100", 12)


async def test_product_without_price_reports_text_and_price_changes(site, tmp_path):
    page = (
        '<title>Copper kettle</title><meta property="og:type" content="product">'
        '<script type="application/ld+json">{"@type": "Product", "name": "Copper kettle"}</script>'
        '<body class="single-product"><nav>Home</nav><main><h1>Copper kettle</h1>'
        "<p>Launches in May.</p><button>Add to basket</button></main></body>"
    )
    url = site.set_response("/kettle", page)
    added = await run_cli_async("add", url, cwd=tmp_path)
    assert "page_text: main" in added.out
    assert (await run_cli_async("run", "--json", cwd=tmp_path)).json == []
    site.set_response("/kettle", page.replace("Home", "Start"))
    assert (await run_cli_async("run", "--json", cwd=tmp_path)).json == []
    site.set_response("/kettle", page.replace("May", "June"))
    [event] = (await run_cli_async("run", "--json", cwd=tmp_path)).json
    assert "June" in event["record"]["page_text"]
    site.set_response("/kettle", page.replace("</h1>", '</h1><p class="price">£45.00</p>'))
    [event] = (await run_cli_async("run", "--json", cwd=tmp_path)).json
    assert event["record"]["price"] == 45


async def test_print_option_outputs_yaml_without_writing(site, tmp_path):
    url = site.set_response("/furniture", STYLES["table"])
    printed = await run_cli_async("add", url, "--print", cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []
    await run_cli_async("add", url, cwd=tmp_path)
    assert printed.out == (tmp_path / "agents" / "furniture.yaml").read_text(encoding="utf-8")


async def test_existing_agent_is_not_overwritten(site, tmp_path):
    url = site.set_response("/news", "<p>Nothing today.</p>")
    (tmp_path / "news.yaml").write_text(f"url: {url}\n# mine\n", encoding="utf-8")
    assert (await run_cli_async("add", url, cwd=tmp_path)).status == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["news-2.yaml", "news.yaml"]
    rejected = await run_cli_async("add", url, "--name", "news", cwd=tmp_path)
    assert (rejected.status, "is taken" in rejected.err) == (2, True)


async def test_pick_option_selects_suggestion(site, tmp_path):
    url = site.set_response("/", STYLES["table"])
    suggestions = (await run_cli_async("add", url, "--print", cwd=tmp_path)).err
    number = next(line.split()[1] for line in suggestions.splitlines() if "the text of" in line)
    assert (await run_cli_async("add", url, "--print", "--pick", number, cwd=tmp_path)).out == f"url: {url}\n"
    assert (await run_cli_async("add", url, "--pick", "9", cwd=tmp_path)).status == 2


async def test_missing_empty_and_invalid_urls_fail(site, tmp_path):
    missing = await run_cli_async("add", site.set_response("/gone", "", status=404), cwd=tmp_path)
    assert (missing.status, "404" in missing.err) == (1, True)
    empty = await run_cli_async("add", site.set_response("/app", "<div id=app></div>"), cwd=tmp_path)
    assert (empty.status, "--browser" in empty.err) == (1, True)
    invalid = await run_cli_async("add", "ftp://files.example/list", cwd=tmp_path)
    assert (invalid.status, ".yaml" in invalid.err) == (2, False)
    assert list(tmp_path.iterdir()) == []


def render_listing(items, pager):
    return f"<h1>Furniture</h1>{render_items(CARD, items)}<p>{pager}</p>"


async def test_coverage_is_reported(site, tmp_path):
    url = site.set_response("/", "<p>Nothing today.</p>")
    assert "covering 100% of the main content" in (await run_cli_async("add", url, cwd=tmp_path)).out


async def test_next_selector_that_leads_back_is_replaced(site, tmp_path):
    link = '<a class="more" href="{}">{}</a>'
    url = site.set_response("/one", render_listing(ITEMS[:4], link.format("/two", "Next")))
    pager = link.format("/one", "Previous") + link.format("/three", "Next")
    site.set_response("/two", render_listing(ITEMS[4:8], pager))
    site.set_response("/three", render_listing(ITEMS[8:], link.format("/two", "Previous")))
    await run_cli_async("add", url, cwd=tmp_path)
    assert len((await run_cli_async("try", "one", "--json", cwd=tmp_path)).json) == len(ITEMS)


@pytest.mark.parametrize(
    ("items", "status", "note", "has_next"),
    [
        (ITEMS[:4], 200, "no further records", False),
        ([], 200, "no further records", False),
        ([], 404, "could not be read", False),
        ([], 403, "unchecked", True),
    ],
)
async def test_unusable_second_page(site, tmp_path, items, status, note, has_next):
    url = site.set_response("/one", render_listing(ITEMS[:4], '<a rel="next" href="/two">Next</a>'))
    site.set_response("/two", render_listing(items, ""), status=status)
    printed = await run_cli_async("add", url, "--print", cwd=tmp_path)
    assert (note in printed.err, "next:" in printed.out) == (True, has_next)


async def test_link_header_is_suggested(site, tmp_path):
    pages = [json.dumps([item._asdict() for item in items]) for items in (ITEMS[:6], ITEMS[6:])]
    second_url = site.set_response("/two", pages[1], content_type="application/json")
    headers = {"Link": f'<{second_url}>; rel="next"'}
    url = site.set_response("/one", pages[0], content_type="application/json", headers=headers)
    assert "next: link-header" in (await run_cli_async("add", url, "--print", cwd=tmp_path)).out
