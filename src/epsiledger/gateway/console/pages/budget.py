"""An analyst's own accounts, and asking for more."""

from fastapi import Response

from epsiledger.errors import Problem
from epsiledger.gateway.budgets import list_accounts
from epsiledger.gateway.console.forms import explaining_faults
from epsiledger.gateway.console.routing import new_router
from epsiledger.gateway.console.visits import Analyst, Visit
from epsiledger.gateway.governance.approvals import list_proposals
from epsiledger.gateway.governance.budget_requests import request_budget
from epsiledger.gateway.governance.messages import BudgetRequest
from epsiledger.gateway.messages import DatasetAccount

_LABELS = {"dataset": "Limit", "account": "Limit", "epsilon": "New limit", "reason": "Reason"}

router = new_router()


@router.get("/budget")
def budget(visit: Analyst) -> Response:
    return _page(visit)


@router.post("/budget")
def ask(visit: Analyst) -> Response:
    dataset, _, account = visit.fields["account"].partition("\t")  # which no name holds
    sent = {"dataset": dataset, "account": account, **visit.fields.filled("epsilon", "reason")}
    try:
        with explaining_faults(_LABELS):
            request = BudgetRequest.model_validate(sent, strict=False)
        request_budget(visit.gateway, visit.caller, request)
    except Problem as problem:
        return _page(visit, problem)
    return visit.go("budget", done="asked")


def _page(visit: Visit, problem: Problem | None = None) -> Response:
    gateway, caller = visit.gateway, visit.caller
    listed = list_accounts(gateway, caller).accounts
    datasets = {
        name: _tightest_first([each for each in listed if each.dataset == name])
        for name in visit.policy.datasets_of(caller.name)
    }
    requests = list_proposals(gateway, caller, kind="budget_request").proposals
    return visit.page(
        "budget",
        problem=problem,
        datasets=datasets,
        present={name: _present(visit, name) for name in datasets},
        requests=[each for each in requests if each.author == caller.name],
    )


def _tightest_first(accounts: list[DatasetAccount]) -> list[DatasetAccount]:
    return sorted(accounts, key=lambda each: (each.queries_left, each.epsilon_limit))


def _present(visit: Visit, dataset: str) -> set[str]:
    """Each cap, and the population's account for life or for the present period."""
    ledger, caller = visit.gateway.ledger, visit.caller
    accounts = caller.stored.accounts_of(caller.name, dataset, ledger.clock())
    return {account.name for account in accounts}
