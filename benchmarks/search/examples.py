"""Precision and recall of query by example, from a single example value."""

import re
from random import Random
from statistics import mean, median
from time import perf_counter

from benchmarks.harness import print_table
from tests.support.dependencies import get_corpus_directory
from theseus.index.language.scanning import TokenizedText
from theseus.workspace.search import WorkspaceSearch

TRIALS = 20
FIELDS = {
    "20news": {
        "sender": r"^From: (\S+@\S+)",
        "organization": r"^Organization: (.+)",
        "lines": r"^Lines: (\d+)",
        "subject": r"^Subject: (.+)",
        "posting host": r"^(?i:NNTP-Posting-Host): (\S+)",
    },
    "fast-factbook/11": {
        "capital": r'^Government\.Capital\.name\.text: "(.+)"',
        "coastline": r'^Geography\.Coastline\.text: "([\d,.]+)',
        "median age": r'Median age\.total\.text: "([\d.]+)',
        "birth rate": r'Birth rate\.text: "([\d.]+)',
        "demonym": r'Nationality\.adjective\.text: "(.+)"',
    },
}


def examples(scratch, options):
    """Use the terms of a regular expression's first match in each document as the ground truth."""
    rows = []
    for name, fields in FIELDS.items():
        archive, _, part = name.partition("/")
        directory, search = (
            get_corpus_directory(archive) / part,
            WorkspaceSearch(scratch / archive, lambda: None),
        )
        search.index(directory)
        names = sorted(
            path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file()
        )
        texts = {name: search.get_text(name) for name in names}
        for field, pattern in fields.items():
            matches = {name: re.search(pattern, text, re.MULTILINE) for name, text in texts.items()}
            values = {name: match[1] for name, match in matches.items() if match and _get_terms(match[1])}
            expected = {(name, _get_terms(value)) for name, value in values.items()}
            chosen = Random(options.seed).sample(sorted(values), TRIALS)
            trials = [_run_trial(search, values[name], texts[name], expected) for name in chosen]
            precisions, recalls, seconds = zip(*trials, strict=True)
            percentages = [
                f"{average(scores):.0%}" for scores in (precisions, recalls) for average in (median, mean)
            ]
            rows.append(
                [name, field, " / ".join(percentages[:2]), " / ".join(percentages[2:]), median(seconds)]
            )
    header = ["Corpus", "Field", "Precision", "Recall", "Seconds"]
    print_table("The first query proposed from one value, median / mean", header, rows)


def _get_terms(value):
    return tuple(TokenizedText(value).terms)


def _run_trial(search, value, sample, expected):
    start_time = perf_counter()
    best = search.propose([value], sample)[0]
    seconds = perf_counter() - start_time
    matches = {(match.document, match.values[0]) for match in search.find(best.query)}
    correct_count = len({(name, _get_terms(value)) for name, value in matches} & expected)
    return correct_count / len(matches), correct_count / len(expected), seconds
