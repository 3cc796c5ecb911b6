"""The catalogs tell what the policy says, to those it grants, and nothing of the source."""

from datetime import UTC, datetime

import pytest

from epsiledger.errors import Forbidden, QueryRefused
from tests.catalogs.sessions import Catalogs
from tests.support.gateways import clinic_policy

COLUMNS = "SELECT column_name, udt_name FROM information_schema.columns WHERE table_name = $1"


@pytest.fixture
def two_datasets(clinic_file):
    """Ben alone has `billing`, which publishes less of the same source."""
    policy = clinic_policy(clinic_file)
    visits = {"person": "patient_id", "columns": {"cost": {"type": "numeric", "bounds": [0, 9]}}}
    policy["datasets"]["billing"] = policy["datasets"]["clinic"] | {"tables": {"visits": visits}}
    policy["grants"].append({"user": "ben", "dataset": "billing"})
    return policy


def test_only_the_policys_tables_and_columns_exist(open_site, two_datasets):
    billing = Catalogs(open_site(two_datasets), "ben", "billing")
    assert billing.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == [
        ("visits",)
    ]
    assert billing.rows(COLUMNS, "visits") == [("patient_id", "int8"), ("cost", "numeric")]


def test_each_user_sees_their_own_databases_and_role(open_site, two_datasets):
    site = open_site(two_datasets)
    databases, roles = "SELECT datname FROM pg_database", "SELECT rolname, user FROM pg_roles"
    assert Catalogs(site, "ben").rows(databases) == [("clinic",), ("billing",)]
    assert Catalogs(site, "ana").rows(databases) == [("clinic",)]
    assert Catalogs(site, "ben").rows(roles) == [("epsiledger", "ben"), ("ben", "ben")]
    assert Catalogs(site, "ana").rows(roles) == [("epsiledger", "ana"), ("ana", "ana")]
    with pytest.raises(Forbidden):
        Catalogs(site, "ana", "billing").rows(databases)
    with pytest.raises(Forbidden):
        Catalogs(site, "ana", "billing").describe(databases)


def test_a_new_policy_shows_at_once(open_site, two_datasets):
    ana = Catalogs(open_site(two_datasets))
    assert ("sex", "text") in ana.rows(COLUMNS, "patients")
    del two_datasets["datasets"]["clinic"]["tables"]["patients"]["columns"]["sex"]
    open_site(two_datasets)
    assert ("sex", "text") not in ana.rows(COLUMNS, "patients")


def test_there_are_no_counts_sizes_or_statistics(catalogs):
    assert catalogs.rows(
        """SELECT DISTINCT reltuples, relpages, n_live_tup, pg_total_relation_size(relid),
                  (SELECT count(*) FROM pg_stats)
           FROM pg_class JOIN pg_stat_user_tables ON relid = oid"""
    ) == [(-1, 0, None, None, 0)]


def test_comments_state_public_bounds_and_values(catalogs):
    comments = """SELECT attname, col_description(attrelid, attnum) FROM pg_attribute
                  WHERE attrelid = $1::regclass"""
    assert dict(catalogs.rows(comments, "patients"))["plan"] == "One of: basic, plus, premium."
    visits = dict(catalogs.rows(comments, "visits"))
    assert (visits["cost"], visits["diagnosis"]) == ("From 0 to 5000.", None)


def test_nothing_may_be_written(catalogs):
    sql = "SELECT has_table_privilege('visits', $1)"
    assert catalogs.rows(sql, "INSERT, select") == [(True,)]
    assert catalogs.rows(sql, "INSERT") == [(False,)]


def test_settings_are_the_sessions(catalogs):
    sql = "SELECT current_setting('Epsilon'), setting FROM pg_settings WHERE name = 'epsilon'"
    for price in ("0.5", "0.25"):
        assert Catalogs(catalogs.site, epsilon=price).rows(sql) == [(price, price)]


def test_set_config_does_not_pretend_to_change_the_price(catalogs):
    with pytest.raises(QueryRefused, match="Use SET"):
        Catalogs(catalogs.site, epsilon="0.5").rows("SELECT set_config('epsilon', '0.1', false)")


def test_the_budget_view_follows_the_ledger_for_free(open_site, clinic_file):
    site = open_site(clinic_policy(clinic_file))
    ana, ben = Catalogs(site, "ana"), Catalogs(site, "ben")
    sql = "SELECT epsilon_limit, queries_left, renews_at FROM epsiledger.budget ORDER BY 1"
    before = ben.rows(sql)
    assert [(limit, renews) for limit, _, renews in before] == [
        (0.5, datetime(2026, 2, 1, tzinfo=UTC)),
        (2, None),
        (3, None),
    ]
    site.ask("SELECT count(*) FROM visits", user="ben")
    after = ben.rows(sql)
    assert [row[1] for row in after] == [row[1] - 1 for row in before]
    assert ana.rows(sql) == after[1:]
    assert len(site.entries()) == 1


def test_the_budget_view_is_listed(catalogs):
    views = "SELECT table_name FROM information_schema.views WHERE table_schema = 'epsiledger'"
    assert catalogs.rows(views) == [("budget",)]
    listed = [name for name, _ in catalogs.rows(COLUMNS, "budget")]
    assert listed == [name for name, _ in catalogs.run("SELECT * FROM epsiledger.budget").columns]


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("to_char(now(), 'Month')", "time format"),
        ("'{{1,2},{3,4}}'::text[]", "one dimension"),
        ("'{a,,b}'::text[]", "not an array"),
    ],
)
def test_what_cannot_be_given_as_postgresql_would_is_refused(catalogs, sql, cause):
    with pytest.raises(QueryRefused, match=cause):
        catalogs.rows(f"SELECT {sql} FROM pg_am")
