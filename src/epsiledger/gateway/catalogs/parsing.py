"""Parse a catalog statement, whose spellings sqlglot does not all know."""

from collections.abc import Iterator
from itertools import accumulate

from sqlglot import exp
from sqlglot.dialects.postgres import Postgres
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.parsers.postgres import PostgresParser
from sqlglot.tokenizer_core import Token, TokenType

from epsiledger.analytics_backends import limits
from epsiledger.analytics_backends.binder.parse import Node, too_deep
from epsiledger.errors import QueryRefused, TooLarge
from epsiledger.gateway.catalogs.builtin.texts import KEYWORDS

_NESTING = {TokenType.L_PAREN: 1, TokenType.L_BRACKET: 1}
_NESTING |= {TokenType.R_PAREN: -1, TokenType.R_BRACKET: -1}
_PLAIN_WORDS = (TokenType.OBJECT_IDENTIFIER, TokenType.UNNEST)


class CatalogDialect(Postgres):
    """As key words, `oid` could not begin `oid[]`, and `unnest` would have a syntax of its own."""

    class Tokenizer(Postgres.Tokenizer):
        KEYWORDS = {  # noqa: RUF012
            word: kind
            for word, kind in Postgres.Tokenizer.KEYWORDS.items()
            if kind not in _PLAIN_WORDS
        }


_DIALECT = CatalogDialect()


class _Parser(PostgresParser):
    """Leaves calls as a name and arguments."""

    FUNCTIONS = {}  # noqa: RUF012
    FUNCTION_PARSERS = {  # noqa: RUF012
        name: PostgresParser.FUNCTION_PARSERS[name]
        for name in ("CAST", "EXTRACT", "POSITION", "SUBSTRING", "TRIM")
    }


def parse(sql: str) -> Node:
    if len(sql.encode(errors="replace")) >= limits.SQL_BYTES:
        raise TooLarge(f"The SQL must be under {limits.SQL_BYTES:,} bytes.")
    try:
        tokens = _DIALECT.tokenize(sql)
        depths = accumulate(_NESTING.get(token.token_type, 0) for token in tokens)
        if len(tokens) > limits.SQL_TOKENS or max(depths, default=0) > limits.SQL_NESTING:
            raise too_deep()
        parsed = _Parser(dialect=_DIALECT).parse(list(_plainly(tokens)), sql)
    except ParseError as error:
        near = str(error.errors[0].get("highlight"))[:40] if error.errors else ""
        raise QueryRefused(
            f"The SQL has a syntax error near {near!r}.", "Write it in PostgreSQL's dialect."
        ) from None
    except RecursionError:
        raise too_deep() from None
    except SqlglotError:
        raise QueryRefused("The SQL has a quote or comment that is not closed.") from None
    statements = [each for each in parsed if each and not isinstance(each, exp.Semicolon)]
    if len(statements) != 1:
        raise QueryRefused(f"Send one SELECT statement at a time, not {len(statements)}.")
    return statements[0]


def _plainly(tokens: list[Token]) -> Iterator[Token]:
    """`a OPERATOR(pg_catalog.~) b::pg_catalog.text COLLATE "C"` becomes `a ~ b::text`."""
    words = [
        "" if token.token_type is TokenType.STRING else token.text.lower() for token in tokens
    ] + [""] * 4
    dropped: set[int] = set()
    for at, token in enumerate(tokens):
        if words[at : at + 2] == ["pg_catalog", "."]:
            names_a_relation = words[at + 2].startswith("pg_") and words[at + 3] != "("
            dropped |= set() if names_a_relation else {at, at + 1}
        elif words[at : at + 2] == ["operator", "("] and ")" in words[at : at + 8]:
            dropped |= {at, at + 1, words.index(")", at)}
        elif token.token_type is TokenType.COLLATE:  # all text here sorts by code point
            dropped |= set(range(at, at + (4 if words[at + 2] == "." else 2)))
        elif (
            words[at - 1] == "as"
            and KEYWORDS.get(words[at]) == "R"
            and token.token_type is not TokenType.IDENTIFIER
        ):
            token.token_type = TokenType.VAR  # after AS, even `select` is a name
        if at not in dropped:
            yield token
