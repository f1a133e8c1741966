"""The gallery agents, replayed against recorded histories of real pages."""

import json
import re
from xml.etree import ElementTree

import pytest

from tests.support.agents import load_agent
from tests.support.dependencies import ROOT, get_corpus_directory
from theseus.agents.paths import list_agent_files
from theseus.demo import DemoSite

LISTING_AGENTS = [
    "calfire",
    "caltrans-sr1",
    "lwg-issues",
    "newgrad-jobs",
    "openjobs-rss",
    "rustsec-atom",
    "rustsec-index",
    "scotland-covid",
]


def install_gallery_agent(watch, name, url):
    text = (ROOT / "agents" / f"{name}.yaml").read_text(encoding="utf-8")
    watch.path.write_text(re.sub(r"(?m)^url: .*", f"url: {url}", text), encoding="utf-8")


def replay_history(watch, name):
    """Check each snapshot of the corpus `name`, and yield `(expected, reported)` keys by event type."""
    corpus_directory = get_corpus_directory(f"listing-{name}")
    manifest = json.loads((corpus_directory / "expected.json").read_text(encoding="utf-8"))
    for step in manifest["steps"]:
        events = watch.run_check(
            (corpus_directory / step["snapshot"] / manifest["file"]).read_bytes(), content_type="text/plain"
        )
        assert (watch.run.failed, watch.run.records) == (0, step["records"]), watch.notes
        manifest_keys = {"new": "added_keys", "changed": "changed_keys", "removed": "removed_keys"}
        reported_keys = [(event_type, key.removeprefix(watch.site.origin)) for event_type, key in events]
        yield (
            {
                event_type: sorted(step.get(manifest_key, []))
                for event_type, manifest_key in manifest_keys.items()
            },
            {
                event_type: sorted(key for event, key in reported_keys if event == event_type)
                for event_type in manifest_keys
            },
        )


def iter_content_edits(name):
    """Yield for each snapshot the ids of the entries whose `content` changed. The manifest omits it."""
    previous = {}
    for path in sorted(get_corpus_directory(f"listing-{name}").glob("*/page.xml")):
        entries = ElementTree.parse(path).iterfind("{*}entry")
        current = {entry.findtext("{*}id"): entry.findtext("{*}content", "").split() for entry in entries}
        yield [key for key, content in current.items() if previous.get(key, content) != content]
        previous = current


@pytest.mark.parametrize("name", LISTING_AGENTS)
def test_replayed_history_emits_expected_events(watch, site, name):
    install_gallery_agent(watch, name, site.url("/"))
    if name == "rustsec-atom":
        watch.write_agent_config(
            {
                "records": "entry",
                "key": "id",
                "fields": {field: field for field in ("id", "title", "updated", "summary")},
            }
        )
    for expected, reported in replay_history(watch, name):
        assert reported == expected


@pytest.mark.parametrize("name", ["rustsec-atom", "openjobs-rss"])
def test_feed_needs_only_url_and_emits_no_removals(watch, site, name):
    install_gallery_agent(watch, "rustsec-atom", site.url("/"))
    removed_keys = set()
    steps = zip(replay_history(watch, name), iter_content_edits(name), strict=True)
    for (expected, reported), edited_keys in steps:
        assert reported == {
            "new": sorted(set(expected["new"]) - removed_keys),
            "changed": sorted({*expected["changed"], *edited_keys}),
            "removed": [],
        }
        removed_keys.update(expected["removed"])


def test_houses_agent_reports_and_fetches_only_new_matching_houses(watch):
    with DemoSite() as demo_site:
        install_gallery_agent(watch, "houses", demo_site.url("/search"))
        assert watch.run_check() == []
        demo_site.requests.clear()
        cheap_house, _expensive_house = demo_site.data.add_house(450_000), demo_site.data.add_house(900_000)
        assert watch.run_check() == [("new", str(cheap_house.id))]
        assert watch.events[0].record["agency"] == cheap_house.agency
        assert [line for line in demo_site.requests if "/house/" in line] == [f"GET /house/{cheap_house.id}"]


@pytest.mark.parametrize("path", list_agent_files(ROOT), ids=lambda path: path.stem)
def test_every_gallery_agent_loads(path):
    assert load_agent(path).plan.steps
