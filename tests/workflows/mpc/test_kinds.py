import math

import numpy as np
import pytest

from epsiledger.errors import JobFailed, QueryRefused
from epsiledger.mechanisms.joint_noise import RingNoise
from epsiledger.mechanisms.noise import Mechanism, Noise
from epsiledger.workflows.inputs.aggregates import JointAggregate
from epsiledger.workflows.kinds import aggregate, covariance, inner_product, larger
from epsiledger.workflows.mpc import products
from epsiledger.workflows.mpc.computation import Computation
from tests.support.peers import in_threads
from tests.workflows.mpc.worlds import COLUMNS, World

N, X = "SELECT n FROM t", "SELECT x FROM t"


def rows_of(seed, ids):
    """`n` and `x` both rise with the id's last two digits."""
    random = np.random.default_rng(seed)
    return [
        (at, "ab"[at % 2], at % 100 - int(random.integers(10)), at % 100 * 9 + cents / 100)
        for at, cents in zip(ids, random.integers(0, 9999, len(ids)), strict=True)
    ]


ROWS = {"p": rows_of(1, range(1, 1800)), "q": rows_of(2, range(200, 2001)), "dealer": None}
BOTH = np.array([(*p[2:], *q[2:]) for p, q in zip(ROWS["p"][199:], ROWS["q"], strict=False)])


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return World(tmp_path_factory.mktemp("pair"), ROWS, max_rows=1)


@pytest.fixture
def draws(monkeypatch):
    """Every draw that a job makes, as it is made."""
    made, add = [], Noise.add
    monkeypatch.setattr(Noise, "add", lambda self, values: made.append(self) or add(self, values))
    return made


@pytest.mark.parametrize("kind", [inner_product.Job, covariance.Job])
def test_an_id_outside_its_bounds_stops_an_exact_job_and_only_that(tmp_path, kind):
    rows = {"p": rows_of(1, [1, 2, 2001]), "q": rows_of(2, [1, 2]), "dealer": None}
    world = World(tmp_path, rows, max_rows=1)
    with pytest.raises(JobFailed, match="p has ids outside 1 to 2,000"):
        world.run(kind, sql=N, exact=True)
    assert world.run(kind, sql=f"{N} WHERE id <= 2000", exact=True).result is not None
    assert "from 1 to 2,000" in world.run(kind, sql=N, epsilon=1).notes[0]


def test_an_exact_histogram_is_a_table_with_bars(tmp_path):
    world = World(tmp_path, {"p": ROWS["p"][:3], "q": ROWS["q"][:2], "r": []})
    sql = "SELECT kind, COUNT(*) FROM t GROUP BY 1 ORDER BY 1"
    outcome = world.run(aggregate.Job, sql=sql, exact=True)
    assert outcome.result["rows"] == outcome.tables[0].rows == [["a", 2], ["b", 3], [None, 0]]
    assert outcome.plots[0].series == {"count": [2, 3, 0]}


@pytest.mark.parametrize(("delta", "disjoint"), [(1e-6, True), (0, False)])
def test_the_intervals_of_a_histogram_cover(tmp_path, delta, disjoint):
    rows = {"p": ROWS["p"], "q": ROWS["q"], "r": ROWS["q"]}
    world = World(tmp_path, rows, max_rows=1, delta=delta, disjoint=disjoint)
    sql = "SELECT kind, CAST(x AS INTEGER), COUNT(*) FROM t GROUP BY 1, 2"
    exact = world.run(aggregate.Job, sql=sql + " ORDER BY 1, 2", exact=True).result["rows"]
    noisy = world.run(aggregate.Job, sql=sql + " ORDER BY 1, 2", epsilon=10 if delta else 4).result
    busy = [(row[2], ends[2]) for row, ends in zip(exact, noisy["intervals"], strict=True)]
    covered = [low <= true <= high for true, (low, high) in busy if true]
    assert len(covered) > 1000 and 0.92 < np.mean(covered) < 1


@pytest.mark.parametrize("delta", [1e-6, 0])
@pytest.mark.parametrize("disjoint", [False, True])
def test_all_the_draws_of_an_aggregate_come_to_its_price(tmp_path, draws, delta, disjoint):
    world = World(tmp_path, dict.fromkeys("pqr", ROWS["p"][:50]), delta=delta, disjoint=disjoint)
    world.run(aggregate.Job, sql="SELECT kind, AVG(x), SUM(n) FROM t GROUP BY 1", epsilon=1)
    paid = world.setting.price(1, None).noise
    if paid.mechanism is Mechanism.LAPLACE:
        used = sum(each.strength for each in draws) / (3 if disjoint else 1)
    else:  # disjoint: one party's sensitivity, under the noise of two
        used = math.hypot(*(each.strength for each in draws)) / math.sqrt(3 * 2 if disjoint else 1)
    assert 0.999 * paid.strength < used <= paid.strength


def test_the_noise_left_for_a_party_that_knows_its_own_is_the_price_s(tmp_path):
    world = World(tmp_path, dict.fromkeys("pqrs", ()), max_rows=1, disjoint=True)
    price = world.setting.price(0.5, None)
    sql = dict.fromkeys("pqrs", "SELECT CAST(x AS INTEGER), COUNT(*) FROM t GROUP BY 1")
    joint, sent = JointAggregate(sql, world.setting, price), []
    for party in "qrs":
        joint.answer(party, world.held[party], lambda vector: sent.append(vector) or vector)
    step = 2.0 ** (math.floor(math.log2(price.noise.scale / math.sqrt(3))) - 16)
    assert np.std(np.sum(sent, axis=0) * step) == pytest.approx(price.noise.deviation, rel=0.12)
    assert "no two parties may collude" in joint.assumptions[0]


def test_an_exact_inner_product_keeps_its_decimals(pair):
    cents = int(BOTH[:, 0].astype(int) @ np.rint(BOTH[:, 3] * 100).astype(int))
    assert pair.run(inner_product.Job, sql={"p": N, "q": X}, exact=True).result == cents / 100


def test_three_parties_count_who_meets_a_condition_at_each(tmp_path, monkeypatch):
    monkeypatch.setattr(products, "_IDS_AT_ONCE", 700)
    world = World(tmp_path, ROWS | {"r": rows_of(3, range(1, 2001, 3))}, max_rows=1)
    sql = {"p": "SELECT kind = 'a' FROM t", "q": "SELECT 1 FROM t", "r": "SELECT n < 200 FROM t"}
    wanted = sum(at % 6 == 4 for at in range(200, 1800))
    assert world.run(inner_product.Job, sql=sql, exact=True).result == wanted
    assert abs(world.run(inner_product.Job, sql=sql, epsilon=2).result - wanted) < 40


def with_bounds(tmp_path, rows, column, kind, bounds, **settings):
    table = {"columns": COLUMNS | {column: {"type": kind, "bounds": bounds}}}
    return World(tmp_path, rows, max_rows=1, tables=dict.fromkeys(rows, table), **settings)


def test_like_values_do_not_all_round_one_way_and_the_interval_covers_the_rest(tmp_path):
    """Four parties leave one of them room for only three decimals."""
    rows = {party: [(at, "a", 0, 0.9994) for at in range(1, 2001)] for party in "pqrs"}
    world = with_bounds(tmp_path, rows | {"dealer": None}, "x", "real", [0, 1], delta=0)
    outcome = world.run(inner_product.Job, sql=X, epsilon=1e6)
    low, high = outcome.accuracy.interval
    assert abs(outcome.result - 2000 * 0.9994**4) < 1.6 * (high - low) < 0.2
    assert high - low > 0.08 and sum("is rounded" in each for each in outcome.notes) == 4


def test_the_interval_of_a_covariance_covers_its_rounding(tmp_path):
    rows = {"p": [(at, "a", 0, 0.5 + at % 2 * 4e-8) for at in range(1, 2001)]}
    rows |= {"q": [(at, "a", 0, at % 2) for at in range(1, 2001)], "dealer": None}
    world = with_bounds(tmp_path, rows, "x", "real", [0, 1], delta=0)
    low, high = world.run(covariance.Job, sql=X, epsilon=1e6).accuracy.interval
    assert low < 1e-8 < high < 1e-6


@pytest.mark.parametrize("function", ["SUM", "AVG"])
@pytest.mark.parametrize("bounds", [[-(10**15), 10**15], [1, 10**15]])
def test_an_exact_job_does_not_round_whole_numbers(tmp_path, function, bounds):
    rows, sql = {"p": [(1, "a", 5, 0)], "q": [(1, "a", 3, 0)]}, f"SELECT {function}(n) FROM t"
    for kind, dealer in (aggregate.Job, {}), (larger.Job, {"dealer": None}):
        world = with_bounds(tmp_path, rows | dealer, "n", "integer", bounds)
        assert world.spec(kind, sql=sql, epsilon=1).terms(world.setting).price
        with pytest.raises(QueryRefused, match="rounded to a multiple of 100"):
            world.spec(kind, sql=sql, exact=True).terms(world.setting)


@pytest.mark.parametrize(
    ("kind", "sql"),
    [
        (aggregate.Job, "SELECT SUM(x) FROM t"),
        (larger.Job, "SELECT SUM(x) FROM t"),
        (inner_product.Job, X),
        (covariance.Job, X),
    ],
)
def test_an_answer_from_rounded_values_is_not_called_exact(tmp_path, kind, sql):
    rows = {"p": [(1, "a", 0, 5)], "q": [(1, "a", 0, 3)]}
    rows |= {} if kind is aggregate.Job else {"dealer": None}
    outcome = with_bounds(tmp_path, rows, "x", "real", [0, 1e30]).run(kind, sql=sql, exact=True)
    assert "rounded" in outcome.accuracy.summary
    assert any("e+" in note and " 1e+30" not in note for note in outcome.notes)


def test_exact_covariances_are_those_of_the_people_at_both(pair):
    found = pair.run(covariance.Job, sql="SELECT n, x FROM t", exact=True).result
    assert [row[:2] for row in found["rows"]] == [["n", "n"], ["n", "x"], ["x", "n"], ["x", "x"]]
    wanted = np.cov(BOTH.T)[:2, 2:].ravel()
    assert [row[2] for row in found["rows"]] == pytest.approx(wanted, rel=1e-12)


@pytest.mark.parametrize(
    ("kind", "wanted", "most_error"),
    [
        (inner_product.Job, BOTH[:, 0] @ BOTH[:, 3], 0.05),
        (covariance.Job, np.cov(BOTH.T)[0, 3], 0.1),
    ],
)
def test_intervals_of_products_cover_and_are_narrow(pair, kind, wanted, most_error):
    outcomes = [pair.run(kind, sql={"p": N, "q": X}, epsilon=2) for _ in range(25)]
    ends = np.array([each.accuracy.interval for each in outcomes])
    assert ((ends[:, 0] <= wanted) & (wanted <= ends[:, 1])).sum() >= 18
    assert np.median(ends[:, 1] - ends[:, 0]) / 2 < most_error * wanted
    assert len({each.result for each in outcomes}) > 20


@pytest.mark.parametrize("mechanism", Mechanism)
@pytest.mark.parametrize("sensitivity", [3, 2**45 + 1])
def test_each_holder_adds_all_the_noise_that_a_product_needs(mechanism, sensitivity):
    paid, count = Noise(mechanism, 0.1), 1500
    noise = RingNoise.for_total(sensitivity, paid, 2)

    def protocol(peers):
        mpc = Computation(peers, "dealer")
        return products.release(mpc, mpc.secret("p", (count,), [7] * count), [noise] * count)

    found = in_threads(["p", "q", "dealer"], protocol)["q"]
    errors = np.array(found.values) - 7
    assert errors.std() == pytest.approx(math.sqrt(2) * sensitivity * paid.deviation, rel=0.12)
    assert np.mean(np.abs(errors) <= noise.margin) == pytest.approx(0.95, abs=0.03)
    assert noise.own.scale <= 2**29


@pytest.mark.parametrize("price", [{"exact": True}, {"epsilon": 0.01}])
def test_no_covariance_is_given_of_too_few_people(pair, price):
    outcome = pair.run(covariance.Job, sql=f"{X} WHERE id = 500", **price)
    assert outcome.result is None and "Too few" in outcome.notes[-1]


@pytest.mark.parametrize("kind", [inner_product.Job, covariance.Job, larger.Job])
def test_the_sizes_of_messages_do_not_depend_on_rows(pair, tmp_path, kind):
    def sizes(world):
        sql = "SELECT AVG(x) FROM t" if kind is larger.Job else X
        played = world.play(world.spec(kind, sql=sql, epsilon=1))
        return [[(to, len(data)) for to, data in peers.sent] for _, peers in played.values()]

    assert sizes(pair) == sizes(World(tmp_path, ROWS | {"p": []}, max_rows=1))


def test_the_largest_values_at_every_id_do_not_wrap(tmp_path):
    wide = {"columns": COLUMNS | {"n": {"type": "integer", "bounds": [-(2**25), 0]}}}
    rows = [(at, "a", -(2**40), 0) for at in range(1, 2001)]
    tables = {"p": wide, "q": wide}
    world = World(tmp_path, {"p": rows, "q": rows, "dealer": None}, max_rows=1, tables=tables)
    assert world.run(inner_product.Job, sql=N, exact=True).result == 2000 * 2**50
    with pytest.raises(QueryRefused, match="would be rounded"):
        world.run(inner_product.Job, sql="SELECT 2 * n FROM t", exact=True)
    found = world.run(inner_product.Job, sql="SELECT 2 * n FROM t", epsilon=5)
    assert found.result == pytest.approx(2000 * 2**52, rel=0.01)


@pytest.mark.parametrize(
    ("values", "result", "tie"),
    [
        ((5, 3, 4), "p", None),
        ((-2, -1, None), "q", None),
        ((5, 3, 5), None, "It is a tie between p and r."),
    ],
)
def test_the_exact_largest_and_ties(tmp_path, values, result, tie):
    rows = {party: [(1, "a", n, 0)] for party, n in zip("pqr", values, strict=True)}
    world = World(tmp_path, rows | {"dealer": None})
    outcome = world.run(larger.Job, sql="SELECT AVG(n) FROM t", exact=True)
    assert (outcome.result, outcome.notes[1:]) == (result, (tie,) if tie else ())


def test_equal_means_tie_though_floats_divide_them_differently(tmp_path):
    rows = {"p": [(at, "a", 0, 0.1) for at in (1, 2, 3)], "q": [(1, "a", 0, 0.1)], "dealer": None}
    assert (
        World(tmp_path, rows).run(larger.Job, sql="SELECT AVG(x) FROM t", exact=True).result is None
    )


def test_a_private_comparison_pays_for_both_numbers_and_says_if_it_is_clear(pair, draws):
    count = "SELECT COUNT(*) FROM t"
    far = pair.run(larger.Job, sql={"p": f"{count} WHERE kind = 'a'", "q": count}, epsilon=1)
    assert (far.result, far.accuracy.figures) == ("q", {"is_clear": 1})
    paid = pair.setting.price(1, None).noise.strength
    assert 0.999 * paid < math.hypot(*(each.strength for each in draws)) <= paid
    close = [pair.run(larger.Job, sql=count, epsilon=0.05) for _ in range(25)]
    assert {"p", "q"} <= {each.result for each in close}
    assert sum(each.accuracy.figures["is_clear"] for each in close) <= 4


@pytest.mark.parametrize(
    ("kind", "sql"),
    [(inner_product.Job, N), (covariance.Job, N), (larger.Job, "SELECT SUM(n) FROM t")],
)
def test_only_an_exact_job_is_a_disclosure(pair, kind, sql):
    private, exact = (pair.spec(kind, sql=sql, exact=e).terms(pair.setting) for e in (False, True))
    assert private.price and not private.disclosures
    assert exact.disclosures and not exact.price
    assert set(private.learns) == set(ROWS)


@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        (aggregate.Job, {"sql": "SELECT COUNT(*) FROM t"}, "needs no dealer"),
        (inner_product.Job, {"sql": "SELECT id, n FROM t"}, "just one column"),
        (inner_product.Job, {"sql": "SELECT note FROM t"}, "not a number with bounds"),
        (inner_product.Job, {"sql": N, "epsilon": 1e-9}, "Raise `epsilon`"),
        (larger.Job, {"sql": "SELECT COUNT(*) FROM t GROUP BY kind"}, "one number"),
        (larger.Job, {"sql": "SELECT COUNT(*), SUM(n) FROM t"}, "one number"),
        (larger.Job, {"sql": "SELECT COUNT(*) > 5 FROM t"}, "one number"),
    ],
)
def test_a_spec_that_cannot_be_run_is_refused(pair, kind, settings, cause):
    with pytest.raises(QueryRefused, match=cause):
        pair.spec(kind, **settings).terms(pair.setting)


@pytest.mark.parametrize("kind", [inner_product.Job, covariance.Job, larger.Job])
def test_a_dealer_is_needed(pair, kind):
    with pytest.raises(QueryRefused, match="one dealer"):
        kind(kind="any", parties={"p": "p", "q": "q"}, sql=N).terms(pair.setting)
