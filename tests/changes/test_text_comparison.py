"""A text watch reports what a reader would notice, and nothing else."""

import random

import pytest

from theseus.changes.text_change import TextVersions
from theseus.changes.text_comparison import compare_text
from theseus.documents import Document, Filter, Wrapper

URL = "https://shop.example/terms/"


def compare_pages(old, new, content_type="text/html", **settings):
    """Return the hunks between two pages, comparing them only if a check would."""
    wrapper = Wrapper(**settings)
    documents = [Document(body.encode(), content_type, URL) for body in (old, new)]
    results = [wrapper.read(document) for document in documents]
    texts = [result.records[0]["text"] for result in results]
    change = compare_text(*texts, TextVersions(*documents, wrapper), None, {}, 0)
    assert not change or results[0] != results[1]
    return change.diff if change else []


def list_edits(old, new, content_type="text/html", **settings):
    return [(hunk["removed"], hunk["added"]) for hunk in compare_pages(old, new, content_type, **settings)]


def format_rows(template, *rows):
    return "".join(template.format(*row) for row in rows)


@pytest.mark.parametrize(
    ("old", "new", "removed", "added"),
    [
        ("<p>No <del>fee</del></p>", "<p>No fee</p>", "No [struck: fee]", "No fee"),
        ("<s>a b</s> c", "<s>a</s> b c", "[struck: a b] c", "[struck: a] b c"),
        ("<p>a", "<p style='text-decoration: line-through'>a", "a", "[struck: a]"),
        (
            "<b>In</b> <i hidden>Out</i>",
            "<b hidden>In</b> <i>Out</i>",
            "In [hidden: Out]",
            "[hidden: In] Out",
        ),
        ("<p>a", "<p style='DISPLAY : none !important'>a", "a", "[hidden: a]"),
        ("<body>a", "<body style='text-decoration: line-through'>a", "a", "[struck: a]"),
        ("<p>a", "<p style='visibility:hidden'>a", "a", "[hidden: a]"),
        ("<div hidden><p>a", "<div hidden><p hidden>a", "[hidden: a]", "[hidden: [hidden: a]]"),
        ("<dialog>a</dialog>", "<dialog open>a</dialog>", "[hidden: a]", "a"),
        ("<style>p{color:red}</style><p>a", "<style>p{display:none}</style><p>a", "a", "[hidden: a]"),
        ("<a href=a.pdf>Fees</a>", "<a href=b.pdf>Fees</a>", f"Fees <{URL}a.pdf>", f"Fees <{URL}b.pdf>"),
        ("<a href=?v=1>V</a>", "<a href=?v=2>V</a>", f"V <{URL}?v=1>", f"V <{URL}?v=2>"),
        ("<a href=a>Fees</a>", "<a>Fees</a>", f"Fees <{URL}a>", "Fees"),
        (
            "<a href=a>Fees</a>",
            "<base href=/><a href=a>Fees</a>",
            f"Fees <{URL}a>",
            "Fees <https://shop.example/a>",
        ),
        ("<a href=a>Fees</a> $1", "<a href=a>Fees</a> $2", "Fees $1", "Fees $2"),
        ("a <img alt=Open>", "a <img alt=Closed>", "a [image: Open]", "a [image: Closed]"),
        (
            "a <svg aria-label='4 stars'/>",
            "a <svg aria-label='3 stars'/>",
            "a [icon: 4 stars]",
            "a [icon: 3 stars]",
        ),
        (
            "<p>a</p><input type=submit value=Buy>",
            "<p>a</p><input type=submit value=Wait>",
            "[button: Buy]",
            "[button: Wait]",
        ),
        ("<button>Buy</button>", "<button disabled>Buy</button>", "Buy", "[disabled] Buy"),
        ("<input type=radio>a", "<input type=radio checked>a", "[unchecked] a", "[checked] a"),
        ("<select><option>S", "<select><option selected>S", "S", "[selected] S"),
        (
            "a <progress value=1 max=9>",
            "a <progress value=2 max=9>",
            "a [progress: 1 of 9]",
            "a [progress: 2 of 9]",
        ),
        ("<table><td>1<td>25", "<table><td><b>1</b>25", "1 | 25", "125"),
        ("<table><td>A<td>x<td>", "<table><td>A<td><td>x", "A | x", "A | | x"),
        ("<p>$19<sup>99</sup>", "<p>$1999", "$19^99", "$1999"),
        ("<details><summary>Fees", "<details open><summary>Fees", "Fees", "[expanded] Fees"),
        ("<p>Fees</p>", "<h2>Fees</h2>", "Fees", "# Fees"),
        ("<ul><li>a<li>b</ul>", "<ul><li>a<ul><li>b</ul></ul>", "b", "- b"),
        ("<ul><li>a<li>b c</ul>", "<ul><li>a b<li>c</ul>", "a\nb c", "a b\nc"),
    ],
)
def test_hunk_shows_what_changed(old, new, removed, added):
    assert list_edits(old, new) == [(removed, added)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<p class=a id=b>One  two</p>", "<p id=c class=d>\nOne <span>two</span></p><script>1</script>"),
        ("<p>One two three</p>", "<p>One<br>two</p><p>three</p>"),
        ("<a href=/a>One </a>two", "<a href=https://shop.example/a>One</a> two"),
        ("<p><del>a</del><del>b</del>", "<p><s>ab</s>"),
        ("<a href='/a?x=1&y=2'>a</a>", "<a href='/a?y=2&utm_source=b&x=1&fbclid=9&_=12'>a</a>"),
        ("<a href=a.pdf?v=1>a</a>", "<a href=a.pdf?v=2>a</a>"),
        ("<a href=/a;jsessionid=1>a</a>", "<a href=/a;jsessionid=2?t=1700000000>a</a>"),
        (
            "<a href=/cdn-cgi/l/email-protection#016041>a</a>",
            "<a href=/cdn-cgi/l/email-protection?gclid=1#026342>a</a>",
        ),
        ("a<input type=hidden value=1><img src=1>", "a<input type=hidden value=2><img src=2>"),
        (
            "<p><a>Job</a><span>3 days ago</span><a>Rome</a>",
            "<p><a>Job</a><span>4 days ago</span><a>Rome</a>",
        ),
        (
            "<p>Job<span>Posted <b>3</b> days ago</span>Rome",
            "<p>Job<span>Posted <b>4</b> days ago</span>Rome",
        ),
        ("<p>Posted 3 days ago</p>", "<p>Posted 4 days ago</p>"),
        ("<li>Senior engineer <time>3 days ago</time>", "<li>Senior engineer <time>1 week ago</time>"),
        (
            "<table><td>a b c d<td><a href=a>vor 3 Tagen</a><td>e",
            "<table><td>a b c d<td><a href=a>vor 4 Tagen</a><td>e",
        ),
    ],
)
def test_unnoticeable_edit_is_no_change(old, new):
    assert compare_pages(old, new) == []


@pytest.mark.parametrize(
    ("css", "is_hidden"),
    [
        (".a{display:none}", True),
        ("/* } */ .b, div > .a:not(.b) { color: red; display: none }", True),
        (".a{display:none} .a.on{display:block}", False),
        (".a.on{display:none} .a{display:block}", True),
        (".a{display:none!important} #x{display:block}", True),
        (".a{display:none} .tabs .on{display:block}", False),
        (".a{display:none} h2.first + .a{display:block}", False),
        (".a:hover, .a::before, .a:unknown{display:none}", False),
        ("@media print{.a{display:none}} .b{display:none}", False),
        ("@media (max-width:600px){.b{color:red}.a{display:none}}", False),
        ("@media screen and (min-width:40em){.b{color:red}} @supports (gap:0){.a{opacity:0}}", True),
        ("@keyframes k{p{opacity:0}}", False),
        ("@import 'x.css'; .tabs{color:red; & .a{display:none}}", True),
        (".tabs{visibility:hidden} .a{visibility:visible}", False),
        ("body{display:none}", False),
        ("".join(f".n{number}{{display:none}}" for number in range(20)) + r".md\:a{display:none}", True),
    ],
)
def test_style_rules_follow_the_cascade(css, is_hidden):
    page = f"<style>{css}</style><div class=tabs><h2 class=first></h2> <p class='a on md:a' id=x>Sold out"
    (block,) = Wrapper().read_blocks(Document(page.encode(), "text/html"))
    assert block.text == ("[hidden: Sold out]" if is_hidden else "Sold out")


def test_utility_classes_count_beside_a_linked_style_sheet():
    page = "{}<p class='badge {}'>In stock</p><p class='badge {}'>Sold out</p>".format
    link = "<link rel=stylesheet href=site.css>"
    assert list_edits(page(link, "", "d-none"), page(link, "d-none", "")) == [
        ("In stock\n[hidden: Sold out]", "[hidden: In stock]\nSold out")
    ]
    assert list_edits(page(link, "", ""), page(link, "line-through", "")) == [
        ("In stock", "[struck: In stock]")
    ]
    assert list_edits(page("", "", "d-none"), page("", "d-none", "")) == []
    assert list_edits(page(link, "", "d-none"), page(link, "", "css-1a2b")) == []
    assert list_edits(page(link, "md:block", ""), page(link, "hidden md:block", "")) == []


def test_swapped_prices_are_replacements():
    page = "<p>Basic</p><p>{}</p><p>Pro</p><p>{}</p>"
    assert list_edits(page.format("$10", "$50"), page.format("$50", "$10")) == [
        ("$10", "$50"),
        ("$50", "$10"),
    ]


@pytest.mark.parametrize(
    ("header", "item", "page", "content_type"),
    [
        ("</ul><h2>{}</h2><ul>", "<li>{}</li>", "<ul>{}</ul>", "text/html"),
        ("<tr><th colspan=2>{}", "<tr><td colspan=1>{}<td>", "<table>{}</table>", "text/html"),
        ("<tr><td colspan=2>{}", "<tr><td>{}<td>x", "<table>{}</table>", "text/html"),
        ("<tr><td><b>{}</b><td>", "<tr><td>{}<td>x", "<table>{}</table>", "text/html"),
        ("## {}\n", "- {}\n", "{}", "text/plain"),
        ("{},,\n", "{},1,2\n", "name,a,b\n{}Last,1,2\n", "text/csv"),
    ],
)
def test_move_under_another_header_names_both_sections(header, item, page, content_type):
    first, second, resale = header.format("Permitted"), header.format("Prohibited"), item.format("Resale")
    gifts, theft = item.format("Gifts"), item.format("Theft")
    old, new = first + gifts + resale + second + theft, first + gifts + second + resale + theft
    hunks = compare_pages(page.format(old), page.format(new), content_type)
    assert len(hunks) == 1 and "Resale" in hunks[0]["added"] == hunks[0]["removed"]
    assert (hunks[0]["moved_from"], hunks[0]["section"]) == ("Permitted", "Prohibited")


@pytest.mark.parametrize(
    ("row", "page", "content_type"),
    [
        ("<li><h3>{}</h3><p>{}</p></li>", "<ul>{}</ul>", "text/html"),
        ("<tr><td>{}<td>{}", "<table><tr><th>Name<th>Price{}</table>", "text/html"),
        ("<div role=listitem>{} {}</div>", "<div role=list>{}</div>", "text/html"),
        ("<i><n>{}</n><p>{}</p></i>", "<list>{}</list>", "text/xml"),
        ('{{"n": "{}", "p": {}}},', '[{}{{"n": 0}}]', "application/json"),
        ("{},{}\n", "name,price\n{}", "text/csv"),
        ("- {} {}\n", "{}", "text/plain"),
    ],
)
def test_like_items_move_silently_but_keep_their_values(row, page, content_type):
    old, reordered, swapped, edited = (
        page.format(format_rows(row, *rows.split()))
        for rows in ("a1 b2 c3", "c3 a1 b2", "a2 b1 c3", "c3 a1 b7")
    )
    assert compare_pages(old, reordered, content_type) == []
    assert compare_pages(old, swapped, content_type)
    removed, added = map("".join, zip(*list_edits(old, edited, content_type), strict=True))
    assert "2" in removed and "7" in added and not {"1", "3"} & set(removed + added)


@pytest.mark.parametrize(
    ("page", "first", "second", "content_type"),
    [
        ("<ol><li>{}<li>{}</ol>", "Unplug it", "Open it", "text/html"),
        ("<div class=a>{}</div><div class=a>{}</div>", "Unplug it", "Open it", "text/html"),
        ("<ul><li>Basic<li>{}<li>Pro<li>{}</ul>", "$10 a month", "$50 a month", "text/html"),
        ("<ul><li>{}<li>{}</ul>", "10", "50", "text/html"),
        ("<ul><li>Open:<li>{}<li>Closed:<li>{}</ul>", "Bridge", "Tunnel", "text/html"),
        ("<ul><li><b>{}</b><li><b>{}</b><li>Bridge</ul>", "Open", "Closed", "text/html"),
        ("<ul><li>Open<ul><li>{}</ul><li>Closed<ul><li>{}</ul></ul>", "Bridge", "Tunnel", "text/html"),
        ("<table><tbody><tr><td>{}<tbody><tr><td>{}</table>", "Bridge", "Tunnel", "text/html"),
        ("<table><tr><td>{}<td>{}</table>", "Bridge", "Tunnel", "text/html"),
        ("Basic\n{}\nPro\n{}\n", "$10", "$50", "text/plain"),
        ('{{"plans": ["Basic", "Pro"], "prices": [{}, {}]}}', "10", "50", "application/json"),
        ("<plans><p>Basic</p><p>{}</p><p>Pro</p><p>{}</p></plans>", "low", "high", "text/xml"),
        ("<roads><{0}>Bridge</{0}><{1}>Tunnel</{1}></roads>", "open", "closed", "text/xml"),
    ],
)
def test_order_that_has_meaning_is_a_change(page, first, second, content_type):
    assert compare_pages(page.format(first, second), page.format(second, first), content_type)


@pytest.mark.parametrize("select", ["li", "li a", "li > *"])
def test_selected_parts_move_with_their_list_item(select):
    item = "<li><a>{}</a> <b>${}</b>"
    old, reordered = format_rows(item, "a1", "b2"), format_rows(item, "b2", "a1")
    assert compare_pages(f"<ul>{old}</ul>", f"<ul>{reordered}</ul>", select=select) == []
    assert compare_pages(f"<ol>{old}</ol>", f"<ol>{reordered}</ol>", select=select)
    assert compare_pages(f"<ul>{old}</ul>", f"<ul>{reordered}</ul>", select="li b")


def test_numeric_rows_move_silently():
    assert compare_pages("id,n\n1,10\n2,20\n", "id,n\n2,20\n1,10\n", "text/csv") == []


def test_shuffled_nested_lists_match_a_sorting_oracle():
    rng = random.Random(0)

    def generate_list(depth):
        return [
            (rng.choice("abc"), generate_list(depth - 1) if depth else []) for _ in range(rng.randrange(4))
        ]

    def format_list(items):
        shuffled = rng.sample(items, len(items))
        return "<ul>" + "".join(f"<li>{text}{format_list(children)}" for text, children in shuffled) + "</ul>"

    def sort_list(items):
        return sorted((text, sort_list(children)) for text, children in items)

    for _ in range(300):
        old = generate_list(1)
        new = old if rng.random() < 0.5 else generate_list(1)
        hunks = compare_pages("<p>Start</p>" + format_list(old), "<p>Start</p>" + format_list(new))
        assert bool(hunks) == (sort_list(old) != sort_list(new)), (old, new)


@pytest.mark.parametrize(
    ("template", "content_type"),
    [
        ("<p>{}</p>", "text/html"),
        ("<a><b>{}</b></a>", "text/xml"),
        ('{{"note": "{}"}}', "application/json"),
        ("id,note\n1,{}\n", "text/csv"),
        ("{}\n", "text/plain"),
    ],
)
def test_only_an_advancing_timestamp_is_an_age(template, content_type):
    def is_changed(text, old_count, new_count):
        old, new = (template.format(text.format(count)) for count in (old_count, new_count))
        return bool(compare_pages(old, new, content_type))

    assert not is_changed("Posted {} days ago", 3, 4)
    assert is_changed("Posted {} days ago", 4, 3)
    assert is_changed("We refund orders placed less than {} days ago", 7, 30)


@pytest.mark.parametrize(
    "template",
    [
        "<p>We refund orders placed <span>{} days ago</span>",
        "<p>Orders from <time>{} days ago</time> are refunded.",
        "<p>We refund orders placed less than<br>{} days ago",
        "<p>出発の<span>{}日前</span>まで",
    ],
)
def test_markup_does_not_make_part_of_a_sentence_an_age(template):
    assert compare_pages(template.format(3), template.format(14))


def test_settings_limit_what_is_observed():
    page = "<h2>Fees</h2><div {}><p>Ten <a href={}>more</a></p></div><p>Advert <a href={}>more</a></p>"
    old = page.format("", "a", "a")
    for settings in ({"select": "div p"}, {"ignore": "body > p"}, {"filters": [Filter(drop="Advert")]}):
        assert compare_pages(old, page.format("", "a", "b"), **settings) == []
        assert compare_pages(old, page.format("", "b", "a"), **settings)[0]["section"] == "Fees"
        assert "[hidden: Ten" in compare_pages(old, page.format("hidden", "a", "a"), **settings)[0]["added"]


def test_csv_title_and_footnote_are_observed():
    page = "Prices {}\n\nname,price,unit\na,1,kg\nb,2,kg\nc,3,kg\nValid until {}\n"
    assert list_edits(page.format(2026, "May"), page.format(2027, "June"), "text/csv") == [
        ("Prices 2026", "Prices 2027"),
        ("Valid until May", "Valid until June"),
    ]


def test_plain_lines_are_compared_without_the_matching_old_page():
    wrapper, page = Wrapper(), Document(b"<p>Fee $2</p>", "text/html")
    for versions in (None, TextVersions(None, page, wrapper), TextVersions(page, page, wrapper)):
        change = compare_text("Fee $1", "Fee $2", versions, None, {}, 0)
        assert change.diff == [{"section": "", "removed": "Fee $1", "added": "Fee $2"}]
    assert compare_text("One two\nthree", "One\ntwo three", None, None, {}, 0) is None


def test_long_text_has_one_hunk_for_each_edit():
    old = [f"Line {number}" for number in range(40_000)]
    new = ["First", *(line + "!" * (index % 1000 == 5) for index, line in enumerate(old))]
    diff = compare_text("\n".join(old), "\n".join(new), None, None, {}, 0).diff
    assert len(diff) == 41
