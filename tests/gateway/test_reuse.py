"""Never pay twice."""

import math
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import duckdb
import numpy as np
import pytest
from sqlmodel import select

from epsiledger.errors import BudgetSpent, QueryRefused, SetupError, TooLarge
from epsiledger.gateway import flights, release_path
from epsiledger.gateway.quotes import Quote
from epsiledger.ledger.pieces import delete_expired_pieces
from epsiledger.ledger.policies import refresh_dataset
from epsiledger.ledger.tables import StoredPiece
from epsiledger.mechanisms.noise import Noise
from tests.support.comparing import assert_same_rows, plain_rows
from tests.support.gateways import clinic_policy, policy_for

CUBE = """SELECT date_trunc('month', visited_at), region, insured, count(*), avg(cost),
          count(DISTINCT patient_id) FROM visits GROUP BY 1, 2, 3"""
BY_REGION = "SELECT region, count(*) FROM visits GROUP BY 1"
PATIENTS = "SELECT plan, count(*) FROM patients GROUP BY 1"


@pytest.fixture
def policy(clinic_file):
    return clinic_policy(clinic_file, unlimited=True)


@pytest.fixture
def site(policy, open_site):
    return open_site(policy)


@pytest.fixture
def draws(monkeypatch):
    """The strength of each draw."""
    seen, add = [], Noise.add
    monkeypatch.setattr(Noise, "add", lambda n, values: seen.append(n.strength) or add(n, values))
    return seen


def spent(site):
    """μ², in which Gaussian charges add."""
    return sum(entry.price.noise.strength**2 for entry in site.entries())


def half_widths(answer):
    return [(ends[1] - ends[0]) / 2 for row in answer.intervals for ends in row if ends]


def test_another_order_of_anything_is_free(site):
    paid = site.ask(
        """SELECT plan, region, count(*), sum(cost) FROM visits v JOIN patients p USING (patient_id)
           WHERE age > 30 AND region IN ('north', 'south') GROUP BY 1, 2""",
        epsilon=1,
    )
    again = site.ask(
        """WITH v AS (SELECT *, cost AS paid FROM visits WHERE region IN ('south', 'north'))
           SELECT sum(paid), count(1), region, plan FROM patients p, v
           WHERE 30 < age AND v.patient_id = p.patient_id GROUP BY region, plan""",
        user="ben",
        epsilon=1,
    )
    assert again.charge is None
    assert sorted(map(str, paid.rows)) == sorted(
        str(row[::-1][:2] + row[1::-1]) for row in again.rows
    )


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*), sum(cost) FROM visits",
        "SELECT region, avg(cost) FROM visits WHERE insured GROUP BY 1",
        "SELECT insured, count(*) FROM visits WHERE region IN ('north', 'lakes') GROUP BY 1",
        "SELECT left(region, 1), count(*) FROM visits WHERE region <> 'east' GROUP BY 1",
        "SELECT date_trunc('quarter', visited_at), count(cost) FROM visits GROUP BY 1",
        "SELECT to_char(visited_at, 'Mon YYYY'), count(*) FROM visits GROUP BY 1",
        "SELECT count(*) FROM visits WHERE '2025-03-01' <= visited_at AND visited_at < '2025-5-1'",
        """SELECT date_trunc('month', visited_at), count(DISTINCT patient_id) FROM visits
           WHERE region = 'north' AND NOT insured GROUP BY 1""",
    ],
)
def test_slices_and_roll_ups_are_free_and_right(site, clinic_url, sql):
    site.ask(CUBE)
    answer = site.ask(sql)
    assert answer.charge is None
    assert_same_rows(answer, plain_rows(clinic_url, sql))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(DISTINCT patient_id) FROM visits",
        "SELECT count(*) FROM visits WHERE age > 30",
        "SELECT count(*) FROM visits WHERE visited_at >= '2025-03-02'",
        "SELECT count(*) FROM visits WHERE visited_at <= '2025-03-01'",
        "SELECT date_trunc('week', visited_at), count(*) FROM visits GROUP BY 1",
        "SELECT count(*) FROM visits WHERE region = 'mars'",
        "SELECT sum(age) FROM visits",
        "SELECT count(*) FROM visits JOIN patients USING (patient_id)",
    ],
)
def test_what_the_cells_cannot_tell_is_paid_for(site, sql):
    site.ask(CUBE)
    assert site.ask(sql).charge


def test_unlisted_values_are_not_taken_for_null_in_a_slice(policy, open_site, clinic_url):
    policy["datasets"]["clinic"]["tables"]["visits"]["columns"]["region"]["values"] = [
        "north",
        "east",
    ]
    site = open_site(policy)
    site.ask(BY_REGION)
    for condition, is_free in (("= 'north'", True), ("<> 'north'", False), ("IS NULL", False)):
        sql = f"SELECT count(*) FROM visits WHERE region {condition}"
        answer = site.ask(sql)
        assert (answer.charge is None) == is_free
        assert_same_rows(answer, plain_rows(clinic_url, sql))


def test_a_roll_up_is_free_only_within_the_tolerance(policy, open_site):
    total = "SELECT count(*) FROM patients"
    site = open_site(policy)
    site.ask(PATIENTS, epsilon=1)
    rolled_up = site.ask(total, epsilon=1)
    assert rolled_up.charge is None and "worked out for free" in str(rolled_up.notes)
    assert half_widths(rolled_up)[0] == pytest.approx(2 * half_widths(site.ask(PATIENTS))[0], abs=2)
    assert site.ask(total, epsilon=2).charge  # more was asked for than anyone has paid
    policy["datasets"]["clinic"]["query"]["tolerance"] = 0
    strict = open_site(policy, "strict")
    strict.ask(PATIENTS, epsilon=1)
    assert strict.ask(total, epsilon=1).charge


def test_an_overlapping_query_pays_only_for_what_is_new(site, draws):
    counted = site.ask(BY_REGION, epsilon=1)
    first, _ = spent(site), draws.clear()
    both = site.ask("SELECT region, count(*), sum(cost) FROM visits GROUP BY 1", epsilon=1)
    assert [row[:2] for row in both.rows] == counted.rows
    assert spent(site) - first == pytest.approx(first / 2, rel=0.01)
    assert math.hypot(*draws) <= site.entries()[-1].price.noise.strength


def test_selected_keys_are_remembered(site):
    counts = site.ask("SELECT diagnosis, count(*) FROM visits GROUP BY 1", epsilon=1)
    sums = site.ask("SELECT diagnosis, sum(cost) FROM visits GROUP BY 1", epsilon=1)
    assert [row[0] for row in sums.rows] == [row[0] for row in counts.rows] != []
    assert [entry.selects_keys for entry in site.entries()] == [True, False]
    assert "selected privately" in str(sums.notes)


def test_a_bound_is_remembered_for_other_keys(site):
    site.ask("SELECT insured, sum(cost) FROM visits GROUP BY 1", epsilon=1, mechanism="laplace")
    other = site.ask("SELECT age, sum(cost) FROM visits GROUP BY 1", epsilon=1, mechanism="laplace")
    assert 0.7 < other.charge.epsilon < 0.95


@pytest.mark.parametrize("sql", [PATIENTS, BY_REGION])
@pytest.mark.parametrize("higher", [1.5, 5])
def test_a_top_up_costs_no_more_than_asking_once(policy, open_site, sql, higher):
    stepwise, at_once = open_site(policy), open_site(policy, "at once")
    stepwise.ask(sql, epsilon=1)
    topped_up, direct = stepwise.ask(sql, epsilon=higher), at_once.ask(sql, epsilon=higher)
    assert topped_up.charge.epsilon < higher and spent(stepwise) <= spent(at_once) * 1.002
    assert stepwise.ask(sql, epsilon=higher).charge is None
    if sql == PATIENTS:
        assert half_widths(topped_up)[0] == pytest.approx(half_widths(direct)[0], abs=1)


def test_a_top_up_is_as_precise_as_it_says(site):
    sql = (
        "SELECT birth_year, sex, plan, count(*) FROM patients WHERE plan = 'basic' GROUP BY 1, 2, 3"
    )
    site.ask(sql, epsilon=4)
    noisy, truth = site.rows(sql, epsilon=6), site.rows(sql, fresh=True)
    errors = [row[3] - true[3] for row, true in zip(noisy, truth, strict=True) if true[3] > 5]
    wished = site.entries()[0].price.of_strength(
        math.sqrt(sum(e.price.noise.strength**2 for e in site.entries()[:2])), False
    )
    assert wished.epsilon == pytest.approx(6, rel=0.01)
    assert 0.6 < np.std(errors) / math.hypot(wished.noise.deviation, 12**-0.5) < 1.4


def test_identical_queries_in_flight_pay_once_across_gateways(policy, open_site):
    sites = [open_site(policy), open_site(policy)]
    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(lambda at: sites[at % 2].ask(BY_REGION, epsilon=1), range(12)))
    assert len(sites[0].entries()) == 1 and all(each.rows == answers[0].rows for each in answers)


def test_a_query_does_not_wait_for_a_purchase_that_failed_here(site, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(release_path, "record_stage", lambda *rows: 1 / 0)
        site.ask(PATIENTS)
    monkeypatch.setattr(flights, "_POLL_SECONDS", None)  # a wait would fail
    assert site.ask(PATIENTS).charge and len(site.entries()) == 2


@pytest.mark.parametrize("asked", [{"epsilon": 1}, {"error": 20.0}])
def test_a_retry_that_finds_the_pieces_of_another_try_reports_their_charge(
    clinic_file, open_site, monkeypatch, asked
):
    """The first try overtakes the retry after it has looked for its key, and is slow to answer."""
    policy = clinic_policy(clinic_file)
    policy["populations"]["patients"]["composition"] = "basic"
    site, basket = open_site(policy), Quote.basket

    def overtaken(*arguments):
        monkeypatch.setattr(Quote, "basket", basket)
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(release_path, "record_answer", lambda *_: 1 / 0)
            site.ask(PATIENTS, key="k", **asked)
        return basket(*arguments)

    monkeypatch.setattr(Quote, "basket", overtaken)
    charge = site.ask(PATIENTS, key="k", **asked).charge
    assert charge.epsilon == pytest.approx(sum(entry.epsilon for entry in site.entries()))


def test_a_pooled_answer_is_as_old_as_its_first_draw(site):
    first = site.ask(PATIENTS, epsilon=1)
    site.clock.now += timedelta(hours=1)
    topped_up = site.ask(PATIENTS, epsilon=1.5)
    assert topped_up.charge and topped_up.as_of == first.as_of


def test_a_later_stage_is_reused_only_with_the_stage_that_it_was_read_with(site):
    mean = "SELECT avg(cost) FROM visits"
    above = f"SELECT count(*) FROM visits WHERE cost > ({mean})"
    site.ask(above, epsilon=1)
    assert site.ask(above, epsilon=1).charge is None
    site.ask(mean, epsilon=50)
    assert site.ask(above, epsilon=1).charge


STEERED = """
    WITH n AS (SELECT count(*) AS c FROM patients WHERE patient_id = 7)
    SELECT count(*) FROM patients JOIN (
        SELECT i FROM generate_series(1, 60000) g(i), n
        WHERE i <= CASE WHEN c >= 1 THEN 60000 ELSE 600 END GROUP BY i) a ON i = birth_year"""


def test_a_failure_that_noise_decides_is_not_drawn_again_by_a_retry(site):
    def fails(key):
        try:
            return not site.ask(STEERED, key=key, epsilon=0.1, fresh=True)
        except TooLarge:
            return True

    failing = next(key for key in map(str, range(99)) if fails(key))
    charges = len(site.entries())
    assert all(fails(failing) for _ in range(25)) and len(site.entries()) == charges


def test_a_retry_spends_only_what_its_charge_has_left(site, draws, monkeypatch):
    sql, record = (
        "SELECT count(*) FROM visits WHERE age > (SELECT avg(age) FROM visits)",
        release_path.record_stage,
    )
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(release_path, "record_stage", lambda *rows: record(*rows) / 0)
        site.ask(sql, key="k", epsilon=1)
    site.ask(sql, key="k", epsilon=1)
    (entry,) = site.entries()
    assert 0.99 < math.hypot(*draws) / entry.price.noise.strength <= 1


def test_new_measures_line_up_with_keys_that_were_stored_in_another_order(site, clinic_url):
    site.ask("SELECT diagnosis, region, insured, count(*) FROM visits GROUP BY 1, 2, 3")
    sql = "SELECT diagnosis, insured, region, count(*), sum(cost) FROM visits GROUP BY 1, 2, 3"
    answer, truth = site.ask(sql), {row[:3]: row[4] for row in plain_rows(clinic_url, sql)}
    sums = [(row[4], float(truth[tuple(row[:3])] or 0)) for row in answer.rows if row[3]]
    assert len(sums) > 1000 and all(ours == pytest.approx(true, abs=0.1) for ours, true in sums)


@pytest.mark.parametrize(
    ("stored", "sql"),
    [
        ("x", "SELECT count(*) FROM t WHERE x BETWEEN 1 AND 9"),
        ("x", "SELECT x > 4, count(*) FROM t WHERE x IS NOT NULL GROUP BY 1"),
        ("age", "SELECT CASE WHEN age > 3 THEN 'old' ELSE 'young' END, count(*) FROM t GROUP BY 1"),
        ("age", "SELECT age > 3, count(*) FROM t GROUP BY 1"),
        ("age, age > 3", "SELECT age > 3, count(*) FROM t GROUP BY 1"),
        ("word", "SELECT left(word, 1), count(*) FROM t GROUP BY 1"),
        ("day", "SELECT extract(month FROM day), count(*) FROM t GROUP BY 1"),
    ],
)
def test_unlisted_values_are_not_lost_in_a_roll_up(tmp_path, open_site, stored, sql):
    with duckdb.connect(tmp_path / "t.duckdb") as database:
        database.execute(
            """CREATE TABLE t AS SELECT i AS p, i % 10 AS x, i % 10 AS age, 'w' || i % 3 AS word,
               DATE '2025-01-01' + (i % 2 * 365)::INT AS day FROM range(1000) r(i)"""
        )
    columns = {
        "x": {"type": "integer", "values": [1, 5, 9]},
        "age": {"type": "integer", "bounds": [0, 7]},
        "word": {"type": "text", "values": ["w0", "w1"]},
        "day": {"type": "date", "bounds": ["2025-01-01", "2025-02-28"]},
    }
    tables = {"t": {"person": "p", "max_rows": 1, "columns": columns}}
    site = open_site(policy_for(tmp_path / "t.duckdb", tables))
    site.ask(f"SELECT {stored}, count(*) FROM t GROUP BY {stored}")
    assert site.rows(sql) == site.rows(sql, fresh=True)


def test_better_keys_of_another_measure_leave_an_answer_as_it_was(site):
    counts = "SELECT diagnosis, count(*) FROM visits GROUP BY 1"
    first = site.ask(counts, epsilon=1)
    site.ask("SELECT diagnosis, sum(cost) FROM visits GROUP BY 1", epsilon=20)
    again = site.ask(counts, epsilon=1)
    assert again.charge is None and again.rows == first.rows
    assert min(half_widths(site.ask(counts, epsilon=1.01))) < 3 * min(half_widths(first))


def test_a_top_up_in_another_order_is_pooled(site):
    first = site.ask("SELECT plan, sex, count(*) FROM patients GROUP BY 1, 2", epsilon=1)
    second = site.ask("SELECT sex, plan, count(*) FROM patients GROUP BY 1, 2", epsilon=1.01)
    assert max(half_widths(second)) <= max(half_widths(first)) + 1


def test_two_moving_ranges_of_one_query_stay_apart(site, clinic_url):
    since = "(SELECT count(*) FROM visits WHERE visited_at BETWEEN '{}' AND '2025-03-08 00:00:01')"
    sql = f"SELECT {since.format('2025-03-01 00:00:01')}, {since.format('2025-03-01 23:00:01')}"
    for _ in ("paid", "replayed"):
        assert_same_rows(site.ask(sql), plain_rows(clinic_url, sql))


def test_the_tolerance_is_of_the_value_that_is_shown(policy, open_site):
    policy["datasets"]["clinic"]["query"]["epsilon"] = 200
    site, one, other = open_site(policy), "count(*)", "count(*) FILTER (WHERE sex = 'F')"
    women = site.rows(f"SELECT {one}, {other} FROM patients", epsilon=4)[0][1]
    assert site.ask(f"SELECT {other} FROM patients").charge is None
    assert site.ask(f"SELECT {other} - {women - 10} FROM patients").charge


@pytest.fixture
def ordinary(policy):
    policy["datasets"]["clinic"]["query"] = {"epsilon": 0.5}
    return policy


def test_an_error_is_met_for_the_least(ordinary, open_site):
    site = open_site(ordinary)
    answer = site.ask(PATIENTS, error=20.0)
    assert 17 <= max(half_widths(answer)) <= 20
    assert spent(site) < 1.25 * (1.96 / 20) ** 2
    assert site.ask(PATIENTS, error=30.0).charge is None


@pytest.mark.parametrize("fresh", [False, True])
def test_an_error_can_be_a_share_and_a_retry_pays_nothing(ordinary, open_site, fresh):
    site, sql = open_site(ordinary), "SELECT insured, avg(cost) FROM visits GROUP BY 1"
    answer = site.ask(sql, key="k", error="10%", epsilon=1e6, fresh=fresh)
    averages = [row[1] for row in answer.rows if row[1] is not None]
    allowed = np.maximum(averages, np.mean(averages)) / 10
    assert np.all(np.less_equal(half_widths(answer), allowed)) and answer.charge.epsilon < 1e4
    charges = len(site.entries())
    assert site.ask(sql, key="k", error="10%", epsilon=1e6, fresh=fresh) == answer
    assert len(site.entries()) == charges


@pytest.mark.parametrize("mode", ["basic", "gdp"])
@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
@pytest.mark.parametrize("sql", [PATIENTS, "SELECT median(age) + count(*) FROM visits"])
def test_an_error_out_of_reach_stops_at_the_highest_price_and_says_so(
    clinic_file, open_site, mode, mechanism, sql
):
    policy = clinic_policy(clinic_file)
    for population in policy["populations"].values():
        population["composition"] = mode
    site, at_once = open_site(policy), open_site(policy, "at once")
    answer = site.ask(sql, error=0.01, epsilon=0.3, mechanism=mechanism)
    most = at_once.ask(sql, epsilon=0.3, mechanism=mechanism).budget.epsilon_spent
    assert most / 3 < answer.budget.epsilon_spent <= most and "was not reached" in str(answer.notes)
    if mode == "basic":
        assert answer.charge.epsilon == pytest.approx(answer.budget.epsilon_spent)


def test_an_error_with_nothing_to_measure_does_not_raise_the_price(ordinary, open_site):
    site = open_site(ordinary)
    with pytest.raises(QueryRefused, match="has an interval"):
        site.ask("SELECT count(DISTINCT diagnosis) FROM visits", error=500.0)
    assert site.entries() == []
    assert site.ask(f"{PATIENTS} HAVING count(*) > 1e6", error=50.0).charge.epsilon < 0.51


def test_part_of_a_dashboard_query_belongs_to_it_for_those_who_can_pay(clinic_file, open_site):
    policy = clinic_policy(clinic_file)
    declared = "SELECT region, insured, count(*), sum(cost), sum(age) FROM visits GROUP BY 1, 2"
    policy["datasets"]["clinic"]["dashboards"] = {"costs": {"epsilon": 1, "queries": [declared]}}
    site, sql = (
        open_site(policy),
        "SELECT insured, region, sum(age), count(*) FROM visits GROUP BY 1, 2",
    )
    assert open_site(policy, "other").ask(sql, user="ben").charge.epsilon == 0.1
    part, whole = site.ask(sql), site.ask(declared)
    assert part.charge.epsilon == 1 and whole.charge is None
    assert set(map(tuple, part.rows)) == {(i, r, age, n) for r, i, n, _, age in whole.rows}


def test_a_policy_can_choose_less_precision_over_refusal(clinic_file, open_site):
    policy = clinic_policy(clinic_file)
    policy["datasets"]["clinic"]["query"] = {"epsilon": 1, "when_short": "less_precise"}
    site = open_site(policy)
    answer = site.ask(PATIENTS, user="ben")
    assert answer.charge.epsilon == 0.5 and "about 2 times the noise" in answer.notes[0]
    with pytest.raises(BudgetSpent):
        for _ in range(99):
            site.ask(PATIENTS, user="ben", fresh=True)


def test_a_dashboard_is_released_as_one_each_epoch(ordinary, open_site):
    queries = [BY_REGION, PATIENTS, "SELECT diagnosis, count(*) FROM visits GROUP BY 1"]
    ordinary["datasets"]["clinic"]["dashboards"] = {"overview": {"epsilon": 2, "queries": queries}}
    site = open_site(ordinary)
    for _ in range(2):
        answers = [site.ask(f"{sql} ORDER BY 2 DESC LIMIT 100") for sql in queries[::-1]]
        assert [each.charge and each.charge.epsilon for each in answers] == [2, None, None]
        assert "diagnosis" not in str(answers[1].notes) and len(answers[1].rows) == 4
        site.clock.now += timedelta(days=1)
    queries.append("SELECT * FROM visits")
    with pytest.raises(SetupError, match="dashboard `overview` is refused"):
        open_site(ordinary)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (
            "BETWEEN '2025-05-06' AND '2025-05-06 00:00:59'",
            "BETWEEN '2025-05-06' AND '2025-05-06 00:58:59'",
        ),
        (
            "BETWEEN '2025-5-6 0:01:10' AND '2025-5-6 0:56:10' OR visited_at < '2024-1-2'",
            "BETWEEN '2025-5-6 3:01:10' AND '2025-5-6 3:56:10' OR visited_at < '2024-1-2'",
        ),
    ],
)
def test_short_ranges_are_not_taken_for_one_another(site, first, second):
    assert all(
        site.ask(f"SELECT count(*) FROM visits WHERE visited_at {each}").charge
        for each in (first, second)
    )


@pytest.mark.parametrize(("refresh", "by_hand"), [("daily", False), ("never", True)])
def test_pieces_are_deleted_a_day_after_their_epoch_ends(policy, open_site, refresh, by_hand):
    def pieces_after(**passed):
        site.clock.now += timedelta(**passed)
        delete_expired_pieces(site.ledger)
        return len(site.ledger.fetch(select(StoredPiece.id)))

    policy["datasets"]["clinic"]["refresh"] = refresh
    site = open_site(policy)
    site.ask("SELECT count(*) FROM visits")
    if by_hand:
        assert pieces_after(days=400) == 1
        refresh_dataset(site.ledger, "clinic")
    assert pieces_after(hours=23) == 1
    assert site.ask("SELECT count(*) FROM visits").charge
    assert pieces_after(hours=23) == 1
    assert site.ledger.fetch(select(StoredPiece.sequence)) == [(2,)]
