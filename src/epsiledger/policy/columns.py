"""What the policy may say of one column: its type, and its public values or bounds."""

import re
import unicodedata
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from epsiledger.policy.faults import NULL_IS_NO_VALUE

LARGEST_BOUND = 1e100


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ColumnType(StrEnum):
    BOOLEAN = "boolean"
    INTEGER = "integer"
    NUMERIC = "numeric"
    REAL = "real"
    TEXT = "text"
    DATE = "date"
    TIMESTAMP = "timestamp"


class Spelling(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"
    DECIMAL_POINT = "decimal-point"
    DECIMAL_COMMA = "decimal-comma"


SPELLINGS = {
    **dict.fromkeys(
        (ColumnType.INTEGER, ColumnType.NUMERIC, ColumnType.REAL),
        (Spelling.DECIMAL_POINT, Spelling.DECIMAL_COMMA),
    ),
    **dict.fromkeys(
        (ColumnType.DATE, ColumnType.TIMESTAMP), (Spelling.DAY_FIRST, Spelling.MONTH_FIRST)
    ),
}


def naive_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


_NUMBER = Annotated[float, Field(gt=-LARGEST_BOUND, lt=LARGEST_BOUND)]
_TEXT = Annotated[
    str, Field(pattern=r"^[^\x00]*$"), AfterValidator(lambda t: unicodedata.normalize("NFC", t))
]
_READERS: dict[ColumnType, TypeAdapter[Any]] = {
    ColumnType.BOOLEAN: TypeAdapter(bool),
    ColumnType.INTEGER: TypeAdapter(Annotated[int, Field(ge=-(2**63), lt=2**63)]),
    ColumnType.NUMERIC: TypeAdapter(_NUMBER),
    ColumnType.REAL: TypeAdapter(_NUMBER),
    ColumnType.TEXT: TypeAdapter(_TEXT),
    ColumnType.DATE: TypeAdapter(date),
    ColumnType.TIMESTAMP: TypeAdapter(Annotated[datetime, AfterValidator(naive_utc)]),
}


class Column(Model):
    type: ColumnType
    values: Annotated[tuple[Any, ...], Field(min_length=1)] | None = Field(
        default=None, description="Its public values. Never read them off private rows."
    )
    bounds: tuple[Any, Any] | None = Field(
        default=None, description="[lowest, highest], for sums and buckets."
    )
    spelling: Spelling | None = Field(
        default=None, description="How a CSV or xlsx file writes its dates or numbers."
    )
    missing: tuple[_TEXT, ...] = Field(
        default=(), description="What else a CSV or xlsx file writes for no value."
    )
    position: Annotated[int, Field(ge=1)] | None = Field(
        default=None, description="Its place, from 1, in a file without a header row."
    )

    @field_validator("values", "bounds")
    @classmethod
    def _read_as_type(cls, written: tuple[Any, ...] | None, info: ValidationInfo) -> Any:
        if written is None or "type" not in info.data:
            return written
        read = [_read(value, info.data["type"]) for value in written]
        return tuple(dict.fromkeys(read) if info.field_name == "values" else read)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.bounds and self.type in (ColumnType.TEXT, ColumnType.BOOLEAN):
            raise ValueError(f"a {self.type} column cannot have `bounds`; list its `values`")
        if self.bounds and self.values:
            raise ValueError("give `values` or `bounds`, not both")
        if self.bounds and self.bounds[0] > self.bounds[1]:
            raise ValueError("`bounds` must be [lowest, highest]")
        if self.spelling and self.spelling not in SPELLINGS.get(self.type, ()):
            raise ValueError(f"a {self.type} column cannot be spelled `{self.spelling}`")
        return self


def _read(value: Any, kind: ColumnType) -> Any:
    if value is None:
        raise ValueError(NULL_IS_NO_VALUE)
    # pydantic would take a bare number, such as a year, for seconds since 1970.
    is_iso = re.match(r"\d{4}-\d\d-\d\d", str(value))
    if kind in (ColumnType.DATE, ColumnType.TIMESTAMP) and not is_iso:
        raise ValueError(f"{value!r} is not a {kind}; write it as 2024-01-31")
    if kind is not ColumnType.TEXT and value == "000":
        raise ValueError("write numbers without separators for thousands")
    if kind is ColumnType.INTEGER and re.fullmatch(r"-?\d{1,9}[eE]\+?\d{1,2}", str(value)):
        value = int(Decimal(value))
    try:
        return _READERS[kind].validate_python(value)
    except ValidationError as error:
        raise ValueError(f"{value!r} is not a valid {kind}: {error.errors()[0]['msg']}") from None
