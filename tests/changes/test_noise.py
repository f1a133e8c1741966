"""Noise classification: which hunks are suppressed, why, and how that is overruled."""

import json
import random
import time

import pytest

from tests.support.noise_pages import render_links, render_page, render_paragraphs
from theseus.changes.text_change import NoiseRules, TextVersions
from theseus.changes.text_comparison import compare_text
from theseus.documents import Document, Wrapper

START_TIME = 1_800_000_000
TIPS = [f"<p>Did you know? {text} is answered in our help centre.</p>" for text in ("Tax", "Post", "Law")]


def compare_pages(pages, always_report=(), interval=3600, content_type="text/html; charset=utf-8"):
    """Return the `TextChange` from each of `pages` to the next, passing the history through JSON."""
    wrapper, history, changes = Wrapper(), {}, []
    documents = [Document(page.encode(), content_type, "https://site.example/") for page in pages]
    texts = [wrapper.read(document).records[0]["text"] for document in documents]
    for index in range(1, len(pages)):
        versions = TextVersions(documents[index - 1], documents[index], wrapper)
        rules, now = NoiseRules(tuple(always_report)), START_TIME + index * interval
        changes.append(change := compare_text(texts[index - 1], texts[index], versions, rules, history, now))
        history = json.loads(json.dumps(change.history)) if change else history
    return changes


def list_outcomes(pages, **options):
    """Return for each step its reason for suppression, "alert", "last alert" or "unchanged"."""
    return [
        change.suppressed or ("last alert" if any(hunk.get("muted") for hunk in change.diff) else "alert")
        if change
        else "unchanged"
        for change in compare_pages(pages, **options)
    ]


both_page_lengths = pytest.mark.parametrize("paragraph_count", [0, 12])


@both_page_lengths
@pytest.mark.parametrize(
    ("slot", "template", "region"),
    [
        ("menu", "{}", "navigation"),
        ("footer", "<p>Follow our {} channel</p>", "footer"),
        ("after", '<div id="cookie-banner"><p>We use cookies for {} analytics.</p></div>', "consent dialog"),
        ("after", '<div role="dialog"><p>Join the {} club</p></div>', "dialog"),
        ("top", '<div class="promo-bar">Discover the {} collection today</div>', "promotion"),
        ("top", "<div>20% off the whole {} collection</div>", "header"),
        ("after", '<aside><ul><li><a href="/a">A story about {}</a></li></ul></aside>', "sidebar"),
        ("after", '<div class="relatedPosts"><a href="/a">Why {} is closed</a></div>', "related links"),
    ],
)
def test_boilerplate_is_suppressed_with_its_rule(slot, template, region, paragraph_count):
    pages = [
        render_page("<p>Open</p>", paragraph_count=paragraph_count, **{slot: template.format(word)})
        for word in ("summer", "winter")
    ]
    [change] = compare_pages(pages)
    assert change.suppressed == "boilerplate"
    assert [hunk["rule"] for hunk in change.diff] == [f"boilerplate in {region}"]
    assert list_outcomes(pages, always_report=[change.diff[0]["rule"]]) == ["alert"]


@both_page_lengths
@pytest.mark.parametrize(
    ("slot", "notice"),
    [
        ("top", "<p>Closed until Monday</p>"),
        ("top", '<div class="promo-banner">Our shop is closed until Monday</div>'),
        ("top", '<div class="banner"><a href="/status">Service outage: read more</a></div>'),
        ("top", '<div class="banner">Kirjasto palvelee taas maanantaina</div>'),
        ("top", "<div>本日は臨時休業いたします</div>"),
        ("footer", "<p>Magasin fermé jusqu'à lundi</p>"),
        ("footer", '<p role="alert">Boil your tap water</p>'),
        ("after", '<aside class="site-notice">Use the north entrance</aside>'),
        ("after", '<div class="modal">Wegen Streik geschlossen</div>'),
    ],
)
def test_site_wide_notice_alerts_every_time(slot, notice, paragraph_count):
    pages = [
        render_page("<p>Hi</p>", paragraph_count=paragraph_count, **{slot: text}) for text in ("", notice)
    ]
    assert list_outcomes(pages) + list_outcomes(pages[::-1]) == ["alert", "alert"]


def test_recurring_closure_is_never_muted():
    pages = [render_page(top=text) for text in ("", "<p>We are closed today, sorry about that.</p>")]
    assert set(list_outcomes(pages * 4)) == {"alert"}


@pytest.mark.parametrize(
    "wrapper",
    ['<div class="cookie-policy">', '<div class="layout sidebar">', "<aside>", "<form>", '<div id="menu">'],
)
def test_misleading_markup_around_the_content_hides_nothing(wrapper):
    pages = [
        f"<nav>{render_links(['Home'])}</nav>{wrapper}<h1>Policy</h1>{render_paragraphs(8)}<p>{days} days</p>"
        for days in (30, 14)
    ]
    assert list_outcomes(pages) == ["alert"]


@pytest.mark.parametrize(
    "template",
    [
        "<article><header><p>Effective {}</p></header></article>",
        '<div class="post-meta">Revised {}</div>',
        "<footer>Last revised in {}</footer>",
        '<aside class="note"><p>This rule does not apply in {}.</p></aside>',
        '<div class="comments"><div class="comment">Fixed in {}</div></div>',
        '<aside class="buy"><span class="price">${}</span></aside>',
        '<ul><li><a href="/report-{}.pdf">Report</a></li></ul>',
        "<table><tfoot><tr><td>Total</td><td>{}</td></tr></tfoot></table>",
    ],
)
@both_page_lengths
def test_small_parts_of_the_content_alert(template, paragraph_count):
    pages = [render_page(template.format(year), paragraph_count=paragraph_count) for year in (2026, 2027)]
    assert list_outcomes(pages) == ["alert"]


@pytest.mark.parametrize("topic", ["cookies", "advertising", "sharing", "promotions", "related-services"])
def test_section_named_after_its_topic_is_content(topic):
    section = (
        f'<section id="{topic}"><h2>Topic</h2>{render_paragraphs(1)}<ul><li>{{}} days</li></ul></section>'
    )
    pages = [render_page().replace("</main>", section.format(days) + "</main>") for days in (30, 90)]
    assert list_outcomes(pages) == ["alert"]


@pytest.mark.parametrize(
    "template", ["<div><h2>Status</h2><p>{}</p></div>", "<form><p>Booking: {}</p></form>"]
)
def test_unmarked_text_between_the_prose_and_the_footer_alerts(template):
    assert list_outcomes([render_page(after=template.format(word)) for word in ("red", "green")]) == ["alert"]


@pytest.mark.parametrize(
    "template",
    [
        '<ul><li><a href="/1">Lamp</a><p>{prose}</p><b>{value}</b></li></ul><a href="/2">Next</a>',
        "<div>{value}</div><div><p>{prose}</p><p>{prose}</p></div>",
        '<main><h1>Fees</h1><p>{prose}</p><p>{prose}</p><a href="/{value}.pdf">Download</a></main>',
    ],
)
def test_short_value_beside_long_prose_alerts(template):
    pages = [template.format(prose="Lorem ipsum dolor. " * 150, value=value) for value in (20, 30)]
    assert list_outcomes(pages) == ["alert"]


def test_fine_print_in_the_footer_alerts():
    pages = [render_page(footer=f"<p>{'We give no legal advice. ' * 20}Licence {n}.</p>") for n in (753, 900)]
    assert list_outcomes(pages) == ["alert"]


def test_content_comes_before_noise_and_keeps_the_event_reported():
    pages = [render_page(f"<p>Refunds take {n} days.</p>", menu=f"Shop{n}") for n in (5, 9)]
    [change] = compare_pages(pages)
    assert change.suppressed is None
    assert [hunk.get("suppressed") for hunk in change.diff] == [None, "boilerplate"]
    assert change.diff[0]["added"] == "Refunds take 9 days."


def test_clause_that_moves_to_the_footer_alerts():
    clause = "<p>Returns are accepted for a year.</p>"
    assert list_outcomes([render_page(clause), render_page(footer=clause)]) == ["alert"]


@both_page_lengths
@pytest.mark.parametrize(
    ("template", "old", "new"),
    [
        ("Request ID: {}", "7f3a9c1e-22b4-4c1d-9e0f-aa12bc34de56", "0b1c2d3e-4f50-4a6b-8c7d-9e0f1a2b3c4d"),
        ("Ray ID: <code>{}</code>", "8a1b2c3d4e5f6a7b", "9c8d7e6f5a4b3c2d"),
        ("Build {}", "3f9a2c1", "b77e01d"),
        ("Page generated in {} seconds", "0.231", "0.187"),
        ("Generated on {}", "Mon, 11 Jan 2027 10:00:01 GMT", "Tue, 12 Jan 2027 09:12:44 GMT"),
        ("Page générée le {}", "31 janvier 2027 à 10:00", "1er février 2027 à 09:12"),
        ('<a href="/cart;jsessionid={}">Cart</a>', "A1B2C3", "D4E5F6"),
        ('<a href="/fees.pdf?grant={}">Fees</a>', "eyJhbGciOiJIUzI1NiJ9x1", "eyJpc3MiOiJ4eXoifQ7Zk2"),
        ('<a href="/cdn-cgi/l/email-protection#{}">Mail</a>', "0160416f", "0263426c"),
    ],
)
def test_token_in_the_content_is_not_reported(template, old, new, paragraph_count):
    pages = [render_page(f"<p>{template.format(v)}</p>", paragraph_count=paragraph_count) for v in (old, new)]
    assert list_outcomes(pages) in (["token"], ["unchanged"])


@pytest.mark.parametrize(
    ("template", "old", "new"),
    [
        ("SHA-256: {}", "ab12" * 16, "cd34" * 16),
        ("Pay to {}", "DE89370400440532013000", "DE02120300000000202051"),
        ("Use the code {}", "X7K2P9QA", "M3T8W1ZB"),
        ("Latest build: {}", "3f9a2c1", "b77e01d"),
        ("Build {}", "22631", "26100"),
        ("Last updated: {}", "3 March 2026", "9 June 2026"),
        ("Next appointment: {}", "2027-01-12 14:30", "2027-01-19 09:15"),
        ("Power generated: {} MW", "1,200", "900"),
        ("Generated at 10:00. Doors open at {}", "18:00", "19:00"),
        ("Request ID: {} days", "a1b2c3d4, refunds take 5", "e5f6a7b8, refunds take 9"),
        ('<a href="/get?id={}">Terms</a>', "1BxiMVs0XRA5nFMdKvBdBZjgm", "1ZyiKPs9QRB7nGHdLwCeCAkhn"),
        ('<a href="/{}/terms.pdf">Terms</a>', "a1b2c3d4e5f6", "f6e5d4c3b2a1"),
        ('<a href="/cdn-cgi/l/email-protection#{}">Mail</a>', "0160416f", "0260426c"),
    ],
)
def test_value_that_resembles_a_token_alerts(template, old, new):
    assert list_outcomes([render_page(f"<p>{template.format(v)}</p>") for v in (old, new)]) == ["alert"]


def test_tokens_alert_when_they_are_the_subject():
    assert list_outcomes(["<p>Build 3f9a2c1</p>", "<p>Build b77e01d</p>"]) == ["alert"]
    log = "<h1>Builds</h1><p>Build {}</p><p>Build 11aa22b</p><p>Build 33cc44d</p>"
    assert list_outcomes([log.format("3f9a2c1"), log.format("b77e01d")]) == ["alert"]


def test_timestamp_is_a_token_only_if_it_shows_the_time_of_the_check():
    def list_stamp_outcomes(offset):
        times = (time.gmtime(START_TIME + index * 1000 + offset) for index in range(2))
        pages = [render_page(f"<p>{time.strftime('%Y-%m-%d %H:%M:%S', value)}</p>") for value in times]
        return list_outcomes(pages, interval=1000)

    assert list_stamp_outcomes(7200 - 5) == ["token"]
    assert list_stamp_outcomes(-1234) == ["alert"]


def test_token_in_plain_text_is_suppressed():
    pages = [f"Status: fine\nrequest_id={value}\n" for value in ("a81f3", "77c0e")]
    assert list_outcomes(pages, content_type="text/plain") == ["token"]


def test_alternating_block_is_muted_after_a_last_alert():
    pages = [render_page(TIPS[index % 2]) for index in range(6)]
    assert list_outcomes(pages) == ["alert", "alert", "last alert", "flapping", "flapping"]


def test_block_that_comes_and_goes_is_muted():
    assert list_outcomes([render_page(text) for text in ["", TIPS[0]] * 3])[2:] == [
        "last alert",
        *["flapping"] * 2,
    ]


def test_new_text_in_a_muted_position_is_judged_afresh():
    pages = [render_page(TIPS[index]) for index in (0, 1, 0, 1, 0, 2, 0, 1)]
    assert list_outcomes(pages)[3:] == ["flapping", "alert", "last alert", "flapping"]


def test_edit_beside_a_muted_block_alerts():
    pages = [render_page(TIPS[index % 2] + f"<p>Fee: {5 if index < 5 else 9}</p>") for index in range(6)]
    assert list_outcomes(pages)[3:] == ["flapping", "alert"]


def test_slow_alternation_is_never_muted():
    pages = [render_page(TIPS[index % 2]) for index in range(6)]
    assert set(list_outcomes(pages, interval=30 * 86_400)) == {"alert"}


@pytest.mark.parametrize(
    "template", ["<p>{0}1 visitors</p>", "<p>Updated at 1{0}:2{0}</p>", "<p>x{0}f9k{0}a2q7</p>"]
)
def test_block_whose_value_always_changes_is_muted(template):
    pages = [render_page(template.format(index)) for index in range(1, 6)]
    pages.append(render_page("<p>Orders are paused</p>"))
    assert list_outcomes(pages) == ["alert", "alert", "last alert", "flapping", "alert"]


@both_page_lengths
@pytest.mark.parametrize(
    "versions",
    [
        ["<p>In stock</p>", "<p>Sold out</p>"] * 4,
        ["<p>Varastossa</p>", "<p>Loppuunmyyty</p>"] * 4,
        ["<p>This item is currently in stock online</p>", "<p>This item is currently sold out online</p>"]
        * 4,
        [f"<table><tr><td>Visitors</td><td>{100 + day}</td></tr></table>" for day in range(8)],
        [f"<p>The river stood at {day}.2 m this morning.</p>" for day in range(8)],
        [f"<p>The wait at the clinic is {10 + day % 2} minutes today.</p>" for day in range(8)],
        [render_links([f"Minister resigns over scandal number {day % 2}", "Rain"]) for day in range(8)],
    ],
)
def test_subject_of_the_page_is_never_muted(versions, paragraph_count):
    pages = [render_page(content, paragraph_count=paragraph_count) for content in versions]
    assert set(list_outcomes(pages)) == {"alert"}


@pytest.mark.parametrize("name", ["trending", "recent-posts", "menu", "sidebar-list"])
def test_headlines_alert_whatever_their_class(name):
    pages = [
        f'<nav>{render_links(["Home"])}</nav><h1>News</h1><div class="{name}">'
        f"{render_links(f'Headline number {index} of the day' for index in range(start, start + 10))}</div>"
        "<footer>Example News is published by Example Ltd, a company registered in England.</footer>"
        for start in range(3)
    ]
    assert list_outcomes(pages) == ["alert", "alert"]


@pytest.mark.parametrize("entry", ["flapping", "flapping in Terms", "terms", "HELP  centre"])
def test_always_report_takes_a_reason_a_rule_a_heading_or_a_phrase(entry):
    pages = [render_page(TIPS[index % 2]) for index in range(6)]
    assert set(list_outcomes(pages, always_report=[entry])) == {"alert"}


@pytest.mark.parametrize("entry", ["", "token", "boilerplate in footer", "opening hours"])
def test_always_report_leaves_other_suppressions(entry):
    pages = [render_page(menu=label) for label in ("Shop", "Store")]
    assert list_outcomes(pages, always_report=[entry]) == ["boilerplate"]


def test_history_is_bounded():
    generator = random.Random(0)

    def render_version():
        words = ("".join(generator.choices("abcdefgh", k=30)) for _ in range(40))
        return render_page("".join(f"<h2>Part {i}</h2><p>{word}</p>" for i, word in enumerate(words)))

    sizes = [
        len(json.dumps(change.history)) for change in compare_pages([render_version() for _ in range(20)])
    ]
    assert 0 < max(sizes) < 12_000
