import json
import re

import pytest
from apprise import Apprise

from theseus import InputError, Workspace
from theseus.config.secrets import Secrets

URL = "https://example.org/page"


def import_job(importer, name="urls.yaml", **keys):
    return importer.import_single_job(importer.write_source(name, {"url": URL, **keys}))


def get_filtered_text(importer, site, chain, page):
    [imported] = importer.run_import(
        importer.write_source("urls.yaml", {"url": site.set_response("/", page), "filter": chain})
    )
    with Workspace(importer.root) as workspace:
        workspace.run(imported.agent)
        return workspace.records(imported.agent)[0]["text"]


@pytest.mark.parametrize(
    ("chain", "expected"),
    [
        (None, {"format": "text"}),
        (["html2text", "strip"], {}),
        ([{"css": "main"}, "html2text"], {"select": "main", "allow_empty": True}),
        ("element-by-id:news,html2text", {"select": "#news", "allow_empty": True}),
        (
            [{"css": {"selector": "main", "exclude": ".ad"}}, {"html2text": "lynx"}, "sort"],
            {"select": "main", "ignore": ".ad", "filters": ["sort"], "allow_empty": True},
        ),
        ([{"xpath": "//a/@href"}], {"select": "//a/@href", "allow_empty": True}),
        ([{"jq": ".data.items[] | .name"}], {"select": "$.data.items[*].name", "allow_empty": True}),
        (["format-json"], {"format": "json"}),
        (["pdf2text", {"grep": "Total"}], {"format": "pdf", "filters": [{"keep": "Total"}]}),
        (
            [{"css": "a"}, {"re.sub": {"pattern": r"\?v=\d+", "repl": "?"}}],
            {"format": "text", "filters": [{"select": "a"}, {"substitute": r"\?v=\d+", "with": "?"}]},
        ),
    ],
)
def test_common_chains_are_simplified_to_agent_keys(importer, chain, expected):
    assert import_job(importer, filter=chain) == (expected, [])


@pytest.mark.parametrize(
    "selection",
    [{"css": "table > tr"}, {"css": "#t>tr"}, {"xpath": "//table[1]/tr"}, {"xpath": "//*[@id='t']/tr"}],
)
def test_rows_are_found_although_a_browser_adds_tbody(importer, site, selection):
    page = "<p>Out</p><table id=t><tr><td>In</td></tr></table>"
    assert get_filtered_text(importer, site, [selection, "html2text"], page) == "In"


@pytest.mark.parametrize(
    ("chain", "expected"),
    [
        ([{"keep_lines_containing": "1.0 ("}], "b 1.0 (x)"),
        ([{"delete_lines_containing": {"re": "^[ab]"}}], "END\n*c*"),
        ([{"between": {"start": "^a", "end": "END"}}], "b 1.0 (x)\nb 100 (y)"),
        ([{"between": {"start": "absent"}}], ""),
        ([{"between": {"start": "END"}}, {"strip": {"chars": "*", "side": "left"}}], "c*"),
        ([{"strip": {"chars": "ab*)", "splitlines": True}}], "1.0 (x\n100 (y\nEND\nc"),
    ],
)
def test_filters_of_webchanges(importer, site, chain, expected):
    assert get_filtered_text(importer, site, chain, "a\nb 1.0 (x)\nb 100 (y)\nEND\n*c*\n") == expected


def test_html2text_is_markdown_in_webchanges(importer):
    path = importer.write_source(
        "any.yaml", f"url: {URL}\nfilters: [html2text, keep_lines_containing: '**Price**']"
    )
    assert importer.import_single_job(path) == (
        {"filters": [{"keep": r"\*\*Price\*\*"}]},
        ["html2text", "filters.html2text"],
    )


def test_the_request_is_the_same_and_its_secrets_are_only_in_env(importer, site):
    url = (
        site.set_response("/find", "Found").replace("//", "//me:p%40ss-word@")
        + "?q=${HOME}&api_key=k%2Fey-12345"
    )
    keys = {
        "data": "city=San+Jos%C3%A9&kind=a&kind=b&password=it's+%24%7BPATH%7D%5C",
        "headers": {"Accept": "text/html", "X-Private": "header-value"},
        "cookies": {"sid": "abc", "lang": "en-GB-oxendict"},
    }
    [imported] = importer.run_import(importer.write_source("urls.yaml", {"url": url, **keys}))
    with Workspace(importer.root) as workspace:
        workspace.run()
    [request] = site.get_requests("/find")
    assert (request.method, request.query) == ("POST", {"q": "${HOME}", "api_key": "k/ey-12345"})
    assert request.body == b"city=San+Jos%C3%A9&kind=a&kind=b&password=it%27s+%24%7BPATH%7D%5C"
    assert (request.headers["X-Private"], request.cookies) == ("header-value", keys["cookies"])
    assert request.headers["Authorization"] == "Basic bWU6cEBzcy13b3Jk"
    text = imported.path.read_text(encoding="utf-8")
    assert not re.search("ss-word|12345|header-value|abc\n|PATH", text)
    assert "San José" in text and "en-GB" in text
    assert (importer.root / ".env").stat().st_mode & 0o077 == 0
    assert ".env" in (importer.root / ".gitignore").read_text().split()


def test_request_settings(importer):
    keys = {"data": '{"q": 1}', "method": "put", "ssl_no_verify": "yes", "timeout": 90, "encoding": "koi8-r"}
    assert import_job(
        importer, **keys, https_proxy="http://proxy.example:3128", http_proxy="http://b", enabled="no"
    ) == (
        {"json": {"q": 1}, "method": "PUT", "proxy": "http://proxy.example:3128", "verify": False}
        | {"timeout": 90, "encoding": "koi8-r", "format": "text", "paused": True},
        [],
    )


def test_a_browser_job(importer):
    path = importer.write_source(
        "urls.yaml", f"navigate: {URL}\nwait_for: '#app'\nuseragent: Mine\nfilter: html2text"
    )
    assert importer.import_single_job(path) == (
        {"headers": {"User-Agent": "Mine"}, "browser": {"steps": [{"wait": "#app"}]}},
        [],
    )


@pytest.mark.parametrize(
    ("keys", "expected_setting", "paused"),
    [
        ({"filter": [{"jq": ".[] | length"}]}, "filter.jq", True),
        ({"filter": ["my-hook"]}, "filter.my-hook", True),
        ({"filter": [{"grep": "("}]}, "filter.grep", True),
        ({"filter": [{"xpath": "//a["}]}, "filter.xpath", True),
        ({"filter": [{"xpath": "//" + "a" * 40_000}]}, "filter.xpath", True),
        ({"data": "<soap/>"}, "data", True),
        ({"https_proxy": "socks5://localhost:9050"}, "proxy", True),
        ({"compared_versions": 3}, "compared_versions", False),
        ({"never_heard_of": 1}, "never_heard_of", False),
        ({"encoding": "klingon"}, "encoding", False),
        ({"headers": {"Content-Length": 3}}, "headers.Content-Length", False),
        ({"filter": [{"sort": {"numeric": True}}]}, "filter.sort.numeric", False),
    ],
)
def test_unsupported_setting_is_noted_in_the_report_and_the_file(importer, keys, expected_setting, paused):
    settings, notes = import_job(importer, **keys)
    assert (notes, settings.get("paused", False)) == ([expected_setting], paused)
    assert f"# To review: {expected_setting}: " in importer.result.jobs[0].path.read_text()


def test_commands_are_neither_run_nor_copied(importer, site, tmp_path):
    touch = f"touch {tmp_path / 'ran'}"
    importer.write_source("urlwatch.yaml", {"report": {"shell": {"enabled": True, "command": touch}}})
    jobs = [
        {"name": "Disk", "command": touch},
        {"url": "file:///etc/hostname"},
        {"url": site.set_response("/", "Text"), "filter": [{"shellpipe": touch}], "diff_tool": touch},
    ]
    path = importer.write_source("urls.yaml", "\n---\n".join(map(json.dumps, jobs)))
    disk, file, piped = importer.run_import(path, config=importer.source_directory / "urlwatch.yaml")
    assert [(job.job, job.status, job.notes[0].setting) for job in (disk, file)] == [
        ("Disk", "skipped", "command"),
        ("line 3", "skipped", "url"),
    ]
    assert piped.paused and [note.setting for note in piped.notes] == ["filter.shellpipe", "diff_tool"]
    assert [note.setting for note in importer.result.notes] == ["report.shell"]
    with Workspace(importer.root) as workspace:
        workspace.run(piped.agent)
    assert not (tmp_path / "ran").exists() and "touch" not in piped.path.read_text()


@pytest.mark.parametrize(
    ("keys", "reported"),
    [
        ({"additions_only": True}, [True, False]),
        ({"deletions_only": True}, [False, True]),
        ({"diff_filter": [{"grep": "^[@+]"}]}, [True, False]),
    ],
)
def test_only_additions_or_deletions(importer, site, keys, reported):
    importer.run_import(importer.write_source("urls.yaml", {"url": site.url("/"), **keys}))
    with Workspace(importer.root) as workspace:
        pages = ("one\ntwo\n", "one\ntwo\nsix\n", "one\nsix\n")
        assert [bool(site.set_response("/", page) and workspace.run()) for page in pages][1:] == reported


def test_appearing_and_disappearing_element_raises_events(importer, site):
    job = {"url": site.url("/"), "filter": [{"css": "b"}, "html2text"]}
    importer.run_import(
        importer.write_source(
            "urls.yaml", f"{json.dumps(job)}\n---\n{json.dumps(job | {'deletions_only': True})}"
        )
    )
    with Workspace(importer.root) as workspace:
        pages = ("<p>Lamp", "<p>Lamp <b>in stock</b>", "<p>Lamp")
        events = [
            [event.event for event in site.set_response("/", page) and workspace.run()] for page in pages
        ]
    assert events == [[], ["new"], ["removed", "removed"]]


@pytest.mark.parametrize(
    ("jobs", "config", "headers"),
    [
        ("urls.yaml", "urlwatch.yaml", {"Accept": "own"}),
        ("jobs.yaml", "config.yaml", {"DNT": "1", "Accept": "own"}),
    ],
)
def test_defaults_come_from_the_configuration_beside_the_jobs(importer, jobs, config, headers):
    defaults = "  all: {timeout: 5, encoding: latin-1}\n  url: {timeout: 7, headers: {DNT: 1}}"
    defaults += "\n  browser: {enabled: no}"
    importer.write_source(config, f"job_defaults:\n{defaults}" + "\ndatabase: {}" * (jobs == "jobs.yaml"))
    settings, _ = import_job(importer, jobs, headers={"Accept": "own"})
    assert settings == {"headers": headers, "timeout": 7, "encoding": "latin-1", "format": "text"}


SMTP = {"host": "mail.example.org", "port": 587, "user": "me@example.org", "insecure_password": "p@ss/w#rd+1"}
MAIL = {"from": "Watch <me@example.org>", "to": "a@example.org, b@example.org", "method": "smtp"}


@pytest.mark.parametrize(
    ("name", "keys", "expected"),
    [
        (
            "email",
            {**MAIL, "smtp": SMTP},
            {
                "smtp_host": "mail.example.org",
                "port": 587,
                "user": "me@example.org",
                "password": "p@ss/w#rd+1",
            }
            | {"secure_mode": "starttls", "targets": [(False, "a@example.org"), (False, "b@example.org")]},
        ),
        (
            "email",
            {**MAIL, "smtp": {"auth": False, "starttls": False}},
            {"smtp_host": "localhost", "user": None},
        ),
        (
            "telegram",
            {"bot_token": "123456:abc", "chat_id": [-100, 7]},
            {"targets": [(-100, None), (7, None)]},
        ),
        ("slack", {"webhook_url": "https://hooks.slack.com/services/T1/B2/c3"}, {"token_c": "c3"}),
        ("discord", {"webhook_url": "https://discord.com/api/webhooks/12/ab"}, {"webhook_token": "ab"}),
        ("mattermost", {"webhook_url": "https://chat.example/hooks/ab"}, {"token": "ab", "secure": True}),
        ("pushover", {"app": "a1", "user": "u1", "priority": "low"}, {"user_key": "u1", "priority": -1}),
        ("pushbullet", {"api_key": "o.ab"}, {"accesstoken": "o.ab"}),
        ("prowl", {"api_key": "a" * 40, "priority": 1}, {"apikey": "a" * 40, "priority": 1}),
        ("gotify", {"server_url": "http://push.example/", "token": "t1"}, {"token": "t1", "secure": False}),
        ("ntfy", {"topic_url": "https://ntfy.example/news"}, {"host": "ntfy.example", "topics": ["news"]}),
        ("ifttt", {"key": "k1", "event": "change"}, {"webhook_id": "k1", "events": ["change"]}),
        (
            "matrix",
            {"homeserver": "https://m.example", "access_token": "t1", "room_id": "!a:m.example"},
            {"host": "m.example", "password": "t1", "rooms": ["!a:m.example"]},
        ),
        (
            "mailgun",
            {
                "domain": "mg.example.org",
                "api_key": "k1",
                "from_mail": "me@mg.example.org",
                "to": "a@example.org",
            },
            {"apikey": "k1", "user": "me", "targets": [(False, "a@example.org")]},
        ),
    ],
)
def test_reporters_become_destinations(importer, name, keys, expected):
    config = importer.write_source("settings.yaml", {"report": {name: {"enabled": True, **keys}}})
    [imported] = importer.run_import(importer.write_source("urls.yaml", {"url": URL}), config=config)
    assert importer.result.notes == []
    [entry] = importer.read_settings(imported)["notify"]
    assert re.fullmatch(r"\$\{NOTIFY_\w+\}", entry)
    service = Apprise.instantiate(Secrets(importer.root).expand(entry))
    assert {attribute: getattr(service, attribute) for attribute in expected} == expected


def test_keyring_password_gets_a_note(importer):
    config = importer.write_source(
        "settings.yaml", {"report": {"email": {"enabled": True, **MAIL, "smtp": {"auth": True}}}}
    )
    [imported] = importer.run_import(importer.write_source("urls.yaml", {"url": URL}), config=config)
    assert "notify" not in importer.read_settings(imported) and "keyring" in importer.result.notes[0].problem


@pytest.mark.parametrize("monitor_name", ["urlwatch", "webchanges"])
def test_sample_files_are_imported(importer, monitor_name):
    jobs = importer.run_import(importer.samples_directory / monitor_name)
    assert (importer.result.format, importer.result.notes) == (monitor_name, [])
    assert importer.result.secrets == ["NOTIFY_TGRAM"]
    assert [(job.agent, job.status) for job in jobs] == [("news", "created"), (None, "skipped")]
    assert importer.read_settings(jobs[0])["select"] == "main"


@pytest.mark.parametrize(
    ("text", "line", "expected_message"),
    [
        (f"url: {URL}\n---\n\nurl: {URL}\nname: 'open\n", 5, "not valid YAML"),
        (f"url: {URL}\nname: a\n\nurl: {URL}\n", 4, "also set"),
        (f"---\nurl: {URL}\n--- # next\n- a\n", 4, "not a job"),
        ("report: {}\n", 1, "--config"),
        (f'url: {URL}\nheaders: {{"\\ud800": a}}', 1, "escapes"),
        (
            "url: a\na: &a [1,1,1,1,1,1,1,1,1,1,1,1]\nb: &b [" + "*a," * 50 + "]\nc: [" + "*b," * 50 + "]",
            1,
            "limit",
        ),
    ],
)
def test_invalid_file_is_rejected_with_its_line(importer, text, line, expected_message):
    with pytest.raises(InputError, match=expected_message) as raised:
        importer.run_import(importer.write_source("urls.yaml", text))
    assert (raised.value.line, importer.read_workspace_files()) == (line, {})
