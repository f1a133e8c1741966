"""The tabs of an agent's page, except Records."""

from aiohttp import web
from markupsafe import Markup

from theseus.dataflow.drawing import as_svg, timeline_svg
from theseus.errors import InputError
from theseus.web.api.agents import list_runs, require_agent
from theseus.web.api.deliveries import list_deliveries
from theseus.web.api.files import read_file
from theseus.web.api.versions import compare_versions, list_versions
from theseus.web.pages.layout import (
    DIFF_CONTEXT_WORDS,
    PAGE_SIZE,
    build_event_list_variables,
    render_agent_page,
)
from theseus.web.routing import Id, RequestContext, RouteTable
from theseus.workspace.alerts import list_channel_names
from theseus.workspace.events import get_last_event_id

routes = RouteTable()

_MAX_SELECTABLE_VERSIONS = 200
_MAX_RUNS_WITH_METRICS = 10


@routes("GET /agents/{name}/changes")
def show_changes(
    ctx: RequestContext,
    name: str,
    everything: bool = False,
    suppressed: bool = False,
    before: Id | None = None,
) -> web.Response:
    require_agent(ctx, name)
    # Read first, so that "Mark as read" cannot cover an event that the page does not show.
    last_event_id = get_last_event_id(ctx.reader)
    event_list = build_event_list_variables(
        ctx, agents=[name], everything=everything, suppressed=suppressed, before=before
    )
    return render_agent_page(
        ctx,
        name,
        "agent_changes.html",
        **event_list,
        last_event_id=last_event_id,
        include_unreported=everything,
        only_suppressed=suppressed,
    )


@routes("GET /agents/{name}/versions")
def show_versions(
    ctx: RequestContext,
    name: str,
    url: str | None = None,
    old: Id | None = None,
    new: Id | None = None,
    whole: bool = False,
    before: Id | None = None,
) -> web.Response:
    version_list = list_versions(ctx, name, url=url, before=before, limit=_MAX_SELECTABLE_VERSIONS)
    if old is None and new is None and (url or before) and len(version_list.versions) > 1:
        new = version_list.versions[0].id
    try:
        diff = compare_versions(ctx, name, old=old, new=new, context=None if whole else DIFF_CONTEXT_WORDS)
    except InputError:
        if old is not None:
            raise
        diff = None
    compared_versions = (diff.new, diff.old) if diff else ()
    return render_agent_page(
        ctx,
        name,
        "agent_versions.html",
        version_list=version_list,
        selectable_versions={version.id: version for version in (*version_list.versions, *compared_versions)},
        diff=diff,
        show_full_text=whole,
    )


@routes("GET /agents/{name}/plan")
def show_plan(ctx: RequestContext, name: str, run: Id | None = None) -> web.Response:
    latest_runs = list_runs(ctx, name, limit=_MAX_RUNS_WITH_METRICS).runs
    runs = [candidate for candidate in latest_runs if candidate.figures.get("steps")]
    selected_run = next((candidate for candidate in runs if run in (None, candidate.id)), None)
    metrics = selected_run.figures if selected_run else None
    graph = next((Markup(as_svg(agent.plan, metrics)) for agent in ctx.service.list_agents([name])), None)
    timeline = Markup(timeline_svg(metrics)) if metrics else None
    return render_agent_page(
        ctx, name, "agent_plan.html", runs=runs, run=selected_run, graph=graph, timeline=timeline
    )


@routes("GET /agents/{name}/runs")
def show_runs(ctx: RequestContext, name: str, before: Id | None = None) -> web.Response:
    run_list = list_runs(ctx, name, before=before, limit=PAGE_SIZE)
    return render_agent_page(ctx, name, "agent_runs.html", run_list=run_list)


@routes("GET /agents/{name}/deliveries")
def show_deliveries(ctx: RequestContext, name: str) -> web.Response:
    deliveries = list_deliveries(ctx, name).deliveries
    channels = [channel for agent in ctx.service.list_agents([name]) for channel in list_channel_names(agent)]
    return render_agent_page(ctx, name, "agent_deliveries.html", deliveries=deliveries, channels=channels)


@routes("GET /agents/{name}/edit")
def show_editor(ctx: RequestContext, name: str) -> web.Response:
    return render_agent_page(ctx, name, "agent_edit.html", file=read_file(ctx, name))
