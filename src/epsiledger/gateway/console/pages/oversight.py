"""How the budgets stand, who spent them, and the audit report."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal, cast, get_args

from fastapi import Response

from epsiledger.errors import NotFound, Problem, QueryRefused
from epsiledger.gateway.console.burn_downs import burn_down_chart
from epsiledger.gateway.console.charts import Lines
from epsiledger.gateway.console.pages.logs import selection_of
from epsiledger.gateway.console.routing import new_router
from epsiledger.gateway.console.visits import Overseer, Visit
from epsiledger.gateway.promises import chance_of_guessing, periods_so_far, promise_after
from epsiledger.gateway.reports.formats import Format
from epsiledger.gateway.reports.populations import count_disclosures
from epsiledger.gateway.routes.audit import export_response, report_response
from epsiledger.ledger.accounts import Account
from epsiledger.ledger.spending import (
    RECENT_DAYS,
    BurnDown,
    UserSpending,
    burn_down,
    every_account,
    spending_by_user,
)
from epsiledger.mechanisms.guessing import gain_after, gain_at_limit

_SOON_DAYS = 30
_DAYS_DRAWN = 90

router = new_router()


@dataclass(frozen=True)
class Outlook:
    """An account, and where its spending leads."""

    burn: BurnDown
    dataset: str | None  # whose default price it is counted in
    queries_left: int | None

    @property
    def account(self) -> Account:
        return self.burn.standing.account

    @property
    def days_left(self) -> int | None:
        end = self.burn.runs_out_on
        return (end - self.burn.days[-1].day).days if end else None

    @property
    def state(self) -> Literal["spent", "soon", "fine"]:
        if self.queries_left == 0 or self.burn.share >= 1:
            return "spent"
        return "soon" if self.days_left is not None and self.days_left <= _SOON_DAYS else "fine"

    @property
    def chart(self) -> Lines:
        return burn_down_chart(self.burn)

    @property
    def chances(self) -> tuple[str, str]:
        """That the best guess at whether someone is in the data is right: now, and at the limit."""
        now = gain_after(self.account.budget, self.burn.standing.spent)
        at_limit = max(gain_at_limit(self.account.budget), now)
        return chance_of_guessing(now), chance_of_guessing(at_limit)


def _outlook(visit: Visit, account: Account, days: int = _DAYS_DRAWN) -> Outlook:
    """Queries are counted at the highest default price of its datasets. A party's takes none."""
    scope = account.scope
    prices = {
        name: each.query.epsilon
        for name, each in visit.policy.datasets.items()
        if (name == scope.dataset or each.population == scope.population) and not each.party
    }
    dataset = max(prices, key=prices.__getitem__, default=None)
    burn = burn_down(visit.gateway.ledger, account, days)
    left = burn.standing.room_for(visit.caller.default_price(dataset).cost) if dataset else None
    return Outlook(burn, dataset, left)


@dataclass(frozen=True)
class PopulationOutlook:
    name: str
    outlook: Outlook
    promise: str
    disclosures: int  # exact ones, which none of its figures count


def _of_population(visit: Visit, name: str, account: Account) -> PopulationOutlook:
    ledger, outlook = visit.gateway.ledger, _outlook(visit, account)
    periods = len(periods_so_far(visit.policy, name, ledger.now().date()))
    promise = promise_after(visit.policy.populations[name], periods, [outlook.burn.standing])
    return PopulationOutlook(name, outlook, promise, count_disclosures(ledger, account.scope))


@router.get("/overview")
def overview(visit: Overseer) -> Response:
    populations, caps = [], []
    for account in every_account(visit.gateway.ledger, visit.caller.stored):
        if name := account.scope.population:
            populations.append(_of_population(visit, name, account))
        else:
            caps.append(_outlook(visit, account, days=1))  # its chart is on its own page
    outlooks = [*(each.outlook for each in populations), *caps]
    return visit.page(
        "overview",
        populations=populations,
        caps=sorted(caps, key=lambda each: (each.state == "fine", -each.burn.share)),
        pressing=sorted(
            (each for each in outlooks if each.state != "fine"),
            key=lambda each: (each.state != "spent", each.days_left or 0),
        ),
        recent_days=RECENT_DAYS,
    )


@router.get("/overview/cap")
def cap(visit: Overseer) -> Response:
    accounts = every_account(visit.gateway.ledger, visit.caller.stored)
    named = [each for each in accounts if each.name == visit.fields["name"]]
    if not named:
        raise NotFound("The policy has no such cap.")
    lowest = min(named, key=lambda each: each.budget.epsilon)
    return visit.page("cap", outlook=_outlook(visit, lowest), recent_days=RECENT_DAYS)


@router.get("/spending")
def spending(visit: Overseer) -> Response:
    populations: dict[str, list[UserSpending]] = defaultdict(list)
    for each in spending_by_user(visit.gateway.ledger, visit.caller.stored, selection_of(visit)):
        populations[each.population].append(each)
    return visit.page("spending", populations=populations)


@router.get("/reports/export")
def export(visit: Overseer) -> Response:
    return export_response(visit.gateway, visit.caller)


@router.get("/reports")
def reports(visit: Overseer) -> Response:
    if not (wanted := visit.fields["format"]):
        return visit.page("reports")
    try:
        if wanted not in get_args(Format):
            raise QueryRefused("There is no such format.", "Choose one below.")
        selection = selection_of(visit)
        return report_response(visit.gateway, visit.caller, selection, cast(Format, wanted))
    except Problem as problem:
        return visit.page("reports", problem=problem)
