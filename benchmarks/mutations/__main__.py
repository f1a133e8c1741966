"""Edit real pages in ways that a reader would notice and in ways that none would, and count wrong results.

Chromium applies each edit and confirms its label from the rendered text, links and image descriptions.
"""

import argparse
import sys
import zlib
from collections import Counter

from benchmarks.harness import compare_to_maximum, compare_to_minimum, print_table
from benchmarks.mutations.evaluation import LISTING_CORPORA, evaluate_page, list_pages
from benchmarks.mutations.oracle import open_offline_tab
from theseus.fetch import Browser
from theseus.fetch.browser import find_chromium

# The cost of an edit grows with the page, so a large page gets fewer.
BYTES_PER_PAGE = 4_000_000
MIN_EDITS_PER_PAGE, MAX_EDITS_PER_PAGE = 15, 120


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edits", type=int, default=10_000, help="stop after this many edits")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--max-kilobytes", type=int, default=400, help="skip larger pages")
    options = parser.parse_args()
    paths = list_pages(("wcxb-dev", "products", *LISTING_CORPORA), options.seed, options.max_kilobytes * 1000)
    totals, errors, page_count = Counter(), Counter(), 0
    with open_offline_tab(find_chromium(Browser())) as tab:
        for path in paths:
            edit_count = min(
                max(BYTES_PER_PAGE // path.stat().st_size, MIN_EDITS_PER_PAGE), MAX_EDITS_PER_PAGE
            )
            for outcome in evaluate_page(tab, path, zlib.crc32(path.name.encode(), options.seed), edit_count):
                totals[outcome.is_noticeable, outcome.kind] += 1
                if outcome.is_reported != outcome.is_noticeable:
                    errors[outcome.is_noticeable, outcome.kind] += 1
                    print(f"{path}: wrong result for {outcome.kind}: {outcome.diff}"[:600], file=sys.stderr)
            page_count += 1
            print(f"{page_count} pages, {totals.total()} edits, {errors.total()} wrong", file=sys.stderr)
            if totals.total() >= options.edits:
                break
    rows = [
        [kind, "yes" if is_noticeable else "no", count, errors[is_noticeable, kind]]
        for (is_noticeable, kind), count in sorted(totals.items(), reverse=True)
    ]
    print_table(f"Edits of {page_count} pages", ["edit", "noticeable", "count", "wrong"], rows)
    missed_count = sum(count for (is_noticeable, _), count in errors.items() if is_noticeable)
    targets = [
        ["Edits", *compare_to_minimum(totals.total(), 10_000)],
        ["Noticeable edits missed", *compare_to_maximum(missed_count, 0)],
        ["Other edits reported", *compare_to_maximum(errors.total() - missed_count, 0)],
    ]
    print_table("Targets", ["", "Theseus", "target", ""], targets)
    sys.exit(1 if errors else 0)


if __name__ == "__main__":
    main()
