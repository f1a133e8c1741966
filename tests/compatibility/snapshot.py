"""Read everything that a workspace has stored, through the documented API."""

import json

from tests.compatibility.scenarios import SCENARIOS, SEARCH_QUERY


def read_snapshot(workspace):
    """Return the records, events, page versions, status and search results of `workspace` as JSON data."""
    statuses = {status.name: status for status in workspace.status()}
    agents = {
        name: {
            "records": workspace.records(name),
            "all_records": workspace.records(name, everything=True),
            "events": workspace.events(name),
            "all_events": workspace.events(name, everything=True),
            "versions": [(version.id, version.url, version.at) for version in workspace.versions(name)],
            "state": statuses[name].state,
            "problem": statuses[name].problem,
            "last_run_started": statuses[name].last_run.started,
            "undelivered_count": len(statuses[name].undelivered),
        }
        for name in SCENARIOS
    }
    return json.loads(json.dumps({"agents": agents, "matches": read_matches(workspace)}))


def read_matches(workspace):
    return [
        [match.source, match.document, match.values, match.first_seen, match.last_seen, match.gone_by]
        for match in workspace.find(SEARCH_QUERY)
    ]
