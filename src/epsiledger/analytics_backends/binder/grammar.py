"""sqlglot's parser, corrected where its tree would lose what PostgreSQL reads in the text."""

import re
from typing import Any

from sqlglot import exp
from sqlglot.parsers.postgres import PostgresParser
from sqlglot.tokenizer_core import TokenType

from epsiledger.errors import QueryRefused

_FIELDS_THAT_CUT = ("YEAR", "MONTH", "DAY", "HOUR", "MINUTE")
_WHOLE_NUMBER = re.compile(r"\s*[-+]?\d+\s*")


def _typed_literal(parser: PostgresParser, written: exp.Expr, kind: exp.DataType, /) -> exp.Expr:
    """In `timestamp '...'::date` the first type applies first. sqlglot would apply it last."""
    if not isinstance(written, exp.Cast):
        return exp.Cast(this=written, to=kind)
    written.set("this", _typed_literal(parser, written.this, kind))
    return written


class Parser(PostgresParser):
    # Calls stay a name and arguments: sqlglot's own builders reorder and drop some.
    FUNCTIONS = {}  # noqa: RUF012
    FUNCTION_PARSERS = {  # noqa: RUF012
        name: PostgresParser.FUNCTION_PARSERS[name]
        for name in ("CAST", "EXTRACT", "POSITION", "SUBSTRING", "TRIM")
    }
    TYPE_LITERAL_PARSERS = dict.fromkeys(exp.DType, _typed_literal)

    def _parse_join(self, *args: Any, **options: Any) -> exp.Join | None:
        """sqlglot would make a cross join of one that lacks its condition."""
        needs_condition = self._curr.token_type not in (TokenType.COMMA, TokenType.CROSS)
        join = super()._parse_join(*args, **options)
        if join and needs_condition and not any(map(join.args.get, ("on", "using", "method"))):
            raise QueryRefused("A join has no ON or USING.", "Add one, or write CROSS JOIN.")
        return join

    def _parse_interval_span(self, this: exp.Expr, *args: Any, **options: Any) -> exp.Interval:
        """`'1.5' DAY` is one day, and sqlglot would give it the tree of `'1.5 day'`."""
        field = self._curr.text.upper()
        if this.is_string and field in _FIELDS_THAT_CUT and not _WHOLE_NUMBER.fullmatch(this.name):
            raise QueryRefused(
                f"{field} after an interval's text would cut it to whole {field.lower()}s.",
                "Put the unit inside the quotes, as in INTERVAL '1.5 days'.",
            )
        return super()._parse_interval_span(this, *args, **options)

    def _parse_cube_or_rollup(self, with_prefix: bool = False) -> exp.Cube | exp.Rollup | None:
        """sqlglot would not take a condition as one of their values."""
        node = super()._parse_cube_or_rollup(with_prefix=True)
        if node and not with_prefix:
            node.set("expressions", self._parse_wrapped_csv(self._parse_disjunction))
        return node
