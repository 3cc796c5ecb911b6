"""ClickHouse, over HTTP: clickhouse://USER:PASSWORD@HOST:PORT/DATABASE, or clickhouses:// with
TLS. chdb:///FOLDER opens the same engine in this process."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar

import clickhouse_connect

from epsiledger.analytics_backends.algebra.relations import Row
from epsiledger.analytics_backends.dialects.clickhouse import CLICKHOUSE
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

_OVERFLOWS = ("read", "sort", "result", "timeout", "set", "join", "transfer", "distinct")
_SETTINGS = {
    # What the generated SQL means
    "enable_analyzer": 1,
    "session_timezone": "UTC",
    "join_use_nulls": 1,
    "join_default_strictness": "ALL",
    "cast_keep_nullable": 1,
    "prefer_column_name_to_alias": 1,
    "transform_null_in": 0,
    "aggregate_functions_null_for_empty": 0,
    "precise_float_parsing": 1,
    "use_variant_as_common_type": 0,
    "optimize_arithmetic_operations_in_aggregate_functions": 0,  # it would move a sum's widening
    "validate_enum_literals_in_operators": 0,
    # All of a person's rows must meet, so no limit or shard may quietly leave some out.
    **{f"{limit}_overflow_mode": "throw" for limit in (*_OVERFLOWS, "group_by")},
    **{f"{limit}_overflow_mode_leaf": "throw" for limit in ("read", "timeout")},
    "limit": 0,
    "offset": 0,
    "count_distinct_implementation": "uniqExact",
    "use_query_cache": 0,
    "distributed_group_by_no_merge": 0,
    "optimize_distributed_group_by_sharding_key": 0,
    "skip_unavailable_shards": 0,
    "max_query_size": 2**28,
    "max_ast_elements": 10**8,  # so that a list of erased ids meets the limit on size first
    "max_expanded_ast_elements": 10**8,
}
_IN_UTC = "toDateTime64({0}, 6, 'UTC')"
_CALENDAR = (
    "SELECT toString(addMonths(toDateTime64('0001-01-01', 6), 1)), "
    "toString(toDate32(toDateTime64('9999-12-31', 6)))"
)

silence("clickhouse_connect")


class _Link(Link):
    def __init__(self, connect: Callable[[], Any], seconds: float) -> None:
        self._connect, self._client = connect, connect()
        self._mark = uuid.uuid4().hex
        own = {"max_execution_time": seconds, "log_comment": self._mark}
        for name, value in (_SETTINGS | own).items():
            self._client.set_client_setting(name, value)
        if self._client.server_settings["readonly"].value == "0":
            self._client.set_client_setting("readonly", 2)

    def rows(self, sql: str) -> Iterator[Sequence[Any]]:
        with self._client.query_rows_stream(sql) as rows:
            yield from rows

    def stop(self) -> None:
        with closing(self._connect()) as other:
            other.command(f"KILL QUERY WHERE Settings['log_comment'] = '{self._mark}' ASYNC")

    def close(self) -> None:
        self._client.close()


class Adapter(RemoteSource):
    dialect = CLICKHOUSE
    readings: ClassVar = {
        "Bool": Reading(ColumnType.BOOLEAN),
        "UInt64|U?Int(128|256)": Reading(ColumnType.INTEGER, is_wide=True),
        r"U?Int\d+": Reading(ColumnType.INTEGER),
        **DECIMALS,
        r"B?Float\d+": Reading(ColumnType.REAL),
        "Date(32)?": Reading(ColumnType.DATE, "toDate32({0})"),
        r"DateTime.*'UTC'\)": Reading(ColumnType.TIMESTAMP, _IN_UTC),
        "DateTime.*": Reading(ColumnType.TIMESTAMP, _IN_UTC, has_zone=True),
        ".*String.*": Reading(
            ColumnType.TEXT,
            "if(isValidUTF8(toString({0})), toString({0}), hex(toString({0})))",
        ),
    }

    def _set_up(self, url: str, schema: str | None) -> None:
        address = Address.of(url, ["ssl_ca"])
        self._limit_time(address.options.get("timeout"))
        if address.scheme == "chdb":
            folder = Path("/", *address.path)
            if not (folder / "metadata").is_dir():
                raise ValueError(f"{folder} holds no chDB database")
            self._place, self._schema = str(folder.resolve()), (schema or "default",)
            self._where: dict[str, Any] = {"interface": "chdb", "path": str(folder)}
        else:
            is_secure = address.scheme == "clickhouses" or "ssl_ca" in address.options
            port = address.port or (8443 if is_secure else 8123)
            self._place = f"{address.host}:{port}"
            self._schema = (schema or next(iter(address.path), "default"),)
            self._where = {
                "host": address.host,
                "port": port,
                "interface": "https" if is_secure else "http",
                "username": address.user or "default",
                "password": address.password or "",
                "ca_cert": address.options.get("ssl_ca"),
                "connect_timeout": CONNECT_SECONDS,
                "send_receive_timeout": self._seconds + CONNECT_SECONDS,
                "autogenerate_session_id": False,
                "query_retries": 0,
            }
        if self._ask(_CALENDAR) != [("0001-02-01 00:00:00.000000", "9999-12-31")]:
            raise ValueError("its times do not reach from the year 1 to 9999, so upgrade it")

    def _connect(self) -> Link:
        return _Link(lambda: clickhouse_connect.get_client(**self._where), self._seconds)

    def table_names(self) -> list[str]:
        sql = f"SELECT name FROM system.tables WHERE database = {self._text(self._schema[0])}"
        return sorted(name for (name,) in self._ask(sql))

    def _columns(self, path: tuple[str, ...]) -> list[Row]:
        described = self._ask(
            f"SELECT name, type FROM system.columns WHERE database = {self._text(path[0])} "
            f"AND table = {self._text(path[1])} AND default_kind <> 'EPHEMERAL' ORDER BY position"
        )
        return [(name, _unwrapped(kind)) for name, kind in described]


def _unwrapped(kind: str) -> str:
    for wrapper in ("LowCardinality(", "Nullable("):
        kind = kind[len(wrapper) : -1] if kind.startswith(wrapper) else kind
    return kind
