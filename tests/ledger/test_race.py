"""32 clients race for the last of a budget, while the gateway is killed under them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.gateways import clinic_policy, run

CLIENTS, QUERIES, AFFORDABLE = 32, 96, 60
SQL = "SELECT region, sum(cost) FROM visits GROUP BY 1"


def test_nothing_is_overspent_and_each_key_gets_one_answer(serve, where, clinic_file):
    policy = clinic_policy(clinic_file, unlimited=True)
    budget = {"epsilon": AFFORDABLE / 10, "delta": 1e-6}
    policy["populations"]["patients"] = {"budget": budget, "composition": "basic"}
    served = serve(policy, where)
    served.token("ana")
    is_up, answered, broken = threading.Event(), threading.Semaphore(0), []
    is_up.set()

    def ask(number):
        for _ in range(50):
            try:
                response = served.query(SQL, key=f"key {number}", epsilon=0.1, fresh=True)
            except httpx.TransportError:
                broken.append(number)
                assert is_up.wait(60)
            else:
                answered.release()
                return response
        raise AssertionError("the gateway never came back")

    with ThreadPoolExecutor(CLIENTS) as pool:
        first = pool.map(ask, range(QUERIES))
        for _ in range(2):
            assert all(answered.acquire(timeout=60) for _ in range(8))
            is_up.clear()
            served.kill()
            served.start()
            is_up.set()
        first = list(first)
        again = list(pool.map(ask, range(QUERIES)))

    assert broken, "no request was in flight at a kill"
    answers = [response.json() for response in first if response.status_code == 200]
    refusals = {response.json()["code"] for response in first if response.status_code != 200}
    entries = served.call("GET", "/v1/audit/entries?limit=1000", "cora").json()["entries"]
    assert (len(answers), refusals) == (AFFORDABLE, {"budget_spent"})
    assert sorted(a["charge"]["id"] for a in answers) == sorted(entry["id"] for entry in entries)
    assert [response.json() for response in again if response.status_code == 200] == answers
    assert run("audit", "verify", *where).returncode == 0
