"""A training job at one party, from its rows to the released model."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from torch import nn

from epsiledger.analytics_backends.planner.own_rows import RowsPlan
from epsiledger.errors import JobFailed, SetupError
from epsiledger.mechanisms.noise import Floats, Mechanism, Noise
from epsiledger.workflows.aggregation.rounds import Aggregation
from epsiledger.workflows.learning.checkpoints import State
from epsiledger.workflows.learning.designs import Images
from epsiledger.workflows.learning.examples import Examples, holds_images, read_examples
from epsiledger.workflows.learning.features import Vector
from epsiledger.workflows.learning.files import public_examples
from epsiledger.workflows.learning.learners import Course, Learner, usual_course
from epsiledger.workflows.learning.methods import Count, strategy_of
from epsiledger.workflows.learning.networks import (
    build_network,
    limit_threads,
    set_weights,
    weights_of,
)
from epsiledger.workflows.learning.plans import Noises, TrainingPlan
from epsiledger.workflows.learning.quoting import noises_of
from epsiledger.workflows.learning.reports import CURVE_POINTS, release
from epsiledger.workflows.learning.rounds import Rounds
from epsiledger.workflows.learning.scoring import own_scores, parted_scores
from epsiledger.workflows.learning.tallies import tally_of
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.parties.disks import write_durably
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.parties.peers import Garbage


def rehearse(party: Party, plan: TrainingPlan) -> None:
    """Find what would fail at this party, while that is still free."""
    spec, images = plan.spec, plan.design.inputs
    network_for(party, plan)
    if plan.aggregation.method == "ckks" and not find_spec("tenseal"):
        raise JobFailed(
            f"The party {party.name} lacks tenseal.",
            "There, run `pip install 'epsiledger[ckks]'`.",
        )
    if party.held:
        plans = [party.held.rows_plan(sql) for sql in (spec.sql, spec.test_sql) if sql]
        if isinstance(images, Images):
            _check_images(party, images, plans)
    if spec.public and party.name == plan.aggregation.aggregator:
        for name in filter(None, (spec.public.test, spec.public.train)):
            public_data(party, plan, name, most_images=100)


def _check_images(party: Party, images: Images, plans: list[RowsPlan]) -> None:
    if images.array not in party.data.array_names:
        raise JobFailed(
            f"The party {party.name} has not installed an array named `{images.array}`.",
            "Its owner can list it under the dataset's `arrays` in the party's file.",
        )
    for plan in plans:
        party.data.check_points_into(images.array, plan, images.column)
    # What it holds instead is not told: in a wrongly laid file, that could be the length.
    if not holds_images(images, party.data.layout(images.array)):
        raise JobFailed(
            f"At {party.name}, `{images.array}` has no images of shape {list(images.shape)}.",
            "Change `images.shape`, which is [channels, height, width], or have the file mended.",
        )


def train(party: Party, plan: TrainingPlan, course: Course = usual_course) -> Outcome | None:
    spec, noises, network = plan.spec, noises_of(party.terms), network_for(party, plan)
    is_client = party.name in plan.aggregation.clients
    examples = own_examples(party, plan, spec.sql) if is_client else None
    tested = own_examples(party, plan, spec.test_sql) if is_client and spec.test_sql else examples
    is_scoring = party.name == plan.aggregation.aggregator
    public = public_data(party, plan, spec.public.test) if is_scoring and spec.public else None

    aggregation = Aggregation(plan.aggregation, party.peers)
    sizes = agreed_sizes(party, plan, noises, aggregation, examples)
    strategy = strategy_of(plan, network, noises, sizes)
    rounds = Rounds(party, aggregation, State.first(weights_of(network), plan.rounds))
    take_round = course(Learner(party, plan, noises, strategy, examples, rounds))
    state = rounds.state

    for number in rounds.until(plan.rounds):
        take_round(number)
        if public and (plan.rounds - 1 - number) % -(-plan.rounds // CURVE_POINTS) == 0:
            set_weights(network, state.weights)
            state.public_tallies[number] = tally_of(network, public)

    def scores(weights: Vector) -> Floats:
        assert tested is not None
        set_weights(network, weights)
        return own_scores(plan, network, tested)

    for number in rounds.until(plan.rounds + 1, "scoring"):
        if total := rounds.sum(scores, plan.scores_size, plan.test_grid(noises), spec.holders):
            state.tallies[number], state.label_counts = parted_scores(total.values)

    if not aggregation.is_aggregator:
        return None
    compared = spec.public and spec.public.train
    baseline = public_data(party, plan, compared) if compared else None
    return release(party, plan, state, strategy.tally_deviation, aggregation.live, public, baseline)


def network_for(party: Party, plan: TrainingPlan) -> nn.Module:
    limit_threads(plan.design, is_repeatable=plan.spec.exact)
    return build_network(plan.design, plan.spec.seed, party.modules)


def own_examples(party: Party, plan: TrainingPlan, sql: str, are_erased: bool = False) -> Examples:
    return read_examples(party.data, sql, plan.design, are_erased)


def public_data(
    party: Party, plan: TrainingPlan, name: str, most_images: int | None = None
) -> Examples:
    with public_file(party, name) as path:
        return public_examples(path, plan.design, most_images)


@contextmanager
def public_file(party: Party, name: str) -> Iterator[Path]:
    """Others are told what is wrong with it, but not where it lies."""
    path = party.file(name)
    try:
        yield path
    except (SetupError, OSError) as error:
        cause = str(error).replace(str(path.resolve()), name).replace(str(path), name)
        raise JobFailed(f"The party {party.name} cannot use its public data: {cause}") from None


def agreed_sizes(
    party: Party,
    plan: TrainingPlan,
    noises: Noises,
    aggregation: Aggregation,
    examples: Examples | None,
) -> Mapping[str, float]:
    """FedAvg's weights: declared, or else exact, noised or equal, as the method allows."""
    if not plan.measures_sizes:
        return plan.spec.sizes or dict.fromkeys(plan.aggregation.clients, 1.0)
    own = None if examples is None else float(examples.people)
    if own is not None and not plan.spec.exact:
        path = party.folder / "size.json"  # so that it is drawn only once
        if not path.exists():
            noisy = Noise(Mechanism.GAUSSIAN, 1 / noises.size_noise).add([own])[0]
            kept = json.dumps(max(float(noisy), noises.size_noise, 1))
            write_durably(path, lambda draft: draft.write_text(kept))
        own = json.loads(path.read_text())
    sizes: dict[str, float] = aggregation.tell(aggregation.gather(own, Count), dict[str, Count])
    if sizes.get(party.name) != own:
        raise Garbage(plan.aggregation.aggregator, "the sizes that the clients gave")
    return sizes
