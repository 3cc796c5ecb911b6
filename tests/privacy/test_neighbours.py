"""What an analyst can see of one extreme patient: no value, key, status or log line."""

import logging

import numpy as np
import pytest
from scipy import stats

from tests.support.gateways import clinic_policy

RUNS = 40
UNLIKELY = 1e-8
THEIRS = "patient_id = 7777777"
PROBES = [
    f"SELECT count(*), sum(cost), avg(age), stddev(cost) FROM visits WHERE {THEIRS}",
    "SELECT count(*), sum(cost), count(DISTINCT diagnosis), max(cost) FROM visits WHERE insured",
    "SELECT diagnosis, count(*) FROM visits WHERE diagnosis ~ 'A00|mine|^12' GROUP BY 1",
    "SELECT region, sum(cost * age) FROM visits JOIN patients USING (patient_id) GROUP BY 1",
]
WOULD_FAIL = [
    "diagnosis::int > 0",
    "diagnosis::float > 0",
    "age * age > 0",
    "-age > abs(age)",
    "age / -1 > age % -1",
    "1 / (patient_id - 7777777) > 0",
    "cost * cost * cost > 0",
    "cost / 1e300 / cost > 0",
    "cost::int > 0",
    "round(cost::numeric, 2) > exp(cost)",
    "power(cost, age) > ln(age)",
    "visited_at + age * interval '1 month' > visited_at - age * interval '1 day'",
    "visited_at::date + age > visited_at",
    "extract(year FROM visited_at) > extract(epoch FROM visited_at)",
    "to_char(visited_at AT TIME ZONE 'Asia/Tokyo', 'YYYY') > lpad(diagnosis, age)",
    "substr(diagnosis, age, age) = left(region, age)",
    "date_bin('1 hour', visited_at, '2024-01-01') > to_timestamp(cost)",
]


@pytest.fixture
def sites(neighbours, open_site):
    sources = enumerate(neighbours(100_000))
    return [open_site(clinic_policy(source, unlimited=True), str(at)) for at, source in sources]


@pytest.mark.parametrize("sql", PROBES)
def test_values_and_keys_do_not_tell_the_tables_apart(sites, engine, sql):
    runs = RUNS if engine == "duckdb" else RUNS // 2
    samples = []
    for site in sites:
        answers = [site.ask(sql, epsilon=1, fresh=True) for _ in range(runs)]
        keys = {
            cell for each in answers for row in each.rows for cell in row if isinstance(cell, str)
        }
        assert keys.isdisjoint({"only-mine", "12", "mars"})
        totals = [
            [
                sum(cell for cell in column if isinstance(cell, int | float))
                for column in zip(*a.rows, strict=True)
            ]
            or [0] * len(a.columns)
            for a in answers
        ]
        assert np.isfinite(totals).all()
        samples.append(np.array(totals).T)
    for without, with_them in zip(*samples, strict=True):
        assert stats.ks_2samp(without, with_them).pvalue > UNLIKELY


def test_no_row_makes_a_query_fail_or_reaches_a_log(sites, caplog):
    counts = ", ".join(f"count(*) FILTER (WHERE {condition})" for condition in WOULD_FAIL)
    with caplog.at_level(logging.DEBUG, "epsiledger"):
        for site in sites:
            assert site.ask(f"SELECT {counts} FROM visits", epsilon=1).charge
            for condition in WOULD_FAIL[:6]:
                assert site.ask(
                    f"SELECT count(*) FROM visits WHERE {THEIRS} AND {condition}"
                ).charge
    assert [record for record in caplog.records if record.name.startswith("epsiledger")] == []


@pytest.mark.parametrize(
    ("mechanism", "shape"), [("laplace", stats.laplace), ("gaussian", stats.norm)]
)
def test_an_answers_noise_is_what_was_charged(clinic, mechanism, shape):
    """Patients have one row each, so nothing goes to choosing a bound."""
    sql = "SELECT birth_year, count(*) FROM patients"
    sql += " WHERE birth_year BETWEEN 1930 AND 2019 GROUP BY 1"
    truth = np.array(clinic.rows(sql))[:, 1]
    answers = [
        clinic.rows(
            sql, epsilon=0.5 if mechanism == "laplace" else 1, mechanism=mechanism, fresh=True
        )
        for _ in range(60)
    ]
    errors = (np.array(answers)[:, :, 1] - truth).ravel()
    errors = errors + np.random.default_rng(0).uniform(-0.5, 0.5, errors.size)  # undoes rounding
    scale = clinic.entries()[-1].price.noise.scale
    assert stats.kstest(errors, shape(0, scale).cdf).pvalue > UNLIKELY
    assert 0.9 < errors.std() / shape(0, scale).std() < 1.12
