"""An engine's limit on a statement is met before the charge, and without any id."""

from datetime import datetime

import pytest

from epsiledger.analytics_backends.algebra.catalog import People
from epsiledger.analytics_backends.dialects.trino import TRINO
from epsiledger.analytics_backends.planner.erased import without
from epsiledger.analytics_backends.planner.own_rows import plan_rows
from epsiledger.analytics_backends.planner.plan import Setting, plan_query
from epsiledger.analytics_backends.running import rehearse
from epsiledger.analytics_backends.sources.matching import declared_catalog
from epsiledger.analytics_backends.sources.source import Session
from epsiledger.errors import TooLarge
from epsiledger.policy.datasets import Dataset

COLUMNS = {"id": {"type": "integer"}, "x": {"type": "integer", "bounds": [0, 9]}}
DATASET = Dataset(population="p", source="s", tables={"t": {"person": "id", "columns": COLUMNS}})


def within_a_megabyte(statements):
    """Stands for a Trino with its default limit, which the usual tests do not have."""
    assert not any("100007" in sql for sql in statements)
    if max(map(len, statements)) > 1_000_000:
        raise OSError
    return []


@pytest.mark.parametrize(
    ("sql", "fitting", "too_many"),
    [
        ("SELECT sum(x) FROM t", 30_000, 40_000),
        ("SELECT sum(x), median(x) FROM t", 15_000, 20_000),
        ("SELECT count(*) FROM t a JOIN t b USING (id)", 15_000, 20_000),
        ("SELECT x FROM t", 30_000, 40_000),
    ],
)
def test_too_many_erased_ids_are_refused_in_rehearsal(sql, fitting, too_many):
    def rehearse_with(erased):
        people = People(frozenset(map(str, range(100_000, 100_000 + erased))))
        catalog, now = without(declared_catalog(DATASET), people), datetime(2026, 1, 1)
        is_query = "(" in sql
        setting = Setting(catalog, "day", None)
        plan = plan_query(sql, setting, now) if is_query else plan_rows(sql, catalog, now)
        rehearse(plan, Session(TRINO, within_a_megabyte, OSError, print, lambda *_: []))

    rehearse_with(fitting)
    with pytest.raises(TooLarge, match=r"raise its `query\.max-length`"):
        rehearse_with(too_many)
