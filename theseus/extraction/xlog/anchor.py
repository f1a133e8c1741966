"""Finds a program's anchor: the single IE unit from whose mentions all result rows derive."""

from collections.abc import Mapping

from theseus.extraction.predicates import Predicate
from theseus.extraction.xlog.placement import Placement
from theseus.extraction.xlog.provenance import PAGE, OriginAnalysis
from theseus.extraction.xlog.rules import Goal, Rule
from theseus.extraction.xlog.units import Unit


def find_anchor(placement: Placement, result: str, units: Mapping[Goal, Unit]) -> Unit | None:
    """Return the only unit that reads the page, if each row derives from one of its mentions, or None."""
    page_units = {unit for unit in units.values() if unit.origins & PAGE}
    if placement.across_pages or len(page_units) != 1 or len(set(units.values())) == 1:
        return None
    [anchor] = page_units
    if not anchor.reads_page or anchor.blackbox.parameters:
        return None
    flow = OriginAnalysis([*placement.fixed, *placement.per_page])
    derived_relations = {rule.relation for rule in placement.per_page}

    def depends_only_on_anchor(rule: Rule) -> bool:
        sources = [
            goal for goal in rule.body if goal.callee in derived_relations or units.get(goal) is anchor
        ]
        page_variables = {
            variable for variable, origins in flow.infer_variable_origins(rule).items() if origins & PAGE
        }
        calls = [goal for goal in rule.body if goal not in sources and not isinstance(goal.callee, str)]
        # A user-defined predicate may read offsets or the text around a span.
        reads_outside_mention = any(
            goal.variables & page_variables
            or (isinstance(goal.callee, Predicate) and not goal.callee.is_builtin)
            for goal in calls
        )
        return len(sources) == 1 and not sources[0].negated and not reads_outside_mention

    return (
        anchor
        if result in derived_relations and all(map(depends_only_on_anchor, placement.per_page))
        else None
    )
