import numpy as np
import pytest
from typer.testing import CliRunner

from epsiledger.cli.main import app
from epsiledger.workflows.learning.examples import examples_of
from epsiledger.workflows.learning.local import parted
from epsiledger.workflows.learning.methods import AveragedUpdates
from epsiledger.workflows.learning.model_files import read_card, read_model
from epsiledger.workflows.learning.networks import build_network, outputs_of, weights_of
from epsiledger.workflows.learning.plans import plan_training
from epsiledger.workflows.learning.quoting import noises_of
from epsiledger.workflows.learning.scoring import own_scores
from epsiledger.workflows.learning.verdicts import judged, measured
from tests.workflows.learning.federations import Federation, rows
from tests.workflows.learning.samples import examples

TESTED = {"test_sql": "SELECT x, colour, y FROM t", "rounds": 3}


@pytest.mark.parametrize(
    ("people", "settings", "words"),
    [
        (20, {"epsilon": 0.01}, "needs more people"),
        (20, {"epsilon": 0.01, "local_steps": 2, "label": "x"}, "needs more people"),
        (500, {"epsilon": 1, "unit": "client"}, "needs more parties"),
        (0, {"exact": True}, "too few rows"),
    ],
)
def test_a_useless_model_has_a_warning_in_place_of_scores(tmp_path, people, settings, words):
    few = Federation(tmp_path, dict.fromkeys("ab", rows(people)))
    outcome = few.run(**TESTED | settings)
    assert words in outcome.accuracy.summary and not outcome.accuracy.figures and not outcome.plots
    assert any("no test score" in note for note in outcome.notes)
    assert not read_card(few.model()).scores
    rows(2).to_csv(tmp_path / "new.csv", index=False)
    result = CliRunner().invoke(app, ["predict", str(few.model()), str(tmp_path / "new.csv")])
    assert words in result.stderr and len(result.stdout.splitlines()) == 3


@pytest.mark.parametrize(("label", "words"), [("y", "commonest class"), ("x", "median")])
def test_a_model_is_compared_with_a_guess_on_public_data(tmp_path, label, words):
    unlike = rows(500, 9).assign(y=lambda table: ~table.y)
    unlike.to_csv(tmp_path / "unlike.csv", index=False)
    rows(500, 9).to_csv(tmp_path / "alike.csv", index=False)
    files = {name: tmp_path / f"{name}.csv" for name in ("alike", "unlike")}
    alone = Federation(tmp_path, {"a": rows(500)}, files=files)

    def summary(test):
        return alone.run(exact=True, rounds=3, label=label, public={"test": test}).accuracy.summary

    guessed = max(unlike.y.mean(), 1 - unlike.y.mean())
    if label == "x":
        guessed = (unlike.x - unlike.x.clip(-3, 3).median()).abs().mean()
    found = summary("unlike")
    assert words in found and float(found.rpartition(" ")[2][:-1]) == pytest.approx(guessed, 0.01)
    assert "no better" not in summary("alike") and read_card(alone.model()).warning is None


@pytest.mark.parametrize(("right", "is_warned"), [(0.52, True), (0.6, False)])
def test_an_interval_that_reaches_a_random_guess_is_warned_of(three, right, is_warned):
    plan = plan_training(three.spec(), three.setting)
    found = measured(np.array([100, 0, 100 * (2 * right - 1)]), 5, plan.design.label)
    accuracy, warning = judged(plan, {"training": found})
    assert bool(warning) == is_warned == ("random guess" in accuracy.summary)
    figures = accuracy.figures
    assert figures["training_accuracy_low"] < right < figures["training_accuracy_high"]


@pytest.mark.parametrize("bits", [8, 32])
def test_the_deviation_of_tallies_counts_local_noise_and_rounding(three, bits):
    settings = {"epsilon": 5, "local_steps": 2, "aggregation": {"bits": bits}}
    plan = plan_training(three.spec(**settings), three.setting)
    noises, sizes = noises_of(three.terms(**settings)), dict.fromkeys("abc", 3000)
    network, grid = build_network(plan.design), plan.grid(noises)
    strategy, nobody = AveragedUpdates(plan, network, noises, sizes), examples(plan.design, [])
    offsets = np.random.default_rng(0).uniform(size=(200, 3, plan.size)) * grid.step

    def sent(offset):
        vector = strategy.contribute("a", nobody, weights_of(network), 0) + offset
        return grid.values(grid.words(vector)) - offset

    tallies = [parted(sum(map(sent, each)), 1)[1] for each in offsets]
    assert 0.7 < np.std(tallies) / strategy.tally_deviation < 1.15


def test_the_final_score_is_of_the_shared_model(tmp_path):
    table = rows(600)
    apart = Federation(tmp_path, {"a": table[table.y], "b": table[~table.y]})
    outcome = apart.run(exact=True, rounds=2)
    network, card = read_model(apart.model())
    outputs = outputs_of(network, card.design.inputs.encode(table.to_dict("list")))
    right = np.mean(card.design.label.decode(outputs) == table.y)
    figures = outcome.accuracy.figures
    assert figures["training_accuracy"] == pytest.approx(right) != figures["rounds_accuracy"]
    assert any("flatter" in note for note in outcome.notes)


@pytest.mark.parametrize("settings", [{"exact": True, "rounds": 2}, {"epsilon": 5, "rounds": 20}])
def test_a_model_that_has_learned_only_that_a_class_is_rare_is_warned_of(tmp_path, settings):
    table = rows(3000).assign(y=np.arange(3000) % 10 == 0)
    accuracy = Federation(tmp_path, {"a": table[:1000], "b": table[1000:]}).run(**settings).accuracy
    assert accuracy.figures["guessed_accuracy"] == pytest.approx(0.9, abs=0.04)
    # Noise can put a private guess just under the model's interval.
    is_under = accuracy.interval and accuracy.figures["guessed_accuracy"] < accuracy.interval[0]
    assert "commonest class" in accuracy.summary or is_under


def test_a_guess_at_a_number_is_scored_without_public_data(tmp_path):
    table = rows(2000, each=2)
    alone = Federation(tmp_path, {"a": table})
    accuracy = alone.run(exact=True, rounds=3, label="x").accuracy
    guessed = (table.x - table.x.median()).abs().mean()
    assert accuracy.figures["guessed_mean_absolute_error"] == pytest.approx(guessed, rel=0.02)
    assert "no better" not in accuracy.summary


@pytest.mark.parametrize("label", ["y", "x"])
@pytest.mark.parametrize(("unit", "people"), [("person", [0]), ("person", [1]), ("client", [0, 1])])
def test_whoever_is_protected_adds_at_most_norm_one_to_the_last_sum(three, label, unit, people):
    plan = plan_training(three.spec(label=label, unit=unit), three.setting)
    cells = {"x": [3, 3, 3, -3], "colour": ["red"] * 4, "y": [False] * 4}
    own = examples_of(plan.design, cells, [0, 1, 1, 1]).of_people(np.array(people))
    assert 0.6 < np.linalg.norm(own_scores(plan, build_network(plan.design), own)) <= 1
