"""Each population's guarantee, and its spending under the three ways of composing it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import reduce
from types import SimpleNamespace

from sqlalchemy import func, or_, select
from sqlmodel import col

from epsiledger.errors import Conflict
from epsiledger.gateway.promises import chance_of_guessing, percent, periods_so_far, promise_of
from epsiledger.gateway.reports.cells import label
from epsiledger.gateway.reports.model import Row
from epsiledger.gateway.reports.sums import Lot, Spending, Sums
from epsiledger.ledger.accounts import Scope, is_or_was, population_account
from epsiledger.ledger.cuts import Cut
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.events import Kind
from epsiledger.ledger.policies import StoredPolicy, stored_version
from epsiledger.ledger.selections import EVERYTHING, Selection
from epsiledger.ledger.spending import Spans, fullest_period
from epsiledger.ledger.tables import Event
from epsiledger.ledger.totals import Total
from epsiledger.mechanisms.composition import Budget, Mode
from epsiledger.mechanisms.costs import Cost
from epsiledger.mechanisms.guessing import gain_after, gain_at_limit, parameters_after
from epsiledger.policy.datasets import Dataset
from epsiledger.policy.models import Limit, Population
from epsiledger.policy.periods import Period


@dataclass(frozen=True)
class Reported:
    """A population, under the last policy version that had it."""

    name: str
    stored: StoredPolicy
    is_retired: bool = False

    @property
    def population(self) -> Population:
        return self.stored.policy.populations[self.name]

    @property
    def datasets(self) -> dict[str, Dataset]:
        listed = self.stored.policy.datasets
        return {name: each for name, each in listed.items() if each.population == self.name}

    @property
    def holders(self) -> list[str]:
        """The parties that keep rows of it."""
        return sorted({each.party for each in self.datasets.values() if each.party})

    @property
    def budget(self) -> Budget:
        return self.population.budget_of(self.population.budget.epsilon)

    @property
    def scope(self) -> Scope:
        return population_account(self.stored.policy, self.stored.lineage, self.name).scope

    def lots_in(self, spending: Spending) -> list[Lot]:
        scope = self.scope
        return [
            lot
            for lot, last in spending.last_entries.items()
            if scope.covers(SimpleNamespace(**lot._asdict(), repeats=False), last)
        ]


def policy_at(ledger: Ledger, version: int) -> StoredPolicy:
    """Whole, since an export's part of it does not say who holds the rows."""
    with ledger.reading() as session:
        if stored := stored_version(session, version):
            return stored
    raise Conflict(f"The ledger lacks policy version {version}.", "Run `epsiledger audit verify`.")


def populations_in(
    ledger: Ledger, stored: StoredPolicy, sums: Sums, selection: Selection
) -> list[Reported]:
    """Those that the selection touches, with any that was charged and has left the policy."""
    found = [Reported(name, stored) for name in stored.policy.populations]
    counted = {lot for each in found for lot in each.lots_in(sums.lifetime)}
    for lot in sorted(sums.lifetime.totals, key=lambda lot: -lot.policy_version):
        if lot not in counted:
            found.append(Reported(lot.population, policy_at(ledger, lot.policy_version), True))
            counted.update(found[-1].lots_in(sums.lifetime))
    if named := [each for each in found if each.name == selection.population]:
        return named
    if selection.population:  # a former name
        return [each for each in found if selection.population in each.scope.formerly]
    if selection.dataset:
        dataset = stored.policy.datasets.get(selection.dataset)
        own = dataset.population if dataset else None
        return [each for each in found if each.name == own or each.lots_in(sums.selected)]
    return found


def _spans(spending: Spending, lots: list[Lot]) -> Spans:
    spans: dict[tuple[date, date], Total] = defaultdict(Total)
    for lot in lots:
        span = lot.first_period or date.min, lot.last_period or date.min
        spans[span] = spans[span].plus(spending.totals[lot])
    return spans


def _entries(spans: Spans) -> int:
    return sum(total.entries for total in spans.values())


def _of_all_periods(reported: Reported, spans: Spans) -> Cost:
    """Someone with rows in every period bears an entry once for each period that it read."""
    period = reported.population.period
    costs = (
        total.cost.times(_periods_between(period, *span) if period else 1)
        for span, total in spans.items()
    )
    return reduce(Cost.plus, costs, Cost())


def _periods_between(period: Period, first: date, last: date) -> int:
    if period == "month":
        return (last.year - first.year) * 12 + last.month - first.month + 1
    return (last - first).days // (7 if period == "week" else 1) + 1


def _loosest_limit(ledger: Ledger, reported: Reported, lots: list[Lot]) -> Limit:
    """Of today's, and those that its people were ever charged under."""
    limits = [reported.population.budget] + [
        policy_at(ledger, version).policy.populations[name].budget
        for name, version in {(lot.population, lot.policy_version) for lot in lots}
    ]
    return Limit(
        epsilon=max(each.epsilon for each in limits), delta=max(each.delta for each in limits)
    )


def count_disclosures(ledger: Ledger, population: Scope, cut: Cut | None = None) -> int:
    """For life, with any that names no population and so might be of this one."""
    named = is_or_was(
        Event.population, population.population, population.formerly, Event.last_entry
    )
    job = func.coalesce(col(Event.detail)["job"].as_string(), Event.hash)
    query = select(func.count(job.distinct())).where(
        col(Event.kind) == Kind.DISCLOSURE.value, or_(named, col(Event.population).is_(None))
    )
    if cut:
        query = query.where(col(Event.sequence) <= cut.events)
    count: int = ledger.fetch(query)[0][0]
    return count


def guarantee_of(ledger: Ledger, cut: Cut, reported: Reported, sums: Sums) -> Row:
    name, population, budget = reported.name, reported.population, reported.budget
    policy, period = reported.stored.policy, population.period
    lots = reported.lots_in(sums.lifetime)
    spans = _spans(sums.lifetime, lots)
    fullest, spent = fullest_period(spans, budget)
    periods = len(periods_so_far(policy, name, ledger.now().date()))
    gain = gain_after(budget, spent)
    limit_gain = max(gain_at_limit(budget), gain)
    whole_gain = gain_after(budget, _of_all_periods(reported, spans))
    whole_limit_gain = max(gain_at_limit(budget, periods or 1), whole_gain)
    disclosures = count_disclosures(ledger, reported.scope, cut)

    guessed = f"one {period} of a person's rows is" if period else "a person is"
    words = (
        f"An attacker who holds every noisy answer, and knows all the other rows, must guess from "
        f"even odds whether {guessed} in the data. Chance is right 50% of the time. After the "
        f"spending so far, the best guess is right at most {chance_of_guessing(gain)} of the time, "
        f"and at the limit, {chance_of_guessing(limit_gain)}."
    )
    if period:
        words += (
            f" For a whole person with rows in every {period}, that is "
            f"{chance_of_guessing(whole_gain)} so far, and {chance_of_guessing(whole_limit_gain)} "
            f"with all {periods:,} {period}s at their limit."
        )
    share = budget.share_taken_by(spent)
    spending = (
        f"{percent(share)} of the budget, which composes to ε = {budget.epsilon_of(spent):.4g}"
    )
    spending += f", in the fullest {period}, that of {fullest}" if period and spans else ""
    cautions = list(_cautions(reported, spent, disclosures, _loosest_limit(ledger, reported, lots)))
    return {
        "population": name,
        "promise": promise_of(population, periods),
        "unit_of_privacy": _unit(reported),
        "parameters": f"ε = {budget.epsilon:g} and δ = {budget.delta:g}, for all users together, "
        f"for {f'each {period}' if period else 'life'}. Composition: {label(budget.mode)}.",
        "trust_model": _trust_model(reported),
        "spending": f"{spending}. Charges: {_entries(spans):,}.",
        "plain_words": words,
        "cautions": " ".join(cautions) or None,
        "datasets": list(reported.datasets),
        "former_names": sorted(reported.scope.formerly.keys() - {name}),
        "unit": population.unit,
        "composition": budget.mode.value,
        "epsilon_limit": budget.epsilon,
        "delta_limit": budget.delta,
        "epsilon_spent": budget.epsilon_of(spent),
        "share": share,
        "gain": gain,
        "gain_at_limit": limit_gain,
        "whole_person_gain": whole_gain,
        "whole_person_gain_at_limit": whole_limit_gain,
        "disclosures": disclosures,
    }


def _trust_model(reported: Reported) -> str:
    central = "Central: the gateway and the source's owner see the rows. Analysts do not."
    if not reported.holders:
        return central
    distributed = (
        f"Distributed: each party ({', '.join(reported.holders)}) keeps its own rows, and the "
        "gateway sees none of them. Each job's terms say who learns what, and who must not collude."
    )
    parties = reported.stored.policy.parties
    if enclaves := sorted(name for name, each in parties.items() if each.enclave):
        distributed += f" An owner may let an enclave ({', '.join(enclaves)}) see its rows."
    is_all_at_parties = all(each.party for each in reported.datasets.values())
    return distributed if is_all_at_parties else f"{central} {distributed}"


def _unit(reported: Reported) -> str:
    period = reported.population.period
    tables = [table for each in reported.datasets.values() for table in each.tables.values()]
    if any(table.person_per_row for table in tables):
        unit = "One row (event level), added or removed. Someone with several rows has less."
    elif period:
        unit = f"One person's rows of one {period}, added or removed. That is less than a person."
    else:
        unit = "One person (user level): all their rows in every table, added or removed."
    if any(table.rows_without_person == "own_person" for table in tables):
        unit += " A row without a person counts as a person of its own."
    return unit


def _cautions(reported: Reported, spent: Cost, disclosures: int, loosest: Limit) -> Iterator[str]:
    if disclosures:
        some = (
            "One exact disclosure is"
            if disclosures == 1
            else f"{disclosures:,} exact disclosures are"
        )
        yield (
            f"{some} outside the guarantee and these figures: whoever saw one may know for certain."
        )
    if loosest != reported.population.budget:
        yield (
            f"Earlier charges were made under a limit of ε = {loosest.epsilon:g} and "
            f"δ = {loosest.delta:g}. Lowering it does not strengthen their guarantee."
        )
    if not reported.budget.admits(spent):
        yield (
            "More was spent than this limit allows, as happens when a limit is lowered or "
            "populations are merged. No more is charged."
        )
    alone = {
        "populations": {reported.name: reported.population},
        "datasets": reported.datasets,
        "parties": reported.stored.policy.parties if reported.holders else {},
    }
    yield from reported.stored.policy.model_copy(update=alone).warnings()
    if reported.is_retired:
        yield "It has left the policy. These are its last settings."


def compositions_of(reported: Reported, sums: Sums, selection: Selection) -> Iterator[Row]:
    """The same history in each mode. With a δ of 0, only basic composition has a figure."""
    own, parts = reported.budget, {"lifetime": sums.lifetime}
    if replace(selection, population=None) != EVERYTHING:
        parts["selected"] = sums.selected
    for charges, spending in parts.items():
        spans = _spans(spending, reported.lots_in(spending))
        _, spent = fullest_period(spans, own)
        for mode in Mode if own.delta else [Mode.BASIC]:
            budget = Budget(own.epsilon, own.delta, mode)
            epsilon, delta = parameters_after(budget, spent)
            yield {
                "population": reported.name,
                "charges": charges,
                "count": _entries(spans),
                "composition": mode.value,
                "standing": "enforced" if mode is own.mode else "comparison_only",
                "epsilon": epsilon,
                "delta": delta,
                "gain": gain_after(budget, spent),
            }


def spenders_of(reported: Reported, sums: Sums) -> Iterator[Row]:
    lots: dict[str | None, list[Lot]] = defaultdict(list)
    for lot in reported.lots_in(sums.selected):
        lots[lot.user].append(lot)
    for user, own in lots.items():
        spans = _spans(sums.selected, own)
        _, spent = fullest_period(spans, reported.budget)
        yield {
            "population": reported.name,
            "user": user,
            "count": _entries(spans),
            "epsilon": reported.budget.epsilon_of(spent),
            "share": reported.budget.share_taken_by(spent),
        }
