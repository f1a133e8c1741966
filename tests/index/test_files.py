"""Text extraction for each supported file format."""

import gzip
from email.message import EmailMessage

import pytest

from theseus.documents import DocumentError
from theseus.index.files import streaming, text_extraction
from theseus.index.files.text_extraction import extract_file_text

PROSE = "Grüße aus Köln <meta charset=koi8-r>, für 5 € am Stück.\r\nZweite Zeile über die schöne Straße.\n"


def write_and_extract(directory, name, body):
    (directory / name).write_bytes(body)
    return "".join(extract_file_text(directory / name))


@pytest.fixture
def enable_streaming(monkeypatch):
    def patch_limits():
        for name, size in {"MAX_UNSTREAMED_BYTES": 0, "_HEAD_BYTES": 64, "_BLOCK_BYTES": 211}.items():
            monkeypatch.setattr(text_extraction, name, size)

    return patch_limits


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("prefix", ["", "plain words\n" * 30])
def test_plain_text_is_decoded_unchanged(tmp_path, enable_streaming, encoding, prefix):
    text = prefix + PROSE * 20
    assert write_and_extract(tmp_path, "notes", text.encode(encoding)) == text
    enable_streaming()
    assert write_and_extract(tmp_path, "notes", text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("name", "body", "expected"),
    [
        ("a.HTML", "<title>t</title><p>one <b>t</b>wo<script>x</script><p>three", "one two\nthree"),
        ("saved", "\n<!DOCTYPE html><p>one<p>two", "one\ntwo"),
        ("a.txt", "<p>markup is text here</p>", "<p>markup is text here</p>"),
        (
            "53068",
            "<someone@example.org> wrote: \x02\x02\x02\x02",
            "<someone@example.org> wrote: \x02\x02\x02\x02",
        ),
        ("a.xml", '<a key="k"><b>J&uuml;rgen</b><b>two</b></a>', "key=k\nJürgen\ntwo"),
        ("a.json", '{"price": 5}', "price: 5"),
        ("lines.json", '{"a": 1}\n{"a": 2}', '{"a": 1}\n{"a": 2}'),
        (
            "a.eml",
            "Content-Transfer-Encoding: quoted-printable \r \rpri= \rce",
            "Content-Transfer-Encoding: quoted-printable\n\nprice\n",
        ),
        ("empty.xml", "", ""),
    ],
)
def test_format_detection(tmp_path, name, body, expected):
    assert write_and_extract(tmp_path, name, body.encode()) == expected


XML = """<?xml version="1.0" encoding="ISO-8859-1"?>\n<!DOCTYPE dblp SYSTEM "dblp.dtd">\n<dblp>{}</dblp>"""
RECORD = '<r key="a/b">\n<by>J&uuml;rgen  Möller</by><t>A <i>b</i> &amp; c<![CDATA[<d>]]></t></r>'
HTML = "<html><head><title>t</title><meta charset=latin1></head><body>{}</body></html>"
ROW = "<p>Ein <b>schö</b>ner &amp; Tag<script>x<y</script><table><tr><td>1<td>2</table><pre>a\nb</pre>c<br>d"


@pytest.mark.parametrize(("name", "template", "part"), [("a.xml", XML, RECORD), ("a.html", HTML, ROW)])
def test_streamed_text_equals_parsed_text(tmp_path, enable_streaming, name, template, part):
    body = template.format(part * 40).encode("latin-1")
    expected = write_and_extract(tmp_path, name, body)
    enable_streaming()
    assert "".join(parts := list(extract_file_text(tmp_path / name))) == expected
    assert max(map(len, parts)) < len(expected) / 5


def test_long_line_is_streamed_in_chunks(tmp_path, enable_streaming, monkeypatch):
    monkeypatch.setattr(streaming, "_MAX_LINE_LENGTH", 100)
    enable_streaming()
    assert (
        write_and_extract(tmp_path, "a.xml", b"<a>%b</a>" % (b"some words " * 300)).split()
        == ["some", "words"] * 300
    )
    assert max(map(len, extract_file_text(tmp_path / "a.xml"))) < 400


def test_external_entities_are_not_read(tmp_path, enable_streaming):
    (tmp_path / "private").write_text("hidden", "utf-8")
    enable_streaming()
    body = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{(tmp_path / "private").as_uri()}">]><a>one &e; two</a>'
    assert write_and_extract(tmp_path, "a.xml", body.encode()) == "one two"


def build_mail(number):
    message = EmailMessage()
    message["From"], message["Subject"] = "Jürgen <j@example.org>", f"Grüße {number}"
    message.set_content("Der Preis ist 5 €, über alles.", charset="cp1252", cte="base64")
    message.add_alternative("<p>the same again</p>", subtype="html")
    message.add_attachment("<p>ein <b>Anhang</b></p>", subtype="html", cte="quoted-printable")
    message.add_attachment(b"\0\1" * 99, "application", "octet-stream")
    return message.as_bytes()


@pytest.mark.parametrize(
    ("name", "prefix"),
    [("a.eml", b""), ("1700000000.M1.host", b"Return-Path: <j@example.org>\n"), ("17.M1.host!2,S", b"")],
)
def test_mail_is_decoded(tmp_path, name, prefix):
    text = write_and_extract(tmp_path, name, prefix + build_mail(1))
    assert "From: Jürgen <j@example.org>\nSubject: Grüße 1\n" in text
    assert text.endswith("\nDer Preis ist 5 €, über alles.\n\nein Anhang\n")


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_mbox_is_split_into_messages(tmp_path, enable_streaming, line_end):
    mailbox = b"".join(
        b"From j@example.org Sat Jan  2 10:00:00 2027\n%b\n" % build_mail(number) for number in range(60)
    )
    enable_streaming()
    text = write_and_extract(tmp_path, "Inbox", mailbox.replace(b"\n", line_end))
    assert [line for line in text.splitlines() if "Subject" in line] == [
        f"Subject: Grüße {number}" for number in range(60)
    ]
    assert text.count("Der Preis ist 5 €") == 60


@pytest.mark.parametrize(
    ("name", "body", "message"),
    [
        ("a.gz", gzip.compress(PROSE.encode()), "not text"),
        ("a.txt", PROSE.encode("utf-16-le"), "UTF-16"),
    ],
    ids=["archive", "unmarked"],
)
def test_binary_file_error_gives_cause(tmp_path, enable_streaming, name, body, message):
    for _ in range(2):
        with pytest.raises(DocumentError, match=message):
            write_and_extract(tmp_path, name, body)
        enable_streaming()


def test_truncated_streamed_xml_is_rejected(tmp_path, enable_streaming):
    enable_streaming()
    with pytest.raises(DocumentError, match=r"truncated or malformed.* line 1"):
        write_and_extract(tmp_path, "a.xml", b"<a><b>cut" + b" and more" * 20)
