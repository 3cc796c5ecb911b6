"""The relations that a catalog statement can read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from epsiledger.gateway.catalogs.builtin import paragraphs

SCHEMAS = {"pg_catalog": 11, "public": 2200, "information_schema": 13209, "epsiledger": 16384}
SEARCHED_SCHEMAS = ("pg_catalog", "public")  # whatever search_path says, as in the planner


@dataclass(frozen=True, eq=False)
class Relation:
    schema: str
    name: str
    oid: int
    kind: str  # r for a table, v for a view
    columns: Mapping[str, str]
    comment: str | None = None
    column_comments: Mapping[str, str] = field(default_factory=dict)


def _read(heading: str, *lines: str) -> Relation:
    schema, name, oid, kind = heading.split()
    columns = dict(column.split(":") for line in lines for column in line.split())
    return Relation(schema, name, int(oid), kind, columns)


_BUDGET_COLUMNS = {
    "dataset": ("text", "A dataset that this account covers."),
    "population": ("text", "The people whom the dataset describes."),
    "account": ("text", "The population's own budget, or a cap on a user or team."),
    "epsilon_limit": ("float8", "The guarantee."),
    "epsilon_spent": ("float8", "Progress towards the limit."),
    "delta_limit": ("float8", "The guarantee's delta."),
    "composition": ("text", "How charges add up."),
    "queries_left": ("int8", "At the dataset's default price."),
    "promise": ("text", "What the population's budget protects, in plain words."),
    "renews_at": ("timestamptz", "NULL if the account never renews."),
}
BUDGET = Relation(
    "epsiledger",
    "budget",
    16385,
    "v",
    {name: kind for name, (kind, _) in _BUDGET_COLUMNS.items()},
    "The accounts that your queries are charged to. Reading it is free.",
    {name: comment for name, (_, comment) in _BUDGET_COLUMNS.items()},
)
# It is read by calling it, so no catalog lists it.
KEYWORD_LIST = Relation(
    "pg_catalog", "pg_get_keywords", 0, "f", {"word": "text", "catcode": "char"}
)

RELATIONS = {
    (each.schema, each.name): each
    for each in (*(_read(*lines) for lines in paragraphs("relations.txt")), BUDGET)
}
