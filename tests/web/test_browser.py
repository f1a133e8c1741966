"""The dashboard in a real Chromium."""

import pytest

from tests.support.dependencies import require_extra, skip_missing_dependency
from tests.support.serving import TOKEN, start_server, write_agent
from theseus.errors import InputError
from theseus.fetch import Browser
from theseus.fetch.browser import find_chromium

require_extra("playwright", "browser")

from playwright.async_api import async_playwright, expect  # noqa: E402

UNSAFE_MARKUP = "<img src=x onerror=alert(1)></textarea><script>alert(2)</script>"
TABS = ("", "/changes", "/versions", "/runs", "/plan", "/deliveries", "/edit")


@pytest.fixture
async def page():
    """A browser tab. Any script error, dialog or content security policy violation fails the test."""
    try:
        chromium = find_chromium(Browser())
    except InputError:
        skip_missing_dependency("Chromium is not installed")
    expect.set_options(timeout=30_000)
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=chromium) as browser,
    ):
        tab, errors = await browser.new_page(), []
        tab.on("pageerror", lambda error: errors.append(error))
        tab.on("dialog", lambda dialog: errors.append(dialog.message) or dialog.dismiss())
        tab.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        yield tab
        assert errors == []


async def test_add_an_agent_see_its_change_arrive_open_the_diff_and_search(page, tmp_path, publish_offers):
    prices = {f"Lamp number {index}": 100 + index for index in range(6)}
    async with start_server(tmp_path) as client:
        await page.goto(client.url)
        await page.get_by_label("Token").fill(TOKEN)
        await page.keyboard.press("Enter")
        await expect(page.get_by_text("Watch your first page")).to_be_visible()
        await page.get_by_label("The address of a page to watch").fill(publish_offers(prices))
        await page.keyboard.press("Enter")
        await expect(page.locator("#results h2")).to_have_text("6 records")
        await expect(page.locator("#coverage")).to_contain_text("% of the main content")
        await page.get_by_role("button", name="Save and start watching").click()
        await expect(page.locator("#records tbody tr")).to_have_count(6)

        await page.keyboard.press("i")
        await expect(page.get_by_text("Nothing has changed yet")).to_be_visible()
        publish_offers(prices | {"Lamp number 2": 51})
        await client.run_checks_now()
        await expect(page.locator(".event.unread")).to_contain_text("price: 102 → 51 ↓ 50%")
        await expect(page).to_have_title("(1) Inbox · Theseus")

        await page.keyboard.press("j")
        await page.keyboard.press("Enter")
        await expect(page).to_have_title("Lamp number 2 · Theseus")
        await expect(page.get_by_role("img", name="price went from 102 to 51")).to_be_visible()
        await page.get_by_role("link", name="Page versions").click()
        await expect(page.locator("del")).to_have_text("$102")
        await expect(page.locator("ins")).to_have_text("$51")

        await page.get_by_role("link", name="Search").click()
        await page.get_by_label("Query").fill("number 2 $ #Find[1]")
        await page.keyboard.press("Enter")
        await expect(page.locator("li", has_text="Gone").locator("mark")).to_have_text("102")
        await expect(page.locator("li", has_text="Still there").locator("mark")).to_have_text("51")


async def test_clicks_pick_records_and_fields_in_a_page_without_its_scripts(page, tmp_path, site, other_site):
    site.set_response("/look.css", "h1 { color: rgb(1, 2, 3) }", content_type="text/css")
    rows = "".join(
        f"<tr><td><b>Bolt M{index}</b></td><td>{index} in stock</td><td>€{index}.50</td></tr>"
        for index in range(3, 7)
    )
    url = site.set_response(
        "/parts",
        f'<link rel="stylesheet" href="/look.css"><meta http-equiv="refresh" content="60;{other_site.url()}">'
        f'<body onload="alert(1)"><script>alert(2)</script><h1>Parts</h1>'
        f'<img src="{other_site.url("/a.png")}"><table>{rows}</table><a href="/parts?p=2">onwards</a>',
    )
    (tmp_path / "theseus.yaml").write_text("defaults: {every: 2h}", encoding="utf-8")
    async with start_server(tmp_path) as client:
        await page.goto(f"{client.url}/add?url={url}&token={TOKEN}")
        await expect(page.get_by_text("Press Preview")).to_be_visible()
        assert site.requests == [], "a link alone must not make the server fetch anything"
        await page.get_by_role("button", name="Preview").click()
        preview_frame = page.frame_locator("#page")
        await expect(preview_frame.locator("h1")).to_have_css("color", "rgb(1, 2, 3)")
        await expect(preview_frame.locator("meta[http-equiv=refresh]")).to_have_count(0)
        await page.locator("[name=kind]").select_option(label="A list that I pick")
        await preview_frame.get_by_text("Bolt M4").click()
        await expect(page.locator("#results h2")).to_have_text("4 records")
        for _ in range(await page.locator("#fields button").count()):
            await page.locator("#fields button").first.click()
        await preview_frame.get_by_text("Bolt M5").click()
        await preview_frame.get_by_text("€5.50").click()
        await expect(page.locator("#results tbody tr").first.locator("td")).to_have_text(["Bolt M3", "3.5"])
        await page.locator("[data-pick=next]").click()
        await preview_frame.get_by_text("onwards").click()

        await page.get_by_role("button", name="Edit as YAML").click()
        editor = page.get_by_label("The agent file")
        await expect(page.locator("#validation")).to_have_text("Valid. Runs every 2h.")
        text = await editor.input_value()
        assert "next: a\n" in text
        await editor.fill("wher: x\n" + text)
        await expect(page.locator("#validation")).to_contain_text('Line 1: unknown key "wher"')
        await editor.fill(text + "where: price < 5\n")
        await page.get_by_role("button", name="Try it").click()
        await expect(page.locator("#dry-run h2")).to_have_text("2 records")
        await page.get_by_role("button", name="Save").click()
        await expect(page.locator("#records tbody tr")).to_have_count(2)
        await page.get_by_role("link", name="price").click()
        await page.get_by_role("link", name="price").click()
        await expect(page.locator("#records tbody tr").first).to_contain_text("Bolt M4")
        await page.get_by_role("button", name="Pause").click()
        await expect(page.get_by_role("button", name="Resume")).to_be_visible()
    assert other_site.requests == []


async def test_page_text_is_escaped_and_every_page_fits_a_phone_screen(page, tmp_path, site):
    def publish_items(price):
        item = {
            "title": UNSAFE_MARKUP,
            "link": "javascript:alert(3)",
            "price": price,
            "note": UNSAFE_MARKUP * price,
        }
        site.set_response("/items", [item, {"title": "plain"}])
        site.set_response(
            "/text", f"{UNSAFE_MARKUP} costs {price}\nVisitor number {price}", content_type="text/markdown"
        )

    publish_items(2)
    fields = (
        "fields: {title: title, link: link, price: price, note: note, '<script>alert(4)</script>': price}"
    )
    write_agent(
        tmp_path,
        "items",
        f"url: {site.url('/items')}\nrecords: $[*]\nkey: title\n{fields}\n# {UNSAFE_MARKUP}",
    )
    write_agent(tmp_path, "text", f"url: {site.url('/text')}\nformat: text\ntitle: '{UNSAFE_MARKUP}'")
    async with start_server(tmp_path) as client:
        await client.wait_for_runs(2)
        publish_items(3)
        await client.run_checks_now("items")
        await client.run_checks_now("text")
        await page.set_viewport_size({"width": 360, "height": 740})
        await page.goto(f"{client.url}/?token={TOKEN}")
        await expect(page.locator(".event .title").last).to_contain_text(UNSAFE_MARKUP)
        paths = [
            "/",
            "/agents",
            "/search?q=onerror",
            f"/agents/items/record?key={UNSAFE_MARKUP}",
            "/events/1",
            "/events/2",
        ]
        for path in [*(f"/agents/items{tab}" for tab in TABS), "/agents/text", *paths]:
            assert (await page.goto(client.url + path)).ok, path
            assert await page.locator("body img, body script, [href^=javascript]").count() == 0, path
            assert await page.evaluate("document.documentElement.scrollWidth") <= 360, path

        await page.locator("#text .diff").evaluate(
            """text => {
                const line = [...text.childNodes].find(node => node.textContent.includes("Visitor"));
                const start = line.textContent.indexOf("Visitor");
                getSelection().setBaseAndExtent(line, start, text, text.childNodes.length);
            }"""
        )
        await page.get_by_role("button", name="Ignore lines with this text").click()
        await client.wait_for_runs(5)
        assert await client.service.workspace.records("text") == [{"text": f"{UNSAFE_MARKUP} costs 3"}]


async def test_backtest_of_unsaved_text_and_export_link(page, shop):
    await page.goto(f"{shop.url.rstrip('/')}/agents/offers/edit")
    await page.get_by_label("Token").fill(TOKEN)
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Token")).to_have_count(0)
    await page.goto(f"{shop.url.rstrip('/')}/agents/offers/edit")
    editor = page.get_by_label("The agent file")
    await editor.fill(await editor.input_value() + "alert_on: changed\n")
    await page.get_by_role("button", name="Backtest").click()
    await expect(page.locator("#dry-run h2")).to_have_text("1 event in 4 stored checks")
    await expect(page.locator("#dry-run tbody")).to_contain_text("price: 90 → 70")

    versions_page = await shop.get("/agents/offers/versions")
    assert 'href="/api/agents/offers/export?format=csv"' in versions_page
