"""Rows from a file that is not a dataset: public data, or rows to predict for."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from operator import itemgetter
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from epsiledger.analytics_backends.algebra.relations import Scan
from epsiledger.analytics_backends.dialects.writer import Writer
from epsiledger.analytics_backends.sources.embedded import EmbeddedSource
from epsiledger.analytics_backends.sources.matching import match_dataset
from epsiledger.analytics_backends.sources.table_files import is_database, table_files
from epsiledger.errors import SetupError
from epsiledger.policy.columns import Column, ColumnType
from epsiledger.policy.datasets import Dataset, Table, match_name
from epsiledger.workflows.learning.designs import Design, Images
from epsiledger.workflows.learning.examples import Examples, examples_of, holds_images
from epsiledger.workflows.learning.features import Columns
from epsiledger.workflows.parties.held import Layout


def read_table(path: Path, columns: Mapping[str, Column], kept: Iterable[str] = ()) -> Columns:
    """Columns of a CSV, xlsx or Parquet file, read as a source's are, in the file's order. Those
    that are `kept` come as they are written."""
    if not path.is_file():
        raise SetupError(f"There is no file {path}.")
    tables = {} if is_database(path) else table_files(path, ())
    if len(tables) != 1:
        raise SetupError(f"{path} must be a CSV or Parquet file, or a workbook with one sheet.")
    [(name, file)] = tables.items()
    # Programs write whole numbers with a point as soon as one of them is missing.
    pointed = [each for each, column in columns.items() if _is_whole_in_floats(column)]
    wanted = dict(columns) | {
        each: columns[each].model_copy(update={"type": ColumnType.REAL}) for each in pointed
    }
    stored = _stored_types(path, name) if file.is_parquet else {}
    for each in kept:
        kind = stored.get(match_name(each, stored) or "", ColumnType.TEXT)
        wanted.setdefault(each, Column(type=kind))
    table = Table(person_per_row=True, columns=wanted)
    dataset = Dataset(population="nobody", source=str(path), tables={name: table})
    with closing(EmbeddedSource(path, None, dataset)) as source:
        found = match_dataset(dataset, source)[0][name]
        scan = Scan(found, {found.columns[each].fresh(): found.columns[each] for each in wanted})
        with source.session() as session:
            rows = session.fetch(Writer(session.dialect).select(scan, scan.columns))
    cells = {each: list(map(itemgetter(at), rows)) for at, each in enumerate(wanted)}
    for each in pointed:
        cells[each] = [
            int(cell) if cell is not None and cell.is_integer() else cell for cell in cells[each]
        ]
    return cells


def _is_whole_in_floats(column: Column) -> bool:
    """An integer, unless floats would take one of its values for another."""
    return column.type is ColumnType.INTEGER and all(
        abs(value) < 2**53 for value in column.values or ()
    )


def _stored_types(path: Path, table: str) -> dict[str, ColumnType]:
    with closing(EmbeddedSource(path, None, None)) as source:
        return {column.name: column.type for column in source.describe(table).columns}


def read_arrays(path: Path, images: Images, others: Iterable[str] = ()) -> list[NDArray[Any]]:
    """The images of an .npy file or, with other arrays as long, of an .npz file."""
    names = [images.array, *others]
    try:
        loaded = np.load(path, allow_pickle=False)
        arrays = [loaded] if isinstance(loaded, np.ndarray) else [loaded[each] for each in names]
    except (ValueError, KeyError, EOFError, BadZipFile):
        arrays = []
    if len(arrays) != len(names) or any(each.shape != arrays[0].shape[:1] for each in arrays[1:]):
        raise SetupError(f"{path} must be an .npz file with the arrays {' and '.join(names)}.")
    if not holds_images(images, Layout.of(arrays[0])):
        raise SetupError(
            f"{path} holds an array of shape {list(arrays[0].shape)}, and the model takes a list "
            f"of images of shape {list(images.shape)}."
        )
    return arrays


def public_examples(path: Path, design: Design, most_images: int | None = None) -> Examples:
    label = design.label
    if isinstance(design.inputs, Images):
        pixels, labels = read_arrays(path, design.inputs, [label.name])
        labels = labels[:most_images]
        columns: Columns = {design.inputs.column: range(len(labels)), label.name: labels.tolist()}
        examples = examples_of(design, columns, array=pixels)
    else:
        columns = read_table(path, {**design.inputs.columns, label.name: label.column})
        examples = examples_of(design, columns)
    if not examples.people:
        raise SetupError(f"No row of {path} has a `{label.name}` that the model knows.")
    return examples
