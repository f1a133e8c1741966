"""Agents that run a user-defined plan or an extraction program."""

from tests.support.agent_harness import render_listing

PLAN = """
inputs: [start]
steps:
  request: {loop: $start, again: $next}
  page:    {retrieve: $request}
  next:    {link: $page, select: a.next}
  records: {extract: $page, records: li, fields: {id: "::attr(data-id)", price: {select: b, type: price}}}
  all:     {queue: $records}
  events:  {changes: $all, key: id, where: price < 100}
"""


def write_plan_agent(watch, plan_text, **overrides):
    (watch.workspace.root / "plan.yaml").write_text(plan_text)
    watch.write_agent_config(
        {}, url=None, plan="../plan.yaml", inputs={"start": watch.site.url("/")}, **overrides
    )


def test_changes_operator_emits_same_events_as_agent_file(watch, site):
    write_plan_agent(watch, PLAN, notify=site.set_response("/hook"))
    site.set_response("/2", render_listing("bc"))
    assert watch.run_check(render_listing("a", next="/2")) == []
    assert (watch.run_check(), watch.run.figures.get("parsed")) == ([], None)
    site.set_response("/2", render_listing({"b": 11, "d": 10, "e": 500}))
    assert watch.run_check() == [("changed", "b"), ("new", "d"), ("removed", "c")]
    assert [event["key"] for event in site.get_requests("/hook")[0].json["events"]] == ["b", "d", "c"]


def test_unhandled_step_error_fails_check_and_names_step(watch, site):
    write_plan_agent(watch, PLAN)
    site.set_response("/2", render_listing("b"))
    watch.run_check(render_listing("a", next="/2"))
    site.remove_route("/2")
    assert (watch.run_check(render_listing("z", next="/2")), watch.get_stored_ids()) == ([], ["a", "b"])
    assert 'step "page" failed' in watch.notes


def test_handled_step_error_marks_check_incomplete(watch, site):
    write_plan_agent(watch, PLAN + "  errors: {queue: $page.error}\n")
    site.set_response("/2", render_listing("b"))
    watch.run_check(render_listing("a", next="/2"))
    site.remove_route("/2")
    assert (watch.run_check(render_listing("z", next="/2")), watch.run.failed) == ([("new", "z")], 1)


def test_truncated_page_emits_no_events_in_custom_plan(watch):
    write_plan_agent(watch, PLAN)
    full_page = render_listing("abc")
    truncated_page = full_page[: full_page.index('<li data-id="c"')]
    assert [watch.run_check(page) for page in (full_page, truncated_page, full_page)] == [[]] * 3


def test_only_edits_upstream_of_changes_replay_the_stored_pages(watch):
    write_plan_agent(watch, PLAN)
    watch.run_check(render_listing("a"))
    write_plan_agent(watch, "# A comment.\n" + PLAN + "  count: {queue: $next}\n")
    assert watch.run_check(render_listing("ab")) == [("new", "b")]
    write_plan_agent(watch, PLAN.replace("::attr(data-id)", ".name"))
    assert watch.run_check() == []
    assert "Compared with the stored pages" in watch.notes


def test_new_extractions_emit_events_and_moved_ones_do_not(watch):
    watch.write_agent_config({}, extract="chaired by #Find:chair[2]")
    render_page = "<html><body>{}</body></html>".format
    watch.run_check(render_page("<p>Panel one is chaired by Red Team today.</p>"))
    assert watch.get_stored_records() == [{"chair": "Red Team"}]
    updated_page = render_page(
        "<p>Panel two is chaired by Blue Team.</p><p>Panel one is chaired by Red Team today.</p>"
    )
    assert watch.run_check(updated_page) == [("new", "Blue Team")]
    assert "reuse" in watch.run.figures
