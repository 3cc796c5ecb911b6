"""Requests for the datasets that the gateway holds. Each person's value is a power of two."""

import gc
import json
from contextlib import ExitStack, closing
from datetime import timedelta

import duckdb
import pytest
from sqlmodel import select

from epsiledger.errors import Forbidden, QueryRefused
from epsiledger.gateway.erasures.filing import file_request
from epsiledger.gateway.erasures.showing import view_of
from epsiledger.gateway.erasures.upkeep import advance
from epsiledger.ledger.policies import refresh_dataset
from epsiledger.ledger.tables import Event, StoredPiece
from epsiledger.workflows.erasure_views import Filing
from tests.support.gateways import Site, policy_for, run

X = {"x": {"type": "integer", "bounds": [0, 64]}}
TABLES = {
    "t": {"person": "id", "columns": X},
    "child": {"person_through": {"column": "k", "table": "t", "key": "k"}, "columns": X},
}
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"


@pytest.fixture
def site_with(tmp_path):
    def site_with(ids="7, 70, 17", tables=TABLES, **settings):
        with duckdb.connect(path := tmp_path / "data.duckdb") as database:
            database.execute(
                f"CREATE TABLE t AS SELECT unnest([{ids}]) id, unnest([1, 2, 4]) x, x AS k;"
                "CREATE TABLE child AS SELECT k, x FROM t"
            )
        policy = policy_for(path, tables)
        policy["datasets"]["data"] |= settings
        return stack.enter_context(closing(Site(policy, tmp_path / "state")))

    with ExitStack() as stack:
        yield site_with


def erase(site, *people, user="cora", **settings):
    return file_request(site.gateway, site.gateway.caller(user), Filing(people=people, **settings))


def total(site, table="t", **options):
    return round(site.rows(f"SELECT SUM(x) FROM {table}", **options)[0][0])


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        *(("7, 70, 17", typed) for typed in (7, " 7 ", "007", "7.0")),
        *((f"'{own}', '70', '17'", 7) for own in ("7", " 007 ", "7.0")),
        ("7.0::DOUBLE, 70.0, 7.5", "7"),
        *((f"{2**53 + 1}::{kind}, 70, 17", 2**53 + 1) for kind in ("BIGINT", "DECIMAL(20)")),
        (f"{2**64 - 1}::UBIGINT, 70, 17", 2**64 - 1),
        ("'0', '10', '01'", 0),
        ("'Zoë''s', 'zoe', 'z'", "ZOE\u0308'S"),
        *((f"'{own}', 'a', 'b'", own) for own in ('a"}],\\b', "NULL")),
        (f"'{UUID}'::UUID, uuid(), uuid()", UUID.upper().replace("-", "")),
        ("DATE '2020-01-02', DATE '2020-01-03', DATE '2020-01-04'", "2020-01-02"),
    ],
)
def test_an_id_matches_however_it_is_typed_or_stored(site_with, stored, typed):
    site = site_with(stored)
    erase(site, typed, at_once=True)
    assert (total(site), total(site, "child")) == (6, 6)


def test_the_erased_are_left_out_on_each_side_of_a_join(site_with):
    site = site_with()
    erase(site, 7, *range(100, 2000), at_once=True)
    for tables in (
        "(SELECT b.x FROM t a LEFT JOIN t b ON a.id = b.id) j",
        "t WHERE EXISTS (SELECT 1 FROM t b WHERE b.id = t.id AND b.x > 0)",
        "t WHERE x >= (SELECT MAX(x) FROM t b WHERE b.id = t.id)",
    ):
        assert total(site, tables) == 6


def test_rows_without_a_person_stay(site_with):
    site = site_with("7, NULL, 17", {"t": TABLES["t"] | {"rows_without_person": "own_person"}})
    erase(site, 7, at_once=True)
    assert total(site) == 6


def test_an_epoch_keeps_its_people_and_then_its_pieces_and_snapshot_go(site_with):
    site = site_with(snapshot=True)
    assert total(site) == 7
    folder = site.gateway.edition(site.gateway.caller("ana"), "data").source.folder
    request = erase(site, 70)
    assert total(site, fresh=True) == total(site, "child") == 7
    assert not view_of(site.ledger, site.gateway.caller("cora"), request.id).done_at

    site.clock.now += timedelta(days=1)
    advance(site.gateway)
    gc.collect()
    assert not folder.exists() and not site.ledger.fetch(select(StoredPiece.id))
    assert view_of(site.ledger, site.gateway.caller("cora"), request.id).done_at
    assert total(site) == total(site, "child") == 5
    with site.gateway.edition(site.gateway.caller("ana"), "data").source.session() as copy:
        assert (
            copy.fetch("SELECT count(*) FROM t UNION ALL SELECT count(*) FROM child") == [(2,)] * 2
        )
    advance(site.gateway)
    assert site.ask("SELECT SUM(x) FROM t").charge is None and len(site.entries()) == 5


def test_a_refresh_by_hand_is_an_epoch_too(site_with):
    site = site_with(refresh="monthly")
    erase(site, 7)
    assert total(site) == 7
    refresh_dataset(site.ledger, "data")
    assert total(site) == 6


def test_a_dataset_that_never_refreshes_does_at_once_and_a_rename_lets_nobody_back(
    site_with, tmp_path
):
    site = site_with(refresh="never")
    assert total(site) == 7
    erase(site, 7)
    assert total(site) == 6
    policy = policy_for(tmp_path / "data.duckdb", TABLES)
    policy["populations"]["folk"] = policy["populations"].pop("people")
    policy["datasets"]["new"] = policy["datasets"].pop("data") | {"population": "folk"}
    policy["grants"][0]["dataset"] = "new"
    site.close()
    with closing(Site(policy, tmp_path / "state")) as renamed:
        assert total(renamed) == 6


def test_the_chains_are_the_same_whoever_was_erased(tmp_path, site_with):
    site_with().close()
    seen = []
    for person in (7, 999):
        policy = policy_for(tmp_path / "data.duckdb", TABLES)
        with closing(Site(policy, tmp_path / str(person))) as site:
            request = erase(site, person, at_once=True)
            total(site)
            events = select(Event.summary, Event.detail).where(Event.kind == "erasure")
            said = repr(site.ledger.fetch(events)).replace(request.id, "")
            seen.append((said, site.entries()[0].plan_digest))
    assert seen[0] == seen[1] and "is done" in seen[0][0]


@pytest.mark.parametrize(
    ("people", "settings", "cause"),
    [
        ((), {}, "either the ids"),
        ((7,), {"everyone": True}, "either the ids"),
        ((7, " "), {}, "number 2 is empty"),
        (range(10_001), {}, "at most 10,000 ids, and this has 10,001"),
        (("seven",), {}, "can match no row.*integer ids"),
        ((2**63,), {}, "can match no row"),
        (("1.23457E+15",), {}, "rounded by a spreadsheet"),
        (("7, 8",), {}, "looks like a list"),
        (("7\u200b",), {}, "invisible"),
        ((7,), {"reference": "for patient 7"}, "holds one of the ids"),
        ((7,), {"reference": "for patient 007"}, "holds one of the ids"),
        ((7,), {"party": "north"}, "no party `north`"),
    ],
)
def test_a_request_that_cannot_be_right_is_refused(site_with, people, settings, cause):
    site = site_with()
    with pytest.raises(QueryRefused, match=cause):
        erase(site, *people, **settings)
    with pytest.raises(Forbidden):
        erase(site, 7, user="ana")
    assert not site.ledger.fetch(select(Event.kind).where(Event.kind == "erasure"))


def test_the_operator_can_count_the_matches_beside_the_source(site_with, tmp_path):
    request = erase(site_with(), 7, "070", 999)
    (path := tmp_path / "policy.yaml").write_text(
        json.dumps(policy_for(tmp_path / "data.duckdb", TABLES, budget=1000, price=1))
    )
    shown = run("erasure", "check", request.id, path, "--state", tmp_path / "state")
    assert shown.stdout.split()[-5:] == [request.id, "data", "t", "3", "2"], shown.stderr
