import io

import feedparser
import pytest

from tests.documents.pages import URL, make_document, read_page
from tests.support.dependencies import get_corpus_directory
from theseus.documents import DocumentError, Wrapper, extract_visible_text
from theseus.documents.visible_text import extract_fragment_text

RSS = """<rss version="2.0" xmlns:dc="urn:dc" xmlns:media="urn:m"><channel><title>News</title>
<item><media:title>Clip</media:title><title>Vec&lt;T&gt; is fast</title><guid isPermaLink="false">a1</guid>
  <link>/a</link><description><![CDATA[<p>One</p><p>Two &amp; three</p>]]></description>
  <dc:creator>Ann</dc:creator>
  <pubDate>Mon, 04 Mar 2024 11:00:00 +0100</pubDate><category>x</category></item>
<item><title>No id</title><link>https://news.example/b</link></item>
<item><title>No link</title></item>
</channel></rss>"""


@pytest.mark.parametrize("content_type", ["application/rss+xml", "text/html", "text/plain", ""])
def test_feed_is_detected_for_any_content_type(content_type):
    result = read_page(RSS, content_type)
    assert (result.kind, result.is_complete) == ("feed", True)
    assert result.records[0] == {
        "id": "a1",
        "title": "Vec<T> is fast",
        "link": "https://shop.example/a",
        "summary": "One Two & three",
        "author": "Ann",
        "published": "2024-03-04T10:00:00+00:00",
        "updated": None,
        "categories": ["x"],
        "extensions": {"media:title": "Clip"},
    }
    assert [record["id"] for record in result.records[1:]] == ["https://news.example/b", "No link"]


def test_user_fields_extend_feed_records():
    record = read_page(RSS, records="feed", fields={"topic": "category", "title": "media:title"}).records[0]
    assert (record["id"], record["topic"], record["title"]) == ("a1", "x", "Clip")


def test_volatile_date_fields_are_unwatched():
    def get_unwatched_fields(*days):
        entries = "".join(
            f"<entry><id>{index}</id><updated>2024-03-0{day}</updated>"
            f"<published>2024-03-0{day}T10:00:0{index}Z</published></entry>"
            for index, day in enumerate(days)
        )
        return read_page(f"<feed>{entries}</feed>").unwatched_fields

    assert get_unwatched_fields(1, 1, 1) == ["published", "updated"]
    assert get_unwatched_fields(1, 2, 3) == []
    assert "published" not in read_page(RSS, records="feed", fields={"published": "pubDate"}).unwatched_fields


def test_truncated_feed_returns_intact_entries_and_is_incomplete():
    result = read_page(RSS[: RSS.index("news.example")])
    assert ([record["id"] for record in result.records], result.is_complete) == (["a1"], False)
    assert "cut" in result.notes[0]


@pytest.mark.parametrize(
    "body", ["", "<html><p>Back soon", "/etc/hostname", "<?xml version='1.0'?><error/>", '{"a": 1}']
)
def test_non_feed_page_raises(body):
    with pytest.raises(DocumentError, match="not a feed"):
        read_page(body, records="feed")


def test_json_feed():
    item = {"id": 7, "url": "/a", "content_html": "<b>Hi</b>", "date_published": "2024-03-04T10:00:00Z"}
    [record] = read_page({"version": "https://jsonfeed.org/version/1.1", "items": [item]}).records
    assert (record["id"], record["link"], record["summary"]) == ("7", "https://shop.example/a", "Hi")


def test_visible_text_has_no_markup():
    assert extract_visible_text(make_document(RSS)) == "Vec<T> is fast\nOne Two & three\nNo id\nNo link"


# Unlike feedparser, Theseus prefers RSS's <description> and never uses an enclosure as the link.
KNOWN_DIFFERENCES = {"item_summary_and_description": "summary", "entry_link_rel_enclosure_no_href": "link"}


def test_entries_match_feedparser():
    comparison_count = 0
    for path in sorted(get_corpus_directory("formats").glob("feeds/*/*.xml")):
        body = path.read_bytes()
        headers = {"content-type": "application/xml", "content-location": URL}
        entries = feedparser.parse(io.BytesIO(body), response_headers=headers).entries
        for record, entry in zip(Wrapper("feed").read(make_document(body, "")).records, entries, strict=True):
            for name in {"title", "summary", "link"} & entry.keys() - {KNOWN_DIFFERENCES.get(path.stem)}:
                assert (record[name] or "") in (
                    " ".join(entry[name].split()),
                    extract_fragment_text(entry[name]),
                ), path
                comparison_count += 1
    assert comparison_count > 40
