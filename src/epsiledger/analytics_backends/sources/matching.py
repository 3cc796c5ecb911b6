"""Match a dataset's policy to its source, or say which table and column do not fit."""

import unicodedata
import weakref
from dataclasses import replace

from epsiledger.analytics_backends import limits, local
from epsiledger.analytics_backends.algebra.catalog import Catalog, CatalogColumn, CatalogTable
from epsiledger.analytics_backends.algebra.domains import Domain
from epsiledger.analytics_backends.algebra.expressions import PERSON, Type
from epsiledger.analytics_backends.algebra.relations import Limit, Scan
from epsiledger.analytics_backends.dialects.writer import Writer
from epsiledger.analytics_backends.functions.literals import MOST_DECIMALS
from epsiledger.analytics_backends.sources.embedded import EmbeddedSource
from epsiledger.analytics_backends.sources.source import Source, StoredColumn, StoredTable
from epsiledger.errors import SetupError, SourceUnavailable
from epsiledger.policy.columns import Column, ColumnType
from epsiledger.policy.datasets import Dataset, Table, match_name

_NUMBER_READERS = {
    ColumnType.INTEGER: "read_integer_as_real",
    ColumnType.NUMERIC: "read_decimal",
    ColumnType.REAL: "read_real",
}
# By the declared type, then by the stored type.
_READERS = {
    ColumnType.BOOLEAN: {ColumnType.BOOLEAN: "read_boolean"},
    ColumnType.INTEGER: {ColumnType.INTEGER: "read_integer"},
    ColumnType.NUMERIC: _NUMBER_READERS,
    ColumnType.REAL: _NUMBER_READERS,
    ColumnType.TEXT: dict.fromkeys((ColumnType.TEXT, ColumnType.INTEGER), "read_text"),
    ColumnType.DATE: {ColumnType.DATE: "read_date"},
    ColumnType.TIMESTAMP: {
        ColumnType.TIMESTAMP: "read_timestamp",
        ColumnType.DATE: "read_date_as_timestamp",
    },
}


def match_dataset(dataset: Dataset, source: Source) -> tuple[Catalog, set[str]]:
    """The tables that analysts see, and where the private ones are stored."""
    described = {name: _describe(dataset, name, source) for name in dataset.tables}
    has_text_ids = any(
        _is_wide(column)
        for name, stored in described.items()
        for column in stored.columns
        if match_name(column.name, dataset.identifying_columns(name))
    )
    catalog, places = {}, set[str]()
    for name, stored in described.items():
        policy, columns = dataset.tables[name], _columns(dataset, name, stored, has_text_ids)
        table = CatalogTable(name, policy, stored.path, _composing_listed_values(dataset, columns))
        try:
            catalog[name] = _with_copy(table, source) if policy.public else _tried(table, source)
        except SourceUnavailable:
            raise SetupError(
                f"The columns of table `{name}` cannot be read. Check its grants."
            ) from None
        places |= frozenset() if policy.public else stored.places
    _check_foreign_keys(catalog)
    return catalog, places


def _is_wide(column: StoredColumn) -> bool:
    """As an integer, a value past 64 signed bits would be read as NULL."""
    return column.is_wide and column.type is ColumnType.INTEGER


def _describe(dataset: Dataset, name: str, source: Source) -> StoredTable:
    stored_names = source.table_names()
    if not (stored_name := match_name(name, stored_names)):
        raise SetupError(
            f"The source has no table `{name}`. It has: {', '.join(stored_names[:30])}."
        )
    stored = source.describe(stored_name)
    if not (isinstance(source, EmbeddedSource) and source.file_columns(stored_name)):
        _check_no_file_settings(name, dataset.tables[name])
    return stored


def declared_catalog(dataset: Dataset) -> Catalog:
    """The private tables as the policy alone describes them."""
    catalog = {}
    for name in dataset.private_tables:
        policy = dataset.tables[name]
        types = {column: declared.type for column, declared in policy.columns.items()}
        for column in dataset.identifying_columns(name):
            kind = dataset.listed_id_type(name, column) or ColumnType.TEXT
            types.setdefault(match_name(column, types) or column, kind)
        columns = tuple(StoredColumn(column, kind, kind) for column, kind in types.items())
        stored = StoredTable((name,), columns, frozenset())
        catalog[name] = CatalogTable(name, policy, stored.path, _columns(dataset, name, stored))
    return catalog


def _check_no_file_settings(table: str, policy: Table) -> None:
    for name, column in policy.columns.items():
        if column.spelling or column.missing or column.position:
            raise SetupError(
                f"Table `{table}`, column `{name}`: `spelling`, `missing` and `position` are only "
                "for CSV and xlsx files. Remove them."
            )


def _composing_listed_values(
    dataset: Dataset, columns: dict[str, CatalogColumn]
) -> dict[str, CatalogColumn]:
    """The policy's values have their accents composed, and a database's may not. Every column of
    text reads them alike, so that joins still match. Ids stay as they are."""
    texts = {
        value
        for table in dataset.tables.values()
        for column in table.columns.values()
        if column.type is ColumnType.TEXT
        for value in column.values or ()
    }
    forms = ((unicodedata.normalize("NFD", text), text) for text in sorted(texts))
    respellings = tuple((apart, composed) for apart, composed in forms if apart != composed)
    return {
        name: replace(column, respellings=respellings)
        if column.type is Type.TEXT and not column.identifies
        else column
        for name, column in columns.items()
    }


def _columns(
    dataset: Dataset, table: str, stored: StoredTable, has_text_ids: bool = False
) -> dict[str, CatalogColumn]:
    """Where one of the dataset's ids must be text, so are its unlisted ones, so that they join."""
    policy, ids = dataset.tables[table], dataset.identifying_columns(table)
    by_name = {column.name: column for column in stored.columns}

    def stored_as(name: str) -> str:
        if not (found := match_name(name, by_name)):
            raise SetupError(
                f"Table `{table}` has no column `{name}` in the source. "
                f"It has: {', '.join(list(by_name)[:50])}."
            )
        return found

    listed = {stored_as(name): name for name in policy.columns}
    id_names = {stored_as(name): name for name in ids}
    columns = {}
    for column in stored.columns:
        name = listed.get(column.name) or id_names.get(column.name, column.name)
        if column.name not in listed and column.name not in id_names and not policy.public:
            continue
        as_text = has_text_ids and column.name in id_names and column.type is ColumnType.INTEGER
        declared = policy.columns.get(name) or Column(
            type=ColumnType.TEXT if as_text else column.type
        )
        columns[name] = _column(table, name, declared, column)
        if id_name := id_names.get(column.name):
            _check_id(table, column, declared)
            identified = dataset.key_of(table, id_name) or PERSON
            columns[name] = replace(columns[name], identifies=identified)
    return columns


def _column(table: str, name: str, declared: Column, stored: StoredColumn) -> CatalogColumn:
    reader = _READERS[declared.type].get(stored.type)
    if reader is None:
        raise SetupError(
            f"Table `{table}`, column `{name}` is {declared.type} in the policy, but "
            f"{stored.engine_type} in the source. Declare it as {stored.type}."
        )
    if stored.is_wide:
        wide = {"read_integer": "read_wide_integer", "read_integer_as_real": "read_decimal"}
        reader = wide.get(reader, reader)
    scale = 0 if stored.type is ColumnType.INTEGER else stored.scale
    is_scaled = declared.type is ColumnType.NUMERIC and 0 <= (scale or 0) <= MOST_DECIMALS
    domain = Domain.of(declared.values, True) if declared.values else Domain(*declared.bounds or ())
    kind = Type.TIMESTAMPTZ if stored.has_zone else Type(declared.type)
    return CatalogColumn(name, kind, stored.name, reader, scale if is_scaled else None, domain)


def _check_id(table: str, stored: StoredColumn, declared: Column) -> None:
    is_unbounded = not (declared.bounds or declared.values)
    if _is_wide(stored) and declared.type is not ColumnType.TEXT and is_unbounded:
        raise SetupError(
            f"Table `{table}`, column `{stored.name}` can hold ids past 2^63, whose people would "
            "be left out. List it as text, or give it `bounds`."
        )
    if stored.has_loose_equality:
        raise SetupError(
            f"Table `{table}`, column `{stored.name}` ignores letter case, accents or trailing "
            "spaces, so one person could pass for several. Use a view that spells each id in one "
            "way."
        )
    if declared.type is ColumnType.BOOLEAN:
        raise SetupError(f"Table `{table}`, column `{stored.name}` is a boolean, and not an id.")


def _check_foreign_keys(catalog: Catalog) -> None:
    for table in catalog.values():
        if link := table.policy.person_through:
            foreign, key = table.column(link.column), catalog[link.table].column(link.key)
            if foreign.type is not key.type:
                raise SetupError(
                    f"Table `{table.name}`, column `{foreign.name}` is {foreign.type}, but the "
                    f"key that it refers to in `{link.table}` is {key.type}."
                )


def _first_rows(table: CatalogTable, source: Source, count: int) -> list[tuple[object, ...]]:
    scan = Scan(table, {column.fresh(): column for column in table.columns.values()})
    with source.session() as session:
        return session.fetch(Writer(session.dialect).select(Limit(scan, (), count), scan.columns))


def _tried(table: CatalogTable, source: Source) -> CatalogTable:
    _first_rows(table, source, 0)
    return table


def _with_copy(table: CatalogTable, source: Source) -> CatalogTable:
    rows = _first_rows(table, source, limits.PUBLIC_TABLE_ROWS + 1)
    if len(rows) > limits.PUBLIC_TABLE_ROWS:
        raise SetupError(
            f"The public table `{table.name}` has over {limits.PUBLIC_TABLE_ROWS:,} rows."
        )
    columns = {}
    for at, (name, column) in enumerate(table.columns.items()):
        seen = Domain.of(row[at] for row in rows)
        is_few = len(seen.values or ()) <= limits.PUBLIC_KEYS // 50
        columns[name] = replace(column, domain=seen if is_few else replace(seen, values=None))
    copy = local.hold([column.type for column in columns.values()], rows)
    held = replace(table, columns=columns, copy=copy)
    weakref.finalize(held, local.drop, copy).atexit = False
    return held
