"""Loads an agent. Every error that is visible in its file is reported before any request."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import Struct, convert, json, to_builtins
from msgspec.structs import replace

from theseus.agents.compiled_agent import CompiledAgent
from theseus.agents.compiler import compile_agent
from theseus.agents.config import AgentConfig, to_list
from theseus.agents.defaults import WorkspaceDefaults
from theseus.agents.literal_credentials import find_agent_credentials
from theseus.agents.start_urls import load_start_urls
from theseus.config.conversion import prefix_error_path
from theseus.config.durations import parse_duration
from theseus.config.schedule import Schedule
from theseus.config.secrets import SecretExpander, SecretMask, Secrets
from theseus.config.yaml_file import YamlFile
from theseus.dataflow import Plan
from theseus.delivery import Destination, list_destination_keys, validate_destination
from theseus.documents.text import make_word_set
from theseus.errors import InputError
from theseus.fetch import Access, Browser, Request, origins_of
from theseus.operators.retrieve import build_request
lazy from theseus.agents.custom_plan import compile_custom_plan

_SIZE_PATTERN = re.compile(r"(\d+(?:\.\d+)?) ?([kmg]?)b", re.IGNORECASE)
_KEYS_REPLACED_BY_PLAN = make_word_set(
    "url urls urls_file form json method encoding format select ignore filters records fields key next "
    "max_pages crawl sitemap details extract where alert_on alert_if allow_empty confirm"
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Agent:
    name: str
    root: Path
    """The directory of its workspace."""
    path: Path
    config: AgentConfig
    """As written, with the workspace's defaults."""
    compiled: CompiledAgent
    start_urls: dict[str, str]
    """The expanded start URLs, keyed by their stored and displayed form, which holds no secret."""
    start_request: Request
    """The method and body that every start page gets."""
    access: Access
    mask: SecretMask
    """Hides the secrets of its requests, should a page repeat them."""
    schedule: Schedule
    retention_seconds: float | None

    def __repr__(self) -> str:
        return f"<Agent {self.name}>"

    @property
    def urls(self) -> list[str]:
        return list(self.start_urls)

    @property
    def plan(self) -> Plan:
        return self.compiled.plan

    @property
    def tags(self) -> list[str]:
        return to_list(self.config.tags)

    @property
    def notify(self) -> list[str | Destination]:
        return to_list(self.config.notify)

    @property
    def destinations(self) -> list[str]:
        """The outbox keys of every destination of the agent's alerts and actions."""
        return list_destination_keys(self.notify, self.plan)

    def build_request(self, url: str) -> Request:
        """Return the request for `url`, which is one of `urls`."""
        expanded_url, template = self.start_urls[url], self.start_request
        if template.method == "GET" and template.body is not None:
            separator = "&" if "?" in expanded_url else "?"
            return Request(expanded_url.partition("#")[0] + separator + template.body.decode())
        return replace(template, url=expanded_url)


class AgentLoader:
    """Loads the agents of a workspace. Those that differ only in their URLs share one plan."""

    def __init__(self, root: Path, secrets: Secrets | None = None) -> None:
        self.root = root
        self.secrets = secrets or Secrets(root)
        self._defaults: WorkspaceDefaults | None = None
        self._compiled_by_settings: dict[bytes, CompiledAgent] = {}

    def load(self, path: Path) -> Agent:
        return self._load_yaml(YamlFile.read(path), path)

    def parse(self, text: str, path: Path) -> Agent:
        """Load `text` as if it were the file at `path`."""
        return self._load_yaml(YamlFile(text.removeprefix("\ufeff").replace("\r\n", "\n"), path), path)

    def _load_yaml(self, yaml: YamlFile, path: Path) -> Agent:
        try:
            return self._build_agent(yaml, path)
        except InputError as error:
            # A message may quote a value after its variables were filled in.
            error.problem = self.secrets.redact(error.problem)
            raise

    def _build_agent(self, yaml: YamlFile, path: Path) -> Agent:
        self._defaults = self._defaults or WorkspaceDefaults(self.root)
        with self._defaults.apply_to(yaml) as config:
            expander = SecretExpander(self.secrets)
            if config.plan:
                _reject_keys_beside_plan(yaml.data)
                compiled = self.compile(config, path, expander)
                start_urls, origins = (
                    {f"plan:{Path(config.plan).stem}": ""},
                    origins_of(compiled.configured_urls),
                )
            else:
                start_urls, origins = load_start_urls(config, path.parent, expander)
                compiled = self.compile(config, path, expander)
            for index, entry in enumerate(to_list(config.notify)):
                with prefix_error_path("notify", index):
                    validate_destination(entry, self.secrets, self.root, compiled.field_names)
            expander.add_literals(find_agent_credentials(config, compiled.plan))
            return Agent(
                name=path.stem,
                root=self.root,
                path=path,
                config=config,
                compiled=compiled,
                start_urls=start_urls,
                start_request=_build_start_request(config, expander),
                access=_build_access(config, path, origins, compiled.follows_links, expander),
                mask=expander.create_output_mask(to_list(config.public_variables)),
                schedule=Schedule.from_settings(config.every, config.cron, config.timezone, config.active),
                retention_seconds=None if config.keep is None else parse_duration(config.keep, ("keep",)),
            )

    def compile(
        self, config: AgentConfig, path: Path, expander: SecretExpander | None = None
    ) -> CompiledAgent:
        """Compile the settings of the agent at `path`."""
        expander = expander or SecretExpander(self.secrets)
        if config.plan:
            return compile_custom_plan(config, path.parent, self.root, expander)
        if config.inputs:
            raise InputError(
                '"inputs" are for a plan. Add "plan: FILE", or remove them.', key_path=("inputs",)
            )
        # A plan with secrets is not shared, since compiling it is what registers them with the expander.
        if config.extract or "${" in config.next or (config.details and "${" in config.details.url):
            return compile_agent(config, path.parent, self.root, expander)
        settings_key = json.encode(
            replace(config, url="", urls=[], urls_file="", title="", tags=[], notify=[])
        )
        if settings_key not in self._compiled_by_settings:
            self._compiled_by_settings[settings_key] = compile_agent(config, path.parent, self.root, expander)
        return self._compiled_by_settings[settings_key]


def _reject_keys_beside_plan(keys: dict[str, Any]) -> None:
    for key in keys:
        if key in _KEYS_REPLACED_BY_PLAN:
            raise InputError(
                f'"{key}" has no effect beside "plan". Move it into the plan or "inputs".', key_path=(key,)
            )


def _build_start_request(config: AgentConfig, expander: SecretExpander) -> Request:
    form, body = expander.expand_data(config.form, "form"), expander.expand_data(config.json, "json")
    if config.browser and config.method != "GET" and (config.method or form is not None or body is not None):
        raise InputError(
            "the browser opens pages with GET. Submit the form with fill and click steps.",
            key_path=("browser",),
        )
    if config.method != "GET":
        return build_request("", form, body, config.method)
    if body is not None:
        raise InputError('a GET request has no body. Remove "method" or "json".', key_path=("method",))
    # The body of a GET form goes into each URL's query.
    return replace(build_request("", form, None, "POST"), method="GET")


def _build_access(
    config: AgentConfig, path: Path, origins: frozenset[str], follows_links: bool, expander: SecretExpander
) -> Access:
    browser = (
        Browser() if config.browser is True else _expand_struct(config.browser or None, "browser", expander)
    )
    if browser and browser.screenshot:
        browser = replace(browser, screenshot=str(path.parent.absolute() / browser.screenshot))
    with prefix_error_path("proxy"):
        proxy = config.proxy and expander.expand_url(config.proxy)
    return Access(
        agent=path.stem,
        origins=origins,
        headers=_format_values(expander.expand_data(config.headers, "headers")),
        cookies=_format_values(expander.expand_data(config.cookies, "cookies")),
        proxy=proxy,
        verify=config.verify
        if isinstance(config.verify, bool)
        else str(path.parent.absolute() / config.verify),
        timeout=_parse_seconds(config.timeout, "timeout"),
        max_size=_parse_size(config.max_size),
        retries=config.retries,
        per_host=config.per_host,
        delay=_parse_seconds(config.delay, "delay"),
        robots=config.robots,
        follows_links=follows_links,
        login=_expand_struct(config.login, "login", expander),
        browser=browser,
    )


def _expand_struct(settings: Struct | None, key: str, expander: SecretExpander) -> Any:
    return settings and convert(expander.expand_data(to_builtins(settings), key), type(settings))


def _format_values(values: dict[str, Any]) -> dict[str, str]:
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in values.items()
    }


def _parse_seconds(value: str | float, key: str) -> float:
    return parse_duration(value, (key,)) if isinstance(value, str) else value


def _parse_size(size: str | int) -> int:
    if isinstance(size, int):
        return size
    if not (match := _SIZE_PATTERN.fullmatch(size.strip())):
        raise InputError(f'"{size}" is not a size. Write it like 500KB or 200MB.', key_path=("max_size",))
    return int(float(match[1]) * 1000 ** " kmg".index(match[2].lower() or " "))
