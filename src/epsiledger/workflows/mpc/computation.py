"""Arithmetic on additive shares (Beaver 1991).

A value is an array with a share at each holder. Shares add, subtract and scale by public integers
as plain arrays do. The dealer runs the same program on placeholders, and sees zeros where others
open a value, so no step may depend on what was opened.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from epsiledger.workflows.mpc.dealing import Dealer, Dealt
from epsiledger.workflows.mpc.masks import ZeroShares
from epsiledger.workflows.mpc.rings import LARGEST, NUMBERS, Ring, Shape, Words, as_words
from epsiledger.workflows.parties.peers import Peers

_OFFSET = np.uint64(LARGEST + 1)


class Computation:
    def __init__(self, peers: Peers, dealer: str) -> None:
        self._peers, self.is_dealer = peers, peers.me == dealer
        self.holders = [name for name in peers.names if name != dealer]
        self._others = [name for name in self.holders if name != peers.me]
        self.deals = (
            Dealer(peers, self.holders) if self.is_dealer else Dealt(peers, self.holders, dealer)
        )
        self._zeros = ZeroShares(peers, self.holders)

    def secret(self, owner: str, shape: Shape, integers: ArrayLike | None) -> Words:
        """Shares of the owner's integers. What the other parties pass is ignored."""
        shares = self._zeros.draw(shape)
        if owner == self._peers.me:
            assert integers is not None
            shares += as_words(integers)
        return shares

    def public(self, words: Words) -> Words:
        """Shares of words that every holder knows, in either ring."""
        return words if self._peers.me == self.holders[0] else np.zeros_like(words)

    def reveal(self, shares: Words) -> NDArray[np.int64]:
        """To every holder. The shares are masked anew, so that they show nothing but their sum."""
        return self.opened(shares + self._zeros.draw(shares.shape)).view(np.int64)

    def opened(self, shares: Words, ring: Ring = NUMBERS) -> Words:
        """For values that a dealt random number hides."""
        if self.is_dealer:
            return np.zeros_like(shares)
        self._peers.broadcast(shares, self._others)
        for other in self._others:
            shares = ring.add(shares, self._peers.receive_array(other, ring.word, shares.shape))
        return shares

    def multiply(self, x: Words, y: Words, ring: Ring = NUMBERS) -> Words:
        """Place by place. The caller's bounds must keep the products within the ring."""
        return self._bilinear(x, y, ring, ring.multiply, np.broadcast_shapes(x.shape, y.shape))

    def inner_products(self, x: Words, y: Words) -> Words:
        """Of each row of `x` with each row of `y`. The dealer sends just one word for each."""
        return self._bilinear(x, y, NUMBERS, np.inner, (len(x), len(y)))

    def truncate(self, x: Words, bits: ArrayLike) -> Words:
        """x / 2^bits, rounded up or down at random without bias, for any x within LARGEST.

        Shifting each share instead is wildly wrong whenever the shares wrap around the ring. Here
        the offset clears the top bit of x, so x + r has wrapped just if r has its top bit and the
        sum has not. Given the opened sum, the result is a staircase in x with steps 2^bits apart.
        """
        shift = np.asarray(bits, np.uint64)
        r = self.deals.random(NUMBERS, x.shape)
        r_high = self.deals.derived(NUMBERS, x.shape, lambda: r >> shift)
        r_top = self.deals.derived(NUMBERS, x.shape, lambda: r >> 63)
        masked = self.opened(x + r) + _OFFSET
        wrap = (r_top * (~masked >> 63)) << (63 - shift) << 1
        shifted: Words = self.public((masked >> shift) - (_OFFSET >> shift)) - r_high + wrap
        return shifted

    def _bilinear(
        self, x: Words, y: Words, ring: Ring, times: Callable[[Words, Words], Words], shape: Shape
    ) -> Words:
        a, b = self.deals.random(ring, x.shape), self.deals.random(ring, y.shape)
        product = self.deals.derived(ring, shape, lambda: times(a, b))
        if self.is_dealer:
            return product
        hidden = np.concatenate([ring.subtract(x, a).ravel(), ring.subtract(y, b).ravel()])
        both = self.opened(hidden, ring)
        d, e = both[: x.size].reshape(x.shape), both[x.size :].reshape(y.shape)
        crossed = ring.add(times(d, ring.add(b, self.public(e))), times(a, e))
        shares: Words = ring.add(product, crossed)
        return shares
