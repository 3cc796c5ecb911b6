"""`epsiledger init`: a draft policy, from a source's names and types and never from its values."""

import json
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from epsiledger.analytics_backends.sources.csv_files import FileColumn
from epsiledger.analytics_backends.sources.embedded import EmbeddedSource
from epsiledger.analytics_backends.sources.opening import open_source
from epsiledger.analytics_backends.sources.source import Source
from epsiledger.errors import SetupError
from epsiledger.policy.addresses import is_path
from epsiledger.policy.columns import SPELLINGS, Column, ColumnType
from epsiledger.policy.datasets import match_name
from epsiledger.policy.defaults import USUAL_DELTA
from epsiledger.policy.redaction import redact_url

_SOURCE_VARIABLE = "EPSILEDGER_SOURCE"
_HEADING = """\
# A draft, from the source's names and types. Analysts can learn all that is written here, so take
# bounds and values from what is publicly known, and never from the rows.
#   bounds: [0, 100]     allows SUM, AVG and buckets of a number or a time; loose ones will do
#   values: [red, blue]  gives each a row in GROUP BY; without them, rare keys are left out
"""
_PEOPLE = """
users:
  analyst: {roles: [analyst]}
  auditor: {roles: [auditor]}
  compliance: {roles: [compliance]}  # once there are two, loosening takes both

grants:
"""

Columns = dict[str, FileColumn]
Tables = dict[str, Columns]


def draft_policy(source: str, schema: str | None, person: str | None) -> str:
    tables = _tables_of(source, schema, person)
    if person is None:  # rows cannot be traced across tables, so each is a population
        datasets = {name: {name: columns} for name, columns in tables.items()}
    else:
        datasets = {_dataset_name(source): tables}
    populations = {name: "people" if person else f"{name} rows" for name in datasets}
    lines = [_HEADING + "populations:"]
    for population in populations.values():
        lines += [
            f"  {as_scalar(population)}:",
            f"    budget: {budget_line(3)}  # for life, over every user and dataset",
            "    # size: 100000  # roughly how many people, if that is public; it checks the delta",
        ]
    lines.append("\ndatasets:")
    for name, its_tables in datasets.items():
        lines += [f"  {as_scalar(name)}:", f"    population: {as_scalar(populations[name])}"]
        lines.append(f"    source: {_source(source)}")
        lines += [f"    schema: {as_scalar(schema)}"] if schema else []
        lines += ["    query: {epsilon: 1}  # the price of a query that names none", "    tables:"]
        lines += (f"      {line}" for line in _tables(its_tables, person))
    grants = (f"  - {{user: analyst, dataset: {as_scalar(name)}}}\n" for name in datasets)
    return "\n".join(lines) + "\n" + _PEOPLE + "".join(grants)


def budget_line(epsilon: float) -> str:
    return f"{{epsilon: {epsilon:g}, delta: {USUAL_DELTA:.1e}}}"


def draft_own_dataset(party: str, source: str, schema: str | None, person: str | None) -> list[str]:
    """Its lines in a party's file."""
    tables = _tables_of(source, schema, person)
    return [
        f"{as_scalar(f'{party}_{_dataset_name(source)}')}:",
        f"  source: {_source(source)}",
        *([f"  schema: {as_scalar(schema)}"] if schema else []),
        "  tables:",
        *(f"    {line}" for line in _tables(tables, person)),
    ]


def _tables_of(source: str, schema: str | None, person: str | None) -> Tables:
    with closing(open_source(source, schema)) as opened:
        tables = {name: _columns(opened, name) for name in opened.table_names()}
    if not tables:
        raise SetupError("The source has no tables.")
    if person and not any(match_name(person, columns) for columns in tables.values()):
        names = dict.fromkeys(name for columns in tables.values() for name in columns)
        why = " A row that holds a number is not taken for a header." if "column1" in names else ""
        raise SetupError(f"No table has a column `{person}`. There are: {', '.join(names)}.{why}")
    return tables


def _columns(source: Source, table: str) -> Columns:
    of_file = source.file_columns(table) if isinstance(source, EmbeddedSource) else {}
    stored = source.describe(table).columns
    return of_file or {each.name: FileColumn(Column(type=each.type)) for each in stored}


def _tables(tables: Tables, person: str | None) -> Iterator[str]:
    for name, columns in tables.items():
        own = match_name(person, columns) if person else None
        if person and not own:
            lacks = f"{as_scalar(name)} has no {as_scalar(person)}"
            yield f"# {lacks}. Only if it is about nobody, list it:"
            yield f"# {as_scalar(name)}: {{public: true}}"
            continue
        yield f"{as_scalar(name)}:"
        if own:
            yield f"  person: {as_scalar(own)}"
            yield "  max_rows: 1000  # a loose ceiling for one person; heavier ones are scaled down"
        else:
            yield "  person_per_row: true  # protects each row, and not someone who has several"
        if any(column.read_as.position for column in columns.values()):
            yield "  # No header row was found, so every row is a record. Rename the columns."
        listed = {n: each for n, each in columns.items() if n != own or each.is_inferred}
        yield (
            "  columns:  # remove those that analysts should not have"
            if listed
            else "  columns: {}"
        )
        for column_name, column in listed.items():
            advice = "  # the id: keep it" if column_name == own else _advice(column)
            yield f"    {as_scalar(column_name)}: {_settings(column)}{advice}"


def _settings(column: FileColumn) -> str:
    settings = column.read_as.model_dump(exclude_defaults=True)
    return "{" + ", ".join(f"{name}: {value}" for name, value in settings.items()) + "}"


def _advice(column: FileColumn) -> str:
    kind = column.read_as.type
    wish = {ColumnType.TEXT: "  # add values", ColumnType.BOOLEAN: ""}
    advice = wish.get(kind, "  # add bounds")
    if column.is_unclear:
        advice += f", and it needs a `spelling`: {' or '.join(SPELLINGS[kind])}"
    return advice


def _dataset_name(source: str) -> str:
    name = Path(source).resolve().name if is_path(source) else urlsplit(source).path
    return re.sub(r"\W+", "_", name.partition(".")[0]).strip("_").lower() or "data"


def _source(source: str) -> str:
    if is_path(source):
        return as_scalar(str(Path(source).resolve()))
    if redact_url(source) != source:
        return f'"${{{_SOURCE_VARIABLE}}}"  # set it to the URL, which holds a password'
    return as_scalar(source)


def as_scalar(text: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_/][\w./-]*", text, re.ASCII) and text.lower() != "null"
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())
