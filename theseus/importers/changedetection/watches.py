"""Translate the watches of a backup, with the settings that they inherit from tags and global settings."""

import re
from collections.abc import Iterator
from typing import Any

from theseus.errors import InputError
from theseus.importers.agent_builder import AgentBuilder
from theseus.importers.changedetection.backup import SETTINGS_FILES, Backup
from theseus.importers.changedetection.fetching import JINJA_PATTERN, JINJA_UNSUPPORTED, FetchTranslator
from theseus.importers.changedetection.groups import apply_group_settings, matches_url_patterns
from theseus.importers.changedetection.history import read_history
from theseus.importers.changedetection.schedule import translate_schedule
from theseus.importers.changedetection.text import translate_price_filters, translate_text
from theseus.importers.changedetection.triggers import translate_price_mode, translate_triggers
from theseus.importers.destinations import convert_chat_webhook_url, make_destination
from theseus.importers.options import OptionReader
from theseus.importers.request import RequestTranslator

_RULE_KEYS = (
    *("include_filters", "subtractive_selectors", "ignore_text", "extract_text", "extract_lines_containing"),
    *("trigger_text", "text_should_not_be_present"),
)
_TEXT_MODE_KEYS = (
    "filter_text_added",
    "filter_text_removed",
    "filter_text_replaced",
    "conditions_match_logic",
)
_TEMPLATE_NOTE = 'message templates are not imported. Set "title" and "template" in notify.'
_DEFAULT_TEMPLATES = (
    "ChangeDetection.io Notification - {{watch_url}}",
    "{{watch_url}} had a change. --- {{diff}} ---",
)
_UNSUPPORTED_SETTINGS = {
    "link_to_open": "alerts link to the watched URL.",
    "ignore_status_codes": "a page with an error status is a failed check.",
    "notification_screenshot": "alerts have no attachments.",
    "history_snapshot_max_length": 'history is kept by age, with "keep".',
    "llm_intent": "language-model filtering is not supported, so all changes are reported.",
    "llm_change_summary": "language-model summaries are not supported.",
}
_UNSUPPORTED_GLOBAL_SETTINGS = {
    **_UNSUPPORTED_SETTINGS,
    "notification_errors_urls": "failures are reported to the destinations of each agent.",
    "notifications_paused": "alerts are sent as soon as the agents run.",
    "render_anchor_tag_content": "the text is watched without link URLs.",
}
# changedetection.io's internal state, and settings for what agents do by default.
_IGNORED_KEYS = re.compile(
    r"(_|last_|previous_|consecutive_|has_|llm_|browser_steps_last|remote_server|notification_(alert|format)).*"
    r"|uuid|tags|check_count|date_created|fetch_time|content.type|restock|in_stock.*|follow_price_changes|viewed"
    r"|filter_failure_notification_send|trim_text_whitespace|strip_ignored_lines|use_page_title_in_list"
    r"|extract_title_as_title|newest_history_key|history_n|page_title|price_change_threshold_percent"
)
_HTTP_METHOD_SCHEME = re.compile(r"(?:post|put|get|patch|delete|head)(s?)://")


class WatchTranslator:
    """An iterable of one AgentBuilder per watch in `backup`."""

    def __init__(self, backup: Backup, global_builder: AgentBuilder) -> None:
        self._backup, self._global_builder = backup, global_builder
        # After an upgrade a stale url-watches.json remains, so the newer file is preferred.
        file = next((name for name in SETTINGS_FILES if name in backup), "")
        root_settings = OptionReader(backup.read_json(file), global_builder)
        settings = root_settings.pop_section("settings")
        self._requests = settings.pop_mapping("requests")
        application = settings.pop_section("application")
        self._fetch_translator = FetchTranslator(
            backup, settings, OptionReader(self._requests, global_builder), application
        )
        self._tags = _filter_mappings(application.pop_mapping("tags"))
        self._tags |= self._read_json_by_directory("tag.json")
        self._url_pattern_tags = {key: tag for key, tag in self._tags.items() if tag.get("url_match_pattern")}
        self._watches = root_settings.pop_mapping("watching") | self._read_json_by_directory("watch.json")
        self._rules = {key: application.pop_texts(f"global_{key}") for key in _RULE_KEYS}
        self._global_urls = application.pop_texts("notification_urls")
        self._is_muted = application.pop_bool("all_muted")
        self._is_paused = application.pop_bool("all_paused")
        self._allow_empty = application.pop_bool("empty_pages_are_a_change")
        scheduler_timezone = application.pop_text("scheduler_timezone_default")
        self._timezone = scheduler_timezone or application.pop_text("timezone")
        _report_custom_templates(application, global_builder)
        application.report_unsupported(_UNSUPPORTED_GLOBAL_SETTINGS)

    def __iter__(self) -> Iterator[AgentBuilder]:
        for uuid, values in self._watches.items():
            builder = AgentBuilder(f"watch {uuid}", self._global_builder.secret_collector, uuid)
            self._translate_watch(
                uuid, OptionReader({"watch": values}, builder).pop_mapping("watch"), builder
            )
            yield builder

    def _read_json_by_directory(self, file: str) -> dict[str, dict[str, Any]]:
        return {
            directory: self._backup.read_json(f"{directory}/{file}")
            for directory in self._backup.list_directories_with(file)
        }

    def _translate_watch(self, uuid: str, values: dict[str, Any], builder: AgentBuilder) -> None:
        groups = self._find_groups(values, builder)
        watch = OptionReader(apply_group_settings(values, groups, builder), builder)
        request = RequestTranslator(builder)
        url = watch.pop_text("url").strip()
        tags = [OptionReader(group, builder, "tag.") for group in groups]
        tag_names = [tag.pop_text("title") for tag in tags] + watch.pop_text("tag").split(",")
        builder.set_metadata(watch.pop_text("title") or watch.pop_text("page_title"), tag_names)
        if not request.set_url(url.removeprefix("source:")):
            return
        if JINJA_PATTERN.search(url):
            builder.add_note("url", JINJA_UNSUPPORTED, is_required=True)
        builder.set_if_nonempty("paused", watch.pop_bool("paused") or self._is_paused)
        self._fetch_translator.translate_request(watch, request, builder, directory=uuid, tags=tag_names)
        processor = watch.pop_text("processor") or "text_json_diff"
        content_type = watch.pop_text("content-type") or watch.pop_text("content_type")
        follows_price = watch.pop_text("track_ldjson_price_data") == "accepted"
        price_settings = self._get_price_settings(uuid, watch, tags, builder)
        rules = {key: self._merge_rules(key, watch, tags) for key in _RULE_KEYS}
        if processor == "restock_diff" or follows_price:
            translate_price_mode(price_settings, builder)
            if processor == "restock_diff":
                translate_price_filters(rules, builder)
            # Price mode ignores the other text settings, so they need no note.
            for key in _TEXT_MODE_KEYS:
                watch.pop_value(key)
        else:
            if processor != "text_json_diff":
                builder.add_note(
                    "processor", f"the processor {processor} is not supported, so the text is watched."
                )
            is_html = "html" in content_type
            builder.set_if_nonempty("allow_empty", self._allow_empty)
            translate_text(watch, rules, builder, is_source=url.startswith("source:"), is_html=is_html)
            translate_triggers(watch, rules, builder)
            if not is_html:
                builder.force_text_mode()
        translate_schedule(watch, OptionReader(self._requests, builder), self._timezone, builder)
        self._translate_notifications(watch, tags, builder)
        read_history(self._backup, uuid, processor, content_type, builder)
        for options in (watch, *tags):
            _report_custom_templates(options, builder)
            options.report_unsupported(_UNSUPPORTED_SETTINGS)
        watch.report_remaining(_IGNORED_KEYS)

    def _find_groups(self, values: dict[str, Any], builder: AgentBuilder) -> list[dict[str, Any]]:
        """Return the tags of the watch with the settings `values`: its own, then those that match its URL."""
        watch = OptionReader(values, builder)
        url = str(watch.pop_value("url")).strip()
        matching_keys = [
            key
            for key, tag in self._url_pattern_tags.items()
            if matches_url_patterns(url, tag["url_match_pattern"])
        ]
        keys = dict.fromkeys([*watch.pop_texts("tags"), *matching_keys])
        return [self._tags[key] for key in keys if key in self._tags]

    def _merge_rules(self, key: str, watch: OptionReader, tags: list[OptionReader]) -> list[str]:
        watch_rules = watch.pop_texts(key) + (
            watch.pop_texts("css_filter") if key == "include_filters" else []
        )
        return list(
            dict.fromkeys(
                [*watch_rules, *(rule for tag in tags for rule in tag.pop_texts(key)), *self._rules[key]]
            )
        )

    def _get_price_settings(
        self, uuid: str, watch: OptionReader, tags: list[OptionReader], builder: AgentBuilder
    ) -> OptionReader:
        keys = ("processor_config_restock_diff", "restock_settings")
        file_settings = OptionReader(self._backup.read_json(f"{uuid}/restock_diff.json"), builder)
        watch_settings = [file_settings.pop_mapping("restock_diff"), *map(watch.pop_mapping, keys)]
        tag_overrides = [
            tag.pop_mapping(key) for tag in tags if tag.pop_bool("overrides_watch") for key in keys
        ]
        processor_tags = [
            tag for tag in tags if tag.pop_text("processor_group_mode") in ("fallback", "replace")
        ]
        candidates = [*tag_overrides, *watch_settings, *(tag.pop_mapping(keys[0]) for tag in processor_tags)]
        return OptionReader(next(filter(None, candidates), {}), builder, "restock_diff.")

    def _translate_notifications(
        self, watch: OptionReader, tags: list[OptionReader], builder: AgentBuilder
    ) -> None:
        urls_by_mode: dict[str, list[list[str]]] = {"fallback": [], "add": [], "replace": []}
        for tag in tags:
            # A backup from before the modes existed has none.
            mode = tag.pop_text("notification_group_mode") or "fallback"
            if not tag.pop_bool("notification_muted") and (tag_urls := tag.pop_texts("notification_urls")):
                urls_by_mode.setdefault(mode, []).append(tag_urls)
        own_urls = watch.pop_texts("notification_urls") or next(iter(urls_by_mode["fallback"]), [])
        url_lists = [
            [] if urls_by_mode["replace"] else own_urls,
            *urls_by_mode["add"],
            *urls_by_mode["replace"],
        ]
        urls = [url for url_list in url_lists for url in url_list] or self._global_urls
        if watch.pop_bool("notification_muted") or self._is_muted:
            # An explicit empty list overrides the workspace's default `notify`.
            builder.settings["notify"] = []
            if urls is not self._global_urls:
                builder.add_note("notification_urls", "the watch is muted, so its destinations are omitted.")
            return
        entries = []
        for url in (url.strip() for url in urls if not url.lstrip().startswith(("#", "null://"))):
            with builder.capture_errors("notification_urls"):
                entries.append(make_destination(_to_apprise_url(url, builder), builder.secret_collector))
        builder.set_if_nonempty("notify", list(dict.fromkeys(entries)))


def _filter_mappings(values: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {key: value for key, value in values.items() if isinstance(value, dict)}


def _to_apprise_url(url: str, builder: AgentBuilder) -> str:
    """Return the entry of `notify` for a notification `url`. Raises InputError if it is unsupported."""
    if JINJA_PATTERN.search(url):
        raise InputError(JINJA_UNSUPPORTED)
    if match := _HTTP_METHOD_SCHEME.match(url):
        if not url.startswith("post") or re.search(r"[?&](\+|%2B)", url):
            raise InputError("only POST webhooks without headers in the URL are imported. Add it to notify")
        builder.add_note("notification_urls", 'the webhook now gets {"events": [...]} as JSON.')
        return f"http{match[1]}://{url[match.end() :]}"
    if url.lower().startswith(("http://", "https://")) and not convert_chat_webhook_url(url):
        raise InputError("in notify, an http URL is a JSON webhook. Add the service's Apprise URL")
    return convert_chat_webhook_url(url) or url


def _report_custom_templates(options: OptionReader, builder: AgentBuilder) -> None:
    for key in ("notification_title", "notification_body"):
        if " ".join(options.pop_text(key).split()) not in ("", *_DEFAULT_TEMPLATES):
            builder.add_note(key, _TEMPLATE_NOTE)
