"""Trino: trino://USER:PASSWORD@HOST:PORT/CATALOG/SCHEMA"""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from trino import auth, dbapi

from epsiledger.analytics_backends.algebra.relations import Row
from epsiledger.analytics_backends.dialects.trino import TRINO
from epsiledger.analytics_backends.sources.remote import (
    DECIMALS,
    Address,
    Link,
    Reading,
    RemoteSource,
    silence,
)
from epsiledger.analytics_backends.sources.source import CONNECT_SECONDS
from epsiledger.policy.columns import ColumnType

_POLL_SECONDS = 30  # the server answers each request within a few, even while a query runs

silence("trino", "trino.client", "trino.dbapi")


class _Link(Link):
    def __init__(self, connection: Any) -> None:
        self._connection, self._cursor = connection, connection.cursor()

    def rows(self, sql: str) -> Iterator[Sequence[Any]]:
        self._cursor.execute(sql)
        yield from iter(self._cursor.fetchone, None)

    def stop(self) -> None:
        self._cursor.cancel()

    def close(self) -> None:
        self._connection.close()


class Adapter(RemoteSource):
    dialect = TRINO
    readings: ClassVar = {
        "boolean": Reading(ColumnType.BOOLEAN),
        "tinyint|smallint|integer|bigint": Reading(ColumnType.INTEGER),
        **DECIMALS,
        "real|double": Reading(ColumnType.REAL),
        "date": Reading(ColumnType.DATE),
        "timestamp.* with time zone": Reading(
            ColumnType.TIMESTAMP, "CAST(at_timezone({0}, 'UTC') AS TIMESTAMP(6))", has_zone=True
        ),
        r"timestamp\((7|8|9|1\d)\)": Reading(ColumnType.TIMESTAMP, "CAST({0} AS TIMESTAMP(6))"),
        "timestamp.*": Reading(ColumnType.TIMESTAMP),
        r"char\(.*": Reading(ColumnType.TEXT, "rtrim(CAST({0} AS VARCHAR), ' ')"),
        "varbinary": Reading(ColumnType.TEXT, "to_hex({0})"),
        "json": Reading(ColumnType.TEXT, "json_format({0})"),
    }

    def _set_up(self, url: str, schema: str | None) -> None:
        self._address = address = Address.of(url, ["ssl", "ssl_ca", "access_token"])
        self._limit_time(address.options.get("timeout"))
        self._schema = (*address.path[:1], schema) if schema else address.path
        if len(self._schema) != 2:
            raise ValueError("its URL must end with /CATALOG/SCHEMA")
        self._is_secure = bool(address.password or address.options.keys() - {"timeout"})
        self._is_secure &= address.options.get("ssl") != "false"
        self._port = address.port or (443 if self._is_secure else 8080)
        self._place = f"{address.host}:{self._port}"

    def _connect(self) -> Link:
        address, proof = self._address, None
        if token := address.options.get("access_token"):
            proof = auth.JWTAuthentication(token)
        elif address.password:
            proof = auth.BasicAuthentication(address.user, address.password)
        connection = dbapi.connect(
            host=address.host,
            port=self._port,
            user=address.user or "epsiledger",
            auth=proof,
            http_scheme="https" if self._is_secure else "http",
            verify=address.options.get("ssl_ca", True),
            source="epsiledger",
            timezone="UTC",
            session_properties={"query_max_run_time": f"{self._seconds}s"},
            max_attempts=2,
            request_timeout=(CONNECT_SECONDS, _POLL_SECONDS),
        )
        return _Link(connection)

    def table_names(self) -> list[str]:
        return [name for (name,) in self._ask(f"SHOW TABLES IN {TRINO.identifier(*self._schema)}")]

    def _columns(self, path: tuple[str, ...]) -> list[Row]:
        return self._ask(f"SHOW COLUMNS IN {TRINO.identifier(*path)}")
