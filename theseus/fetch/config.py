"""The schemas of the `login` and `browser` keys of an agent file."""

from msgspec import Struct


class Login(Struct, frozen=True, forbid_unknown_fields=True):
    """A form login. The session cookies are stored between checks and renewed when they expire."""

    url: str
    """The URL of the page that contains the login form."""
    form: dict[str, str]
    """The values to submit, by input name. The form's hidden fields are submitted too."""
    select: str | None = None
    """A CSS selector of the form, if the input names do not identify it."""
    logged_in: str | None = None
    """A CSS selector of an element that the start page contains only when logged in."""
    submit_to: str | None = None
    """An additional origin to which the form may be submitted, as with single sign-on."""


class BrowserStep(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One browser action. Exactly one of `wait`, `click`, `fill`, `press` and `scroll` is set."""

    wait: str | float | None = None
    """A selector to wait for, or a duration."""
    click: str | None = None
    """A selector of the element to click."""
    fill: dict[str, str] | None = None
    """The text to type, or the option to select, by selector."""
    press: str | None = None
    """A keyboard key, such as Enter."""
    scroll: int | None = None
    """Scroll to the bottom at most this many times, stopping when the page height no longer increases."""
    optional: bool = False
    """Skip the step if the element is missing, as with a cookie banner."""


class Browser(Struct, frozen=True, forbid_unknown_fields=True):
    """Settings for rendering pages in Chromium."""

    steps: tuple[BrowserStep, ...] = ()
    """The steps to run on a start page before reading its HTML."""
    next_steps: tuple[BrowserStep, ...] = ()
    """The steps to run on each subsequent page of a listing."""
    screenshot: str | None = None
    """The path of a PNG file for the latest screenshot of the start page."""
    executable: str | None = None
    """The path of Chromium. Default: THESEUS_CHROMIUM, or else the executable on PATH."""
