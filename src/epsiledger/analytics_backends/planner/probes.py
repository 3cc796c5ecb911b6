"""Find the aggregate, if any, that a BI tool is only probing the policy with.

Listed keys for a filter, or bounds for a slider, are fine to show with a note. They must not feed
a larger query, whose answer would be wrong in a way that no note could explain.
"""

from epsiledger.analytics_backends.algebra.expressions import columns_in
from epsiledger.analytics_backends.algebra.relations import (
    Aggregate,
    Extend,
    Filter,
    Limit,
    Relation,
)


def probes_in(relation: Relation) -> list[Relation]:
    """The aggregates whose rows are shown as they are, or only thinned out or respelled."""
    if isinstance(relation, Aggregate):
        return [relation, *([] if relation.reductions else probes_in(relation.input))]
    if not isinstance(relation, Filter | Limit | Extend):
        return []
    found = probes_in(relation.input)
    reduced = {
        column for each in found if isinstance(each, Aggregate) for column in each.reductions
    }
    combines = any(len(columns_in(expr) & reduced) > 1 for expr in relation.expressions)
    return [] if combines else found
