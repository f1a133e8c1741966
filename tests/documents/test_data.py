"""Parsing JSON, XML, CSV and PDF."""

import random

import jsonpath_rfc9535
import pytest

from tests.documents.pages import make_document, read_field_values, read_page, read_page_text
from tests.support.dependencies import require_extra
from theseus.documents import DocumentError, Field, extract_visible_text
from theseus.documents.jsonpath import compile_jsonpath

ITEMS = {
    "items": [
        {
            "id": 1,
            "on": False,
            "price": {"net": 0},
            "tags": ["a", "b"],
            "unit price": 2,
            "a.b": 3,
            "@id": "x",
        },
        {"id": 2, "on": None, "tags": []},
    ]
}


@pytest.mark.parametrize(
    "records", ["$.items", "$.items[*]", "$['items'].*", "$..items", "$.items[?@.id > 0]", "items"]
)
@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("on", [False, None]),
        ("price.net", [0, None]),
        ("tags", [["a", "b"], []]),
        ("price", [{"net": 0}, None]),
        (Field("tags", all=True), [["a", "b"], []]),
    ],
)
def test_json_values_keep_their_type(records, field, expected):
    assert repr(read_field_values(ITEMS, records, field)) == repr(expected)


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("$.price.net", 0),
        ("@.id", 1),
        ("tags[-1]", "b"),
        ("tags.0", "a"),
        ("tags[*]", "a"),
        ("$..net", 0),
        ("unit price", 2),
        ("a.b", 3),
        ("@id", "x"),
        ("id.x", None),
    ],
)
def test_json_field_paths(field, expected):
    assert read_field_values(ITEMS, "$.items", field)[0] == expected


def test_json_array_and_scalar_records():
    assert (
        read_field_values([[1, "a"], [2, "b"]], "$", "[1]")
        == read_field_values([[1, "a"], [2, "b"]], "$[*]", "[1]")
        == ["a", "b"]
    )
    assert read_page({"a": [{"x": 1}, 5]}, records="$.a").records == [{"x": 1}, {"value": 5}]


def test_simple_paths_match_the_jsonpath_library():
    rng = random.Random(2)

    def generate_value(depth):
        kind = rng.randrange(4 if depth else 2)
        if kind < 2:
            return rng.choice([0, "ab", None, False])
        items = [generate_value(depth - 1) for _ in range(rng.randrange(4))]
        return items if kind == 2 else dict(zip("abc", items, strict=False))

    for _ in range(2000):
        steps = rng.choices([".a", ".b", "['c']", "[0]", "[-1]", "[2]"], k=rng.randrange(3))
        path, data = "$" + "".join(steps) + rng.choice(["", "[*]", ".*"]), generate_value(3)
        assert compile_jsonpath(path)(data) == jsonpath_rfc9535.find(path, data).values()


@pytest.mark.parametrize(
    "content_type", ["text/html", "text/plain; charset=iso-8859-1", "application/octet-stream", ""]
)
@pytest.mark.parametrize(
    "body", ['[{"v": "é"}]', '\ufeff \r\n[{"v": "é"}]', ')]}\',\n[{"v": "é"}]', '{"v": "é"}\n{"v": "é"}\n']
)
def test_json_with_bom_prefix_or_wrong_content_type(body, content_type):
    assert set(read_field_values(body, "$", "v", content_type)) == {"é"}


def test_json_values_that_cannot_be_stored_are_replaced():
    body = '[NaN, 1e999, "\\ud83d", "a\\u0000", "line\nbreak", 123456789012345678901234567890]'
    assert read_field_values(body, "$", ".", "application/json") == [
        None,
        None,
        "\ufffd",
        "a\ufffd",
        "line\nbreak",
        123456789012345678901234567890,
    ]


@pytest.mark.parametrize("settings", [{}, {"records": "$.items"}])
def test_truncated_json_raises(settings):
    with pytest.raises(DocumentError, match="cut or malformed"):
        read_page('{"items": [{"id": 1}, {"id"', "text/plain", **settings)


def test_json_text_extraction():
    page = {"z": {"b": "1", "a": 1}, "rows": [{"y": 2, "x": 1}, {"x": 3}], "at": 5}
    assert (
        read_page_text(page, ignore=["$.at", "$.rows[*].y"])
        == 'rows: {"x": 1}\nrows: {"x": 3}\nz.a: 1\nz.b: "1"'
    )
    assert read_page_text(page, select="$.z.b") == "1"
    assert read_page_text({"a": "one\ntwo", "b": "c:\\new"}) == 'a: "one two"\nb: "c:\\\\new"'
    assert read_page(page, select="$.absent").records == []


@pytest.mark.parametrize(
    ("links", "expected"), [({"next": "/p2"}, "https://shop.example/p2"), ({"next": None}, None), ({}, None)]
)
@pytest.mark.parametrize("next", ["$.links.next", "links.next", "{$.links.next}"])
def test_next_url_in_json(links, expected, next):
    assert read_page({"items": [1], "links": links}, records="$.items", next=next).next_url == expected


ATOM = """<?xml version="1.0"?>
<feed xmlns="http://www.w3.org/2005/Atom" xmlns:media="urn:m" xmlns:dc="urn:dc" xml:lang="en">
  <entry dc:ref="7"><media:title>Clip</media:title><title>Café &amp; bar</title><dc:creator>Ann</dc:creator>
    <link href="/a"/><pubDate>today</pubDate><author><name>Bo</name><uri>u</uri></author></entry>
</feed>"""


@pytest.mark.parametrize("records", ["entry", "//entry", "/a:feed/a:entry", "feed > entry", "a:entry"])
@pytest.mark.parametrize(
    ("field", "expected"),
    [
        *[
            (field, "Café & bar")
            for field in ["title", "./title", "a:title", "./a:title", "a|title", "title::text"]
        ],
        *[(field, "Clip") for field in ["media:title", "./media:title", "media\\:title"]],
        *[(field, "Ann") for field in ["creator", "dc:creator", "./dc:creator"]],
        *[(field, "7") for field in ["::attr(ref)", "./@dc:ref", "::attr(dc:ref)"]],
        *[
            (field, "https://shop.example/a")
            for field in ["link::attr(href)", "a:link::attr(href)", "./link/@href", Field("link", "url")]
        ],
        ("pubDate", "today"),
        ("author", "Bo u"),
        ("absent", None),
    ],
)
def test_xml_names_match_without_their_namespace(records, field, expected):
    assert read_field_values(ATOM, records, field) == [expected]


def test_invalid_xml_character_references_are_repaired():
    body = "<a><b>&#55357;&#56832; &#xD83D;x&#11;&#X41;&#60;</b></a>"
    assert read_field_values(body, "b", ".", "application/xml") == ["\U0001f600 \ufffdx A<"]


def test_invalid_name_after_xml_prefix_raises():
    with pytest.raises(DocumentError, match="malformed"):
        read_field_values("<a><x:00b></a>", "b", ".", "application/xml")


def test_xml_with_html_entities_and_control_characters():
    body = (
        '\n\n<?xml version="1.0" encoding="ISO-8859-1"?><!DOCTYPE a SYSTEM "a.dtd">'
        "<a><b>é &uuml; R&D\x0b<![CDATA[&amp;]]></b></a>"
    )
    assert read_field_values(body.encode("latin-1"), "b", ".", "text/plain") == ["é ü R&D &amp;"]


@pytest.mark.parametrize("content_type", ["text/plain", "text/html", ""])
def test_xml_without_a_declaration(content_type):
    assert read_field_values(
        "<Stock><Item><link>a</link></Item></Stock>\n", "Item", "link", content_type
    ) == ["a"]
    assert read_field_values("<job-list><LI>a<LI>b</job-list>", "li", ".", content_type) == ["a", "b"]


def test_xml_external_entities_are_not_expanded(tmp_path):
    secret = tmp_path / "secret.txt"
    secret.write_text("private", encoding="utf-8")
    body = f'<?xml version="1.0"?><!DOCTYPE a [<!ENTITY e SYSTEM "{secret.as_uri()}">]><a>x &e;</a>'
    assert read_page_text(body) == "x &e;"


def test_truncated_xml_raises():
    with pytest.raises(DocumentError, match="cut or malformed"):
        read_page("<a><b>1</b><b>", "text/xml", records="b")


def test_xml_text_extraction():
    body = '<a><b>one</b><rate code="USD" value="1.1"/><at>now</at></a>'
    assert read_page_text(body, "application/xml", ignore=["at"]) == "one\ncode=USD value=1.1"


EXPECTED_CSV_RECORDS = [{"name": "Café, small", "price": 1299.5}, {"name": "Lamp", "price": 45}]


@pytest.mark.parametrize(
    "body",
    [
        'Name,Unit price,Town\n"Café, small",1299.50,Ely\nLamp,45,York\n',
        '\ufeffName,Unit price,Town\r\n\r\n"Café, small","1,299.50",Ely\r\n,,\r\nLamp,45,York',
        "Name;Unit price;Town\nCafé, small;1.299,50;Ely\nLamp;45;York\n",
        "sep=|\nName|Unit price|Town\nCafé, small|1299.5|Ely\nLamp|45|York\n",
        "Name\tUnit price\tTown\nCafé, small\t1299.5\tEly\nLamp\t45\tYork\n".encode("utf-16"),
        "Stock list, March\nExported:,today,\n\nName,Unit price,Town\n"
        '"Café, small",1299.5,Ely\nLamp,45,York\nSource: us\n',
        ' NAME , unit_price ,Town,\n"Café,\n small", 1299.5,Ely,\nLamp, 45\n'.encode("cp1252"),
    ],
    ids=["clean", "windows", "semicolons", "declared", "tabs", "title", "irregular"],
)
@pytest.mark.parametrize("content_type", ["text/csv", "text/plain", "text/html"])
def test_csv_dialects_and_encodings(body, content_type):
    fields = {"name": "Name", "price": Field("Unit price", "price")}
    assert read_page(body, content_type, records="csv", fields=fields).records == EXPECTED_CSV_RECORDS


def test_csv_truncated_inside_a_row_has_no_end_marker():
    assert read_page("a,b\n1,250\n", "text/csv", records="csv").has_end_marker
    assert not read_page("a,b\n1,2", "text/csv", records="csv").has_end_marker


def test_csv_without_fields():
    assert read_page("a,a,\n1,2,3\n", "text/csv", records="csv").records == [
        {"a": "1", "a 2": "2", "column 3": "3"}
    ]
    assert read_page_text("a;b\n1;2\n", "text/csv") == "a | b\n1 | 2"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('name,price\nLamp,45\n"Caf', "never closed"),
        ("name,price\nLamp,45\nRug,9\nBed,1,299\n", "more cells"),
        ("name,prize\nLamp,45\n", 'no column "price". Did you mean "prize"'),
        ("<html><p>Sign in", "is HTML, not CSV"),
        (b"PK\x03\x04", "spreadsheet"),
    ],
)
def test_invalid_csv_raises(body, message):
    with pytest.raises(DocumentError, match=message):
        read_page(body, "text/csv", records="csv", fields={"price": "price"})


def make_pdf(*lines):
    text_operators = " ".join(f"({line}) '" for line in lines)
    stream = f"BT /F 12 Tf 20 TL 50 700 Td {text_operators} ET"
    return (
        "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
        "2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        "3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R"
        "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj\n"
        f"4 0 obj<</Length {len(stream)}>>stream\n{stream}\nendstream endobj\ntrailer<</Root 1 0 R>>\n%%EOF"
    )


def test_pdf_text_fields_and_errors():
    require_extra("pypdfium2", "pdf")
    body = make_pdf("Tariff", "Monthly fee: 12.50")
    assert (
        read_page_text(body, "application/octet-stream")
        == extract_visible_text(make_document(body))
        == "Tariff\nMonthly fee: 12.50"
    )
    assert read_page(body, fields={"fee": Field(type="price", pattern=r"fee: (\S+)")}).records == [
        {"fee": 12.5}
    ]
    for invalid_body, settings, message in [
        (body[:90], {}, "truncated"),
        (make_pdf(), {}, "no text"),
        (body, {"select": "p"}, "is a PDF"),
    ]:
        with pytest.raises(DocumentError, match=message):
            read_page(invalid_body, **settings)
