"""Find out, before the charge, whether an engine takes a statement that lists the erased."""

from epsiledger.analytics_backends.algebra.expressions import Listed, walk
from epsiledger.analytics_backends.algebra.relations import Relation
from epsiledger.analytics_backends.dialects.portable import PortableDialect
from epsiledger.analytics_backends.sources.source import Session
from epsiledger.errors import SourceUnavailable, TooLarge

_SURELY_TAKEN = 500_000  # bytes: half of the least default, which is Trino's
_REST_OF_A_READING = 50_000


def check_room_for_erased(relation: Relation, session: Session, readings: int = 1) -> None:
    """The limit is the server's own setting, so it is sent a comment of the same size.

    The rest of the statement is not measured: by lengthening it, an analyst could then find the
    size of the list to the byte, and so the length of a newly erased id."""
    dialect = session.dialect
    if not isinstance(dialect, PortableDialect):
        return
    steps = (step for part in relation.walk() for expr in part.expressions for step in walk(expr))
    lists = (dialect.among("", s.value.values, s.type) for s in steps if isinstance(s, Listed))
    listed = sum(len(each.encode()) for each in lists)
    size = readings * (listed + _REST_OF_A_READING)
    if not listed or size <= _SURELY_TAKEN:
        return
    try:
        session.fetch(f"SELECT /* {'x' * size} */ 1")
    except SourceUnavailable:
        raise TooLarge(
            f"With the ids of erased people, the statement is longer than {dialect.name} accepts.",
            f"The owner can raise its `{dialect.size_setting}`. With `snapshot: true`, a statement "
            "lists the ids only once.",
        ) from None
