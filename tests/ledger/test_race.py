"""32 clients race for the last of a budget, while the gateway is killed under them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import yaml

from epsiledger.ledger.audit import list_entries, verify
from epsiledger.ledger.tokens import issue_token
from tests.faults.machinery import GatewayProcess
from tests.support.gateways import clinic_policy, open_ledger

CLIENTS, QUERIES, AFFORDABLE = 32, 96, 60
QUERY = {"sql": "SELECT region, sum(cost) FROM visits GROUP BY 1", "epsilon": 0.1, "fresh": True}


@pytest.fixture
def gateway(where, clinic_file, tmp_path):
    policy = clinic_policy(clinic_file, unlimited=True)
    budget = {"epsilon": AFFORDABLE / 10, "delta": 1e-6}
    policy["populations"]["patients"] = {"budget": budget, "composition": "basic"}
    (tmp_path / "policy.yaml").write_text(yaml.safe_dump(policy))
    started = GatewayProcess(tmp_path / "gateway.log", tmp_path / "policy.yaml", *where)
    yield started
    started.kill()


def test_nothing_is_overspent_and_each_key_gets_one_answer(gateway, where, closed_after):
    gateway.wait()
    ledger = closed_after(open_ledger(where[1]))
    headers = {"Authorization": f"Bearer {issue_token(ledger, 'ana')}"}
    is_up, answered, broken = threading.Event(), threading.Semaphore(0), []
    is_up.set()

    def ask(number):
        for _ in range(50):
            assert is_up.wait(60)
            if (port := gateway.port) is None:
                continue
            url, key = f"http://127.0.0.1:{port}/v1/query", {"Idempotency-Key": f"key {number}"}
            try:
                response = client.post(url, json=QUERY, headers=key)
            except httpx.TransportError:
                broken.append(number)
            else:
                answered.release()
                return response
        raise AssertionError("the gateway never came back")

    client = closed_after(httpx.Client(headers=headers, timeout=60))
    with ThreadPoolExecutor(CLIENTS) as pool:
        first = pool.map(ask, range(QUERIES))
        for _ in range(2):
            assert all(answered.acquire(timeout=60) for _ in range(8))
            is_up.clear()
            gateway.kill()
            gateway.start()
            gateway.wait()
            is_up.set()
        first = list(first)
        again = list(pool.map(ask, range(QUERIES)))

    assert broken, "no request was in flight at a kill"
    answers = [response.json() for response in first if response.status_code == 200]
    refusals = {response.json()["code"] for response in first if response.status_code != 200}
    entries = list_entries(ledger, 0, 1000)
    assert (len(answers), refusals) == (AFFORDABLE, {"budget_spent"})
    assert sorted(a["charge"]["id"] for a in answers) == sorted(entry.id for entry in entries)
    assert [response.json() for response in again if response.status_code == 200] == answers
    assert verify(ledger).faults == []
