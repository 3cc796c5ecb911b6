"""The privacy loss of a whole query, measured directly.

The query runs on one table while every noised vector is recorded. It then runs on a neighbour,
and is given the same noisy values, so it makes the same choices. How far each vector moved, times
the strength of its noise, is what that step could reveal. Together these must fit the price.
"""

import math
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from epsiledger.analytics_backends import running
from epsiledger.analytics_backends.releases import noising
from epsiledger.mechanisms import sums
from epsiledger.mechanisms.keys import WEIGHT_UNITS
from epsiledger.mechanisms.noise import Noise
from tests.support.cases import cases_in
from tests.support.gateways import Site, clinic_policy
from tests.support.queries import queries

CHARGED = [each for each in cases_in("cases") if each.values[0]["kind"] in ("answer", "ordered")]


class Tape:
    """Records each step on the first run, and measures against it on the second."""

    def __init__(self, patch):
        self.steps, self.losses, self.is_recording = [], [], True
        self._add, self._read, self._select = Noise.add, running.read, noising.select_keys
        patch.setattr(Noise, "add", lambda noise, values: self.add(noise, values))
        patch.setattr(running, "read", self.read)
        patch.setattr(noising, "select_keys", self.select_keys)

    def read(self, *arguments):
        self.exact = self._read(*arguments)
        return self.exact

    def _lose(self, noise, moved):
        self.losses.append(np.linalg.norm(moved, noise.mechanism.norm) / noise.scale)

    def add(self, noise, values):
        if self.is_recording:
            self.steps.append((noise, np.array(values, float), self._add(noise, values)))
            return self.steps[-1][2]
        first_noise, first_values, noisy = self.steps.pop(0)
        assert noise == first_noise
        self._lose(noise, np.append(first_values - values, 0))
        return noisy

    def select_keys(self, weights, noise, most):
        now = self.exact.key_weights
        if self.is_recording:
            shown = self._select(weights, noise, most)
            self.steps[-1] = now, [list(now)[at] for at in shown]
            return shown
        first, shown = self.steps.pop(0)
        moved = [first.get(key, 0) - now.get(key, 0) for key in first | now]
        self._lose(noise, np.array([*moved, 0]) / WEIGHT_UNITS)
        return np.array([list(now).index(key) for key in shown], int)


@pytest.fixture(scope="module")
def sites(neighbours, tmp_path_factory):
    without, with_them = (
        Site(clinic_policy(source, unlimited=True), tmp_path_factory.mktemp("state"))
        for source in neighbours(1500)
    )
    with closing(without), closing(with_them):
        yield without, with_them


def share_of_price_used(sites, sql, mechanism):
    with pytest.MonkeyPatch.context() as patch:
        tape = Tape(patch)
        first = sites[0].ask(sql, epsilon=8, mechanism=mechanism, fresh=True)
        tape.is_recording = False
        second = sites[1].ask(sql, epsilon=8, mechanism=mechanism, fresh=True)
    assert (first.rows, first.intervals, first.notes) == (
        second.rows,
        second.intervals,
        second.notes,
    )
    paid = sites[0].entries()[-1].price.noise
    return np.linalg.norm([*tape.losses, 0], paid.mechanism.norm) / paid.strength


@pytest.mark.parametrize("case", CHARGED)
def test_each_kind_of_query_stays_within_its_price(sites, case):
    mechanism = ("laplace", "gaussian")[len(case["sql"]) % 2]
    assert share_of_price_used(sites, case["sql"], mechanism) <= 1


@settings(max_examples=30)
@given(sql=queries(), mechanism=st.sampled_from(["laplace", "gaussian"]))
def test_generated_queries_stay_within_their_price(sites, sql, mechanism):
    assert share_of_price_used(sites, sql, mechanism) <= 1


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
def test_the_extreme_patient_uses_nearly_all_of_the_price(sites, mechanism):
    sql = "SELECT region, count(*), sum(cost) FROM visits GROUP BY region"
    assert 0.8 < share_of_price_used(sites, sql, mechanism) <= 1


@pytest.mark.parametrize(
    "plant",
    [
        lambda patch: patch.setattr(sums, "class_scale", lambda limits, bounds: sums.SCALE_UNITS),
        lambda patch: patch.setattr(Noise, "total", lambda noise, parts: max(parts, default=0)),
        lambda patch: patch.setattr(Noise, "scale", property(lambda n: 1 / n.strength / math.e)),
    ],
    ids=["no clipping", "each part takes the whole price", "too little noise"],
)
def test_a_planted_fault_is_caught(sites, monkeypatch, plant):
    plant(monkeypatch)
    assert share_of_price_used(sites, "SELECT count(*), sum(cost) FROM visits", "gaussian") > 1
