"""Credentials stay out of everything that is stored or sent, and are removed from earlier history."""

import json
from contextlib import contextmanager

import pytest

from tests.support.agent_harness import AgentHarness
from theseus import Workspace
from theseus.agents import loader, start_urls
from theseus.config.secrets import SecretExpander, strip_url_passwords
from theseus.store import backup, blobs, schema, verify

KEY, PASSWORD, PIN = "k3y-Zq81xW", "tr0ub4dor-77", "48213"
LISTING = {"records": "li", "key": "link", "fields": {"link": "a::attr(href)", "text": "p", "price": "b"}}
TEXT = {"noise_filter": False}


@pytest.fixture(params=["sqlite", "postgres"])
def watch(request, tmp_path, site, clock, monkeypatch):
    monkeypatch.setenv("PIN", PIN)
    db = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    with Workspace(tmp_path, db, clock=clock) as workspace:
        yield AgentHarness(workspace, site)


def render_page(price, item=1):
    link = f"/item/{item}?api_key={KEY}&amp;pin={PIN}"
    text = f"{'Lorem ipsum dolor. ' * 150} Signed in with {PASSWORD}."
    return f'<html><body><ul><li><a href="{link}">Lamp</a><p>{text}</p><b>{price}</b></li></ul></body></html>'


def read_stored_bytes(workspace):
    """Return the files of the state directory, and every value of the store, decompressed."""

    def read_values(tx):
        contents = blobs.load_blobs(tx, tx.fetch_column(tx.select(schema.blobs, "digest")))
        values = [row for table in schema.WORKSPACE_TABLES for row in tx.fetch_rows(table.select())]
        states = tx.fetch_rows(tx.select(schema.kept, "data", "base"))
        return [
            *map(tuple, values),
            contents,
            [blobs.decompress(data, contents.get(base)) for data, base in states],
        ]

    # Reading an open SQLite file in this process would release its locks.
    values = repr(workspace.store.database.read(read_values)).encode()
    workspace.close()
    return values + b"".join(
        path.read_bytes() for path in workspace.root.glob(".theseus/**/*") if path.is_file()
    )


def find_secrets(data):
    return [secret for secret in (KEY, PASSWORD, f"pin={PIN}") if secret.lower().encode() in data.lower()]


@contextmanager
def store_credentials_verbatim(workspace):
    """Check as earlier releases did, and leave the store as the migration does."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(start_urls, "redact_url_credentials", strip_url_passwords)
        patch.setattr(
            loader.SecretExpander, "create_output_mask", lambda self, _: SecretExpander.create_mask(self)
        )
        yield
    workspace.store.set_setting(schema.REDACTION_PENDING_SETTING, True)
    workspace.close()


def write_config(watch, base, **keys):
    url = watch.site.url(f"/?api_key={KEY}&pin=${{PIN}}")
    watch.write_agent_config(base, url=url, headers={"Authorization": f"Bearer {PASSWORD}"}, **keys)


@pytest.mark.parametrize(
    "base", [LISTING, TEXT, {"extract": "with #Find[1]"}], ids=["records", "text", "query"]
)
def test_credentials_are_neither_stored_nor_sent(watch, other_site, base):
    write_config(watch, base, notify=other_site.set_response("/hook"))
    watch.run_check(render_page(f"${PIN}"))
    events = watch.run_check(render_page(f"$1{PIN} with tax for {PASSWORD}", item=1 if "key" in base else 2))
    watch.run_check("", status=500)
    watch.run_check()
    assert len(events) == 1
    assert watch.site.get_requests("/")[0].query == {"api_key": KEY, "pin": PIN}
    assert find_secrets(b"".join(request.body for request in other_site.get_requests())) == []
    assert find_secrets(read_stored_bytes(watch.workspace)) == []


@pytest.mark.parametrize("base", [LISTING, TEXT], ids=["records", "text"])
def test_migration_removes_credentials_and_keeps_the_history(watch, other_site, base, tmp_path):
    workspace = watch.workspace
    write_config(watch, base, notify=other_site.set_response("/hook", status=503))
    with store_credentials_verbatim(workspace):
        watch.run_check(render_page(10))
        watch.run_check(render_page(20))
        assert workspace.find("Lamp")
        assert len(find_secrets(read_stored_bytes(workspace))) == 3
    backup(workspace.store, tmp_path / ".theseus" / "backup.db")
    assert find_secrets(read_stored_bytes(workspace)) == []
    other_site.set_response("/hook")
    watch.workspace.clock.advance(3600)
    assert watch.run_check(render_page(20) + "<!-- parse again -->") == []
    assert [kind for kind, _ in watch.run_check(render_page(30))] == ["changed"]
    first, second = workspace.events("shop", key=watch.events[0].key)
    assert (first.url, first.record) == (second.url, second.previous)
    delivered = other_site.get_requests()[-2:]
    assert [event["id"] for request in delivered for event in request.json["events"]] == [first.id, second.id]
    assert find_secrets(delivered[0].body) == []
    assert len({version.url for version in workspace.versions("shop")}) == 1
    assert workspace.find("Lamp") and verify(workspace.store) == []


def test_migration_redacts_the_urls_of_a_deleted_agent(watch):
    watch.write_agent_config({}, url=watch.site.url(f"/?api_key={KEY}"))
    with store_credentials_verbatim(watch.workspace):
        watch.run_check(f"<p>Your key is {KEY}.</p>")
    watch.path.unlink()
    assert find_secrets(read_stored_bytes(watch.workspace)) == []


def test_moving_a_credential_to_a_variable_keeps_the_history(watch, monkeypatch):
    watch.write_agent_config(LISTING, url=watch.site.url(f"/?api_key={KEY}"))
    watch.run_check(render_page(10))
    monkeypatch.setenv("API_KEY", KEY)
    watch.write_agent_config(LISTING, url=watch.site.url("/?api_key=${API_KEY}"))
    assert watch.run_check(render_page(20)) == [
        ("changed", f"{watch.site.url('/item/1')}?api_key=${{API_KEY}}&pin={PIN}")
    ]


def test_declaring_a_variable_public_shows_it_without_a_false_event(watch, monkeypatch):
    monkeypatch.setenv("CITY", "Pasadena")
    watch.write_agent_config(
        {"records": "li", "key": "name", "fields": {"name": "a", "price": "b"}},
        url=watch.site.url("/?city=${CITY}"),
    )
    page = "<ul><li><a>Pasadena loft</a><b>{}</b></li></ul>"
    watch.run_check(page.format(1))
    assert watch.run_check(page.format(2)) == [("changed", "${CITY} loft")]
    (watch.workspace.root / "theseus.yaml").write_text(
        "defaults: {public_variables: [CITY]}", encoding="utf-8"
    )
    assert watch.run_check(page.format(3)) == [("changed", "Pasadena loft")]
    (watch.workspace.root / "theseus.yaml").unlink()
    assert watch.run_check(page.format(4)) == [("changed", "${CITY} loft")]


def test_urls_that_differ_only_in_a_credential_are_both_watched(watch):
    url = watch.site.url("/")
    urls = [
        f"{url}?token={KEY}",
        f"{url}?token=abc",
        *(url.replace("//", f"//me:{text}@") for text in (KEY, PASSWORD)),
    ]
    watch.write_agent_config({}, url=None, urls=urls)
    watch.run_check("<p>Open</p>")
    assert len(watch.run_check("<p>Closed</p>")) == len({event.url for event in watch.events}) == 4
    assert find_secrets(read_stored_bytes(watch.workspace)) == []


def test_credentials_of_a_plan_and_its_inputs_are_not_stored(watch):
    steps = {
        "request": {
            "post": watch.site.url(f"/?api_key={KEY}"),
            "form": {"word": "$password", "pin": "${PIN}"},
        },
        "page": {"retrieve": "$request"},
        "rows": {"extract": "$page", "records": "li", "fields": LISTING["fields"]},
        "saved": {"db_insert": "$rows", "table": "offers"},
        "compared": {"changes": "$rows", "key": "link"},
    }
    plan_path = watch.workspace.root / "plan.yaml"
    plan_path.write_text(json.dumps({"inputs": ["password"], "steps": steps}), encoding="utf-8")
    watch.write_agent_config({}, url=None, plan="../plan.yaml", inputs={"password": PASSWORD})
    watch.run_check(render_page(10))
    assert [kind for kind, _ in watch.run_check(render_page(20))] == ["changed"]
    assert find_secrets(read_stored_bytes(watch.workspace)) == []
