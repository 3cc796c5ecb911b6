from contextlib import closing
from pathlib import Path

import pytest

from epsiledger.cli.trials.sites import Site
from epsiledger.client.calls import Client
from epsiledger.client.jobs import Jobs
from epsiledger.ledger.tokens import issue_token
from tests.console.visitors import Office
from tests.support.jobs import probe


class Desk(Office):
    """A gateway in this process, with no agents."""

    def jobs(self, user="analyst"):
        return Jobs(self.url, issue_token(self.ledger, user))

    def call(self, user, method, path, body=None):
        with closing(Client(self.url, issue_token(self.ledger, user))) as client:
            return client.call(method, path, body)

    def approved(self, spec):
        job = self.jobs().submit({"elsewhere": True} | spec)
        for party in job.parties:
            job = self.jobs(party.owners[0]).approve(job.id, job.digest)
        return job

    def start(self, job):
        return self.call("analyst", "POST", f"/v1/jobs/{job.id}/start")

    def finish(self, job, result=7):
        outcome = {"result": result, "accuracy": {"summary": "Good."}}
        return self.call("analyst", "POST", f"/v1/jobs/{job.id}/finish", outcome)

    def done(self, spec):
        self.start(job := self.approved(spec))
        self.finish(job)
        return job

    def change_policy(self, policy):
        body = {
            "policy": policy,
            "reason": "a test",
            "base_version": self.gateway.caller("officer").stored.version,
        }
        assert self.call("officer", "POST", "/v1/policy", body)["status"] == "applied"


@pytest.fixture
def policy(tmp_path):
    """North and south hold a dataset each, and the gateway has a third of the same people."""
    spec = probe()
    datasets = spec["try"]["datasets"]
    datasets["own_rows"] = datasets["north_rows"]
    spec["try"]["populations"] = {}
    found = Site(spec, Path(), tmp_path).policy()
    found["users"] |= {"ida": {"roles": ["auditor"]}, "ben": {}}
    return found


@pytest.fixture
def open_desk(tmp_path, closed_after):
    return lambda policy: closed_after(Desk(policy, tmp_path / "state"))


@pytest.fixture
def desk(open_desk, policy):
    return open_desk(policy)
