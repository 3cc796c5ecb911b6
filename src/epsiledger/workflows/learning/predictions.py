"""A released model's predictions for the rows of a file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax
from torch import nn

from epsiledger.errors import SetupError
from epsiledger.mechanisms.noise import Floats
from epsiledger.policy.columns import SPELLINGS, Column, Spelling
from epsiledger.workflows.aggregation.star import spans
from epsiledger.workflows.learning.designs import Design, Images
from epsiledger.workflows.learning.examples import image_inputs
from epsiledger.workflows.learning.features import Columns, Encoding, ends_of
from epsiledger.workflows.learning.files import read_arrays, read_table
from epsiledger.workflows.learning.networks import limit_threads, outputs_of

_ROWS_AT_ONCE = 2000


@dataclass(frozen=True)
class Reading:
    """What a file's own cells cannot tell."""

    kept: Sequence[str] = ()  # columns to show beside each prediction
    spellings: Sequence[str] = ()
    missing: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not set(self.spellings) <= set(Spelling):
            raise SetupError(f"A spelling is one of: {', '.join(Spelling)}.")

    def applied(self, column: Column) -> Column:
        fitting = (each for each in SPELLINGS.get(column.type, ()) if each in self.spellings)
        settings = {"spelling": next(fitting, None), "missing": tuple(self.missing)}
        return column.model_copy(update=settings)


@dataclass(frozen=True)
class Predictions:
    header: list[str]
    rows: Iterator[Sequence[Any]]
    notes: list[str]


def predict_file(network: nn.Module, design: Design, path: Path, reading: Reading) -> Predictions:
    """In the file's order. Where no column is kept, each row has its number from 1."""
    limit_threads(design)
    inputs, label = design.inputs, design.label
    kept: list[Sequence[Any]] = []
    if isinstance(inputs, Images):
        if reading.kept:
            raise SetupError("A file of images has no columns to keep.")
        [pixels] = read_arrays(path, inputs)
        count, notes = len(pixels), []
    else:
        columns = {name: reading.applied(column) for name, column in inputs.columns.items()}
        cells = read_table(path, columns, reading.kept)
        compact, kept = inputs.compact(cells), [cells[name] for name in reading.kept]
        count, notes = len(compact), list(_surprises(inputs, cells, compact))
    kept = kept or [range(1, count + 1)]

    def rows() -> Iterator[Sequence[Any]]:
        for span in spans(count, _ROWS_AT_ONCE):
            if isinstance(inputs, Images):
                encoded = image_inputs(design, pixels, np.arange(span.start, span.stop))
            else:
                encoded = inputs.expanded(compact[span])
            outputs = outputs_of(network, encoded)
            chances = softmax(outputs.astype(np.float64), axis=1)[:, : len(label.classes)].round(6)
            own = [column[span] for column in kept]
            yield from zip(*own, label.decode(outputs), *chances.T.tolist(), strict=True)

    header = [*(reading.kept or ["row"]), f"predicted_{label.name}"]
    return Predictions(header + [f"chance_of_{each}" for each in label.classes], rows(), notes)


def _surprises(encoding: Encoding, cells: Columns, compact: Floats) -> Iterator[str]:
    for (name, column), values in zip(encoding.columns.items(), compact.T, strict=True):
        if empty := cells[name].count(None):
            yield (
                f"Cells of `{name}` are empty: {empty:,}. Rely on those rows only if "
                "the model was trained on many like them."
            )
        if column.values:
            odd = [at for at in np.flatnonzero(values < 0).tolist() if cells[name][at] is not None]
            how = "not among the model's values, and count as missing"
        else:
            low, high = ends_of(column)
            odd = np.flatnonzero((values < low) | (values > high)).tolist()
            how = "outside the model's bounds, and count as the nearer one"
        if odd:
            first = str(cells[name][odd[0]])[:80]
            yield f"Cells of `{name}` are {how}: {len(odd):,}, such as `{first}`."
