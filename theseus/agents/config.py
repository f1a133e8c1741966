"""The keys of an agent file, as written: `${NAME}` is not filled in."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from theseus.changes.rules import RECORD_EVENTS, RecordEvent
from theseus.config.schedule import ActivePeriod
from theseus.delivery import Destination
from theseus.delivery.review_settings import ReviewModel
from theseus.documents import Field, FilterEntry, Format
from theseus.extraction.model_settings import LanguageModel
from theseus.fetch import Browser, Login
from theseus.operators.retrieve import Method

Scalar = str | int | bool
"""The YAML types that convert back to text without a change of spelling."""


class DetailsConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """Fields from each record's own page, fetched for new and changed records."""

    url: str
    """The field that holds the page's URL, or a template such as /item/{id}."""
    fields: dict[str, str | Field]
    every: str | float | None = None
    """How often to read the pages of unchanged records again. Default: never."""
    encoding: str | None = None
    format: Format | None = None


class SitemapConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """Read the pages that the site's sitemap lists."""

    include: str | tuple[str, ...] = ()
    """Only URLs that contain one of these; * stands for anything, and a final $ for the end."""
    exclude: str | tuple[str, ...] = ()


class CrawlConfig(SitemapConfig, frozen=True, forbid_unknown_fields=True):
    """Read the pages on the same host that the start page leads to."""

    depth: int = 3
    """How many links to follow from the start page."""


class AgentConfig(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What to watch, what counts as a change, and whom to tell."""

    title: str = ""
    """A description for people."""
    tags: str | list[str] = []
    """Labels. A tag that theseus.yaml defines also brings its settings."""

    url: str = ""
    """The page to watch."""
    urls: list[str] = []
    """Several start pages. Each succeeds or fails on its own."""
    urls_file: str = ""
    """A text file with one start page a line."""

    form: dict[str, Scalar | list[Scalar] | None] | None = None
    """Form fields to submit, which makes the request a POST."""
    json: Any = None
    """A JSON body, which makes the request a POST."""
    method: Method | None = None
    """Default: GET, or POST with `form` or `json`."""
    headers: dict[str, Scalar] = {}
    """Sent only to the hosts of the start pages."""
    cookies: dict[str, Scalar] = {}
    """Sent only to the hosts of the start pages."""
    proxy: str | None = None
    """The URL of an HTTP proxy."""
    verify: bool | str = True
    """Whether to verify TLS, or the file of the certificate authority to verify it with."""
    timeout: str | float = 30
    """For each request: seconds, or a length of time such as 2m."""
    max_size: str | int = 50_000_000
    """For each request: bytes, or a size such as 200MB."""
    max_cpu_time: str | float | None = None
    """For reading each page: seconds, or a length of time. Default: 20 s, and 2 s more for each MB."""
    max_memory: str | int | None = None
    """For reading each page: bytes, or a size such as 1GB. Default: 250MB, and 100 times the page's size."""
    retries: int = 2
    """Further attempts after a broken connection or a server error."""
    per_host: int | None = None
    """The most requests in flight to one host. Default: 4."""
    delay: str | float = 0
    """Between requests to one host: seconds, or a length of time."""
    robots: bool = True
    """Whether followed links obey robots.txt."""
    login: Login | None = None
    """A form to log in with. The session is kept between checks."""
    browser: bool | Browser = False
    """Render pages in Chromium."""
    public_variables: str | list[str] = []
    """The names of variables that are not secret, so that their values are shown and stored."""

    encoding: str | None = None
    """Read pages in this encoding, whatever they declare."""
    format: Format | None = None
    """Read pages in this format, whatever they look like."""
    select: str = ""
    """Without `records`: the part whose text is watched."""
    ignore: str | list[str] = []
    """Without `records`: parts that are left out."""
    filters: list[FilterEntry] = []
    """Without `records`: steps that the text passes through."""
    records: str = ""
    """A selector, or feed, product or csv."""
    fields: dict[str, str | Field] = {}
    """Each field's selector, relative to its record."""
    extract: str | LanguageModel = ""
    """An xlog program, an extractor, a pattern query or a language model, whose rows are the records."""
    key: str | list[str] = []
    """The fields that identify a record. Default: a feed's id, otherwise all watched listing fields."""
    next: str = ""
    """A selector of the link to the next page, or a URL template with {page} or a cursor."""
    crawl: bool | CrawlConfig = False
    """Also read the pages on the same host that the start page leads to."""
    sitemap: bool | SitemapConfig = False
    """Read the pages that the site's sitemap lists."""
    max_pages: Annotated[int, Meta(ge=1, le=100_000)] | None = None
    """Read only so many pages. Records that scroll out of them are not reported as removed."""
    details: DetailsConfig | None = None
    """Fields from each record's own page."""

    where: str = ""
    """Which records are of interest."""
    alert_on: RecordEvent | list[RecordEvent] | None = None
    """Which record events are reported. Default: all three."""
    alert_if: str = ""
    """A condition for reporting, which also sees `previous`."""
    allow_empty: bool | list[str] = False
    """No records is a normal result; or these fields may be empty in every record."""
    confirm: int = 1
    """At how many checks in a row a change must be seen before it is reported."""
    noise_filter: bool | None = None
    """Whether to suppress changes of boilerplate and machine tokens. Default: for a text without `select`."""
    always_report: str | list[str] = []
    """Changes that `noise_filter` must never suppress."""
    alert_when: str = ""
    """A sentence that a language model checks each change against."""
    summary: bool = False
    """Put a language model's summary at the top of each alert."""
    language_model: ReviewModel | None = None
    """The model for `alert_when` and `summary`. Default: the one in theseus.yaml."""
    notify: str | list[str | Destination] = []
    """Apprise URLs. A plain http(s) URL is a JSON webhook."""

    every: str | float | None = None
    """How often `theseus serve` checks. Default: hourly."""
    cron: str | None = None
    """When `theseus serve` checks, as a five-field cron expression."""
    timezone: str | None = None
    """For `cron`, `active` and digests, such as Europe/Berlin."""
    active: ActivePeriod | str | None = None
    """The hours and days in which `theseus serve` checks."""
    paused: bool = False
    """Check this agent only when it is named."""
    keep: str | float | None = None
    """How long events and page versions stay. Default: for ever."""

    plan: str = ""
    """A plan file to run instead."""
    inputs: dict[str, Any] = {}
    """Values for the plan's inputs."""

    @property
    def is_multi_page(self) -> bool:
        return bool(self.next or self.crawl or self.sitemap)

    @property
    def reported_kinds(self) -> list[RecordEvent]:
        return list(RECORD_EVENTS) if self.alert_on is None else to_list(self.alert_on)


def to_list(value: Any) -> list[Any]:
    """Wrap `value` in a list, unless it is one."""
    return value if isinstance(value, list) else [value]
