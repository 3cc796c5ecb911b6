import math
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import accuracy_score, r2_score

from epsiledger.analytics_backends.sources.opening import open_source
from epsiledger.errors import JobFailed
from epsiledger.policy.datasets import Dataset
from epsiledger.workflows.aggregation.rounds import Total
from epsiledger.workflows.aggregation.star import PIECE_BYTES
from epsiledger.workflows.learning import local
from epsiledger.workflows.learning.checkpoints import State
from epsiledger.workflows.learning.designs import design_of
from epsiledger.workflows.learning.examples import examples_of, read_examples
from epsiledger.workflows.learning.methods import AveragedUpdates
from epsiledger.workflows.learning.model_files import read_model
from epsiledger.workflows.learning.networks import build_network, outputs_of, weights_of
from epsiledger.workflows.learning.optimisers import Optimiser, weighted_average
from epsiledger.workflows.learning.plans import Noises, plan_training
from epsiledger.workflows.learning.predictions import Reading, predict_file
from epsiledger.workflows.parties.held import Held
from tests.support.peers import pixels_in
from tests.workflows.learning.federations import COLUMNS, Federation, rows
from tests.workflows.learning.samples import design, examples
from tests.workflows.unlearning.worlds import World

SIZES = {"a": 600, "b": 200, "c": 1200}
WITH_HUB = {"hub": None, "a": "a", "b": "b", "c": "c"}
QUICK = {"rounds": 4, "local_steps": 10}
SMALL_IMAGES = {
    "sql": "SELECT image, y FROM t",
    "images": {"column": "image", "array": "pixels", "shape": [1, 8, 8]},
}


def accuracy(federation):
    fresh, path = rows(1000, 9), federation.folder / "fresh.csv"
    fresh.to_csv(path, index=False)
    network, card = read_model(federation.model())
    found = predict_file(network, card.design, path, Reading())
    return np.mean([row[1] for row in found.rows] == fresh.y)


def averaging(federation, trained, **settings):
    """The strategy, with clients whose training ends at these weights."""

    class Given(AveragedUpdates):
        def train(self, client, *_):
            return np.array(trained[client], np.float32), np.zeros(3)

    plan = plan_training(federation.spec(**settings), federation.setting)
    return Given(plan, None, Noises(), {"a": 100, "b": 50, "c": 200})


def one_round(strategy, state, clients="abc"):
    summed = sum(strategy.contribute(each, None, state.weights, 0) for each in clients)
    strategy.apply(state, Total(summed, tuple(clients)), 0)
    return state.weights


def test_fedavg_weighs_each_client_that_took_part_by_its_size(three):
    trained = {"a": [1, 2], "b": [3, 4], "c": [2, 2]}
    expected = pytest.approx([1.857, 2.286], abs=5e-4)
    assert weighted_average(list(trained.values()), [100, 50, 200]) == expected
    strategy = averaging(three, trained, exact=True)
    assert one_round(strategy, State.first(np.ones(2, np.float32), 1)) == expected
    without_c = one_round(strategy, State.first(np.ones(2, np.float32), 1), "ab")
    assert without_c == pytest.approx([5 / 3, 8 / 3])


def test_server_momentum_carries_the_last_update_on(three):
    strategy = averaging(three, dict.fromkeys("abc", (1.0,)), exact=True, server_momentum=0.5)
    state = State.first(np.zeros(1, np.float32), 2)
    assert [float(one_round(strategy, state)[0]) for _ in range(2)] == pytest.approx([1, 1.5])


def test_fedprox_settles_where_its_pull_meets_the_gradient():
    network = build_network(design("logistic"))
    start = weights_of(network)
    descent = local.Descent(200, 0.1, Optimiser(), proximal=2)
    ended, _ = descent.run(network, start, lambda: (np.ones_like(start), np.zeros(3)))
    np.testing.assert_allclose(ended, start - 1 / 2, atol=1e-5)


@pytest.mark.parametrize("wild", [1e3, 1e38, math.inf, math.nan])
def test_no_training_takes_a_clients_vector_past_norm_one(three, wild):
    strategy = averaging(three, {"c": [wild, -wild, 1]}, unit="client", clip=0.3)
    assert np.linalg.norm(strategy.contribute("c", None, np.zeros(3, np.float32), 0)) <= 1


def test_a_person_adds_at_most_norm_one_with_their_tallies():
    made = design({"type": "mlp", "hidden": [5]})
    rows = examples(made, [1, 4, 50, 2])
    for person in range(4):
        own = local.sampled_sum(build_network(made), rows.of_people(np.array([person])), 1, 0.01)
        assert 0.97 < np.linalg.norm(own) <= 1


@pytest.mark.parametrize(
    "settings",
    [
        {"epsilon": 3, "rounds": 30},
        {"epsilon": 3, "rounds": 30, "model": "mlp", "parties": WITH_HUB},
        {"epsilon": 3, "rounds": 30, "optimiser": "sgd", "clients_a_round": 2},
        {"epsilon": 3, "rounds": 30, "aggregation": {"bits": 16}, "sizes": SIZES},
        {"epsilon": 6, **QUICK, "proximal": 0.01},
        {"epsilon": 1e4, "unit": "client", **QUICK},
        {"exact": True, **QUICK, "server_momentum": 0.5, "clients_a_round": 2},
        {"exact": True, **QUICK, "aggregation": {"bits": 8}},
    ],
    ids=str,
)
def test_each_method_learns_with_no_tuning(three, settings):
    outcome = three.run(**settings)
    assert accuracy(three) > 0.9
    assert [plot.y_label for plot in outcome.plots] == ["loss", "accuracy"]
    assert outcome.accuracy.figures["training_accuracy"] > 0.7


def scored(tmp_path, inputs, labels, bounds, label, **settings):
    """A model's predictions for the last fifth of the rows, and those of scikit-learn's."""
    table, tested = pd.DataFrame(inputs).add_prefix("x"), len(labels) * 4 // 5
    columns = {name: {"type": "real", "bounds": bounds} for name in table}
    training = table.assign(y=labels, id=table.index)[:tested]
    spec = {"sql": f"SELECT {', '.join(columns)}, y FROM t", "label": "y"}
    run = World(tmp_path, {"a": training}, columns | {"y": label}, spec).train(**settings)
    (tmp_path / "model").write_bytes(run.files["model.safetensors"])
    network, card = read_model(tmp_path / "model")
    outputs = outputs_of(network, card.design.inputs.encode(table[tested:].to_dict("list")))
    peer = LogisticRegression() if "values" in label else LinearRegression()
    theirs = peer.fit(inputs[:tested], labels[:tested]).predict(inputs[tested:])
    return labels[tested:], card.design.label.decode(outputs), theirs


def test_an_exact_model_of_many_classes_is_as_good_as_scikit_learns(tmp_path):
    shape = {"n_informative": 12, "n_redundant": 0, "n_clusters_per_class": 1, "class_sep": 2}
    inputs, labels = make_classification(8000, 12, n_classes=40, random_state=0, **shape)
    label = {"type": "integer", "values": list(range(40))}
    right, ours, theirs = scored(tmp_path, inputs, labels, [-20, 20], label, exact=True)
    assert accuracy_score(right, ours) > accuracy_score(right, theirs) - 0.02


def test_a_private_model_of_a_number_nears_scikit_learns_under_loose_bounds(tmp_path):
    inputs, labels = make_regression(4000, 5, n_informative=5, noise=20, random_state=0)
    label = {"type": "real", "bounds": [-1500, 1500]}
    right, ours, theirs = scored(tmp_path, inputs, labels, [-8, 8], label, epsilon=1)
    assert r2_score(right, ours) > r2_score(right, theirs) - 0.08


def test_with_enough_people_a_private_model_finds_the_mean_and_not_the_median(tmp_path):
    labels = 100.0 * (np.arange(10_000) % 4 == 0)
    label = {"type": "real", "bounds": [0, 100]}
    _, ours, _ = scored(tmp_path, np.zeros((10_000, 1)), labels, [0, 1], label, epsilon=1000)
    assert np.mean(ours) == pytest.approx(25, abs=3)


def test_one_party_trains_alone(tmp_path):
    alone = Federation(tmp_path, {"a": rows(2000)})
    alone.run(epsilon=3, rounds=30)
    assert accuracy(alone) > 0.9


def test_rows_that_sql_multiplies_stay_one_person(tmp_path):
    rows(5).to_csv(tmp_path / "t.csv", index=False)
    table = {"person_per_row": True, "columns": COLUMNS}
    dataset = Dataset(population="rows", source=str(tmp_path), tables={"t": table})
    with closing(open_source(str(tmp_path), None, dataset)) as source:
        held = Held(dataset, source, {}, datetime.now(UTC))
        held.unlock()
        sql = "SELECT x, y FROM t CROSS JOIN (VALUES (1), (2), (3)) AS copies(n)"
        found = read_examples(held, sql, design_of([held.rows_plan(sql)], "y"))
    assert found.starts.tolist() == [0, 3, 6, 9, 12, 15]


def test_equal_ids_are_one_person_however_they_are_spelled():
    made = design("logistic")
    columns = dict.fromkeys("abcdefy", (0, 1, 2))
    assert examples_of(made, columns, [Decimal("1.0"), Decimal(2), Decimal("1.00")]).people == 2


def test_a_party_with_no_usable_row_takes_part_like_any_other(tmp_path):
    thin = Federation(tmp_path, {"a": rows(0), "b": rows(5).assign(y=None), "c": rows(2000)})
    for settings in (
        {"epsilon": 5, "rounds": 30},
        {"epsilon": 5, **QUICK},
        {"exact": True, **QUICK},
    ):
        thin.run(**settings)
        assert accuracy(thin) > 0.85


def test_an_exact_job_gives_the_same_bits_however_rows_come_or_are_summed(tmp_path):
    tables = {"a": rows(100, 1, each=2), "b": rows(50, 2), "c": rows(70, 3)}
    first = Federation(tmp_path / "first", tables)
    shuffled = {name: table.sample(frac=1, random_state=0) for name, table in tables.items()}
    second = Federation(tmp_path / "second", shuffled)

    def weights(federation, **settings):
        federation.run(exact=True, model={"type": "mlp", "hidden": [3]}, rounds=2, **settings)
        return federation.state().weights.tobytes()

    masked = weights(first)
    assert weights(second, aggregation={"method": "plain"}) == masked
    assert weights(second, aggregation={"method": "paillier"}) == masked
    assert weights(second, aggregation={"method": "ckks"}) == masked
    assert weights(first, seed=1) != masked


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({}, 3 / 2),
        ({"aggregation": {"threshold": 2}}, 3),
        ({"aggregation": {"method": "plain"}}, 3),
        ({"clients_a_round": 2}, 2),
    ],
)
def test_the_sum_has_the_priced_noise_besides_any_one_partys_own(tmp_path, settings, shares):
    empty = Federation(tmp_path, dict.fromkeys("abc", rows(0)))
    settings |= {"model": {"type": "mlp", "hidden": [1000]}, "epsilon": 1, "rounds": 1}
    empty.run(optimiser="sgd", clip=1, **settings)
    state, deviation = empty.state(), empty.terms(**settings).figures["noise_multiplier"]
    least = local.tallies_deviation(deviation * math.sqrt(shares))
    people = max(state.tallies[0, 0] * math.sqrt(3), least)
    noise = state.memory["velocity"] * people * math.sqrt(0.96)
    assert noise.std() == pytest.approx(deviation * math.sqrt(shares), rel=0.04)


def test_local_steps_each_have_all_the_noise():
    made = design({"type": "mlp", "hidden": [2000]})
    network, descent = build_network(made), local.Descent(4, 1, Optimiser())
    start, settings = weights_of(network), {"rate": 0.5, "clip": 2, "deviation": 3, "people": 10}
    ended, _ = local.train_privately(network, start, examples(made, []), descent, **settings)
    expected = math.sqrt(4) * 3 * 2 / math.sqrt(0.96) / (0.5 * 10)
    assert (ended - start).std() == pytest.approx(expected, rel=0.04)


def test_a_private_test_score_lies_in_its_interval(three):
    test_sql = "SELECT x, colour, y FROM t"
    outcome = three.run(epsilon=3, rounds=20, test_sql=test_sql)
    network, card = read_model(three.model())
    people = []
    for name in three.names:
        path = three.folder / name / "t.csv"
        table = pd.read_csv(path)
        predicted = [row[1] for row in predict_file(network, card.design, path, Reading()).rows]
        people += list((table.y == predicted).groupby(table.id).mean())
    low, high = outcome.accuracy.interval
    found = outcome.accuracy.figures["test_accuracy"]
    assert found != pytest.approx(np.mean(people), abs=1e-7) and high - low < 0.1
    assert abs(found - np.mean(people)) < 2 * (high - low)


def test_public_data_gives_curves_and_a_run_without_privacy(three, tmp_path):
    three.files = {"held": tmp_path / "held.csv", "open": tmp_path / "open.csv"}
    rows(1000, 9).to_csv(three.files["held"], index=False)
    rows(1000, 8).to_csv(three.files["open"], index=False)
    outcome = three.run(epsilon=1, rounds=25, public={"test": "held", "train": "open"})
    figures = outcome.accuracy.figures
    assert figures["public_accuracy"] == pytest.approx(accuracy(three))
    assert figures["without_privacy_accuracy"] > 0.97
    assert figures["lost"] == figures["without_privacy_accuracy"] - figures["public_accuracy"]
    curve = outcome.plots[1]
    assert (curve.x[-1], curve.series["public test"][-1]) == (25, figures["public_accuracy"])
    assert None not in curve.series["public test"]

    rows(5).drop(columns="x").to_csv(three.files["held"], index=False)
    with pytest.raises(JobFailed, match=r"cannot use its public data.*`x`") as failure:
        three.run(meddle=pytest.fail, public={"test": "held"}, parties={"a": "a"})
    assert str(tmp_path) not in str(failure.value)


@pytest.mark.parametrize("model", ["logistic", "cnn"])
def test_images_are_found_through_a_column(tmp_path, model):
    table, random = rows(300), np.random.default_rng(0)
    pixels = random.integers(60, size=(300, 10, 12, 3), dtype=np.uint8)
    pixels[table.y, ::3] += 150
    pixels[~table.y, :, ::3] += 150
    np.save(tmp_path / "pixels.npy", pixels)
    table.loc[:2, "image"] = [-1, 300, 10**12]
    alone = Federation(tmp_path, {"a": table}, arrays=pixels_in(tmp_path / "pixels.npy"))
    images = {"column": "image", "array": "pixels", "shape": [3, 10, 12]}
    alone.run(sql="SELECT image, y FROM t", images=images, model=model, epsilon=50, rounds=20)
    network, card = read_model(alone.model())
    found = predict_file(network, card.design, tmp_path / "pixels.npy", Reading())
    assert np.mean([row[1] for row in found.rows] == table.y) > 0.95


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda file: np.save(file, np.zeros((7777, 9, 8))), "no images of shape"),
        (lambda file: np.save(file, np.zeros((8, 8, 7777))), "no images of shape"),
        (lambda file: np.save(file, np.full((7777, 8, 8), "a")), "no images of shape"),
        (lambda file: np.save(file, np.full((7777, 8, 8), None)), "not a whole .npy"),
        (lambda file: np.savez(file, np.zeros((7777, 8, 8))), "not a whole .npy"),
        (lambda file: (np.save(file, np.zeros((7777, 8, 8))), file.truncate(500)), "not a whole"),
        (lambda file: None, "not a whole .npy"),
    ],
)
def test_a_wrong_array_is_found_before_the_charge_and_its_length_is_not_told(
    tmp_path, write, cause
):
    with (tmp_path / "pixels.npy").open("wb") as file:
        write(file)
    alone = Federation(tmp_path, {"a": rows(5)}, arrays=pixels_in(tmp_path / "pixels.npy"))
    with pytest.raises(JobFailed, match=cause) as failure:
        alone.run(meddle=pytest.fail, **SMALL_IMAGES)
    assert "7777" not in str(failure.value)


@pytest.mark.parametrize("where", ["sql", "test_sql"])
@pytest.mark.parametrize(
    "number", ["3", "image - image", "image + 1", "CASE WHEN y THEN 3 ELSE image END"]
)
def test_sql_cannot_point_rows_at_another_persons_image(tmp_path, where, number):
    np.save(tmp_path / "pixels.npy", np.zeros((5, 8, 8)))
    alone = Federation(tmp_path, {"a": rows(5)}, arrays=pixels_in(tmp_path / "pixels.npy"))
    pointing = {where: f"SELECT {number} AS image, y FROM t"}
    with pytest.raises(JobFailed, match="`image` is something else"):
        alone.run(meddle=pytest.fail, **SMALL_IMAGES | pointing)


def test_only_the_column_that_the_owner_names_numbers_images(tmp_path):
    np.save(tmp_path / "pixels.npy", np.zeros((5, 8, 8)))
    alone = Federation(tmp_path, {"a": rows(5)}, arrays=pixels_in(tmp_path / "pixels.npy", "scan"))
    with pytest.raises(JobFailed, match="numbered by `scan` in `t`"):
        alone.run(meddle=pytest.fail, **SMALL_IMAGES)


def test_the_column_of_images_can_be_renamed_and_filtered(tmp_path):
    np.save(tmp_path / "pixels.npy", np.zeros((5, 8, 8)))
    alone = Federation(tmp_path, {"a": rows(5)}, arrays=pixels_in(tmp_path / "pixels.npy"))
    sql = "SELECT scan, y FROM (SELECT image AS scan, x, y FROM t) WHERE x > 0"
    images = SMALL_IMAGES["images"] | {"column": "scan"}
    assert alone.run(rounds=1, sql=sql, images=images).result["rounds"] == 1


def test_an_array_of_no_images_fails_nothing(tmp_path):
    np.save(tmp_path / "pixels.npy", np.zeros((0, 8, 8)))
    alone = Federation(tmp_path, {"a": rows(5)}, arrays=pixels_in(tmp_path / "pixels.npy"))
    assert alone.run(rounds=1, **SMALL_IMAGES).result["rounds"] == 1


@pytest.mark.parametrize("method", ["masks", "paillier", "ckks"])
def test_an_exact_test_score_is_exact_under_every_method(tmp_path, method):
    two = Federation(tmp_path, {"a": rows(1000, 9)[:300], "b": rows(1000, 9)[300:]})
    settings = {"test_sql": "SELECT x, colour, y FROM t", "aggregation": {"method": method}}
    figures = two.run(exact=True, rounds=1, **settings).accuracy.figures
    assert figures["test_accuracy"] == pytest.approx(accuracy(two), abs=1e-6)


@pytest.mark.filterwarnings("ignore:Full backward hook")
def test_an_installed_module_is_trained_and_needs_its_code_again(three):
    module = {"type": "module", "module": "own", "weights": 92}
    outcome = three.run(epsilon=10, rounds=30, model=module, learning_rate=0.1)
    assert outcome.accuracy.figures["training_accuracy"] > 0.8
    with pytest.raises(JobFailed, match="No module named `own`"):
        read_model(three.model())


@pytest.mark.parametrize("clients", [2, 3])
def test_the_estimate_of_traffic_is_what_is_sent(three, clients):
    settings, everyone = {"model": {"type": "mlp", "hidden": [2000]}, "rounds": 5}, []
    settings |= {"clients_a_round": clients}
    three.run(meddle=everyone.append, parties=WITH_HUB, **settings)
    terms = three.terms(parties=WITH_HUB, **settings)
    models = 2 * 5 * clients + 3  # everyone scores the last
    assert terms.bytes == pytest.approx(4 * terms.figures["weights"] * models, rel=0.02)
    assert terms.bytes == pytest.approx(sum(peers.bytes_sent for peers in everyone), rel=0.01)


def test_a_large_model_travels_in_pieces(three):
    everyone = []
    three.run(
        everyone.append, model={"type": "mlp", "hidden": [900, 900]}, rounds=1, sample_rate=0.01
    )
    assert three.state().weights.nbytes > 3 * PIECE_BYTES
    assert max(len(data) for peers in everyone for _, data in peers.sent) < PIECE_BYTES + 100
