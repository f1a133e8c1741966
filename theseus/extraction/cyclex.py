"""The `whole` reuse mode (Cyclex), which treats the entire program as one blackbox."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from theseus.extraction.extractors import Extractor
from theseus.extraction.locality import SEGMENTATIONS
from theseus.extraction.program import Program
from theseus.extraction.reuse.blackboxes import BlackboxRunner
from theseus.extraction.reuse.engine import EvaluationTask, ReuseEngine
from theseus.extraction.reuse.plan import ReusePlan
from theseus.extraction.spans import Span, TextDocument
from theseus.extraction.xlog.program_locality import HULL, merge_into_blackbox
from theseus.extraction.xlog.provenance import PAGE
from theseus.extraction.xlog.rules import DOCS, Blackbox, Goal, Rule
from theseus.extraction.xlog.syntax import Variable
from theseus.extraction.xlog.units import Unit


def merge_into_single_blackbox(program: Program) -> Program | None:
    """Return an equivalent program with one IE unit, or None if `program` has no bounded scope."""
    if len(program.units) == 1:
        return program
    is_document_column = [origins == PAGE for origins in program.origins.values()]
    merged = merge_into_blackbox(program.rules)
    has_mixed_column = any(origins > PAGE for origins in program.origins.values())
    if merged is None or sum(is_document_column) > 1 or has_mixed_column:
        return None
    rules, locality = merged
    inner_program = replace(program, rules=rules)
    if inner_program.placement.exports or not all(map(_is_mergeable, inner_program.units)):
        return None
    extractor = Extractor(
        name=program.result_relation,
        function=partial(_evaluate_rows, inner_program, is_document_column),
        fingerprint=program.fingerprint,
        locality=locality,
    )
    head = tuple(map(Variable, program.columns))
    page = head[is_document_column.index(True)] if any(is_document_column) else Variable("#page")
    outputs = (Variable(HULL), *(variable for variable in head if variable != page))
    location = program.rules[-1].location
    blackbox = Blackbox(extractor.name, extractor, {})
    body = Goal(DOCS, (), (page,)), Goal(blackbox, (page,), outputs, location=location)
    return replace(program, rules=[Rule(program.result_relation, head, body, location)])


def _is_mergeable(unit: Unit) -> bool:
    """Return whether `unit` can run inside a blackbox, which has no budget and no paragraph structure."""
    extractor = unit.blackbox.extractor
    return bool(
        extractor
        and extractor.execution_mode == "anywhere"
        and extractor.locality != SEGMENTATIONS["paragraph"]
    )


def _evaluate_rows(program: Program, is_document_column: list[bool], text: str) -> Iterator[tuple[Any, ...]]:
    """Yield each result row for `text` as a mention: its hull, then all columns but the document."""
    evaluation, tables = program.start_evaluation(TextDocument("the same page", text))
    ReuseEngine(program.units, ReusePlan(), BlackboxRunner()).run_tasks([EvaluationTask(evaluation)])
    for hull, *values in tables[program.result_relation].rows:
        columns = zip(values, is_document_column, strict=True)
        outputs = [hull, *(value for value, is_document in columns if not is_document)]
        yield tuple((value.start, value.end) if isinstance(value, Span) else value for value in outputs)
