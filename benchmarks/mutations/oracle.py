"""Generate edits of a page in Chromium, which labels them. No code of Theseus takes part."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import sync_playwright

EDIT_SCRIPT = Path(__file__).with_name("edits.js").read_text(encoding="utf-8")
# These would navigate or open a connection without a request that a route can abort.
CONNECTING_TAG = re.compile(
    r"<(?:meta[^>]+http-equiv|link[^>]+(?:preconnect|prefetch|prerender))[^>]*>", re.I
)


class Mutation(NamedTuple):
    kind: str
    is_noticeable: bool
    body: bytes


@contextmanager
def open_offline_tab(executable):
    """Yield a tab that runs no script of a page, resolves no host name and aborts every request."""
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(
            executable_path=executable, args=["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
        ) as browser,
    ):
        context = browser.new_context(java_script_enabled=False, offline=True)
        context.route("**/*", lambda route: route.abort())
        yield context.new_page()


def generate_mutations(tab, html, seed, edit_count) -> tuple[bytes, Iterator[Mutation]]:
    """Return `html` as Chromium serializes it, and up to `edit_count` versions with one edit each."""
    tab.set_content(CONNECTING_TAG.sub("", html), wait_until="domcontentloaded", timeout=120_000)
    result = json.loads(tab.evaluate(EDIT_SCRIPT, {"seed": seed, "editCount": edit_count}))
    # JavaScript's offsets count UTF-16 code units.
    source = result["source"].encode("utf-16-le", "surrogatepass")

    def apply_edit(edit):
        replacement = edit["replacement"].encode("utf-16-le", "surrogatepass")
        edited = source[: edit["start"] * 2] + replacement + source[edit["end"] * 2 :]
        return Mutation(edit["kind"], edit["isNoticeable"], _convert_to_utf8(edited))

    return _convert_to_utf8(source), map(apply_edit, result["edits"])


def _convert_to_utf8(utf16):
    return utf16.decode("utf-16-le", "replace").encode()
