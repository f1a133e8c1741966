"""The JSON API, the feeds and the metrics of a running service."""

import asyncio
import csv
import io
import re

import feedparser
import msgspec
from prometheus_client.parser import text_string_to_metric_families

from tests.support.serving import start_server, wait_until, write_agent
from theseus.agents.config import AgentConfig
from theseus.web.api import ENDPOINTS

# The parser removes the suffix "_total" from the names of counters.
EXPECTED_METRIC_TYPES = {
    "theseus_agents": "gauge",
    "theseus_agents_failing": "gauge",
    "theseus_agents_scheduled": "gauge",
    "theseus_agents_running": "gauge",
    "theseus_events_unread": "gauge",
    "theseus_alerts_undelivered": "gauge",
    "theseus_servers": "gauge",
    "theseus_scheduler_last_tick_timestamp_seconds": "gauge",
    "theseus_runs": "counter",
    "theseus_checks": "counter",
    "theseus_checks_failed": "counter",
    "theseus_requests": "counter",
    "theseus_events": "counter",
    "theseus_start_delay_seconds": "histogram",
}


async def fetch_all_pages(client, path, key):
    items = []
    while path:
        page = await client.get(path)
        items += page[key]
        path = page["next"]
    return items


async def test_agents_report_their_state(shop, site, tmp_path):
    write_agent(tmp_path, "wrong", "url: x\n")
    await wait_until(lambda: "wrong" in shop.service.registry.entries)
    offers, invalid_agent = await fetch_all_pages(shop, "/api/agents?limit=1", "agents")
    assert offers | {"state": "ok", "records": 3, "unread": 3, "url": site.url("/offers")} == offers
    assert offers["schedule"] == "every 1h"
    assert offers["next_check"] > offers["last_run"]["started"]
    assert (invalid_agent["state"], invalid_agent["problem"][:20]) == ("broken", "agents/wrong.yaml:1:")
    for query, expected_names in {
        "only=failing": ["wrong"],
        "tag=home": ["offers"],
        "q=WRO": ["wrong"],
        "only=paused": [],
    }.items():
        assert [
            agent["name"] for agent in await fetch_all_pages(shop, f"/api/agents?{query}", "agents")
        ] == expected_names


async def test_events_paginate_in_both_directions_and_are_marked_read(shop):
    oldest_first = await fetch_all_pages(shop, "/api/events?after=0&limit=2", "events")
    assert [(event["event"], event["key"]) for event in oldest_first] == [
        ("changed", "Brass lamp"),
        ("new", "Pine desk"),
        ("removed", "Oak chair"),
    ]
    assert oldest_first == await shop.service.workspace.events()
    assert await fetch_all_pages(shop, "/api/events?limit=1&tag=home", "events") == oldest_first[::-1]
    assert await fetch_all_pages(shop, "/api/events?agent=offers&kind=new", "events") == oldest_first[1:2]
    assert await fetch_all_pages(shop, "/api/events?since=2999-01-01T00:00:00Z", "events") == []
    await shop.post("/api/read", through=oldest_first[1]["id"])
    assert await fetch_all_pages(shop, "/api/events?unread=true", "events") == oldest_first[2:]
    assert (await shop.get("/api/summary"))["unread"] == 1


async def test_page_rendered_during_a_check_has_an_outdated_revision(shop, monkeypatch):
    records, loop = shop.service.workspace.store.records, asyncio.get_running_loop()
    count = records.count

    def count_and_check(*arguments, **keywords):
        asyncio.run_coroutine_threadsafe(shop.run_checks_now(), loop).result()
        return count(*arguments, **keywords)

    monkeypatch.setattr(records, "count", count_and_check)
    page = await shop.get("/agents/offers")
    assert re.search('data-revision="(.+?)"', page)[1] != (await shop.get("/api/summary"))["revision"]


async def test_unknown_parameter_is_rejected(shop):
    assert 'Did you mean "agent"' in (await shop.post("/api/read", 400, agnet="other"))["error"]
    assert (await shop.get("/api/summary"))["unread"] == 3
    assert len((await shop.get("/api/events?since=2001-01-01"))["events"]) == 3
    assert "2027-01-04" in (await shop.get("/api/events?since=yesterday", 400))["error"]


async def test_records_are_sorted_filtered_and_exported(shop):
    by_price = await fetch_all_pages(
        shop, "/api/agents/offers/records?sort=price&descending=true&limit=2", "records"
    )
    assert [record["fields"]["price"] for record in by_price] == [1500, 120, 70]
    assert [
        record["key"]
        for record in await fetch_all_pages(shop, "/api/agents/offers/records?q=wool", "records")
    ] == ["Wool rug"]
    exported = (await shop.get("/api/agents/offers/records.csv")).removeprefix("\ufeff")
    assert [row["title"] for row in csv.DictReader(io.StringIO(exported))] == [
        "Brass lamp",
        "Wool rug",
        "Pine desk",
    ]


async def test_any_two_versions_are_compared_and_all_are_searched(shop):
    versions = await fetch_all_pages(shop, "/api/agents/offers/versions?limit=3", "versions")
    diff = await shop.get(f"/api/agents/offers/diff?old={versions[3]['id']}&new={versions[2]['id']}")
    assert [chunk for chunk in diff["pieces"] if chunk[0] != "same"] == [["removed", "$90"], ["added", "$70"]]
    matches = await fetch_all_pages(shop, "/api/search?q=brass lamp $ %23Find[1]&limit=1", "matches")
    assert {match["values"][0]: bool(match["gone_by"]) for match in matches} == {"70": False, "90": True}
    assert len(await fetch_all_pages(shop, "/api/agents/offers/runs?limit=3", "runs")) == 4


async def test_files_are_validated_tried_saved_and_deleted(shop, site, tmp_path):
    url = site.set_response("/terms", "<p>Be nice.</p>")
    error = await shop.post("/api/agents", 400, name="terms", text=f"url: {url}\nevry: 1m\n")
    assert error == {"error": 'unknown key "evry". Did you mean "every"?', "line": 2}
    assert (await shop.post("/api/try", text=f"url: {url}"))["records"] == [{"text": "Be nice."}]
    for name in ("../terms", ".env", "Offers", "theseus"):
        await shop.post("/api/agents", 400, name=name, text=f"url: {url}")
    assert [path.name for path in tmp_path.rglob("*.yaml")] == ["offers.yaml"]

    file = await shop.post("/api/agents", 201, name="terms", text=f"url: {url}\n")
    await shop.wait_for_runs(5)
    edited = {"text": f"url: {url}\nevery: 2h\n", "revision": file["revision"]}
    await shop.request_api("PUT", "/api/agents/terms/file", **edited)
    await shop.request_api("PUT", "/api/agents/terms/file", 409, **edited)
    assert (tmp_path / "agents" / "terms.yaml").read_text(encoding="utf-8") == edited["text"]
    assert (await shop.get("/api/agents/terms"))["schedule"] == "every 2h"
    await shop.request_api("DELETE", "/api/agents/terms")
    assert not (tmp_path / "agents" / "terms.yaml").exists()
    assert (await shop.get("/api/agents/terms"))["state"] == "deleted"
    assert "Be nice." in await shop.get("/agents/terms")


async def test_a_repair_is_proposed_and_applied_only_on_request(shop, publish_offers, tmp_path):
    path = tmp_path / "agents" / "offers.yaml"
    original_text = path.read_text(encoding="utf-8")
    await shop.get("/api/agents/offers/repair", 404)
    publish_offers({"Brass lamp": 70, "Wool rug": 120, "Pine desk": 1500}, css_class="tile")
    await shop.run_checks_now()
    await shop.run_checks_now()
    assert (await shop.get("/api/agents/offers/repair"))["settings"] == {"records": "li.tile"}
    assert "Apply this repair" in await shop.get("/agents/offers")
    assert path.read_text(encoding="utf-8") == original_text
    await shop.post("/api/agents/offers/repair")
    assert path.read_text(encoding="utf-8") == original_text.replace("li.offer", "li.tile")
    await shop.wait_for_runs(7)
    assert (await shop.get("/api/agents/offers"))["state"] == "ok"


async def test_preview_suggests_settings_and_extracts_records(shop, site):
    preview = await shop.post("/api/previews", url=site.url("/offers"))
    assert preview["name"] == "offers-2"
    text_suggestion = next(item for item in preview["suggestions"] if item["kind"] == "text")
    assert (text_suggestion["settings"], text_suggestion["coverage"]) == ({}, 1)
    path = f"/api/previews/{preview['id']}"
    settings = {"url": preview["url"]} | (await shop.post(f"{path}/fields", records="li"))["settings"]
    result = await shop.post(f"{path}/records", settings=settings | {"where": "price < 100"})
    assert [record["title"] for record in result["records"]] == ["Brass lamp"]
    assert 0.5 < result["coverage"] <= 1
    await shop.post("/api/validate", text=result["text"])
    duplicate_key_settings = {
        "url": preview["url"],
        "records": "li",
        "key": "kind",
        "fields": {"kind": "::attr(class)"},
    }
    assert (
        "Only 1 of the 3" in (await shop.post(f"{path}/records", settings=duplicate_key_settings))["notes"][0]
    )
    assert "404" in (await shop.post("/api/previews", 422, url=site.url("/absent")))["error"]


async def test_deliveries_are_listed_tested_retried_and_discarded(tmp_path, site):
    write_agent(
        tmp_path,
        "a",
        f"url: {site.set_response('/', '<p>one</p>')}\nnotify: {site.set_response('/hook', status=410)}",
    )
    async with start_server(tmp_path) as client:

        async def count_rejected():
            return sum(
                delivery["refused"]
                for delivery in (await client.get("/api/agents/a/deliveries"))["deliveries"]
            )

        async def change_page_and_wait(text):
            site.set_response("/", text)
            await client.run_checks_now()
            await wait_until(count_rejected)
            client.service.clock.offset += 60

        await client.wait_for_runs(1)
        await change_page_and_wait("<p>two</p>")
        assert "410" in (await client.post("/api/agents/a/deliveries/test", 422))["error"]
        await client.post("/api/agents/a/deliveries/discard")
        assert not await count_rejected()
        await change_page_and_wait("<p>six</p>")
        site.set_response("/hook")
        await client.post("/api/agents/a/deliveries/retry")
        await wait_until(lambda: site.get_requests("/hook")[-1].status == 200)
        assert [event["record"] for event in site.get_requests("/hook")[-1].json["events"]] == [
            {"text": "six"}
        ]


async def test_feeds_have_an_entry_for_each_event(shop, site):
    feed = feedparser.parse(io.BytesIO((await shop.get("/agents/offers/feed.atom")).encode()))
    assert (feed.bozo, feed.version) == (False, "atom10")
    assert [entry.title for entry in feed.entries] == [
        "Removed: Oak chair",
        "New: Pine desk",
        "Changed: Brass lamp",
    ]
    assert feed.entries[2].link == site.url("/item/Brass%20lamp")
    assert "<del>90</del> → <ins>70</ins>" in feed.entries[2].content[0].value
    workspace_feed = feedparser.parse(io.BytesIO((await shop.get("/feed.atom")).encode()))
    assert len({entry.id for entry in feed.entries + workspace_feed.entries}) == 3


async def test_metrics_are_in_the_prometheus_format(shop):
    families = list(text_string_to_metric_families(await shop.get("/metrics")))
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }
    assert {family.name: family.type for family in families} == EXPECTED_METRIC_TYPES
    assert samples["theseus_runs_total",] == 4
    assert samples["theseus_events_total", "new"] == 1
    assert samples["theseus_events_unread",] == 3
    assert (
        samples["theseus_start_delay_seconds_bucket", "+Inf"]
        == samples["theseus_start_delay_seconds_count",]
        == 1
    )
    bounds = [key[1] for key in samples if key[0] == "theseus_start_delay_seconds_bucket"]
    assert bounds == ["0.25", "0.5", "1", "2", "5", "15", "60", "+Inf"]


async def test_openapi_document_matches_every_endpoint_response(shop):
    document = await shop.get("/api/openapi.json")
    assert sum(map(len, document["paths"].values())) == len(ENDPOINTS)
    assert (
        set(re.findall(r"#/components/schemas/(\w+)", str(document)))
        <= document["components"]["schemas"].keys()
    )
    for endpoint in ENDPOINTS:
        assert document["paths"][endpoint.path][endpoint.method.lower()]["summary"]
        if (
            endpoint.method == "GET"
            and endpoint.media_type == "application/json"
            and "repair" not in endpoint.path
        ):
            response = await shop.get(
                endpoint.path.format(name="offers", id=1).replace("search", "search?q=lamp")
            )
            msgspec.convert(response, endpoint.result_type)


async def test_the_schema_describes_agent_files(shop):
    schema = await shop.get("/api/agent.schema.json")
    assert schema["properties"].keys() == set(AgentConfig.__struct_encode_fields__)
    assert schema["additionalProperties"] is False
    assert "hourly" in schema["properties"]["every"]["description"]
    assert set(re.findall(r"#/\$defs/(\w+)", str(schema))) == schema["$defs"].keys()


async def test_agent_list_shows_the_price_and_trend_of_each_product(tmp_path, site):
    def publish_prices(**prices):
        for name, price in prices.items():
            site.set_response(f"/{name}", {"price": price})

    publish_prices(lamp=100, rug=40, vase=7)
    for name in ("lamp", "rug", "vase"):
        write_agent(tmp_path, name, f"url: {site.url(f'/{name}')}\nfields: {{price: price}}")
    async with start_server(tmp_path) as client:
        await client.wait_for_runs(3)
        for lamp, rug in ((90, 40), (80, 50), (60, 50)):
            publish_prices(lamp=lamp, rug=rug)
            await client.run_checks_now()
        prices_and_trends = re.findall(
            r'<b>(\d+)</b>\s*(?:<span class="trend">([^<]*))?', await client.get("/agents")
        )
        assert prices_and_trends == [("60", "↓ 25%"), ("50", "↑ 25%"), ("7", "")]
        events = client.service.workspace.store.events
        latest = [
            (event.agent, event.record["price"]) for event in events.list_latest(["lamp", "rug", "vase"], 2)
        ]
        assert sorted(latest) == [("lamp", 60), ("lamp", 80), ("rug", 50)]
        assert events.get_unread_counts(1) == {"lamp": 3}
