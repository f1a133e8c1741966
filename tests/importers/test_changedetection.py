"""The samples are backups by changedetection.io 0.60 and 0.49, of four local pages that changed twice."""

import json
import zipfile

import pytest

from tests.support.cli import run_cli
from theseus import Workspace
from theseus.config.secrets import Secrets

URL = "https://example.org/page"
SAMPLE_ORIGIN = b"127.0.0.1:18471"


def write_backup(importer, watch, *, tags=None, application=None, requests=None, files=None):
    importer.write_source(
        "changedetection.json", {"settings": {"application": application, "requests": requests}}
    )
    for name, content in {"w/watch.json": {"url": URL, **watch}, **(files or {})}.items():
        importer.write_source(name, content)
    for key, tag in (tags or {}).items():
        importer.write_source(f"{key}/tag.json", tag)
    return importer.source_directory


def translate_watch(importer, watch, **overrides):
    settings, notes = importer.import_single_job(write_backup(importer, watch, **overrides))
    return {key: value for key, value in settings.items() if (key, value) != ("every", "3h")}, notes


def collect_alert_flags(importer, site, watch, pages, **overrides):
    """Import `watch`, check each of `pages`, and return whether each after the first raised an alert."""
    importer.run_import(write_backup(importer, {"url": site.url("/"), **watch}, **overrides))
    with Workspace(importer.root) as workspace:
        reports = [site.set_response("/", page) and workspace.check() for page in pages]
    assert not any(run.failed for report in reports for run in report.runs)
    return [bool(report.events) for report in reports[1:]]


def render_product(price, in_stock=True):
    stock = "https://schema.org/" + ("InStock" if in_stock else "OutOfStock")
    offer = {"@type": "Offer", "price": price, "priceCurrency": "EUR", "availability": stock}
    markup = json.dumps({"@type": "Product", "name": "Kettle", "offers": offer})
    return f'<html><script type="application/ld+json">{markup}</script><h1>Kettle</h1></html>'


def render_news(day, visitors):
    content = f'<p>Council meets on {day}<p>Visitors: {visitors}<p class="ad">{visitors}'
    return f"<html><body><nav>Home</nav><main>{content}</main></body></html>"


@pytest.fixture(params=["0.60", "0.49"])
def sample(request, importer, site):
    """The path of a sample backup whose URLs point to this test's site."""
    with zipfile.ZipFile(importer.samples_directory / f"changedetection-{request.param}.zip") as archive:
        origin = site.origin.removeprefix("http://").encode()
        return importer.write_archive(
            {name: archive.read(name).replace(SAMPLE_ORIGIN, origin) for name in archive.namelist()}
        )


def test_sample_backup_is_imported(importer, site, sample):
    jobs = {job.agent: job for job in importer.run_import(sample)}
    assert {name: job.snapshots for name, job in jobs.items()} == {
        "long": 3,
        "town-news": 3,
        "kettle": 2,
        "release": 3,
    }
    assert [note for job in jobs.values() for note in job.notes] + importer.result.notes == []
    settings = importer.read_settings(jobs["town-news"])
    [destination] = settings.pop("notify")
    assert settings == {
        "title": "Town news",
        "tags": ["Town"],
        "url": site.url("/news"),
        "headers": {"Authorization": "${SITE_127_0_0_1_AUTHORIZATION}"},
        "select": "//main",
        "ignore": ['//p[@class="ad"]'],
        "filters": [{"drop": r"(?i)visitors: \d+"}],
        "alert_if": 'text contains "council"',
        "every": "30m",
        "timezone": "Europe/Berlin",
        "active": {"hours": "08:00-18:30", "days": "mon-fri"},
    }
    assert Secrets(importer.root).expand(destination).startswith("json://clerk:tag-password@")
    assert importer.read_settings(jobs["release"])["notify"] == []
    assert "price < 40" in importer.read_settings(jobs["kettle"])["alert_if"]
    leaks = [
        name
        for name, content in importer.read_workspace_files().items()
        if content and b"tag-password" in content
    ]
    assert leaks == [".env"]


def test_history_supports_diff_and_find_and_is_the_baseline(importer, site, sample):
    def run_command(*arguments):
        result = run_cli(*arguments, cwd=importer.root)
        assert result.status == 0, result.err
        return result

    run_command("import", sample)
    assert "[-Tuesday-]{+Friday+}" in run_command("diff", "town-news").out
    assert "within [-29-]{+28+} days" in run_command("diff", "long").out
    matches = run_command("find", "meets on #Find[1]", "--json").json
    assert [match["values"] for match in matches] == [["Monday"], ["Tuesday"], ["Friday"]]
    assert matches[0]["first_seen"] < matches[2]["first_seen"]

    site.set_response("/news", render_news("Sunday", 7))
    site.set_response("/kettle", render_product(30))
    site.set_response("/api", {"release": {"version": "1.2"}})
    with Workspace(importer.root) as workspace:
        pieces = workspace.diff("long").pieces
    lines = "".join(text for kind, text in pieces if kind != "removed").splitlines()
    site.set_response("/long", "".join(f"<p>{line}" for line in lines) + "</html>")
    site.set_response("/town")
    assert [event["agent"] for event in run_command("run", "--json").json] == ["town-news"]
    assert "[-Friday" in run_command("diff", "town-news").out
    site.set_response("/news", render_news("Sunday", 8))
    assert run_command("run", "--json").json == []
    site.set_response("/news", render_news("Monday", 9))
    assert [event["agent"] for event in run_command("run", "--json").json] == ["town-news"]
    assert "Monday" in site.get_requests("/town")[1].json["message"]
    assert site.get_requests("/news")[0].headers["Authorization"] == "Bearer header-token-123"

    before = run_command("diff", "town-news", "--list", "--json").json
    assert {job["snapshots"] for job in run_command("import", sample, "--json").json} == {0}
    assert run_command("diff", "town-news", "--list", "--json").json == before


def test_directory_and_nested_archive_import_the_same_jobs(importer, sample, tmp_path):
    with zipfile.ZipFile(sample) as archive:
        archive.extractall(tmp_path / "unpacked")
        nested = {f"backups/may/{name}": archive.read(name) for name in archive.namelist()}
    assert [job.status for job in importer.run_import(tmp_path / "unpacked")] == ["created"] * 4
    assert [
        job.status for job in importer.run_import(importer.write_archive(nested | {"__MACOSX/._may": b"\0"}))
    ] == ["exists"] * 4


def test_snapshots_are_stored_as_plain_text(importer):
    index = "30,/datastore/w/c.txt\r\n10,a.txt\r\n20,b.txt\r\n25,gone.txt\r\n"
    texts = {
        "w/a.txt": "Gone",
        "w/b.txt": '{"cut": <b>one secret-value',
        "w/c.txt": '{"cut": <b>two secret-value',
    }
    watch = {"headers": {"X-Key": "secret-value"}, "extract_lines_containing": ["absent"]}
    [job] = importer.run_import(write_backup(importer, watch, files={"w/history.txt": index, **texts}))
    assert [note.setting for note in job.notes] == ["history"]
    with Workspace(importer.root) as workspace:
        assert [version.at for version in workspace.versions(job.agent)] == [10, 20, 30]
        new_text = "".join(text for kind, text in workspace.diff(job.agent).pieces if kind != "removed")
        assert new_text == '{"cut": <b>two ${EXAMPLE_ORG_X_KEY}'
        assert [(match.first_seen, match.last_seen) for match in workspace.find("cut b")] == [(20, 30)]


def test_history_is_completed_by_the_next_import(importer):
    files = {"w/history.txt": "10,a.txt\n", "w/a.txt": "One", "w/b.txt": "Two"}
    assert importer.run_import(write_backup(importer, {}, files=files))[0].snapshots == 1
    importer.write_source("w/history.txt", "10,a.txt\n20,b.txt\n30,a.txt\n")
    assert [(job.status, job.snapshots) for job in importer.run_import(importer.source_directory)] == [
        ("exists", 2)
    ]


@pytest.mark.parametrize(
    ("watch", "expected"),
    [
        ({"include_filters": ["h1", ".a"]}, {"select": "h1, .a"}),
        ({"include_filters": ["h1", "xpath1://p"]}, {"select": "//h1 | //p"}),
        ({"include_filters": ["jq:.a[0].b"]}, {"select": "$.a[0].b"}),
        ({"css_filter": "h1", "tag": "a, b"}, {"tags": ["a", "b"], "select": "h1"}),
        (
            {"url": f"source:{URL}", "include_filters": ["a"]},
            {"format": "text", "filters": [{"select": "a"}]},
        ),
        ({"remove_duplicate_lines": True, "sort_text_alphabetically": True}, {"filters": ["unique", "sort"]}),
        ({"method": "POST", "body": "a=1"}, {"form": {"a": "1"}}),
        ({"paused": True, "time_between_check": {"days": 1, "hours": 2}}, {"every": "1d2h", "paused": True}),
        ({"time_between_check": {"days": 1}, "time_between_check_use_default": True}, {}),
    ],
)
def test_watch_settings_are_translated(importer, watch, expected):
    assert translate_watch(importer, watch) == (expected, [])


def test_browser_steps(importer):
    steps = [
        {"operation": "Goto site"},
        {"operation": "Click element if exists", "selector": "#cookies"},
        {"operation": "Enter text in field", "selector": "#city", "optional_value": "CA-91101"},
        {"operation": "Enter text in field", "selector": "#field2", "optional_value": "hunter22"},
        {"operation": "Press Enter"},
        {"operation": "Wait for text", "optional_value": "Results"},
        {"operation": "Execute JS", "optional_value": "go()"},
    ]
    watch = {"fetch_backend": "html_webdriver", "browser_steps": steps, "webdriver_delay": 3}
    settings, notes = translate_watch(importer, watch)
    assert settings["browser"]["steps"] == [
        {"click": "#cookies", "optional": True},
        {"fill": {"#city": "CA-91101"}},
        {"fill": {"#field2": "${EXAMPLE_ORG_FIELD2}"}},
        {"press": "Enter"},
        {"wait": '//*[text()[contains(., "Results")]]'},
        {"wait": 3},
    ]
    assert (notes, settings["paused"]) == (["browser_steps"], True)


def test_tags_and_global_settings_are_inherited(importer):
    tags = {
        "t1": {"title": "Muted", "notification_urls": ["json://muted.example"], "notification_muted": True},
        "t2": {"title": "By address", "url_match_pattern": "*.org/*", "include_filters": ["main"]},
        "t3": {"title": "Other", "include_filters": ["nav"]},
    }
    application = {
        "global_subtractive_selectors": ["footer"],
        "notification_urls": ["posts://all.example/in"],
    }
    requests = {"extra_proxies": [{"proxy_name": "a", "proxy_url": "http://me:pw@proxy.example:8080"}]}
    files = {"headers-byaddress.txt": "# A comment\nAccept: text/html\n"}
    assert translate_watch(
        importer, {"tags": ["t1"]}, tags=tags, application=application, requests=requests, files=files
    ) == (
        {"tags": ["Muted", "By address"], "headers": {"Accept": "text/html"}, "select": "main"}
        | {"proxy": "http://me:${PROXY_PASSWORD}@proxy.example:8080", "ignore": ["footer"]}
        | {"notify": ["${NOTIFY_HTTPS}"]},
        ["notification_urls"],
    )
    assert Secrets(importer.root).expand("${NOTIFY_HTTPS}") == "https://all.example/in"


def test_time_windows_that_differ_by_day_or_pass_midnight(importer):
    def make_day(start, hours):
        return {"enabled": True, "start_time": start, "duration": {"hours": hours, "minutes": "0"}}

    limit = {"enabled": True, "monday": make_day("22:00", "4"), "friday": make_day("09:00", "1")}
    application = {"scheduler_timezone_default": "Asia/Tokyo"}
    assert translate_watch(
        importer, {}, requests={"time_schedule_limit": limit}, application=application
    ) == (
        {
            "timezone": "Asia/Tokyo",
            "active": {"hours": ["09:00-10:00", "22:00-02:00"], "days": ["mon", "fri"]},
        },
        ["time_schedule_limit"],
    )


@pytest.mark.parametrize(
    ("watch", "expected_setting", "paused"),
    [
        ({"include_filters": ["xpath://a[matches(., 'x')]"]}, "include_filters", True),
        ({"url": URL + "?d={% now 'utc' %}"}, "url", True),
        ({"proxy": "unlisted"}, "proxy", True),
        ({"processor": "image_ssim_diff"}, "processor", False),
        ({"llm_intent": "Only price cuts"}, "llm_intent", False),
        ({"notification_body": "{{diff_added}}"}, "notification_body", False),
        ({"notification_urls": ["nosuch://token-value"]}, "notification_urls", False),
        (
            {"conditions": [{"field": "levenshtein_ratio", "operator": "<", "value": "0.9"}]},
            "conditions",
            False,
        ),
        ({"a_later_feature": True}, "a_later_feature", False),
    ],
)
def test_unsupported_setting_gets_a_note(importer, watch, expected_setting, paused):
    settings, notes = translate_watch(importer, watch)
    assert (notes, settings.get("paused", False)) == ([expected_setting], paused)
    assert "token-value" not in str(importer.result) + str(importer.read_workspace_files())


def make_condition(field, operator, value):
    return {"field": field, "operator": operator, "value": value}


@pytest.mark.parametrize(
    ("watch", "pages", "expected"),
    [
        ({"ignore_text": ["Seen (x)"]}, ["a|SEEN (x) 1", "a|seen (x) 2", "b|seen (x) 2"], [False, True]),
        (
            {"ignore_text": ["/from.*?to/s"]},
            ["a|1 from|2|to 3", "a|4 from|5|to 6", "b|from to"],
            [False, True],
        ),
        (
            {"extract_text": [r"/v(\d)\.\d/", "beta"]},
            ["v1.0 a", "v1.1 b", "v2.1", "v2.1 Beta"],
            [False, True, True],
        ),
        ({"extract_lines_containing": ["price"]}, ["Price 1|a", "Price 1|b", "Price 2|b"], [False, True]),
        (
            {"trigger_text": ['"Sale"', r"/^\d+ left$/"]},
            ["a", "b", 'a "sale"', "to|3 left|go"],
            [False, True, True],
        ),
        (
            {"text_should_not_be_present": ["sold out", "/gone/"]},
            ["a", "Sold out", "GONE", "here"],
            [False, False, True],
        ),
        (
            {"ignore_text": ["seen \u00a0by"], "trigger_text": ["a  b"]},
            ["a b|seen by 1", "a b|seen by 2", "a b c"],
            [False, True],
        ),
        ({"filter_text_removed": False}, ["a|b|c", "a|b", "a|b|d"], [False, True]),
        (
            {
                "conditions": [
                    make_condition("word_count", ">", "2"),
                    make_condition("page_filtered_text", "!in", "x"),
                ]
            },
            ["a", "a b", "a b x", "a b c"],
            [False, False, True],
        ),
        (
            {"include_filters": ["p"], "conditions": [make_condition("extracted_number", "<", "1000")]},
            ["$1,200", "$1,100", "$999", "Ask us"],
            [False, True, True],
        ),
    ],
)
def test_text_rules_decide_alerts(importer, site, watch, pages, expected):
    assert (
        collect_alert_flags(importer, site, watch, ["<p>" + page.replace("|", "<p>") for page in pages])
        == expected
    )


def test_trigger_text_applies_to_a_feed(importer, site):
    titles = ("News", "More news", "Big sale")
    feeds = [f"<rss><channel><item><title>{title}</title></item></channel></rss>" for title in titles]
    assert collect_alert_flags(importer, site, {"trigger_text": ["sale"]}, feeds) == [False, True]


@pytest.mark.parametrize(
    ("rules", "states", "expected"),
    [
        ({}, [(50, True), (50, False), (50, True), (49, True)], [False, True, True]),
        (
            {"in_stock_processing": "all_changes", "follow_price_changes": False},
            [(50, True), (40, True), (40, False)],
            [False, True],
        ),
        ({"price_change_min": 40, "price_change_max": 60}, [(50,), (40,), (39,), (61,)], [False, True, True]),
        ({"price_change_threshold_percent": 10}, [(100,), (90,), (80,)], [False, True]),
    ],
)
def test_price_mode(importer, site, rules, states, expected):
    files = {"w/restock_diff.json": {"restock_diff": rules}}
    pages = [render_product(*state) for state in states]
    assert collect_alert_flags(importer, site, {"processor": "restock_diff"}, pages, files=files) == expected
