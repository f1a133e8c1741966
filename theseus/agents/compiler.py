"""Compiles the keys of an agent file to the plan that they are shorthand for."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from theseus.agents.compiled_agent import CompiledAgent
from theseus.agents.config import AgentConfig, CrawlConfig, SitemapConfig, to_list
from theseus.agents.config_hashes import compute_config_hashes
from theseus.changes.details import PLACEHOLDER, DetailPages
from theseus.changes.fields import DETAILS_ERROR
from theseus.changes.rules import ChangeRules, Window
from theseus.changes.state import hash_settings
from theseus.config.conversion import KeyPath, prefix_error_path
from theseus.config.secrets import SecretExpander
from theseus.dataflow import Iterate, Loop, Null, Plan, Port, Queue
from theseus.documents import Wrapper
from theseus.documents.companion_fields import list_companion_names
from theseus.documents.limits import ResourceLimits
from theseus.documents.values import RAW_SUFFIX
from theseus.errors import InputError, format_suggestion
from theseus.fetch import Request
from theseus.operators.changes import Changes
from theseus.operators.details import DetailsDue, PairDetails
from theseus.operators.retrieve import Retrieve
lazy from theseus.extraction.record_program import RecordProgram, compile_record_program
lazy from theseus.operators.crawl import Crawl
lazy from theseus.operators.sitemap import Sitemap
lazy from theseus.operators.xlog import ExtractRows

DEFAULT_MAX_PAGES = 1000
DEFAULT_MAX_SITEMAP_PAGES = 50_000


def compile_agent(
    config: AgentConfig, directory: Path, root: Path, expander: SecretExpander
) -> CompiledAgent:
    """Compile `config`, the settings of an agent file in `directory` of the workspace `root`."""
    wrapper = _build_listing_wrapper(config, expander)
    with prefix_error_path("extract"):
        program = (
            compile_record_program(config.extract, directory, root, expander.secrets)
            if config.extract
            else None
        )
    listing_fields = program.fields if program else wrapper.field_names
    with prefix_error_path("details"):
        detail_pages = _build_detail_pages(config, listing_fields, expander)
    detail_specs = detail_pages.wrapper.field_specs if detail_pages else {}
    field_names = None if listing_fields is None else (*listing_fields, *detail_specs)
    specs = detail_specs if program else {**wrapper.field_specs, **detail_specs}
    record_settings: dict[str, Any] = {
        "key": to_list(config.key) or _choose_default_key(config, wrapper, program),
        "where": config.where or None,
        "unwatched": [name for name, spec in specs.items() if not spec.watch],
        "per_page": bool(config.fields and not (config.records or config.key or program)),
        "detail_pages": detail_pages,
    }

    plan = Plan("check")
    listing, records = _add_page_steps(plan, config, wrapper, program)
    changes = Changes(
        records,
        alert_on=config.reported_kinds,
        alert_if=config.alert_if or None,
        allow_empty=config.allow_empty,
        confirm=config.confirm,
        noise_filter=config.noise_filter,
        always_report=config.always_report,
        window=_choose_window(config),
        details=_add_detail_steps(plan, DetailsDue(listing, **record_settings)) if detail_pages else None,
        **record_settings,
    )
    plan.step("changes", changes)
    plan.validate()
    _validate_field_names(config, changes.rules, listing_fields, field_names)
    is_crawl = config.crawl or config.sitemap
    fingerprint = (program.crawl_fingerprint if is_crawl else program.fingerprint) if program else None
    hashes = compute_config_hashes(config, wrapper, changes.rules, fingerprint)
    request_settings = config.headers, config.cookies, config.login, config.browser
    return CompiledAgent(
        plan=plan,
        config_hashes=hashes,
        settings_hash=hash_settings(hashes, *request_settings, config.allow_empty, config.details),
        limits=ResourceLimits.from_settings(config.max_cpu_time, config.max_memory),
        follows_links=config.is_multi_page or detail_pages is not None,
        wrapper=wrapper,
        field_names=field_names,
    )


def _build_listing_wrapper(config: AgentConfig, expander: SecretExpander) -> Wrapper:
    with prefix_error_path("next"):
        next_selector = expander.expand_url(config.next) or None
    return Wrapper(
        records=config.records or None,
        fields=config.fields,
        select=config.select or None,
        ignore=to_list(config.ignore),
        next=next_selector,
        filters=config.filters,
        encoding=config.encoding,
        format=config.format,
    )


def _choose_window(config: AgentConfig) -> Window:
    if config.max_pages is None:
        return False
    return "at_limit" if config.is_multi_page else True


def _add_page_steps(
    plan: Plan, config: AgentConfig, wrapper: Wrapper, program: RecordProgram | None
) -> tuple[Port[Any], Port[Any]]:
    """Add the upper loop of the paper's Figure 2. Return the ports of each page's records, and of all."""
    request: Port[Any] = plan.input("start", Request)
    if config.next:
        limit = config.max_pages or DEFAULT_MAX_PAGES
        request = plan.step("request", Loop(request, again=plan.later("page")["next"], limit=limit))
    if config.crawl or config.sitemap:
        page: Port[Any] = plan.step("page", _build_crawl(plan, config, request["url"], wrapper))
    else:
        page = plan.step("page", Retrieve(request, wrapper))
    if program and program.joins_pages and (config.crawl or config.sitemap):
        joined = plan.step("extract", ExtractRows(plan.step("pages", Queue(page)), program))
        return joined, joined
    listing = plan.step("extract", ExtractRows(page, program)) if program else page
    if config.next:
        # Reading the error port turns the failure of a later page into an incomplete check.
        plan.step("errors", Queue(page.error))
    return listing, plan.step("pages", Queue(listing)) if config.is_multi_page else listing


def _add_detail_steps(plan: Plan, details_due: DetailsDue) -> Port[Any]:
    """Add the lower loop, which works on one page's records while the upper one fetches the next page."""
    record = plan.step("record", Iterate(plan.step("due", details_due)))
    detail = plan.step("detail", Retrieve(record["url"], details_due.detail_pages.wrapper))
    result = plan.step("outcome", Null([detail, detail.error]))
    return plan.step("details", Queue(plan.step("paired", PairDetails(record, result))))


def _build_crawl(plan: Plan, config: AgentConfig, url: Port[str], wrapper: Wrapper) -> Any:
    key = "crawl" if config.crawl else "sitemap"
    for other_key in ("next", "form", "json", "sitemap"):
        if other_key != key and getattr(config, other_key):
            raise InputError(
                f'"{key}" and "{other_key}" are two ways to get pages. Keep one.', key_path=(key,)
            )
    with prefix_error_path(key):
        if config.crawl:
            crawl = CrawlConfig() if config.crawl is True else config.crawl
            limit = config.max_pages or DEFAULT_MAX_PAGES
            return Crawl(
                url, wrapper, include=crawl.include, exclude=crawl.exclude, depth=crawl.depth, limit=limit
            )
        scope = config.sitemap if isinstance(config.sitemap, SitemapConfig) else SitemapConfig()
        urls = plan.step("sitemap", Sitemap(url, scope.include, scope.exclude))
        return Crawl(urls, wrapper, depth=0, limit=config.max_pages or DEFAULT_MAX_SITEMAP_PAGES)


def _build_detail_pages(
    config: AgentConfig, listing_fields: Sequence[str] | None, expander: SecretExpander
) -> DetailPages | None:
    details = config.details
    if details is None:
        return None
    if not details.fields:
        raise InputError(
            '"fields" is empty. Name at least one, such as "agency: .agent".', key_path=("fields",)
        )
    for name in details.fields.keys() & set(listing_fields or ()):
        raise InputError(
            f'"{name}" is also a field of the listing. Rename one of the two.', key_path=("fields", name)
        )
    _require_fields(PLACEHOLDER.findall(details.url) or [details.url], listing_fields, ("url",))
    wrapper = Wrapper(
        fields=details.fields, encoding=details.encoding or config.encoding, format=details.format
    )
    return DetailPages(expander.expand_data(details.url, "url"), wrapper, details.every)


def _choose_default_key(config: AgentConfig, wrapper: Wrapper, program: RecordProgram | None) -> list[str]:
    """Return all watched listing fields, or none where the page decides (a feed's id, a text's URL)."""
    if program:
        return [name for name in program.fields if name not in program.unwatched_fields]
    if config.records in ("", "feed", "product"):
        return []
    watched_fields = [name for name, spec in wrapper.field_specs.items() if spec.watch]
    if wrapper.field_specs and not watched_fields:
        raise InputError(
            'no field is watched, so records cannot be told apart. Add a "key".', key_path=("fields",)
        )
    return watched_fields


def _validate_field_names(
    config: AgentConfig,
    rules: ChangeRules,
    listing_fields: Sequence[str] | None,
    field_names: Sequence[str] | None,
) -> None:
    _require_fields(to_list(config.key), listing_fields, ("key",))
    if not isinstance(config.allow_empty, bool):
        _require_fields(config.allow_empty, field_names, ("allow_empty",))
    implicit_fields = {
        DETAILS_ERROR,
        *(name + RAW_SUFFIX for name in field_names or ()),
        *list_companion_names(field_names or ()),
    }
    for key, condition in (("where", rules.where), ("alert_if", rules.alert_if)):
        if condition:
            used_fields = (condition.fields | condition.previous_fields) - implicit_fields
            _require_fields(used_fields, field_names, (key,))
    if rules.alert_if and rules.alert_if.previous_fields and rules.key_fields and not config.key:
        raise InputError(
            '"previous" needs a key, or an edited record is another one. Add a line such as "key: id".',
            key_path=("alert_if",),
        )


def _require_fields(names: Collection[str], valid_names: Sequence[str] | None, key_path: KeyPath) -> None:
    """Raise InputError if one of `names` is not among `valid_names`. None allows any name."""
    if valid_names is None:
        return
    for name in sorted(set(names).difference(valid_names)):
        hint = format_suggestion(name, valid_names) or f" The fields are: {', '.join(valid_names)}."
        raise InputError(
            f'"{key_path[0]}" names "{name}", which is not a field here.{hint}', key_path=key_path
        )
