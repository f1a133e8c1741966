"""Tags and frames, which hold the tokens of a run.

Tokens are stored on their tag, and a tag is alive only while a firing refers to it or to a descendant.
Tokens on an untaken branch are therefore freed during the stream and not at its end.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from theseus.dataflow.tokens import Failure, Gap

type TagPath = tuple[int, ...]
type ResumeCallback = Callable[[Tag, list[Any]], None]

MAX_GAPS_PER_STEP = 10
"""Applies separately to error gaps and limit gaps, and bounds memory when many firings fail."""


@dataclass(slots=True)
class LoopState:
    """The state shared by all iterations that follow from one `start` token of a Loop."""

    limit: int
    seen_keys: set[Any] = field(default_factory=set)


class Tag:
    """One position in a scope. Its `path` is the tuple of integers that orders and pairs tokens."""

    __slots__ = (
        "blocked_firings",
        "frame",
        "loop_state",
        "parent",
        "path",
        "persistent_tokens",
        "unmatched_tokens",
    )
    loop_state: LoopState
    """Set only on the tags of a Loop's scope."""

    def __init__(self, frame: Frame, parent: Tag, path: TagPath) -> None:
        self.frame = frame
        self.parent = parent
        self.path = path
        self.persistent_tokens: dict[int, Any] = {}
        """Persistent enablements, by port id."""
        self.unmatched_tokens: dict[int, dict[int, Any]] = {}
        """Queued enablements whose step still lacks another input, by step index and then by slot."""
        self.blocked_firings: dict[int, list[tuple[ResumeCallback, Tag, list[Any]]]] = {}
        """Firings in inner scopes that wait for a persistent enablement, by port id."""

    def create_child(self, index: int) -> Tag:
        return Tag(self.frame, self, (*self.path, index))


class Frame:
    """The state of one run of one plan: the top-level plan, or a Fork's sub-plan for one token."""

    __slots__ = (
        "active_mask",
        "failure",
        "gaps",
        "is_stopped",
        "on_end",
        "pending_counts",
        "provenance",
        "queue_buffers",
        "resources",
        "root",
    )

    def __init__(
        self, step_count: int, resources: Mapping[type, Any], on_end: Callable[[Frame], None]
    ) -> None:
        self.resources = resources
        self.on_end = on_end
        self.root = Tag(self, None, ())  # type: ignore[arg-type]
        self.pending_counts = [0] * step_count
        """The number of ready or running firings, by step index."""
        self.active_mask = 0
        """The bit mask of the steps whose pending count is not zero."""
        self.queue_buffers: dict[int, Any] = {}
        """The buffers of the open Queue steps, by step index."""
        self.gaps: dict[int, dict[TagPath, tuple[Gap, ...]]] = {}
        self.provenance: dict[int, dict[TagPath, tuple[Any, ...]]] | None = {}
        """The provenance that each step emitted, by tag path. None if this frame does not track it."""
        self.is_stopped = False
        self.failure: Failure | None = None

    def break_cycles(self) -> None:
        """Break the reference cycles, so that tokens are freed without waiting for the garbage collector."""
        self.root.blocked_firings.clear()
        del self.root, self.on_end

    def add_gaps(self, step_index: int, path: TagPath, gaps: tuple[Gap, ...]) -> None:
        gaps_by_path = self.gaps.setdefault(step_index, {})
        gaps_by_path[path] = gaps_by_path.get(path, ()) + gaps

    def add_provenance(self, step_index: int, path: TagPath, sources: tuple[Any, ...]) -> None:
        if sources and self.provenance is not None:
            sources_by_path = self.provenance.setdefault(step_index, {})
            sources_by_path[path] = sources_by_path.get(path, ()) + sources

    def get_provenance(self, step_mask: int, path: TagPath | None = None) -> tuple[Any, ...]:
        """Return the provenance of the steps in `step_mask`: all, or only at `path` and its prefixes."""
        if not self.provenance:
            return ()
        sources: list[Any] = []
        for step_index, sources_by_path in sorted(self.provenance.items()):
            if step_mask >> step_index & 1:
                paths = (
                    sorted(sources_by_path)
                    if path is None
                    else [path[:length] for length in range(len(path) + 1)]
                )
                for tag_path in paths:
                    sources += sources_by_path.get(tag_path, ())
        return tuple(dict.fromkeys(sources))

    def get_gaps(self, step_mask: int, path: TagPath | None = None) -> tuple[Gap, ...]:
        """Return the gaps of the steps in `step_mask`: all, or only those at `path` and its prefixes."""
        gaps: list[Gap] = []
        for step_index, gaps_by_path in sorted(self.gaps.items()):
            if step_mask >> step_index & 1:
                paths = (
                    sorted(gaps_by_path)
                    if path is None
                    else [path[:length] for length in range(len(path) + 1)]
                )
                gaps += [gap for gap_path in paths for gap in gaps_by_path.get(gap_path, ())]
        return truncate_gaps(gaps)


def truncate_gaps(gaps: Iterable[Gap]) -> tuple[Gap, ...]:
    """Deduplicate `gaps` and keep at most MAX_GAPS_PER_STEP of each kind for each step."""
    counts: Counter[tuple[str, bool]] = Counter()
    retained_gaps = []
    for gap in dict.fromkeys(gaps):
        counts[gap.step, gap.limit] += 1
        if counts[gap.step, gap.limit] <= MAX_GAPS_PER_STEP:
            retained_gaps.append(gap)
    return tuple(retained_gaps)
