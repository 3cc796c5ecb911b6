import threading
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from epsiledger.errors import JobFailed, QueryRefused
from epsiledger.workflows.learning import local
from epsiledger.workflows.learning.networks import build_network, weights_of
from epsiledger.workflows.unlearning import checking
from epsiledger.workflows.unlearning.certifying import Findings
from epsiledger.workflows.unlearning.measuring import MEASURES, Measured, attacked, sums_of
from epsiledger.workflows.unlearning.methods import rapid
from tests.workflows.learning.samples import design, examples
from tests.workflows.unlearning.samples import SIZES, poisoned_world, tables
from tests.workflows.unlearning.worlds import Erasing, crash_at

CLIENT = Erasing(["b"])
PRIVATE = {"epsilon": 20, "sample_rate": 1, "rounds": 4, "local_steps": 4, "learning_rate": None}


@pytest.fixture(scope="module")
def private(world):
    return world.train(keeps={"type": "history", "unlabelled": "open"}, **PRIVATE)


@pytest.fixture
def draws(monkeypatch):
    """How often each party has noised a step, and by how much."""
    found, noised = Counter(), local.noised

    def counted(values, deviation):
        found[threading.get_ident(), deviation] += 1
        return noised(values, deviation)

    for module in (local, rapid):
        monkeypatch.setattr(module, "noised", counted)
    monkeypatch.setattr(local, "train_exactly", pytest.fail)
    return found


@pytest.mark.parametrize("method", ["retrain", "federaser", "rapid", "ascent", "distillation"])
def test_every_step_has_the_noise_that_was_charged(world, private, draws, method):
    run = world.unlearn(private, CLIENT, method=method, tolerance=1)
    figures, most = run.terms.figures, max(draws.values(), default=0)
    assert {deviation for _, deviation in draws} <= {figures["noise_multiplier"]}
    assert most == figures["noisy_steps"] or method == "ascent"
    assert most <= figures["noisy_steps"]
    assert run.figures["accuracy"]["unlearned"] > 0.6 and not run.terms.disclosures


@pytest.mark.parametrize("moment", [("forgetting", 1), ("comparing", 2), ("checking", 0)])
def test_a_resumed_job_noises_no_step_twice(world, private, draws, moment):
    run = world.unlearning(private, CLIENT, method="federaser", compare=True, tolerance=1)
    with pytest.raises(JobFailed, match="crashed"):
        world.run(run, watch=crash_at(*moment))
    world.run(run, attempt=2)
    priced = 3 * run.terms.figures["noisy_steps"]
    assert priced - 3 * PRIVATE["local_steps"] <= draws.total() <= priced
    assert (
        bool(run.files) == bool(run.figures["accuracy"]["unlearned"]) == (moment[0] != "checking")
    )


@pytest.mark.parametrize(("method", "is_published"), [("retrain", True), ("distillation", False)])
def test_a_check_that_was_begun_is_not_made_again(
    world, private, monkeypatch, method, is_published
):
    run = world.unlearning(private, CLIENT, method=method, tolerance=1)
    with pytest.raises(JobFailed, match="crashed"):
        world.run(run, watch=crash_at("checking", 1))
    monkeypatch.setattr(checking, "sums_of", pytest.fail)
    world.run(run, attempt=2)
    assert bool(run.files) == is_published and "crash" in run.outcome.accuracy.summary


def test_steps_that_no_round_records_cannot_be_resumed(world, private):
    clustered = world.train(exact=True, keeps="clusters", rounds=1)
    assert not world.unlearning(private, CLIENT, method="ascent").terms.is_resumable
    assert not world.unlearning(clustered, CLIENT).terms.is_resumable


def test_private_clusters_train_and_forget_within_their_price(world, draws):
    keeps = {"type": "clusters", "similarity": "measured", "slices": 2}
    old = world.train(keeps=keeps, sizes=SIZES, **PRIVATE)
    assert list(draws.values()) == [5 * 4] * 4
    draws.clear()
    run = world.unlearn(old, CLIENT)
    assert list(draws.values()) == [run.terms.figures["noisy_steps"]] == [4 * 4]


@pytest.mark.parametrize(
    "settings", [{"local_steps": 1, "rounds": 20}, {"unit": "client", "sample_rate": 0.2}], ids=str
)
def test_a_model_that_kept_nothing_is_retrained(world, settings):
    run = world.unlearn(world.train(**PRIVATE | settings), Erasing(["a"], [1007]))
    assert run.outcome.certificate.method == "retrain" and run.files and run.terms.price


def test_the_checks_sums_have_the_noise_that_was_charged(world, private, monkeypatch):
    opened, measured = [], checking.measured

    def watched(sums, models, deviation):
        opened.append((sums, deviation))
        return measured(sums, models, deviation)

    monkeypatch.setattr(checking, "measured", watched)
    runs = [world.unlearn(private, CLIENT, method="fedaccum") for _ in range(5)]
    sums = np.array([own for own, deviation in opened if deviation]).reshape(len(runs), -1)
    expected = runs[0].terms.figures["test_noise"] * (4 / 3) ** 0.5  # with any one party's own
    assert sums.var(0, ddof=1).mean() ** 0.5 == pytest.approx(expected, rel=0.35)
    assert opened[0][1] == pytest.approx(expected, rel=0.01)


def test_a_person_adds_at_most_norm_one_whatever_the_models_do():
    made = design({"type": "mlp", "hidden": [5]})
    network, rows = build_network(made), examples(made, [1, 4, 50])
    usual = weights_of(network)
    weights = {"withdrawn": usual * 1e30, "unlearned": usual, "retrained": usual * np.nan}
    models = {name: attacked(network, own, made.label, None) for name, own in weights.items()}
    each = [sums_of(network, models, made.label, rows.of_people(np.array([at]))) for at in range(3)]
    assert all(np.linalg.norm(own) <= 1 for own in each)
    np.testing.assert_allclose(sum(each), sums_of(network, models, made.label, rows), atol=1e-5)


def test_nobody_outside_can_tell_whether_or_where_a_person_was_held(world, private):
    def seen(person):
        run = world.unlearn(private, Erasing(people=[person]), method="federaser", tolerance=1)
        assert set(run.figures["membership_recall"].values()) == {None}
        assert "too few to tell" in run.outcome.certificate.notes[0]
        sent = {me: [(to, len(data)) for to, data in own.sent] for me, own in run.peers.items()}
        return sent, run.progress, run.outcome.certificate.notes, run.terms.figures

    assert seen(1005) == seen(3005) == seen(9005)


@pytest.mark.parametrize("method", [None, "distillation"])
def test_a_model_that_noise_keeps_from_being_checked_is_not_published(world, private, method):
    run = world.unlearn(private, CLIENT, epsilon=0.01, tolerance=1, method=method)
    failed = [check.name for check in run.outcome.certificate.checks if not check.passed]
    assert failed == ["enough rows to tell"] and not run.files


def test_a_method_that_could_never_be_checked_is_refused_before_the_charge(world, with_history):
    without_leaver = {"parties": {"hub": None, "a": "a", "c": "c", "d": "d"}, "method": "fedaccum"}
    with pytest.raises(QueryRefused, match="its check needs"):
        world.unlearning(with_history, CLIENT, **without_leaver)
    assert world.unlearning(with_history, CLIENT, backdoor="backdoor", **without_leaver).terms


@pytest.mark.parametrize(
    ("settings", "method"),
    [({}, "federaser, unverified"), ({"backdoor": "backdoor"}, "federaser")],
)
def test_only_a_check_that_the_old_model_fails_verifies(world, with_history, settings, method):
    erasing = Erasing(["a"]) if settings else CLIENT
    run = world.unlearn(with_history, erasing, tolerance=0.2, **settings)
    assert run.files and run.outcome.certificate.method == method


def test_an_exact_job_gives_no_figure_of_a_few_people(world, with_history):
    for count, is_told in ((19, False), (20, True)):
        run = world.unlearn(with_history, Erasing(people=range(1000, 1000 + count)), rounds=1)
        assert (run.figures["erased_loss"]["withdrawn"] is not None) == is_told


def test_membership_inference_finds_what_a_model_has_memorised(tmp_path):
    """Only a has codes, and its labels are a coin's. Half of its rows are held out."""
    own = {"b": tables()["b"][:20].assign(code=-1)}
    coin = np.random.default_rng(0).random(200) < 0.5
    own["a"] = pd.DataFrame({"id": range(200), "x": 0.0, "colour": "green", "y": coin})
    own["a"]["code"] = own["a"].id
    columns = {"code": {"type": "integer", "values": list(range(200))}}
    world, select = poisoned_world(tmp_path, own, columns), "SELECT code, y FROM t WHERE"
    sql = {"sql": f"{select} code < 100", "test_sql": f"{select} code >= 100", "public": None}
    old = world.train(
        exact=True, keeps="history", optimiser="adam", learning_rate=0.3, local_steps=15, **sql
    )

    run = world.unlearn(old, Erasing(["a"]), method="federaser", tolerance=0.3)
    precision = run.figures["membership_precision"]
    assert precision["withdrawn"] > 0.8 and run.figures["membership_recall"]["withdrawn"] > 0.9
    assert (precision["unlearned"] or 0) < 0.65 and run.files
    assert not any("shows little" in note for note in run.outcome.certificate.notes)


def group(people=1000, margin=0.02, **means):
    models = ("withdrawn", "unlearned", "retrained")
    found = {(m, k): means.get(k, (0.5,) * 3)[at] for at, m in enumerate(models) for k in MEASURES}
    return Measured(people, found, margin)


@pytest.mark.parametrize(
    ("groups", "compares", "failed"),
    [
        ({"public": group(score=(0.9, 0.86, 0))}, False, []),
        ({"public": group(score=(0.9, 0.84, 0))}, False, ["error"]),
        ({"public": group(score=(0.9, 0.84, 0.85))}, True, []),
        ({"erased": group(member=(0.9, 0.6, 0))}, False, ["membership"]),
        ({"erased": group(member=(0.9, 0.6, 0), margin=0.1)}, False, []),
        ({"erased": group(member=(0.9, 0.6, 0.6))}, True, []),
        ({"erased": group(member=(0.9, 0.5, 0.3))}, True, ["membership"]),
        ({"erased": group(member=(1, 1, 0), margin=0.3)}, True, []),
        ({"backdoor": group(score=(1, 0.2, 0))}, False, ["backdoor"]),
        ({"backdoor": group(score=(1, 0.2, 0.18))}, True, []),
    ],
)
def test_a_check_fails_only_past_its_tolerance_and_margin(groups, compares, failed):
    models = ["withdrawn", "unlearned", *["retrained"] * compares]
    findings = Findings({"public": group()} | groups, models, design("logistic").label, 0.05)
    assert [check.name.split()[0] for check in findings.checks if not check.passed] == failed
