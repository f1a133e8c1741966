"""The corpora of the noise benchmarks, split into a development part and a held-out part."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path

from tests.support.dependencies import get_corpus_directory

HTML_LISTINGS = ("lwg-issues", "scotland-covid", "caltrans-sr1", "rustsec-index")
PROSE_PAGE_TYPES = ("article", "documentation")


def is_held_out(name):
    """Return whether `name` is in the third of a corpus that neither rules nor model were fitted to."""
    return hashlib.sha256(name.encode()).digest()[0] % 3 == 0


def normalize_text(text):
    return re.sub(r"\W+", "", text.lower())


@dataclass(frozen=True)
class LabelledPage:
    name: str
    page_type: str
    path: Path
    main_content: str
    content_snippets: list[str]
    boilerplate_snippets: list[str]


def list_labelled_pages(*, held_out):
    """Return the pages of `wcxb-dev` in the held-out part, or in the development part."""
    directory = get_corpus_directory("wcxb-dev")
    pages = []
    for path in sorted((directory / "ground-truth").glob("*.json")):
        if is_held_out(path.stem) == held_out:
            labels = json.loads(path.read_bytes())
            truth = labels["ground_truth"]
            pages.append(
                LabelledPage(
                    name=path.stem,
                    page_type=_get_page_type(labels),
                    path=directory / "html" / f"{path.stem}.html",
                    main_content=f"{truth.get('title') or ''}\n{truth.get('main_content') or ''}",
                    content_snippets=truth.get("with") or [],
                    boilerplate_snippets=truth.get("without") or [],
                )
            )
    return pages


@dataclass(frozen=True)
class PageHistory:
    name: str
    paths: list[Path]
    expected: list[int | None]
    """For each version: 1 if it is a real change, 0 if it is not, None if it is not scored."""


def list_terms_histories(*, held_out, subset="scored"):
    """Return the histories of `terms-history` in `subset`, which is "scored" or "quiet"."""
    directory = get_corpus_directory("terms-history")
    return [
        PageHistory(name, sorted((directory / name).glob("*.html")), entry["expected"])
        for name, entry in json.loads((directory / "manifest.json").read_bytes()).items()
        if entry["set"] == subset and is_held_out(name) == held_out
    ]


def read_listing_history(name):
    """Return the history `listing-NAME`, in which a version is a real change if it changes a record."""
    directory = get_corpus_directory(f"listing-{name}")
    steps = json.loads((directory / "expected.json").read_bytes())["steps"]
    paths = [directory / step["snapshot"] / "page.html" for step in steps]
    expected = [1 if any(map(step.get, ("added", "changed", "removed"))) else None for step in steps[1:]]
    return PageHistory(name, paths, [None, *expected])


def _get_page_type(labels):
    page_type = labels.get("_internal", {}).get("page_type", "")
    return page_type.get("primary", "") if isinstance(page_type, dict) else page_type
