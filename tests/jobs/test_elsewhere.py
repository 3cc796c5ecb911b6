"""A job without agents, whose server may die or fall silent."""

from datetime import timedelta

import pytest

from epsiledger.client.calls import RequestFailed
from epsiledger.gateway import chores
from epsiledger.gateway.jobs.queue import fail_abandoned
from tests.support.jobs import eventually, probe


def renew(desk, job, user="analyst"):
    progress = {"step": "training", "done": 1, "of": 2}
    return desk.call(user, "POST", f"/v1/jobs/{job.id}/renew", progress)


def after(desk, job, seconds):
    desk.clock.now += timedelta(seconds=seconds)
    fail_abandoned(desk.gateway)
    return desk.jobs().get(job.id)


def test_it_fails_by_silence_and_goes_on_under_its_charge_when_it_is_heard(desk):
    job = desk.approved(probe(stall_seconds=100))
    with pytest.raises(RequestFailed, match="is approved"):
        renew(desk, job)
    assert after(desk, job, 1000).state == "approved"
    desk.start(job)
    assert after(desk, job, 99).state == "running"
    assert renew(desk, job)["parties"][0]["progress"]["done"] == 1
    assert after(desk, job, 99).state == "running"
    assert after(desk, job, 2).cause == "Whatever runs it has been silent for 100 s."
    with pytest.raises(RequestFailed, match="is failed"):
        desk.start(job)

    assert renew(desk, job)["state"] == "running" and after(desk, job, 101).state == "failed"
    assert desk.finish(job)["report"]["seconds"] == 301 and len(desk.entries()) == 2


def test_nothing_brings_back_a_cancelled_or_forbidden_run(desk):
    cancelled, frozen = (desk.approved(probe()) for _ in range(2))
    for job in (cancelled, frozen):
        desk.start(job)
    with pytest.raises(RequestFailed, match="Only its submitter"):
        renew(desk, frozen, "ida")
    assert after(desk, cancelled, 601).state == "failed"
    desk.jobs().cancel(cancelled.id)
    with pytest.raises(RequestFailed, match="is cancelled"):
        renew(desk, cancelled)
    desk.call(
        "officer", "POST", "/v1/policy/freeze", {"datasets": ["north_rows"], "reason": "a test"}
    )
    with pytest.raises(RequestFailed, match="frozen"):
        renew(desk, frozen)


def test_a_chore_that_breaks_stops_no_other(open_desk, policy, monkeypatch):
    monkeypatch.setattr(chores, "_CHORES", (lambda _: 1 / 0, *chores._CHORES))
    desk = open_desk(policy)
    desk.start(job := desk.approved(probe()))
    desk.clock.now += timedelta(hours=1)
    desk.gateway.job_news.tell()
    eventually(lambda: desk.jobs().get(job.id).state == "failed")
