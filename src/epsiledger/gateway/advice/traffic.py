"""How many bytes a job sends. Plain training is a product, and the rest is asked of the kinds,
which are imported only then."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import InitErrorDetails
from rich.filesize import decimal

from epsiledger.gateway.advice.questions import Work

_WEIGHT_BYTES = 4
SETTINGS = {  # those that it needs, and those that it may have
    Work.TRAINING: (("model_mb", "rounds", "clients"), ("aggregation",)),
    Work.SUM: (("values",), ("parties",)),
    Work.PRODUCTS: (("ids",), ("parties",)),
    Work.INTERSECTION: (("ids",), ("parties", "method")),
    Work.OVERLAP: (("ids",), ("method",)),
    Work.OVERLAP_SUM: (("ids",), ("method",)),
}


class Workload(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    work: Work = Work.TRAINING
    model_mb: Annotated[float, Field(gt=0, le=1e7)] = 1
    rounds: Annotated[int, Field(ge=1, le=10**9)] = 1
    clients: Annotated[int, Field(ge=1, le=10**6)] = 1
    aggregation: Literal["masks", "paillier", "ckks", "plain"] = "masks"
    values: Annotated[int, Field(ge=1, le=10**9)] = 1
    ids: Annotated[int, Field(ge=1, le=10**12)] = 1
    parties: Annotated[int, Field(ge=2, le=63)] = 2
    method: Literal["kkrt", "ecdh"] = "kkrt"

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        needed, optional = SETTINGS[self.work]
        given = self.model_fields_set - {"work"}
        wrong = {name: "needs it" for name in needed if name not in given}
        wrong |= dict.fromkeys(sorted(given - {*needed, *optional}), "has no use for it")
        if wrong:  # raised so that each fault is shown under its option's or field's own name
            faults = [_fault(name, f"`{self.work}` {words}") for name, words in wrong.items()]
            raise ValidationError.from_exception_data("Workload", faults)
        return self


def _fault(name: str, words: str) -> InitErrorDetails:
    return {"type": "value_error", "loc": (name,), "input": None, "ctx": {"error": words}}


@dataclass(frozen=True)
class Traffic:
    bytes: int  # over all parties, counting each message once
    size: str
    basis: str


def traffic_of(load: Workload) -> Traffic:
    if load.work is Work.TRAINING:
        count, basis = _of_training(load)
    else:
        from epsiledger.gateway.advice.sketches import traffic_of_job

        count, basis = traffic_of_job(load)
    return Traffic(count, decimal(count), basis)


def _of_training(load: Workload) -> tuple[int, str]:
    model = max(round(load.model_mb * 10**6), _WEIGHT_BYTES)
    down = up = model * load.clients
    back = "an update of that size comes back"
    if load.aggregation in ("paillier", "ckks"):
        from epsiledger.gateway.advice.sketches import encrypted_round

        up = encrypted_round(math.ceil(model / _WEIGHT_BYTES), load.clients, load.aggregation)
        back = f"an encrypted update of about {decimal(up // (load.clients + 1))} comes back"
    return (down + up) * load.rounds, (
        f"A model of {decimal(model)} goes out and {back}, for each client and round: "
        f"{load.clients:,} × {load.rounds:,} times."
    )
