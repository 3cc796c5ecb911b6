import random
import subprocess
from contextlib import closing
from datetime import date, timedelta

import psycopg
import pytest
from sqlalchemy import event

from epsiledger.errors import LedgerUnavailable, SetupError
from epsiledger.gateway.monitoring import ledger_metrics
from epsiledger.ledger.gauges import Gauges
from epsiledger.ledger.tokens import issue_token
from tests.support.big_ledger import plain_sum
from tests.support.monitoring import SCRAPE_TOKEN, eventually
from tests.support.postgres import Postgres

COUNT = "SELECT count(*) FROM t"
BOTH_STORES = pytest.mark.parametrize("store", ["sqlite", "postgres"])


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def asker(site, user="ana"):
    headers = bearer(issue_token(site.ledger, user))
    return lambda sql, key={}, **options: site.http.post(
        "/v1/query", json={"sql": sql, **options}, headers=headers | key
    )


def with_caps(policy):
    policy["users"] |= {name: {"team": "growth"} for name in ("ana", "ben")}
    policy["grants"] = [
        {"team": "growth", "dataset": "data", "epsilon": 8},
        {"user": "ana", "dataset": "data", "epsilon": 4, "per": "day"},
    ]
    return policy


def test_only_overseers_and_the_scrape_token_may_scrape(monitored, policy):
    site = monitored(policy)
    ana, cora = (issue_token(site.ledger, user) for user in ("ana", "cora"))
    tokens = {SCRAPE_TOKEN: 200, cora: 200, ana: 403, SCRAPE_TOKEN[:-1]: 401}
    assert {t: site.http.get("/metrics", headers=bearer(t)).status_code for t in tokens} == tokens
    assert "EPSILEDGER_METRICS_TOKEN" in site.http.get("/metrics").json()["detail"]
    assert site.http.get("/v1/budget", headers=bearer(SCRAPE_TOKEN)).status_code == 401
    assert site.scrape().by("http_responses_total", "status") == {"200": 2, "401": 3, "403": 1}


def test_without_a_scrape_token_metrics_stay_shut(monitored, policy, monkeypatch):
    monkeypatch.setenv("EPSILEDGER_METRICS_TOKEN", "")
    http = monitored(policy).http
    for headers in ({}, {"Authorization": "Bearer"}, bearer(SCRAPE_TOKEN)):
        assert http.get("/metrics", headers=headers).status_code == 401
    monkeypatch.setenv("EPSILEDGER_METRICS_TOKEN", "short")
    with pytest.raises(SetupError, match="at least 16"):
        monitored(policy)


def test_queries_are_counted_by_how_they_ended_and_by_their_own_gateway(monitored, policy):
    site, other = monitored(policy), monitored(policy)
    ask, key = asker(site), {"Idempotency-Key": "k"}
    for sql, options in [
        *[(COUNT, {"key": key})] * 2,
        (COUNT, {}),
        ("SELECT 1", {}),
        ("SELECT 2", {"key": key}),
        ("SELECT * FROM t", {}),
        (COUNT, {"epsilon": 11, "fresh": True}),
        (COUNT, {"dataset": "invented"}),
    ]:
        ask(sql, **options)
    scrape = site.scrape()
    once = dict.fromkeys(["paid", "public", "conflict", "query_refused", "budget_spent"], 1)
    assert scrape.by("queries_total", "result", door="http", dataset="data") == once | {"reused": 2}
    assert scrape.by("queries_total", "result", dataset="") == {"forbidden": 1}
    assert other.scrape().by("queries_total", "result") == {}


def test_callers_can_add_no_series_and_no_user_is_named(monitored, policy):
    site = monitored(with_caps(policy))
    before, ask = site.scrape(), asker(site)
    ask(COUNT)
    ask("SELECT invented FROM t")
    ask(COUNT, dataset="invented")
    after = site.scrape()
    added = [each[:2] for each in after.samples if each[:2] not in [s[:2] for s in before.samples]]
    assert added == [("epsiledger_http_responses_total", {"status": "422"})]
    assert all(each.name.startswith("epsiledger_") for each in after.samples)
    assert "ana" not in after.text


def test_the_sum_of_times_tells_no_more_than_their_buckets(monitored, policy):
    site = monitored(policy)
    asker(site)(COUNT)
    assert site.scrape().value("query_duration_seconds_sum", door="http") in (0.1, 1, 10, 100)


@BOTH_STORES
def test_budgets_are_the_same_on_every_gateway_and_follow_the_policy(monitored, policy):
    site, other = monitored(with_caps(policy)), monitored(policy)
    assert other.scrape().by("budget_used_ratio", "account") == {}
    site.charge(2)
    site.charge(2, "ben")
    used = {"population people": 0.4, "team growth on data": 0.5, "grant 2 on data per day": 0.5}
    for scrape in (site.scrape(), other.scrape()):
        assert scrape.by("budget_used_ratio", "account") == used
        assert scrape.by("budget_queries_left", "kind") == {"population": 6, "team": 4, "user": 2}
        assert scrape.by("budget_limit_epsilon", "kind") == {"population": 10, "team": 8, "user": 4}
        assert (scrape.value("policy_version"), scrape.value("dataset_frozen")) == (1, 0)

    site.clock.now += timedelta(days=1)
    assert other.scrape().by("budget_used_ratio", "kind") == {"population": 0.4, "team": 0.5}
    policy["grants"].append({"team": "growth", "dataset": "data", "epsilon": 5})
    site.apply(policy | {"frozen": ["data"]})
    scrape = other.scrape()
    assert scrape.value("budget_used_ratio", kind="team") == 0.8
    assert (scrape.value("policy_version"), scrape.value("dataset_frozen")) == (2, 1)


def test_under_composition_the_share_used_is_not_a_ratio_of_epsilons(monitored, policy):
    policy["populations"]["people"]["composition"] = "gdp"
    site = monitored(policy)
    ask, room = asker(site), site.scrape().value("budget_queries_left")
    told = [ask(COUNT, fresh=True).json()["budget"] for _ in range(3)][-1]
    scrape = site.scrape()
    assert scrape.value("budget_queries_left") == told["queries_left"] == room - 3
    assert scrape.value("budget_spent_epsilon") == pytest.approx(told["epsilon_spent"])
    assert 3 / (room + 1) < scrape.value("budget_used_ratio") <= 3 / room


def test_of_a_populations_periods_the_fullest_is_shown(monitored, policy):
    policy["populations"]["people"]["unit"] = "person-month"
    policy["datasets"]["data"]["tables"]["t"]["time"] = "day"
    site = monitored(policy)
    assert site.scrape().value("budget_used_ratio") == 0
    site.charge(3, periods=(date(2025, 1, 1), date(2025, 6, 1)))
    site.charge(4, periods=(date(2025, 6, 1), date(2025, 9, 1)))
    assert site.scrape().by("budget_used_ratio", "account") == {"population people": 0.7}


def test_gauges_that_catch_up_equal_the_sums_of_the_entries(monitored, policy):
    site, rng = monitored(with_caps(policy)), random.Random(5)
    gauges, team_cap = Gauges(site.ledger, site.gateway.stored), policy["grants"][0]
    for _ in range(80):
        if (step := rng.random()) < 0.15:
            site.clock.now += timedelta(hours=15)
        elif step < 0.3:
            own = {"dataset": "data", "epsilon": 5, "per": rng.choice(["day", "week", None])}
            policy["grants"] = [team_cap, own | {"user": rng.choice(["ana", "ben"])}]
            site.apply(policy)
        else:
            site.charge(rng.randint(1, 9) / 100, rng.choice(["ana", "ben"]))
        if rng.random() < 0.6:
            found = gauges.read().gauges.values()
            sums = [plain_sum(site.ledger, each.account.scope) for each in found]
            assert [each.spent for each in found] == sums and len(sums) == 3


def test_a_ledger_that_can_only_be_read_is_not_up(monitored, policy):
    def refuse_writes(connection, *_):
        connection.execute(f"PRAGMA query_only = {is_read_only}")

    site, is_read_only = monitored(policy), True
    event.listen(site.ledger.engine, "checkout", refuse_writes)
    with pytest.raises(LedgerUnavailable):
        site.charge(0.1)
    assert site.scrape().value("ledger_up") == 0
    is_read_only = False
    assert site.scrape().value("ledger_up") == 1


def test_a_scrape_works_while_the_ledger_hangs_or_is_down(
    postgres_programs, monitored, policy, monkeypatch
):
    def scrape():
        reply = site.http.get("/metrics", headers=bearer(SCRAPE_TOKEN))
        assert "epsiledger_queries_total" in reply.text
        is_up = "epsiledger_ledger_up 1" in reply.text
        assert ("epsiledger_budget_used_ratio" in reply.text) == is_up
        return is_up

    monkeypatch.setattr(ledger_metrics, "_PATIENCE_SECONDS", 0.3)
    with closing(Postgres(postgres_programs)) as server:
        url = server.new_database()
        site = monitored(policy, url)
        eventually(scrape)
        with psycopg.connect(url) as connection:
            connection.execute("LOCK TABLE head")
            assert not scrape()
        eventually(scrape)
        server.stop()
        try:
            assert not scrape()
        finally:
            server.start()
        eventually(scrape)


def test_promtool_accepts_the_metrics_whatever_the_names(prometheus_programs, monitored, policy):
    policy["populations"] = {(name := 'a "b" \\ é}'): policy["populations"]["people"]}
    policy["datasets"]["data"]["population"] = name
    scrape = monitored(with_caps(policy)).scrape()
    subprocess.run(["promtool", "check", "metrics"], input=scrape.text.encode(), check=True)
    assert scrape.value("budget_limit_epsilon", account=f"population {name}") == 10
