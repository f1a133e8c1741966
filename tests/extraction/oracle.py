"""A naive reference evaluator for xlog, without units, indexes, per-page evaluation or reuse."""

import json
import tempfile
from pathlib import Path

from theseus.extraction import extract, functions, parse_program
from theseus.extraction.locality import SegmentLocality
from theseus.extraction.spans import DocumentSpan, Span, TextDocument, to_plain_value, to_result_value
from theseus.extraction.xlog.rules import Blackbox, build_dependency_graph
from theseus.extraction.xlog.syntax import Constant


def compute_naive_rows(program, pages):
    """Return the result of `program` on `pages` (texts by name), in the form of `normalize_rows`."""
    relations = {rule.relation: set() for rule in program.rules}
    relations["docs"] = {
        (DocumentSpan(TextDocument(name, text), 0, len(text)),) for name, text in pages.items()
    }
    dependencies, extraction_cache = build_dependency_graph(program.rules), {}

    def get_stratum(rule):
        return len(dependencies[rule.relation] | {rule.relation})

    for stratum in sorted(set(map(get_stratum, program.rules))):
        row_count = None
        while row_count != (row_count := sum(map(len, relations.values()))):
            for rule in (rule for rule in program.rules if get_stratum(rule) == stratum):
                bindings = list(_solve_goals(list(rule.body), {}, relations, extraction_cache))
                relations[rule.relation] |= {
                    tuple(_resolve_term(term, binding) for term in rule.head) for binding in bindings
                }
            if not any(rule.relation in dependencies[rule.relation] for rule in program.rules):
                break
    return normalize_rows(
        dict(zip(program.columns, map(to_result_value, row), strict=True))
        for row in relations[program.result_relation]
    )


def normalize_rows(rows):
    return sorted(json.dumps(row) for row in rows)


def get_row_texts(row):
    """Return the values of a result `row` as a tuple, with each span replaced by its text."""
    return tuple(value["text"] if isinstance(value, dict) else value for value in row.values())


def _resolve_term(term, binding):
    return term.value if isinstance(term, Constant) else binding[term]


def _solve_goals(goals, binding, relations, extraction_cache):
    if not goals:
        yield binding
        return
    goal = next(goal for goal in goals if goal.required_variables <= binding.keys())
    inputs = [_resolve_term(term, binding) for term in goal.inputs]
    rows = _evaluate_goal(goal, inputs, relations, extraction_cache)
    matches = [match for row in rows if (match := _unify_terms(goal.outputs, row, binding)) is not None]
    remaining_goals = [other for other in goals if other is not goal]
    for extended_binding in ([] if matches else [binding]) if goal.negated else matches:
        yield from _solve_goals(remaining_goals, extended_binding, relations, extraction_cache)


def _unify_terms(terms, row, binding):
    extended_binding = dict(binding)
    for term, value in zip(terms, row, strict=False):
        if isinstance(term, Constant):
            if not functions.EQUAL(value, term.value):
                return None
        elif term not in extended_binding:
            extended_binding[term] = value
        elif value is None or extended_binding[term] != value:
            return None
    return extended_binding


def _evaluate_goal(goal, inputs, relations, extraction_cache):
    if isinstance(goal.callee, str):
        return relations[goal.callee]
    if None in inputs and goal.callee is not functions.IS_NULL:
        return []
    if isinstance(goal.callee, Blackbox):
        if (key := (goal.callee, *inputs)) not in extraction_cache:
            extractor = goal.callee.bind_parameters([to_plain_value(value) for value in inputs[1:]])
            extraction_cache[key] = list(_extract_rows(extractor, inputs[0]))
        return extraction_cache[key]
    result = goal.callee(*inputs)
    if goal.callee.is_generator:
        return [item if isinstance(item, tuple) else (item,) for item in result]
    return [(result,)] * (result is not None) if goal.outputs else [()] * bool(result)


def _extract_rows(extractor, region):
    text, locality = region.text, extractor.locality
    windows = [(0, len(text))]
    if isinstance(locality, SegmentLocality):
        windows = [match.span() for match in locality.segment_pattern.finditer(text)]
    for start, end in windows:
        items = next(iter(extractor([text[start:end]]))) if extractor.batch else extractor(text[start:end])
        offset = region.start + start
        for item in items:
            yield tuple(
                Span(region.page, offset + output[0], offset + output[1])
                if isinstance(output, tuple) and output != (-1, -1)
                else (None if output == (-1, -1) else output)
                for output in ([item] if isinstance(item[0], int) else item)
            )


def write_pages(directory, pages):
    """Make `directory` contain exactly `pages` (texts by relative path), and return it."""
    directory.mkdir(parents=True, exist_ok=True)
    for file in directory.rglob("*"):
        if file.is_file() and file.relative_to(directory).as_posix() not in pages:
            file.unlink()
    for name, text in pages.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text.encode())
    return directory


def assert_reuse_is_exact(
    source, versions, extractors=(), option_sets=({"assign": "UD"}, {"assign": "ST"}, {})
):
    """Assert that `extract` with each of `option_sets` gives the naive rows on each of `versions`.

    A version is one text, or texts by name. Returns each option set's report for the last version.
    """
    snapshots = [version if isinstance(version, dict) else {"page.txt": version} for version in versions]
    with tempfile.TemporaryDirectory() as temporary_directory:
        roots = [Path(temporary_directory, str(index)) for index in range(len(option_sets))]
        programs = [parse_program(source, extractors, root=root) for root in roots]
        for index, pages in enumerate(snapshots):
            directory = write_pages(Path(temporary_directory, "pages"), pages)
            expected, reports = compute_naive_rows(programs[0], pages), []
            for program, options in zip(programs, option_sets, strict=True):
                program.root.mkdir(exist_ok=True)
                if isinstance(options.get("assign"), str):
                    options = options | {"assign": [options["assign"]] * len(program.units)}
                result = extract(program, directory, workers=1, **options)
                assert normalize_rows(result) == expected, (options, snapshots[max(0, index - 1) : index + 1])
                assert not result.report.notes, result.report.notes
                reports.append(result.report)
    return reports
