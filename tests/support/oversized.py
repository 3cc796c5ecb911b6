"""Queries that grow in one way each, with sizes on both sides of a stated limit."""

from collections.abc import Callable
from dataclasses import dataclass

AGES = "SELECT age AS x FROM visits"


@dataclass(frozen=True)
class Growing:
    sql: Callable[[int], str]
    within: int
    just_past: int | None  # None where it takes long to get there
    far_past: int


GROWING = {}


def sizes(*sizes):
    return lambda sql: GROWING.setdefault(sql.__name__.replace("_", " "), Growing(sql, *sizes))


def each(template, count, between=", "):
    return between.join(template.format(at, at + 1) for at in range(count))


def counted(rest):
    return f"SELECT count(*) FROM visits v {rest}"


def ctes(first, step, count, shown="count(*), min(x)"):
    steps = each(f"t{{1}} AS ({step})", count)
    return f"WITH t0 AS ({first}), {steps} SELECT {shown} FROM t{count}"


def series(*lengths):
    return ", ".join(f"generate_series(1, {length}) s{at}" for at, length in enumerate(lengths))


@sizes(999_000, 10**6, 3 * 10**7)
def a_long_text(n):
    return counted(f"WHERE diagnosis = '{'x' * n}'")


@sizes(49_000, 50_001, 150_000)
def a_list(n):
    return counted(f"WHERE age IN ({each('{}', n, ',')})")


@sizes(99_000, None, 990_000)
def symbols(n):
    return counted(";" * n)


@sizes(40, 41, 400_000)
def parentheses(n):
    return counted(f"WHERE {'(' * n}insured{')' * n}")


@sizes(100, 130, 45_000)
def a_chain_of_sums(n):
    return counted(f"WHERE age{' + 1' * n} > 0")


@sizes(30, 2000, 99_000)
def a_chain_of_nots(n):
    return counted(f"WHERE {'NOT ' * n}insured")


@sizes(5000, None, 24_000)
def a_chain_of_ors(n):
    return counted(f"WHERE {each('age = {}', n, ' OR ')}")


@sizes(10, 16, 900)
def a_doubling_expression(n):
    return ctes(AGES, "SELECT x + x AS x FROM t{0}", n)


@sizes(6, 9, 900)
def a_doubling_cte(n):
    return ctes(AGES, "SELECT x FROM t{0} UNION ALL SELECT x FROM t{0}", n)


@sizes(10, 11, 40)
def doubling_columns(n):
    return ctes("SELECT 1", "SELECT *, * FROM t{0}", n, "*")


@sizes(50, 160, 7000)
def stacked_ctes(n):
    return ctes(AGES, "SELECT x FROM t{0} WHERE x > {0}", n)


@sizes(500, 1001, 14_000)
def unused_ctes(n):
    return f"WITH {each('t{} AS (SELECT 1)', n)} SELECT 1"


@sizes(300, 1000, 12_000)
def a_long_union(n):
    return f"SELECT count(*) FROM ({each(AGES, n, ' UNION ALL ')}) t"


@sizes(60, 160, 12_000)
def a_chain_of_joins(n):
    return counted(each("JOIN patients p{0} USING (patient_id)", n, " "))


@sizes(6, 8, 40)
def joins_of_joins(n):
    people = "SELECT patient_id AS x FROM patients"
    return ctes(people, "SELECT x FROM t{0} a JOIN t{0} b USING (x)", n, "count(*)")


@sizes(1, 2, 50)
def joins_that_multiply_a_person(n):
    return counted(each("JOIN visits v{0} USING (patient_id)", n, " "))


@sizes(5, 6, 10_000)
def grouping_sets(n):
    return counted(f"GROUP BY CUBE ({each('(age > {})', n)})")


@sizes(50, None, 20_000)
def group_keys(n):
    return counted(f"GROUP BY {each('age + {}', n)}")


@sizes(32, 33, 7000)
def aggregations(n):
    return "SELECT " + each(f"({counted('WHERE age > {}')})", n)


@sizes(64, 65, 8000)
def counts(n):
    return f"SELECT {each('count(*) FILTER (WHERE age > {})', n)} FROM visits"


@sizes(500, 501, 900_000)
def a_pattern(n):
    return counted(f"WHERE diagnosis ~ '{'a' * n}'")


@sizes(250_000, 250_001, 10**18)
def a_series(n):
    return f"SELECT * FROM {series(n)}"


@sizes(500, 501, 250_000)
def crossed_series(n):
    return f"SELECT * FROM {series(n, n)}"


@sizes(3000, 31_623, 250_000)
def crossed_series_summed(n):
    return f"SELECT sum(s0 + s1) FROM {series(n, n)}"


@sizes(2000, 2500, 250_000)
def groups_crossed_with_a_series(n):
    return f"SELECT * FROM {series(n)}, (SELECT age, count(*) FROM visits GROUP BY 1) c"


@sizes(50_000, 50_001, 250_000)
def a_series_joined_to_people(n):
    return counted(f"JOIN {series(n)} ON s0 = age")


def noisy(length):
    return f"(SELECT s0 FROM {series(length)}, ({counted('')}) c(n) GROUP BY 1 HAVING max(n) >= 0)"


@sizes(900, 50_001, 250_000)
def noisy_rows_joined_to_people(n):
    return counted(f"JOIN {noisy(n)} a ON s0 = age")


@sizes(100, 600, 40_000)
def groups_by_noisy_keys(n):
    joins = f"JOIN {noisy(n)} a ON a.s0 = age JOIN {noisy(n)} b ON b.s0 = age + 1"
    return counted(f"{joins} GROUP BY a.s0, b.s0")


@sizes(100, 112, 250_000)
def a_long_text_on_many_rows(n):
    return f"SELECT '{'x' * 900_000}' FROM {series(n)}, ({counted('')}) c(n) WHERE n >= 0"


@sizes(20, None, 1600)
def a_wide_series(n):
    return f"SELECT {each('s0 + {}', n)} FROM {series(250_000)}"
