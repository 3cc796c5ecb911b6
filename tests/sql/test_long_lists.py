"""An IN with many constants means what a short one does, wherever it stands."""

import random

import duckdb
import pytest

from tests.support.gateways import policy_for

NUMBERS = random.Random(5).sample(range(-600, 600), 300)
LISTED = ", ".join(map(str, NUMBERS))
HALVES = ", ".join(str(each / 2) for each in NUMBERS)
DAYS = ", ".join(f"'{2000 + each % 90}-01-0{each % 7 + 1}'" for each in NUMBERS)
TEXTS = ", ".join(f"'k''\"é{each}'" for each in NUMBERS)
ROWS = [
    f"t WHERE x IN ({LISTED})",
    f"t WHERE x NOT IN ({LISTED})",
    f"t WHERE x NOT IN ({LISTED}, NULL)",
    f"t WHERE x NOT IN ({LISTED}, id)",
    f"t WHERE (x IN ({LISTED})) IS NULL",
    f"t WHERE abs(x * 3 + 1) - id + x IN ({LISTED})",
    f"t WHERE (CASE WHEN x IN ({LISTED}) THEN x * 2.5 END) / (x * x + x - 7 * id + 0.5) > 0",
    f"t WHERE x * 0.5 IN ({HALVES})",
    f"t WHERE day NOT IN ({DAYS})",
    f"t WHERE label NOT IN ({TEXTS})",
    f"t a FULL JOIN t b ON a.id = b.id AND a.x + b.x IN ({LISTED})",
    f"t a WHERE NOT EXISTS (SELECT 1 FROM t b WHERE a.id = b.id AND a.x + b.x IN ({LISTED}))",
    f"generate_series(-50, 50) g(n) WHERE n NOT IN ({LISTED})",
]


@pytest.mark.parametrize("rows", ROWS, ids=lambda sql: sql[:25])
def test_a_long_list_gives_the_plain_answer(open_site, tmp_path, rows):
    t = duckdb.sql(
        "SELECT i AS id, nullif(i - 700, 3) AS x, make_date(2000 + i % 90, 1, 1 + i % 9) AS day, "
        "'k''\"é' || x AS label FROM range(1400) r(i)"
    )
    t.write_parquet(str(tmp_path / "t.parquet"))
    columns = {"x": {"type": "integer"}, "day": {"type": "date"}, "label": {"type": "text"}}
    table = {"person": "id", "max_rows": 2, "columns": columns}
    site = open_site(policy_for(tmp_path / "t.parquet", {"t": table}))
    sql = f"SELECT count(*) FROM {rows}"
    assert site.rows(sql) == list(map(list, duckdb.sql(sql).fetchall()))
