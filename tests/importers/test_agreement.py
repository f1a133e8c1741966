"""On real histories, an imported agent reports a change at exactly the steps at which urlwatch does."""

import json
from collections import Counter

import pytest

from tests.support.dependencies import get_corpus_directory, require_extra
from theseus import Workspace, import_agents

for module in ("urlwatch", "jq", "html2text"):
    require_extra(module, "test")

TABLE = {"css": "table"}
CHAINS = {
    "scotland-covid": [
        [],
        ["html2text"],
        [TABLE],
        [TABLE, "html2text"],
        [TABLE, {"html2text": "pyhtml2text"}],
        [TABLE, "html2text", {"grep": "Lothian|Orkney"}],
        [TABLE, "html2text", "striplines", {"grep": r"^\d$"}],
        [TABLE, "html2text", {"grepi": r"\d"}, "strip"],
        [TABLE, "html2text", {"re.sub": r"\d+"}, "remove-duplicate-lines", "sort"],
        [{"css": {"selector": "tr", "skip": 2, "maxitems": 1}}, "html2text"],
        [{"css": {"selector": "table", "exclude": "td:last-child"}}, "html2text"],
        [{"xpath": "//tr[contains(., 'Shetland')]"}, "html2text"],
        [{"xpath": "//tr[contains(., 'Shetland')]"}, "html2text", "reverse"],
        [{"element-by-tag": "table"}, {"css": "tr:nth-child(3)"}, {"css": "td"}, "sha1sum"],
        [{"element-by-id": "page-content"}, "html2text"],
        [{"element-by-class": "body-content"}, {"re.findall": 'href="[^"]*"'}],
        [{"element-by-style": "vertical-align:top; width:233.75pt"}, "html2text"],
        ["beautify", {"grep": r"^\s*\d{3}\s*$"}],
        "element-by-tag:table,html2text,grepi:[0-9]",
    ],
    "caltrans-sr1": [
        [{"grep": "closed"}],
        [{"re.sub": {"pattern": r"(?s)<p>.*?(\[IN THE \w+)", "repl": r"\1"}}, "hexdump"],
        [{"re.findall": {"pattern": r"\((\w+) Co\)", "repl": r"\1"}}, "remove-duplicate-lines"],
        [{"xpath": "//p[2]/text()"}, {"sort": {"reverse": True}}],
        ["html2text", {"remove-duplicate-lines": {"separator": " "}}, {"sort": " "}, {"reverse": " "}],
        ["html2text", "sort", "reverse", {"re.findall": r"\A.*"}],
    ],
    "calfire": [
        ["format-json"],
        ["format-json", {"grep": '"PercentContained"'}],
        [{"format-json": 2}, {"grep": '^      "Name"'}],
        [{"jq": ".Incidents[].Name"}],
        [{"jq": ".Incidents | map({Name, acres: .AcresBurned})"}],
        [{"jq": ".Incidents[] | select(.AcresBurned > 1000) | .Name"}],
        [{"jq": '.["Incidents"][0:2][] | .Name'}],
        [{"jq": ".Incidents[]"}, {"grep": '"Name": "B'}],
    ],
    "openjobs-rss": [
        [{"xpath": "//item/title/text()"}],
        [{"css": {"selector": "item > category", "method": "xml"}}, "html2text", "remove-duplicate-lines"],
        [{"xpath": {"path": "//item", "method": "xml", "exclude": "//pubDate", "maxitems": 3}}],
        ["pretty-xml"],
        ["pretty-xml", {"grep": "<title>.*Nurse"}],
    ],
    "rustsec-index": [
        [{"xpath": {"path": "//article//h3/a/@href", "maxitems": 5}}],
        [{"xpath": {"path": "//article/ul/li[position() < 4]", "exclude": "//time|//@class"}}],
    ],
}


def get_urlwatch_verdict(old, new):
    """Return whether urlwatch reports a change, or None if only white space or line order differs."""
    old_lines, new_lines = (
        Counter(tuple(line.split()) for line in text.splitlines() if line.strip()) for text in (old, new)
    )
    return old != new and (old_lines != new_lines or None)


def collect_verdicts(name, chains, site, directory, clock):
    """Return, for each of `chains`, a pair per page version: urlwatch's verdict and the imported agent's."""
    from urlwatch.handler import JobState
    from urlwatch.storage import CacheDirStorage, UrlsYaml

    jobs_file = directory / "urls.yaml"
    jobs = [
        {"name": f"job {index}", "url": site.url(f"/#{index}"), "filter": chain}
        for index, chain in enumerate(chains)
    ]
    jobs_file.write_text("\n---\n".join(map(json.dumps, jobs)))
    imported = import_agents(jobs_file, directory).jobs
    assert [job.notes for job in imported if job.paused or job.status != "created"] == []
    urlwatch_jobs, cache = UrlsYaml(str(jobs_file)).load(), CacheDirStorage(str(directory / "cache"))
    verdicts, previous_states = [[] for _ in chains], None
    with Workspace(directory, clock=clock) as workspace:
        agents = [workspace.create_loader().load(job.path) for job in imported]
        for page in sorted(get_corpus_directory(f"listing-{name}").glob("*/page.*")):
            media_type = "text/html" if page.suffix == ".html" else f"application/{page.suffix[1:]}"
            site.set_response("/", page.read_bytes(), content_type=f"{media_type}; charset=utf-8")
            states = [JobState(cache, job).process() for job in urlwatch_jobs]
            assert [state.traceback for state in states if state.exception] == []
            reports = [workspace.check(*agents)]
            # Text that shrinks by over half is reported only at the next check.
            if any("Waiting" in note for run in reports[0].runs for note in run.notes):
                reports.append(workspace.check(*agents))
            assert [run.notes for report in reports for run in report.runs if run.failed] == []
            changed_agents = {event.agent for report in reports for event in report.events}
            for index, state in enumerate(states if previous_states else ()):
                verdicts[index].append(
                    (
                        get_urlwatch_verdict(previous_states[index].new_data, state.new_data),
                        imported[index].agent in changed_agents,
                    )
                )
            previous_states = states
    return verdicts


@pytest.mark.parametrize("name", CHAINS)
def test_each_filter_agrees_with_urlwatch(name, site, tmp_path, clock):
    verdicts = collect_verdicts(name, CHAINS[name], site, tmp_path, clock)
    for chain, steps in zip(CHAINS[name], verdicts, strict=True):
        assert [
            index for index, (expected, actual) in enumerate(steps, 1) if expected not in (None, actual)
        ] == [], chain
        assert (True, True) in steps, chain
    assert any((False, False) in steps for steps in verdicts)
