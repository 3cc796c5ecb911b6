import math
from types import SimpleNamespace

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from epsiledger.errors import QueryRefused
from epsiledger.mechanisms.noise import Mechanism, Noise
from epsiledger.workflows.parties.held import Held
from epsiledger.workflows.parties.peers import Garbage
from epsiledger.workflows.vertical.encodings import Inputs
from epsiledger.workflows.vertical.logistic import moments, products, scoring
from epsiledger.workflows.vertical.logistic.moments import Plan, open_moments
from epsiledger.workflows.vertical.logistic.products import Multiplier, Product
from epsiledger.workflows.vertical.logistic.scoring import LinearPart
from epsiledger.workflows.vertical.shares import summed_scores
from tests.support.peers import in_threads
from tests.workflows.vertical.networks.consortia import (
    COLUMNS,
    SQL,
    Consortium,
    auc,
    is_held_out,
    people,
)

FRAME = people(1200)
SHARED = FRAME[100:1100]


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    frames = {"shop": FRAME[100:], "bank": FRAME[:1100], "telco": FRAME}
    return Consortium(tmp_path_factory.mktemp("three"), frames)


def multiplier(peers):
    return Multiplier(SimpleNamespace(peers=peers, progress=lambda *_: None), 2048)


def inputs(*names, bins=6):
    columns = COLUMNS | {"wide": {"type": "real", "bounds": [0, 1e7]}}
    return Inputs(columns={name: columns[name] for name in names}, bins=bins)


def test_products_are_exact_across_chunks_ciphertexts_and_signs(monkeypatch):
    monkeypatch.setattr(products, "_CIPHERTEXTS_AT_ONCE", 40)
    random, widths = np.random.default_rng(0), {"a": 70, "b": 3, "c": 1}
    rows = {name: random.integers(-(2**14), 2**14 + 1, (50, n)) for name, n in widths.items()}
    rows["a"][:, 0], rows["b"][:, 0], rows["b"][:, 1] = 2**14, -(2**14), 0
    product = Product("a", 70, {"b": 3, "c": 1}, 2**28)
    found = in_threads("abc", lambda peers: multiplier(peers).multiply(product, rows[peers.me]))
    assert found["b"] == found["c"] == {}
    for other in "bc":
        assert np.array_equal(found["a"][other], rows["a"].T @ rows[other])


def opened(plan, rows, monkeypatch):
    monkeypatch.setattr(moments, "moments_from", lambda _, upper: np.triu(upper))
    run = in_threads(list(rows), lambda p: open_moments(multiplier(p), plan, rows[p.me], "bank"))
    return run["bank"]


@pytest.mark.parametrize("bins", [0, 2, 7])
def test_no_person_moves_the_sums_by_more_than_the_sensitivity(bins):
    own = inputs("a", "wide", "colour", bins=bins)
    plan, random = Plan({"bank": own}, Noise(Mechanism.GAUSSIAN, 1), 0.35), np.random.default_rng(1)
    odd = [None, math.nan, math.inf, -math.inf, 1e300, -4, 4, 0, 1e7]
    cells = {name: [*odd, *(4 * random.normal(size=400))] for name in ("a", "wide")}
    cells["colour"] = random.choice(["red", "blue", "green", None], 409).tolist()
    rows = plan.leading(random.uniform(-2, 3, 409), own.whole(cells, 409))
    squares = np.triu(rows[:, :, None] * rows[:, None, :]) / plan.unit**2
    squares[:, 0, 0] = 0
    assert np.linalg.norm(squares, axis=(1, 2)).max() <= plan.sensitivity * (1 + 1e-12)
    assert np.linalg.norm(squares, axis=(1, 2)).max() > plan.sensitivity * 0.9


def test_every_sum_has_the_whole_noise_twice_and_the_targets_square_is_not_opened(monkeypatch):
    own = {"bank": inputs("a", "b", bins=19), "shop": inputs("c", "idle", bins=19)}
    plan = Plan(own, Noise(Mechanism.GAUSSIAN, 0.5), 0.35)
    rows = {"bank": np.zeros((300, 42), np.int64), "shop": np.zeros((300, 40), np.int64)}
    rows["bank"][:, 0] = plan.target_weight * plan.unit
    sums = opened(plan, rows, monkeypatch) / (plan.sensitivity * plan.unit**2 / 0.5)
    upper = np.triu_indices(40)
    for block in (sums[2:42, 2:42][upper], sums[:42, 42:], sums[42:, 42:][upper]):
        assert block.std() == pytest.approx(math.sqrt(2), rel=0.13)
    assert abs(sums[0, 0]) < 8


def test_one_pass_nearly_reaches_the_true_model_and_scores_as_it_was_measured(three):
    outcome = three.run("logistic", exact=True)
    tested = SHARED[is_held_out(SHARED)]
    truth = tested.a / 2 + 1.5 * tested.b - tested.c + (tested.colour == "red")
    assert outcome.result["auc"] > auc(truth, tested.y) - 0.03
    assert auc(three.score(tested), tested.y) == pytest.approx(outcome.result["auc"], abs=1e-4)
    assert three.score(SHARED).mean() == pytest.approx(SHARED.y.mean(), abs=0.03)
    assert outcome.plots[-1].x[:2] == ["shop.b", "telco.c"]


def test_refinements_reach_the_maximum_of_the_likelihood(three):
    three.run("logistic", exact=True, refinements=5, bins=4, l2=0.5)
    trained = SHARED[~is_held_out(SHARED)]
    cells, signs = trained.to_dict("list"), 2 * trained.y.to_numpy() - 1
    x = np.hstack([three.part(each, LinearPart).inputs.real(cells, len(trained)) for each in SQL])
    best = minimize(
        lambda w: w[1:] @ w[1:] / 4 - log_expit(signs * (w[0] + x @ w[1:])).sum(),
        np.zeros(x.shape[1] + 1),
    ).x
    assert three.score(trained) == pytest.approx(expit(best[0] + x @ best[1:]), abs=0.005)


def test_a_private_model_is_useful_and_differs_each_time(three):
    scores = []
    for _ in range(2):
        three.run("logistic", epsilon=20, bins=4)
        scores.append(three.score(SHARED))
    assert min(auc(each, SHARED.y) for each in scores) > 0.82
    assert np.abs(scores[0] - scores[1]).max() > 0.01


def test_a_private_model_is_measured_well_though_no_score_is_opened(three, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(scoring, "summed_scores")
        outcome = three.run("logistic", epsilon=5000, bins=4)
    tested = SHARED[is_held_out(SHARED)]
    assert outcome.result["auc"] == pytest.approx(auc(three.score(tested), tested.y), abs=0.012)


def test_the_label_holder_sees_only_the_total_of_the_partners_scores():
    own, seen = {"a": [1.0, 2.0], "b": [0.5, -3.0], "c": [0.25, 0.0]}, {}

    def protocol(peers):
        seen[peers.me] = peers
        return summed_scores(peers, "abc", np.array(own[peers.me]))

    assert in_threads("abc", protocol)["a"].tolist() == [1.75, -1.0]
    for partner in "bc":
        [data] = [data for to, data in seen[partner].sent if to == "a"]
        assert np.abs(np.frombuffer(data[-16:], np.int64)).min() > 2**32


@pytest.mark.parametrize("kind", ["logistic", "transfer", "split-network"])
@pytest.mark.parametrize("mode", [{"epsilon": 1}, {"exact": True}])
def test_nobody_shared_is_no_failure(tmp_path, kind, mode):
    apart = Consortium(tmp_path, {"bank": FRAME[:20], "shop": FRAME[20:40]})
    more = {"logistic": {"refinements": 2 * ("exact" in mode)}, "split-network": {"epochs": 1}}
    outcome = apart.run(kind, **mode, **more.get(kind, {}))
    assert any("Too few" in note for note in outcome.notes)
    assert np.isfinite(apart.score(FRAME[:5])).all()


@pytest.mark.parametrize("kind", ["logistic", "split-network"])
def test_the_label_holder_needs_no_feature(tmp_path, kind):
    frames = dict.fromkeys(["bank", "shop"], FRAME[:600])
    pair = Consortium(tmp_path, frames, SQL | {"bank": "SELECT y FROM t"})
    pair.run(kind, exact=True, bins=0, **{"epochs": 3} if kind == "split-network" else {})
    assert auc(pair.score(FRAME), FRAME.y) > 0.7


def test_a_ciphertext_too_few_is_garbage(three):
    def meddle(peers):
        send = peers.send
        if peers.me == "shop":
            is_sums = lambda each: isinstance(each, bytes) and len(each) == 14 * 512  # noqa: E731
            peers.send = lambda to, each: send(to, each[512:] if is_sums(each) else each)

    with pytest.raises(Garbage, match="shop"):
        three.run("logistic", meddle, exact=True)


def test_training_people_are_shown_only_by_refinements(three):
    def shown(**settings):
        return " ".join(three.terms("logistic", **settings).disclosures)

    assert not any(word in shown(epsilon=1) for word in ("training", "held-out", "score"))
    assert "each held-out person" in shown(exact=True)
    assert "each training person" not in shown(exact=True)
    assert "each training person" in shown(exact=True, refinements=1)


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"refinements": 1}, ValidationError, "have no noise"),
        ({"bins": 1}, ValidationError, "one bin"),
        ({"l2": 0}, ValidationError, "l2"),
        ({"epsilon": 1e-4, "bins": 0}, QueryRefused, "drown"),
        (
            {
                "bins": 64,
                "sql": SQL | {"shop": f"SELECT {'b AS b%d, ' * 40 % (*range(40),)}b FROM t"},
            },
            QueryRefused,
            "lower `bins`",
        ),
    ],
)
def test_what_cannot_be_is_refused_before_the_charge(three, settings, error, words):
    with pytest.raises(error, match=words):
        three.terms("logistic", **settings)


def test_each_source_is_asked_before_the_charge_whether_it_can_run_its_sql(three, monkeypatch):
    asked = []
    monkeypatch.setattr(Held, "rehearse", lambda _, plan: asked.extend(plan.columns))
    three.last = three.spec("logistic")
    three._play(list(SQL), three.last.rehearse)
    assert sorted(asked) == ["a", "b", "c", "colour", "idle", "y"]
