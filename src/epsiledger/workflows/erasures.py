"""What a job knows of erasures, and what it says of forgetting. None of it names a person.

1. Compliance staff file a request. Every finished job with `Spec.releases_model` that read the
   data is withdrawn, and so is every one that builds on such a job.
2. The gateway asks the withdrawn job's spec for `Spec.forgetting`, sets `replaces` in what it gets,
   and submits that for the same user. It is a job like any other, with its own charge and
   approvals. `Setting.serves` has all the requests that the model must forget.
3. At a party, `Held.rows` and aggregates leave out everyone erased. `Held.erased_rows` has the rows
   to forget, and `Party.folder_of(spec.replaces)` what the withdrawn job kept.
4. Its outcome has a `Certificate`, which the gateway signs and records.
5. The parties then delete the withdrawn job's folder. So whatever a later forgetting will need must
   be in the new job's own folder, and must be free of the erased.
"""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from epsiledger.policy.columns import Model

ID = r"^[0-9a-f]{16}$"  # of a job or a request
Id = Annotated[str, Field(pattern=ID)]
Scope = Literal["client", "people", "person"]


class Erasure(Model):
    """One request, as far as it concerns one job."""

    scope: Scope = Field(
        description="All of a party's data, some of its people, or people wherever they appear."
    )
    parties: tuple[str, ...] = Field(
        description="Those of the job that may hold the data. Whether one does is private, unless "
        "the scope is `client`."
    )


def leaving_under(erasures: Iterable[Erasure]) -> list[str]:
    """The parties whose data is erased whole."""
    return sorted({party for each in erasures if each.scope == "client" for party in each.parties})


class Forgetting(Model):
    """What a withdrawn model's replacement must do."""

    job: str = Field(description="The withdrawn job's id.")
    erasures: dict[str, Erasure] = Field(description="By their ids.")
    must_retrain: bool = Field(
        default=False,
        description="A quick method has failed its check, or the model builds on a withdrawn one.",
    )
    handover: dict[str, JsonValue] = Field(default_factory=dict, description="Its outcome's.")

    @property
    def leaving(self) -> list[str]:
        return leaving_under(self.erasures.values())


class Check(Model):
    name: str = Field(max_length=200)
    passed: bool
    detail: str = Field(default="", max_length=2000, description="The rule, and what was measured.")


class Certificate(Model):
    """What the parties did and measured. The gateway adds the requests, the time, the charges and
    the files' hashes, and signs it. A replacement that gives none is certified as retrained.

    If a check has failed, the job still returns its outcome. The gateway then publishes no file,
    lets nothing build on the job, and asks for another with `must_retrain`."""

    method: str = Field(max_length=200)
    is_exact: bool = Field(description="The model is one that never saw the data.")
    checks: tuple[Check, ...] = ()
    figures: dict[str, dict[str, float | None]] = Field(
        default_factory=dict,
        description="For each measure, such as `accuracy`, its value for each model: `withdrawn`, "
        "`unlearned`, and `retrained` where one was asked for. They are releases, and paid for.",
    )
    storage_bytes: int = Field(default=0, ge=0, description="Of what was kept for the method.")
    notes: tuple[str, ...] = ()

    @property
    def has_passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def findings(self) -> list[str]:
        """As lines, for a person."""
        checks = (
            f"Check {each.name}: {'passed' if each.passed else 'FAILED'}. {each.detail}".strip()
            for each in self.checks
        )
        figures = (
            f"{name.replace('_', ' ').capitalize()}: "
            + ", ".join(f"{model} {x:.4g}" for model, x in values.items() if x is not None)
            for name, values in self.figures.items()
            if any(x is not None for x in values.values())
        )
        return [*checks, *figures, f"Storage: {self.storage_bytes:,} bytes.", *self.notes]
