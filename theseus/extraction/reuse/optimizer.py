"""Choosing a matcher for each unit: the Delex paper's Algorithm 1, followed by a local search."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from theseus.extraction.reuse.costs import CostModel
from theseus.extraction.reuse.matchers import DN, RU
from theseus.extraction.reuse.plan import ReusePlan
from theseus.extraction.xlog.units import Unit

MatcherAssignment = dict[str, str]
"""A matcher name for each unit key."""

_MAX_SPECULATIVE_CAPTURE_SHARE = 0.1
"""The fraction of a run's time that may go to capturing units for which only a later run could gain."""


def optimize_plan(model: CostModel) -> ReusePlan:
    """Return the cheapest plan found under `model`. Units without metrics are always captured."""
    assignment = search_assignment(model)
    captured_keys = _get_matched_keys(assignment)
    speculative_keys = (
        _get_matched_keys(search_assignment(replace(model, is_optimistic=True))) - captured_keys
    )
    speculative_seconds = sum(
        model.estimate_capture_seconds(unit) for unit in model.units if unit.key in speculative_keys
    )
    if speculative_seconds <= _MAX_SPECULATIVE_CAPTURE_SHARE * model.estimate_total_seconds(assignment):
        captured_keys |= speculative_keys
    captured_keys |= {unit.key for unit in model.units if not model.estimate_characters(unit)}
    return ReusePlan(
        assignment=assignment,
        captured_units=frozenset(captured_keys),
        cached_units=frozenset(unit.key for unit in model.units if model.is_worth_caching(unit)),
        matchers=tuple(model.matchers),
    )


def add_matcher_trials(model: CostModel, plan: ReusePlan) -> ReusePlan:
    """Return `plan` for the sample pages, with a trial of each matcher that could save more than it costs."""
    plan_seconds = model.estimate_total_seconds(plan.assignment)
    trials = {}
    for unit in model.units:
        trials[unit.key] = tuple(
            matcher.name
            for matcher in model.matchers
            if matcher.name == plan.get_matcher_name(unit.key)
            or matcher.seconds_per_character * model.estimate_characters(unit) < plan_seconds / 2
        ) + (() if unit.reads_page else (RU,))
    return replace(plan, trials=trials)


def build_chains(units: Sequence[Unit]) -> list[list[Unit]]:
    """Partition `units` into chains, in which each unit reads the mentions of the previous one."""
    chains: list[list[Unit]] = []
    for unit in units:
        if chain := next((chain for chain in chains if chain[-1] in unit.parents), None):
            chain.append(unit)
        else:
            chains.append([unit])
    return chains


def search_assignment(model: CostModel) -> MatcherAssignment:
    """Assign matchers greedily to one chain at a time, starting with the most expensive chain."""
    assignment: MatcherAssignment = {}
    assigned_units: list[Unit] = []
    for chain in sorted(
        build_chains(model.units), key=lambda chain: -model.estimate_total_seconds({}, chain)
    ):
        assigned_units += chain
        candidates = [
            assignment | chain_assignment for chain_assignment in _iter_chain_assignments(chain, model)
        ]
        assignment = min(
            candidates, key=lambda candidate: model.estimate_total_seconds(candidate, assigned_units)
        )
    return _improve_assignment(assignment, model)


def _get_matched_keys(assignment: MatcherAssignment) -> set[str]:
    return {key for key, name in assignment.items() if name != DN}


def _iter_chain_assignments(chain: Sequence[Unit], model: CostModel) -> Iterator[MatcherAssignment]:
    keys = [unit.key for unit in chain]
    yield dict.fromkeys(keys, DN)
    # Reuse across chains: every unit recycles the matches that an earlier chain found on the page.
    yield dict.fromkeys(keys, RU)
    for index, key in enumerate(keys):
        for matcher in model.matchers:
            yield dict.fromkeys(keys[:index], DN) | {key: matcher.name} | dict.fromkeys(keys[index + 1 :], RU)


def _improve_assignment(assignment: MatcherAssignment, model: CostModel) -> MatcherAssignment:
    """Change one unit's matcher at a time where that lowers the cost.

    Algorithm 1 assumes that RU is free, but a cheap unit may be faster with DN, and an expensive one
    with its own matcher.
    """
    names = [DN, RU, *(matcher.name for matcher in model.matchers)]
    for unit in model.units:
        candidates = [assignment, *(assignment | {unit.key: name} for name in names)]
        assignment = min(candidates, key=model.estimate_total_seconds)
    return assignment
