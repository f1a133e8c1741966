"""A custom plan behaves as the agent file that is shorthand for it."""

import pytest

from tests.support.agent_harness import render_listing
from theseus import Plan, Resource, operator
from theseus.documents import Wrapper
from theseus.operators import CheckLog, Concat, Iterate, PageSource, Project, Queue, Retrieve, Select, Sort

WRAPPER = '{records: li, fields: {id: "::attr(data-id)", price: {select: b, type: price}}, next: a.next}'
TWO_SOURCES = f"""
steps:
  source: {{iterate: ["SITE/", "SITE/other"]}}
  page:   {{retrieve: $source, wrapper: {WRAPPER}}}
  errors: {{queue: $page.error}}
  rows:   {{queue: $page}}
"""


def write_plan(watch, plan, **keys):
    (watch.workspace.root / "plan.yaml").write_text(plan.replace("SITE/", watch.site.url("/")))
    watch.write_agent_config({}, url=None, plan="../plan.yaml", **keys)


def render_feed(ids):
    items = "".join(f"<item><guid>{id}</guid><title>Title {id}</title></item>" for id in ids)
    return f'<rss version="2.0"><channel>{items}</channel></rss>'


@pytest.mark.parametrize("order", ["page: {retrieve: SITE/, after: $other, ", "page: {retrieve: SITE/, "])
def test_truncated_page_of_an_unconnected_step_does_not_defer_a_removal(watch, site, order):
    is_other_first = "after" in order
    delay = "" if is_other_first else ", after: $page"
    write_plan(
        watch,
        f"""
        steps:
          other: {{retrieve: SITE/other, wrapper: {{select: p}}{delay}}}
          {order}wrapper: {WRAPPER}}}
          events: {{changes: $page, key: id}}
        """,
    )
    site.set_response("/other", "<html><body><p>Unrelated</p></body></html>")
    watch.run_check(render_listing("ab"))
    site.set_response("/other", "<html><body><p>Unrelated</p>")
    assert watch.run_check(render_listing("a")) == [("removed", "b")]


@pytest.mark.parametrize(
    "steps",
    [
        "events: {changes: $page}",
        "kept: {select: $page, where: title != ''}\n  events: {changes: $kept}",
        "kept: {project: $page, fields: [id, title]}\n  events: {changes: $kept, key: id}",
    ],
)
def test_feed_in_a_plan_is_a_window(watch, steps):
    write_plan(watch, f"steps:\n  page: {{retrieve: SITE/, wrapper: {{records: feed}}}}\n  {steps}")
    events = [watch.run_check(render_feed(ids), content_type="application/rss+xml") for ids in ("abc", "bcd")]
    assert events == [[], [("new", "d")]]


def test_only_the_feed_is_a_window_when_it_is_concatenated_with_a_listing(watch, site):
    write_plan(
        watch,
        f"""
        steps:
          feed: {{retrieve: SITE/feed, wrapper: {{records: feed}}}}
          page: {{retrieve: SITE/, wrapper: {WRAPPER}}}
          rows: {{concat: [$feed, $page]}}
          events: {{changes: $rows, key: id}}
        """,
    )
    for feed_ids, listing_ids in (("xy", "ab"), ("yz", "a")):
        site.set_response("/feed", render_feed(feed_ids), content_type="application/rss+xml")
        events = watch.run_check(render_listing(listing_ids))
    assert events == [("new", "z"), ("removed", "b")]


def test_text_in_a_plan_is_one_record_per_page(watch):
    write_plan(watch, "steps:\n  page: {retrieve: SITE/, wrapper: {}}\n  events: {changes: $page}")
    watch.run_check("<p>Refunds within 30 days.</p>")
    assert watch.run_check("<p>Refunds within 7 days.</p>") == [("changed", watch.site.url("/"))]


def test_details_can_be_written_as_a_plan(watch, site):
    details = "{url: '/item/{id}', wrapper: {fields: {seller: p}}}"
    write_plan(
        watch,
        f"""
        steps:
          page:    {{retrieve: SITE/, wrapper: {WRAPPER}}}
          due:     {{details_due: $page, key: id, detail_pages: {details}}}
          record:  {{iterate: $due}}
          detail:  {{retrieve: $record.url, wrapper: {{fields: {{seller: p}}}}}}
          outcome: {{null: [$detail, $detail.error]}}
          paired:  {{pair_details: $record, result: $outcome}}
          details: {{queue: $paired}}
          events:  {{changes: $page, key: id, details: $details, detail_pages: {details}}}
        """,
    )
    for item_id in "ab":
        site.set_response(f"/item/{item_id}", f"<p>Seller {item_id}</p>")
    watch.run_check(render_listing("a"))
    assert watch.run_check(render_listing("ab")) == [("new", "b")]
    assert (watch.events[0].record["seller"], len(site.get_requests("/item/a"))) == ("Seller b", 1)


def test_plan_that_is_incomplete_from_its_first_check_reports_new_records(watch, site):
    write_plan(watch, TWO_SOURCES + "  events: {changes: $rows, key: id}")
    watch.run_check(render_listing("a"))
    assert watch.run_check(render_listing("ab")) == [("new", "b"), ("failing", "")]
    site.set_response("/other", render_listing("z"))
    assert watch.run_check() == [("recovered", "")]


@pytest.mark.parametrize("page", ["<h1>Down for maintenance</h1>", "<h1>Hello</h1>"])
def test_source_that_loses_all_its_records_removes_nothing(watch, site, page):
    write_plan(watch, TWO_SOURCES + "  events: {changes: $rows, key: id}")
    site.set_response("/other", render_listing("z"))
    events = [watch.run_check(version) for version in (render_listing("a"), page, page, render_listing("a"))]
    assert events == [[], [], [("failing", "")], [("recovered", "")]]


def test_lost_next_link_in_a_link_step_removes_nothing(watch, site):
    write_plan(
        watch,
        """
        steps:
          request: {loop: SITE/, again: $next}
          page:    {retrieve: $request}
          next:    {link: $page, select: a.next}
          listed:  {extract: $page, records: li, fields: {id: "::attr(data-id)"}}
          rows:    {queue: $listed}
          events:  {changes: $rows, key: id}
        """,
    )
    site.set_response("/2", render_listing("b"))
    page = render_listing("a", "/2")
    watch.run_check(page)
    assert (watch.run_check(page.replace('"next"', '"forward"')), watch.run.failed) == ([], 1)


@pytest.mark.parametrize(
    "derivation",
    [
        "{set_difference: [{id: z}], minus: $rows, key: id}",
        "{aggregate: $rows}",
        "{sort: $rows, by: id desc, limit: 1}",
        "{join: [{id: z}], to: $rows, key: id, keep_unmatched: true}",
    ],
)
@pytest.mark.parametrize(
    "sink",
    [
        "{action: $derived, url: SITE/hook}",
        "{notify: $derived, to: SITE/hook}",
        "{notify: [{text: alarm}], to: SITE/hook, after: $derived}",
        "{db_store: $derived, table: totals}",
        "{changes: $derived}",
    ],
)
def test_nothing_follows_from_a_difference_or_an_aggregate_of_incomplete_rows(watch, site, derivation, sink):
    site.set_response("/hook")
    write_plan(watch, f"{TWO_SOURCES}  derived: {derivation}\n  sink: {sink}")
    assert watch.run_check(render_listing("a")) == []
    assert (site.get_requests("/hook"), watch.get_stored_records(), watch.run.failed) == ([], [], 1)
    assert 'step "derived" had incomplete input' in watch.notes


def test_changes_inside_a_fork_is_rejected(watch):
    write_plan(watch, "steps:\n  part: {fork: [], plan: {inputs: [rows], steps: {events: {changes: $rows}}}}")
    assert "inside a fork" in watch.workspace.check("shop").errors[0].problem


def test_relational_operators_keep_the_provenance_of_their_input_only(site):
    for path in ("/a", "/b", "/unrelated"):
        site.set_response(path, render_listing(path[1]))
    wrapper, plan = Wrapper("li", {"id": "::attr(data-id)"}), Plan()
    url = plan.step("url", Iterate([site.url("/a"), site.url("/b")]))
    rows = plan.step("rows", Queue(plan.step("page", Retrieve(url, wrapper))))
    plan.step("unrelated", Retrieve(site.url("/unrelated"), wrapper))
    selected = plan.step("selected", Select(plan.step("all", Concat([rows, []])), where="id == 'a'"))
    plan.output("result", plan.step("sorted", Sort(plan.step("ids", Project(selected, "id")), by="id")))
    assert [page.url for page in plan.run()["result"].provenance] == [site.url("/a"), site.url("/b")]


def test_user_operator_takes_the_public_resources(site):
    @operator
    async def measure_page(url: str, pages: Resource[PageSource], log: Resource[CheckLog]) -> int:
        log.add_warning("measured")
        return len((await pages.fetch_page(url)).body)

    plan, log = Plan(), CheckLog()
    plan.output("size", plan.step("size", measure_page(site.set_response("/", "12345"))))
    assert (plan.run(resources={CheckLog: log})["size"], log.warnings) == (5, ["measured"])
