"""How often `theseus add` picks text, listing or product rightly on wcxb-dev, and which edits it then sees.

Articles, documentation, service pages and forum threads count as text, listings and collections as listing.
The labels are WCXB's. The model was trained on the development part, so only the held-out third is a test.
"""

import argparse
import re
import time
from collections import Counter
from dataclasses import replace

from benchmarks.harness import compare_to_minimum, print_table
from benchmarks.page_types_corpus import list_pages
from theseus.documents import Document
from theseus.inference.ranking import iter_suggestions

TARGET_RECALL, TARGET_WATCHED = 90, 99
SUGGESTION_KINDS = {"text": "text", "listing": "records", "product": "product"}
# "product with text" is a subset of "product".
REPORTED_KINDS = ("text", "records", "product", "product with text")
MARKER = "qzjx"


def insert_marker(document, snippet, marker):
    """Insert `marker` into the first text node that has the longest part of `snippet`. Return success."""
    snippet = " ".join(snippet.split())
    best_node, best_length = None, min(len(snippet), 20) - 1
    for node in document.html.parser.body.traverse(include_text=True):
        if node.is_text_node and node.parent.tag not in ("script", "style", "noscript", "template"):
            text = " ".join(node.text_content.split())
            length = len(snippet) if snippet in text else len(text) if text in snippet else 0
            if length > best_length:
                best_node, best_length = node, length
    if best_node is not None:
        best_node.insert_after(f" {marker} ")
    return best_node is not None


def count_watched_edits(page, suggestion):
    """Return how many of the snippets of `page` could be edited, and how many edits `suggestion` sees."""
    document = page.load_document()
    markers = [
        marker
        for index, snippet in enumerate(page.snippets)
        if insert_marker(
            document, snippet, marker := f"{MARKER}{chr(ord('a') + index % 26) * (1 + index // 26)}z"
        )
    ]
    wrapper = suggestion.build_wrapper()
    wrapper = replace(
        wrapper, fields={name: spec for name, spec in wrapper.field_specs.items() if spec.watch}
    )
    edited_document = Document(document.html.parser.html.encode(), document.content_type, document.url)
    result = wrapper.read(edited_document)
    watched_values = [
        value
        for record in result.records
        for name, value in record.items()
        if name not in result.unwatched_fields
    ]
    return len(markers), len(set(markers) & set(re.findall(rf"{MARKER}[a-z]+", str(watched_values))))


def evaluate_pages(pages):
    """Return counts of pages by (type, whether the choice is right), of edits, and of CPU seconds."""
    counts = Counter()
    for page in pages:
        start_time = time.process_time()
        suggestion = next(iter_suggestions(page.load_document()))
        counts["seconds"] += time.process_time() - start_time
        counts[page.page_type, suggestion.kind == SUGGESTION_KINDS[page.page_type]] += 1
        counts[page.page_type, suggestion.kind] += 1
        if suggestion.kind == "product" and "fields" in suggestion.settings:
            counts[page.page_type, "product with text"] += 1
        if page.page_type == "text":
            edit_count, watched_count = count_watched_edits(page, suggestion)
            counts.update(edits=edit_count, watched_edits=watched_count)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--split",
        choices=("held-out", "development"),
        default="held-out",
        help="The pages to evaluate. The model was trained on the development split.",
    )
    split = parser.parse_args().split
    pages = list_pages(held_out=split == "held-out")
    counts = evaluate_pages(pages)
    rows = []
    for page_type in SUGGESTION_KINDS:
        page_count = counts[page_type, True] + counts[page_type, False]
        recall = 100 * counts[page_type, True] / page_count
        rows.append(
            (
                page_type,
                page_count,
                *(counts[page_type, kind] for kind in REPORTED_KINDS),
                *compare_to_minimum(recall, TARGET_RECALL, "%"),
            )
        )
    watched = 100 * counts["watched_edits"] / counts["edits"]
    rows.append(
        (
            "edits to prose",
            counts["edits"],
            *[""] * len(REPORTED_KINDS),
            *compare_to_minimum(watched, TARGET_WATCHED, "%"),
        )
    )
    print_table(
        f"Page types, {split} split ({1000 * counts['seconds'] / len(pages):.0f} ms of CPU a page)",
        ("type", "count", *(f"as {kind}" for kind in REPORTED_KINDS), "right", "target", ""),
        rows,
    )


if __name__ == "__main__":
    main()
