"""A job as the gateway shows it. This is quick to import, for clients."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal

import yaml
from pydantic import BaseModel, Field, JsonValue

from epsiledger.policy.columns import Model
from epsiledger.workflows.erasures import Certificate
from epsiledger.workflows.outcomes import Accuracy, Plot, Table

JobState = Literal["waiting", "approved", "running", "done", "failed", "cancelled", "declined"]


class Explanation(Model):
    """A job's terms in words, for a party's owner."""

    summary: str = Field(description="What the job computes.")
    released: str = Field(description="What the report shows, and so what the gateway learns.")
    learns: dict[str, str] = Field(description="What each party learns, on the way too.")
    disclosures: tuple[str, ...] = Field(
        default=(), description="Each thing that somebody learns without noise."
    )
    assumptions: tuple[str, ...] = Field(default=(), description="Such as who must not collude.")
    bytes: int | None = Field(default=None, description="The expected traffic.")
    figures: dict[str, float] = Field(
        default_factory=dict, description="Such as the noise that the price buys."
    )


class JobPrice(BaseModel):
    epsilon: float
    delta: float
    mechanism: str


class JobCharge(JobPrice):
    id: str = Field(description="Of its entry in the ledger.")
    dataset: str
    population: str
    repeats: bool = Field(description="Its population paid once, for another dataset of the job.")


class AccountShare(BaseModel):
    account: str
    share_taken: float = Field(description="By this job, from 0 to 1.")
    share_used: float = Field(description="Before it.")
    affordable: bool


class JobEstimate(BaseModel):
    terms: Explanation
    price: JobPrice | None
    accounts: list[AccountShare]
    affordable: bool


class Progress(Model):
    step: str = Field(max_length=200)
    done: int = Field(ge=0, lt=2**53)
    of: int = Field(ge=0, lt=2**53)


class PartyView(BaseModel):
    name: str
    dataset: str | None
    owners: list[str]
    approved_by: str | None
    progress: Progress | None
    left: str | None = Field(description="Why the job went on without it.")


class Report(BaseModel):
    """Accuracy lost, time and bytes, and budget used."""

    result: JsonValue
    accuracy: Accuracy
    seconds: float = Field(description="From the charge to the release.")
    bytes: int = Field(description="That the parties sent.")
    charges: list[JobCharge]
    disclosures: list[str]
    notes: list[str]
    tables: list[Table]
    plots: list[Plot]
    files: dict[str, int] = Field(description="The size of each that can be downloaded.")
    certificate: Certificate | None = Field(default=None, description="If it `replaces` a model.")
    signed_certificate: str | None = None


class JobSummary(BaseModel):
    id: str
    kind: str
    name: str
    user: str
    created_at: datetime
    state: JobState
    cause: str | None = Field(description="Why it stopped, or what it waits for.")
    price: JobPrice | None
    is_disclosure: bool
    is_withdrawn: bool = False

    @property
    def has_ended(self) -> bool:
        return self.state not in ("waiting", "approved", "running")

    @property
    def standing(self) -> str:
        state = "has failed" if self.state == "failed" else f"is {self.state}"
        return f"Job {self.id} {state}. {self.cause or ''}".strip()


class JobView(JobSummary):
    digest: str = Field(description="Of the spec, the terms and the datasets. Owners approve it.")
    spec: dict[str, JsonValue]
    rests_on: dict[str, JsonValue] = Field(description="The policy in its digest, and its `now`.")
    terms: Explanation
    parties: list[PartyView]
    charges: list[JobCharge]
    populations: list[AccountShare] = Field(description="What it would take, until it is charged.")
    can_resume: bool
    report: Report | None = Field(description="Once it is done, for its submitter and owners.")

    @property
    def settings(self) -> dict[str, JsonValue]:
        """The spec with its defaults, and without what is not set."""
        return {name: value for name, value in self.spec.items() if value not in (None, "")}


class JobPage(BaseModel):
    jobs: list[JobSummary]
    next: str | None = Field(description="Pass it as `before` for the next page.")


class KindView(BaseModel):
    name: str
    summary: str
    spec_schema: dict[str, JsonValue]


class Kinds(BaseModel):
    kinds: list[KindView]


def as_yaml(settings: Mapping[str, object]) -> str:
    """The innermost lists and settings each stay on a line."""
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, default_flow_style=None)
