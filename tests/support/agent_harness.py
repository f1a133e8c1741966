"""A single agent in a temporary workspace, for tests that modify a site and then check it."""

import json

import pytest

from theseus import Workspace

LISTING = {
    "records": "li",
    "key": "id",
    "fields": {"id": "::attr(data-id)", "name": ".name", "price": {"select": ".price", "type": "price"}},
}


def render_row(id, price=10, name=None):
    link = f'<a class="name" href="/item/{id}">{name or f"Item {id}"}</a>'
    return f'<li data-id="{id}">{link} <b class="price">{price}</b></li>'


def render_listing(items, next=None):
    """Return a listing page for `items`: a sequence of ids, or a mapping from id to price."""
    prices = items if isinstance(items, dict) else dict.fromkeys(items, 10)
    link = f'<a class="next" href="{next}">Next</a>' if next else ""
    rows = "".join(render_row(id, price) for id, price in prices.items())
    return f"<html><body><ul>{rows}</ul>{link}</body></html>"


class AgentHarness:
    """Configures and checks the agent "shop". `report` holds the result of the last check."""

    def __init__(self, workspace, site):
        self.workspace = workspace
        self.site = site
        self.path = workspace.root / "agents" / "shop.yaml"
        self.path.parent.mkdir(exist_ok=True)
        self.report = None

    def write_agent_config(self, base=LISTING, **keys):
        """Write the agent file as JSON, a subset of YAML. `keys` override `base`; None removes a key."""
        keys = {"url": self.site.url("/"), "retries": 0, "robots": False, **base, **keys}
        self.path.write_text(
            json.dumps({key: value for key, value in keys.items() if value is not None}, indent=1)
        )

    def run_check(self, page=None, **response_options):
        """Serve `page` at "/" if given, run one check, and return its `(event, key)` pairs."""
        if page is not None:
            self.site.set_response("/", page, **response_options)
        self.workspace.clock.advance(60)
        self.report = self.workspace.check("shop")
        assert not self.report.errors, self.report.errors[0]
        return [(event.event, "" if event.key == event.url else event.key) for event in self.report.events]

    @property
    def run(self):
        return self.report.runs[0]

    @property
    def notes(self):
        return " ".join(self.run.notes)

    @property
    def events(self):
        return self.report.events

    def get_stored_records(self, **options):
        return self.workspace.records("shop", **options)

    def get_stored_ids(self):
        return sorted(record["id"] for record in self.get_stored_records())


@pytest.fixture
def watch(tmp_path, site, clock):
    with Workspace(tmp_path, clock=clock) as workspace:
        yield AgentHarness(workspace, site)
