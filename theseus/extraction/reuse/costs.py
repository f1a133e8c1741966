"""The cost model: estimates each unit's seconds under a matcher assignment, from recent runs' metrics."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from theseus.extraction.locality import BoundedLocality
from theseus.extraction.patterns import match_whole_text
from theseus.extraction.reuse.matchers import DN, RU, Matcher
from theseus.extraction.reuse.metrics import MatcherTrial, MetricsByUnit, UnitMetrics
from theseus.extraction.xlog.units import Unit

DEFAULT_UNMATCHED_SHARE = 0.1
"""The fraction of the text that a matcher is assumed to leave for extraction, until it is measured."""

_MIN_TRIAL_CHARACTERS = 500
"""A trial that has decayed below this size is ignored, so that its matcher is eventually tried again."""

_OVERHEAD_FACTOR = 1.4
"""Accounts for the small costs of reuse that no metric measures, so that DN wins a near tie."""

# Times on a typical core. They need only be accurate enough to tell cheap units from expensive ones.
_CAPTURE_SECONDS_PER_CHARACTER = 1e-8
_CAPTURE_SECONDS_PER_MENTION = 6e-7
_CAPTURE_SECONDS_PER_REGION = 2e-6
_COPY_SECONDS_PER_REGION = 1e-6
_LOOKUP_SECONDS_PER_WINDOW = 2.5e-5
_LOOKUP_SECONDS_PER_CHARACTER = 2e-7


@dataclass(frozen=True)
class CostModel:
    units: Sequence[Unit]
    metrics: MetricsByUnit
    matchers: Sequence[Matcher]
    scale: float
    """The amount of text in this run, relative to the amount that `metrics` covers."""
    use_cache: bool = True
    matchable_share: float = 1.0
    """The fraction of that text on pages whose previous version was captured."""
    is_optimistic: bool = False
    """Assume at most the default amount of change, so that one fully rewritten snapshot cannot disable
    capture permanently."""

    def estimate_total_seconds(
        self, assignment: Mapping[str, str], units: Iterable[Unit] | None = None
    ) -> float:
        return sum(
            self.estimate_unit_seconds(unit, assignment) for unit in (self.units if units is None else units)
        )

    def estimate_unit_seconds(self, unit: Unit, assignment: Mapping[str, str]) -> float:
        """Sum the paper's four costs for `unit`: copying old mentions, matching, extraction and capture."""
        metrics, matcher_name = self._get_unit_metrics(unit), assignment.get(unit.key, DN)
        if not metrics.characters:
            return 0.0
        if matcher_name == DN:
            return self.scale * self._estimate_extraction_seconds(unit, 1.0)
        if matcher_name == RU:
            names = {RU, *self._iter_source_matchers(unit, assignment)}
            trial = min((self._estimate_trial(unit, name) for name in names), key=_get_unmatched_share)
            match_seconds = 0.0
        else:
            trial = self._estimate_trial(unit, matcher_name)
            match_seconds = trial.match_seconds
        reuse_seconds = metrics.characters * (
            (match_seconds + trial.copy_seconds) / trial.characters + _CAPTURE_SECONDS_PER_CHARACTER
        )
        overhead_seconds = self.matchable_share * reuse_seconds + _estimate_record_seconds(metrics)
        unmatched_share = 1 - self.matchable_share * (1 - _get_unmatched_share(trial))
        extraction_seconds = self._estimate_extraction_seconds(unit, unmatched_share)
        return self.scale * (_OVERHEAD_FACTOR * overhead_seconds + extraction_seconds)

    def estimate_capture_seconds(self, unit: Unit) -> float:
        metrics = self._get_unit_metrics(unit)
        return self.scale * (
            _estimate_record_seconds(metrics) + metrics.characters * _CAPTURE_SECONDS_PER_CHARACTER
        )

    def estimate_characters(self, unit: Unit) -> float:
        """Return the expected input size of `unit`, or 0 if it has not been measured."""
        return self.scale * self._get_unit_metrics(unit).characters

    def is_worth_caching(self, unit: Unit) -> bool:
        """Return whether the extractor of `unit` costs more than a segment cache lookup."""
        extractor, metrics = unit.blackbox.extractor, self._get_unit_metrics(unit)
        if not self.use_cache or (extractor and extractor.function is match_whole_text):
            return False
        if extractor and extractor.execution_mode != "anywhere":
            return True
        if not metrics.window_count:
            return not (extractor and extractor.is_locality_derived)
        lookup_seconds = (
            metrics.window_count * _LOOKUP_SECONDS_PER_WINDOW
            + metrics.extracted_characters * _LOOKUP_SECONDS_PER_CHARACTER
        )
        return metrics.extract_seconds > lookup_seconds

    def _get_unit_metrics(self, unit: Unit) -> UnitMetrics:
        return self.metrics.get(unit.key) or UnitMetrics()

    def _estimate_extraction_seconds(self, unit: Unit, unmatched_share: float) -> float:
        metrics, extractor = self._get_unit_metrics(unit), unit.blackbox.extractor
        unmatched_characters = extracted_characters = metrics.characters * unmatched_share
        if self.is_worth_caching(unit) and not (
            extractor and isinstance(extractor.locality, BoundedLocality)
        ):
            # Of the unmatched segments, only new ones miss the cache.
            extracted_characters = min(unmatched_characters, metrics.extracted_characters)
        window_rate = _divide_or_zero(metrics.window_seconds, metrics.unmatched_characters)
        extraction_rate = _divide_or_zero(metrics.extract_seconds, metrics.extracted_characters)
        return unmatched_characters * window_rate + extracted_characters * extraction_rate

    def _estimate_trial(self, unit: Unit, matcher_name: str) -> MatcherTrial:
        """Return the measured trial of `matcher_name` on `unit`, or else an estimate for one character."""
        metrics, extractor = self._get_unit_metrics(unit), unit.blackbox.extractor
        # A changed page is never an identical region, which is all that RU alone or an extractor
        # without a locality can reuse.
        if unit.reads_page and (matcher_name == RU or (extractor and extractor.locality is None)):
            return MatcherTrial(characters=1, unmatched_characters=1)
        trials = {
            name: trial for name, trial in metrics.trials.items() if trial.characters > _MIN_TRIAL_CHARACTERS
        }
        default_share = DEFAULT_UNMATCHED_SHARE * (2 if matcher_name == RU else 1)
        if trial := trials.get(matcher_name):
            if not self.is_optimistic:
                return trial
            return replace(
                trial, unmatched_characters=min(trial.unmatched_characters, default_share * trial.characters)
            )
        unmatched_share = min(map(_get_unmatched_share, trials.values()), default=default_share)
        match_rates = (
            matcher.seconds_per_character for matcher in self.matchers if matcher.name == matcher_name
        )
        return MatcherTrial(
            characters=1,
            unmatched_characters=min(unmatched_share, default_share)
            if self.is_optimistic
            else unmatched_share,
            match_seconds=next(match_rates, 0),
            copy_seconds=_COPY_SECONDS_PER_REGION * metrics.region_count / metrics.characters,
        )

    def _iter_source_matchers(self, unit: Unit, assignment: Mapping[str, str]) -> Iterator[str]:
        """Yield the names of the matchers whose matches cover the regions of `unit` before it runs."""
        for source in {*list_ancestors(unit), *(other for other in self.units if other.reads_page)}:
            if (name := assignment.get(source.key, DN)) not in (DN, RU):
                yield name


def list_ancestors(unit: Unit) -> list[Unit]:
    """Return the units whose mentions contain the input regions of `unit`, directly or transitively."""
    ancestors = list(unit.parents)
    for ancestor in ancestors:
        ancestors += [parent for parent in ancestor.parents if parent not in ancestors]
    return ancestors


def _get_unmatched_share(trial: MatcherTrial) -> float:
    return trial.unmatched_characters / trial.characters


def _estimate_record_seconds(metrics: UnitMetrics) -> float:
    return (
        metrics.mention_count * _CAPTURE_SECONDS_PER_MENTION
        + metrics.region_count * _CAPTURE_SECONDS_PER_REGION
    )


def _divide_or_zero(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else 0.0
