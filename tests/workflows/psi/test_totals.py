import random
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from epsiledger.mechanisms.noise import Mechanism, Noise
from epsiledger.mechanisms.padding import Padding
from epsiledger.workflows.parties.encoding import decode
from epsiledger.workflows.parties.held import Rows
from epsiledger.workflows.psi import blinded_totals, circuit_totals, ecdh, totals
from epsiledger.workflows.psi.ids import Ids
from epsiledger.workflows.psi.totals import Shares, Totals
from epsiledger.workflows.psi.weights import NOISY_BITS, Weights
from tests.support.peers import in_threads

by_method = pytest.mark.parametrize("dealer", [None, "d"], ids=["ecdh", "kkrt"])
SHARES = Shares.of(Noise(Mechanism.GAUSSIAN, 2.0, 1e-9), has_sum=True)


def run(ids, values, dealer, shares=None):
    """The result, and all that each party was sent. `a` has the ids, and `b` the values by id."""
    job, seen = Totals("a", "b", dealer, 1000, shares), {}

    def protocol(peers):
        seen[peers.me] = peers.sent
        if peers.me == dealer:
            return circuit_totals.deal(peers, "b", True)
        if peers.me == "a":
            return job.run(peers, list(map(str, ids)), None, lambda *_: None)
        steps = np.array(list(values.values()), np.int64).view(np.uint64)
        return job.run(peers, list(map(str, values)), steps, lambda *_: None)

    found = in_threads(["a", "b", dealer] if dealer else "ab", protocol)
    assert found["a"] == found["b"]
    sent = [(sender, to, data) for sender in sorted(seen) for to, data in seen[sender]]
    return found["a"], sent


@pytest.fixture
def draws(monkeypatch):
    """Each party's noise, which a test may set: offsets of its two paddings, and the sum's."""
    noise, runner = {"a": (0, 0, 0), "b": (0, 0, 0)}, threading.local()
    real = Totals.run

    def named_run(self, peers, *rest):
        runner.name = peers.me
        return real(self, peers, *rest)

    monkeypatch.setattr(Totals, "run", named_run)
    monkeypatch.setattr(
        Padding, "dummies", lambda self: self.reach + noise[runner.name][self == SHARES.size]
    )
    monkeypatch.setattr(totals, "whole_draw", lambda *_: noise[runner.name][2])
    return noise


@by_method
@pytest.mark.parametrize("sizes", [(0, 0), (0, 5), (5, 0), (2, 400), (400, 2), (300, 300)])
def test_without_noise_the_totals_are_right(dealer, sizes):
    draw = random.Random(sum(sizes))
    ids, theirs = (draw.sample(range(450), size) for size in sizes)
    values = {each: draw.randint(-1000, 900) for each in theirs}
    shared = set(ids) & set(values)
    assert run(ids, values, dealer)[0] == (len(shared), sum(values[each] for each in shared))


def test_shares_are_compared_in_batches(monkeypatch):
    monkeypatch.setattr(circuit_totals, "_BATCH", 100)
    assert run(range(300), dict.fromkeys(range(100, 500), 3), "d")[0] == (200, 600)


@by_method
def test_the_result_has_both_parties_noise(dealer, draws):
    draws.update(a=(5, 3, 700), b=(-4, -10, 20))
    result, _ = run(range(60), dict.fromkeys(range(20, 70), 2), dealer, SHARES)
    assert result == (40 + 3 - 10, 80 + 700 + 20)


@by_method
@pytest.mark.parametrize("curious", "ab")
def test_a_party_that_knows_its_noise_cannot_tell_a_person_from_the_others_noise(
    dealer, curious, draws, monkeypatch
):
    """The other party has person 0 in one world, and in the other has drawn that much more noise.
    All numbers in the clear and all sizes are then the same, and the rest is random."""
    matches, seek = [], ecdh.seek_blindly

    def spied(*arguments):
        matches.append(seek(*arguments))
        return matches[-1]

    monkeypatch.setattr(blinded_totals.ecdh, "seek_blindly", spied)
    ids, values = range(50), dict.fromkeys(range(0, 80, 2), 9)
    with_them = run(ids, values, dealer, SHARES)
    if curious == "a":
        draws["b"], values = (1, 1, 9), dict.fromkeys(range(2, 80, 2), 9)
    else:
        draws["a"], ids = (1, 1, 9), range(1, 50)
    without = run(ids, values, dealer, SHARES)

    def plain(sent):
        numbers = [(by, to, decode(data)) for by, to, data in sent if type(decode(data)) is int]
        return numbers, [len(data) for *_, data in sent]

    assert with_them[0] == without[0]
    assert plain(with_them[1]) == plain(without[1])
    assert not {40, 50} & {number for *_, number in plain(with_them[1])[0]}
    if not dealer:
        first, second = matches
        assert first.sum() == 25 + SHARES.size.reach == second.sum() + (curious == "b")
        assert (first != second).sum() > 10


@by_method
def test_all_arrays_look_random_and_the_dealer_gets_one_padded_size(dealer):
    _, sent = run(range(1500), dict.fromkeys(range(1500), 1), dealer, SHARES)
    for array in (each for *_, data in sent if isinstance(each := decode(data), np.ndarray)):
        data = array.view(np.uint8)
        data = data[:, :31] if data.ndim == 2 and data.shape[1] == 32 else data  # points: 255 bits
        if data.size >= 2560:
            assert stats.chisquare(np.bincount(data.ravel(), minlength=256)).pvalue > 1e-9
    told = [decode(data) for _, to, data in sent if to == "d"]
    assert len(told) == bool(dealer) and all(size > 1500 for size in told)


@by_method
def test_the_traffic_is_as_estimated(dealer):
    _, sent = run(range(1000), dict.fromkeys(range(1000), 1), dealer, SHARES)
    estimate = Totals("a", "b", dealer, 1000, SHARES).traffic(1000)
    assert sum(len(data) for *_, data in sent) == pytest.approx(estimate, rel=0.03)


@pytest.mark.parametrize("mechanism", Mechanism)
@pytest.mark.parametrize(("has_sum", "chooses"), [(False, False), (True, False), (True, True)])
def test_the_parts_spend_no_more_than_the_price(mechanism, has_sum, chooses):
    paid = Noise(mechanism, 0.7, 1e-8)
    shares = Shares.of(paid, has_sum, chooses)
    parts = [shares.each_set.noise] * 2 + [shares.size.noise] + [shares.sum] * has_sum
    parts += [shares.clip] * chooses
    assert 0.699 < paid.total(part.strength for part in parts) <= paid.strength
    assert 2 * shares.each_set.noise.tail + 2 * shares.size.noise.tail <= paid.tail


def chances(padding):
    law = stats.laplace if padding.noise.mechanism is Mechanism.LAPLACE else stats.norm
    edges = np.arange(-padding.reach, 1) - 0.5
    below = law.cdf([-np.inf, *edges[1:]], scale=padding.noise.scale)
    left = np.diff(below)
    return np.concatenate([left, [1 - 2 * below[-1]], left[::-1]])


@pytest.mark.parametrize("mechanism", Mechanism)
@pytest.mark.parametrize("strength", [0.01, 0.3, 2.0, 8.0])
def test_padding_keeps_within_its_curve_and_tail(mechanism, strength):
    tail = 1e-4
    law = chances(Padding(Noise(mechanism, strength, tail)))
    here, there = np.append(law, 0), np.append(0, law)
    for epsilon in [0, strength / 2, strength, 3 * strength, 50]:
        if mechanism is Mechanism.LAPLACE:
            curve = max(0, 1 - np.exp((epsilon - strength) / 2))
        else:
            a = strength / 2 - epsilon / strength
            curve = stats.norm.cdf(a) - np.exp(epsilon) * stats.norm.cdf(a - strength)
        assert np.maximum(here - np.exp(epsilon) * there, 0).sum() <= tail + (1 - tail) * curve


@pytest.mark.parametrize("mechanism", Mechanism)
def test_dummies_follow_that_law(mechanism):
    padding = Padding(Noise(mechanism, 0.8, 1e-3))
    found = np.bincount([padding.dummies() for _ in range(3000)], minlength=2 * padding.reach + 1)
    assert np.abs(found.cumsum() / 3000 - chances(padding).cumsum()).max() < 0.06


def test_one_person_moves_the_sum_by_at_most_the_bound_even_if_ids_normalise_alike():
    weights, draw = Weights("x", 10.0, NOISY_BITS), random.Random(5)
    plan, names = SimpleNamespace(bounds=lambda _: (-8, 8)), ["ann", "Ann", " ann", "bo", "BO", ""]

    def total(table, theirs):
        rows = Rows(plan, tuple(who for who, _ in table), {"x": tuple(x for _, x in table)})
        ids = Ids.of(rows.people, ignore_case=True)
        by_id = dict(zip(ids.texts, weights.of(rows, ids).view(np.int64), strict=True))
        return sum(by_id.get(each, 0) for each in Ids.of(theirs, ignore_case=True).texts)

    moves = []
    for _ in range(150):
        values = [-1e9, -7, 3.3, 8, None, float("inf"), float("nan")]
        table = [(draw.choice(names), draw.choice(values)) for _ in range(draw.randrange(12))]
        theirs = draw.sample(names, 2)
        for name in names:
            without = total([row for row in table if row[0] != name], set(theirs) - {name})
            moves.append(abs(total(table, theirs) - without))
    assert max(moves) == weights.most_steps and weights.total(weights.most_steps) == 10
