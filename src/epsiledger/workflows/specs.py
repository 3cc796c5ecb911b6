"""What every job's spec has, and what a kind of job must give."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from epsiledger.mechanisms.costs import Price
from epsiledger.policy.columns import Model
from epsiledger.policy.datasets import Epsilon, Name
from epsiledger.workflows.erasures import Forgetting, Id
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.settings import Reads, Setting
from epsiledger.workflows.terms import Terms

if TYPE_CHECKING:
    from epsiledger.workflows.parties.party import Party

MOST_PARTIES = 64

Sql = Annotated[str, Field(min_length=1, max_length=100_000)]
StallSeconds = Annotated[float, Field(ge=1, le=86_400)]


class Spec(Model, ABC):
    """A kind is a module of `kinds/` with a subclass named `Job`, which adds its own settings."""

    # Modules that only its parties need, each with the extra that installs it. The gateway never
    # imports them, and an agent imports them once for all its jobs.
    imports: ClassVar[dict[str, str]] = {}
    # Whether it releases a model, or leaves parts of one at its parties. An erasure withdraws it.
    releases_model: ClassVar[bool] = False
    # Whether it gets `Held.erased_rows`, and may have a party whose data is erased whole.
    reads_erased: ClassVar[bool] = False

    kind: str
    name: Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f]*$")] = ""
    parties: Annotated[dict[Name, Name | None], Field(min_length=1, max_length=MOST_PARTIES)] = (
        Field(description="Each with the dataset that it brings, or null.")
    )
    epsilon: Epsilon | None = Field(default=None, description="The price of the whole job.")
    delta: Annotated[float, Field(ge=0, lt=1)] | None = None
    exact: bool = Field(default=False, description="Without noise, as a disclosure.")
    stall_seconds: StallSeconds = Field(
        default=600, description="How long a party waits for another's next message."
    )
    replaces: Id | None = Field(default=None, description="A job whose model has been withdrawn.")

    @model_validator(mode="after")
    def _check_price(self) -> Self:
        if self.exact and (self.epsilon, self.delta) != (None, None):
            raise ValueError("an `exact` job has no noise, so give it no `epsilon` or `delta`")
        return self

    @property
    def holders(self) -> list[str]:
        """The parties that bring a dataset, in the spec's order."""
        return [party for party, dataset in self.parties.items() if dataset]

    @property
    def lists_people(self) -> bool:
        """Whether it leaves people's ids in a party's folder, which an erasure then deletes."""
        return False

    def usual_price(self, setting: Setting) -> Price | None:
        return None if self.exact else setting.price(self.epsilon, self.delta)

    def builds_on(self) -> Sequence[str]:
        """The ids of finished jobs that it needs. They will be in `Setting.earlier`."""
        return ()

    def forgetting(self, need: Forgetting) -> dict[str, Any]:
        """The spec of the job that replaces this one's model, in which the gateway sets `replaces`
        and names the replacements of what it builds on. By default it trains again, without the
        parties that leave. It runs at the gateway. See `erasures.py` for the whole road."""
        document = self.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        staying = {name: held for name, held in self.parties.items() if name not in need.leaving}
        return document | {"parties": staying}

    @abstractmethod
    def terms(self, setting: Setting) -> Terms:
        """Runs at the gateway, which has no rows, and must give the same at each party. It raises
        QueryRefused for what cannot be."""

    def reads_at(self, party: str, setting: Setting) -> Reads:
        """For the ledger, once `terms` has run on this setting: the columns of the SQL that it
        planned there. Where it planned none, the job may read them all."""
        tables = setting.dataset_of(party).tables
        return setting.planned_reads(party) or {n: sorted(t.columns) for n, t in tables.items()}

    def rehearse(self, party: "Party") -> None:
        """Runs at each party before the charge, when no row can be read and no peer reached. A
        Problem that it raises stops the job for free."""

    @abstractmethod
    def run(self, party: "Party") -> Outcome | None:
        """The protocol, at each party. At least one returns the outcome, and all who do must
        agree. A Problem's text is shown to everyone; of any other error, only its type."""
