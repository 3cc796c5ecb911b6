from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from epsiledger.analytics_backends.algebra.expressions import Type
from epsiledger.analytics_backends.planner.erased import _values
from epsiledger.workflows.unlearning.clustering import assign, slice_of, stages, turn_at
from tests.workflows.unlearning.samples import poisoned_world, tables
from tests.workflows.unlearning.worlds import Erasing

SCHEDULE = [{"a": 1, "b": 2}, {"c": 1, "d": 3}]
TRAINING = {"exact": True, "rounds": 9, "local_steps": 3, "model": {"type": "mlp", "hidden": [9]}}


def keeps(schedule=SCHEDULE):
    return {"type": "clusters", "slices": 3, "schedule": schedule}


def in_slice(number, among):
    return next(each for each in among if slice_of(each, 3, 0) == number)


def sent(run):
    return {me: [(to, len(data)) for to, data in peers.sent] for me, peers in run.peers.items()}


@pytest.fixture(scope="module")
def clustered(world):
    return world.train(keeps=keeps(), **TRAINING)


LATE, MIDDLE = in_slice(2, range(1000, 1300)), in_slice(1, range(2000, 2300))


@pytest.mark.parametrize(
    "erasings",
    [
        [Erasing(["a"])],
        [Erasing(["c", "d"])],
        [Erasing(people=[LATE], at="b")],
        [Erasing(people=[f"00{LATE}.0", MIDDLE])],
        [Erasing(["a"], [MIDDLE], at="c")],
        [Erasing(["d"]), Erasing(people=[LATE]), Erasing(["a"])],
    ],
    ids=["client", "cluster", "people", "anywhere", "together", "in turn"],
)
def test_unlearning_is_training_without_them_bit_for_bit(world, clustered, tmp_path, erasings):
    run = clustered
    for erasing in erasings:
        run = world.unlearn(run, erasing)
    gone = {client for each in erasings for client in each.clients}
    ids = [int(float(person)) for each in erasings for person in each.people]
    rest = {name: own[~own.id.isin(ids)] for name, own in tables().items() if name not in gone}
    schedule = [{c: lag for c, lag in each.items() if c in rest} for each in SCHEDULE]
    fresh = poisoned_world(tmp_path, rest).train(keeps=keeps(schedule), **TRAINING)
    assert run.outcome.result == {"model": "model.safetensors", "method": "knot", "exact": True}
    assert run.weights.tobytes() == fresh.weights.tobytes() != clustered.weights.tobytes()


def test_only_one_cluster_trains_and_only_from_its_checkpoint(world, clustered):
    run = world.unlearn(clustered, Erasing(people=[LATE], at="b"))
    model = 4 * (len(run.weights) + 3)
    updates = {
        me: sum(model <= size <= model + 32 for _, size in own) for me, own in sent(run).items()
    }
    assert [updates[client] for client in "abcd"] == [3, 2, 0, 0]


def test_a_person_is_forgotten_though_their_rows_are_deleted_first(world, clustered, tmp_path):
    erasing = Erasing(people=[MIDDLE])
    deleted = poisoned_world(tmp_path, {n: own[own.id != MIDDLE] for n, own in tables().items()})
    (deleted.folder / "jobs").symlink_to(world.folder / "jobs")
    deleted.jobs = 1000
    held, gone = world.unlearn(clustered, erasing), deleted.unlearn(clustered, erasing)
    assert held.weights.tobytes() == gone.weights.tobytes()


def test_ids_that_were_not_sliced_in_training_restart_it_from_the_first_round(world, tmp_path):
    real = poisoned_world(tmp_path, columns={"id": {"type": "real"}})
    real.jobs = 2000
    (real.folder / "jobs").symlink_to(world.folder / "jobs")
    (world.folder / "jobs").mkdir(exist_ok=True)
    old, erasing = (
        real.train(keeps=keeps([dict.fromkeys("abcd", 1)]), **TRAINING),
        Erasing((), [LATE]),
    )
    quick, whole = (world.unlearn(old, erasing, method=each) for each in ("knot", "retrain"))
    assert quick.weights.tobytes() == whole.weights.tobytes()


def test_who_held_a_person_shows_in_no_traffic_or_progress(world, clustered):
    ids = [in_slice(1, range(first, first + 300)) for first in (1000, 3000, 9000)]
    runs = [world.unlearn(clustered, Erasing(people=[person])) for person in ids]
    assert all((sent(run), run.progress) == (sent(runs[0]), runs[0].progress) for run in runs)


def test_a_cluster_in_step_is_fedavg(world):
    one = {"type": "clusters", "slices": 1, "count": 1}
    sizes = {"sizes": {"a": 1, "b": 2, "c": 3, "d": 4}, "parties": {c: c for c in "abcd"}}
    sizes["server_momentum"] = 0
    found, usual = (world.train(keeps=each, **sizes, **TRAINING) for each in (one, "nothing"))
    np.testing.assert_allclose(found.weights, usual.weights, atol=1e-4)


def test_measured_similarity_parts_the_clients_whose_labels_differ(tmp_path):
    own = tables() | {"a": tables()["d"]}
    own |= {name: own[name].assign(y=~own[name].y) for name in "bd"} | {"e": tables()["c"]}
    world = poisoned_world(tmp_path, own)
    run = world.train(exact=True, keeps={"type": "clusters", "similarity": "measured"}, rounds=2)
    schedule = run.outcome.handover["spec"]["keeps"]["schedule"]
    assert [sorted(each) for each in schedule] == [["b", "d"], ["a", "c", "e"]]
    assert len(run.outcome.tables[0].rows) == 5


def test_slow_clients_are_put_together_and_a_straggler_takes_more_rounds():
    seconds = {"a": 1, "b": 50, "c": 1.2, "d": 60, "e": 3.6, "f": 55}
    found = assign(seconds, dict.fromkeys(seconds, 0), 2)
    assert found == ({"a": 1, "c": 1, "e": 3}, {"b": 1, "d": 1, "f": 1})


@pytest.mark.parametrize("seed", range(5))
def test_no_other_even_split_lies_nearer_the_anchors(seed):
    points = np.vstack([[0, 0], [1, 1], np.random.default_rng(seed).random((5, 2))])
    found = assign(dict(enumerate(np.exp(points[:, 0]))), dict(enumerate(points[:, 1])), 2)

    def cost(first):
        return sum(
            np.square(own - (0.25 if at in first else 0.75)).sum() for at, own in enumerate(points)
        )

    splits = [each for size in (3, 4) for each in combinations(range(7), size)]
    assert cost(found[0]) == pytest.approx(min(map(cost, splits)))


@given(st.integers(1, 40), st.integers(1, 16), st.integers(1, 50))
@settings(derandomize=True)
def test_a_clients_turns_tile_each_stage(rounds, slices, lag):
    turns = {turn_at(n, stage, lag) for stage in stages(rounds, min(slices, rounds)) for n in stage}
    assert sorted(number for turn in turns for number in turn) == list(range(rounds))


@given(st.text("0179.,+- aBİ\u0131ßéǅ", max_size=8) | st.uuids().map(str) | st.text(max_size=5))
@settings(derandomize=True, max_examples=300)
def test_every_id_that_a_request_matches_is_in_its_slice(typed):
    matched = [*_values(typed, Type.INTEGER), *_values(typed, Type.TEXT)]
    assert {slice_of(each, 16, 3) for each in matched} <= {slice_of(typed, 16, 3)}
