"""Replay versions of a page through an agent's extraction and comparison, with no network and no store.

The pages link to real hosts, so nothing is fetched: a Next link or a redirect is never followed.
"""

import re
from collections import Counter
from pathlib import Path

from selectolax.lexbor import LexborHTMLParser

from benchmarks.noise_corpora import normalize_text
from theseus.agents.loader import AgentLoader
from theseus.changes.error_pages import find_stand_in_line
from theseus.changes.text_change import NoiseRules, TextVersions
from theseus.changes.text_comparison import compare_text
from theseus.changes.watched_text import STAND_IN_ACCEPTANCE_SECONDS
from theseus.documents import Document
from theseus.documents.visible_text import BLOCK_TAGS, INVISIBLE_TAGS
from theseus.inference import format_agent_yaml, suggest_settings

PAGE_URL = "https://site.example/page"
CHECK_INTERVAL_SECONDS = 43_200
_EDIT_MARKER = re.compile("\U0010fffd(\\d+)\U0010fffd")


def make_document(body):
    return Document(body, "text/html; charset=utf-8", PAGE_URL)


def suggest_agent_settings(body):
    """Return the settings that `theseus add` writes for the page `body`."""
    return suggest_settings(make_document(body))[0].settings


class ReplayedAgent:
    """An agent with `settings`, whose first check read `body`."""

    def __init__(self, settings, body):
        root = Path(__file__).parent
        agent = AgentLoader(root).parse(format_agent_yaml({"url": PAGE_URL} | settings), root / "page.yaml")
        self._wrapper = agent.compiled.wrapper
        self._is_text_watch = "records" not in settings and "fields" not in settings
        self._noise = NoiseRules() if settings.get("noise_filter", "select" not in settings) else None
        self._document = make_document(body)
        self._result = self._wrapper.read(self._document)
        self._history, self._now = {}, 1_800_000_000.0
        self._is_whole_page = "select" not in settings
        self._stand_in_count = 0

    def check_version(self, body, *, store=True):
        """Return whether the version `body` raises an alert. With `store`, it becomes the current one."""
        document = make_document(body)
        result, change = self._wrapper.read(document), None
        self._now += CHECK_INTERVAL_SECONDS
        if self._is_text_watch:
            old_text, text = (
                item.records[0]["text"] if item.records else "" for item in (self._result, result)
            )
            if self._is_failed_check(old_text, text):
                return False
            if old_text != text or result.observed_hash != self._result.observed_hash:
                versions = TextVersions(self._document, document, self._wrapper)
                change = compare_text(old_text, text, versions, self._noise, self._history, self._now)
            has_alert = change is not None and not change.suppressed
        else:
            has_alert = Counter(map(repr, result.records)) != Counter(map(repr, self._result.records))
        if store:
            self._document, self._result = document, result
            self._history = change.history if change else self._history
        return has_alert

    def _is_failed_check(self, old_text, text):
        """A page that stands in for the content, such as a robot check, fails the check and is not stored."""
        found = find_stand_in_line(old_text, text, is_whole_page=self._is_whole_page)
        elapsed_seconds = self._stand_in_count * CHECK_INTERVAL_SECONDS
        self._stand_in_count = self._stand_in_count + 1 if found else 0
        return bool(found) and (found[1] or elapsed_seconds < STAND_IN_ACCEPTANCE_SECONDS)


def build_edited_versions(body, snippets):
    """Return the page `body` as serialised, and for each of `snippets` a version with a word inserted in it.

    A snippet is skipped unless exactly one visible block has it, since otherwise its label is ambiguous.
    """
    tree = LexborHTMLParser(body, scripting=True)
    blocks = _group_text_nodes(tree.body) if tree.body else []
    block_texts = [normalize_text("".join(node.text_content for node in nodes)) for nodes in blocks]
    edits_by_node_id = {}
    for index, snippet in enumerate(map(normalize_text, snippets)):
        matches = [number for number, text in enumerate(block_texts) if snippet and snippet in text]
        if len(matches) == 1:
            middle = block_texts[matches[0]].index(snippet) + len(snippet) // 2
            node, offset = _locate_offset(blocks[matches[0]], middle)
            edits_by_node_id.setdefault(node.mem_id, (node, []))[1].append((offset, index))
    for node, edits in edits_by_node_id.values():
        text = node.text_content
        for offset, index in sorted(edits, reverse=True):
            text = f"{text[:offset]}\U0010fffd{index}\U0010fffd{text[offset:]}"
        node.replace_with(text)
    html = tree.html or ""
    versions = {
        snippets[int(index)]: _EDIT_MARKER.sub("", html.replace(f"\U0010fffd{index}\U0010fffd", "never "))
        for index in _EDIT_MARKER.findall(html)
    }
    return _EDIT_MARKER.sub("", html).encode(), {key: text.encode() for key, text in versions.items()}


def _group_text_nodes(body):
    """Return the visible text nodes under `body`, grouped by their nearest block element."""
    groups, stack = {}, [(body, body.mem_id)]
    while stack:
        node, block_id = stack.pop()
        if node.tag == "-text":
            groups.setdefault(block_id, []).append(node)
        elif node.tag not in INVISIBLE_TAGS and node.tag != "svg":
            block_id = node.mem_id if node.tag in BLOCK_TAGS else block_id
            stack += [(child, block_id) for child in reversed(list(node.iter(include_text=True)))]
    return list(groups.values())


def _locate_offset(nodes, normalized_offset):
    """Return the node, and the offset in it, of the word at `normalized_offset` of the text of `nodes`."""
    for node in nodes:
        for word in re.finditer(r"\S+", node.text_content):
            normalized_offset -= len(normalize_text(word[0]))
            if normalized_offset < 0:
                return node, word.start()
    return nodes[-1], 0
