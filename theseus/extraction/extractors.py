"""Extractors (the blackboxes of a program), the `@extractor` decorator, and the validation of mentions."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import isfinite
from numbers import Integral, Real
from operator import index
from typing import Any, Literal, overload

from theseus.errors import InputError, TheseusError
from theseus.extraction.fingerprints import compute_code_fingerprint, compute_fingerprint
from theseus.extraction.locality import SEGMENTATIONS, BoundedLocality, Locality

Outputs = tuple[Any, ...]
Mention = tuple[int, int, Outputs | None]
"""`(start, end, outputs)`. A span in `outputs` is a pair of offsets relative to `start`, so shifting a
mention does not change it. `outputs` is None if the only output is the span from `start` to `end`."""

_SEQUENCE_TYPES = (tuple, list)
_SURROGATE = re.compile("[\ud800-\udfff]")


class ExtractorError(TheseusError):
    """An extractor or a predicate raised an exception, or produced an invalid value."""


class Refusal(list[Any]):
    """The empty result for a text that an extractor declined to read. Its mentions are unknown."""


@dataclass(frozen=True, eq=False)
class Extractor:
    """A function from text to mentions. Create one with `@extractor`."""

    name: str
    function: Callable[..., Iterable[Any]]
    fingerprint: str
    """A digest that changes whenever the results may change."""
    locality: Locality | None = None
    outputs: tuple[str, ...] | None = None
    """The output names, if declared. A rule may then omit trailing outputs."""
    span_output_count: int = 1
    """The number of leading outputs that are always spans or null."""
    batch: bool = False
    """Whether `function` takes a list of texts and yields the mentions of each text in order."""
    find_candidates: Callable[..., Iterable[Any]] | None = None
    """Finds the mention at every start offset, for a `function` that skips overlapping mentions and is
    therefore not local. The candidates are stored, and overlaps are removed afterwards."""
    is_locality_derived: bool = False
    """Whether `locality` is known to be correct, and so needs no audit."""
    execution_mode: Literal["anywhere", "all cores", "remotely"] = "anywhere"
    """Whether it uses one core, all cores or a server. More processes help only in the first case."""
    budget: int | None = None
    """The maximum number of texts that it may process in one run or check."""
    signature: inspect.Signature = field(default_factory=inspect.Signature)
    """The parameters of `function` after the text."""

    def __call__(self, *arguments: Any, **keyword_arguments: Any) -> Iterable[Any]:
        return self.function(*arguments, **keyword_arguments)

    def bind_arguments(self, arguments: Mapping[str, Any]) -> Extractor:
        """Return a copy with `arguments` bound to its parameters and included in its fingerprint."""
        if not arguments:
            return self
        fingerprint = compute_fingerprint(self.fingerprint, sorted(arguments.items()))
        return replace(self, function=partial(self.function, **arguments), fingerprint=fingerprint)

    def extract_mentions(
        self, texts: Sequence[str], *, use_candidates: bool = False
    ) -> Iterator[list[Mention]]:
        """Yield the validated mentions of each of `texts`, sorted by start offset."""
        function = self.find_candidates if use_candidates and self.find_candidates else self.function
        results = function(list(texts)) if self.batch else map(function, texts)
        for text, items in zip(texts, results, strict=True):
            if not items:
                yield items if type(items) is Refusal else []
                continue
            mentions = [_parse_mention(item, len(text)) for item in items]
            if len(mentions) > 1:
                mentions.sort(key=get_mention_start)
            yield mentions


@dataclass(frozen=True, eq=False)
class ExtractorFactory:
    """Creates extractors whose locality depends on their arguments, such as `pattern`."""

    name: str
    function: Callable[..., Extractor]
    fingerprint: str = ""

    @property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def bind_arguments(self, arguments: Mapping[str, Any]) -> Extractor:
        instance = self.function(**arguments)
        return replace(instance, fingerprint=compute_fingerprint(instance.fingerprint, self.fingerprint))


def get_mention_start(mention: Mention) -> int:
    return mention[0]


@overload
def extractor(function: Callable[..., Iterable[Any]], /) -> Extractor: ...
@overload
def extractor(
    *,
    scope: int | None = None,
    context: int | None = None,
    per: Literal["line", "sentence", "paragraph"] | None = None,
    outputs: Sequence[str] | None = None,
    batch: bool = False,
    version: object = None,
) -> Callable[[Callable[..., Iterable[Any]]], Extractor]: ...
def extractor(
    function: Callable[..., Iterable[Any]] | None = None,
    /,
    *,
    scope: int | None = None,
    context: int | None = None,
    per: str | None = None,
    outputs: Sequence[str] | None = None,
    batch: bool = False,
    version: object = None,
) -> Any:
    """Turn a function that yields `(start, end)` for each mention in a text into an xlog predicate.

    For several outputs, yield a tuple: a span first, then spans or plain values; `outputs` names them.
    `scope` and `context` declare that mentions are at most `scope` characters long, and that those
    starting at `s` depend only on `text[s - context : s + scope + context]`. With `per`, the function
    receives one line, sentence or paragraph at a time. With `batch`, it receives a list of texts.
    Change `version` when something outside `operators/` changes the results.
    """
    locality = _build_locality(scope, context, per)

    def create_extractor(function: Callable[..., Iterable[Any]]) -> Extractor:
        parameters = list(inspect.signature(function).parameters.values())
        name = getattr(function, "__name__", type(function).__name__)
        if not parameters or inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise InputError(
                f'the extractor "{name}" must be a synchronous function whose first parameter is the text.'
            )
        code_fingerprint = compute_code_fingerprint(function)
        return Extractor(
            name=name,
            function=function,
            fingerprint=compute_fingerprint(code_fingerprint, scope, context, per, outputs, batch, version),
            locality=locality,
            outputs=tuple(outputs) if outputs else None,
            batch=batch,
            signature=inspect.Signature(parameters[1:]),
        )

    return create_extractor(function) if function else create_extractor


def _build_locality(scope: int | None, context: int | None, per: str | None) -> Locality | None:
    if per is not None:
        if scope is not None or context is not None:
            raise InputError(
                "@extractor takes either per, or scope and context, "
                f"got per={per!r}, scope={scope!r} and context={context!r}."
            )
        if per not in SEGMENTATIONS:
            raise InputError(
                f'per must be "line", "sentence" or "paragraph", got {per!r}.', key_path=("per",)
            )
        return SEGMENTATIONS[per]
    if scope is None and context is None:
        return None
    context = 0 if context is None else context
    if not (isinstance(scope, int) and isinstance(context, int) and scope > 0 and context >= 0):
        raise InputError(
            "@extractor needs integers scope >= 1 and context >= 0, "
            f"got scope={scope!r} and context={context!r}."
        )
    return BoundedLocality(scope, context)


def normalize_value(value: Any) -> str | float | None:
    """Convert `value` (a NumPy number, for example) to a type that JSON and MessagePack store exactly.

    Raises `ExtractorError` if there is no such type.
    """
    if value is None or type(value) is bool:
        return value
    if isinstance(value, str) and (value.isascii() or not _SURROGATE.search(value)):
        return str(value)
    if isinstance(value, Integral):
        if abs(integer := int(value)) < 2**63:
            return integer
    elif isinstance(value, Real) and isfinite(value):
        return float(value)
    raise ExtractorError(f"it produced {value!a:.60}, which is no span, text or finite number.")


def _parse_mention(item: Any, text_length: int) -> Mention:
    """Convert an `item` that an extractor yielded to a mention. Raises `ExtractorError` if it is invalid."""
    if type(item) is tuple and len(item) == 2:
        start, end = item
        if type(start) is int and type(end) is int and 0 <= start <= end <= text_length:
            return start, end, None
        if type(start) is tuple and type(end) is tuple and len(start) == len(end) == 2:
            # Fast path for the other common case: two spans in text order.
            (start1, end1), (start2, end2) = start, end
            if (
                type(start1) is type(end1) is type(start2) is type(end2) is int
                and 0 <= start1 <= end1 <= start2 <= end2 <= text_length
            ):
                return start1, end2, ((0, end1 - start1), (start2 - start1, end2 - start1))
    if not isinstance(item, _SEQUENCE_TYPES) or not item:
        raise ExtractorError(f"it yielded {item!r:.60}. Yield (start, end), or a tuple of such spans.")
    outputs, start, end = [], text_length + 1, 0
    for output in item if item[0] is None or isinstance(item[0], _SEQUENCE_TYPES) else [item]:
        if isinstance(output, _SEQUENCE_TYPES):
            if output := _parse_span(output, text_length):
                start = output[0] if output[0] < start else start
                end = output[1] if output[1] > end else end
        else:
            output = normalize_value(output)
        outputs.append(output)
    if start > text_length:
        raise ExtractorError(f"it yielded {item!r:.60}, which contains no span (start, end).")
    if len(outputs) == 1:
        return start, end, None
    relative_outputs = [
        (output[0] - start, output[1] - start) if type(output) is tuple else output for output in outputs
    ]
    return start, end, tuple(relative_outputs)


def _parse_span(pair: Sequence[Any], text_length: int) -> tuple[int, int] | None:
    try:
        start, end = map(index, pair)
    except TypeError, ValueError:
        raise ExtractorError(f"it yielded {pair!r:.60} where a span (start, end) is expected.") from None
    if start == end == -1:
        # `match.span(n)` returns this for a group that did not participate in the match.
        return None
    if not 0 <= start <= end <= text_length:
        raise ExtractorError(f"it yielded the span ({start}, {end}) in a text of {text_length} characters.")
    return start, end
