"""What the relay sees, and jobs on gateways that share a PostgreSQL ledger."""

import struct
import sys
import zlib
from contextlib import closing
from datetime import timedelta

import pytest

from epsiledger.client.calls import Client
from epsiledger.client.jobs import Jobs
from epsiledger.gateway.jobs.leases import Lease, Lost
from epsiledger.gateway.jobs.queue import calls_for, fail_abandoned, note_visit
from epsiledger.gateway.jobs.rooms import Room
from epsiledger.workflows.frames import Frame
from epsiledger.workflows.parties.approvals import approve_here
from epsiledger.workflows.parties.encoding import encode
from tests.support.gateways import Served
from tests.support.jobs import eventually, probe, trial_of


def point_parties_at(trial, gateways_of):
    with closing(Client(next(iter(gateways_of.values()))[0], "none")) as client:
        key = client.call("GET", "/v1/parties/ledger-key")
    for party, gateways in gateways_of.items():
        trial.processes[party].terminate()
        trial.processes[party].join()
        trial.start_party(party, gateways=gateways, **key)


def test_the_relay_sees_no_input(open_desk, monkeypatch):
    seen, hear = [], Room.hear

    async def recording(room, party, line, message):
        seen.append(message.encode() if isinstance(message, str) else message)
        await hear(room, party, line, message)

    monkeypatch.setattr(Room, "hear", recording)
    spec, secret = probe(exact=True, megabytes=1), 73.918273645
    spec["try"]["datasets"]["south_rows"]["rows"]["t"] = f"SELECT 'only-south' AS id, {secret} AS x"
    with trial_of(spec) as trial:
        desk = open_desk(trial.site.policy())
        point_parties_at(trial, dict.fromkeys(spec["parties"], (desk.url,)))
        job = desk.jobs().submit(spec)
        for party in job.parties:
            approve_here(trial.files[party.name], job, frozenset())
            desk.jobs(party.owners[0]).approve(job.id, job.digest)
        assert desk.jobs().report(job.id).result == pytest.approx(secret + 1)

    # The probe sends its inputs to its peers as they are, so only the sealing hides them.
    spellings = [struct.pack(">d", secret), struct.pack("<d", secret), b"73.9182", b"only-south"]
    assert spellings[0] in b"".join(encode(secret))
    assert not any(spelling in message for spelling in spellings for message in seen)
    between = b"".join(message for message in seen if message[0] <= Frame.LAST_PART)
    assert len(zlib.compress(between)) > 0.999 * len(between) > 2**21 * 0.999


def test_another_gateway_takes_a_job_over(serve, postgres, monkeypatch):
    with_the_probe = "import tests.support.kinds, epsiledger.__main__"
    monkeypatch.setattr(Served, "program", [sys.executable, "-c", with_the_probe])
    spec = probe(antics={"south": "hold"}, megabytes=1)
    with trial_of(spec) as trial:
        where = "--ledger", postgres.new_database()
        first, second = (serve(trial.site.policy(), where) for _ in range(2))
        point_parties_at(
            trial, {"north": [first.url, second.url], "south": [second.url, first.url]}
        )
        jobs = Jobs(first.url, first.token("analyst"))
        job = jobs.submit(spec)
        for party in job.parties:
            Jobs(second.url, first.token(party.owners[0])).approve(job.id, job.digest)
        folder = trial.site.state_of("south") / "jobs" / job.id
        eventually(folder.exists)
        for gateway in (first, second):  # whichever of them carries it
            gateway.process.terminate()
            gateway.process.wait()
        third = serve(trial.site.policy(), where, "--port", first.url.rpartition(":")[2])
        (folder / "go").touch()
        report = Jobs(third.url, first.token("analyst")).report(job.id)
    assert (report.result, len(report.charges), report.files) == (3, 2, {"ballast.bin": 2**20})


def test_a_lapsed_lease_changes_nothing_and_an_abandoned_job_fails(desk):
    job = desk.approved(probe(elsewhere=False))
    late = Lease.take(desk.gateway, job.id, 1)
    assert Lease.take(desk.gateway, job.id, 1) is None
    desk.clock.now += timedelta(seconds=11)
    assert Lease.take(desk.gateway, job.id, 1)
    with pytest.raises(Lost):
        late.start({})
    assert desk.entries() == []
    desk.clock.now += timedelta(minutes=3)
    fail_abandoned(desk.gateway)
    assert "reached no other" in desk.jobs().get(job.id).cause


def test_an_absent_party_holds_up_nobody_and_a_called_job_keeps_its_turn(desk):
    def approved(*parties):
        desk.clock.now += timedelta(seconds=1)
        job = desk.jobs().submit(probe(parties, stall_seconds=20))
        for party in parties:
            desk.jobs(f"{party}-owner").approve(job.id, job.digest)
        return job.id

    def called():
        return {call.job for call in calls_for(desk.gateway, "north")}

    note_visit(desk.gateway, "north")
    with_south = [approved("north", "south") for _ in range(5)]
    alone = approved("north")
    assert called() == {alone}
    assert desk.jobs().get(with_south[0]).cause == "It waits for the agent of: south."
    desk.clock.now += timedelta(seconds=15.5)
    fail_abandoned(desk.gateway)
    assert "south did not connect within 20 s" in desk.jobs().get(with_south[0]).cause

    Lease.take(desk.gateway, alone, 1)
    note_visit(desk.gateway, "south")
    assert called() == {alone, *with_south[1:4]}
