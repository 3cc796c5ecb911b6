"""The schema, the chain and the tokens."""

import importlib
import pkgutil
from urllib.parse import quote

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy.exc import DBAPIError
from sqlmodel import SQLModel

from epsiledger import ledger
from epsiledger.errors import SetupError
from epsiledger.ledger.audit import verify
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.glances import glance
from epsiledger.ledger.migrating import REVISION
from epsiledger.ledger.tokens import issue_token, token_hash
from tests.support.comparing import plain_rows
from tests.support.gateways import run


def execute(books, *statements):
    with books.ledger.engine.begin() as connection:
        results = [connection.exec_driver_sql(statement) for statement in statements]
        return results[-1].all() if results[-1].returns_rows else None


def drop_guards(books):
    for table in ("entry", "policy_version"):
        if books.ledger.engine.name == "sqlite":
            execute(books, f"DROP TRIGGER {table}_no_update", f"DROP TRIGGER {table}_no_delete")
        else:
            execute(books, f"DROP TRIGGER {table}_append_only ON {table}")


def test_the_migrations_make_what_the_models_say(books):
    for module in pkgutil.iter_modules(ledger.__path__, f"{ledger.__name__}."):
        importlib.import_module(module.name)  # each declares its own tables
    with books.ledger.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), SQLModel.metadata) == []
    assert execute(books, "SELECT version_num FROM alembic_version") == [(REVISION,)]


def test_a_ledger_from_a_newer_release_is_left_alone(books):
    execute(books, "INSERT INTO alembic_version VALUES ('9999')")
    with pytest.raises(SetupError, match="newer epsiledger"):
        books.restart()


@pytest.mark.parametrize(
    "statement", ["UPDATE entry SET epsilon = 0", "DELETE FROM entry", "DELETE FROM policy_version"]
)
def test_the_database_itself_refuses_changes(books, statement):
    books.charge(0.1)
    with pytest.raises(DBAPIError, match="append-only"):
        execute(books, statement)


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("UPDATE entry SET epsilon = 0.01 WHERE sequence = 2", "Entry 2 was altered"),
        ("UPDATE entry SET \"user\" = 'ben' WHERE sequence = 1", "Entry 1 was altered"),
        ("UPDATE entry SET cost = 'less' WHERE sequence = 1", "cannot be read"),
        ("DELETE FROM entry WHERE sequence = 2", "breaks between entries 1 and 3"),
        ("DELETE FROM entry WHERE sequence = 3", "ends at entry 2"),
        ("UPDATE balance SET spent = '0 0 0 0 0 0'", "does not equal the sum"),
        ("UPDATE balance SET through = 9", "does not equal the sum"),
        ("UPDATE policy_version SET document = '{}'", "Policy version 1 was altered"),
    ],
)
def test_verify_finds_tampering(books, statement, words):
    for _ in range(3):
        books.charge(0.1)
    assert verify(books.ledger).faults == []
    drop_guards(books)
    execute(books, statement)
    assert words in " ".join(verify(books.ledger).faults)


def test_audit_verify_exits_with_what_it_found(books, where):
    books.charge(0.1)
    assert "1 entries" in run("audit", "verify", *where, check=True).stdout
    execute(books, "UPDATE balance SET spent = '0 0 0 0 0 0'")
    assert run("audit", "verify", *where).returncode == 1


def test_tokens_are_stored_only_as_hashes_with_one_salt_a_user(books):
    def found(token):
        return glance(books.ledger, token_hash=token_hash(token)).token

    tokens = [issue_token(books.ledger, user) for user in ("ana", "ana", "ben")]
    assert [found(token).user for token in tokens] == ["ana", "ana", "ben"]
    assert found(tokens[0][:-1]) is None
    stored = repr(execute(books, "SELECT * FROM token"))
    assert not any(token[4:] in stored for token in tokens)
    assert execute(books, "SELECT count(DISTINCT salt) FROM user_salt") == [(2,)]


def test_verify_writes_nothing_to_a_database_that_is_no_ledger(postgres):
    url = postgres.new_database()
    assert "holds no ledger" in run("audit", "verify", "--ledger", url).stderr
    assert plain_rows(url, "SELECT 1 FROM pg_tables WHERE schemaname = 'public'") == []


def test_a_url_can_list_several_hosts_with_their_ports(postgres, closed_after, tmp_path):
    absent = f"{quote(str(tmp_path), safe='')}:{postgres.port}"  # a folder with no socket in it
    url = postgres.new_database().replace("@", f"@{absent},")
    opened = closed_after(Ledger.at_url(f"{url}?target_session_attrs=read-write"))
    assert glance(opened).last_entry == 0


def test_a_url_that_cannot_be_read_is_refused_without_its_password():
    with pytest.raises(SetupError, match="percent-encode") as refusal:
        Ledger.at_url("postgresql://me:100%hidden@/ledger")
    assert "hidden" not in str(refusal.value)


def test_only_its_owner_can_read_a_ledger_in_a_folder_that_was_there(tmp_path, closed_after):
    closed_after(Ledger.in_folder(tmp_path))
    modes = {file.name: file.stat().st_mode & 0o777 for file in tmp_path.glob("ledger.*")}
    assert set(modes.values()) == {0o600} and "ledger.sqlite-wal" in modes


def test_a_file_in_place_of_the_folder_is_named(tmp_path):
    (tmp_path / "state").touch()
    with pytest.raises(SetupError, match="state cannot hold a ledger"):
        Ledger.in_folder(tmp_path / "state")
