"""Missed changes and false alerts of a text watch, for `url` alone and for what `theseus add` writes.

The rules and the model were fitted to the development part of each corpus, so judge by the held-out part.
The labels are those of Open Terms Archive and of WCXB.
"""

import argparse
import json
import random
import statistics
import subprocess
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

from benchmarks.harness import compare_to_maximum, compare_to_minimum, print_table, run_parts
from benchmarks.noise_corpora import (
    HTML_LISTINGS,
    PROSE_PAGE_TYPES,
    list_labelled_pages,
    list_terms_histories,
    read_listing_history,
)
from benchmarks.noise_replay import (
    ReplayedAgent,
    build_edited_versions,
    make_document,
    suggest_agent_settings,
)
from theseus.changes.noise import classify_hunks
from theseus.changes.text_change import NoiseRules
from theseus.changes.text_hunks import find_hunks
from theseus.documents import Wrapper

SPLITS = {"development": False, "held-out": True}


def replay_history(history, settings):
    """Return, for each version of `history`, whether an agent with `settings` alerts."""
    agent = ReplayedAgent(settings, history.paths[0].read_bytes())
    return [False, *(agent.check_version(path.read_bytes()) for path in history.paths[1:])]


def score_alerts(history, alerts):
    """Count real changes, those caught, and false alerts. An alert one check late catches a change."""
    late_indexes = {i + 1 for i, label in enumerate(history.expected) if label == 1 and not alerts[i]}
    counts = Counter()
    for index, label in enumerate(history.expected):
        if label == 1:
            counts.update(real=1, caught=any(alerts[index : index + 2]))
        elif label == 0 and index not in late_indexes:
            counts.update(false=int(alerts[index]))
    return counts


def replay_peers(histories, python):
    """Return `{tool: {history name: alerts}}`, from the interpreter `python` that has both tools."""
    process = subprocess.run(
        [python, "-P", Path(__file__).with_name("noise_peers.py")],
        input=json.dumps([str(path) for history in histories for path in history.paths]),
        stdout=subprocess.PIPE,
        encoding="utf-8",
        check=True,
    )
    return {
        tool: {
            history.name: [False, *(hashes[str(a)] != hashes[str(b)] for a, b in pairwise(history.paths))]
            for history in histories
        }
        for tool, hashes in json.loads(process.stdout).items()
    }


def terms(_, options):
    rows, totals, false_steps = [], {}, []
    for split in options.splits:
        histories = list_terms_histories(held_out=SPLITS[split])
        alerts = {"url alone": {}, "theseus add": {}}
        for history in histories:
            own_alerts = alerts["url alone"][history.name] = replay_history(history, {})
            settings = suggest_agent_settings(history.paths[0].read_bytes())
            alerts["theseus add"][history.name] = (
                replay_history(history, settings) if settings else own_alerts
            )
            steps = enumerate(zip(own_alerts, history.expected, strict=True))
            false_steps += [f"{history.name}/{i:02}" for i, (alert, label) in steps if alert and label == 0]
        if options.peers_python:
            alerts |= replay_peers(histories, options.peers_python)
        for tool, tool_alerts in alerts.items():
            counts = sum((score_alerts(item, tool_alerts[item.name]) for item in histories), Counter())
            totals[tool] = totals.get(tool, Counter()) + counts
            rows.append((split, tool, counts["real"], counts["caught"], counts["false"]))
    for index, (tool, counts) in enumerate(totals.items()):
        verdict = compare_to_maximum(counts["false"], 10) if index < 2 else (counts["false"],)
        rows.append(("total", tool, counts["real"], counts["caught"], *verdict))
    print_table("terms-history", ("part", "", "real changes", "caught", "false alerts", "target", ""), rows)
    print("\nSteps marked 0 that alert under url alone:", ", ".join(false_steps) or "none")


def list_prose_pages(split, count=None):
    """Return the prose pages of `split`, or a seeded sample of `count` of them."""
    pages = [
        page for page in list_labelled_pages(held_out=SPLITS[split]) if page.page_type in PROSE_PAGE_TYPES
    ]
    return random.Random(0).sample(pages, min(count or len(pages), len(pages)))


def count_edit_alerts(pages):
    """Return `{(agent, "with" or "without"): [whether each edit alerts]}` for the snippets of `pages`."""
    alerts = {(agent, label): [] for agent in ("url alone", "theseus add") for label in ("with", "without")}
    for page in pages:
        snippets = page.content_snippets + page.boilerplate_snippets
        body, versions = build_edited_versions(page.path.read_bytes(), snippets)
        settings = suggest_agent_settings(body)
        plain_agent, added_agent = ReplayedAgent({}, body), settings and ReplayedAgent(settings, body)
        for snippet, version in versions.items():
            label = "with" if snippet in page.content_snippets else "without"
            has_alert = plain_agent.check_version(version, store=False)
            alerts["url alone", label].append(has_alert)
            if added_agent:
                has_alert = added_agent.check_version(version, store=False)
            alerts["theseus add", label].append(has_alert)
    return alerts


def edits(_, options):
    rows = []
    for split in options.splits:
        for (agent, label), alerts in count_edit_alerts(list_prose_pages(split, options.pages)).items():
            compare, target = (compare_to_minimum, 99) if label == "with" else (compare_to_maximum, 15)
            rows.append(
                (split, agent, label, len(alerts), *compare(100 * statistics.fmean(alerts), target, "%"))
            )
    print_table("wcxb-dev prose pages", ("part", "agent", "snippet", "edits", "alerts", "target", ""), rows)


def listings(_, options):
    rows = []
    for history in map(read_listing_history, HTML_LISTINGS):
        alerts = replay_history(history, {})
        changes = [alert for alert, label in zip(alerts, history.expected, strict=True) if label]
        rows.append((history.name, *compare_to_minimum(sum(changes), len(changes))))
    print_table("Listings under url alone", ("history", "record changes that alert", "target", ""), rows)


def speed(_, options):
    milliseconds = {"content": [], "boilerplate": []}
    for page in list_prose_pages(options.splits[-1], 100):
        for label, snippets in zip(
            milliseconds, (page.content_snippets, page.boilerplate_snippets), strict=True
        ):
            body, versions = build_edited_versions(page.path.read_bytes(), snippets)
            if versions:
                documents = make_document(body), make_document(next(iter(versions.values())))
                old_blocks, new_blocks = (Wrapper().read_blocks(item, item.url) for item in documents)
                hunks = find_hunks(old_blocks, new_blocks)
                start_time = time.process_time()
                classify_hunks(hunks, old_blocks, new_blocks, NoiseRules(), {}, 0)
                milliseconds[label].append(1000 * (time.process_time() - start_time))
    rows = [
        (label, statistics.quantiles(times, n=10)[-1], *compare_to_maximum(statistics.median(times), 20))
        for label, times in milliseconds.items()
    ]
    print_table("CPU ms to classify a change", ("edit to", "90th percentile", "median", "target", ""), rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers-python", help="An interpreter that has changedetection.io and urlwatch.")
    parser.add_argument(
        "--splits", type=lambda text: text.split(","), default=list(SPLITS), help=",".join(SPLITS)
    )
    parser.add_argument("--pages", type=int, help="The number of prose pages in each part. Default: all.")
    run_parts(parser, (terms, edits, listings, speed))


if __name__ == "__main__":
    main()
