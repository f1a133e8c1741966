"""Every part of a feed entry that carries content is watched, and slightly malformed feeds are read whole."""

import json

import pytest

from tests.documents.pages import read_page

RSS = (
    '<rss version="2.0" xmlns:content="urn:c" xmlns:media="urn:m" xmlns:x="urn:x"><channel><item>'
    "<guid>1</guid><title>Outage</title><description>Summary</description>{}</item></channel></rss>"
)
ATOM = '<feed xmlns="urn:a"><entry><id>1</id><title>Outage</title><summary>Summary</summary>{}</entry></feed>'
RDF = (
    '<rdf:RDF xmlns:rdf="urn:r" xmlns="http://purl.org/rss/1.0/" xmlns:dc="urn:d" xmlns:content="urn:c">'
    '<item rdf:about="1"><description>Summary</description>{}</item></rdf:RDF>'
)
JSON_FEED = (
    '{{"items": [{{"id": 1, "summary": "Summary", {}}}], "version": "https://jsonfeed.org/version/1"}}'
)
ENCODED = "<content:encoded><![CDATA[{}]]></content:encoded>"


def check_edit(watch, template, part, old, new):
    watch.write_agent_config({})
    watch.run_check(template.format(part.replace("@", old)))
    return watch.run_check(template.format(part.replace("@", new)))


@pytest.mark.parametrize(
    ("template", "part"),
    [
        (RSS, ENCODED.format("<p>Step @</p>")),
        (RSS, ENCODED.format('<a href="/fees-@.pdf">Fees</a>')),
        (RSS, ENCODED.format('<img src="a.png" alt="Level @">')),
        (RSS, "<category>Level @</category>"),
        (RSS, '<enclosure url="/episode-@.mp3"/>'),
        (RSS, '<media:group><media:content url="/clip-@.mp4"/></media:group>'),
        (RSS, "<x:offer><x:price>@</x:price></x:offer>"),
        (RSS, "<pubDate>@ Mar 2024</pubDate>"),
        (ATOM, "<content>Step @</content>"),
        (ATOM, '<content src="/text-@"/>'),
        (ATOM, '<category term="level-@"/>'),
        (ATOM, '<link rel="enclosure" href="/episode-@.mp3"/>'),
        (ATOM, "<author><name>A</name></author><author><name>B@</name></author>"),
        (RDF, ENCODED.format("Step @")),
        (RDF, "<dc:subject>Level @</dc:subject>"),
        (JSON_FEED, '"content_html": "Step @", "content_text": "Same"'),
        (JSON_FEED, '"content_html": "Same", "content_text": "Step @"'),
        (JSON_FEED, '"tags": ["level-@"]'),
        (JSON_FEED, '"attachments": [{"url": "/episode-@.mp3"}]'),
        (JSON_FEED, '"_shop": {"price": @}'),
    ],
    ids=lambda value: value[:20],
)
def test_edit_of_a_part_is_a_change(watch, template, part):
    assert check_edit(watch, template, part, "1", "2") == [("changed", "1")]


def test_strikethrough_is_a_change(watch):
    assert check_edit(watch, RSS, ENCODED.format("<@>Free</@>"), "b", "del") == [("changed", "1")]


@pytest.mark.parametrize(
    "part",
    [
        "<x:comments>@</x:comments>",
        '<media:community><media:statistics views="@"/></media:community>',
        '<enclosure url="/a.mp3?utm_source=@" length="@"/>',
        ENCODED.format('<a class="c@" href="/a?fbclid=@">Text</a>'),
    ],
)
def test_counters_and_tracking_are_no_change(watch, part):
    assert check_edit(watch, RSS, part, "1", "2") == []


def test_extension_that_a_field_selects_follows_that_field(watch):
    watch.write_agent_config({"records": "feed", "fields": {"hits": {"select": "x:hits", "watch": False}}})
    watch.run_check(RSS.format("<x:hits>1</x:hits>"))
    assert watch.run_check(RSS.format("<x:hits>2</x:hits>")) == []


ITEMS = "".join(f"<item><guid>same</guid><link>/{n}</link><description>@</description></item>" for n in "ab")
FEED = f'<?xml version="1.0"?><rss version="2.0"><channel>{ITEMS}</channel></rss>'


@pytest.mark.parametrize(
    "body",
    [
        FEED + "\n<script>a < b</script>",
        FEED + "Served in 0.2 s",
        "<br /><b>Warning</b>: deprecated<br />" + FEED,
        "Notice: undefined index\n" + FEED,
        FEED.replace("@", "<p>@<br>"),
        FEED.replace("</item>", "<dc:creator>Ann</dc:creator></item>"),
    ],
)
def test_slightly_malformed_feed_is_read_whole(body):
    result = read_page(body)
    assert (result.kind, result.is_complete, result.notes) == ("feed", True, [])
    assert [(record["link"][-1], record["summary"]) for record in result.records] == [("a", "@"), ("b", "@")]


def test_json_feed_version_may_follow_the_items():
    feed = {
        "items": [{"id": 1, "content_text": "word " * 500}],
        "version": "https://jsonfeed.org/version/1.1",
    }
    assert read_page(json.dumps(feed)).kind == "feed"
    assert read_page({"items": [{"url": "https://jsonfeed.org/"}]}).kind == "text"
