"""A party's rows as bytes: for each row, its part's number and its values, in MessagePack. The
number alone marks a person whose rows did not all fit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress, repeat
from typing import Any

import msgpack
import numpy as np

from epsiledger.analytics_backends.algebra.catalog import CatalogColumn
from epsiledger.analytics_backends.algebra.expressions import Type
from epsiledger.analytics_backends.dialects.dialect import held_as
from epsiledger.analytics_backends.dialects.duckdb import DUCKDB
from epsiledger.errors import JobFailed
from epsiledger.workflows.enclaves.planning import Part
from epsiledger.workflows.enclaves.stored_types import StoredType, StoredTypes
from epsiledger.workflows.parties.held import Held


def check_packable(held: Held, parts: Sequence[Part]) -> None:
    for part in parts:
        held.rows_plan(_sql(part))


def stored_types(held: Held, parts: Sequence[Part]) -> StoredTypes:
    """The policy need not give an id's type, so only its source can tell whether it fits."""

    def of(table: str, column: CatalogColumn) -> StoredType:
        stored = held.catalog[table].column(column.name)
        is_spelled = (stored.type, column.type) == (Type.INTEGER, Type.TEXT)
        if held_as(stored.type) is not held_as(column.type) and not is_spelled:
            raise JobFailed(
                f"The column `{column.name}` of `{table}` is {stored.type}, and the job takes it "
                f"for {column.type}.",
                "List it in the policy, with one type at every party.",
            )
        return StoredType(has_zone=stored.type is Type.TIMESTAMPTZ, scale=stored.scale)

    return {part.table: {c.name: of(part.table, c) for c in part.columns} for part in parts}


def _sql(part: Part) -> str:
    def read(column: CatalogColumn) -> str:
        name = DUCKDB.identifier(column.name)
        return f"CAST({name} AS text)" if column.type is Type.TEXT else name

    columns = [f"{read(column)} AS c{at}" for at, column in enumerate(part.columns)]
    return f"SELECT {', '.join(columns) or '1 AS unused'} FROM {DUCKDB.identifier(part.table)}"


def packed(held: Held, parts: Sequence[Part]) -> bytearray:
    """Which of a person's rows fit their allowance depends on those rows alone."""
    pack, content = msgpack.Packer(default=str).pack, bytearray()
    for number, part in enumerate(parts):
        rows = held.rows(_sql(part))
        columns = list(rows.columns.values())[: len(part.columns)]
        each_row = list(map(pack, zip(repeat(number, len(rows)), *columns, strict=True)))
        people = rows.person_numbers
        fits = np.bincount(people, list(map(len, each_row)))[people] <= part.allowance
        content += b"".join(compress(each_row, fits.tolist()))
        too_long = defaultdict(list)
        for at in np.flatnonzero(~fits).tolist():
            too_long[people[at]].append(each_row[at])
        for own in too_long.values():
            end = len(content) + part.allowance
            content += pack(number)
            for row in sorted(own):
                if len(content) + len(row) <= end:
                    content += row
    return content


def unpacked(
    pieces: Sequence[bytes], parts: Sequence[Part]
) -> Iterator[tuple[Part, list[tuple[Any, ...]], int]]:
    """In batches: a part, some of its rows, which begin with its number, and how many people were
    cut. Raises ValueError for anything that `packed` cannot have written."""
    unpacker = msgpack.Unpacker(max_buffer_size=0, use_list=False)
    for piece in pieces:
        unpacker.feed(piece)
        items = list(unpacker)
        rows, unknown = [each for each in items if isinstance(each, tuple)], len(items)
        for number, part in enumerate(parts):
            width, cuts = 1 + len(part.columns), items.count(number)
            own = [row for row in rows if len(row) == width and row[0] == number]
            unknown -= len(own) + cuts
            yield part, own, cuts
        if unknown:
            raise ValueError("not a row")
