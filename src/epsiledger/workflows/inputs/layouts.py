"""The counts and sums that each party's SQL comes to, and the check that they line up."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, Decimal
from typing import Any

from epsiledger.analytics_backends.algebra.expressions import Call, Expr, Type, args_of, real
from epsiledger.analytics_backends.algebra.relations import Relation, Released
from epsiledger.analytics_backends.dialects.duckdb import DUCKDB
from epsiledger.analytics_backends.dialects.writer import Writer
from epsiledger.analytics_backends.planner.plan import Plan, plan_query
from epsiledger.analytics_backends.planner.plan import Setting as PlanSetting
from epsiledger.analytics_backends.releases.measures import Kind, Measure
from epsiledger.analytics_backends.releases.pieces import storable
from epsiledger.analytics_backends.releases.release import Release
from epsiledger.errors import JobFailed, QueryRefused, TooLarge
from epsiledger.workflows.parties.held import Held
from epsiledger.workflows.settings import Setting

MOST_VALUES = 250_000  # groups, times counts and sums


def shared_layout(sql: Mapping[str, str], setting: Setting, is_exact: bool) -> Plan:
    """The plan that every party's sums are laid out by. It rests on the policy alone."""
    plans = {party: _declared_plan(party, each, setting) for party, each in sql.items()}
    for plan in plans.values():
        _refuse_what_does_not_add(plan, overlaps=setting.overlap(sql) > 1)
    (first, layout), *others = plans.items()
    for party, plan in others:
        if difference := _difference(layout, plan):
            raise QueryRefused(
                f"The SQL of `{first}` and of `{party}` do not line up: they differ in "
                f"{difference}.",
                "Select the same aggregates in the same order. CAST, LEAST, GREATEST and CASE can "
                "give columns the same types, bounds and keys.",
            )
    if values_in(layout) > MOST_VALUES:
        raise TooLarge(
            f"The SQL makes over {MOST_VALUES:,} counts and sums.", "Group it more coarsely."
        )
    releases = []
    for alike in zip(*(plan.releases for plan in plans.values()), strict=True):
        measures = [_in_decimals(each) if is_exact else each for each in alike[0].measures]
        releases.append(_with(alike[0], measures, max(each.rows_a_person for each in alike)))
    notes = dict.fromkeys(note for plan in plans.values() for note in plan.notes)
    return replace(layout, releases=tuple(releases), notes=tuple(notes))


def own_plan(layout: Plan, sql: str, data: Held) -> Plan:
    """The plan on the party's source, in the layout's units. A source's types can say more than
    the policy does, such as that a numeric column has no decimals."""
    plan = plan_query(sql, PlanSetting(data.catalog), data.now)
    for outline in (_groups, _ties):
        if list(map(outline, plan.releases)) != list(map(outline, layout.releases)):
            raise JobFailed(
                "The SQL has other groups or sums on a party's source than by the policy alone.",
                "CAST its columns, or declare them in the policy as the source has them.",
            )
    releases = []
    for own, shared in zip(plan.releases, layout.releases, strict=True):
        pairs = zip(own.measures, shared.measures, strict=True)
        measures = [replace(to, value=_value_in(mine, to.unit)) for mine, to in pairs]
        releases.append(_with(own, measures, shared.rows_a_person))
    return replace(plan, releases=tuple(releases))


def values_in(plan: Plan) -> int:
    return sum(each.keys.public_cells * len(each.measures) for each in plan.releases)


def power_of_ten_from(least: float) -> Decimal:
    return Decimal(10) ** Decimal(repr(least)).log10().to_integral_value(ROUND_CEILING)


def _declared_plan(party: str, sql: str, setting: Setting) -> Plan:
    try:
        return setting.aggregate_plan(party, sql)
    except QueryRefused as refusal:
        raise QueryRefused(f"At `{party}`: {refusal.cause}", refusal.way_out) from None


def _refuse_what_does_not_add(plan: Plan, overlaps: bool) -> None:
    if not plan.releases:
        raise QueryRefused("The SQL counts and sums no private rows.", "Use COUNT, SUM or AVG.")
    for release in plan.releases:
        if release.keys.private:
            raise QueryRefused(
                f"The values of `{release.keys.private[0].label}` are not public, so the parties' "
                "groups cannot be lined up.",
                "Group by columns whose `values` the policy lists, or by buckets of bounded ones.",
            )
        if release.stages or not release.keys.is_sized:
            raise QueryRefused(
                "The SQL reads rows with the result of another aggregate across people.",
                "Run that aggregate as a job first, and write its result into this one.",
            )
        for measure in release.measures:
            if measure.kind in (Kind.QUANTILE, Kind.DISTINCT):
                raise QueryRefused(
                    f"`{measure.label}` does not add up across parties, as no quantile, MIN, MAX "
                    "or count of distinct values does.",
                    "Use COUNT, SUM, AVG or a variance. A histogram can show the quantiles.",
                )
            if measure.kind is Kind.PEOPLE and overlaps:
                raise QueryRefused(
                    f"`{measure.label}` would count a person once at each party that has them.",
                    "Count rows. If nobody is in two of these datasets, the policy can list them "
                    "as `disjoint` in their population.",
                )


def _difference(one: Plan, other: Plan) -> str | None:
    for what, outline in (
        ("their groups", _groups),
        ("their aggregates", _ties),
        ("the types or bounds of what they sum", _ranges),
    ):
        if list(map(outline, one.releases)) != list(map(outline, other.releases)):
            return what
    return None if _finishing(one) == _finishing(other) else "how the answer follows from the sums"


def _groups(release: Release) -> Any:
    return [storable(each.known_rows or ()) for each in release.keys.public]


def _ties(release: Release) -> Any:
    return [[(release.measures.index(m), m.kind, m.is_count) for m in t] for t in release.tied]


def _ranges(release: Release) -> Any:
    return [(each.unit, each.largest, each.signs) for each in release.measures]


class _FinishWriter(Writer):
    """It numbers columns as it meets them, so their names make no difference."""

    def relation(self, relation: Relation) -> str:
        if isinstance(relation, Released):
            return f"{relation.number}({', '.join(map(self.name, relation.names))})"
        return super().relation(relation)


def _finishing(plan: Plan) -> str:
    return _FinishWriter(DUCKDB).select(plan.finish.relation, plan.wanted, plan.finish.order)


def _in_decimals(measure: Measure) -> Measure:
    """In a unit of which decimal values are whole multiples, so that their sums are exact."""
    unit = float(power_of_ten_from(measure.unit))
    if unit > 1 and _is_of_whole_numbers(measure):
        raise QueryRefused(
            f"With bounds so wide, the whole numbers in `{measure.label}` would be rounded to a "
            f"multiple of {unit:g}.",
            "Narrow them with LEAST and GREATEST.",
        )
    return replace(measure, value=_value_in(measure, unit), unit=unit)


def _is_of_whole_numbers(measure: Measure) -> bool:
    amount = _amount(measure)
    while inside := args_of(amount, "sub", "as"):  # centred, and made a real
        amount = inside[0]
    return amount.scale == 0 or bool(args_of(amount, "to_real"))


def _amount(measure: Measure) -> Expr:
    """What a measure that is not in units of 1 sums."""
    (product,) = args_of(measure.value, "to_units")
    amount, _ = args_of(product, "mul")
    return amount


def _value_in(measure: Measure, unit: float) -> Expr:
    if unit == measure.unit:
        return measure.value
    product = Call("mul", (_amount(measure), real(1 / unit)), Type.REAL)
    return Call("to_units", (product,), Type.INTEGER)


def _with(release: Release, measures: Sequence[Measure], rows_a_person: int) -> Release:
    new = dict(zip(release.measures, measures, strict=True))
    return replace(
        release,
        noisy={new[measure]: noisy for measure, noisy in release.noisy.items()},
        tied=tuple(tuple(new[measure] for measure in tied) for tied in release.tied),
        rows_a_person=rows_a_person,
    )
