"""Lists of people that a party keeps in its folder of a job."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from epsiledger.texts import without_formulas
from epsiledger.workflows.psi.ids import as_text

SCORES_ARE = "has the scores in `scores.csv` and `scores.json` in its folder of this job."


def write_members(folder: Path, ids: Iterable[str]) -> None:
    listed = sorted(ids)
    _write(folder / "members", listed, ([each] for each in ("id", *listed)))


def write_scores(folder: Path, people: Iterable[Any], scores: Iterable[float]) -> None:
    scored = dict(zip(map(as_text, people), scores, strict=True))
    in_order = {each: scored[each] for each in sorted(scored)}
    _write(folder / "scores", in_order, chain([("id", "score")], in_order.items()))


def _write(stem: Path, document: object, rows: Iterable[Sequence[str | float]]) -> None:
    """The CSV is for a spreadsheet, and marks what that would run. The JSON changes nothing."""
    stem.with_suffix(".json").write_text(json.dumps(document))
    text = io.StringIO()  # to encode it a row at a time is slow
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [without_formulas(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    stem.with_suffix(".csv").write_text(text.getvalue(), "utf-8-sig", newline="")
