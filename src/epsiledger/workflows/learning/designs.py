"""What a model takes, gives and is made of. It is all public, and goes in the model's card."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from epsiledger.analytics_backends.algebra.expressions import Type
from epsiledger.analytics_backends.planner.own_rows import RowsPlan
from epsiledger.errors import QueryRefused
from epsiledger.policy.columns import Column, ColumnType, Model
from epsiledger.policy.datasets import Name
from epsiledger.workflows.learning.features import (
    Bins,
    Encoding,
    Label,
    public_column,
)

MOST_WEIGHTS = 100_000_000
MOST_INPUTS = 200_000
MOST_CLASSES = 1000

# Of the small CNN: each convolution's channels and kernel, the grid it pools to, its hidden layer.
CONVOLUTIONS = ((16, 5), (32, 3))
POOLED_SIDE, CNN_HIDDEN = 4, 32
SCATTERING_CHANNELS, SCATTERING_STRIDE = 81, 4

# Most columns act nearly straight. Low bins leave a gradient's norm to that, and take less noise.
_BIN_HEIGHT = 0.4

_Side = Annotated[int, Field(ge=8, le=1024)]


class Typed(Model):
    """In a spec, its `type` alone will do."""

    @model_validator(mode="before")
    @classmethod
    def _read_bare_type(cls, written: Any) -> Any:
        return {"type": written} if isinstance(written, str) else written


class Architecture(Typed):
    type: Literal["linear", "logistic", "mlp", "cnn", "module"]
    hidden: Annotated[
        tuple[Annotated[int, Field(ge=1, le=65_536)], ...], Field(min_length=1, max_length=16)
    ] = Field(default=(64,), description="The widths of an MLP's layers.")
    module: Name | None = Field(default=None, description="As each owner has installed it.")
    weights: Annotated[int, Field(ge=1)] | None = Field(
        default=None, description="How many weights the module trains."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if {self.module is None, self.weights is None} != {self.type != "module"}:
            raise ValueError("`type: module`, and no other, needs `module` and `weights`")
        if self.hidden != (64,) and self.type != "mlp":
            raise ValueError("only `type: mlp` has `hidden`")
        return self


class Images(Model):
    column: Name = Field(description="Of the SQL. It holds each image's number, from 0.")
    array: Name = Field(description="As each owner has installed it.")
    shape: tuple[Annotated[int, Field(ge=1, le=16)], _Side, _Side] = Field(
        description="[channels, height, width]"
    )
    bounds: tuple[float, float] = Field(default=(0, 255), description="Of a pixel.")
    features: Literal["pixels", "scattering"] | None = Field(
        default=None, description="By default scattering, except for a CNN or a module."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not -1e30 < self.bounds[0] < self.bounds[1] < 1e30:
            raise ValueError("`bounds` must be [lowest, highest]")
        return self


class Design(Model):
    architecture: Architecture
    inputs: Encoding | Images
    label: Label

    @property
    def input_shape(self) -> tuple[int, ...]:
        if isinstance(self.inputs, Encoding):
            return (len(self.inputs.names),)
        if self.inputs.features != "scattering":
            return self.inputs.shape
        channels, *sides = self.inputs.shape
        return channels * SCATTERING_CHANNELS, *(-(-side // SCATTERING_STRIDE) for side in sides)

    @property
    def widths(self) -> tuple[int, ...]:
        """Of a built-in model's dense layers, from their input to the output."""
        if self.architecture.type == "cnn":
            return CONVOLUTIONS[-1][0] * POOLED_SIDE**2, CNN_HIDDEN, self.label.outputs
        hidden = self.architecture.hidden if self.architecture.type == "mlp" else ()
        return math.prod(self.input_shape), *hidden, self.label.outputs

    @property
    def convolutions(self) -> list[tuple[int, int, int]]:
        """Each one's channels in and out, and its kernel."""
        if self.architecture.type != "cnn":
            return []
        ins = (self.input_shape[0], *(channels for channels, _ in CONVOLUTIONS))
        return [(fed, *made) for fed, made in zip(ins, CONVOLUTIONS, strict=False)]

    @property
    def weights(self) -> int:
        """How many are trained."""
        dense = sum((fed + 1) * made for fed, made in pairwise(self.widths))
        kernels = sum((fed * side**2 + 1) * made for fed, made, side in self.convolutions)
        return self.architecture.weights or dense + kernels


def design_of(
    plans: Sequence[RowsPlan],
    label: str,
    architecture: Architecture | None = None,
    images: Images | None = None,
    bins: Bins = 0,
) -> Design:
    """Of a model that predicts `label` from the plans' other columns. Without an architecture it
    is linear or logistic, as the label has it."""
    if any(plan.columns.keys() != plans[0].columns.keys() for plan in plans):
        raise QueryRefused(
            "The SQL selects different columns at different parties.",
            "Name the columns, in place of *.",
        )
    target = _label_of(public_column(plans, label), label, architecture)
    architecture = architecture or Architecture(type="logistic" if target.classes else "linear")
    others = [name for name in plans[0].columns if name != label]
    inputs: Encoding | Images
    if images:
        if others != [images.column] or any(
            plan.columns[images.column].type is not Type.INTEGER for plan in plans
        ):
            raise QueryRefused(
                f"For images, the SQL must select just the label and the integer `{images.column}`."
            )
        usual = "pixels" if architecture.type in ("cnn", "module") else "scattering"
        inputs = images.model_copy(update={"features": images.features or usual})
    elif architecture.type == "cnn":
        raise QueryRefused("A CNN takes images.", "Give `images`, or use `model: mlp`.")
    elif not others:
        raise QueryRefused("The SQL selects nothing but the label.", "Select what predicts it too.")
    else:
        columns = {name: public_column(plans, name) for name in others}
        inputs = Encoding(columns=columns, bins=bins, bin_height=_BIN_HEIGHT)
    design = Design(architecture=architecture, inputs=inputs, label=target)
    for size, most, what in (
        (math.prod(design.input_shape), MOST_INPUTS, "inputs"),
        (design.weights, MOST_WEIGHTS, "weights"),
    ):
        if size > most:
            raise QueryRefused(f"The model would have {size:,} {what}, and the most is {most:,}.")
    return design


def _label_of(column: Column, name: str, architecture: Architecture | None) -> Label:
    kind = architecture.type if architecture else None
    is_number = column.type in (ColumnType.INTEGER, ColumnType.NUMERIC, ColumnType.REAL)
    if kind == "linear" and column.values and is_number:
        column = Column(type=column.type, bounds=(column.values[0], column.values[-1]))
    if kind == "logistic" and column.bounds and column.type is ColumnType.INTEGER:
        low, high = column.bounds
        column = Column(type=column.type, values=tuple(range(low, high + 1)[: MOST_CLASSES + 1]))
    if column.values and kind != "linear" and 2 <= len(column.values) <= MOST_CLASSES:
        return Label(name=name, column=column)
    if column.bounds and kind != "logistic" and is_number:
        return Label(name=name, column=column)
    raise QueryRefused(
        f"`{name}` cannot be the label of {f'a {kind}' if kind else 'this'} model.",
        f"To predict a class, list from 2 to {MOST_CLASSES:,} `values` in the policy and use any "
        "model but `linear`. To predict a number, give it `bounds` and use any but `logistic`.",
    )
