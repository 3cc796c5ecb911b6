"""What jobs take from the accounts that queries use, and how an auditor sees it."""

import json

import httpx
import pytest

from epsiledger.cli.trials.sites import Site
from epsiledger.client.calls import RequestFailed
from epsiledger.errors import BudgetSpent
from epsiledger.gateway.jobs.drafts import new_draft
from epsiledger.gateway.jobs.leases import Lease
from epsiledger.gateway.jobs.states import changing
from epsiledger.ledger.audit import verify
from epsiledger.ledger.charges import Order, charge
from epsiledger.ledger.exports import verify_export
from epsiledger.ledger.jobs import State, find_job
from epsiledger.ledger.tokens import issue_token
from epsiledger.mechanisms.costs import UNITS, Price
from epsiledger.mechanisms.noise import Mechanism
from tests.support.jobs import probe

COUNT = "SELECT COUNT(*) FROM t"


@pytest.fixture
def adding(policy):
    """Under basic composition, so that the sums can be read off."""
    policy["populations"]["people"] = {"budget": {"epsilon": 3, "delta": 0}, "composition": "basic"}
    return policy


def spent(desk):
    accounts = desk.call("analyst", "GET", "/v1/budget")["accounts"]
    return {each["account"]: each["epsilon_spent"] for each in accounts}


def audited(desk, path):
    headers = {"Authorization": f"Bearer {issue_token(desk.ledger, 'ida')}"}
    return httpx.get(f"{desk.url}/v1/audit/{path}", headers=headers).raise_for_status().content


def test_jobs_and_queries_drain_one_account_and_share_one_report(open_desk, adding):
    desk = open_desk(adding)
    desk.ask(COUNT, "analyst", epsilon=0.5)
    desk.done(probe(epsilon=2))
    desk.done(probe(exact=True))
    assert spent(desk) == {"population people": 2.5}
    with pytest.raises(BudgetSpent):
        desk.ask(COUNT, "analyst", epsilon=0.6, fresh=True)

    report = json.loads(audited(desk, "report?format=json"))
    assert (report["summary"]["disclosures"], report["summary"]["charges"]) == (1, 2)
    assert (report["guarantees"][0]["disclosures"], len(report["entries"])) == (1, 3)
    assert [each["epsilon_spent"] for each in report["guarantees"]] == [2.5]
    (user,) = desk.call("ida", "GET", "/v1/audit/spending")["users"]
    assert user["epsilon_spent"] == pytest.approx(2.5)
    assert verify(desk.ledger).faults == []
    assert verify_export(audited(desk, "export").splitlines(keepends=True)).faults == []


@pytest.mark.parametrize(
    ("settings", "columns"),
    [
        ({"kind": "aggregate", "sql": "SELECT SUM(x) FROM t"}, ["id", "x"]),
        ({"kind": "intersection-size", "sql": "SELECT id FROM t WHERE y > 1"}, ["id", "y"]),
        ({"kind": "probe"}, ["x", "y", "z"]),  # whose terms plan no SQL
    ],
)
def test_an_entry_has_the_columns_that_its_job_reads(open_desk, policy, settings, columns):
    for name in ("north_rows", "south_rows"):
        table = policy["datasets"][name]["tables"]["t"]
        wider = table | {"columns": dict.fromkeys("xyz", table["columns"]["x"])}
        policy["datasets"][name] |= {"tables": {"t": wider}}
    policy["populations"]["people"]["size"] = 1000
    desk = open_desk(policy)
    job = find_job(desk.ledger, desk.jobs().submit(probe() | settings).id)
    with changing(desk.gateway, job.id) as change:
        change.move_to(State.APPROVED)
    Lease.take(desk.gateway, job.id, job.attempt).start({})
    assert [entry.reads for entry in desk.entries()] == [{"t": columns}] * 2


def test_a_budget_for_each_period_is_refused_before_anyone_approves(open_desk, policy):
    policy["populations"]["people"]["unit"] = "person-month"
    del policy["datasets"]["own_rows"]
    for dataset in policy["datasets"].values():
        table = dataset["tables"]["t"]
        table["columns"]["at"] = {"type": "date", "bounds": ["2026-01-01", "2026-12-31"]}
        table["time"] = "at"
    policy["grants"] = [each for each in policy["grants"] if each["dataset"] != "own_rows"]
    policy["exact_disclosures"] = []
    with pytest.raises(RequestFailed, match=r"for each month of a person.*`unit` is `person`"):
        open_desk(policy).jobs().estimate(probe())


def test_every_datasets_cap_counts_the_job(open_desk, adding):
    adding["grants"].append({"user": "analyst", "dataset": "south_rows", "epsilon": 1})
    desk = open_desk(adding)
    desk.done(probe(epsilon=0.75))
    assert spent(desk) == {"population people": 0.75, "user analyst on south_rows": 0.75}
    assert not desk.jobs().estimate(probe(epsilon=0.5)).affordable


def test_every_population_pays_or_none_does(open_desk, adding):
    adding["populations"]["others"] = adding["populations"]["people"]
    adding["datasets"]["south_rows"]["population"] = "others"
    desk = open_desk(adding)
    first, second = desk.approved(probe(epsilon=1)), desk.approved(probe(epsilon=1))
    desk.start(first)
    desk.ask(COUNT, "analyst", epsilon=1.5)
    with pytest.raises(RequestFailed, match="budget_spent: The account of population people"):
        desk.start(second)
    assert spent(desk) == {"population people": 2.5, "population others": 1}


def test_a_person_may_be_in_several_populations(open_desk, policy):
    policy["populations"]["others"] = policy["populations"]["people"]
    policy["datasets"]["south_rows"]["population"] = "others"
    desk = open_desk(policy)
    assert new_draft(desk.ledger, desk.gateway.caller("analyst"), probe()).setting.overlap() == 2


def test_a_curve_is_charged_its_own_mu_and_tail(desk):
    price = Price(Mechanism.GAUSSIAN, 0.947, 1e-5, curve=(0.25, 2**-30))
    order = Order(desk.gateway.stored, "analyst", "north_rows", "{}", "", price, job="j")
    entry = charge(desk.ledger, order)
    assert (entry.cost.mu_squared, entry.cost.tail) == (UNITS // 16, UNITS // 2**30)
    assert desk.entries()[0].price == price
    assert verify(desk.ledger).faults == []


def test_an_entry_that_repeats_nothing_is_found(desk):
    price = Price(Mechanism.LAPLACE, 1, 0)
    order = Order(
        desk.gateway.stored, "analyst", "north_rows", "{}", "", price, job="j", repeats=True
    )
    charge(desk.ledger, order)
    assert verify(desk.ledger).faults == ["Entry 1 repeats a charge that was not made."]


@pytest.mark.parametrize(
    ("disjoint", "overlap"),
    [([], 3), (["a_rows", "b_rows"], 2), (["a_rows", "b_rows", "c_rows"], 1)],
)
def test_a_person_counts_at_every_party_that_is_not_declared_disjoint(
    open_desk, tmp_path, disjoint, overlap
):
    spec = probe("abc")
    spec["try"]["populations"]["people"]["disjoint"] = disjoint
    desk = open_desk(Site(spec, tmp_path, tmp_path).policy())
    assert new_draft(desk.ledger, desk.gateway.caller("analyst"), spec).setting.overlap() == overlap
