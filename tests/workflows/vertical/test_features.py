from datetime import date

import numpy as np
import pytest

from epsiledger.errors import QueryRefused
from epsiledger.mechanisms.noise import Mechanism, Noise
from epsiledger.policy.columns import Column
from epsiledger.workflows.kinds import read_spec
from epsiledger.workflows.vertical import binning, metrics
from epsiledger.workflows.vertical.binning import Binning, Bins, noisy_quantiles
from epsiledger.workflows.vertical.cohorts import held_out
from epsiledger.workflows.vertical.designs import design_of
from tests.workflows.vertical.cohorts_at_hand import COLUMNS, World, people

pytestmark = pytest.mark.usefixtures("one_core")

THREE = ("bank", "shop", "telco")


def rows_of(outcome, feature):
    return [row[1:] for row in outcome.tables[1].rows if row[0] == feature]


def test_exact_measures_are_those_of_the_pooled_rows_and_a_model_builds_on_them(tmp_path):
    world = World(tmp_path, people(1200), THREE)
    settings = {"period": "late", "bins": 4, "least_information_value": 0.05}
    outcome = world.run("chosen", "features", exact=True, cuts={"shop": {"b": [1, 0]}}, **settings)
    trained = ~held_out(list(map(str, range(1200))), "", 0.2)
    b = np.array(world.tables["shop"]["b"], float)[trained]
    bins = np.where(np.isnan(b), 3, (b > 0).astype(int) + (b > 1))

    def counts(column):
        flags = np.array(world.tables["bank"][column])[trained]
        return np.array([np.bincount(bins[flags == each]) for each in (False, True)])

    for column, measure in (("late", "stability_index"), ("y", "information_value")):
        first, second = counts(column) / counts(column).sum(axis=1, keepdims=True)
        weights = np.log(second / first)
        expected = (second - first) @ weights
        assert outcome.result[measure]["shop.b"] == pytest.approx(expected, abs=1e-5)
    names = ["up to 0", "up to 1", "over 1", "missing"]
    expected = zip(names, *counts("y").tolist(), weights.round(4), strict=True)
    assert rows_of(outcome, "shop.b") == list(map(list, expected))

    kept = outcome.result["kept"]
    assert (kept["bank"], kept["telco"]) == (["a"], ["c"])
    assert "drifts" not in kept["shop"]
    assert outcome.result["information_value"]["shop.drifts"] > 0.05
    spec = read_spec(world.document("trees", features_from="chosen", epsilon=1))
    features = design_of(spec, world.setting()).features
    assert {party: list(own) for party, own in features.items()} == kept
    assert any("exact job" in each for each in spec.terms(world.setting()).assumptions)


def test_private_counts_have_the_priced_noise_from_each_party(tmp_path):
    listed = {"type": "integer", "values": list(range(250))}
    columns = {"bank": {"y": COLUMNS["bank"]["y"], "a": listed}, "shop": {"b": listed}}
    tables = {"bank": {"id": [], "y": [], "a": []}, "shop": {"id": [], "b": []}}
    world = World(tmp_path, tables, columns=columns)
    outcome = world.run("chosen", "features", epsilon=0.1)
    deviation = 2**0.5 / world.earlier["chosen"].terms.price.noise.strength
    for feature, noises in (("bank.a", 1), ("shop.b", 2)):
        counts = np.array([row[1:3] for row in rows_of(outcome, feature)])  # cut off at zero
        assert np.sqrt(2 * np.mean(counts**2)) == pytest.approx(deviation * noises**0.5, rel=0.2)


def test_private_cut_points_share_a_tenth_of_the_price(tmp_path, monkeypatch):
    deviations, noised = [], binning.noised
    monkeypatch.setattr(binning, "noised", lambda x, d: deviations.append(d) or noised(x, d))
    world = World(tmp_path, people(60), THREE)
    world.run("chosen", "features", epsilon=1, period="late")
    terms = world.earlier["chosen"].terms
    counting = 2 * 6 / terms.figures["noise_from_each_party"] ** 2
    cutting = sum(each**-2 for each in deviations)
    assert counting + cutting == pytest.approx(terms.price.noise.strength**2)
    assert cutting == pytest.approx(counting / 9)


@pytest.mark.parametrize("bounds", [(0, 1e7), (-1e9, 1e9)])
def test_noisy_quantiles_find_skewed_values_within_loose_bounds(bounds):
    values, fractions = np.random.default_rng(0).lognormal(7, 1.5, 20_000), np.arange(1, 10) / 10
    cuts = noisy_quantiles(values, fractions, *bounds, Noise(Mechanism.GAUSSIAN, 0.1))
    assert (values[:, None] <= cuts).mean(axis=0) == pytest.approx(fractions, abs=0.03)


def test_noise_adds_little_to_the_measures_of_an_idle_feature():
    random, table = np.random.default_rng(0), np.array([[1900.0] * 10 + [0], [500] * 10 + [0]])
    found = [metrics.divergence(table + random.normal(0, 50, table.shape), 50) for _ in range(200)]
    assert np.mean(found) < 0.003  # and 0.02 without the correction


def test_bins_take_nulls_strays_and_dates_and_can_be_saved():
    listed = Bins(column=Column(type="text", values=("p", "q")))
    assert listed.of(["q", None, "z", "p"]).tolist() == [1, 2, 2, 0]
    few = Binning().public_bins("bank", "n", Column(type="integer", bounds=(1, 3)))
    assert few.of([-5, 1, 2, 3, float("inf"), None]).tolist() == [0, 0, 1, 2, 2, 3]
    year = Column(type="date", bounds=("2025-01-01", "2025-12-31"))
    halves = Binning(bins=2, binning="even").public_bins("bank", "day", year)
    saved = Bins.model_validate_json(halves.model_dump_json())
    assert saved.names == ["up to 2025-07-02", "over 2025-07-02", "missing"]
    assert saved.of([date(2025, 7, 2), date(2025, 7, 3), None]).tolist() == [0, 1, 2]


def test_features_come_only_from_a_features_job_of_these_parties(tmp_path):
    world = World(tmp_path, people(20))
    world.run("model", "trees", exact=True, trees=1)
    world.run("chosen", "features", exact=True, least_information_value=1000)
    for job, cause in (("model", "id of a `features` job"), ("chosen", "at least one feature")):
        with pytest.raises(QueryRefused, match=cause):
            world.terms("trees", features_from=job)
    world.parties = THREE
    with pytest.raises(QueryRefused, match="telco had no part"):
        world.terms("trees", features_from="chosen")


def test_a_third_label_is_refused_if_listed_and_left_out_if_not(tmp_path):
    def world(values):
        columns = COLUMNS | {"bank": COLUMNS["bank"] | {"y": {"type": "integer", "values": values}}}
        return World(tmp_path, tables, columns=columns)

    tables = people(90)
    tables["bank"]["y"] = [0, 1, 2] * 30
    with pytest.raises(QueryRefused, match="just two public values"):
        world([0, 1, 2]).terms("features", exact=True)
    two = world([0, 1])
    rows = two.run("job", "features", exact=True, held_out=1e-9).tables[1].rows
    assert np.sum([row[2:4] for row in rows if row[0] == "bank.a"], axis=0).tolist() == [30, 30]
    assert "any other value is left out" in " ".join(two.earlier["job"].terms.assumptions)
