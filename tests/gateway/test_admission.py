"""Neither a greedy user nor a slow source starves the others."""

import asyncio
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from contextlib import ExitStack, closing
from itertools import islice
from types import SimpleNamespace

import psycopg
import pytest
import uvicorn
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from epsiledger.errors import RateLimited, Unauthenticated
from epsiledger.gateway import admission
from epsiledger.gateway.admission import Admission, Shares
from epsiledger.gateway.identity.credentials import TokenHash
from epsiledger.gateway.jobs.relay import Relay
from epsiledger.gateway.slow_clients import ImpatientHttp
from epsiledger.gateway.wire.grammar import read_commands
from epsiledger.gateway.wire.logins import Login
from epsiledger.gateway.wire.queries import Bound, Queries
from epsiledger.gateway.wire.settings import Settings
from epsiledger.keys import public_key_of
from epsiledger.ledger.tokens import issue_token, token_hash
from epsiledger.workflows.tickets import Pass
from tests.support.gateways import Site, clinic_policy, run
from tests.wire.clients import Wire

SQL = "SELECT count(*) FROM visits"


def test_a_user_over_their_rate_is_refused_for_free_and_others_are_not(
    clinic_file, serve, tmp_path
):
    where = "--state", tmp_path / "state"
    served = serve(clinic_policy(clinic_file, unlimited=True), where, "--user-rate", "0.1")
    replies = [served.query(SQL, fresh=True) for _ in range(4)]
    last = replies[-1]
    assert (last.status_code, last.json()["code"]) == (429, "rate_limited")
    assert last.headers["Retry-After"] and "over 0.1 queries a second" in last.json()["detail"]
    assert served.query(SQL, user="ben").status_code == 200
    entries = served.call("GET", "/v1/history").json()["entries"]
    assert len(entries) == sum(reply.is_success for reply in replies) > 0


def test_a_stalled_source_holds_up_only_those_who_read_it(postgres, clinic_file, serve, tmp_path):
    policy, url = clinic_policy(clinic_file, unlimited=True), postgres.copy_of(clinic_file)
    policy["datasets"]["slow"] = policy["datasets"]["clinic"] | {"source": url}
    policy["grants"].append({"team": "growth", "dataset": "slow"})
    served = serve(policy, ("--state", tmp_path / "state"), "--user-queries", "6")
    served.token("ana"), served.token("ben")
    with ThreadPoolExecutor(60) as threads, psycopg.connect(url) as blocker:
        blocker.execute("LOCK TABLE visits")
        stuck = [threads.submit(served.query, SQL, dataset="slow", fresh=True) for _ in range(60)]
        # Six run and 48 wait: more than a server has threads by default.
        refused = [each.result() for each in islice(as_completed(stuck), 6)]
        assert {reply.json()["code"] for reply in refused} == {"rate_limited"}
        assert served.query(SQL, user="ben", dataset="clinic").status_code == 200
        assert sum(each.done() for each in stuck) == 6
        blocker.rollback()
    assert sum(each.result().is_success for each in stuck) == 54
    assert len(served.call("GET", "/v1/history").json()["entries"]) == 54


def test_plain_text_beyond_loopback_must_be_asked_for(clinic_file, serve, tmp_path):
    served = serve(clinic_policy(clinic_file))
    refused = run("serve", served.policy_path, *served.where, "--host", "0.0.0.0", "--port", "0")
    assert refused.returncode and "--without-tls" in refused.stderr


def test_many_users_queues_together_leave_threads_for_others(monkeypatch):
    monkeypatch.setattr(admission, "_WAITING_OF_ALL_USERS", 3)
    turns, users = Admission(Shares(user_queries=1)), ["ana", "ben"]

    def query(user):
        with turns.of_user(user):
            return user

    for _ in range(2):  # the seats are given back
        with ThreadPoolExecutor(5) as threads, ExitStack() as running:
            for user in users:
                running.enter_context(turns.of_user(user))
            queued = [threads.submit(query, user) for user in [*users, *users]]
            assert isinstance(next(as_completed(queued, 10)).exception(), RateLimited)
            assert query("cora") == "cora"
        assert sum(each.exception() is None for each in queued) == 3


def test_a_service_accounts_users_together_run_four_shares():
    turns = Admission(Shares(user_queries=1))

    def query(user, via):
        with turns.of_user(user, via) as has_waited:
            return has_waited

    with ThreadPoolExecutor() as threads, ExitStack() as running:
        for user in "abcd":
            running.enter_context(turns.of_user(user, "bi"))
        fifth = threads.submit(query, "e", "bi")
        assert not wait([fifth], 0.3).done and not query("f", None)
    assert fifth.result()


def test_two_users_cannot_fill_a_source_and_whoever_has_least_goes_next():
    turns, served = Admission(Shares(source_queries=4)), []

    def query(user):
        with turns.to_source("clinic", user) as has_waited:
            served.append(user)
            return has_waited

    with ThreadPoolExecutor() as threads, ExitStack() as running:
        for user in ("ana", "ben", "ana"):
            running.enter_context(turns.to_source("clinic", user))
        greedy = threads.submit(query, "ben")
        assert not wait([greedy], 0.2).done and not query("cora")
        with turns.to_source("clinic", "dora"):
            later = threads.submit(query, "eve")
            assert not wait([later], 0.2).done
        assert later.result() and not greedy.done()
    assert served == ["cora", "eve", "ben"]


def test_a_flood_of_bad_tokens_is_slowed_and_refused_and_holds_up_no_known_user(
    clinic_file, tmp_path, monkeypatch
):
    monkeypatch.setattr(admission, "_STRANGERS_AT_ONCE", 1)
    monkeypatch.setattr(admission, "_FAILURES_A_SECOND", 1e-9)  # the burst is then one
    slowed = threading.Event()
    pausing = SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: slowed.wait(60))
    monkeypatch.setattr(admission, "time", pausing)
    key = Ed25519PrivateKey.generate()
    parties = {"north": {"owners": ["ana"], "key": public_key_of(key)}}
    with (
        closing(Site(clinic_policy(clinic_file) | {"parties": parties}, tmp_path)) as site,
        ThreadPoolExecutor(10) as pool,
    ):
        relay = Relay(site.gateway)
        shown = Pass(party="north", ledger_key=relay.ledger_key).header(key)["Authorization"]
        check, token = site.gateway.authenticate, issue_token(site.ledger, "ana")
        check(token)
        with pytest.raises(Unauthenticated):
            check("wrong")
        flood = [pool.submit(check, f"wrong {at}") for at in range(10)]  # one runs and eight wait
        assert isinstance(next(as_completed(flood, 60)).exception(), RateLimited)
        assert check(token).name == "ana" and sum(each.done() for each in flood) == 1
        relay.recognise("north", shown)
        with pytest.raises(RateLimited):
            relay.recognise("north", "Bearer wrong")
        slowed.set()
    assert sum(isinstance(each.exception(), Unauthenticated) for each in flood) == 9


def test_a_users_descriptions_take_turns_and_others_do_not_wait(clinic_file, tmp_path):
    def describe(user):
        login = Login(user, TokenHash(token_hash(issue_token(site.ledger, user))), None)
        bound = Bound(read_commands(SQL)[0], Settings.starting(user, {}))
        return Queries(site.gateway, login, "clinic", 1).describe(bound)

    with closing(Site(clinic_policy(clinic_file), tmp_path)) as site, ThreadPoolExecutor() as pool:
        with site.gateway.admission.to_prepare("ana"), site.gateway.admission.to_prepare("ana"):
            third, described = pool.submit(describe, "ana"), describe("ben")
            assert not wait([third], 0.3).done
        assert third.result() == described


def with_service_account(clinic_file):
    policy = clinic_policy(clinic_file, unlimited=True)
    policy["users"]["bi"] = {"roles": [], "acts_for": {"users": ["ana", "ben"]}}
    return policy


def test_a_service_account_leaves_connections_for_others(clinic_file, tmp_path):
    limits = "--pg-connections=4", "--pg-user-connections=2"
    with (
        closing(Wire(with_service_account(clinic_file), tmp_path, *limits)) as wire,
        ExitStack() as held,
    ):
        for user in ("ana", "ana", "ben"):
            held.enter_context(wire.connect("bi", options=f"-c role={user}"))
        with pytest.raises(psycopg.OperationalError, match="that an account may, 3"):
            wire.connect("bi", options="-c role=ben")
        wire.connect("ben").close()


WHOLE = b"GET / HTTP/1.1\r\nHost: here\r\n\r\n"


@pytest.mark.parametrize(
    ("sent", "answers"),
    [
        (b"", 0),
        (WHOLE[:-2], 0),
        (b"POST / HTTP/1.1\r\nHost: here\r\nContent-Length: 9\r\n\r\nhalf", 0),
        (WHOLE, 1),
    ],
)
def test_a_request_must_arrive_in_time_but_its_answer_may_take_longer(monkeypatch, sent, answers):
    monkeypatch.setattr(ImpatientHttp, "seconds_to_send", 0.3)

    async def slow(scope, receive, send):
        await receive(), await asyncio.sleep(1)
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})

    async def received(listener):
        options = {"lifespan": "off", "log_config": None, "timeout_keep_alive": 60}
        server = uvicorn.Server(uvicorn.Config(slow, http=ImpatientHttp, **options))
        serving = asyncio.create_task(server.serve([listener]))
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        with closing(writer):
            writer.write(sent)
            await asyncio.sleep(0.1)
            writer.write(b"\r\n" * answers)  # the next request never comes
            replies = await asyncio.wait_for(reader.read(), 10)
        server.should_exit = True
        await serving
        return replies

    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert asyncio.run(received(listener)).count(b"204 No Content") == answers
