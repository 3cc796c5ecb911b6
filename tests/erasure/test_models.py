"""Requests through a real gateway and real agents. Person n has the value 2^n."""

import json
import sqlite3
from contextlib import closing

import httpx
import pytest

from epsiledger.cli.trials.sites import OFFICER
from epsiledger.client.calls import RequestFailed
from tests.support.gateways import run
from tests.support.jobs import eventually, trial_of

TABLE = {"person": "id", "columns": {"x": {"type": "real", "bounds": [0, 100]}}}
ROWS = "SELECT 'Person-' || n AS id, 2.0 ** n AS x FROM range({}, {}) t(n)"
SPEC = {
    "kind": "total-model",
    "parties": {"north": "north_rows", "south": "south_rows"},
    "epsilon": 1,
    "try": {
        "datasets": {
            "north_rows": {"rows": {"t": ROWS.format(0, 3)}, "tables": {"t": TABLE}},
            "south_rows": {"rows": {"t": ROWS.format(3, 6)}, "tables": {"t": TABLE}},
        },
        "populations": {"people": {"budget": {"epsilon": 1000, "delta": 1e-5}}},
    },
}


@pytest.fixture
def trial():
    with trial_of(SPEC) as trial:
        yield trial


def trained(trial, **changes):
    trial.run(SPEC | changes)
    return trial.last_job


def step_of(trial, erasure, name):
    return next(step for step in trial.erasures().get(erasure.id).steps if step.name == name)


def approve(trial, job_id):
    trial.approve(trial.client().get(job_id))
    return trial.client().report(job_id)


def next_try(trial, erasure, model, after=None):
    return eventually(lambda: {step_of(trial, erasure, model).replacement} - {after, None}).pop()


def done(trial, erasure):
    return eventually(lambda: (view := trial.erasures().get(erasure.id)).done_at and view)


def kept(trial, job):
    return [p for p in trial.site.parties if (trial.site.state_of(p) / "jobs" / job).exists()]


def test_two_requests_share_one_job_and_a_derived_model_follows(trial, tmp_path):
    model = trained(trial)
    derived = trained(trial, parties={"north": "north_rows"}, after=[model])
    apart = trained(trial, parties={"north": "north_rows"})
    first = trial.erasures().file(" person-4 ", party="south", reference="case 12")
    second = trial.erasures().file(["PERSON-5", "nobody"], party="south")

    job = trial.client().get(model)
    assert job.is_withdrawn and job.report is None and first.id in job.cause
    assert trial.client().get(apart).report.files
    with pytest.raises(RequestFailed, match="withdrawn"):
        trial.client().download(model, "model.txt", tmp_path / "old")
    with pytest.raises(RequestFailed, match="Nothing can build on"):
        trial.client().submit(SPEC | {"after": [model]})
    (waiting,) = trial.client().each("waiting")
    assert {step_of(trial, each, model).replacement for each in (first, second)} == {waiting.id}
    assert "must be replaced first" in step_of(trial, first, derived).says
    assert kept(trial, model) == ["north", "south"]

    report = approve(trial, waiting.id)
    assert (report.result, len(report.charges)) == (15, 2)
    assert report.certificate.figures["forgotten_total"]["withdrawn"] == 48
    heir = next_try(trial, first, derived)
    assert trial.client().get(heir).spec["after"] == [waiting.id]
    assert approve(trial, heir).certificate.method == "retraining"
    assert list(done(trial, first).certificates) == list(done(trial, second).certificates)
    assert kept(trial, model) == kept(trial, derived) == [] and kept(trial, apart) == ["north"]

    officer = {"Authorization": f"Bearer {trial.tokens[OFFICER]}"}
    trial.client().download(waiting.id, "model.txt", tmp_path / "model.txt")
    for kind in ("pdf", "html", "csv", "json"):
        reply = httpx.get(f"{trial.url}/v1/audit/report?format={kind}", headers=officer)
        (tmp_path / kind).write_bytes(reply.raise_for_status().content)
        assert kind == "pdf" or (report.signed_certificate in reply.text and first.id in reply.text)
    verify = "erasure", "verify", "--ledger-key", trial.ledger_key
    shown = run(*verify, tmp_path / "csv", "--model", tmp_path / "model.txt")
    assert shown.returncode == 0 and shown.stdout.count("It passed.") == 2, shown.stderr
    head, body, signature = report.signed_certificate.split(".")
    (tmp_path / "forged").write_text(f"{head}.{body[:40]}{body[44:]}.{signature}")
    assert "altered" in run(*verify, tmp_path / "forged").stderr

    third = trial.erasures().file(["person-3"], party="south")
    later = approve(trial, next_try(trial, third, waiting.id))
    (tmp_path / "both").write_text(f"{report.signed_certificate} {later.signed_certificate}")
    assert "withdrew" in run(*verify, tmp_path / "both", "--model", tmp_path / "model.txt").stderr
    eventually(lambda: step_of(trial, third, "south").is_done)

    with closing(sqlite3.connect(trial.site.folder / "ledger" / "ledger.sqlite")) as ledger:
        assert "person-4" not in "".join(ledger.iterdump()).lower()
        assert ledger.execute("SELECT count(sealed) FROM errand").fetchone() == (0,)


def test_a_party_that_was_away_catches_up_and_all_acknowledge_alike(trial, tmp_path):
    model = trained(trial)
    trial.processes["south"].terminate()
    trial.processes["south"].join()
    approved = trial.begin(SPEC)
    erasure = trial.erasures().file(["Person-3"])
    eventually(lambda: step_of(trial, erasure, "north").is_done)
    trial.erasures().give_up(erasure.id, model)
    eventually(lambda: step_of(trial, erasure, model).says.endswith("deleted at: south."))
    assert not step_of(trial, erasure, "south").is_done and kept(trial, model) == ["south"]

    trial.start_party("south")
    assert trial.client().report(approved.id).result == 63 - 8
    north, south = (step for step in done(trial, erasure).steps if step.about == "party")
    assert north.says == south.says and kept(trial, model) == []

    own = trial.site.party_file("south", trial.url, trial.ledger_key)
    (tmp_path / "party.yaml").write_text(json.dumps(own, default=str))
    shown = run("party", "erasures", "--file", tmp_path / "party.yaml")
    assert shown.stdout.split()[-5:] == [erasure.id, "south_rows", "t", "1", "1"], shown.stderr

    (trial.site.state_of("south") / "erasures" / f"{erasure.id}.json").unlink()
    with pytest.raises(RequestFailed, match=r"does not have the ids.*Nothing was charged"):
        trial.run(SPEC)
    trial.erasures().resend(erasure.id, ["Person-3"], "south")
    assert trial.run(SPEC).result == 63 - 8


def test_a_client_leaves_while_a_job_runs_and_a_failed_check_publishes_nothing(trial):
    model = trained(trial, fails_check=True)
    running = trial.begin(SPEC | {"holds": True})
    eventually(lambda: len(kept(trial, running.id)) == 2)
    erasure = trial.erasures().file(party="south", everyone=True)
    assert trial.client().get(running.id).state == "cancelled"
    with pytest.raises(RequestFailed, match="Take south out"):
        trial.client().submit(SPEC)

    failed = approve(trial, quick := next_try(trial, erasure, model))
    assert not failed.certificate.has_passed and not failed.files
    with pytest.raises(RequestFailed, match="failed its check"):
        trial.client().submit(SPEC | {"parties": {"north": "north_rows"}, "after": [quick]})
    assert kept(trial, model) == ["north", "south"]

    assert approve(trial, next_try(trial, erasure, model, after=quick)).result == 7
    assert len(done(trial, erasure).certificates) == 2
    assert kept(trial, model) == kept(trial, running.id) == kept(trial, quick) == []


def test_a_short_budget_leaves_the_model_withdrawn_until_a_cheaper_job_replaces_it():
    tight = {"people": {"budget": {"epsilon": 1.5, "delta": 0}, "composition": "basic"}}
    with trial_of(SPEC | {"try": SPEC["try"] | {"populations": tight}}) as trial:
        model, erasure = trained(trial), trial.erasures().file(["Person-0"])
        with pytest.raises(RequestFailed, match="Nothing was charged"):
            approve(trial, next_try(trial, erasure, model))
        assert "can revise" in step_of(trial, erasure, model).says
        assert trial.run(SPEC | {"replaces": model, "epsilon": 0.4}).result == 62
        done(trial, erasure)
        with pytest.raises(RequestFailed, match="does not wait for a replacement"):
            trial.client().submit(SPEC | {"replaces": model, "epsilon": 0.01})
