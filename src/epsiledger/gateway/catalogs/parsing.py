"""Parse a catalog statement, whose spellings sqlglot does not all know."""

from collections.abc import Iterator

from sqlglot.dialects.postgres import Postgres
from sqlglot.tokenizer_core import Token, TokenType

from epsiledger.analytics_backends.binder.parse import Node
from epsiledger.analytics_backends.binder.parse import parse as parse_statement
from epsiledger.gateway.catalogs.builtin.texts import KEYWORDS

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


def parse(sql: str) -> Node:
    return parse_statement(sql, _DIALECT, _plainly)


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
