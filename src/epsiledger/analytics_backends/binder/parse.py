"""Parse one read-only statement in PostgreSQL's dialect."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import accumulate, islice

from sqlglot import exp
from sqlglot.dialects.postgres import Postgres
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType
from sqlglot.tokens import Tokenizer

from epsiledger.analytics_backends import limits
from epsiledger.analytics_backends.binder.grammar import Parser
from epsiledger.errors import QueryRefused, TooLarge

Node = exp.Expr

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # its warnings repeat analysts' SQL

_DIALECT = Postgres()
_ROUGH_TOKEN = re.compile(r"\d+\.\d+|\w+|'[^']*'|[<>!:|][=>:|]|\S")
_ROUGH_TOKENS_READ = limits.SQL_TOKENS + 1000
_TOKENS_OF_A_CUT = 10  # one key word can be several words
_NESTING = dict.fromkeys((TokenType.L_PAREN, TokenType.L_BRACKET), 1)
_NESTING |= dict.fromkeys((TokenType.R_PAREN, TokenType.R_BRACKET), -1)


def parse(
    sql: str,
    dialect: Postgres = _DIALECT,
    respelled: Callable[[list[Token]], Iterable[Token]] = iter,
) -> Node:
    if len(sql.encode(errors="replace")) >= limits.SQL_BYTES:
        raise TooLarge(f"The SQL must be under {limits.SQL_BYTES:,} bytes.")
    if "\0" in sql:
        raise QueryRefused("The SQL holds a NUL character.")
    try:
        tokens = tokenize(sql, dialect.tokenizer())
        _check_nesting(tokens)
        parsed = Parser(dialect=dialect).parse(list(respelled(tokens)), sql)
    except ParseError as error:
        if isinstance(error.__cause__, RecursionError):
            raise too_deep() from None
        first = error.errors[0] if error.errors else {}
        raise QueryRefused(
            f"The SQL has a syntax error on line {first.get('line')}, "
            f"near {str(first.get('highlight'))[:40]!r}.",
            "Write it in PostgreSQL's dialect.",
        ) from None
    except RecursionError:
        raise too_deep() from None
    except SqlglotError:
        raise QueryRefused("The SQL has a quote or comment that is not closed.") from None
    return _only_statement(parsed)


def _only_statement(parsed: Sequence[Node | None]) -> Node:
    statements = [each for each in parsed if each and not isinstance(each, exp.Semicolon)]
    if len(statements) != 1:
        raise QueryRefused(f"Send one SELECT statement at a time, not {len(statements)}.")
    return statements[0]


def too_deep() -> TooLarge:
    return TooLarge("The SQL is nested or chained too deeply.", "Simplify it.")


def tokenize(sql: str, tokenizer: Tokenizer) -> list[Token]:
    """A tokenizer cannot be stopped, so long SQL is first judged by as much of its beginning as
    seems to be past the limit."""
    rough = _ROUGH_TOKEN.finditer(sql) if len(sql) > _ROUGH_TOKENS_READ else iter(())
    if cut := next(islice(rough, _ROUGH_TOKENS_READ, None), None):
        with suppress(SqlglotError):  # the cut may fall in a quote
            tokenizer.tokenize(sql[: cut.start()])
        _check_count(len(tokenizer.tokens) - _TOKENS_OF_A_CUT)
    tokens = tokenizer.tokenize(sql)
    _check_count(len(tokens))
    return tokens


def _check_count(tokens: int) -> None:
    if tokens > limits.SQL_TOKENS:
        raise TooLarge(f"The SQL has over {limits.SQL_TOKENS:,} words and symbols.")


def _check_nesting(tokens: list[Token]) -> None:
    depths = accumulate(_NESTING.get(token.token_type, 0) for token in tokens)
    if max(depths, default=0) > limits.SQL_NESTING:
        raise TooLarge(f"The SQL nests parentheses over {limits.SQL_NESTING} deep.")


def table_names(sql: str) -> set[str]:
    """The tables that a query reads."""
    syntax = parse(sql)
    named = {name_of(table.this) for table in syntax.find_all(exp.Table) if table.name}
    return named - {name_of(cte.args["alias"].this) for cte in syntax.find_all(exp.CTE)}


def check_dataset(syntax: Node, dataset: str) -> None:
    """In `clinic.public.visits`, the database is the dataset."""
    for table in syntax.find_all(exp.Table):
        if table.catalog and table.catalog.lower() != dataset.lower():
            raise QueryRefused(
                f"`{shown(table)}` is not in the dataset `{dataset}`, which this query asks.",
                "A query reads one dataset: connect to the other, or name it as the `dataset`.",
            )


def shown(node: Node) -> str:
    sql = node.sql(dialect=_DIALECT, comments=False)
    return sql if len(sql) <= 70 else sql[:67] + "..."


def unsupported(node: Node, way_out: str = "The SQL reference lists what is.") -> QueryRefused:
    return QueryRefused(f"`{shown(node)}` is not supported.", way_out)


def allow_only(node: Node, *understood: str) -> None:
    """Refuse a clause that the binder would otherwise pass over in silence."""
    for name, value in node.args.items():
        if value and name not in understood:
            clause = value[0] if isinstance(value, list) else value
            raise unsupported(clause if isinstance(clause, Node) else node)


def check_unique(names: Iterable[str], what: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise QueryRefused(f"More than one {what} is named `{name[:80]}`.", "Rename one.")


def name_of(identifier: Node) -> str:
    return identifier.name if identifier.args.get("quoted") else identifier.name.lower()


def table_of(column: Node) -> str | None:
    """The `v` of `v.cost` or `v.*`."""
    table = column.args.get("table")
    return name_of(table) if table else None


def unwrap(node: Node) -> Node:
    while isinstance(node, exp.Paren):
        node = node.this
    return node


def trim_function(trim: Node) -> str:
    return {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(trim.text("position").upper(), "btrim")


def is_call(node: Node, *names: str) -> bool:
    called = call_of(node)
    return called is not None and called[0] in names


def call_of(node: Node) -> tuple[str, list[Node]] | None:
    """The name and arguments, if this is a plain function call."""
    if isinstance(node, exp.Dot) and node.this.name.lower() == "pg_catalog":
        node = node.expression
    return (node.name.lower(), node.expressions) if isinstance(node, exp.Anonymous) else None
