"""What a party refuses although it is signed by the ledger's key, as a gateway's operator can."""

import copy
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import pytest
from typer.testing import CliRunner

from epsiledger.cli import party_commands
from epsiledger.cli.trials.sites import Site, owner_of
from epsiledger.client import calls
from epsiledger.errors import JobFailed
from epsiledger.ledger.tokens import issue_token
from epsiledger.policy.documents import read_as
from epsiledger.workflows.kinds import read_spec
from epsiledger.workflows.parties.approvals import approve_here
from epsiledger.workflows.parties.checks import check_offer
from epsiledger.workflows.parties.erasing import Told, carry_out, erased_in, sealed
from epsiledger.workflows.parties.files import PartyFile
from epsiledger.workflows.parties.spending import Account
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.terms import Terms
from epsiledger.workflows.tickets import Errand, Offer
from tests.support.jobs import probe

JOB, OTHER = "a" * 16, "b" * 16
TABLE = ("datasets", "north_rows", "tables", "t")


class North:
    """A party with a budget of epsilon 3, which the test makes offers to."""

    def __init__(self, folder):
        site = Site(probe(), Path(), folder)
        budget = {"budget": {"epsilon": 3, "delta": 1e-6}, "composition": "basic"}
        written = site.party_file("north", "http://localhost", "0" * 64) | budget
        self.own, policy = read_as(PartyFile, written, "file"), site.policy()
        self.setting = {name: policy[name] for name in ("parties", "datasets", "populations")}
        self.setting |= {"holds": probe()["parties"], "now": "2027-01-01T00:00:00"}

    def offer(self, job=JOB, attempt=1, setting=None, terms=(), **settings):
        spec = read_spec(probe(**settings))
        setting = Setting.model_validate(setting or self.setting)
        return Offer(
            job=job,
            attempt=attempt,
            release=version("epsiledger"),
            spec=spec.model_dump(mode="json"),
            setting=setting.model_dump(mode="json"),
            terms=spec.terms(setting).model_dump(mode="json") | dict(terms),
            approvals={party: owner_of(party) for party in spec.parties},
        )

    def building_on(self, first):
        outcome = {"result": 1, "accuracy": {"summary": ""}}
        earlier = {first.job: {"spec": first.spec, "terms": first.terms, "outcome": outcome}}
        return self.offer(OTHER, setting=self.setting | {"earlier": earlier}, after=[first.job])

    def run(self, offer):
        setting, terms = Setting.model_validate(offer.setting), Terms.model_validate(offer.terms)
        own_terms = check_offer(self.own, offer, read_spec(offer.spec), setting, terms)
        with self.holding(offer):
            Account(self.own).charge(offer, terms)
        return own_terms

    def holding(self, offer):
        return Account(self.own).holding(offer, Terms.model_validate(offer.terms))

    def approve(self, shown, *erased):
        self.setting["now"] = shown.rests_on["now"]
        approve_here(self.own, shown, frozenset(erased))

    def setting_with(self, path, value):
        place = setting = copy.deepcopy(self.setting)
        for step in path[:-1]:
            place = place[step]
        place[path[-1]] = value
        return setting

    @property
    def spent(self):
        return self.own.ceiling.epsilon_of(Account(self.own).spent())


@pytest.fixture
def north(tmp_path):
    return North(tmp_path / "north")


def test_all_jobs_together_stay_within_its_own_budget(north):
    def runs(number):
        try:
            north.run(north.offer(f"{number:016}", epsilon=1))
        except JobFailed as refusal:
            assert "past the `budget` in its own file" in str(refusal)
            return False
        return True

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(runs, range(8))) == 3
    assert north.spent == 3


def test_a_ready_job_keeps_its_room_until_it_is_charged_or_gives_up(north):
    first, second = north.offer(epsilon=2), north.offer(OTHER, epsilon=2)
    with north.holding(second), pytest.raises(JobFailed, match="others now starting"):
        north.run(first)
    assert north.spent == 0
    with north.holding(north.offer(attempt=0, epsilon=2)):  # its own last attempt lingers
        north.run(first)
        north.run(north.offer(OTHER, epsilon=1))
    assert north.spent == 3


@pytest.mark.parametrize(
    ("offered", "cause"),
    [
        ({"epsilon": 900}, "past the `budget`"),
        ({"epsilon": 1, "delta": 5e-6}, "past the `budget`"),
        ({"exact": True}, "is not approved at the party"),
        ({"exact": True, "terms": {"disclosures": []}}, "not those of the spec"),
        ({"terms": {"price": None}}, "not those of the spec"),
        ({"terms": {"figures": {"noise": 0.0}}}, "not those of the spec"),
        ({"terms": {"is_resumable": True}}, "not those of the spec"),
        (
            {
                "epsilon": 900,
                "terms": {"price": {"mechanism": "laplace", "epsilon": 1, "delta": 0}},
            },
            "not those of the spec",
        ),
    ],
)
def test_forged_approvals_and_terms_get_nothing(north, offered, cause):
    with pytest.raises(JobFailed, match=cause):
        north.run(north.offer(**offered))
    assert north.spent == 0


def test_the_last_digits_of_an_offer_never_go_against_it(north, monkeypatch):
    kind = type(read_spec(probe()))
    plain, noisy = kind.terms, {"figures": {"noise": 2.0}}
    monkeypatch.setattr(kind, "terms", lambda *given: plain(*given).model_copy(update=noisy))
    honest, shave = north.offer(epsilon=1), 1 - 1e-7
    cheaper = honest.terms["price"] | {"epsilon": shave}
    with pytest.raises(JobFailed, match="not those of the spec"):
        north.run(north.offer(epsilon=1, terms={"price": cheaper}))
    quieter = north.offer(epsilon=1, terms={"figures": {"noise": 2 * shave}})
    assert north.run(quieter).figures == {"noise": 2}


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ((*TABLE, "person"), "x", "whose rows `t` holds"),
        (TABLE, {"person_per_row": True}, "whose rows `t` holds"),
        (TABLE, {"public": True}, "whose rows `t` holds"),
        ((*TABLE, "rows_without_person"), "own_person", "whose rows `t` holds"),
        ((*TABLE, "columns", "name"), {"type": "text"}, "a column `name`"),
        ((*TABLE[:-1], "staff"), {"person": "id"}, "a table `staff`"),
        (("holds",), {"south": "south_rows"}, "parties are not those of the spec"),
    ],
)
def test_the_policy_cannot_redefine_its_rows(north, path, value, cause):
    with pytest.raises(JobFailed, match=cause):
        north.run(north.offer(setting=north.setting_with(path, value)))


@pytest.mark.parametrize("columns", [{}, {"x": {"type": "real", "bounds": [0, 5]}}])
def test_the_policy_can_drop_a_column_and_choose_bounds(north, columns):
    north.run(north.offer(epsilon=2, setting=north.setting_with((*TABLE, "columns"), columns)))
    assert north.spent == 2


def test_an_approval_at_the_party_covers_one_run_of_what_was_shown(north, desk):
    shown = desk.jobs().submit(probe(exact=True))
    north.approve(shown)
    other_bounds = north.setting_with((*TABLE, "columns", "x", "bounds"), [0, 1])
    other_time = north.setting_with(("now",), "1999-01-01T00:00:00")
    settings = {"setting": other_bounds}, {"setting": other_time}
    for changed in ({"job": OTHER}, {"megabytes": 1}, *settings):
        with pytest.raises(JobFailed, match="approved at the party"):
            north.run(north.offer(**{"job": shown.id, "exact": True} | changed))
    north.run(north.offer(shown.id, exact=True))
    with pytest.raises(JobFailed, match="already run"):
        north.run(north.offer(shown.id, attempt=2, exact=True))
    with pytest.raises(JobFailed, match="or builds on one"):
        north.run(north.building_on(north.offer(shown.id, exact=True)))


def test_an_owner_approves_through_the_next_gateway_if_one_is_down(north, desk, monkeypatch):
    monkeypatch.setattr(calls, "_PAUSES", ())
    shown, token = (
        desk.jobs().submit(probe(exact=True)),
        issue_token(desk.ledger, owner_of("north")),
    )
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        gateways = [f"http://127.0.0.1:{deaf.getsockname()[1]}", desk.url]
        written = north.own.model_dump(mode="json", by_alias=True) | {"gateways": gateways}
        (file := north.own.state / "party.yaml").write_text(json.dumps(written))
        command = ["approve", shown.id, "--file", str(file), "--token", token]
        assert CliRunner().invoke(party_commands.app, command, "y\n").exit_code == 0
    assert desk.jobs().get(shown.id).parties[0].approved_by == owner_of("north")
    north.setting["now"] = shown.rests_on["now"]
    north.run(north.offer(shown.id, exact=True))


def test_erasures_cannot_narrow_an_approved_disclosure(north, desk):
    shown = desk.jobs().submit(probe(exact=True))
    north.approve(shown)
    box = sealed(Told(ids={"1"}, datasets={}), north.setting["parties"]["north"]["key"])
    carry_out(north.own, Errand(party="north", subject=OTHER, sealed=box.hex()))
    with pytest.raises(JobFailed, match="people were erased"):
        north.run(north.offer(shown.id, exact=True))
    north.approve(shown, "1")
    north.run(north.offer(shown.id, exact=True))

    whole = north.setting | {"erasures": {OTHER: {"scope": "client", "parties": ["north"]}}}
    with pytest.raises(JobFailed, match="All its data is erased"):
        erased_in(north.own, Setting.model_validate(whole), reads_erased=False)


def test_only_the_same_job_resumes_for_free_and_only_with_its_folder(north):
    for attempt in (1, 2):
        north.run(north.offer(attempt=attempt, epsilon=2, resumable=True))
    assert north.spent == 2
    for again in ({"attempt": 2, "epsilon": 2}, {"attempt": 3, "epsilon": 900}):
        with pytest.raises(JobFailed, match="already run"):
            north.run(north.offer(resumable=True, **again))
    (north.own.state / "jobs" / JOB).mkdir(parents=True)
    carry_out(north.own, Errand(party="north", subject=JOB, sealed=None))
    with pytest.raises(JobFailed, match="already run"):
        north.run(north.offer(attempt=3, epsilon=2, resumable=True))


def test_an_earlier_job_cannot_be_passed_off_as_another(north):
    north.run(north.offer(epsilon=2))
    with pytest.raises(JobFailed, match="not as the gateway describes it"):
        north.run(north.building_on(north.offer(epsilon=1)))
    north.run(north.building_on(north.offer(epsilon=2)))


@pytest.mark.parametrize("alias", [f"{JOB}/", f"{JOB}/.", JOB.upper()])
def test_an_earlier_jobs_folder_cannot_be_reached_under_another_name(north, alias):
    north.run(north.offer(epsilon=2))
    with pytest.raises(JobFailed, match="not a job's id"):
        north.run(north.building_on(north.offer(alias, epsilon=1)))
