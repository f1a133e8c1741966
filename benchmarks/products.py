"""Price F1 of `records: product` on Zyte's product extraction benchmark, with that benchmark's scoring.

The pages and labels are Zyte's. All pages were inspected while the rules were written, so expect a lower
score on other pages.
"""

import json
import time

from benchmarks.harness import compare_to_minimum, print_table
from tests.support.dependencies import get_corpus_directory
from theseus.documents import Document, Wrapper

TARGET_F1 = 0.83


def read_prices():
    """Yield `(expected_prices, extracted_price, cpu_seconds)` for each page."""
    directory = get_corpus_directory("products")
    wrapper = Wrapper(records="product")
    for name, truth in sorted(
        json.loads((directory / "ground-truth.json").read_text(encoding="utf-8")).items()
    ):
        # The pages were saved as UTF-8, whatever they declare.
        document = Document(
            (directory / f"{name}.html").read_bytes(), "text/html; charset=utf-8", truth["url"]
        )
        start_time = time.process_time()
        records = wrapper.read(document).records
        seconds = time.process_time() - start_time
        yield (
            {float(price) for price in truth.get("price", ())},
            records[0]["price"] if records else None,
            seconds,
        )


def build_result_row(label, results):
    correct_count = sum(price in expected_prices for expected_prices, price, _ in results)
    precision = correct_count / sum(price is not None for _, price, _ in results)
    recall = correct_count / sum(bool(expected_prices) for expected_prices, _, _ in results)
    f1 = 2 * precision * recall / (precision + recall)
    milliseconds = 1000 * sum(seconds for *_, seconds in results) / len(results)
    return label, len(results), milliseconds, precision, recall, *compare_to_minimum(f1, TARGET_F1)


def main():
    print_table(
        "Product prices",
        ("pages", "count", "ms a page", "precision", "recall", "F1", "target", ""),
        [build_result_row("all", list(read_prices()))],
    )


if __name__ == "__main__":
    main()
