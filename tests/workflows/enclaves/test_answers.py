"""What the job answers, what it refuses, and what one person can change."""

import numpy as np
import pytest

from epsiledger.analytics_backends.algebra.catalog import People
from epsiledger.errors import JobFailed, QueryRefused
from epsiledger.mechanisms.noise import Mechanism, Noise
from epsiledger.policy.enclaves import Platform
from epsiledger.workflows.enclaves.packing import packed
from epsiledger.workflows.enclaves.planning import JointQuery
from epsiledger.workflows.enclaves.sizes import Padding
from epsiledger.workflows.parties.held import Erased
from tests.workflows.enclaves.worlds import World

COST = {"cost": {"type": "numeric", "bounds": [0, 100]}}
VISITS = {"person": "id", "max_rows": 3, "columns": COST}
MEMBERS = {
    "person": "member",
    "max_rows": 1,
    "columns": {
        "member": {"type": "integer"},
        "plan": {"type": "text", "values": ["basic", "full"]},
    },
}


def visits(first, last, cost=10, policy=VISITS):
    return {"visits": (policy, f"SELECT range AS id, {cost} AS cost FROM range({first}, {last})")}


def members(count=100):
    plan = "CASE WHEN range < 30 THEN 'basic' ELSE 'full' END"
    return {"members": (MEMBERS, f"SELECT range AS member, {plan} AS plan FROM range({count})")}


def near(value):
    return pytest.approx(value, rel=1e-3, abs=0.01)


@pytest.mark.parametrize("platform", [Platform.NITRO, Platform.MILAN])
def test_tables_are_stacked_and_joined_on_the_person(tmp_path, platform):
    owners = {"north": visits(0, 60), "south": visits(40, 120, 5), "insurer": members()}
    outcome = World(tmp_path, owners, platform).ask(
        "SELECT plan, COUNT(DISTINCT id) AS people, SUM(cost) FROM visits "
        "JOIN members ON member = id WHERE plan IN ('basic', 'full') GROUP BY 1 ORDER BY 1"
    )
    assert outcome.result["rows"] == [["basic", 30, near(300)], ["full", 70, near(600)]]
    assert outcome.result["intervals"][0][:2] == [None, pytest.approx([30, 30], abs=1)]
    assert "TEST ROOT" in outcome.notes[0]


def test_one_person_is_clipped_once_across_the_parties(tmp_path):
    """The planner's ceiling is the sum of max_rows. A party sends no more than its own."""
    heavy = {"visits": (VISITS, "SELECT 1 AS id, 1e9 AS cost FROM range(50)")}
    world = World(tmp_path, {"north": heavy, "south": heavy})
    both = world.ask("SELECT COUNT(DISTINCT id), COUNT(*), SUM(cost) FROM visits")
    assert both.result["rows"] == [[1, 6, near(600)]]


@pytest.mark.parametrize("is_disjoint", [True, False])
def test_equal_ids_of_different_people_stay_apart(tmp_path, is_disjoint):
    owners = {"north": visits(0, 50), "south": visits(0, 50)}
    world = World(tmp_path, owners, disjoint=list(owners) * is_disjoint)
    if not is_disjoint:
        world.move_to_own_population("south")
    outcome = world.ask("SELECT COUNT(DISTINCT id) FROM visits")
    assert outcome.result == 100 and outcome.accuracy.interval == pytest.approx((100, 100), abs=1)


def test_rows_as_people_and_rows_through_a_key_are_traced(tmp_path):
    rows = {"rows": ({"person_per_row": True}, "SELECT 1 AS x FROM range(7)")}
    (tmp_path / "a").mkdir()
    world = World(tmp_path / "a", {"north": rows, "south": rows}, disjoint=["north", "south"])
    assert world.ask("SELECT COUNT(*) FROM rows").result == 14

    through = {"column": "bill", "table": "bills", "key": "number"}
    shop = {
        "bills": ({"person": "id"}, "SELECT range AS number, range // 2 AS id FROM range(80)"),
        "lines": (
            {"person_through": through, "columns": COST},
            "SELECT range % 80 AS bill, 2 AS cost FROM range(160)",
        ),
    }
    assert World(tmp_path, {"shop": shop, "insurer": members()}).ask(
        "SELECT SUM(cost) FROM lines JOIN bills ON bill = number JOIN members ON member = id "
        "WHERE plan = 'basic'"
    ).result == near(240)


def test_every_type_and_odd_value_arrives_as_it_was(tmp_path):
    types = {
        "b": "boolean",
        "i": "integer",
        "r": "real",
        "t": "text",
        "d": "date",
        "m": "timestamp",
    }
    policy = {"person": "id", "columns": {name: {"type": kind} for name, kind in types.items()}}
    rows = """SELECT * FROM (VALUES
        ('a', true, -9223372036854775808, 0.1::DOUBLE, 'it''s "é" \\ 🙂', DATE '0001-01-01',
            TIMESTAMPTZ '2024-03-01 00:00:00.000001+02'),
        ('b', NULL, NULL, 'nan', chr(0) || 'x', 'infinity', '9999-12-31 23:59:59.999999+00'),
        ('c', false, 1, 'inf', 'NULL', NULL, '-infinity'),
        (NULL, true, 1, 1, '', NULL, NULL)) v(id, b, i, r, t, d, m)"""
    tests = {
        "b": 1,
        "i < -9223372036854775807": 1,
        "r = 0.1": 1,
        "r IS NULL": 2,
        """t = 'it''s "é" \\ 🙂'""": 1,
        "length(t) = 2": 1,
        "t IS NULL": 0,
        "d = DATE '0001-01-01'": 1,
        "m = TIMESTAMP '2024-02-29 22:00:00.000001'": 1,
    }
    counts = ", ".join(f"COUNT(*) FILTER (WHERE {test})" for test in tests)
    world = World(tmp_path, {"north": {"odd": (policy, rows)}})
    assert world.ask(f"SELECT {counts} FROM odd").result["rows"] == [list(tests.values())]


def test_private_keys_later_stages_and_an_empty_party_work(tmp_path):
    world = World(
        tmp_path, {"north": visits(0, 90, "10e0 + range % 2 * 20"), "south": visits(0, 0)}
    )
    outcome = world.ask(
        "SELECT CAST(id IS NULL AS text) AS never FROM (SELECT 1 AS id) one, "
        "(SELECT COUNT(*) AS n FROM visits WHERE cost > (SELECT AVG(cost) FROM visits)) c "
        "WHERE n = 45"
    )
    assert outcome.result == "false"
    keyed = world.ask("SELECT cost * 1.5 AS k, COUNT(*) FROM visits GROUP BY 1 ORDER BY 1")
    assert keyed.result["rows"] == [[15, 45], [45, 45]]
    assert any("selected privately" in note for note in keyed.notes)


def test_only_what_the_sql_reads_is_sent_and_nobody_passes_their_allowance(tmp_path):
    policy = {**VISITS, "columns": {**COST, "note": {"type": "text"}, "secret": {"type": "text"}}}
    rows = "SELECT 1 AS id, 1 AS cost, repeat('n', 3000) AS note, 'hidden' AS secret FROM range(3)"
    world = World(tmp_path, {"north": {"visits": (policy, rows)}})
    job, sent = world.job("SELECT COUNT(*) FROM visits WHERE note <> ''"), []

    def north(party):
        (part,) = job._query(world.setting).parts["north"]
        sent.append((packed(party.data, [part]), part.allowance))
        return job.run(party)

    outcome = world.run(job, north=north)
    assert outcome.result == 1 and any("About 1 people's rows" in note for note in outcome.notes)
    ((content, allowance),) = sent
    assert 3000 < len(content) <= allowance and b"hidden" not in content
    assert "visits (id, note)" in job.terms(world.setting).learns["vault"]
    roomy = world.ask(job.sql, text_bytes=3000)
    assert roomy.result == 3 and not any("did not all fit" in note for note in roomy.notes)


def test_hashed_ids_and_listed_values_always_fit(tmp_path):
    columns = {"note": {"type": "text", "values": ["é" * 100]}}
    policy = {"person": "id", "max_rows": 100, "columns": columns}
    rows = "SELECT sha256('a') AS id, repeat('é', 100) AS note FROM range(100)"
    world = World(tmp_path, {"north": {"visits": (policy, rows)}})
    assert world.ask("SELECT COUNT(note) FROM visits").result == 100


def test_decimals_and_zones_mean_what_they_do_at_the_sources(tmp_path):
    policy = {**VISITS, "columns": {**COST, "seen": {"type": "timestamp"}}}
    rows = "SELECT 1 AS id, {} AS cost, TIMESTAMPTZ '2024-01-01 12:00:00+00' AS seen"
    owners = {"north": "0.1", "south": "0.15"}
    world = World(tmp_path, {n: {"visits": (policy, rows.format(c))} for n, c in owners.items()})
    tests = ["cost + 0.2 = 0.3", "cost * 3 = 0.45", "EXTRACT(hour FROM {}) = 21"]
    counts = ", ".join(f"COUNT(*) FILTER (WHERE {test})" for test in tests)
    sql = f"SELECT {counts} FROM visits".format("seen AT TIME ZONE 'Asia/Tokyo'")
    assert world.ask(sql).result["rows"] == [[1, 1, 2]]


def test_ids_match_across_types_even_past_63_bits(tmp_path):
    def holding(ids):
        return {"visits": (VISITS, f"SELECT unnest({ids}) AS id, 1 AS cost")}

    wide = holding(f"[7, {2**64 - 1}, {2**64 - 2}]::UBIGINT[]")
    owners = {"wide": wide, "plain": holding([7, 8]), "text": holding(["8", f"{2**64 - 1}"])}
    outcome = World(tmp_path, owners).ask("SELECT COUNT(DISTINCT id), COUNT(*) FROM visits")
    assert outcome.result["rows"] == [[4, 7]]


def test_erased_people_are_left_out(tmp_path):
    world = World(tmp_path, {"north": visits(0, 10), "south": visits(0, 10)})
    world.erased = {"north": Erased(People(frozenset({"3", "004"})))}
    assert world.ask("SELECT COUNT(*) FROM visits").result == 18
    world.erased["south"] = Erased(People(is_everyone=True))
    assert world.ask("SELECT COUNT(*) FROM visits").result == 8


@pytest.mark.parametrize("composition", ["gdp", "basic"])
@pytest.mark.parametrize(
    ("sql", "apart"),
    [
        ("COUNT(*) FROM visits", ""),
        ("COUNT(*) FROM visits", "c"),
        ("COUNT(*) FROM visits", "bc"),
        ("cost * 1.5, COUNT(*) FROM visits GROUP BY 1", ""),
    ],
)
def test_someone_at_every_party_costs_just_the_price(tmp_path, composition, sql, apart):
    world = World(tmp_path, dict.fromkeys("abc", visits(0, 1)), composition=composition)
    for owner in apart:
        world.move_to_own_population(owner)
    ids = world.ask("SELECT COUNT(DISTINCT id) FROM visits").result
    query = JointQuery(f"SELECT {sql}", world.setting, 1.0, None, 32)
    moves = [(ids, query.noise), (3, query.cuts_noise)]
    moves += [(1, each.noise) for each in query.paddings.values()]
    paid = query.price.noise
    used = paid.total(times * noise.strength for times, noise in moves)
    assert ids == 1 + len(apart) and 0.999 * paid.strength < used <= paid.strength
    assert sum(noise.tail for _, noise in moves) <= paid.tail * (1 + 1e-12)


def test_across_populations_keys_are_public_and_each_id_has_its_own_max_rows(tmp_path):
    world = World(tmp_path, {"north": visits(0, 1), "south": visits(0, 1)})
    world.move_to_own_population("south")
    query = world.job("SELECT COUNT(*) FROM visits")._query(world.setting)
    assert query.tables.catalog["visits"].policy.max_rows == 3
    with pytest.raises(QueryRefused, match="needs public keys"):
        world.job("SELECT cost * 1.5, COUNT(*) FROM visits GROUP BY 1").terms(world.setting)


def test_answers_have_the_noise_that_was_paid_for(tmp_path):
    policy = {**VISITS, "max_rows": 1, "columns": {"k": {"type": "integer", "bounds": [0, 999]}}}
    rows = "SELECT range AS id, range % 1000 AS k FROM range(100000)"
    world = World(tmp_path, {"north": {"visits": (policy, rows)}})
    job = world.job("SELECT k, COUNT(*) FROM visits GROUP BY 1", epsilon=1)
    errors = [count - 100 for key, count in world.run(job).result["rows"] if key is not None]
    paid_for = job.terms(world.setting).price.noise.deviation
    assert len(errors) == 1000 and 0.9 < np.std(errors) / paid_for < 1.2


@pytest.mark.parametrize("mechanism", Mechanism)
def test_a_size_is_noised_by_one_persons_allowance_and_holds_all_rows(mechanism):
    noise = Noise(mechanism, 0.5, 1e-9)
    padding = Padding(noise, 4096)
    sizes = np.array([padding.padded(10**6) for _ in range(500)])
    assert sizes.min() > 10**6 + 4096
    assert sizes.std() == pytest.approx(4096 * noise.deviation, rel=0.3)


@pytest.mark.parametrize(
    ("south", "population", "settings", "reason"),
    [
        (visits(0, 1), {}, {"sql": "SELECT * FROM visits"}, "one person"),
        (visits(0, 1), {}, {"exact": True, "epsilon": None}, "only noisy"),
        (visits(0, 1), {}, {"delta": 0}, "positive delta"),
        (visits(0, 1), {}, {"sql": "SELECT 1"}, "reads no rows"),
        (members(), {}, {}, "no rows of the party south"),
        (visits(0, 1, policy={**VISITS, "max_rows": 10**9}), {}, {}, "padding"),
        (visits(0, 1, policy={"person": "cost"}), {}, {}, "cannot be stacked"),
        (
            visits(0, 1, policy={**VISITS, "columns": {"cost": {"type": "integer"}}}),
            {},
            {},
            "one type",
        ),
        (
            members(),
            {"disjoint": ["north", "south"]},
            {"sql": "SELECT COUNT(*) FROM visits JOIN members ON id = member"},
            "same person",
        ),
        (visits(0, 1), {"unit": "person-day"}, {}, "`unit`"),
    ],
)
def test_what_would_leak_or_mislead_is_refused(tmp_path, south, population, settings, reason):
    world = World(tmp_path, {"north": visits(0, 1), "south": south}, **population)
    with pytest.raises(QueryRefused, match=reason):
        world.job(**{"sql": "SELECT SUM(cost) FROM visits", **settings}).terms(world.setting)


def test_tables_with_keys_that_could_clash_are_not_stacked(tmp_path):
    lines = {"person_through": {"column": "cost", "table": "visits", "key": "cost"}}
    north = visits(0, 1) | {"lines": (lines, "SELECT 1 AS cost")}
    world = World(tmp_path, {"north": north, "south": visits(0, 1)})
    with pytest.raises(QueryRefused, match="cannot be stacked"):
        world.job("SELECT COUNT(*) FROM lines").terms(world.setting)


def test_an_id_that_parties_could_spell_differently_stops_the_rehearsal(tmp_path):
    world = World(tmp_path, {"north": {"visits": (VISITS, "SELECT 1.5::DOUBLE AS id, 1 AS cost")}})
    with pytest.raises(JobFailed, match="one type at every party"):
        world.ask("SELECT COUNT(*) FROM visits")
