"""The cost model and the search, on fixed metrics so that the results do not depend on timing."""

from itertools import product
from random import Random

from msgspec.structs import replace

from tests.extraction.test_theorem import EXTRACTORS
from theseus.extraction import MATCHERS, parse_program
from theseus.extraction.reuse.costs import CostModel
from theseus.extraction.reuse.metrics import MatcherTrial, UnitMetrics
from theseus.extraction.reuse.optimizer import (
    add_matcher_trials,
    build_chains,
    optimize_plan,
    search_assignment,
)
from theseus.extraction.reuse.statistics import CostStatistics

SIZE = 1e7
PROGRAM = "r(c, e) :- docs(d), wide(d, a), narrow(a, b), point(b, c), narrow(d, e), near(c, e, 9)."
UNITS = parse_program(PROGRAM, EXTRACTORS).units


def make_metrics(seconds_per_character, *, size=SIZE, ud_share=0.1, st_share=0.08, ru_share=0.5):
    """Return unit metrics. Each `_share` is the fraction of `size` that a matcher leaves unmatched."""
    trials = {
        "UD": MatcherTrial(size, ud_share * size, 1e-8 * size, 2e-9 * size),
        "ST": MatcherTrial(size, st_share * size, 2e-7 * size, 2e-9 * size),
        "RU": MatcherTrial(size, ru_share * size, 0, 2e-9 * size),
    }
    return UnitMetrics(
        size,
        unmatched_characters=size,
        extracted_characters=size,
        window_count=100,
        extract_seconds=seconds_per_character * size,
        trials=trials,
    )


def make_cost_model(*metrics):
    return CostModel(
        UNITS,
        {unit.key: unit_metrics for unit, unit_metrics in zip(UNITS, metrics, strict=True)},
        MATCHERS,
        1.0,
    )


def list_matcher_names(assignment):
    return [assignment[unit.key] for unit in UNITS]


def test_units_are_grouped_into_chains():
    assert [[unit.blackbox.name for unit in chain] for chain in build_chains(UNITS)] == [
        ["wide", "narrow", "point"],
        ["narrow"],
    ]


def test_cheap_units_neither_match_nor_capture_nor_sample():
    model = make_cost_model(*[make_metrics(2e-9)] * 4)
    plan = optimize_plan(model)
    assert (list_matcher_names(plan.assignment), plan.captured_units, plan.cached_units) == (
        ["DN"] * 4,
        set(),
        set(),
    )
    assert not any("ST" in trials for trials in add_matcher_trials(model, plan).trials.values())


def test_one_matcher_serves_its_chain_and_the_next():
    assert list_matcher_names(search_assignment(make_cost_model(*[make_metrics(1e-6, ru_share=1)] * 4))) == [
        "UD",
        "RU",
        "RU",
        "RU",
    ]


def test_very_expensive_unit_gets_the_suffix_array_matcher():
    metrics = (
        make_metrics(2e-9, ru_share=1),
        make_metrics(1e-4),
        make_metrics(1e-6),
        make_metrics(2e-9, ru_share=1),
    )
    assert list_matcher_names(search_assignment(make_cost_model(*metrics)))[1:3] == ["ST", "RU"]


def test_fully_rewritten_snapshot_does_not_disable_capture():
    plan = optimize_plan(make_cost_model(*[make_metrics(1e-6, ud_share=1, st_share=1, ru_share=1)] * 4))
    assert list_matcher_names(plan.assignment) == ["DN"] * 4 and len(plan.captured_units) == 4


def test_cheap_program_skips_speculative_capture_until_trials_decay():
    metrics = [make_metrics(1e-7, ud_share=1, st_share=1, ru_share=1) for _ in UNITS]
    for unit_metrics in metrics:
        unit_metrics.mention_count = SIZE / 100
    model = make_cost_model(*metrics)
    assert not optimize_plan(model).captured_units
    statistics = CostStatistics(model.metrics, SIZE)
    metrics_without_trials = {
        key: replace(unit_metrics, trials={}) for key, unit_metrics in model.metrics.items()
    }
    for _ in range(20):
        statistics = statistics.merge_run(metrics_without_trials, SIZE, 1)
    assert optimize_plan(make_cost_model(*statistics.metrics.values())).captured_units


def test_search_is_within_ten_percent_of_the_best_of_256_plans():
    random = Random(0)
    for _ in range(40):
        metrics = []
        for unit in UNITS:
            ud_share = random.uniform(0.02, 0.6)
            size, ru_share = (
                (SIZE, 1) if unit.reads_page else (SIZE * random.random(), random.uniform(ud_share, 1))
            )
            seconds_per_character, st_share = 10 ** random.uniform(-9, -5), ud_share * random.uniform(0.5, 1)
            metrics.append(
                make_metrics(
                    seconds_per_character, size=size, ud_share=ud_share, st_share=st_share, ru_share=ru_share
                )
            )
        model, keys = make_cost_model(*metrics), [unit.key for unit in UNITS]
        plans = (dict(zip(keys, plan, strict=True)) for plan in product(["DN", "UD", "ST", "RU"], repeat=4))
        assert model.estimate_total_seconds(search_assignment(model)) <= 1.1 * min(
            map(model.estimate_total_seconds, plans)
        )


def test_expensive_extractor_gets_a_matcher_by_measurement(run):
    text = "".join(f"this is line number {number}\n" for number in range(800))
    program = "r(x) :- docs(d), narrow(d, x)."
    run(program, text, *EXTRACTORS)
    [unit] = run(program, text.replace("number 400", "400"), *EXTRACTORS).report.units
    assert unit.matcher in ("UD", "ST") and unit.reused > 0.9 and unit.estimated_seconds > 0
