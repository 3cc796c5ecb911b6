import math
import os

import numpy as np
import pytest
from gmpy2 import invert, is_prime, lcm, mpz, powmod
from hypothesis import given, settings
from hypothesis import strategies as st

from epsiledger.workflows.homomorphic.paillier import cores, messages
from epsiledger.workflows.homomorphic.paillier.keys import SUBGROUP_BITS, PublicKey, SecretKey
from epsiledger.workflows.homomorphic.paillier.packing import Packing
from epsiledger.workflows.homomorphic.paillier.powers import FixedBase
from epsiledger.workflows.homomorphic.paillier.sums import Addends
from epsiledger.workflows.parties.peers import Garbage
from tests.support.peers import in_threads

quick = settings(max_examples=15, deadline=None, derandomize=True, database=None)
integers = st.integers(-(2**1000), 2**1000)


@pytest.fixture(scope="module")
def key():
    return SecretKey()


def textbook_decrypt(key, ciphertext):
    """Paillier 1999, with g = n + 1. It knows nothing of the subgroup."""
    n, order = key.public.n, lcm(*(half.prime - 1 for half in key._halves))
    return (powmod(ciphertext, order, n * n) - 1) // n * invert(order, n) % n


@pytest.mark.parametrize("bits", [2048, 3072])
def test_a_key_has_the_papers_form(bits):
    key = SecretKey(bits)
    public, (first, second) = key.public, key._halves
    p, q = first._order // 2, second._order // 2
    assert public.n == first.prime * second.prime and public.n.bit_length() == bits
    assert all(map(is_prime, (first.prime, second.prime, p, q)))
    assert (p * q).bit_length() == SUBGROUP_BITS[bits]
    assert math.gcd(first.prime - 1, second.prime - 1) == 2
    powers = [powmod(public.h, each, public.n) for each in (2 * p * q, p * q, 2 * p, 2 * q)]
    assert [each == 1 for each in powers] == [True, False, False, False]
    edges = [0, 1, -1, public.largest, -public.largest]
    assert key.decrypt(public.encrypt(edges)) == key.decrypt(key.encrypt(edges)) == edges


@quick
@given(integers, integers, integers)
def test_the_textbooks_identities_hold(key, a, b, factor):
    public = key.public
    [left], [right] = public.encrypt([a]), key.encrypt([b])
    for ciphertext, expected in [
        (public.add(left, right), a + b),
        (public.add(left, public.multiply(right, -1)), a - b),
        (public.add_plain(left, b), a + b),
        (public.multiply(right, factor), b * factor),
        (public.rerandomise([public.add(public.add(left, right), left)])[0], 2 * a + b),
    ]:
        assert key.decrypt([ciphertext]) == [expected]
        assert textbook_decrypt(key, ciphertext) == expected % public.n


@pytest.mark.parametrize("uses", [1, 100, 1000])
def test_a_table_gives_the_plain_power(key, uses):
    n, table = key.public.n, FixedBase(mpz(7) ** 1400, key.public.n, 61)
    table.expect(uses)
    for exponent in 0, 1, 2**60, 2**61 - 1, 0x123456789ABCDEF:
        expected = powmod(7, 1400 * exponent, n * n) * powmod(1 + n, -5, n * n) % (n * n)
        assert table.power(exponent, -5) == expected


def test_no_two_ciphertexts_are_alike_even_from_two_workers(key, monkeypatch):
    monkeypatch.setattr(cores, "usable_cores", lambda: 2)
    ciphertexts = key.encrypt([7] * 450)
    ciphertexts += key.public.encrypt([7] * 400) + key.public.rerandomise(ciphertexts[:1] * 400)
    assert len(set(ciphertexts)) == 1250
    assert key.decrypt(ciphertexts[::9]) == [7] * 139


def test_workers_keep_order_pass_errors_on_and_leave_nothing(monkeypatch):
    monkeypatch.setattr(cores, "usable_cores", lambda: 3)
    found = cores.across_cores(lambda chunk: [(x, os.getpid()) for x in chunk], range(50), 4)
    assert [x for x, _ in found] == list(range(50))
    workers = {worker for _, worker in found}
    assert len(workers) == 3
    for worker in workers:
        with pytest.raises(ChildProcessError):
            os.waitpid(worker, os.WNOHANG)
    with pytest.raises(ZeroDivisionError):
        cores.across_cores(lambda chunk: [1 / (x - 30) for x in chunk], range(50), 4)


def test_what_does_not_belong_to_the_key_is_refused(key):
    with pytest.raises(OverflowError):
        key.public.encrypt([key.public.largest + 1])
    with pytest.raises(TypeError):
        key.encrypt([0.5])
    with pytest.raises(ValueError, match="not a ciphertext"):
        key.decrypt([mpz(12345)])
    with pytest.raises(ValueError, match="2048 or 3072"):
        PublicKey(2**1023 + 1, 2)


@quick
@given(st.integers(1, 2**200), st.integers(1, 9), st.data())
def test_packed_values_add_slot_by_slot_up_to_their_bounds(key, largest, growth, data):
    packing = Packing(2048, largest, growth)
    value = st.sampled_from([-largest, largest]) | st.integers(-largest, largest)
    values = data.draw(st.lists(value, max_size=30)) + [largest] * packing.slots
    grown = [key.public.multiply(each, -growth) for each in key.encrypt(packing.pack(values))]
    assert packing.unpack(key.decrypt(grown), len(values)) == [-growth * x for x in values]


@pytest.mark.parametrize("slot_bits", [23, 89, 2047])  # they divide 2047, and leave no spare bit
def test_a_full_plaintext_does_not_wrap(key, slot_bits):
    packing = Packing(2048, 2 ** (slot_bits - 1) - 1)
    for sign in 1, -1:
        values = [sign * packing.largest] * packing.slots
        assert packing.unpack(key.decrypt(key.encrypt(packing.pack(values))), len(values)) == values


def test_a_slot_that_could_overflow_is_refused():
    for arguments in (2**2046,), (2**1000, 2**1046), (2**62, 1, 32):
        with pytest.raises(OverflowError):
            Packing(2048, *arguments)
    packing = Packing(2048, 100, slots=2)
    with pytest.raises(OverflowError):
        packing.pack([-101])
    for plain in 101, -101, 2**16, -(2**16):
        with pytest.raises(OverflowError):
            packing.unpack([plain], 2)


def test_ciphertexts_are_packed_by_shifting(key):
    packing, values = Packing(2048, 2**300), [2**300, -(2**300), 0, -1, 5, 6, 7, -8]
    packed = packing.pack_ciphertexts(key.public, key.encrypt(values))
    assert len(packed) == 2 and packing.unpack(key.decrypt(packed), 8) == values


@pytest.mark.parametrize(("count", "bin_count"), [(0, 3), (1, 1), (20, 7), (300, 3)])
def test_sums_by_bin_and_by_weight_equal_plain_ones(key, count, bin_count):
    random = np.random.default_rng(count)
    values = random.integers(-1000, 1000, count)
    addends = Addends(key.public, key.encrypt(values))
    for rows in None, random.permutation(count)[: count // 2]:
        chosen = values if rows is None else values[rows]
        bins = random.integers(0, bin_count, (len(chosen), 5))
        assert [key.decrypt(sums) for sums in addends.sums_by_bin(bins, bin_count, rows)] == [
            np.bincount(column, chosen, bin_count).tolist() for column in bins.T
        ]
        weights = random.integers([0, 0, -9, 1 - 2**62], [1, 2, 0, 2**62], (len(chosen), 4))
        expected = chosen.astype(object) @ weights.astype(object)
        assert key.decrypt(addends.weighted_sums(weights, rows)) == expected.tolist()


def test_sums_refuse_what_they_would_get_wrong(key):
    addends = Addends(key.public, key.encrypt([1, 2]))
    for bins in [[0], [-1]], [[0], [2]], [[0]]:
        with pytest.raises(ValueError):
            addends.sums_by_bin(bins, 2)
    with pytest.raises(TypeError):
        addends.weighted_sums([[0.5], [1]])
    with pytest.raises(OverflowError):
        addends.weighted_sums([[2**62], [-(2**62)]])


def test_messages_are_checked_on_receipt(key):
    public, packing = key.public, Packing(2048, 10)

    def received(message):
        def protocol(peers):
            if peers.me == "holder":
                messages.send_key(peers, public)
                return messages.receive_packed(peers, "other", key, packing, 2)
            return peers.send("holder", message(messages.receive_key(peers, "holder", 2048)))

        return in_threads(["holder", "other"], protocol)["holder"]

    good = messages.to_bytes(public, public.encrypt(packing.pack([3, -4])))
    assert received(lambda k: messages.to_bytes(k, k.encrypt(packing.pack([3, -4])))) == [3, -4]
    wrong = [mpz(0), public.n, public.square + 1, mpz(2), *public.encrypt([11])]
    for bad in [good[1:], good * 2, 7, *(messages.to_bytes(public, [each]) for each in wrong)]:
        with pytest.raises(Garbage, match="other"):
            received(lambda _, bad=bad: bad)
