"""Keys, and what each can do.

n = PQ, where a secret prime p divides P − 1 and q divides Q − 1. The public h has order 2pq, and m
is encrypted as (1 + n)^m·(h^n)^r mod n². So both r and the exponents that decrypt are short.
"""

import secrets
from collections.abc import Iterable, Sequence
from functools import cached_property
from operator import index
from typing import Literal, SupportsIndex, TypeAlias

from gmpy2 import gcd, invert, is_prime, mpz, next_prime, powmod, primorial

from epsiledger.workflows.homomorphic.paillier.cores import across_cores
from epsiledger.workflows.homomorphic.paillier.powers import FixedBase, joined

Ciphertext: TypeAlias = mpz
KeyBits = Literal[2048, 3072]

# The best attack on the subgroup takes √p steps, which these make as hard as factoring n.
SUBGROUP_BITS = {2048: 448, 3072: 512}
# With an exponent this much longer than h's order, a power is within 2⁻⁶⁴ of uniform.
_HIDING_BITS = 64
_ENCRYPTIONS_A_CHUNK, _DECRYPTIONS_A_CHUNK = 100, 32

ZERO = Ciphertext(1)  # the empty sum, which hides nothing


class PublicKey:
    def __init__(self, n: int | mpz, h: int | mpz) -> None:
        self.n, self.h, self.bits = mpz(n), mpz(h), n.bit_length()
        if self.bits not in SUBGROUP_BITS or n % 2 == 0 or not 1 < h < n - 1 or gcd(h, n) != 1:
            raise ValueError("not a key of 2048 or 3072 bits")
        self.square = self.n * self.n
        self.largest = int(n // 2)  # of a plaintext's magnitude
        self.ciphertext_bytes = self.bits // 4

    @cached_property
    def _masks(self) -> FixedBase:
        base = powmod(self.h, self.n, self.square)
        return FixedBase(base, self.n, SUBGROUP_BITS[self.bits] + _HIDING_BITS)

    def expect(self, encryptions: int) -> None:
        """Build the table for that many now, and not step by step as they come."""
        self._masks.expect(encryptions)

    def encrypt(self, values: Iterable[SupportsIndex]) -> list[Ciphertext]:
        plains, bits = self.plaintexts(values), SUBGROUP_BITS[self.bits]
        self.expect(len(plains))

        def work(chunk: Sequence[int]) -> list[Ciphertext]:
            return [self._masks.power(secrets.randbits(bits), plain) for plain in chunk]

        return across_cores(work, plains, _ENCRYPTIONS_A_CHUNK)

    def rerandomise(self, ciphertexts: Sequence[Ciphertext]) -> list[Ciphertext]:
        """They then show their plaintexts and nothing else, even to the key holder."""
        bits = SUBGROUP_BITS[self.bits] + _HIDING_BITS
        self.expect(len(ciphertexts))

        def work(chunk: Sequence[Ciphertext]) -> list[Ciphertext]:
            return [self.add(each, self._masks.power(secrets.randbits(bits), 0)) for each in chunk]

        return across_cores(work, ciphertexts, _ENCRYPTIONS_A_CHUNK)

    def plaintexts(self, values: Iterable[SupportsIndex]) -> list[int]:
        plains = [index(value) for value in values]
        if any(abs(plain) > self.largest for plain in plains):
            raise OverflowError("a value is too large for the key")
        return plains

    def add(self, left: Ciphertext, right: Ciphertext) -> Ciphertext:
        return left * right % self.square

    def add_plain(self, ciphertext: Ciphertext, value: SupportsIndex) -> Ciphertext:
        return joined(ciphertext, index(value), self.n, self.square)

    def multiply(self, ciphertext: Ciphertext, factor: SupportsIndex) -> Ciphertext:
        return powmod(ciphertext, index(factor), self.square)


class _Half:
    """The key, modulo the square of one of its primes."""

    def __init__(self, prime: mpz, order: mpz, public: PublicKey) -> None:
        self.prime, self.square = prime, prime * prime
        self._order, self._cofactor = int(2 * order), public.n // prime
        self._unscale = invert(self._order * self._cofactor, prime)
        self._base = powmod(public.h, public.n, self.square)
        self.masks = FixedBase(self._base, prime, self._order.bit_length())

    def encrypt(self, plain: int, exponent: int) -> mpz:
        return self.masks.power(exponent % self._order, plain * self._cofactor)

    def decrypt(self, ciphertexts: Sequence[Ciphertext]) -> list[mpz]:
        # GMP's time varies a little with the base. A secret encryption of zero, squared for each
        # use (Kocher 1996), makes the base one that the sender does not know.
        self.masks.expect(1)
        blind, found = self.masks.power(secrets.randbelow(self._order), 0), []
        for each in ciphertexts:
            blind = blind * blind % self.square
            power = powmod(each % self.square * blind, self._order, self.square)
            log, rest = divmod(power, self.prime)
            if rest != 1:
                raise ValueError("not a ciphertext under this key")
            found.append(log * self._unscale % self.prime)
        return found


class SecretKey:
    """A new key. It has no form in which to be stored or sent: each job makes its own."""

    def __init__(self, bits: KeyBits = 2048) -> None:
        order_bits = SUBGROUP_BITS[bits] // 2
        p, q = (next_prime(_with_top_bits(order_bits)) for _ in range(2))
        first = _prime_above(p, bits // 2, mpz(2))
        second = _prime_above(q, bits // 2, first - 1)
        n = first * second
        h = n - powmod(secrets.randbelow(int(n)), (first - 1) * (second - 1) // (2 * p * q), n)
        self.public = PublicKey(n, h)
        self._halves = _Half(first, p, self.public), _Half(second, q, self.public)
        self._lift, self._square_lift = invert(first, second), invert(first**2, second**2)

    def expect(self, encryptions: int) -> None:
        for half in self._halves:
            half.masks.expect(encryptions)

    def encrypt(self, values: Iterable[SupportsIndex]) -> list[Ciphertext]:
        """What the public key gives, in less than half the time."""
        plains, bits = self.public.plaintexts(values), SUBGROUP_BITS[self.public.bits]
        first, second = self._halves
        self.expect(len(plains))

        def one(plain: int) -> Ciphertext:
            exponent = secrets.randbits(bits)
            low, high = first.encrypt(plain, exponent), second.encrypt(plain, exponent)
            return low + (high - low) * self._square_lift % second.square * first.square

        return across_cores(
            lambda chunk: [one(plain) for plain in chunk], plains, _ENCRYPTIONS_A_CHUNK
        )

    def decrypt(self, ciphertexts: Sequence[Ciphertext]) -> list[int]:
        """Raises ValueError for what was not made with this key."""
        (first, second), n, largest = self._halves, self.public.n, self.public.largest

        def work(chunk: Sequence[Ciphertext]) -> list[int]:
            plains = (
                low + (high - low) * self._lift % second.prime * first.prime
                for low, high in zip(first.decrypt(chunk), second.decrypt(chunk), strict=True)
            )
            return [int((plain + largest) % n - largest) for plain in plains]

        return across_cores(work, ciphertexts, _DECRYPTIONS_A_CHUNK)


def _with_top_bits(bits: int) -> int:
    """The top two are set, so that a product of two such has all its bits."""
    return secrets.randbits(bits - 2) | 3 << (bits - 2)


def _prime_above(order: mpz, bits: int, other: mpz) -> mpz:
    """A prime 2·order·k + 1, with k odd and prime to `other`."""
    small_primes = primorial(2**13)
    while True:
        k = _with_top_bits(bits) // (2 * order) | 1
        candidate = 2 * order * k + 1
        if gcd(candidate, small_primes) == 1 == gcd(k, other) and is_prime(candidate):
            return candidate
