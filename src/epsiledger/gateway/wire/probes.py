"""Tell a tool's probe for a query's columns from a question that wants a row."""

from sqlglot import exp

from epsiledger.analytics_backends.binder.parse import parse


def is_probe(sql: str) -> bool:
    """Superset adds LIMIT 1 to learn the columns, and cannot go on after a refusal.

    To `SELECT 1 … LIMIT 1` and `ORDER BY … LIMIT 1`, no rows would say that there are none.
    """
    syntax = parse(sql)
    limit = syntax.args.get("limit")
    return (
        isinstance(syntax, exp.Query)
        and limit == exp.Limit(expression=exp.Literal.number(1))
        and not syntax.args.get("order")
        and not syntax.args.get("offset")
        and any(each.find(exp.Column, exp.Star) for each in syntax.selects)
    )
