"""The settings that price a query, as SET and SQL comments give them."""

import re
from collections.abc import Iterable, Mapping
from itertools import filterfalse

from epsiledger.gateway.messages import QueryRequest
from epsiledger.gateway.wire.errors import State, WireError
from epsiledger.gateway.wire.text_format import TRUTHS

PREFIX = "epsiledger."
ALLOWED = {
    "epsilon": "a positive number",
    "delta": "a number from 0 to under 1",
    "mechanism": "auto, laplace or gaussian",
    "fresh": "on or off",
    "error": "a positive number, or a percentage such as '2%'",
}

_PAIR = re.compile(
    rf"\s*+(?:{re.escape(PREFIX)})?({'|'.join(ALLOWED)})\s*+=\s*+'?([^\s,;']*+)'?\s*+[,;]?"
)
_NEARLY_A_PRICE = re.compile(
    r"""(?:^\W*+epsilon\s|\bepsilon["']?\s*+[=:])\s*+["']?\.?\d"""
    r"|^\W*+error\W++[\d.]++\s*+%\W*+$"  # without the %, it may be an error's code
)
# A statement that is commented out, or a note such as `delta = this month - last month`.
_NO_PRICE = re.compile(
    r"\s*+(?:set\s[^;]*+;\s*+$|(?:delta|error)\s*+=\s*+[a-z(](?!.*epsilon))", re.S
)


def _value(name: str, written: str) -> float | bool | str:
    if name == "fresh":
        return TRUTHS[written]
    return written if name == "mechanism" or written.endswith("%") else float(written)


def request_for(sql: str, dataset: str | None, price: Mapping[str, str]) -> QueryRequest:
    values = {name: _value(name, written) for name, written in price.items()}
    return QueryRequest.model_validate({"sql": sql, "dataset": dataset, **values})


def checked_price(name: str, written: str, otherwise: str = "") -> str:
    written = written.strip().lower()
    try:
        request = request_for("SELECT", None, {name: written})
    except (KeyError, ValueError):
        raise WireError(
            State.INVALID_PARAMETER_VALUE,
            f"{written[:60]!r} is not valid for `{name}`.",
            f"Give {ALLOWED[name]}{otherwise}.",
        ) from None
    return ("off", "on")[request.fresh] if name == "fresh" else written


def price_in_comments(comments: Iterable[str]) -> dict[str, str]:
    """What looks like a price must be one throughout, or a slip would cost the default."""
    price: dict[str, str] = {}
    for comment in filterfalse(_NO_PRICE.match, map(str.lower, comments)):
        position = 0
        while pair := _PAIR.match(comment, position):
            name, position = pair[1], pair.end()
            value = checked_price(name, pair[2], ", or reword the comment so that it sets no price")
            if price.setdefault(name, value) != value:
                raise WireError(
                    State.INVALID_PARAMETER_VALUE,
                    f"Comments give `{name}` two values.",
                    "Keep one.",
                )
        rest = comment[position:].strip()
        if rest and (position or _NEARLY_A_PRICE.search(rest)):
            raise WireError(
                State.SYNTAX_ERROR,
                f"A comment seems to set the price, but holds {rest[:40]!r}.",
                "Write it as /* epsilon = 0.5, mechanism = laplace */ with nothing else, or "
                "reword it.",
            )
    return price


def mentions_price(sql: str) -> bool:
    """A quick test, which spares most statements a look at their comments."""
    lower = sql.lower()
    return ("--" in sql or "/*" in sql) and any(name in lower for name in ALLOWED)
