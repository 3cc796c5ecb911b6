"""A run of DP-FedAvg (McMahan et al. 2018) on Flower, by the wrapper `epsiledger-flower`.

The wrapper takes its rounds, sampling, clip and noise from `Terms.figures`, and from nowhere else.
"""

from typing import Annotated, Literal

from pydantic import Field

from epsiledger.errors import JobFailed, QueryRefused
from epsiledger.mechanisms.fixed_steps import MOST_STEPS, Steps, price_steps
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.specs import MOST_PARTIES, Spec, StallSeconds
from epsiledger.workflows.terms import Terms


class Job(Spec):
    """Train on a Flower fleet, whose server fetches the charge and adds the noise."""

    releases_model = True

    rounds: Annotated[int, Field(ge=1, le=MOST_STEPS)]
    nodes: Annotated[int, Field(ge=1, le=10**9)] = Field(
        description="About how many are connected. It is public, and divides each noised sum."
    )
    clip: Annotated[float, Field(ge=1e-12, le=1e12)] = Field(
        description="The largest L2 norm of a node's update in a round."
    )
    rate: Annotated[float, Field(ge=1e-6, le=1)] = Field(
        default=1, description="Each node's chance of being in a round."
    )
    node_holds: Literal["many_people", "one_person"] = "many_people"
    nodes_a_person: Annotated[int, Field(ge=1, le=MOST_PARTIES)] | None = Field(
        default=None, description="The most that hold one person's rows: one of each party's."
    )

    stall_seconds: StallSeconds = Field(
        default=7200, description="The longest round. Flower waits an hour for its nodes."
    )

    def terms(self, setting: Setting) -> Terms:
        if self.exact or self.epsilon is None:
            raise QueryRefused(
                "A Flower run is always noised, at a price that its spec names.",
                "Give it an `epsilon`, and leave `exact` out.",
            )
        if not self.holders:
            raise QueryRefused(
                "No party brings a dataset, so there is no population to charge.",
                "List the fleet's owner under `parties`, with the dataset of the nodes' people.",
            )
        places, is_personal = self.nodes_a_person or setting.overlap(), self._is_personal
        # Without its one person a node adds nothing. Without one of many it stays, and its update
        # can move right across the ball; the price of sampling does not cover that.
        steps = Steps(self.rounds, self.rate if is_personal else 1.0, places)
        priced = price_steps(setting.tightest_budget, self.epsilon, self.delta, steps)
        deviation = priced.deviation * self.clip * (1 if is_personal else 2)
        divisor = self.nodes * self.rate
        return Terms(
            summary=f"Up to {self.rounds:,} rounds of federated averaging on about {self.nodes:,} "
            f"Flower nodes, with each update clipped to {self.clip:g} and the sum noised.",
            price=priced.price,
            released="How many rounds ran. The noised models stay with the Flower server and its "
            "nodes.",
            learns=dict.fromkeys(self.parties, "The noised model of each round, at its nodes."),
            disclosures=(
                "Whoever runs the Flower server sees each node's update and reply without noise, "
                "and which nodes are connected and sampled.",
            ),
            assumptions=self._assumptions(places),
            figures={
                "rounds": self.rounds,
                "rate": self.rate,
                "clip": self.clip,
                "deviation": deviation,
                "divisor": divisor,
                "noise_on_each_weight": deviation / divisor,
            },
            runs_elsewhere=True,
        )

    @property
    def _is_personal(self) -> bool:
        return self.node_holds == "one_person"

    def _assumptions(self, places: int) -> tuple[str, ...]:
        found = [
            "The Flower server runs the wrapper unchanged, and lets out only its noised models. "
            "The ledger cannot check that.",
            f"No person has rows at more than {places} of the nodes, and all are of the "
            "populations that are charged.",
        ]
        if self._is_personal:
            found.append("Each node holds the rows of one person only.")
        if self._is_personal and self.rate < 1:
            found.append("Nobody else who sees a model can tell which nodes a round sampled.")
        return tuple(found)

    def run(self, party: Party) -> None:
        raise JobFailed("No agent runs a Flower job.", "Its submitter starts it from Flower.")
