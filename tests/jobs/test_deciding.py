"""Who may submit, approve and see a job, and what voids an approval."""

import json

import pytest

from epsiledger.client.calls import RequestFailed
from epsiledger.gateway.jobs.leases import Lease
from tests.support.jobs import probe


def refused(code, words):
    return pytest.raises(RequestFailed, match=f"(?s)^{code}: .*{words}")


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"kind": "prob"}, "query_refused", "did you mean `probe`"),
        ({"kind": ["probe"]}, "query_refused", "needs a known `kind`"),
        ({"epsilom": 1}, "query_refused", "did you mean `epsilon`"),
        ({"epsilon": -1}, "query_refused", "epsilon: Input should be greater than 0"),
        ({"exact": True, "epsilon": 1}, "query_refused", "has no noise"),
        ({"parties": {"nort": "north_rows"}}, "query_refused", "did you mean `north`"),
        ({"parties": {"north": "south_rows"}}, "query_refused", "held by the party south"),
        ({"parties": {"north": "own_rows"}}, "query_refused", "held by the gateway"),
        ({"parties": {"north": None}}, "query_refused", "No party brings a dataset"),
        ({"parties": {"north": "other"}}, "forbidden", "no grant for `other`"),
        ({"after": ["0" * 16]}, "not_found", "no job with that id"),
        ({"name": "x" * 600_000}, "too_large", "The spec is over"),
        ({"epsilon": 11, "delta": 1e-5}, "budget_spent", "this job would take epsilon to 11"),
    ],
)
def test_a_bad_spec_is_refused_with_its_cause(desk, changes, code, words):
    with refused(code, words):
        desk.jobs().submit(probe() | changes)
    assert (list(desk.jobs().each()), desk.entries()) == ([], [])


def test_a_retry_makes_no_second_job(desk):
    first = desk.jobs().submit(probe(), key="k")
    assert desk.jobs().submit(probe(), key="k").id == first.id
    with refused("conflict", "another spec"):
        desk.jobs().submit(probe(epsilon=2), key="k")


def test_only_owners_approve_and_nothing_starts_without_them_all(desk):
    job = desk.jobs().submit(probe(elsewhere=True))
    for user in ("analyst", "officer"):
        with refused("forbidden", "owns no party"):
            desk.jobs(user).approve(job.id, job.digest)
    half = desk.jobs("north-owner").approve(job.id, job.digest)
    assert (half.state, half.cause) == ("waiting", "It waits for an owner of: south.")
    with refused("conflict", "is waiting"):
        desk.start(job)
    declined = desk.jobs("south-owner").decline(job.id, "no\x1b[2J")
    assert declined.cause == "It was declined by south-owner: no\\x1b[2J"
    with refused("conflict", "is declined"):
        desk.jobs("south-owner").approve(job.id, job.digest)
    assert desk.entries() == []


def test_a_revision_voids_approvals_and_the_old_digest(desk):
    job = desk.approved(probe())
    revised = desk.jobs().revise(job.id, probe(elsewhere=True, epsilon=3))
    assert (revised.state, [each.approved_by for each in revised.parties]) == (
        "waiting",
        [None] * 2,
    )
    with refused("conflict", "not the one that you read"):
        desk.jobs("north-owner").approve(job.id, job.digest)


def test_a_charged_job_cannot_be_revised_or_started_again(desk):
    desk.start(job := desk.approved(probe()))
    with refused("conflict", "is running"):
        desk.jobs().revise(job.id, probe(epsilon=3))
    with refused("conflict", "is running"):
        desk.start(job)
    assert len(desk.entries()) == 2


def test_a_change_to_its_datasets_voids_approvals_and_another_does_not(desk, policy):
    unaffected, affected = desk.approved(probe(["north"])), desk.approved(probe())
    policy["datasets"]["south_rows"]["tables"] = {"t": {"person": "x"}}
    desk.change_policy(policy)
    assert desk.start(unaffected)["state"] == "running"
    with refused("conflict", "approve it anew"):
        desk.start(affected)
    assert desk.jobs().get(affected.id).digest != affected.digest
    assert len(desk.entries()) == 1


def test_a_lost_grant_stops_a_job_and_hides_a_result(desk, policy):
    done, approved = desk.done(probe()), desk.approved(probe())
    desk.change_policy(policy | {"grants": []})
    with refused("forbidden", "no longer allows this job"):
        desk.start(approved)
    assert desk.jobs().get(done.id).report is None
    assert desk.jobs("north-owner").get(done.id).report.result == 7


def test_who_sees_a_job_and_its_result(desk):
    private, exact = desk.done(probe(["north"])), desk.done(probe(["north"], exact=True))
    for user in ("ben", "south-owner"):
        assert list(desk.jobs(user).each()) == []
        with refused("not_found", "no job"):
            desk.jobs(user).get(private.id)
    results = {
        user: [bool(desk.jobs(user).get(job.id).report) for job in (private, exact)]
        for user in ("analyst", "north-owner", "ida")
    }
    assert results == {"analyst": [True, True], "north-owner": [True, True], "ida": [True, False]}
    with refused("forbidden", "south had no part in it"):
        desk.jobs().submit(probe(after=[exact.id]))
    desk.call("officer", "POST", "/v1/policy/freeze", {"reason": "a test"})
    assert "frozen" in desk.jobs("north-owner").get(private.id).cause


def test_an_exact_job_needs_a_policy_that_allows_it(open_desk, policy):
    desk = open_desk(policy | {"exact_disclosures": ["north_rows"]})
    with refused("forbidden", "allows `south_rows` no exact disclosure"):
        desk.jobs().submit(probe(exact=True))


def test_a_query_does_not_reach_a_partys_dataset(desk):
    with refused("query_refused", "stay with their party"):
        desk.call("analyst", "POST", "/v1/query", {"sql": "SELECT 1", "dataset": "north_rows"})


def test_jobs_are_paged_without_gaps(desk):
    jobs = desk.jobs()
    submitted = {jobs.submit(probe()).id for _ in range(55)}  # all at one time, by the test's clock
    assert sorted(job.id for job in jobs.each("waiting")) == sorted(submitted)


def test_a_renamed_dataset_keeps_its_results_and_its_freeze(desk, policy):
    job = desk.done(probe())
    desk.change_policy(json.loads(json.dumps(policy).replace("north_rows", "renamed")))
    assert desk.jobs().get(job.id).report.result == 7
    desk.call("officer", "POST", "/v1/policy/freeze", {"datasets": ["renamed"], "reason": "a test"})
    assert desk.jobs("north-owner").get(job.id).report is None


def test_a_higher_budget_keeps_the_approvals(desk, policy):
    job = desk.approved(probe())
    policy["populations"]["people"] = {"budget": {"epsilon": 20, "delta": 1e-5}}
    desk.change_policy(policy)
    assert desk.start(job)["digest"] == job.digest


def test_resuming_takes_up_a_mended_policy_and_shows_it(desk, policy):
    job = desk.approved(probe())
    Lease.take(desk.gateway, job.id, 1).fail("A typo.")
    policy["datasets"]["south_rows"]["tables"] = {"t": {"person": "mended"}}
    desk.change_policy(policy)
    resumed = desk.jobs().resume(job.id)
    assert resumed.cause.startswith("It rests on a policy that has changed. It waits for an owner")
    assert resumed.rests_on["datasets"]["south_rows"]["tables"] == {"t": {"person": "mended"}}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            '"disjoint": ["north_rows", "south_rows"]',
            '"disjoint": []',
            "no longer declared disjoint",
        ),
        ('"owners": ["south-owner"]', '"owners": ["ben"]', "no longer owns south"),
        ("[0, 100]", "[0, 50]", "definition of `north_rows` has changed"),
        ('"owners": ["south-owner"]', '"owners": ["south-owner", "ben"]', None),
        ('"x": {', '"id": {"type": "integer"}, "x": {', None),
    ],
)
def test_a_charged_job_stops_when_what_it_rests_on_is_withdrawn(open_desk, policy, old, new, cause):
    policy["populations"]["people"]["disjoint"] = ["north_rows", "south_rows"]
    desk = open_desk(policy)
    job = desk.approved(probe(resumable=True, elsewhere=False))
    (lease := Lease.take(desk.gateway, job.id, 1)).start({})
    desk.change_policy(json.loads(json.dumps(policy).replace(old, new)))
    lease.renew()
    if cause is None:
        assert desk.jobs().get(job.id).state == "running"
    else:
        assert cause in desk.jobs().get(job.id).cause
        with refused("forbidden", cause):
            desk.jobs().resume(job.id)
