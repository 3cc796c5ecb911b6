"""Random queries over the clinic, which PostgreSQL can run without an error."""

from hypothesis import strategies as st


def _form(template, *parts):
    return st.tuples(*parts).map(lambda values: template.format(*values))


def _one(*options):
    return st.sampled_from(options)


_divisors = _one("2", "3", "7", "-4", "10")
_integers = st.recursive(
    _one("age", "birth_year - 1970", "extract(month FROM visited_at)::int", "3", "-5"),
    lambda inner: (
        _form("({} {} ({}))", inner, _one("+", "-"), inner)
        | _form("(({}) {} ({}))", inner, _one("/", "%", "*"), _divisors)
        | _form("abs({})", inner)
        | _form("{}({}, {})", _one("least", "greatest"), inner, inner)
        | _form("CASE WHEN insured THEN {} ELSE {} END", inner, inner)
    ),
    max_leaves=3,
)
_reals = st.recursive(
    _one("cost", "population / 1e5::float") | _form("({})::float", _integers),
    lambda inner: (
        _form("(({}) {} ({}))", inner, _one("+", "-"), inner)
        | _form("(({}) {} ({}))", inner, _one("*", "/"), _one("0.5", "-4", "2.5"))
        | _form("{}({})", _one("floor", "ceil", "round", "abs"), inner)
        | _form("coalesce({}, 7)", inner)
    ),
    max_leaves=2,
)
_decimals = _form("({}) {} {}", _integers, _one("*", "+", "/"), _one("0.1", "2.5", "0.25"))
numbers = _integers | _reals | _decimals

_tests = st.one_of(
    _form(
        "{} {} {}", numbers, _one("<", "<=", ">", ">=", "=", "<>"), _one("0", "4", "30", "150.5")
    ),
    _form("visited_at {} '{}'", _one("<", ">="), _one("2024-03-01", "2025-02-14 12:00")),
    _form("region {} ('north', 'lakes', 'mars')", _one("IN", "NOT IN")),
    _one("insured", "cost IS NULL", "sex = 'F'", "country <> 'SE'", "diagnosis LIKE 'A%'"),
    _one("age BETWEEN 18 AND 64", "plan > 'basic'", "visited_at::date <= '2025-06-30'"),
)
conditions = st.recursive(
    _tests,
    lambda inner: _form("({} {} {})", inner, _one("AND", "OR"), inner) | _form("NOT ({})", inner),
    max_leaves=3,
)
_keys = st.one_of(
    _one("region", "insured", "sex", "plan", "country", "left(diagnosis, 1)"),
    _form("date_trunc('{}', visited_at)", _one("month", "quarter", "year")),
    _form("extract({} FROM visited_at)", _one("dow", "year", "hour")),
    _form("({}) / 20", _integers.filter(lambda sql: any(map(str.isalpha, sql)))),
    _form("floor(cost / {}) * 10", _one("1000", "2500.0")),
    _form("CASE WHEN {} THEN 'yes' ELSE 'no' END", _tests),
)
_aggregates = st.one_of(
    _one("count(*)", "count(cost)", "count(DISTINCT patient_id)"),
    _form("{}({})", _one("sum", "avg", "count"), numbers),
    _form("{}({}) FILTER (WHERE {})", _one("sum", "avg"), numbers, _tests),
)
_joins = _form(
    "visits {} patients USING (patient_id) {} regions USING (region)",
    _one("JOIN", "LEFT JOIN", "RIGHT JOIN"),
    _one("JOIN", "LEFT JOIN"),
)


@st.composite
def queries(draw):
    keys = draw(st.lists(_keys, max_size=2, unique=True))
    selected = ", ".join([*keys, *draw(st.lists(_aggregates, min_size=1, max_size=3))])
    where = draw(st.just("") | _form("WHERE {}", conditions))
    group = "GROUP BY " + ", ".join(str(at + 1) for at in range(len(keys))) if keys else ""
    return f"SELECT {selected} FROM {draw(_joins)} {where} {group}"
