"""Keep the time that a query takes from depending much on any one person."""

from epsiledger.analytics_backends import limits
from epsiledger.analytics_backends.algebra.expressions import Call, Expr, Literal, Type
from epsiledger.analytics_backends.algebra.relations import Relation
from epsiledger.analytics_backends.inference.facts import Facts
from epsiledger.errors import QueryRefused

_STORED_CHARACTERS = 20  # presumed of a text that the query has not built


def steps_for(relation: Relation, rows: int, facts: Facts) -> int:
    """What this operator can do for a person who has this many rows."""
    each = sum(_measure(facts.in_full(expr))[0] for expr in relation.expressions)
    return min(rows, limits.JOINED_ROWS_A_PERSON) * each


def refuse_if_too_many(steps: int) -> None:
    if steps > limits.STEPS_A_PERSON:
        raise QueryRefused(
            "This query could do so much work for one person that its time would show whether "
            "they are there.",
            "Use fewer or shorter expressions on joined rows, or aggregate by person first.",
        )


def _measure(expr: Expr) -> tuple[int, int]:
    """The steps that it takes, and the most characters that it gives."""
    if isinstance(expr, Literal):
        return 0, len(expr.value) if isinstance(expr.value, str) else 0
    characters = _STORED_CHARACTERS if expr.type is Type.TEXT else 0
    if not isinstance(expr, Call):
        return 0, characters
    steps, lengths = zip(*map(_measure, expr.args), strict=True)
    read = lengths[0]
    if expr.function in ("lpad", "rpad", "replace"):
        width = expr.args[1]
        characters = limits.BUILT_TEXT_CHARACTERS
        if isinstance(width, Literal) and width.type is Type.INTEGER:
            characters = width.value or 0
    elif expr.function == "concat":
        characters = min(sum(lengths), 2 * limits.BUILT_TEXT_CHARACTERS)
    elif characters:
        characters = max(characters, *lengths)
    if expr.function in ("matches", "matches_any_case", "strpos", "ltrim", "rtrim", "split_part"):
        read *= max(lengths[1] // 4, 1)
    return sum(steps) + len(steps) + read + characters, characters
