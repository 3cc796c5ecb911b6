"""Jobs with a gateway and parties in processes of their own, and what happens when those fail."""

import hashlib
import os
import shutil
import signal
from pathlib import Path

import pytest

from epsiledger.cli.trials.sites import OFFICER, owner_of
from epsiledger.client.calls import Client, RequestFailed
from epsiledger.workflows.parties.files import KEY_FILE, make_key
from tests.support.gateways import run
from tests.support.jobs import eventually, probe, trial_of

PARTIES = ("north", "south", "east")
SOUTH = {"tables": probe()["try"]["datasets"]["south_rows"]["tables"]}


@pytest.fixture(scope="module")
def trial():
    with trial_of(probe(PARTIES)) as trial:
        yield trial


def folder(trial, job, party):
    return trial.site.state_of(party) / "jobs" / job.id


def worker(trial, job, party):
    path = folder(trial, job, party) / "pid"
    return int(eventually(lambda: path.exists() and path.read_text()))


def holding(trial, party="south", **settings):
    job = trial.begin(probe(PARTIES, antics={party: "hold"}, **settings))
    return job, {name: worker(trial, job, name) for name in PARTIES}


def assert_all_end(workers):
    def is_alive(pid):
        try:
            return "zombie" not in Path(f"/proc/{pid}/status").read_text()
        except OSError:
            return False

    eventually(lambda: not any(map(is_alive, workers.values())))


def restart(trial, party, **changes):
    trial.processes[party].terminate()
    trial.processes[party].join()
    trial.start_party(party, **changes)


def test_a_job_is_charged_runs_and_reports(trial, tmp_path):
    report = trial.run(probe(PARTIES, epsilon=0.5, megabytes=9))
    assert report.result == 6
    assert [(c.dataset, c.epsilon, c.repeats) for c in report.charges] == [
        ("north_rows", 0.5, False),
        ("south_rows", 0.5, True),
        ("east_rows", 0.5, True),
    ]
    assert 7 * 9 * 2**20 < report.bytes < 7.01 * 9 * 2**20
    assert report.files == {"ballast.bin": 9 * 2**20}
    trial.client().download(trial.last_job, "ballast.bin", tmp_path / "kept")
    assert hashlib.sha256((tmp_path / "kept").read_bytes()).hexdigest() == report.notes[0]


def test_progress_is_shown_and_a_cancel_stops_every_party(trial):
    job, workers = holding(trial)
    south = eventually(lambda: (p := trial.client().get(job.id).parties[1].progress) and p.of and p)
    assert (south.step, south.done, south.of) == ("holding", 1, 2)
    stopped = trial.client(owner_of("east")).cancel(job.id, "a mistake")
    assert (stopped.state, stopped.cause) == (
        "cancelled",
        "It was cancelled by east-owner: a mistake",
    )
    assert len(stopped.charges) == 3
    assert_all_end(workers)


def test_a_killed_party_stops_the_job_and_it_cannot_run_again(trial):
    job, workers = holding(trial)
    os.kill(workers["south"], signal.SIGKILL)
    ended = trial.client().wait(job.id)
    assert ended.state == "failed"
    assert "south was lost" in ended.cause
    assert_all_end(workers)
    with pytest.raises(RequestFailed, match="cannot run again under its charge"):
        trial.client().resume(job.id)


def test_a_killed_agent_takes_its_worker_along(trial):
    job, workers = holding(trial)
    trial.processes["south"].kill()
    assert "south stopped: Its agent was stopped" in trial.client().wait(job.id).cause
    assert_all_end(workers)
    trial.start_party("south")


def test_the_party_that_stalls_is_named_and_even_a_frozen_one_is_ended(trial):
    job, workers = holding(trial, stall_seconds=3)
    os.kill(workers["south"], signal.SIGSTOP)
    assert "The party south has stalled" in trial.client().wait(job.id).cause
    assert_all_end(workers)


def test_garbage_stops_the_job_and_names_its_sender(trial):
    with pytest.raises(RequestFailed, match="The party east sent something other than"):
        trial.run(probe(PARTIES, antics={"east": "garbage"}))


def test_an_error_shows_no_private_value_and_a_resumable_job_pays_once(trial):
    job = trial.begin(probe(PARTIES, antics={"east": "crash"}, resumable=True))
    failed = trial.client().wait(job.id)
    assert failed.cause == "The party east stopped: KeyError. Its agent's log says where."
    assert "private 3.0" in trial.logs()
    trial.client().resume(job.id)
    report = trial.client().report(job.id)
    assert (report.result, report.charges) == (6, failed.charges)


def test_a_job_goes_on_without_a_party_that_may_leave(trial):
    report = trial.run(probe(PARTIES, antics={"east": "crash"}, may_leave=["east"]))
    assert report.result == 3
    assert "The party east stopped" in report.notes[-1]


def test_no_row_is_read_before_the_charge(trial):
    failed = trial.client().wait(trial.begin(probe(PARTIES, antics={"east": "peek"})).id)
    assert "RuntimeError" in failed.cause
    assert failed.charges == []


def test_a_failure_before_the_charge_is_free_and_keeps_the_approvals(trial):
    job = trial.begin(probe(PARTIES, antics={"east": "refuse"}))
    failed = trial.client().wait(job.id)
    assert failed.cause == "The party east stopped: Not today. Nothing was charged."
    trial.client().resume(job.id)
    assert len(trial.client().report(job.id).charges) == 3


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"peers": {"north": "ab" * 32}}, "has not pinned the key that the policy gives north"),
        ({"owners": ["someone"]}, "not among the `owners` in its file"),
        ({"datasets": {}}, "does not say where `south_rows` is"),
        ({"datasets": {"south_rows": SOUTH | {"source": "/nowhere.csv"}}}, "cannot be read"),
        ({"budget": {"epsilon": 0.01, "delta": 1e-6}}, "past the `budget` in its own file"),
    ],
)
def test_a_party_refuses_for_free_what_its_own_file_does_not_allow(trial, changes, cause):
    restart(trial, "south", **changes)
    failed = trial.client().wait(trial.begin(probe()).id)
    restart(trial, "south")
    assert cause in failed.cause
    assert failed.charges == []


def test_of_two_jobs_that_fit_a_party_only_alone_one_is_refused_for_free(trial, tmp_path):
    shutil.copy(trial.site.state_of("south") / KEY_FILE, tmp_path)  # with an empty account
    trial.processes["south"].terminate()
    trial.processes["south"].join()
    jobs = [trial.begin(probe(epsilon=2)) for _ in range(2)]
    restart(trial, "south", state=tmp_path, budget={"epsilon": 2, "delta": 1e-6})
    ended = {job.state: job for job in (trial.client().wait(each.id) for each in jobs)}
    restart(trial, "south")
    assert ended.keys() == {"done", "failed"}
    assert "past the `budget`" in ended["failed"].cause
    assert ended["failed"].charges == []


def test_an_agent_with_another_key_is_not_let_in(trial, tmp_path):
    make_key(tmp_path)
    restart(trial, "south", state=tmp_path)
    failed = trial.client().wait(trial.begin(probe(stall_seconds=1)).id)
    eventually(lambda: "no party with that name and key" in (tmp_path / "agent.log").read_text())
    restart(trial, "south")
    assert "south did not connect" in failed.cause
    assert failed.charges == []


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_a_job_outlives_its_gateway_with_messages_on_the_way(trial, how):
    job, workers = holding(trial, megabytes=6)
    getattr(trial.processes[None], how)()
    trial.processes[None].join()
    (folder(trial, job, "south") / "go").touch()
    trial.start_gateway()
    report = trial.client().report(job.id)
    assert (report.result, len(report.charges)) == (6, 3)
    assert {name: worker(trial, job, name) for name in PARTIES} == workers


def test_a_second_agent_of_one_party_costs_nothing(trial, tmp_path):
    first, state = trial.processes["south"], trial.site.state_of("south")
    trial.start_party("south")
    trial.processes["south"].join(60)
    assert "An agent is already running" in trial.logs()
    shutil.copy(state / "party.key", tmp_path)  # as on another host
    trial.start_party("south", state=tmp_path)
    assert [trial.run(probe(megabytes=1)).result for _ in range(3)] == [3, 3, 3]
    trial.processes["south"].terminate()
    trial.processes["south"].join()
    trial.processes["south"] = first


def test_a_freeze_stops_a_running_job(trial):
    job, workers = holding(trial)
    officer = Client(trial.url, trial.tokens[OFFICER])
    officer.call("POST", "/v1/policy/freeze", {"datasets": ["east_rows"], "reason": "a test"})
    assert "frozen `east_rows`" in trial.client().wait(job.id).cause
    assert_all_end(workers)


def test_the_ledger_verifies_after_it_all(trial):
    verified = run("audit", "verify", "--state", trial.site.folder / "ledger")
    assert verified.returncode == 0, verified.stdout + verified.stderr
