import shutil

import numpy as np
import pytest

from epsiledger.errors import JobFailed
from epsiledger.workflows.learning.gradients import mean_gradient
from epsiledger.workflows.learning.model_files import read_model
from epsiledger.workflows.learning.networks import build_network, weights_of
from epsiledger.workflows.learning.optimisers import Optimiser
from epsiledger.workflows.unlearning.history import History
from epsiledger.workflows.unlearning.methods.ascent import Ascent
from epsiledger.workflows.unlearning.methods.rapid import squared_gradients
from tests.workflows.learning.samples import design, examples
from tests.workflows.unlearning.samples import poisoned_world, tables
from tests.workflows.unlearning.worlds import Erasing, crash_at

A, B = Erasing(clients=["a"]), Erasing(clients=["b"])
QUICK = {
    "fedaccum": {},
    "federaser": {},
    "rapid": {},
    "distillation": {"unlabelled": "open", "steps": 30},
    "ascent": {},
}


def spans(world, run):
    history = History(world.folder_of(run))
    return [history.read(number) for number in range(run.outcome.handover["spans"])]


def test_the_kept_updates_add_up_to_the_model(world):
    run = world.train(exact=True, keeps="history", clients_a_round=3, server_learning_rate=0.7)
    kept = spans(world, run)
    assert [span.rounds for span in kept] == [[0, 1], [2, 3], [4, 5]]
    np.testing.assert_allclose(sum(s.total(len(run.weights)) for s in kept), run.weights, atol=1e-5)
    stored = sum(update.nbytes for span in kept for update in span.updates.values())
    assert stored == run.terms.figures["kept_bytes"]


def test_a_round_that_is_taken_again_after_a_crash_is_kept_once(world, with_history):
    run = world.training(exact=True, keeps="history")
    state, saved = world.folder_of(run) / "state.safetensors", []

    def crash(step, done):
        saved.append(state.read_bytes())
        if done == 3:  # as if between keeping the round and saving the state
            state.write_bytes(saved[-2])
            raise JobFailed("It has crashed.")

    with pytest.raises(JobFailed, match="crashed"):
        world.run(run, watch=crash)
    world.run(run, attempt=2)
    for own, usual in zip(spans(world, run), spans(world, with_history), strict=True):
        assert own.updates["b"].tobytes() == usual.updates["b"].tobytes()


@pytest.mark.parametrize("method", ["retrain", "federaser"])
def test_an_exact_job_forgets_as_if_it_had_never_crashed(world, with_history, method):
    settings = {"method": method, "tolerance": 1}
    run = world.unlearning(with_history, A, **settings)
    for attempt, moment in enumerate([("forgetting", 2), ("checking", 1)], 1):
        with pytest.raises(JobFailed, match="crashed"):
            world.run(run, attempt, crash_at(*moment))
    world.run(run, attempt=3)
    unbroken = world.unlearn(with_history, A, **settings)
    assert run.terms.is_resumable and run.weights.tobytes() == unbroken.weights.tobytes()
    assert run.figures["accuracy"] == unbroken.figures["accuracy"]


@pytest.mark.parametrize("method", QUICK)
def test_a_method_takes_a_backdoor_out_and_can_forget_again(world, with_history, method):
    settings = QUICK[method] | {"method": method, "tolerance": 0.2}
    run = world.unlearn(with_history, A, backdoor="backdoor", compare=True, **settings)
    success, accuracy = run.figures["backdoor_success"], run.figures["accuracy"]
    assert success["withdrawn"] > 0.8
    # Ascent's ball keeps it from going all the way.
    assert success["unlearned"] <= success["retrained"] + (0.2 if method == "ascent" else 0.05)
    assert accuracy["unlearned"] > 0.85
    assert run.outcome.certificate.is_exact == (method == "rapid")
    assert {client for span in spans(world, run) for client in span.updates} == set("bcd")

    again = world.unlearn(run, B, **settings)
    assert again.files and again.figures["accuracy"]["withdrawn"] == accuracy["unlearned"]
    assert {client for span in spans(world, again) for client in span.updates} == set("cd")


def test_retraining_is_training_without_the_erased(world, with_history, tmp_path):
    run = world.unlearn(with_history, Erasing(["a"], [1005, 2007]), method="retrain")
    rest = {name: own[~own.id.isin([1005, 2007])] for name, own in tables().items() if name != "a"}
    fresh = poisoned_world(tmp_path, rest).train(exact=True, keeps="history")
    assert run.weights.tobytes() == fresh.weights.tobytes()
    (tmp_path / "model").write_bytes(run.files["model.safetensors"])
    network, card = read_model(tmp_path / "model")
    assert (weights_of(network).tobytes(), list(card.datasets)) == (run.weights.tobytes(), [*"bcd"])


def test_federaser_keeps_each_steps_length(world, with_history):
    run, size = (
        world.unlearn(with_history, A, method="federaser", tolerance=1),
        len(with_history.weights),
    )
    for new, old in zip(spans(world, run), spans(world, with_history), strict=True):
        kept, taken = old.of("bcd").total(size) * 4 / 3, new.total(size)
        for layer in (slice(-2), slice(-2, None)):
            assert np.linalg.norm(taken[layer]) == pytest.approx(np.linalg.norm(kept[layer]), 1e-4)
        assert not np.allclose(taken, kept, atol=1e-3)


def test_a_method_that_fails_its_check_publishes_and_keeps_nothing(world, with_history):
    run = world.unlearn(with_history, A, method="ascent", steps=1, rounds=1, backdoor="backdoor")
    assert "backdoor success" in [c.name for c in run.outcome.certificate.checks if not c.passed]
    assert (run.files, run.outcome.result["model"]) == ({}, None)
    assert not any(path.is_file() for path in world.folder_of(run).rglob("*"))


def test_without_what_was_kept_only_retraining_runs(world):
    old = world.train(exact=True, keeps="history", rounds=2)
    shutil.rmtree(world.folder_of(old))
    with pytest.raises(JobFailed, match="method: retrain"):
        world.unlearn(old, A)
    assert list(world.unlearn(old, A, method="retrain").figures["accuracy"]) == ["unlearned"]


@pytest.mark.parametrize("method", ["ascent", "federaser", "retrain"])
def test_the_aggregator_can_be_the_client_that_leaves(world, method):
    old = world.train(exact=True, keeps="history", parties={c: c for c in "abc"}, rounds=4)
    run = world.unlearn(old, A, method=method, tolerance=0.3)
    assert run.outcome.handover["spec"]["parties"] == {"a": None, "b": "b", "c": "c"}
    assert run.figures["accuracy"]["unlearned"] > 0.85


def test_a_model_outlives_an_aggregator_that_has_gone(world):
    old = world.train(exact=True, keeps="history", parties={c: c for c in "abc"}, rounds=4)
    run = world.unlearn(old, A, parties={"b": "b", "c": "c"})
    assert run.outcome.result["exact"] and run.figures["accuracy"]["unlearned"] > 0.85
    assert "The withdrawn model is gone, so it was not measured." in run.outcome.certificate.notes


def test_a_key_holder_takes_part_again(world):
    parties = {"hub": None, "a": "a", "b": "b", "c": "c", "keys": None}
    encrypted = {"aggregation": {"method": "paillier"}, "parties": parties, "rounds": 2}
    assert world.unlearn(world.train(exact=True, **encrypted), A, compare=True).files


@pytest.mark.parametrize("method", ["distillation", "federaser", "rapid", "ascent"])
def test_a_model_of_a_number_forgets_too(world, method):
    old = world.train(exact=True, keeps="history", label="x", rounds=3, learning_rate=None)
    error = world.unlearn(old, B, **QUICK[method], method=method).figures["mean_absolute_error"]
    assert error["unlearned"] < error["withdrawn"] + 0.15


@pytest.mark.parametrize("rows", [[1, 1, 1], [1, 4, 2]])
def test_the_fisher_diagonal_is_peoples_squared_gradients(rows):
    made = design({"type": "mlp", "hidden": [5]})
    network, own = build_network(made), examples(made, rows)
    each = [mean_gradient(network, own, np.array([at]))[0] for at in range(3)]
    found = squared_gradients(network, own, np.arange(3), 100) * 100**2
    np.testing.assert_allclose(found, np.square(each).sum(0), rtol=1e-3, atol=1e-8)
    assert 0 < np.linalg.norm(squared_gradients(network, own, np.array([1]), 1e-3)) <= 1


def test_ascent_climbs_but_stays_in_its_ball():
    made = design({"type": "mlp", "hidden": [5]})
    network = build_network(made)
    start, right = weights_of(network), np.array([1.0, 0, 1])
    ascent = Ascent(20, 0.5, Optimiser(), radius=0.3, label=made.label)
    moved = ascent.run(network, start, lambda: (np.ones_like(start), right))[0] - start
    assert (moved > 0).all() and np.linalg.norm(moved) == pytest.approx(0.3)
    wrong = np.array([1.0, 0, -1])
    assert (ascent.run(network, start, lambda: (np.ones_like(start), wrong))[0] == start).all()
