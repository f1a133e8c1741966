import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urljoin

import pytest
from msgspec import json
from selectolax.lexbor import LexborHTMLParser

from tests.documents.pages import URL, make_document, read_field_values, read_page, read_page_text
from theseus.documents import DocumentError, Field, ParseResult, Wrapper, extract_visible_text
from theseus.documents.links import join_url, make_url_resolver
from theseus.documents.lxml_adapter import LxmlAdapter

HOUSES = """
<div class="house" data-id="1"><a href="/h/1"> Elm
  Street </a><p>Pool <b>and</b> garden</p><i>a</i><i>b</i></div>
<div class="house" data-id="2"><a href="2?x=1#top">Oak&nbsp;Road</a><p></p></div>
"""


@pytest.mark.parametrize("records", ["div.house", "//div[@class='house']", "(//div)", "xpath://div"])
@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("a", ["Elm Street", "Oak Road"]),
        ("./a", ["Elm Street", "Oak Road"]),
        ("//a", ["Elm Street", "Oak Road"]),
        ("(//a)[1]", ["Elm Street", "Oak Road"]),
        ("> a", ["Elm Street", "Oak Road"]),
        (":scope > a", ["Elm Street", "Oak Road"]),
        ("div.house > a", ["Elm Street", "Oak Road"]),
        ("::attr(data-id)", ["1", "2"]),
        ("./@data-id", ["1", "2"]),
        ("a::attr(href)", ["https://shop.example/h/1", "https://shop.example/list/2?x=1#top"]),
        ("./a/@href", ["https://shop.example/h/1", "https://shop.example/list/2?x=1#top"]),
        (Field("a", "url"), ["https://shop.example/h/1", "https://shop.example/list/2?x=1#top"]),
        ("p", ["Pool and garden", ""]),
        ("p::text", ["Pool garden", None]),
        ("p ::text", ["Pool and garden", ""]),
        (Field("p::text", all=True), [["Pool", "garden"], []]),
        ("b", ["and", None]),
        (Field("i", all=True), [["a", "b"], []]),
        (Field("i, i, b", all=True), [["and", "a", "b"], []]),
        ('p:contains("and")', ["Pool and garden", None]),
        ("xpath:count(i)", [2, 0]),
        ("xpath:boolean(.//b)", [True, False]),
        (Field(pattern=r"(\w+) (?:Street|Road)"), ["Elm", "Oak"]),
        (Field("*", pattern="^b$"), ["b", None]),
    ],
)
def test_fields_are_relative_to_their_record(records, field, expected):
    assert read_field_values(HOUSES, records, field) == expected


def test_field_matches_record_only_if_no_descendant_matches():
    assert read_field_values("<div class=r>out<div>in</div></div><div class=r>none</div>", ".r", "div") == [
        "in",
        None,
    ]
    assert read_field_values('<a href="/x">x</a>', "a", "a::attr(href)") == ["https://shop.example/x"]


def test_field_selector_ignores_record_ancestors():
    rows = "<table class=inner><tr><td><a>first</a></td><td>no link</td></tr></table>"
    page = f"<table><tr><td></td><td>{rows}</td></tr></table>"
    assert read_field_values(page, ".inner tr", "td:nth-child(2) a") == [None]


def test_siblings_belong_to_the_preceding_record():
    terms = "<dl><dt>a<dd>1<dd>2<dt>b<dt>c<dd>3</dl>"
    assert read_field_values(terms, "dt", "+ dd") == ["1", None, "3"]
    assert read_field_values(terms, "dt", Field("~ dd", all=True)) == [["1", "2"], [], ["3"]]


@pytest.mark.parametrize(
    ("page", "records", "count"),
    [
        ("<table><tr><td>a</table>", "table > tbody > tr", 1),
        ("<table><tr><td>a</table>", "/html/body/table/tbody/tr", 1),
        ("<ul><li><span>a<li>b</ul>", "//ul/li", 2),
        ("<title>t</title><main>a</main>", "//body/main", 1),
        ("<p>a</p></body></html><p>b</p>", "//body/p", 2),
        ("<p>" + "a<wbr>" * 300 + "</p><p>b", "//body/p", 2),
        ("<p @click='x' {a}=b hidden>a\x0b\x01<o:p>b</o:p><a<b>c", "//p[@hidden]", 1),
        ("<div class=row>x" * 3000, "//div", 3000),
    ],
    ids=range(8),
)
def test_tree_follows_html5_parsing_rules(page, records, count):
    assert len(read_field_values(page, records, "::attr(id)")) == count


def test_unclosed_rows_keep_their_fields_and_produce_a_warning():
    page = "".join(f"<div class=row><b>{n}</b>" for n in range(1000))
    result = read_page(page, records=".row", fields={"n": Field("b", all=True)})
    assert [record["n"] for record in result.records] == [[str(n)] for n in range(1000)]
    assert "inside others" in result.notes[0]


def generate_tag_soup(rng):
    tags = ["div", "p", "b", "li", "ul", "table", "td", "tr", "a", "span", "h3"]
    fragments = (
        [f"<{tag}>" for tag in tags] * 2 + [f"</{tag}>" for tag in tags] + ["x", "y ", "<!--c-->", "<br>"] * 3
    )
    return "".join(rng.choices(fragments, k=60))


def test_lxml_adapter_and_rewritten_css_match_lexbor():
    for seed in range(150):
        page = generate_tag_soup(random.Random(seed))
        tree = make_document(page).html
        for css, xpath in [
            ("*", "//*"),
            ("div > p", "//div/p"),
            ("li b", "//li//b"),
            ("p + *", "//p/following-sibling::*[1]"),
        ]:
            assert [node.mem_id for node in tree.find_nodes(css)] == [
                node.mem_id for node in tree.find_nodes(xpath)
            ]
        assert LxmlAdapter(tree.root).select_xpath("xpath:string(/)", None) == [
            [text] if (text := " ".join(tree.root.text().split())) else []
        ]
        for css in [":nth-child(1)", "div :nth-child(3)", "p:nth-child(n+2)", ":not(:nth-child(2))"]:
            assert [node.html for node in tree.find_nodes(css)] == [
                node.html for node in LexborHTMLParser(page).css(css)
            ]


def test_url_resolver_matches_urljoin():
    rng = random.Random(1)
    fragments = [
        "/",
        "//",
        "a",
        "b.c",
        ".",
        "..",
        "?",
        "q=1",
        "#",
        ":",
        ";",
        " ",
        "%2F",
        "http://x",
        "é",
        "-",
    ]
    for base in [
        "https://h.example",
        "https://h.example/a/b?x=/y#z",
        "http://h.example:8/a/",
        "https://h.example/a;p",
    ]:
        for _ in range(3000):
            reference = "".join(rng.choices(fragments, k=rng.randint(1, 5))).strip()
            # `urljoin` drops empty segments, and keeps the dot segments of an absolute URL.
            join = join_url if "//" in reference else urljoin
            assert make_url_resolver(base)(reference) == (join(base, reference) if reference else None)


def test_base_element_and_invalid_urls():
    page = '<base href="https://cdn.example/x/"><a href="y">a</a><a href="http://[bad/">b</a>'
    assert read_field_values(page, "a", "::attr(href)") == ["https://cdn.example/x/y", "http://[bad/"]


def test_text_has_a_line_for_each_block():
    page = (
        "<title>T</title><style>p{}</style><h1>Big <em>news</em>!</h1>"
        "<p>10</p><p>20<br>30</p><script>x()</script>"
        "<table><tr><td>a</td><td>b</td></tr></table><pre>one\n"
        "  two</pre><noscript>Enable it</noscript><!-- c -->"
    )
    assert (
        read_page_text(page)
        == extract_visible_text(make_document(page))
        == "Big news!\n10\n20\n30\na b\none\ntwo"
    )


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"select": "main"}, "One\nTwo ad"),
        ({"select": "main, p"}, "One\nTwo ad"),
        ({"select": "main", "ignore": [".ad"]}, "One\nTwo"),
        ({"select": "//main", "ignore": ["//p[1]", ".ad"]}, "Two"),
        ({"select": "p", "ignore": "[title]"}, "Two ad"),
        ({"ignore": ["main"]}, "Menu"),
        ({"select": "p::attr(title)"}, "first"),
        ({"select": "script"}, "x = 1"),
    ],
)
def test_select_and_ignore(settings, expected):
    page = (
        '<nav>Menu</nav><main><p title="first">One</p>'
        '<p>Two <b class="ad">ad</b></p></main><script>x = 1</script>'
    )
    assert read_page_text(page, **settings) == expected


@pytest.mark.parametrize("page", ["", "  ", "<!-- only -->", "<div id=app></div>"])
def test_a_page_without_text_has_no_record(page):
    assert read_page(page).records == read_page(page, select="main").records == []


def test_closing_html_tag_is_the_end_marker():
    assert read_page("<p>a</p></HTML>\n<!-- " + "x" * 1000 + " -->").has_end_marker
    assert not read_page("<html><p>a").has_end_marker


@pytest.mark.parametrize(
    ("next", "url", "page", "expected"),
    [
        ("a.next", URL, 1, "https://shop.example/list/page?p=2"),
        ("li.on", URL, 1, "https://shop.example/list/page?p=2"),
        ("a.next::attr(href)", URL, 1, "https://shop.example/list/page?p=2"),
        ("//a[.='Next']", URL, 1, "https://shop.example/list/page?p=2"),
        (".off", URL, 1, None),
        (".absent", URL, 1, None),
        ("?page={page}", URL, 3, f"{URL}?page=4"),
        ("?q=a&page={page}", f"{URL}?q=a&page=0", 1, f"{URL}?q=a&page=1"),
        ("https://shop.example/p/{page}/", "https://shop.example/p/7/", 1, "https://shop.example/p/8/"),
        ("/more?after={li.on::attr(data-cursor)}", URL, 1, "https://shop.example/more?after=a%26b"),
        ("/more?after={.absent}", URL, 1, None),
    ],
)
def test_next_url(next, url, page, expected):
    body = (
        '<p>x</p><li class=on data-cursor="a&b"><a class=next href="?p=2#list">Next</a></li>'
        '<a class=off href="#">a</a><a class=off href="javascript:go()">b</a><span class=off>Next</span>'
    )
    assert Wrapper("p", next=next).read(make_document(body, url=url), page=page).next_url == expected


def test_page_template_ends_at_page_without_records():
    assert read_page("<h1>No results</h1>", records="p", next="?page={page}").next_url is None


def test_links_are_absolute_distinct_http_urls():
    page = make_document(
        '<a href="a#x">1</a><a href="a">2</a><a href="mailto:x@y.example">3</a><area href="/b">'
    )
    assert Wrapper().read(page, links=True).links == ["https://shop.example/list/a", "https://shop.example/b"]


def test_concurrent_reads_of_shared_documents_match_serial_reads():
    documents = [
        make_document(
            "".join(
                f"<p id=p{row_index}><b>{page_index}</b><i>{row_index}</i></p>" for row_index in range(50)
            )
        )
        for page_index in range(8)
    ]
    wrappers = [
        Wrapper("p", {"v": "b"}),
        Wrapper("#p3", {"v": "i"}),
        Wrapper("//p", {"v": "xpath:count(@*)"}),
        Wrapper(ignore=["i"]),
    ]
    jobs = [(wrapper, page) for page in documents for wrapper in wrappers] * 10
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda job: job[0].read(job[1]), jobs))
    assert results == [wrapper.read(make_document(page.body)) for wrapper, page in jobs]


def test_wrappers_and_results_survive_serialization():
    wrapper = Wrapper(".house", {"a": Field("./a", pattern="."), "n": Field("i", "int")})
    unpickled_wrapper = pickle.loads(pickle.dumps(wrapper))
    result = unpickled_wrapper.read(pickle.loads(pickle.dumps(make_document(HOUSES))))
    assert json.decode(json.encode(result), type=ParseResult) == wrapper.read(make_document(HOUSES))
    assert unpickled_wrapper.fingerprint == wrapper.fingerprint != Wrapper(".house").fingerprint


def test_stored_encodings_and_hashes_are_stable():
    """Existing workspaces hold these keys and hashes, so a change would discard their state."""
    result = ParseResult([], next_url="/2", has_end_marker=False, is_complete=False, unwatched_fields=["a"])
    assert json.encode(result) == b'{"records":[],"next":"/2","closed":false,"whole":false,"unwatched":["a"]}'
    assert Wrapper(select="p", ignore="i").fingerprint == "8b0f22cedfb3440a"


def test_css_on_html_needs_no_heavy_import():
    script = (
        "import sys; from theseus.documents import Document, Field, Wrapper\n"
        "Wrapper('p', {'v': Field('b', 'price')}, next='a').read(Document(b'<p><b>5 kr'))\n"
        "print(*{'lxml', 'regex', 'cssselect', 'rapidfuzz', 'jsonpath_rfc9535'} & set(sys.modules))"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
        == "\n"
    )


def test_selector_for_another_format_raises():
    with pytest.raises(DocumentError, match="selector for XML"):
        read_page(HOUSES, records=".house", fields={"by": "dc:creator"})
    with pytest.raises(DocumentError, match="is HTML, not JSON"):
        read_page(HOUSES, "application/json", records="$.items")


@pytest.mark.parametrize(
    "settings", [{}, {"select": "p"}, {"ignore": "i, div"}, {"select": "//b | //td", "ignore": "i, p p"}]
)
def test_equal_text_hashes_imply_equal_results(settings):
    rng, wrapper, results_by_hash = random.Random(0), Wrapper(**settings, format="html"), {}
    names = ("p", "b", "i", "div", "pre", "del", "script", "title", "textarea")
    fragments = [
        *("1", "2", " ", "\n", "<br>", "<!--c-->", "-->", "<template>", "<table><td>", "<td>", "<xmp>"),
        *(
            "<input type=hidden>",
            "<p hidden>",
            "<a href=a>",
            "<a href=b>",
            "<img alt='<!--'>",
            "<img alt=-->",
        ),
        *("<style>b{display:none}</style>", "<base href=/a/>", "<b data-a=1>", "<b title='a data-a=\"1\"'>"),
        *("<svg>", "</svg>", "<!--", "<script>1</script>", "<script>2</script>", "<!--1-->", "<!--2-->"),
        *("<link rel=stylesheet>", "<link rel=icon>", "<p class=hidden>"),
        *("<img alt='", "'>", "<input value=' type=hidden 1'>", "<input value=' type=hidden 2'>"),
        *(f"<{end}{name}>" for name in names for end in ("", "/")),
    ]
    shared_count = 0
    for _ in range(150):
        page = rng.choices(["1", "2", *fragments], k=rng.randrange(2, 12))
        for _ in range(12):
            variant = page.copy()
            variant.insert(rng.randrange(len(page) + 1), rng.choice(fragments))
            body = f"{''.join(variant)}</html>".encode()
            if text_hash := wrapper.compute_text_hash(make_document(body)):
                result = wrapper.read(make_document(body))
                shared_count += text_hash in results_by_hash
                assert results_by_hash.setdefault(text_hash, result) == result, body
    assert shared_count > 50 and len(results_by_hash) > 100


def test_text_hash_ignores_tokens_outside_the_content():
    page = "<meta content={0}><p>a<!--{0}--><script>{0}</script><input type=hidden value={0}></html>"
    assert len({Wrapper().compute_text_hash(make_document(page.format(token))) for token in "12"} - {0}) == 1
