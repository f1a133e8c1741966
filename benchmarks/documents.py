"""Page reading time relative to the bare parser, and agreement with html5lib's encoding test cases."""

import gc
import json
import re
import time

from selectolax.lexbor import LexborHTMLParser
from w3lib.encoding import resolve_encoding

from benchmarks.harness import compare_to_maximum, print_table
from tests.support.dependencies import get_corpus_directory
from theseus.documents import Document, Field, Wrapper

ROW_COUNT = 100_000
ROW_TEMPLATE = (
    '<tr data-id="{0}"><td><a href="/item/{0}">House number {0}</a></td><td class="price">${1:,}.50</td>'
    "<td>A fine place to live in, with <b>a garden</b> and room for a family of five</td></tr>\n"
)
ITEM_TEMPLATE = (
    "<item><guid>{0}</guid><title>House {0}</title><link>https://homes.example/{0}</link>"
    "<description>&lt;p>A fine place&lt;/p></description>"
    "<pubDate>Thu, 01 Jan 2026 01:09:20 GMT</pubDate></item>"
)
CSS_FIELDS = {
    "id": "::attr(data-id)",
    "title": "a",
    "link": "a::attr(href)",
    "price": Field(".price", "price"),
}
XPATH_FIELDS = {
    "id": "./@data-id",
    "title": "./td[1]",
    "link": ".//a/@href",
    "price": Field("./td[2]", "price"),
}
NAMED_FIELDS = {"id": "id", "title": "title", "price": Field("price", "price")}


def measure_cpu_seconds(function, call_count):
    """Return the CPU seconds per call: the minimum of three rounds, or one round if `call_count` is 1."""
    round_seconds = []
    for _ in range(3 if call_count > 1 else 1):
        start_time = time.process_time()
        for _ in range(call_count):
            function()
        round_seconds.append((time.process_time() - start_time) / call_count)
    return min(round_seconds)


def make_read_task(wrapper, body, content_type="text/html; charset=utf-8"):
    return lambda: wrapper.read(Document(body, content_type, "https://homes.example/"))


def benchmark_typical_page():
    pages = (get_corpus_directory("slow-sigplan") / "11").rglob("*.html")
    body = min(pages, key=lambda path: abs(path.stat().st_size - 55_000)).read_bytes()
    parser_seconds = measure_cpu_seconds(lambda: LexborHTMLParser(body).css_first("h1").text(), 500)
    css_seconds = measure_cpu_seconds(make_read_task(Wrapper(select="h1"), body), 500)
    other_wrappers = {"the whole text": Wrapper(), "one XPath": Wrapper(select="//h1")}
    rows = [
        ("the parser alone", parser_seconds * 1e6),
        ("one CSS selector", css_seconds * 1e6, *compare_to_maximum(css_seconds / parser_seconds, 1.5, "x")),
    ]
    rows += [
        (name, measure_cpu_seconds(make_read_task(wrapper, body), 200) * 1e6)
        for name, wrapper in other_wrappers.items()
    ]
    print_table("A 55 KB page", ("reading", "CPU us", "of the parser's", "target", ""), rows)


def generate_long_pages(count):
    table = ("<table>" + "".join(ROW_TEMPLATE.format(index, index * 7) for index in range(count))).encode()
    items = [{"id": index, "title": f"House {index}", "price": index * 7.5} for index in range(count)]
    lines = "id,title,price\n" + "".join(f"{index},House {index},{index * 7.5}\n" for index in range(count))
    feed = f"<rss><channel>{''.join(map(ITEM_TEMPLATE.format, range(count)))}</channel></rss>"
    return {
        "HTML, CSS": (Wrapper("tr", CSS_FIELDS), table),
        "HTML, XPath": (Wrapper("//tr", XPATH_FIELDS), table),
        "HTML, text": (Wrapper(), table),
        "JSON": (Wrapper("$", NAMED_FIELDS), json.dumps(items).encode()),
        "CSV": (Wrapper("csv", NAMED_FIELDS), lines.encode()),
        "RSS": (Wrapper(), feed.encode()),
    }


def benchmark_scaling():
    rows = []
    for (name, large), small in zip(
        generate_long_pages(ROW_COUNT).items(), generate_long_pages(ROW_COUNT // 10).values(), strict=True
    ):
        small_seconds, large_seconds = (
            measure_cpu_seconds(make_read_task(*small, ""), 2),
            measure_cpu_seconds(make_read_task(*large, ""), 1),
        )
        rows.append(
            (
                name,
                len(large[1]) / 1e6,
                large_seconds,
                *compare_to_maximum(large_seconds / small_seconds, 20, "x"),
            )
        )
    print_table(f"{ROW_COUNT:,} records", ("page", "MB", "CPU s", "of a tenth's time", "target", ""), rows)


def benchmark_encodings():
    """Count matching encodings.

    The cases default to windows-1252. An undeclared ASCII page is detected as UTF-8, which is equivalent.
    """
    exact_count = equivalent_count = case_count = 0
    for path in (get_corpus_directory("formats") / "html5lib-encoding").glob("*.dat"):
        for body, label in re.findall(rb"(?s)#data\n(.*?)\n#encoding\n(\S+)", path.read_bytes()):
            detected, expected = Document(body, "text/html").encoding, resolve_encoding(label.decode())
            case_count += 1
            exact_count += detected == expected
            equivalent_count += detected == expected or (
                body.isascii() and (detected, expected) == ("utf-8", "cp1252")
            )
    header = ("cases", "the same name", "or the default for ASCII")
    print_table("html5lib encoding cases", header, [(case_count, exact_count, equivalent_count)])


if __name__ == "__main__":
    # The same thresholds as the command line.
    gc.set_threshold(50_000, 20, 20)
    benchmark_typical_page()
    benchmark_scaling()
    benchmark_encodings()
