"""Connections to SQLite and PostgreSQL, set up so that no commit is lost and no wait is endless."""

import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import URL, Connection, Engine, create_engine, event

from epsiledger.errors import SetupError

_WAIT_SECONDS = 30
# A peer whose machine has vanished closes nothing, and is given up after about half a minute.
_KEEPALIVES = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 4}
_PATIENCE = {"connect_timeout": 5, "tcp_user_timeout": 1000 * _WAIT_SECONDS, **_KEEPALIVES}


class Engines(NamedTuple):
    transactional: Engine
    lone_reader: Engine  # for single statements, which then take one round trip and not four


def sqlite_engines(file: Path) -> Engines:
    with suppress(FileExistsError):  # SQLite gives its other files the same mode
        file.touch(mode=0o600, exist_ok=False)
    url = URL.create("sqlite", database=str(file))
    engine = create_engine(url, connect_args={"timeout": _WAIT_SECONDS}, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None  # `begin` below opens transactions
        # In WAL mode only FULL makes a commit survive a power cut.
        for setting in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
            connection.execute(f"PRAGMA {setting}")
        connection.execute("PRAGMA secure_delete = ON")  # of a withdrawn model, for one

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        if statement := connection.get_execution_options().get("begin", "BEGIN"):
            connection.exec_driver_sql(statement)

    return Engines(engine, engine.execution_options(begin=None))


def postgres_engines(url: str) -> Engines:
    """The URL is read as psql reads it. SQLAlchemy's own form cannot list hosts with ports."""
    from psycopg import ProgrammingError  # which a SQLite ledger need not wait for
    from psycopg.conninfo import conninfo_to_dict

    if not url.startswith(("postgresql://", "postgres://")):
        raise SetupError(
            "A ledger URL must start with postgresql://. For SQLite, give a state folder."
        )
    try:
        options: dict[str, Any] = _PATIENCE | conninfo_to_dict(url)
    except ProgrammingError:  # whose text can quote the password
        raise SetupError(
            "The ledger's URL is not one that PostgreSQL reads. Check the names of its options, "
            "and percent-encode any % / ? or @ in its password."
        ) from None
    return Engines(
        _postgres_engine(options, is_transactional=True),
        _postgres_engine(options, is_transactional=False),
    )


def _postgres_engine(options: dict[str, Any], is_transactional: bool) -> Engine:
    engine = create_engine(
        "postgresql+psycopg://",
        isolation_level="READ COMMITTED" if is_transactional else "AUTOCOMMIT",
        pool_pre_ping=is_transactional,
        skip_autocommit_rollback=True,
        pool_size=10,
        max_overflow=10 if is_transactional else 0,
        pool_timeout=_WAIT_SECONDS,
        connect_args=options,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute(f"SET lock_timeout = '{_WAIT_SECONDS}s'")
        connection.execute("".join(f"SET tcp_{k} = {v};" for k, v in _KEEPALIVES.items()))
        # A charge must be on disk before rows are read, whatever the server's default.
        connection.execute(
            "SELECT set_config('synchronous_commit', 'on', false) "
            "WHERE current_setting('synchronous_commit') = 'off'"
        )
        connection.commit()

    return engine
