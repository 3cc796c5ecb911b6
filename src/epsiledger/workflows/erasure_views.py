"""An erasure request as it is filed, and as the gateway shows it. This is quick to import."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field, StrictInt, StrictStr

from epsiledger.policy.columns import Model
from epsiledger.workflows.erasures import Scope

MOST_PEOPLE = 10_000  # in one request

Name = Annotated[str, Field(min_length=1, max_length=200)]
Ids = Annotated[tuple[StrictStr | StrictInt, ...], Field(repr=False)]


class Filing(Model):
    people: Ids = Field(default=(), description="Their ids, as the person columns have them.")
    everyone: bool = Field(default=False, description="All of the party's data, in place of ids.")
    party: Name | None = Field(default=None, description="Without it, wherever they appear.")
    population: Name | None = Field(default=None, description="Needed if there are several.")
    at_once: bool = Field(default=False, description="End the epochs of the gateway's datasets.")
    reference: str = Field(default="", max_length=200, description="It is recorded for good.")


class Resending(Model):
    people: Ids
    party: Name | None = Field(default=None, description="One that has lost its state.")


class Step(BaseModel):
    about: Literal["dataset", "party", "job"]
    name: str
    is_done: bool
    says: str
    replacement: str | None = Field(default=None, description="The last job submitted for it.")
    can_give_up: bool = False


class ErasureSummary(BaseModel):
    id: str
    created_at: datetime
    user: str
    reference: str
    scope: Scope
    party: str | None
    population: str | None
    people: int = Field(description="How many ids it gave.")
    summary: str
    done_at: datetime | None


class ErasureView(ErasureSummary):
    steps: list[Step]
    notes: list[str]
    certificates: dict[str, str] = Field(description="Signed, by the ids of their jobs.")


class ErasurePage(BaseModel):
    erasures: list[ErasureSummary]
    next: str | None = Field(description="Pass it as `before` for the next page.")
