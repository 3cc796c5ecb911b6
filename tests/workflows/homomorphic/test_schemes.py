import numpy as np
import pytest
from tenseal import sealapi as seal

from epsiledger.workflows.homomorphic.ckks import limits
from epsiledger.workflows.homomorphic.ckks.ring import saved
from epsiledger.workflows.homomorphic.ckks.scheme import Ckks
from epsiledger.workflows.homomorphic.paillier import scheme as paillier
from epsiledger.workflows.homomorphic.schemes import Roles
from epsiledger.workflows.parties.encoding import decode
from epsiledger.workflows.parties.peers import Garbage
from tests.support.peers import in_threads

SCHEMES = {"paillier": lambda roles: paillier.Paillier(roles, 2048), "ckks": Ckks}
both = pytest.mark.parametrize("name", SCHEMES)


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch):
    monkeypatch.setattr(paillier, "_BATCH", 64)


def play(name, **parts):
    def protocol(peers):
        return parts[peers.me](SCHEMES[name](Roles(peers, "holder", "computer", lambda *_: None)))

    return in_threads(list(parts), protocol)


def sizes(scheme):
    return [len(data) for _, data in scheme.roles.peers.sent]


@pytest.mark.parametrize(("name", "count"), [("paillier", 50), ("ckks", limits.DEGREE + 3)])
def test_a_combination_is_exact_up_to_its_ceiling(name, count):
    random, ceiling = np.random.default_rng(1), limits.LARGEST
    x, y, z = (random.integers(-(2**62), 2**62, count).astype(object) for _ in range(3))
    x[:2], y[:2], z[:2] = [2**68, -(2**68)], [0, 0], [0, 0]

    def holder(scheme):
        scheme.send_vector(x, ceiling)
        scheme.send_vector(z, ceiling)
        return scheme.open_combination(count, ceiling)

    terms = [("holder", -(2**31)), ("third", 1), ("holder", 0)]
    found = play(
        name,
        holder=holder,
        third=lambda scheme: scheme.send_vector(y, ceiling),
        computer=lambda scheme: scheme.return_combination(terms, z, ceiling),
    )
    assert found["holder"] == (-(2**31) * x + y + z).tolist()


def dot(name, x, y, then=sizes):
    def holder(scheme):
        scheme.send_factors(x)
        return scheme.open_dot(2**70), scheme

    def computer(scheme):
        scheme.return_dot(y, -7)
        return then(scheme)

    found = play(name, holder=holder, computer=computer)
    return *found["holder"], found["computer"]


@pytest.mark.parametrize(("name", "count"), [("paillier", 130), ("ckks", 2 * limits.DEGREE + 5)])
def test_a_dot_product_is_exact_and_its_messages_are_of_one_size(name, count):
    x, y = np.random.default_rng(2).integers(-(2**24), 2**24, (2, count)).tolist()
    result, holder, returned = dot(name, x, y)
    assert result == sum(map(int.__mul__, x, y)) - 7
    result, other_holder, other_returned = dot(name, [0] * count, [0] * count)
    assert (result, sizes(other_holder), other_returned) == (-7, sizes(holder), returned)


@both
@pytest.mark.parametrize(("count", "width"), [(1, 2), (150, 61), (70, 64)])
def test_the_shares_of_a_tally_differ_by_its_counts(name, count, width):
    places, shifts = np.random.default_rng(3).integers(0, width, (2, count))
    places[0], shifts[0], shifts[-1] = 0, width - 1, width - 1

    def holder(scheme):
        scheme.send_places([*places.tolist(), None], width)
        return scheme.open_tally(count + 1, width)

    found = play(name, holder=holder, computer=lambda s: s.return_tally([*shifts, 1], width))
    counts = np.bincount((places - shifts) % width, minlength=width)
    assert list(map(int.__sub__, found["holder"], found["computer"])) == counts.tolist()
    assert min(found["holder"]) > 2**15


def last_sent(scheme):
    return decode(scheme.roles.peers.sent[-1][1])


def test_a_paillier_result_is_not_the_product_that_the_key_holder_could_guess():
    _, holder, returned = dot("paillier", [5], [1], then=last_sent)
    assert (
        int.from_bytes(returned) % holder._key.n
        != int.from_bytes(last_sent(holder)) % holder._key.n
    )


def test_a_ckks_result_has_no_partial_sums_and_no_error_that_grows_with_the_weights(monkeypatch):
    def raw(ring, decryptor, returned):
        plaintext = seal.Plaintext()
        decryptor.decrypt(ring.load(seal.Ciphertext(), returned), plaintext)
        with monkeypatch.context() as patch:
            patch.setattr(limits, "RESULT_SCALE", 1)
            return np.array(ring.decode(plaintext, limits.DEGREE), np.float64)

    _, holder, returned = dot("ckks", [1, 0, 0], [4, 5, 6], then=last_sent)
    others = raw(holder._ring, holder._keys._decryptor, returned)[1:] / holder._ring.kept_modulus
    assert np.abs(others).min() > 2**-50 and others.std() == pytest.approx(12**-0.5, rel=0.05)

    zeros = [0] * limits.DEGREE
    for weight in 1, 2**45:

        def computer(scheme, weight=weight):
            scheme.return_combination([("holder", weight)], zeros, 1)
            return last_sent(scheme)

        found = play("ckks", holder=lambda s: s.send_vector(zeros, 1) or s, computer=computer)
        errors = raw(found["holder"]._ring, found["holder"]._keys._decryptor, found["computer"])
        assert errors.std() == pytest.approx((limits.DEGREE / 18) ** 0.5, rel=0.1)


@both
def test_a_value_past_its_ceiling_is_neither_sent_nor_believed(name):
    with pytest.raises(OverflowError):
        play(name, holder=lambda scheme: scheme.send_vector([11], 10), computer=sizes)
    with pytest.raises(Garbage, match="computer"):
        play(
            name,
            holder=lambda scheme: scheme.open_combination(1, 10),
            computer=lambda scheme: scheme.return_combination([], [11], 100),
        )


def test_ckks_refuses_a_ceiling_past_its_modulus():
    with pytest.raises(OverflowError):
        play("ckks", holder=lambda s: s.send_vector([1], 2 * limits.LARGEST), computer=sizes)


def _rescaled(scheme):
    ciphertext = scheme._encrypted([1])
    scheme._evaluator.rescale_to_next_inplace(ciphertext)
    return saved(ciphertext, limits.FRESH_BYTES)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda scheme: b"",
        lambda scheme: bytes(limits.FRESH_BYTES),
        lambda scheme: saved(scheme._encrypted([1]), 0)[:9999].ljust(limits.FRESH_BYTES, b"\1"),
        _rescaled,
    ],
)
def test_a_malformed_ckks_ciphertext_is_garbage(spoil):
    with pytest.raises(Garbage, match="holder"):
        play(
            "ckks",
            holder=lambda scheme: scheme.roles.peers.send("computer", spoil(scheme)),
            computer=lambda scheme: scheme.return_dot([1], 0),
        )
