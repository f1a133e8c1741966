"""For any input, an import either writes agents that load, or raises InputError and changes nothing."""

import json
import os
import random
import shutil
import zipfile

import pytest

from tests.support.agents import load_agent
from theseus import InputError
from theseus.config.secrets import Secrets
from theseus.importers.secrets import SecretCollector

ROUNDS = int(os.environ.get("THESEUS_FUZZ_ROUNDS", 60))
URL = "https://me:pw@example.org/page?key=1&q=2"
TEXTS = [
    *(
        "",
        " ",
        "\n",
        "\0",
        "\x85",
        "\u2028",
        "\xa0a",
        "\ud800",
        "é日",
        "“a”",
        "'",
        '"',
        "\\",
        "a\\",
        "#",
        "a #b",
        ": ",
    ),
    *(
        "${HOME}",
        "$${A}",
        "{{ a }}",
        "(",
        "[",
        "/(/",
        "/a/zz",
        "/a/L",
        "(?i)a",
        "a{999999}",
        "\\9",
        "-",
        "null",
        "1e999",
    ),
    *(
        "//a[",
        "//@b",
        "a > tr",
        "a:b",
        ":has(",
        "json:",
        "json:$[",
        "jq:.[",
        "xpath:",
        "source:",
        "$.a",
        ".a|",
        "*",
    ),
    *(
        "http://",
        "http://[",
        "http://a:b",
        "https://a@b/?pw=%ff",
        "mailto://",
        "post://",
        "a=1&b",
        "{",
        "25:00",
        "x" * 3000,
    ),
]
UNEXPECTED_VALUES = [
    *TEXTS,
    None,
    True,
    False,
    0,
    -1,
    7,
    0.5,
    1e-9,
    1e300,
    10**40,
    [],
    [None],
    [[]],
    [{}],
    {},
    {"": ""},
    {"a": {"b": []}},
]
FILTERS = [
    {"css": {"selector": "a", "exclude": "b", "skip": 1, "maxitems": 2, "method": "xml"}},
    {"xpath": {"path": "//a", "exclude": "//b"}},
    {"element-by-class": "a"},
    {"jq": ".a[] | select(.b == 1) | {c}"},
    {"html2text": {"method": "lynx"}},
    {"re.sub": {"pattern": "(a)", "repl": "\\1"}},
    {"sort": {"separator": ",", "reverse": True}},
    {"strip": {"chars": "a", "side": "left"}},
    {"between": {"start": "a", "end": "b"}},
    {"format-json": 2},
    *({"grep": "a"}, "html2text", "pdf2text", "beautify", "sha1sum"),
]
JOB = {
    "name": "A",
    "tags": ["a"],
    "url": URL,
    "params": {"a": 1},
    "headers": {"A": "bcdefgh"},
    "cookies": {"a": "b"},
    "data": {"password": "a", "b": [1]},
    "method": "POST",
    "timeout": 3,
    "proxy": "a:1",
    "encoding": "utf-8",
    "use_browser": False,
    "wait_for": "a",
    "wait_for_timeout": 1,
    "retries": 1,
    "diff_filter": [{"grep": "^[+]"}],
}
SMTP = {"host": "example.org", "port": 25, "insecure_password": "a"}
CONFIG = {
    "job_defaults": {"all": {"headers": {"B": "c"}}, "url": {"filter": ["sort"]}},
    "report": {
        "email": {"enabled": True, "from": "a@example.org", "to": "b@example.org", "smtp": SMTP},
        "telegram": {"enabled": True, "bot_token": "1:a", "chat_id": [1]},
        "gotify": {"enabled": True, "server_url": "https://example.org", "token": "a"},
    },
}
DAY = {"enabled": True, "start_time": "08:00", "duration": {"hours": "2", "minutes": "0"}}
WATCH = {
    "url": URL,
    "title": "A",
    "tags": ["t"],
    "method": "POST",
    "body": '{"token": "a"}',
    "headers": {"A": "b"},
    "include_filters": ["a", "//b"],
    "subtractive_selectors": ["c"],
    "ignore_text": ["/a/s", "b"],
    "extract_text": ["/(a)/", "b"],
    "trigger_text": ["a", "/b/"],
    "extract_lines_containing": ["a"],
    "conditions": [{"field": "page_filtered_text", "operator": "contains_regex", "value": "a"}],
    "time_between_check": {"hours": 1},
    "time_schedule_limit": {"enabled": True, "timezone": "UTC", "monday": DAY},
    "notification_urls": ["json://example.org"],
}
STEPS = [
    {"operation": name, "selector": "a", "optional_value": "1"}
    for name in ("Enter text in field", "Wait for seconds", "Wait for text in element")
]
DATASTORE = {
    "watching": {
        "a": WATCH,
        "b": {
            "url": URL,
            "processor": "restock_diff",
            "restock_settings": {"price_change_min": 1, "price_change_threshold_percent": 1},
        },
        "c": {"url": URL, "fetch_backend": "html_webdriver", "browser_steps": STEPS, "webdriver_delay": 1},
    },
    "settings": {
        "requests": {"timeout": 9, "extra_proxies": [{"proxy_name": "a", "proxy_url": "http://a"}]},
        "application": {"tags": {"t": {"title": "T", "url_match_pattern": "*", "ignore_text": ["a"]}}},
    },
}
FRAME = {"includes": [{"type": "css", "expr": "a", "fields": [{"type": "attribute", "name": "b"}]}]}
MONITOR = {
    "name": "A",
    "uri": URL,
    "tags": ["a"],
    "schedule": {"type": "CRON", "params": {"expr": "0 9 * * *"}},
}
MONITOR["config"] = {"selections": [{"frames": [FRAME]}], "regexp": {"expr": "a", "flags": "gi"}}
OPML = '<opml><body><outline text="A"><outline text="B" xmlUrl="https://a.example"/></outline></body></opml>'


def mutate_value(value, rng, rate=0.06):
    if rng.random() < rate:
        return (
            value + rng.choice(TEXTS)
            if isinstance(value, str) and rng.random() < 0.4
            else rng.choice(UNEXPECTED_VALUES)
        )
    if isinstance(value, dict):
        return {
            rng.choice(TEXTS) if rng.random() < rate / 4 else key: mutate_value(item, rng)
            for key, item in value.items()
        }
    return [mutate_value(item, rng) for item in value] if isinstance(value, list) else value


def corrupt_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        offset = rng.randrange(len(content) + 1)
        replacement = rng.choice([rng.randbytes(1), rng.choice(TEXTS).encode(errors="replace")])
        content[offset : offset + rng.choice([0, len(replacement), len(replacement), 9])] = replacement
    return bytes(content)


def write_urlwatch_jobs(importer, rng):
    importer.write_source("urlwatch.yaml", mutate_value(CONFIG, rng, 0) if rng.random() < 0.3 else {})
    job_values = [
        mutate_value(JOB | {"filter": rng.choices(FILTERS, k=rng.randrange(5))}, rng, 0) for _ in range(3)
    ]
    return importer.write_source("urls.yaml", "\n---\n".join(map(json.dumps, job_values)))


def write_corrupt_yaml(importer, rng):
    return importer.write_source(
        "jobs.yaml",
        corrupt_bytes((importer.samples_directory / "webchanges" / "jobs.yaml").read_bytes(), rng),
    )


def write_datastore(importer, rng):
    index = corrupt_bytes(b"10,a.txt\n20,b.txt\n", rng)
    return importer.write_archive(
        {
            "url-watches.json": mutate_value(DATASTORE, rng, 0),
            "a/history.txt": index,
            "a/a.txt": rng.randbytes(9),
        }
    )


def write_corrupt_archive(importer, rng):
    archive_path = importer.write_archive(
        {"a/watch.json": {"url": URL}, "é": ""}, rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
    )
    return importer.write_source("backup.zip", corrupt_bytes(archive_path.read_bytes(), rng))


def write_distill_export(importer, rng):
    return importer.write_source("export.json", {"data": [mutate_value(MONITOR, rng) for _ in range(3)]})


def write_opml(importer, rng):
    # Few edits leave XML well-formed, so half of them go into a title.
    with_corrupt_title = OPML.encode().replace(b'"B"', b'"%s"' % corrupt_bytes(b"Blog", rng))
    return importer.write_source(
        "feeds.opml", rng.choice([with_corrupt_title, corrupt_bytes(OPML.encode(), rng)])
    )


def write_url_list(importer, rng):
    return importer.write_source(
        "list.txt", corrupt_bytes(f'{URL} a, b\n"{URL}",c\nexample.org\n'.encode(), rng)
    )


@pytest.mark.parametrize(
    "write_input",
    [
        write_urlwatch_jobs,
        write_corrupt_yaml,
        write_datastore,
        write_corrupt_archive,
        write_distill_export,
        write_opml,
        write_url_list,
    ],
)
def test_fuzzed_input_imports_or_raises_input_error(importer, write_input):
    created_count = 0
    for seed in range(ROUNDS):
        shutil.rmtree(importer.root)
        importer.root.mkdir()
        path = write_input(importer, random.Random(seed))
        try:
            created = [job for job in importer.run_import(path) if job.status == "created"]
        except InputError as error:
            assert error.file and importer.read_workspace_files() == {}, (seed, error)
            continue
        created_count += len(created)
        for job in created:
            if "browser" in importer.read_settings(job):
                try:
                    load_agent(job.path)
                except InputError as error:
                    assert "extra" in error.problem or "Chromium" in error.problem, seed
        before = importer.read_workspace_files()
        assert "created" not in [job.status for job in importer.run_import(path)], seed
        assert {
            name: content
            for name, content in importer.read_workspace_files().items()
            if ".theseus" not in name
        }.items() <= before.items(), seed
    assert created_count


@pytest.mark.parametrize("text", ["a\xa0b", "a\x85b", "“a”", "?a", "a: b", "null", "1.0", " a", "a\n"])
def test_text_round_trips_through_yaml(importer, text):
    job = {
        "url": "https://example.org",
        "data": {text: ["a", text]},
        "filter": [{"re.sub": {"pattern": "a", "repl": text}}],
    }
    settings, notes = importer.import_single_job(importer.write_source("urls.yaml", job))
    assert (settings["form"], settings["filters"][0]["with"], notes) == (job["data"], text, [])


def test_secrets_round_trip_through_the_env_file(tmp_path):
    rng, secret_collector = random.Random(0), SecretCollector(tmp_path)
    fragments = [*(text for text in TEXTS[:-1] if text not in ("", "\ud800")), "\r", "\t", "\\n", "="]
    values = ["".join(rng.choices(fragments, k=rng.randint(1, 3))) for _ in range(1000)]
    references = [secret_collector.add_secret("a", value) for value in values]
    secret_collector.save(secret_collector.filter_new_names(reference[2:-1] for reference in references))
    assert list(map(Secrets(tmp_path).expand, references)) == values
