"""Read a jobs file, with the defaults and reporters of its configuration file."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from theseus.config.text_file import read_text
from theseus.config.yaml_file import YamlFile
from theseus.errors import InputError
from theseus.importers.agent_builder import COMMAND_NOT_IMPORTED, AgentBuilder
from theseus.importers.options import OptionReader
from theseus.importers.request import RequestTranslator
from theseus.importers.urlwatch.chain import FilterChainTranslator, iter_filters
from theseus.importers.urlwatch.reporters import translate_reporters

MAX_VALUES = 10_000
JOB_FILES = ("urls.yaml", "jobs.yaml")

_DOCUMENT_SEPARATOR = re.compile(r"^(?:---|\.\.\.)(?=\s|$)|^%YAML.*", re.M)
_WEBCHANGES_KEY_PATTERN = re.compile(
    r"(?:^|- )(?:filters|diff_filters|use_browser|differ|note|additions_only|deletions_only|http_client"
    r"|keep_lines_containing|delete_lines_containing|differ_defaults|database|footnote):\s",
    re.M,
)
_FAILURE_NOTE = "a failure is reported once, at the second failed check in a row."
_UNSUPPORTED_SETTINGS = {
    **dict.fromkeys(
        (
            *("ignore_connection_errors", "ignore_http_error_codes", "ignore_timeout_errors", "max_tries"),
            *("ignore_too_many_redirects", "ignore_incomplete_reads", "suppress_errors"),
        ),
        _FAILURE_NOTE,
    ),
    **dict.fromkeys(("differ", "contextlines"), "changes are shown word by word."),
    "diff_tool": COMMAND_NOT_IMPORTED,
    "compared_versions": 'a page is compared with its last version. For one that flaps, set "confirm: 2".',
    "treat_new_as_changed": "the first check is the baseline, and reports nothing.",
    "user_visible_url": "alerts link to the watched URL.",
    "wait_until": "the browser waits until the page is idle.",
}
_UNSUPPORTED_BROWSER_SETTINGS = dict.fromkeys(
    (
        "initialization_url",
        "initialization_js",
        "init_script",
        "evaluate",
        "user_data_dir",
        "http_credentials",
    ),
    'scripts and browser profiles are not supported. Use "login" or browser steps.',
)
_IGNORED_KEYS = re.compile("_note|kind|index_number|suppress_repeated_errors|monospace|is_markdown")


def find_config_file(jobs: Path) -> Path | None:
    """Return the configuration file in the directory of `jobs`, or None."""
    names = ("config.yaml", "urlwatch.yaml") if jobs.name == "jobs.yaml" else ("urlwatch.yaml", "config.yaml")
    for path in (jobs.with_name(name) for name in names):
        # Many programs have a config.yaml.
        if path.is_file() and re.search(
            rb"(?m)^(?:\xef\xbb\xbf)?(?:report|job_defaults):", path.read_bytes()
        ):
            return path
    return None


def has_webchanges_keys(jobs: str, config: Path | None) -> bool:
    """Return whether the text `jobs` or the file `config` uses a key that only webchanges has.

    The two programs differ in their default html2text method and in how they merge defaults.
    """
    return any(_WEBCHANGES_KEY_PATTERN.search(text) for text in (jobs, read_text(config) if config else ""))


def read_jobs(
    path: Path, config: Path | None, global_builder: AgentBuilder, *, is_webchanges: bool
) -> Iterator[AgentBuilder]:
    settings = YamlFile.read(config).data if config else {}
    if not isinstance(settings, dict):
        raise InputError('expected a configuration with "report" and "job_defaults".', file=config)
    _validate_yaml_values(settings, config, 1)
    options = OptionReader(settings, global_builder)
    notify, defaults = (
        translate_reporters(options.pop_mapping("report"), global_builder),
        options.pop_mapping("job_defaults"),
    )
    for line, values in _iter_job_documents(path):
        builder = AgentBuilder(f"line {line}", global_builder.secret_collector)
        _translate_job(
            OptionReader(_merge_defaults(values, defaults, is_webchanges), builder),
            builder,
            is_webchanges,
        )
        builder.identity = [values.get(key) for key in ("name", "filter", "filters")]
        builder.set_if_nonempty("notify", notify)
        yield builder


def _iter_job_documents(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the first line number and the settings of each YAML document in `path`."""
    start_line = 1
    for text in _DOCUMENT_SEPARATOR.split(read_text(path)):
        try:
            values = YamlFile(text, path).data
        except InputError as error:
            error.line = start_line + (error.line or 1) - 1
            raise
        if values is not None:
            line = start_line + next(
                index for index, row in enumerate(text.split("\n")) if row.strip()[:1] not in "#"
            )
            if not isinstance(values, dict):
                problem = 'this is not a job. Jobs have keys such as "url", and a line of --- between them.'
                raise InputError(problem, file=path, line=line)
            if "job_defaults" in values or "report" in values:
                problem = "this is a configuration file. Import the jobs file, and pass this one to --config."
                raise InputError(problem, file=path, line=line)
            _validate_yaml_values(values, path, line)
            yield line, values
        start_line += text.count("\n")


def _validate_yaml_values(values: Any, path: Path | None, line: int) -> None:
    parts = [values]
    for part in parts:
        if isinstance(part, dict) and re.search("[\ud800-\udfff]", "".join(part)):
            raise InputError("keys cannot contain surrogate \\u escapes.", file=path, line=line)
        parts += part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
        # YAML aliases can expand exponentially.
        if len(parts) > MAX_VALUES:
            raise InputError(
                f"the document has more than the limit of {MAX_VALUES:,} values.", file=path, line=line
            )


def _merge_defaults(job: dict[str, Any], defaults: dict[str, Any], is_webchanges: bool) -> dict[str, Any]:
    kind = "browser" if job.get("navigate") or job.get("use_browser") else "url"
    merged = {key: value for key, value in job.items() if value is not None}
    for group in (defaults.get(kind), defaults.get("all")):
        for key, value in group.items() if isinstance(group, dict) else ():
            if key in ("filter", "filters") and merged.keys() & {"filter", "filters"}:
                continue
            job_value = merged.setdefault(key, value)
            if is_webchanges and isinstance(job_value, dict) and isinstance(value, dict):
                merged[key] = value | job_value
    return merged


def _translate_job(job: OptionReader, builder: AgentBuilder, is_webchanges: bool) -> None:
    builder.set_metadata(job.pop_text("name"), job.pop_texts("tags"))
    if "command" in job and "url" not in job:
        builder.add_note("command", COMMAND_NOT_IMPORTED)
        return
    request, uses_browser = RequestTranslator(builder), "navigate" in job or job.pop_bool("use_browser")
    url = _append_params(job.pop_text("url") or job.pop_text("navigate"), job)
    if not request.set_url(url):
        return
    if not job.pop_bool("enabled", True):
        builder.settings["paused"] = True
    if uses_browser:
        _translate_browser_settings(job, request, builder)
    _translate_request(job, request, builder, is_https=url.lower().startswith("https"))
    key = "filters" if "filters" in job else "filter"
    FilterChainTranslator(builder, is_webchanges).translate_chain(job.pop_value(key), key)
    _translate_diff_filters(job, builder)
    builder.force_text_mode()
    job.report_unsupported(_UNSUPPORTED_BROWSER_SETTINGS, is_required=True)
    job.report_unsupported(_UNSUPPORTED_SETTINGS)
    job.report_remaining(_IGNORED_KEYS)


def _append_params(url: str, job: OptionReader) -> str:
    params = job.pop_value("params")
    if not params:
        return url
    base_url, separator, fragment = url.partition("#")
    query = urlencode(params, doseq=True) if isinstance(params, dict) else str(params)
    return f"{base_url}{'&' if '?' in base_url else '?'}{query}{separator}{fragment}"


def _translate_request(
    job: OptionReader, request: RequestTranslator, builder: AgentBuilder, *, is_https: bool
) -> None:
    header_shortcuts = {"User-Agent": job.pop_text("useragent"), "Referer": job.pop_text("referer")}
    if job.pop_bool("ignore_cached") | job.pop_bool("no_conditional_request"):
        header_shortcuts["Cache-Control"] = "no-cache"
    request.set_headers(
        {name: value for name, value in header_shortcuts.items() if value} | job.pop_text_mapping("headers")
    )
    request.set_cookies(job.pop_text_mapping("cookies"))
    request.set_body(
        "data", job.pop_text("method"), job.pop_value("data"), as_json=job.pop_bool("data_as_json")
    )
    proxies = job.pop_text("http_proxy"), job.pop_text("https_proxy")
    # An http URL usually redirects to https, for which urlwatch uses https_proxy.
    request.set_proxy(job.pop_text("proxy") or proxies[is_https] or proxies[True])
    if job.pop_bool("ssl_no_verify") | job.pop_bool("ignore_https_errors"):
        builder.settings["verify"] = False
    builder.set_if_nonempty("encoding", job.pop_text("encoding"))
    if "timeout" in job:
        # For urlwatch, 0 is no limit.
        builder.set_if_nonempty("timeout", job.pop_number("timeout") or "1h")
    builder.set_if_nonempty("retries", int(job.pop_number("retries")))
    builder.set_if_nonempty("delay", job.pop_number("same_site_delay"))


def _translate_browser_settings(job: OptionReader, request: RequestTranslator, builder: AgentBuilder) -> None:
    request.enable_browser()
    for key in ("wait_for", "wait_for_selector"):
        with builder.capture_errors(key):
            if wait_target := job.pop_value(key):
                request.add_browser_step(wait=wait_target)
    if seconds := job.pop_number("wait_for_timeout"):
        request.add_browser_step(wait=seconds)
    if switches := job.pop_value("switches"):
        has_proxy = "proxy" in str(switches)
        problem = "command-line switches are not supported." + ' Set "proxy".' * has_proxy
        builder.add_note("switches", problem, is_required=has_proxy)
    if job.pop_text("browser", "chromium") != "chromium":
        builder.add_note("browser", "pages are rendered in Chromium.")


def _translate_diff_filters(job: OptionReader, builder: AgentBuilder) -> None:
    added, removed = job.pop_bool("additions_only"), job.pop_bool("deletions_only")
    key = "diff_filters" if "diff_filters" in job else "diff_filter"
    for name, options in iter_filters(job.pop_value(key), builder, key):
        line_prefix = (
            options.pop_text("re").replace("@", "").replace("[", "").replace("]", "").replace("\\", "")
        )
        if name in ("grep", "keep_lines_containing") and line_prefix in ("^+", "^-"):
            added, removed = added or line_prefix == "^+", removed or line_prefix == "^-"
        elif name in ("shellpipe", "execute"):
            builder.add_note(f"{key}.{name}", COMMAND_NOT_IMPORTED)
        else:
            builder.add_note(
                f"{key}.{name}", 'alerts are not filtered as text. Use "alert_if" or a template.'
            )
    if added:
        builder.alert_on_added_lines()
    elif removed:
        builder.alert_on_removed_lines()
