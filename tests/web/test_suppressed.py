"""Changes that were classified as noise are listed, and can be overruled, through every interface."""

import asyncio

from tests.support.cli import run_cli
from tests.support.serving import start_server, write_agent

CLAUSES = "".join(
    f"<p>Clause {number} sets out a duty of the customer towards us.</p>" for number in range(9)
)


def render_terms(footer_link, days=30):
    return (
        "<html><body><nav><a href='/'>Home</a> <a href='/shop'>Shop</a></nav>"
        f"<main><h1>Terms</h1>{CLAUSES}<h2>Refunds</h2><p>We refund within {days} days.</p></main>"
        f"<footer><a href='/about'>About us</a> <a href='/more'>{footer_link}</a></footer></body></html>"
    )


async def test_suppressed_change_is_listed_and_one_request_overrules_it(tmp_path, site):
    write_agent(
        tmp_path, "terms", f"# Our supplier\nurl: {site.set_response('/', render_terms('Careers'))}\n"
    )
    async with start_server(tmp_path) as client:
        await client.wait_for_runs(1)
        site.set_response("/", render_terms("Press"))
        await client.run_checks_now()
        assert (await client.get("/api/events"))["events"] == []
        [event] = (await client.get("/api/events?suppressed=true"))["events"]
        assert event["suppressed"] == "boilerplate"
        for path in ("/?show=suppressed", "/agents/terms/changes?suppressed=true"):
            assert "suppressed: boilerplate" in await client.get(path)
        assert "Always report this" in await client.get(f"/events/{event['id']}")
        output = (await asyncio.to_thread(run_cli, "events", tmp_path, "--suppressed")).out
        assert "(suppressed: boilerplate)" in output
        assert "always_report: [" in output

        file = await client.post(f"/api/events/{event['id']}/always_report")
        assert file["text"].startswith("# Our supplier\n")
        await client.wait_for_runs(3)
        assert "Reported from now on" in await client.get(f"/events/{event['id']}")
        site.set_response("/", render_terms("Investors"))
        await client.run_checks_now()
        [reported] = (await client.get("/api/events"))["events"]
        assert "Investors" in reported["diff"][0]["added"]
        await client.post(f"/api/events/{reported['id']}/always_report", status=409)


async def test_event_page_shows_each_hunk_under_its_section(tmp_path, site):
    write_agent(tmp_path, "terms", f"url: {site.set_response('/', render_terms('Careers'))}\n")
    async with start_server(tmp_path) as client:
        await client.wait_for_runs(1)
        site.set_response("/", render_terms("Careers", days=7))
        await client.run_checks_now()
        [event] = (await client.get("/api/events"))["events"]
        page = await client.get(f"/events/{event['id']}")
        assert page.index("<h3>Refunds</h3>") < page.index("<del>30</del>") < page.index("<ins>7</ins>")
        assert "Clause 0" in await client.get(f"/events/{event['id']}?whole=true")
