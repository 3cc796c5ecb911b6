import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from epsiledger.errors import QueryRefused, TooLarge
from epsiledger.mechanisms.joint_noise import JointNoise, own_noise, sum_bits, summed_noise
from epsiledger.mechanisms.noise import Mechanism, Noise
from epsiledger.workflows.inputs.aggregates import JointAggregate
from epsiledger.workflows.inputs.statements import sql_of_each
from epsiledger.workflows.inputs.vectors import Lineup
from tests.support.peers import in_threads
from tests.workflows.mpc.worlds import COLUMNS, World

FEW = {
    "p": [(1, "a", 5, 0.1), (1, "b", -3, 0.2), (2, "z", 500, None)],
    "q": [(1, "a", 3, 19.99), (7, "b", None, 0.01)],
    "viewer": None,
}


def answer(world, sql, epsilon=None):
    """With the vectors added in the open."""
    price = epsilon and world.setting.price(epsilon, None)
    joint = JointAggregate(sql_of_each(sql, list(world.held)), world.setting, price)

    def protocol(peers):
        def add(vector):
            peers.broadcast(vector)
            received = (peers.receive(other, list[int]) for other in peers.others)
            total = list(map(sum, zip(vector, *received, strict=True)))
            assert max(map(abs, total)) < 2 ** (joint.bits - 1)
            return total

        joint.rehearse(peers.me, world.held.get(peers.me))
        return joint.answer(peers.me, world.held.get(peers.me), add)

    first, *others = in_threads(list(world.parties), protocol).values()
    assert all(other == first for other in others)
    return first


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return World(tmp_path_factory.mktemp("few"), FEW, max_rows=1)


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT COUNT(*), COUNT(n), SUM(n) FROM t", [[5, 4, 105]]),
        ("SELECT SUM(x), AVG(x) FROM t", [[20.3, 5.075]]),
        ("SELECT VAR_POP(n) FROM t WHERE kind = 'a'", [[1.0]]),
        ("SELECT kind, SUM(n) FROM t GROUP BY 1 ORDER BY 1", [["a", 8], ["b", -3], [None, 100]]),
        ("SELECT (SELECT COUNT(*) FROM t WHERE n < 0) + (SELECT SUM(n) FROM t)", [[106]]),
        ("SELECT AVG(n), COUNT(*) FROM t WHERE kind = 'a' AND n > 50", [[None, 0]]),
    ],
)
def test_an_exact_answer_clips_nobody_and_keeps_decimals(few, sql, rows):
    found = answer(few, sql)
    assert (found.rows, found.intervals) == (rows, None)
    assert not any("stand out" in note for note in found.notes)


def test_tables_may_differ_in_name_in_max_rows_and_in_how_they_store_numbers(tmp_path):
    rows = {"p": [(at, "a", 1, 2) for at in range(50)], "q": [(1, "a", 1, 0.5)] * 3}
    world = World(tmp_path, rows, tables={"p": {"name": "u", "max_rows": 1}})
    sql = {"p": "SELECT SUM(x) AS total FROM u", "q": "SELECT SUM(x) FROM t"}
    assert answer(world, sql).rows == [[101.5]]
    assert answer(world, sql, 1e5).rows == [[pytest.approx(101.5, abs=0.5)]]


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SELECT MAX(n) FROM t WHERE x > 1", "does not add up"),
        ("SELECT COUNT(DISTINCT kind) FROM t", "does not add up"),
        ("SELECT COUNT(DISTINCT id) FROM t", "once at each party"),
        ("SELECT note, COUNT(*) FROM t GROUP BY 1", "not public"),
        ("SELECT COUNT(*) FROM t WHERE n > (SELECT AVG(n) FROM t)", "another aggregate"),
        ("SELECT n FROM t", "one person"),
        ("SELECT 1", "no private rows"),
        ({"p": "SELECT COUNT(*) FROM t"}, "one statement for each"),
        *(
            ({"p": f"SELECT {p}", "q": f"SELECT {q}"}, cause)
            for p, q, cause in [
                ("COUNT(*) FROM t", "COUNT(*) FROM t GROUP BY kind", "their groups"),
                ("COUNT(*) FROM t", "SUM(n) FROM t", "their aggregates"),
                ("SUM(x) FROM t", "SUM(n) FROM t", "bounds"),
                ("AVG(x + 1) FROM t", "AVG(x + 2) FROM t", "how the answer follows"),
            ]
        ),
    ],
)
def test_what_does_not_add_up_is_refused(few, sql, cause):
    with pytest.raises(QueryRefused, match=cause):
        answer(few, sql, 1)


def test_people_are_counted_where_the_datasets_are_disjoint(tmp_path):
    world = World(tmp_path, {"p": FEW["p"], "q": FEW["q"][1:]}, disjoint=True)
    assert answer(world, "SELECT COUNT(DISTINCT id) FROM t").rows == [[3]]


@pytest.mark.parametrize("delta", [1e-6, 0])
def test_the_bound_is_chosen_jointly_and_a_heavy_person_is_clipped(tmp_path, delta):
    crowd = [(at, "a", 1, 1) for at in range(2000)]
    rows = {"p": crowd, "q": crowd, "r": [(1, "a", 1, 1)] * 900}
    found = answer(World(tmp_path, rows, delta=delta), "SELECT COUNT(*) FROM t", 2)
    assert any("chosen privately" in note for note in found.notes)
    assert abs(found.rows[0][0] - 4000) < 800  # at the ceiling, the noise would be thousands


@pytest.mark.parametrize("parties", [1, 2, 3, 10])
@pytest.mark.parametrize("mechanism", Mechanism)
def test_the_noise_that_any_one_party_does_not_know_is_worth_the_price(mechanism, parties):
    paid = Noise(mechanism, 0.7)
    for overlap in range(1, parties + 1):
        own = own_noise(paid, parties, overlap)
        by_composition = paid.total([own.strength] * overlap)
        by_the_others = overlap * own.strength / math.sqrt(parties - 1) if parties > 1 else math.inf
        is_gaussian = mechanism is Mechanism.GAUSSIAN
        cost = min(by_composition, by_the_others) if is_gaussian else by_composition
        assert 0.7 * (1 - 1e-9) < cost <= 0.7


@pytest.mark.parametrize("mechanism", Mechanism)
def test_each_party_draws_its_part_and_the_interval_holds_the_sum(mechanism):
    own, size = Noise(mechanism, 0.25), 3000
    strength = summed_noise(own, 3).strength
    noise = JointNoise(mechanism, strength, parties=3, secure_sum=lambda vector: vector)
    draws = [noise.add(np.full(size, 10.0)) - 10 for _ in range(3)]
    law = stats.norm if mechanism is Mechanism.GAUSSIAN else stats.laplace
    assert stats.kstest(np.concatenate(draws), law(scale=4).cdf).pvalue > 1e-6
    assert np.mean(np.abs(sum(draws)) <= noise.margin) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("strength", [1e-200, 1e-9, 1, 1e15])
def test_no_noised_total_outgrows_the_stated_width(strength):
    own, seen = Noise(Mechanism.LAPLACE, strength), []
    noise = JointNoise(
        own.mechanism,
        summed_noise(own, 5).strength,
        parties=5,
        secure_sum=lambda vector: seen.extend(vector) or vector,
    )
    noise.add([1e30, -1e30])
    assert 5 * max(map(abs, seen)) < 2 ** (sum_bits(own, 5) - 1)


def test_vectors_have_a_place_for_every_id(tmp_path):
    rows = {
        "p": [(2, "a", 500, 0.25), (4, "a", None, 1), (0, "a", 1, 1), (2001, "a", 1, 1)],
        "q": [],
    }
    world = World(tmp_path, rows, max_rows=1)
    lineup = Lineup(dict.fromkeys(rows, "SELECT n, x FROM t"), world.setting)
    vectors = lineup.read("p", world.held["p"], is_exact=False)
    assert np.flatnonzero(vectors.present).tolist() == [1]
    assert [each[:4].tolist() for each in vectors.values.values()] == [
        [0, 100, 0, 0],
        [0, 0.25, 0, 0],
    ]
    assert lineup.read("q", world.held["q"], is_exact=False).values["x"].tolist() == [0] * 2000
    cents = lineup.fixed_point("p", "x", 2**17, is_exact=True)
    assert (cents.unit, cents.high, cents.encode(vectors.values["x"])[1]) == (
        Fraction(1, 100),
        100_000,
        25,
    )
    assert not lineup.fixed_point("p", "n", 2**17, is_exact=True).is_rounded


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"max_rows": 2}, "several rows"),
        ({"disjoint": True}, "nobody to line up"),
        ({"id": {"type": "integer"}}, "no public range"),
        ({"id": {"type": "integer", "bounds": [5000, 6000]}}, "no id in common"),
    ],
)
def test_people_who_cannot_be_lined_up_are_refused(tmp_path, settings, cause):
    if "id" in settings:
        settings = {"tables": {"q": {"columns": COLUMNS | settings}}}
    world = World(tmp_path, {"p": [], "q": []}, **{"max_rows": 1} | settings)
    with pytest.raises(QueryRefused, match=cause):
        Lineup(dict.fromkeys("pq", "SELECT n FROM t"), world.setting)


def test_too_many_ids_are_refused(few):
    with pytest.raises(TooLarge):
        Lineup(dict.fromkeys("pq", "SELECT n FROM t"), few.setting, most_ids=100)
