"""Just past each stated limit, a query is refused for free."""

from contextlib import closing

import pytest

from epsiledger.analytics_backends import limits
from epsiledger.errors import QueryRefused, TooLarge
from tests.support.gateways import Site, clinic_policy
from tests.support.oversized import GROWING


@pytest.fixture(scope="module")
def site(clinic_file, tmp_path_factory):
    policy = clinic_policy(clinic_file, unlimited=True)
    with closing(Site(policy, tmp_path_factory.mktemp("state"))) as opened:
        yield opened


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A busy machine must not be what refuses a query."""
    monkeypatch.setattr(limits, "PLANNING_SECONDS", 600)


@pytest.mark.parametrize("name", [name for name, each in GROWING.items() if each.just_past])
def test_just_past_a_limit_the_refusal_is_free(site, name):
    growing, charges = GROWING[name], len(site.entries())
    with pytest.raises((TooLarge, QueryRefused), match=r"over|under|at most|too deep|the limit is"):
        site.ask(growing.sql(growing.just_past))
    assert len(site.entries()) == charges


def test_a_huge_cross_join_is_refused_by_its_size_and_not_by_the_clock(site):
    growing = GROWING["crossed series summed"]
    with pytest.raises(TooLarge, match="makes 1,000,014,129 public rows"):
        site.ask(growing.sql(growing.just_past))


@pytest.mark.parametrize(
    "ends", [(1, 7, 3), (1, 6, 3), (5, 5, 9), (5, 4, 2), (4, 5, -2), (3, -4, -2)]
)
def test_a_series_of_integers_is_counted_exactly(site, ends):
    start, end, step = ends
    rows = site.rows(f"SELECT n FROM generate_series{ends} g(n) ORDER BY n")
    assert rows == [[n] for n in sorted(range(start, end + (1 if step > 0 else -1), step))]


@pytest.mark.parametrize(
    "name", ["doubling columns", "joins of joins", "noisy rows joined to people", "grouping sets"]
)
def test_within_a_limit_a_query_is_answered(site, name):
    assert site.rows(GROWING[name].sql(GROWING[name].within))


def test_a_large_join_that_gives_few_rows_is_answered(site):
    rows = site.rows("""
        WITH daily AS (SELECT visited_at::date AS day, count(*) AS n FROM visits GROUP BY 1)
        SELECT a.day, sum(b.n) FROM daily a JOIN daily b ON b.day BETWEEN a.day - 6 AND a.day
        GROUP BY 1""")
    assert len(rows) == 731


def test_long_sql_is_refused_by_its_beginning_only_if_that_has_too_many_symbols(site):
    with pytest.raises(TooLarge, match="words and symbols"):
        site.ask("SELECT 1" + ";" * 900_000 + "'never closed")
    assert site.rows(f"SELECT length('{'; ' * 400_000}')") == [[800_000]]


def test_binding_stops_when_the_time_is_up(site, monkeypatch):
    monkeypatch.setattr(limits, "PLANNING_SECONDS", 0)
    with pytest.raises(TooLarge, match="Planning needs over"):
        site.ask("SELECT nonsense()")
