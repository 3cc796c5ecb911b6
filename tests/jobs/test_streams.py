"""Sealed streams, over a relay that loses, repeats and alters frames."""

import queue
import random
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from epsiledger.workflows.frames import FRAME_BYTES, HEADER, WINDOW_BYTES, Frame
from epsiledger.workflows.parties.encoding import decode, encode
from epsiledger.workflows.parties.peers import Garbage, PeerGone
from epsiledger.workflows.parties.streams import Streams


def pair(digests="dd"):
    """With the frames that each has handed to the relay."""
    sent = {name: queue.SimpleQueue() for name in "ab"}
    a, b = (Streams(name, "ab", sent[name].put, 20) for name in "ab")
    a.open({"b": b.public_key}, digests[0])
    b.open({"a": a.public_key}, digests[1])
    return a, b, sent["a"], sent["b"]


def relayed(frame):
    return frame[:1] + bytes([1 - frame[1]]) + frame[2:]


@pytest.mark.parametrize("seed", range(5))
def test_messages_arrive_whole_once_and_in_order_through_breaks(seed):
    a, b, from_a, from_b = pair()
    chance, is_over = random.Random(seed), threading.Event()
    sizes = [0, FRAME_BYTES - 20, FRAME_BYTES, WINDOW_BYTES + 1, *range(1500)]
    messages = [chance.randbytes(size) for size in chance.sample(sizes, len(sizes))]

    def relay():
        while not is_over.wait(0.005):
            for frames, to in ((from_a, b), (from_b, a)):
                for frame in (frames.get() for _ in range(frames.qsize())):
                    for _ in range(chance.choices([0, 1, 2], [1, 100, 5])[0]):
                        to.deliver(relayed(frame))
            a.catch_up("b")
            b.catch_up("a")

    thread = threading.Thread(target=relay)
    thread.start()
    try:
        for message in messages:
            a.send("b", message)
        assert [b.receive("a", bytes) for _ in messages] == messages
        a.drain("b")
    finally:
        is_over.set()
        thread.join()
    with pytest.raises(PeerGone):
        b.receive("a", bytes, seconds=0.01)


def test_a_sender_stays_within_its_window():
    a, _, from_a, _ = pair()
    a.send("b", np.zeros(WINDOW_BYTES))
    assert from_a.qsize() == WINDOW_BYTES // FRAME_BYTES


@pytest.mark.parametrize("tampering", ["bit", "order", "end", "reflection", "job"])
def test_the_relay_cannot_alter_a_message_unnoticed(tampering):
    a, b, from_a, from_b = pair("de" if tampering == "job" else "dd")
    a.send("b", bytes(FRAME_BYTES))
    b.send("a", 1)
    first, second = (relayed(from_a.get()) for _ in range(2))
    b.deliver(
        {
            "bit": first[:-1] + bytes([first[-1] ^ 1]),
            "order": HEADER.pack(Frame.LAST_PART, 0, 0) + second[HEADER.size :],
            "end": bytes([Frame.LAST_PART]) + first[1:],
            "reflection": from_b.get(),
            "job": first,
        }[tampering]
    )
    with pytest.raises(Garbage, match="sealed"):
        b.receive("a", bytes)


MESSAGES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**300), 2**300) | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers(0, 99), inner),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None)
@given(
    MESSAGES,
    st.sampled_from(["u1", "u8", "i4", "f4", "?"]),
    st.lists(st.integers(0, 3), max_size=3),
)
def test_a_message_reads_back_as_it_was(message, dtype, shape):
    array = np.random.default_rng(0).integers(0, 2, shape).astype(dtype).T
    first, same, second = decode(b"".join(encode([np.asarray(array), message, np.arange(3)])))
    assert (same, first.dtype, first.tolist()) == (message, array.dtype, array.tolist())
    assert second.tolist() == [0, 1, 2]


def test_a_damaged_message_is_a_value_error_or_still_data():
    whole, chance = b"".join(encode({"a": np.ones((2, 2)), "b": [2**80, "x"]})), random.Random(0)
    refusals = 0
    for _ in range(5000):
        damaged = bytearray(whole)
        for _ in range(chance.randint(1, 3)):
            damaged[chance.randrange(len(whole))] = chance.randrange(256)
        try:
            decode(bytes(damaged))
        except ValueError:
            refusals += 1
    assert refusals > 1000
    for name in (b"|O8", b"|a8", b"f8,", b"=f8", b"int"):
        with pytest.raises(ValueError, match="unknown type"):
            decode(whole.replace(b"<f8", name))
