"""An average's interval holds 95 times in 100, and not much more often."""

import duckdb
import pytest

from tests.support.gateways import policy_for

GROUPS = 4000  # so the share that holds has a deviation of 0.0035


@pytest.mark.parametrize("mechanism", ["gaussian", "laplace"])
@pytest.mark.parametrize(("value", "bounds"), [(8, [0, 16]), (-8, [-16, 16])])
def test_the_interval_of_an_average(open_site, tmp_path, mechanism, value, bounds):
    rows = f"SELECT i % {GROUPS} AS g, {value} AS x FROM range({GROUPS * 40}) r(i)"
    duckdb.sql(rows).write_parquet(str(tmp_path / "t.parquet"))
    ends = {"g": [0, GROUPS - 1], "x": bounds}
    columns = {name: {"type": "integer", "bounds": each} for name, each in ends.items()}
    table = {"person_per_row": True, "columns": columns}
    site = open_site(policy_for(tmp_path / "t.parquet", {"t": table}))
    answer = site.ask("SELECT g, avg(x) FROM t GROUP BY 1", epsilon=8, mechanism=mechanism)
    held = [low <= value <= high for _, (low, high) in answer.intervals[:GROUPS]]
    assert 0.93 < sum(held) / GROUPS < 0.975
