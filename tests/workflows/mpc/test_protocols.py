import numpy as np
import pytest
from scipy import stats

from epsiledger.workflows.mpc.comparison import less
from epsiledger.workflows.mpc.computation import Computation
from epsiledger.workflows.mpc.ranking import exceeds, share_floats
from epsiledger.workflows.mpc.rings import LARGEST
from epsiledger.workflows.mpc.sums import SecureSum
from epsiledger.workflows.parties.encoding import decode
from epsiledger.workflows.parties.peers import Garbage
from tests.support.peers import in_threads

EDGES = [0, 1, -1, 2**32, -(2**32), 2**32 - 1, LARGEST, -LARGEST]
holders = pytest.mark.parametrize("holders", ["pq", "pqrs"])


def computed(holders, program, x, y):
    """`x` is the first holder's, and `y` the last one's."""

    def protocol(peers):
        mpc = Computation(peers, "dealer")
        own = {holders[0]: x, holders[-1]: y}.get(peers.me)
        shares = mpc.secret(holders[0], x.shape, own), mpc.secret(holders[-1], y.shape, own)
        return mpc.reveal(program(mpc, *shares))

    results = in_threads([*holders, "dealer"], protocol)
    assert not results.pop("dealer").any()
    assert all(np.array_equal(each, results["p"]) for each in results.values())
    return results["p"]


def of_every_size(seed, count, bits):
    random = np.random.default_rng(seed)
    return random.integers(1 - 2**bits, 2**bits, count) >> random.integers(0, bits, count)


@holders
@pytest.mark.parametrize("count", [0, 1, 1001])
def test_products_are_exact(holders, count):
    x, y = of_every_size(1, count, 31), of_every_size(2, count, 31)
    assert np.array_equal(computed(holders, Computation.multiply, x, y), x * y)


@holders
def test_inner_products_are_exact(holders):
    x, y = of_every_size(3, 600, 25).reshape(3, -1), of_every_size(4, 400, 25).reshape(2, -1)
    assert np.array_equal(computed(holders, Computation.inner_products, x, y), x @ y.T)


@holders
def test_truncation_is_never_off_by_more_than_its_rounding(holders):
    x = np.concatenate([np.repeat(EDGES, 200), of_every_size(5, 20_000, 62)])
    bits = np.random.default_rng(6).integers(0, 63, len(x))
    found = computed(holders, lambda mpc, x, _: mpc.truncate(x, bits), x, x)
    assert ((found == x >> bits) | (found == -(-x >> bits))).all()


def test_truncation_has_no_bias():
    x = np.full(40_000, -5)
    found = computed("pq", lambda mpc, x, _: mpc.truncate(x, 2), x, x)
    assert found.mean() == pytest.approx(-1.25, abs=0.015)


def test_fixed_point_products_are_within_a_step():
    x, y = (np.random.default_rng(seed).integers(-(2**26), 2**26, 500) for seed in (7, 8))
    found = computed("pqr", lambda mpc, x, y: mpc.truncate(mpc.multiply(x, y), 16), x, y)
    assert np.abs(found - x * y / 2**16).max() < 1


@holders
def test_comparisons_are_exact(holders):
    some, others = of_every_size(9, 3001, 61), of_every_size(10, 3001, 62)
    x = np.concatenate([np.repeat(EDGES, len(EDGES)), *[some] * 4])
    y = np.concatenate([np.tile(EDGES, len(EDGES)), some, some + 1, some - 1, others])
    assert np.array_equal(computed(holders, less, x, y), x < y)


def test_floats_are_compared_to_their_last_bit():
    values = [-np.inf, -1e300, -1 - 2**-52, -1.0, -0.0, 0.0, 5e-324, 1.0, 1 + 2**-52, np.inf]

    def protocol(peers):
        mpc = Computation(peers, "dealer")
        shares = share_floats(mpc, 0.0 if mpc.is_dealer else values[int(peers.me)])
        return mpc.reveal(exceeds(mpc, shares, shares))

    found = in_threads([*map(str, range(len(values))), "dealer"], protocol)["0"]
    assert np.array_equal(found, np.greater.outer(values, values))


@pytest.mark.parametrize(("names", "bits"), [("pq", 8), ("pqr", 64), ("pqrst", 131)])
def test_sums_never_wrap_or_carry(names, bits):
    most = (2 ** (bits - 1) - 1) // len(names)
    vectors = {n: [most, -most, most, 0, -1, most // (at + 1)] for at, n in enumerate(names)}

    def protocol(peers):
        add = SecureSum(peers, bits)
        with pytest.raises(OverflowError):
            add([most + 1])
        return add(vectors[peers.me]), add([])

    wanted = list(map(sum, zip(*vectors.values(), strict=True))), []
    assert all(each == wanted for each in in_threads(list(names), protocol).values())


def test_what_is_sent_of_zeros_is_uniform_and_the_dealer_is_sent_nothing():
    def protocol(peers):
        mpc = Computation(peers, "dealer")
        x, y = (mpc.secret(owner, (4000,), np.zeros(4000, int)) for owner in "pq")
        mpc.reveal(less(mpc, mpc.truncate(mpc.multiply(x, y), 8), x))
        mpc.reveal(mpc.public(np.zeros(4000, np.uint64)))
        return peers.sent

    def summing(peers):
        add = SecureSum(peers, 64)
        return add([0] * 500), add([0] * 500), peers.sent

    sent = in_threads(["p", "q", "dealer"], protocol)
    messages = [*sent["p"], *sent["q"], *sent["dealer"], *in_threads(["p", "q"], summing)["q"][2]]
    assert all(to != "dealer" for to, _ in messages)
    arrays = [
        each.tobytes() for _, data in messages if isinstance(each := decode(data), np.ndarray)
    ]
    assert len(set(arrays)) == len(arrays) > 30  # no mask is used twice
    for data in (each for each in arrays if len(each) >= 2000):
        assert stats.chisquare(np.bincount(list(data), minlength=256)).pvalue > 1e-9


@pytest.mark.parametrize("garbage", [b"short", "k" * 32, np.zeros(4, np.uint64)])
def test_a_bad_key_names_its_sender(garbage):
    def protocol(peers):
        return peers.send("q", garbage) if peers.me == "p" else SecureSum(peers, 64)

    with pytest.raises(Garbage, match="party p"):
        in_threads(["p", "q"], protocol)


def test_a_share_of_the_wrong_size_names_its_sender():
    with pytest.raises(Garbage, match="party q"):
        in_threads(["p", "q"], lambda peers: SecureSum(peers, 64)([1] * (1 + (peers.me == "q"))))
