"""What one user is told of one dataset. All of it is in the policy; none comes from rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from epsiledger.analytics_backends.algebra.catalog import Catalog, CatalogColumn, CatalogTable
from epsiledger.analytics_backends.algebra.expressions import PERSON, Type
from epsiledger.gateway.catalogs.builtin.relations import BUDGET, RELATIONS, Relation

OWNER, OWNER_OID = "epsiledger", 10
USER_OID = 16383
_MOST_VALUES_SHOWN = 30
TYPE_NAMES = {
    Type.BOOLEAN: "bool",
    Type.INTEGER: "int8",
    Type.NUMERIC: "numeric",
    Type.REAL: "float8",
    Type.TEXT: "text",
    Type.DATE: "date",
    Type.TIMESTAMP: "timestamp",
    Type.TIMESTAMPTZ: "timestamptz",
    Type.INTERVAL: "interval",
}


@dataclass(frozen=True)
class Published:
    user: str
    database: str
    databases: Sequence[str]
    relations: Sequence[Relation]

    @property
    def roles(self) -> dict[int, str]:
        """Other users are not the caller's business."""
        return {OWNER_OID: OWNER, USER_OID: self.user}


def publish(user: str, dataset: str, granted: Sequence[str], catalog: Catalog) -> Published:
    tables = [_table(table, oid) for oid, table in enumerate(catalog.values(), BUDGET.oid + 1)]
    return Published(user, dataset, granted, [*tables, *RELATIONS.values()])


def _table(table: CatalogTable, oid: int) -> Relation:
    columns = table.columns.items()
    return Relation(
        "public",
        table.name,
        oid,
        "r",
        {name: TYPE_NAMES[column.type] for name, column in columns},
        "Public: its rows are exact and free."
        if table.policy.public
        else "Private: it answers aggregates, with noise, at a charge.",
        {name: comment for name, column in columns if (comment := _comment(table, column))},
    )


def _comment(table: CatalogTable, column: CatalogColumn) -> str | None:
    if column.identifies == PERSON:
        return "Identifies the person: count it or join on it."
    declared = table.policy.columns.get(column.name)
    if declared and declared.bounds:
        low, high = (str(end).removesuffix(".0") for end in declared.bounds)
        return f"From {low} to {high}."
    if declared and declared.values:
        shown = ", ".join(map(str, declared.values[:_MOST_VALUES_SHOWN]))
        more = len(declared.values) - _MOST_VALUES_SHOWN
        return f"One of: {shown}{f' and {more:,} more' if more > 0 else ''}."
    return None
