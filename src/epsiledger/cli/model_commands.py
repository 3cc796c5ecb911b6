"""The command that uses a trained model. It needs no gateway, and costs nothing."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from epsiledger.cli import printing
from epsiledger.errors import SetupError
from epsiledger.texts import printable


def add_to(app: typer.Typer) -> None:
    app.command()(predict)


def predict(
    model: Annotated[Path, typer.Argument(exists=True, help="A model.safetensors, or its folder.")],
    rows: Annotated[
        Path,
        typer.Argument(
            exists=True, dir_okay=False, help="CSV, xlsx or Parquet; for images, .npy or .npz."
        ),
    ],
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Copy it to the output, as an id.")
    ] = None,
    spelling: Annotated[
        list[str] | None,
        typer.Option(help="day-first, month-first, decimal-point or decimal-comma."),
    ] = None,
    missing: Annotated[
        list[str] | None, typer.Option(help="What else the file writes for no value.")
    ] = None,
    module: Annotated[
        str | None,
        typer.Option(metavar="PACKAGE.MODULE:NAME", help="The code of a model that is a module."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON object a line.")] = False,
) -> None:
    """Print a trained model's prediction for each row of a file, as CSV."""
    try:
        from epsiledger.workflows.learning.model_files import MODEL_FILE, read_card, read_model
        from epsiledger.workflows.learning.predictions import Reading, predict_file
    except ImportError:
        raise SetupError("Models need PyTorch. Run: pip install 'epsiledger[learn]'") from None

    path = model / MODEL_FILE if model.is_dir() else model
    named = read_card(path).design.architecture.module
    if named and not module:
        raise SetupError(f"The model is the module `{printable(named)}`. Name its code: --module.")
    network, card = read_model(path, {named: module} if named and module else {})
    found = predict_file(
        network, card.design, rows, Reading(keep or (), spelling or (), missing or ())
    )
    for note in filter(None, [card.warning, *found.notes]):
        print(f"Note: {printable(note)}", file=sys.stderr)
    if not as_json:
        printing.print_rows(found.header, found.rows, "csv")
        return
    for row in found.rows:
        print(json.dumps(dict(zip(found.header, row, strict=True)), default=str))
