"""A request holds, whatever is renamed or added before or after it. No agent runs here."""

from contextlib import closing
from uuid import uuid4

import duckdb
import pytest
from sqlmodel import select

from epsiledger.errors import Conflict, Forbidden, QueryRefused, SourceUnavailable
from epsiledger.gateway.erasures import filing, upkeep
from epsiledger.gateway.erasures.errands import acknowledge
from epsiledger.gateway.erasures.showing import view_of
from epsiledger.gateway.jobs import decisions, elsewhere
from epsiledger.ledger.erasures import Errand, KeptIds
from epsiledger.ledger.jobs import find_job
from epsiledger.workflows.erasure_views import Filing, Resending
from epsiledger.workflows.outcomes import Accuracy, Outcome
from epsiledger.workflows.parties.files import make_key
from tests.erasure.test_queries import TABLES, erase, total
from tests.support.gateways import Site, policy_for

FLOWER = {"kind": "flower", "rounds": 1, "nodes": 10, "clip": 1, "epsilon": 1}


class Office:
    """Datasets are given as their names, each with its party or None. A party has the key of its
    name's first letter, so `nord` is `north` renamed."""

    def __init__(self, folder):
        self.folder, self.site = folder, None
        self.keys = {letter: make_key(folder / letter) for letter in "nse"}
        with duckdb.connect(folder / "data.duckdb") as database:
            database.execute("CREATE TABLE t AS FROM (VALUES (7, 1), (8, 2)) v(id, x)")

    def holds(self, **holders):
        self.close()
        policy = policy_for(self.folder / "data.duckdb", {"t": TABLES["t"]})
        own = policy["datasets"]["data"]
        policy["datasets"] = {
            name: own | ({"source": f"party://{party}"} if party else {})
            for name, party in holders.items()
        }
        policy["parties"] = {
            party: {"owners": ["ana"], "key": self.keys[party[0]]}
            for party in filter(None, holders.values())
        }
        policy["grants"] = [{"user": "ana", "dataset": name} for name in holders]
        policy["exact_disclosures"] = list(holders)
        self.site = Site(policy, self.folder / "state")
        self.gateway = gateway = self.site.gateway
        assert gateway.stored.policy.datasets.keys() == holders.keys()
        self.ana, self.cora = gateway.caller("ana"), gateway.caller("cora")
        upkeep.advance(gateway)

    def close(self):
        if self.site:
            self.site.close()

    def submit(self, **parties):
        return decisions.submit(self.gateway, self.ana, FLOWER | {"parties": parties}, None).id

    def job(self, job):
        return find_job(self.site.ledger, job)

    def start(self, job):
        decisions.approve(self.gateway, self.ana, job, self.job(job).digest)
        return elsewhere.start(self.gateway, self.ana, job).id

    def finish(self, job):
        outcome = Outcome(result=1, accuracy=Accuracy(summary="Noised."))
        return elsewhere.finish(self.gateway, self.ana, job, outcome).id

    def view(self, request):
        upkeep.advance(self.gateway)
        return view_of(self.site.ledger, self.cora, request.id)

    def open_steps(self, request):
        return {step.name: step for step in self.view(request).steps if not step.is_done}

    def resend(self, request, party=None):
        filing.resend(self.gateway, self.cora, request.id, Resending(people=[7], party=party))

    def awaited(self):
        waiting = select(Errand.party).where(Errand.sealed.is_not(None))
        return [party for (party,) in self.site.ledger.fetch(waiting)]


@pytest.fixture
def office(tmp_path):
    with closing(Office(tmp_path)) as office:
        yield office


def test_places_that_come_later_wait_until_the_ids_are_resent(office):
    office.holds(a="north")
    request = erase(office.site, 7)
    acknowledge(office.gateway, "north", request.id)
    assert office.view(request).done_at and not office.site.ledger.fetch(select(KeptIds))

    office.holds(a="north", b="south", data=None)
    assert not office.view(request).done_at and office.open_steps(request).keys() == {
        "data",
        "south",
    }
    assert list(office.job(office.submit(south="b")).setting["erasures"]) == [request.id]
    with pytest.raises(SourceUnavailable, match="erasure resend"):
        total(office.site, dataset="data")
    assert not office.site.entries()

    office.resend(request)
    assert total(office.site, dataset="data") == 2 and office.awaited() == ["south"]
    acknowledge(office.gateway, "south", request.id)
    assert office.view(request).done_at
    with pytest.raises(Conflict, match="No place"):
        office.resend(request)


def test_a_later_party_is_told_by_a_gateway_that_has_the_ids(office):
    office.holds(data=None)
    request = erase(office.site, 7, at_once=True)
    office.holds(data=None, a="north")
    assert office.awaited() == ["north"] and not office.view(request).done_at


def test_a_new_key_cannot_open_what_waits_so_the_request_asks_for_the_ids(office):
    office.holds(a="north")
    request = erase(office.site, 7)
    office.keys["n"] = office.keys["s"]
    office.holds(a="north")
    assert "resend" in office.open_steps(request)["north"].says and not office.awaited()


def test_one_partys_people_are_never_resent_to_another(office):
    office.holds(a="north", b="south")
    with pytest.raises(QueryRefused, match="reaches no party"):
        office.resend(erase(office.site, 7, party="north"), "south")


@pytest.mark.parametrize("named", ["north", "nord"])
def test_a_model_is_found_though_its_party_and_dataset_are_renamed(office, named):
    office.holds(a="north", b="south")
    ours = office.finish(office.start(office.submit(north="a")))
    theirs = office.finish(office.start(office.submit(south="b")))
    office.holds(c="nord", b="south")
    erase(office.site, party=named, everyone=True)
    assert office.job(ours).withdrawn and not office.job(theirs).withdrawn
    with pytest.raises(Forbidden, match="is erased"):
        office.submit(nord="c")


def test_a_replacement_reads_a_dataset_under_its_new_name(office):
    office.holds(a="north")
    model = office.finish(office.start(office.submit(north="a")))
    office.holds(c="north")
    heir = office.open_steps(erase(office.site, 7))[model].replacement
    assert office.job(heir).spec["parties"] == {"north": "c"}


@pytest.mark.parametrize("is_drafted_first", [False, True])
def test_a_replacement_follows_a_party_to_its_new_name(office, is_drafted_first):
    office.holds(a="north", b="south")
    model = office.finish(office.start(office.submit(north="a", south="b")))
    if not is_drafted_first:
        office.holds(a="nord", b="south")
    request = erase(office.site, 7)
    office.holds(a="nord", b="south")
    heir = office.open_steps(request)[model].replacement
    assert list(office.job(heir).spec["parties"].items()) == [("nord", "a"), ("south", "b")]
    office.finish(office.start(heir))
    assert list(office.view(request).certificates) == [heir]


def test_a_replacement_is_drafted_anew_when_a_second_party_leaves(office):
    office.holds(a="north", b="south", c="east")
    model = office.finish(office.start(office.submit(north="a", south="b", east="c")))
    first = erase(office.site, party="east", everyone=True)
    heir = office.open_steps(first)[model].replacement
    decisions.approve(office.gateway, office.ana, heir, office.job(heir).digest)
    second = erase(office.site, party="south", everyone=True)
    assert office.open_steps(second)[model].replacement == heir
    assert (office.job(heir).spec["parties"], office.job(heir).approvals) == ({"north": "a"}, {})
    office.finish(office.start(heir))
    assert office.view(first).done_at and office.view(second).done_at


def test_a_reply_waits_for_a_few_replacements_and_the_rest_follow(office, monkeypatch):
    monkeypatch.setattr(filing, "_REPLACEMENTS_AWAITED", 1)
    office.holds(a="north")
    models = [office.finish(office.start(office.submit(north="a"))) for _ in range(2)]
    request = erase(office.site, 7)
    assert all(office.job(model).withdrawn for model in models)
    steps = view_of(office.site.ledger, office.cora, request.id).steps
    assert sum(bool(step.replacement) for step in steps) == 1
    assert all(office.open_steps(request)[model].replacement for model in models)


def test_a_party_that_is_renamed_afterwards_is_told_and_bound(office):
    office.holds(a="north")
    request = erase(office.site, 7, party="north")
    office.holds(c="nord")
    assert office.awaited() == ["nord"]
    assert list(office.job(office.submit(nord="c")).setting["erasures"]) == [request.id]


def test_an_erased_partys_dataset_is_not_served_by_the_gateway_instead(office):
    office.holds(data="north")
    erase(office.site, party="north", everyone=True)
    office.holds(data=None)
    with pytest.raises(Forbidden, match="is erased"):
        total(office.site)


def test_a_flower_run_is_withdrawn_or_stopped_and_its_certificate_claims_little(office):
    office.holds(a="north")
    model = office.finish(office.start(office.submit(north="a")))
    running = office.start(office.submit(north="a"))
    request = erase(office.site, 7)
    with pytest.raises(Conflict, match="cancelled"):
        office.finish(running)
    heir = office.finish(office.start(office.open_steps(request)[model].replacement))
    certificate = office.job(heir).outcome["certificate"]
    assert not certificate["is_exact"] and "only its submitter" in certificate["notes"][0]
    assert office.job(model).withdrawn and list(office.view(request).certificates) == [heir]


def test_a_replacement_that_cannot_be_drafted_holds_nothing_else_up(office, monkeypatch):
    office.holds(a="north", data=None)
    model = office.finish(office.start(office.submit(north="a")))
    monkeypatch.setattr("epsiledger.workflows.kinds.flower.Job.forgetting", None)
    assert office.open_steps(erase(office.site, 7, at_once=True)).keys() == {"north", model}


def test_a_retry_is_the_same_request_and_other_ids_are_never_dropped(office):
    office.holds(data=None)
    key = uuid4()
    first, again, other = (
        filing.file_request(office.gateway, office.cora, Filing(people=[person]), key).id
        for person in (7, 7, 8)
    )
    assert first == again != other
