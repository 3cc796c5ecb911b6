"""The size of a job whose traffic is asked for."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import InitErrorDetails

from epsiledger.gateway.advice.questions import Work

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
