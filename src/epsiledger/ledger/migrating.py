"""Bringing a database's tables up to this release's."""

from sqlalchemy import Connection, Engine, exc, inspect

from epsiledger.errors import SetupError

REVISION = "0001"  # the newest in migrations/versions

_MIGRATION_LOCK = 0x6570_7369  # any number that every gateway agrees on


def migrate(writer: Engine, may_create: bool) -> None:
    try:
        with writer.begin() as connection:
            if writer.name == "postgresql":
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            is_a_ledger = inspect(connection).has_table("head")
            if not (is_a_ledger or may_create):
                raise SetupError("That database holds no ledger.")
            if not (is_a_ledger and _is_up_to_date(connection)):
                _upgrade(connection)
    except exc.DBAPIError as error:
        raise SetupError(f"The ledger cannot be opened: {error.orig}") from error


def _is_up_to_date(connection: Connection) -> bool:
    revisions = connection.exec_driver_sql("SELECT version_num FROM alembic_version")
    return revisions.scalars().all() == [REVISION]


def _upgrade(connection: Connection) -> None:
    from alembic import command  # which would add a fifth of a second to every command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "epsiledger.ledger:migrations")
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise SetupError(
            f"This database was written by a newer epsiledger or another program: {error}"
        ) from error
