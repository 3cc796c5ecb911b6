"""Faults that other private query tools have had, each as it would show here."""

import math

import duckdb
import numpy as np
import pytest

from epsiledger.cli.sample.clinic import RARE_DIAGNOSIS
from epsiledger.errors import QueryRefused, SourceUnavailable
from epsiledger.mechanisms.gaussian_dp import least_epsilon
from epsiledger.mechanisms.noise import Noise
from tests.support.gateways import clinic_policy, policy_for


@pytest.fixture
def draws(monkeypatch):
    """The noise and the exact input of each draw."""
    seen, add = [], Noise.add
    monkeypatch.setattr(Noise, "add", lambda n, v: seen.append((n, np.array(v))) or add(n, v))
    return seen


@pytest.fixture
def table(tmp_path, on_engine, open_site):
    """Serves the rows of a query as the table t(p, x)."""

    def serve_rows(rows, column, name="t", **settings):
        with duckdb.connect(tmp_path / f"{name}.duckdb") as database:
            database.execute(f"CREATE TABLE t AS {rows}")
        tables = {"t": {"person": "p", "columns": {"x": column}, **settings}}
        return open_site(policy_for(on_engine(tmp_path / f"{name}.duckdb"), tables), name)

    return serve_rows


def test_a_sum_without_bounds_is_refused_before_charging(table):
    site = table("SELECT 1 AS p, 40 AS x", {"type": "integer"})
    for aggregate in ("sum", "avg", "variance", "median"):
        with pytest.raises(QueryRefused, match="`x` has no bounds in the policy"):
            site.ask(f"SELECT {aggregate}(x) FROM t")
    assert site.entries() == []


def test_noise_follows_the_expression_and_not_the_column(clinic):
    sql = "SELECT sum(CASE WHEN patient_id = 7 THEN cost * 1e9 ELSE 0 END) FROM visits"
    widths = [clinic.ask(sql, epsilon=1, fresh=True).intervals[0][0][1] for _ in range(9)]
    assert np.median(widths) > 5000 * 1e9


def test_one_charge_covers_every_aggregate_and_repeats_share_a_draw(clinic, draws):
    sql = "SELECT sum(cost), sum(cost), avg(cost) FROM visits GROUP BY diagnosis"
    rows = clinic.rows(sql, epsilon=1, fresh=True)
    assert rows and all(first == second for first, second, _ in rows)
    spent = math.hypot(*(1 / noise.scale for noise, _ in draws))
    assert spent == pytest.approx(clinic.entries()[-1].price.noise.strength, rel=1e-4)


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
@pytest.mark.parametrize("epsilon", [1, 1e5])
def test_one_patients_key_is_never_named(clinic, mechanism, epsilon):
    sql = "SELECT diagnosis FROM visits WHERE diagnosis ~ 'A00|Z99' GROUP BY 1"
    for _ in range(10):
        rows = clinic.rows(sql, epsilon=epsilon, delta=1e-10, mechanism=mechanism, fresh=True)
        assert rows == [["A00"]] and [RARE_DIAGNOSIS] not in rows


def test_keys_are_selected_by_people_however_many_rows_each_has(table):
    site = table(
        "SELECT i % 1000 AS p, (i % 2)::TEXT AS x FROM range(100000) r(i)", {"type": "text"}
    )
    assert [row[0] for row in site.rows("SELECT x, count(*) FROM t GROUP BY x", epsilon=1)] == [
        "0",
        "1",
    ]


def test_bare_rows_are_refused_for_free(clinic):
    charges = len(clinic.entries())
    with pytest.raises(QueryRefused, match="would come from one person"):
        clinic.ask("SELECT age FROM visits")
    assert len(clinic.entries()) == charges


def test_reuse_tells_distinct_and_nulls_apart(clinic):
    counts = ["count(patient_id)", "count(DISTINCT patient_id)", "count(cost)"]
    apart = [clinic.rows(f"SELECT {count} FROM visits")[0][0] for count in counts]
    assert clinic.rows(f"SELECT {', '.join(counts)} FROM visits") == [apart]
    assert apart[0] == 20_000 and apart[1] < 4000 and 0.97 < apart[2] / apart[0] < 0.99


def test_nan_and_infinity_do_not_poison_a_sum(table):
    rows = "SELECT i AS p, ['2', 'nan', 'inf', NULL][i % 4 + 1]::DOUBLE AS x FROM range(400) r(i)"
    site = table(rows, {"type": "real", "bounds": [0, 10]})
    (row,) = site.rows("SELECT sum(x), sum(coalesce(x, 'NaN')), avg(x), count(x) FROM t")
    assert row == pytest.approx([200, 200, 2, 100], rel=1e-4)


def test_a_count_is_noised_even_where_nothing_can_be_null(clinic):
    sql = "SELECT count(coalesce(birth_year, 0)::real::int) FROM patients"
    assert len({clinic.rows(sql, epsilon=0.1, fresh=True)[0][0] for _ in range(8)}) > 1


def test_people_are_clipped_on_the_final_keys(table, draws):
    rows = "SELECT 1 AS p, i AS x FROM range(100) r(i)"
    site = table(rows, {"type": "integer", "bounds": [0, 9]}, max_rows=4)
    site.ask("SELECT 'all', count(*) FROM (SELECT p, x FROM t GROUP BY 1, 2) own GROUP BY 1")
    site.ask("SELECT x, count(*) FROM t GROUP BY x")  # 90 unlisted keys merge into one
    assert all(0.7 < np.linalg.norm(exact) <= 1 for _, exact in draws)


def test_a_value_that_depends_on_other_rows_is_refused(clinic):
    with pytest.raises(QueryRefused, match="A window across people"):
        clinic.ask("SELECT sum(r) FROM (SELECT dense_rank() OVER (ORDER BY age) r FROM visits) t")


def test_a_heavy_person_who_shares_values_moves_a_distinct_count_by_the_bound(table):
    rows = "SELECT i AS p, i AS x FROM range(50) r(i) UNION ALL SELECT -1, i FROM range(562) r(i)"
    site = table(rows, {"type": "integer"}, max_rows=5)
    assert site.rows("SELECT count(DISTINCT x) FROM t") == [[54]]


def test_a_join_on_the_person_is_answered_both_ways(clinic):
    joined = "SELECT count(*) FROM visits JOIN patients USING (patient_id) WHERE sex = 'F'"
    nested = """SELECT count(*) FROM visits
                WHERE patient_id IN (SELECT patient_id FROM patients WHERE sex = 'F')"""
    assert clinic.rows(joined) == clinic.rows(nested) != [[0]]


def test_a_noisy_deviation_stays_possible_and_shows_a_wide_interval(clinic):
    sql = "SELECT stddev(cost) FROM visits WHERE region = 'islands'"
    answers = [clinic.ask(sql, epsilon=0.01, fresh=True) for _ in range(40)]
    shown = [(answer.rows[0][0], answer.intervals[0][0]) for answer in answers]
    assert all(0 <= low <= value <= high <= 3536 for value, (low, high) in shown)
    assert np.median([high - low for _, (low, high) in shown]) > 1000


def test_a_long_run_is_neither_overstated_nor_understated(clinic_file, open_site):
    site = open_site(clinic_policy(clinic_file))
    answers = [site.ask("SELECT count(*) FROM patients", fresh=True) for _ in range(30)]
    assert (answers[0].budget.queries_left, round(answers[0].budget.epsilon_spent, 3)) == (
        584,
        0.066,
    )
    composed = least_epsilon(math.sqrt(30) * 0.018448041589280553, 9e-7)
    assert answers[-1].budget.epsilon_spent == pytest.approx(composed, rel=1e-6)


def test_a_failure_after_reading_keeps_the_charge_and_hides_the_engines_words(
    tmp_path, open_site, caplog
):
    with duckdb.connect(tmp_path / "view.duckdb") as database:
        database.execute(
            "CREATE TABLE raw AS SELECT i AS p, 'secret ' || i AS x FROM range(9) r(i)"
        )
        database.execute("CREATE VIEW t AS SELECT p, x::INT AS x FROM raw")
    tables = {"t": {"person": "p", "columns": {"x": {"type": "integer"}}}}
    site = open_site(policy_for(tmp_path / "view.duckdb", tables))
    with pytest.raises(SourceUnavailable) as failure:
        site.ask("SELECT count(x) FROM t")
    assert len(site.entries()) == 1
    assert "secret" not in f"{failure.value} {caplog.text}" and failure.value.__cause__ is None


def test_sums_neither_wrap_nor_depend_on_the_order_of_rows(table, draws):
    rows = """SELECT i % 50 AS p, [9e18, 0.1, -9e18, 4e18][i % 4 + 1]::DOUBLE AS x
              FROM range(4000) r(i) ORDER BY {}"""
    for name, order in (("up", "x"), ("down", "hash(i)")):
        site = table(rows.format(order), {"type": "real", "bounds": [-9e18, 9e18]}, name)
        assert site.rows("SELECT sum(x) FROM t")[0][0] == pytest.approx(4e21, rel=1e-6)
    exact = [values.tolist() for _, values in draws]
    assert exact[0] == exact[2] and math.frexp(exact[1][0])[0] == math.frexp(exact[3][0])[0]


def test_an_average_scales_a_heavy_persons_rows_and_values_alike(table):
    rows = "SELECT greatest(i, 0) AS p, 7 AS x FROM range(-100000, 50) r(i)"
    site = table(rows, {"type": "integer", "bounds": [0, 100]}, max_rows=10)
    answer = site.ask("SELECT avg(x), count(*) FROM t")
    assert answer.rows[0][0] == pytest.approx(7, rel=1e-4) and 57 <= answer.rows[0][1] <= 59
    assert any("cuts about" in note for note in answer.notes)


@pytest.mark.parametrize("aggregate", ["count(*)", "sum(cost)", "avg(cost)", "median(age)"])
def test_intervals_hold_the_truth_clipping_included(clinic, aggregate):
    sql = f"SELECT {aggregate} FROM visits WHERE region IS NOT NULL GROUP BY region ORDER BY region"
    truth = [value for (value,) in clinic.rows(sql)][:8]
    runs = [clinic.ask(sql, epsilon=8, fresh=True).intervals[:8] for _ in range(25)]
    held = [
        ends[0] <= true <= ends[1]
        for run in runs
        for true, (ends,) in zip(truth, run, strict=True)
        if ends
    ]
    assert len(held) > 100 and np.mean(held) > 0.85
