"""The commands, agent keys, routes and metrics of commit 0b335a3. Never change or remove a name here."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from theseus import Workspace
from theseus.demo import DemoSite

COMMAND_OPTIONS = {
    "demo": "--serve --port --json",
    "init": "",
    "add": "--name --pick --browser --print",
    "try": "--urls --limit -n --json",
    "run": "--json --quiet -q --serial --cluster --db",
    "serve": "--port --host --public-url --cluster --db",
    "records": "--all --limit -n --json --csv --db",
    "events": "--kind --key --since --until --after --all --limit -n --json --csv --db",
    "diff": "--url --list --context --whole --json --db",
    "status": "--check --json --db",
    "notify": "--test --retry --discard --db",
    "plan": "--format -f --output -o --timeline --run --json --input -i --serial --db",
    "operators": "",
    "extract": "--reuse --explain --workers --json --cluster",
    "index": "--rebuild --forget --db --json",
    "find": "--agent -a --since --until --limit -n --context --example -e --sample --csv --json --db",
    "import": "--config --format --dry-run --json --db",
    "schema": "",
    "prune": "--older-than --forget --dry-run --db --json",
    "backup": "--db --json",
    "copy-store": "--replace --db",
    "verify": "--db --json",
}

# The keys of the first line that each command prints with --json.
JSON_OUTPUT_KEYS = {
    "events": "id agent event key url record previous at",
    "status": "agent state problem urls failing records last_check last_event undelivered",
    "diff terms": "old new pieces",
    "diff terms --list": "id at url size",
    "index agents": "folder added changed deleted unchanged bytes_read skipped",
    "find refunded": "document values start end first_seen last_seen",
    "prune --dry-run --older-than 1y": "events versions segments bytes_before bytes_after",
    "backup .": "file bytes",
    "import urls.txt --dry-run": "job status agent paused snapshots notes",
}

# By the agent key that contains them. The empty string stands for the top level.
AGENT_KEYS = {
    "": "title tags url urls urls_file form json method headers cookies proxy verify timeout max_size "
    "retries per_host delay robots login browser encoding format select ignore filters records fields "
    "extract key next crawl sitemap max_pages details where alert_on alert_if allow_empty confirm "
    "notify every cron timezone active paused keep plan inputs",
    "login": "url form select logged_in submit_to",
    "browser": "steps next_steps screenshot executable",
    "browser.steps": "wait click fill press scroll optional",
    "filters": "keep drop substitute extract with select ignore sort unique reverse",
    "fields": "select type pattern all watch decimal order",
    "extract": "endpoint model fields key instructions per budget retries timeout concurrency options",
    "crawl": "include exclude depth",
    "sitemap": "include exclude",
    "details": "url fields every encoding format",
    "notify": "url name digest at title template headers timeout",
    "active": "hours days",
}

METRIC_NAMES = (
    "agents agents_failing agents_scheduled agents_running events_unread alerts_undelivered servers "
    "runs_total checks_total checks_failed_total requests_total "
    'events_total{event="new"} events_total{event="changed"} '
    'events_total{event="removed"} start_delay_seconds_sum start_delay_seconds_count '
    'start_delay_seconds_bucket{le="+Inf"} scheduler_last_tick_timestamp_seconds'
)

# By route: its parameters and the keys of its responses, from the release's /api/openapi.json.
API_ROUTES = json.loads(Path(__file__).with_name("fixtures").joinpath("api_routes.json").read_bytes())

_TOKEN = "synthetic-access-token"
_THESEUS = [sys.executable, "-m", "theseus"]


def run_command(*arguments, cwd=None):
    process = subprocess.run([*_THESEUS, *arguments], cwd=cwd, capture_output=True, encoding="utf-8")
    assert process.returncode == 0, process.stderr
    return process.stdout


def collect_key_paths(schema, document, prefix=""):
    """Return the dotted path of each property in `schema`, resolving references in `document`."""
    if "$ref" in schema:
        target = document
        for name in schema["$ref"].split("/")[1:]:
            target = target[name]
        return collect_key_paths(target, document, prefix)
    paths = set()
    for name, property_schema in schema.get("properties", {}).items():
        paths |= {prefix + name, *collect_key_paths(property_schema, document, f"{prefix}{name}.")}
    for member in [*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")]:
        if isinstance(member, dict):
            paths |= collect_key_paths(member, document, prefix)
    return paths


def describe_routes(document):
    """Return the parameter names and response keys of each route in the OpenAPI `document`."""

    def collect_body_keys(message):
        return collect_key_paths(
            message.get("content", {}).get("application/json", {}).get("schema", {}), document
        )

    routes = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            parameters = {parameter["name"] for parameter in operation.get("parameters", ())}
            routes[f"{method.upper()} {path}"] = {
                "parameters": parameters | collect_body_keys(operation.get("requestBody", {})),
                **{
                    status: collect_body_keys(response) for status, response in operation["responses"].items()
                },
            }
    return routes


@pytest.fixture(scope="module")
def demo_root(tmp_path_factory):
    """A workspace that has checked the demo site before and after a change."""
    root = tmp_path_factory.mktemp("demo")
    (root / "urls.txt").write_text("https://example.org/\n", encoding="utf-8")
    with DemoSite() as site:
        site.write_agents(root)
        with Workspace(root) as workspace:
            workspace.run()
            site.change()
            workspace.run()
        yield root


@pytest.fixture(scope="module")
def fetch_text(demo_root):
    """A function that returns the response to a GET of a path from `theseus serve`."""
    command, environment = [*_THESEUS, "serve", "--port", "0"], os.environ | {"THESEUS_TOKEN": _TOKEN}
    with subprocess.Popen(
        command, cwd=demo_root, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            origin = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]

            def fetch(path):
                request = Request(origin + path, headers={"Authorization": f"Bearer {_TOKEN}"})
                with urlopen(request, timeout=60) as response:
                    return response.read().decode()

            yield fetch
        finally:
            process.terminate()


@pytest.mark.parametrize("command", COMMAND_OPTIONS)
def test_command_options(command):
    options = re.findall(
        r"(?<![\w-])--?[a-z][a-z-]*", run_command(command, "--help").partition("Options:")[2]
    )
    assert set(COMMAND_OPTIONS[command].split()) <= set(options)


@pytest.mark.parametrize("command", JSON_OUTPUT_KEYS)
def test_json_output_keys(demo_root, command):
    first_line = run_command(*command.split(), "--json", cwd=demo_root).splitlines()[0]
    assert set(JSON_OUTPUT_KEYS[command].split()) <= json.loads(first_line).keys()


def test_agent_keys():
    schema = json.loads(run_command("schema"))
    expected_paths = {
        f"{parent}.{key}".removeprefix(".") for parent, keys in AGENT_KEYS.items() for key in keys.split()
    }
    assert expected_paths - collect_key_paths(schema, schema) == set()


def test_api_routes_and_keys(fetch_text):
    routes = describe_routes(json.loads(fetch_text("/api/openapi.json")))
    missing_names = [
        (route, part, name)
        for route, parts in API_ROUTES.items()
        for part, names in parts.items()
        for name in names.split()
        if name not in routes[route].get(part, ())
    ]
    assert missing_names == []


@pytest.mark.parametrize(
    "path", ["/healthz", "/feed.atom", "/agents/houses/feed.atom", "/api/agent.schema.json"]
)
def test_other_routes(fetch_text, path):
    assert fetch_text(path)


def test_metric_names(fetch_text):
    samples = {line.split()[0] for line in fetch_text("/metrics").splitlines() if line}
    assert {f"theseus_{name}" for name in METRIC_NAMES.split()} - samples == set()
