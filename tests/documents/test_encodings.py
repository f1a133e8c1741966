import pytest

from tests.documents.pages import make_document, read_page, read_page_text
from tests.support.dependencies import get_corpus_directory
from theseus.documents import Wrapper

RUSSIAN = "Съешь ещё этих мягких французских булок"


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        (f'<meta charset="windows-1251"><p>{RUSSIAN}'.encode("cp1251"), "text/html"),
        (f"<p>{RUSSIAN}".encode("koi8-r"), "text/html; charset=KOI8-R"),
        (f"<p>{RUSSIAN}".encode("utf-8-sig"), "text/html; charset=iso-8859-1"),
        (f"<p>{RUSSIAN}".encode("utf-16"), "text/html"),
        (f"<p>{RUSSIAN}".encode("cp1251"), "text/html"),
        (f'<?xml version="1.0" encoding="koi8-r"?><a>{RUSSIAN}</a>'.encode("koi8-r"), "text/xml"),
    ],
    ids=["meta", "header", "bom", "utf-16", "undeclared", "xml"],
)
def test_encoding_detection(body, content_type):
    assert read_page_text(body, content_type) == RUSSIAN


def test_encoding_setting_overrides_header():
    result = read_page(f"<p>{RUSSIAN}".encode("cp1251"), "text/html; charset=utf-8", encoding="cp1251")
    assert (result.records, result.encoding) == ([{"text": RUSSIAN}], "cp1251")


def test_invalid_bytes_are_replaced():
    body = b"<p title='\xff'>a\xffb\x00</p>"
    fields = {"text": "p", "title": "p::attr(title)", "xpath_title": "//p/@title"}
    assert read_page(body, "text/html; charset=utf-8", fields=fields).records == [
        {"text": "a\ufffdb", "title": "\ufffd", "xpath_title": "\ufffd"}
    ]


def test_page_truncated_at_any_offset_is_parsed():
    body = '<html><head><meta charset="utf-8"></head><p>é</p></html>'.encode()
    assert not any(read_page(body[:length]).has_end_marker for length in range(len(body)))


def test_real_pages_in_legacy_encodings():
    codecs = {
        "Big5": "big5hkscs",
        "EUC-KR": "cp949",
        "GB2312": "gb18030",
        "SHIFT_JIS": "cp932",
        "iso-8859-1": "cp1252",
    }
    paths = sorted(get_corpus_directory("formats").glob("encodings/*/*"))
    assert len(paths) > 30
    for path in paths:
        page = make_document(path.read_bytes(), "")
        codec = codecs.get(path.parent.name, path.parent.name.removesuffix("-russian"))
        # Codecs of one family differ on a few symbols, so compare only the letters.
        expected = path.read_bytes().decode(codec, "replace")
        assert list(filter(str.isalpha, page.text)) == list(filter(str.isalpha, expected)), path
        assert Wrapper().read(page).records
