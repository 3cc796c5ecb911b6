"""SQL cases as data. Each starts with one of these lines, and ends at an empty one:

-- answer: NAME           charged, and equal to PostgreSQL's own rows at a huge epsilon
-- ordered: NAME          the same, and in the same order
-- free: NAME             not charged, and equal to PostgreSQL's own rows
-- gives ROWS: NAME       these rows as JSON, where PostgreSQL would fail or differ
-- refused WORDS: NAME    refused with these words, and not charged
"""

import json
import re
from pathlib import Path

import pytest

from epsiledger.errors import QueryRefused, TooLarge
from tests.support.comparing import assert_same_rows, plain_rows

_CASE = re.compile(
    r"^-- (?P<kind>answer|ordered|free|gives|refused) ?(?P<detail>.*): (?P<name>.+)\n"
    r"(?P<sql>(?:.+\n)+)",
    re.MULTILINE,
)


def cases_in(folder):
    return [
        pytest.param(case, id=f"{path.stem}: {case['name']}")
        for path in sorted((Path(__file__).parents[1] / "sql" / folder).glob("*.sql"))
        for case in _CASE.finditer(path.read_text())
    ]


def check(case, site, plain_url):
    """`plain_url` is called only if the case needs PostgreSQL."""
    kind, sql = case["kind"], case["sql"]
    if kind == "refused":
        charges = len(site.entries())
        with pytest.raises((QueryRefused, TooLarge), match=re.escape(case["detail"])):
            site.ask(sql)
        assert len(site.entries()) == charges
        return
    answer = site.ask(sql, fresh=True, mechanism="laplace" if kind == "gives" else "auto")
    if kind == "gives":
        assert answer.rows == json.loads(case["detail"])
        return
    assert (answer.charge is None) == (kind == "free")
    assert_same_rows(answer, plain_rows(plain_url(), sql), ordered=kind == "ordered", may_miss=0.02)
