import random
from types import SimpleNamespace

import numpy as np
import pytest

from epsiledger.workflows.parties.held import Rows
from epsiledger.workflows.parties.peers import Garbage
from epsiledger.workflows.psi.alignment import align, one_row_each
from epsiledger.workflows.psi.blocks import random_words
from epsiledger.workflows.psi.ids import Ids
from epsiledger.workflows.psi.members import members
from tests.support.peers import in_threads

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
by_method = pytest.mark.parametrize("method", ["kkrt", "ecdh"])


def aligned(people, sent=None, **settings):
    def protocol(peers):
        party = SimpleNamespace(peers=peers, progress=lambda *_: None)
        if sent is not None:
            sent[peers.me] = peers.sent
        return align(party, list(people), Rows(None, tuple(people[peers.me]), {}), **settings)

    return in_threads(list(people), protocol)


@by_method
@pytest.mark.parametrize(
    "sizes", [(0, 0), (0, 9), (9, 0), (1, 700), (700, 3), (200, 200), (250, 200, 300), (9, 0, 9)]
)
def test_every_holder_gets_the_shared_people_in_one_order(method, sizes):
    draw = random.Random(sum(sizes))
    pool = range(max(sizes) * 5 // 4)
    people = {f"p{number}": draw.sample(pool, size) for number, size in enumerate(sizes)}
    shared = set.intersection(*map(set, people.values()))
    people["p1"] = [f" {each}" for each in people["p1"] + people["p1"][:50]]
    found = aligned(people, method=method)
    assert sorted(map(int, found["p0"].ids)) == sorted(shared)
    for name, alignment in found.items():
        assert [str(int(people[name][row])) for row in alignment.rows] == found["p0"].ids


def test_a_large_set_can_crowd_the_bins_of_a_small_one():
    found = aligned({"a": range(20_000), "b": [-1, 5, 19_999]})
    assert sorted(found["a"].rows) == [5, 19_999]


def test_the_order_is_random():
    first = aligned({"a": range(2000), "b": range(2000)})["a"]
    assert abs(np.corrcoef(first.rows, np.arange(2000))[0, 1]) < 0.15


def kept(table):
    rows = Rows(None, tuple(who for who, _ in table), {"x": tuple(x for _, x in table)})
    return {table[row] for row in one_row_each(rows, Ids.of(rows.people, ignore_case=True))}


def test_each_of_a_persons_rows_is_as_likely_to_stand_for_them_in_any_order():
    table = [(who, x) for who in range(3000) for x in (0, 0, 0, 1, None)] + [(" ", 1)]
    chosen = dict(kept(table))
    assert chosen == dict(kept(table[::-1])) and len(chosen) == 3000
    shares = [list(chosen.values()).count(x) / 3000 for x in (0, 1, None)]
    assert shares == pytest.approx([0.6, 0.2, 0.2], abs=0.03)
    elsewhere = dict(kept([(who, x and x + 1) for who, x in table]))
    agreed = sum((chosen[who] == 0) == (elsewhere[who] == 0) for who in chosen) / 3000
    assert agreed == pytest.approx(0.6**2 + 0.4**2, abs=0.03)


def test_one_person_changes_at_most_one_row_even_if_ids_normalise_alike():
    draw, names = random.Random(3), ["ann", "Ann", " ann", "bo", "BO", "cy", ""]
    for _ in range(200):
        table = [(draw.choice(names), draw.randrange(9)) for _ in range(draw.randrange(8))]
        for name in names:
            assert len(kept(table) ^ kept([row for row in table if row[0] != name])) <= 1


@by_method
def test_the_last_of_three_cannot_tell_the_first_twos_overlap_from_sizes(method):
    def sizes_seen(second):
        sent = {}
        aligned({"a": range(60), "b": second, "c": range(10)}, sent, method=method)
        return [len(data) for messages in sent.values() for _, data in messages]

    assert sizes_seen(range(50)) == sizes_seen([*range(10), *range(100, 140)])


@by_method
@pytest.mark.parametrize("at", range(3))
def test_a_spoiled_message_is_called_garbage(method, at):
    def protocol(peers):
        if peers.me == "a":
            numbers, broadcast = iter(range(99)), peers.broadcast
            peers.broadcast = lambda message, to: broadcast(
                message if next(numbers) != at else np.zeros(3), to
            )
        members(peers, "ab", random_words(5 + (peers.me == "a"), 2), method, lambda *_: None)

    with pytest.raises(Garbage, match="The party a sent"):
        in_threads("ab", protocol)


@by_method
def test_progress_reaches_its_end(method):
    def protocol(peers):
        shown = []
        members(peers, "ab", random_words(5, 2), method, lambda *step: shown.append(step))
        return shown[-1]

    assert all(done == total > 0 for _, done, total in in_threads("ab", protocol).values())
