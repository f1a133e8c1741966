"""Distill, OPML and plain lists."""

import json

import pytest

from theseus import InputError, Workspace


def make_monitor(includes, excludes=(), **overrides):
    frame = {"index": 0, "includes": includes, "excludes": list(excludes)}
    config = {"selections": [{"frames": [frame]}], "ignoreEmptyText": True, **overrides.pop("config", {})}
    return {"name": "Shop", "uri": "https://example.org/", "config": json.dumps(config), **overrides}


def test_distill(importer, site):
    shop = make_monitor(
        [
            {"type": "css", "expr": "h1"},
            {"type": "xpath", "expr": "//a", "fields": [{"type": "attribute", "name": "id"}]},
        ],
        [{"type": "css", "expr": "small"}],
        uri=site.set_response("/", "<h1>Lamp 12 <small>seen 3</small></h1><a id=n45>Buy 6</a>"),
        config={"regexp": {"expr": r"\d+", "flags": "gim"}},
        tags=["Home"],
        schedule='{"type":"INTERVAL","params":{"interval":5400}}',
        state=40,
    )
    script = make_monitor([{"type": "js", "expr": "send()"}])
    paused = make_monitor([], state=45, schedule='{"type":"LIVE"}')
    jobs = importer.run_import(
        importer.write_source("export.json", {"client": {"local": 1}, "data": [shop, script, paused]})
    )
    assert [(job.agent, job.paused, [note.setting for note in job.notes]) for job in jobs] == [
        ("shop", False, []),
        ("shop-2", True, ["config"]),
        ("shop-3", True, ["schedule"]),
    ]
    assert [importer.read_settings(jobs[0])[key] for key in ("tags", "every")] == [["Home"], "1h30m"]
    with Workspace(importer.root) as workspace:
        workspace.run()
        assert workspace.records("shop") == [{"text": "12\n45"}]


OPML = """<?xml version="1.0" encoding="ISO-8859-1"?>
<opml version="1.0"><head><title>Mine</title></head><body>
  <outline text="News"><outline title="Local">
    <outline text="Café & bar" type="RSS" xmlUrl="https://example.org/feed?a=1&b=2" htmlUrl="https://example.org"/>
  </outline></outline>
  <outline text="Blog" xmlurl="feed://blog.example/atom" category="/Tech/Python"/>
  <outline text="A page" type="link" url="https://example.org/page"/>
  <outline text="Mail" xmlUrl="mailto:me@example.org"/>
</body></opml>"""


def test_opml(importer):
    *jobs, mail = importer.run_import(importer.write_source("subscriptions.xml", OPML.encode("latin-1")))
    assert list(map(importer.read_settings, jobs)) == [
        {
            "title": "Café & bar",
            "tags": ["News", "Local"],
            "url": "https://example.org/feed?a=1&b=2",
            "records": "feed",
        },
        {"title": "Blog", "tags": ["Tech", "Python"], "url": "http://blog.example/atom", "records": "feed"},
        {"title": "A page", "url": "https://example.org/page"},
    ]
    assert jobs[0].agent == "cafe-bar"
    assert (mail.job, mail.status) == ("Mail", "skipped")


def test_url_list(importer):
    lines = [
        "\ufeff# Mine",
        "https://example.org/a,b work, to read",
        "",
        '"https://example.org/prices?x=1,2",shop,,',
        "example.org/terms  # the small print",
        "not an address",
        "https://example.org/a,b ['d383df39-fe4e-42fb-90c0-9fea79c855a0']",
    ]
    jobs = importer.run_import(importer.write_source("list.txt", "\r\n".join(lines)))
    assert [importer.read_settings(job) for job in jobs if job.path] == [
        {"tags": ["work", "to read"], "url": "https://example.org/a,b"},
        {"tags": ["shop"], "url": "https://example.org/prices?x=1,2"},
        {"url": "https://example.org/terms"},
        {"url": "https://example.org/a,b"},
    ]
    assert [(job.job, job.notes[0].setting) for job in jobs if job.notes] == [
        ("line 6", "url"),
        ("line 7", "tags"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        'url;tags\nhttps://example.org/a;"b, c"\nhttps://example.org/d;',
        'tags,url\n"b, c",https://example.org/a\n,https://example.org/d',
    ],
)
def test_csv_url_list(importer, text):
    _, *jobs = importer.run_import(importer.write_source("list.csv", text))
    assert list(map(importer.read_settings, jobs)) == [
        {"tags": ["b", "c"], "url": "https://example.org/a"},
        {"url": "https://example.org/d"},
    ]


NESTED_ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))


@pytest.mark.parametrize(
    ("name", "text", "expected_message"),
    [
        ("a.opml", OPML[:300], "cut or malformed"),
        ("a.xml", "<rss/>", "not OPML"),
        ("a.json", '{"data": [', "cut or malformed"),
        ("a.json", "[]", "not a Distill export"),
        ("a.json", "[" * 100_000, "limit"),
        ("a.txt", "", "no URL to watch"),
        ("a.txt", "Dear all,\nsee you soon", "no URL to watch"),
        ("a.txt", "https://example.org".encode("utf-16"), "UTF-8"),
    ],
)
def test_invalid_file_is_rejected(importer, name, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        importer.run_import(importer.write_source(name, text))
    assert importer.read_workspace_files() == {}


@pytest.mark.parametrize("entities", ['<!ENTITY e0 "ha">' + NESTED_ENTITIES, '<!ENTITY e10 SYSTEM "{}">'])
def test_entities_are_not_expanded(importer, entities):
    private = importer.write_source("private.txt", "Private")
    body = '<opml><body><outline text="&e10;" xmlUrl="https://example.org"/></body></opml>'
    [job] = importer.run_import(
        importer.write_source("a.opml", f"<!DOCTYPE opml [{entities.format(private.as_uri())}]>{body}")
    )
    assert job.job == "&e10;"
