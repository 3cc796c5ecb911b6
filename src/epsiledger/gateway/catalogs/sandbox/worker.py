"""A process that runs jobs, each in a new DuckDB that holds nothing but that job's tables.

It is a process because DuckDB's memory limit leaves out the strings and lists that expressions
build, and because only a process can be stopped at any moment.
"""

import faulthandler
import pickle
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from typing import IO, Any

import duckdb
from duckdb.func import FunctionNullHandling

from epsiledger.errors import Problem, QueryRefused, TooLarge
from epsiledger.gateway.catalogs.sandbox import limits
from epsiledger.gateway.catalogs.sandbox.server_functions import Directory, functions

Row = tuple[Any, ...]

_CONFIG: dict[str, Any] = {
    "threads": 1,
    "memory_limit": f"{limits.MEMORY_BYTES // 4}B",
    "temp_directory": "",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
_LOCK_DOWN = """
    SET TimeZone = 'UTC'; SET integer_division = true; SET enable_progress_bar = false;
    SET enable_external_access = false; SET lock_configuration = true
"""


@dataclass(frozen=True)
class Job:
    sql: str
    values: Mapping[str, Any]
    tables: Mapping[str, Mapping[str, tuple[str, str]]]  # each column's type, and its JSON array
    directory: Directory


def send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(8) + message)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes:
    size = int.from_bytes(pipe.read(8))
    message = pipe.read(size)
    if not message or len(message) < size:
        raise EOFError
    return message


def too_much() -> TooLarge:
    return TooLarge(
        f"The catalog query needs over {limits.SECONDS:g} seconds, or too much memory.",
        "Join or generate fewer rows.",
    )


def _too_long() -> TooLarge:
    return TooLarge(
        f"The result has over {limits.ROWS:,} rows or {limits.REPLY_BYTES // 2**20} MB.",
        "Filter it, or add a LIMIT.",
    )


def _noting(refusals: list[Problem], function: Callable[..., Any]) -> Callable[..., Any]:
    """DuckDB turns an exception into text with a traceback, so keep the original."""

    @wraps(function)  # DuckDB counts its parameters
    def call(*arguments: Any) -> Any:
        try:
            return None if None in arguments else function(*arguments)
        except Problem as problem:
            refusals.append(problem)
            raise

    return call


def _load(database: duckdb.DuckDBPyConnection, job: Job, refusals: list[Problem]) -> None:
    for table, columns in job.tables.items():
        reads = (
            f"""unnest(from_json(?, '["{kind}"]')) AS "{name}" """
            for name, (kind, _) in columns.items()
        )
        arrays = [array for _, array in columns.values()]
        database.execute(f"CREATE TABLE {table} AS SELECT {', '.join(reads)}", arrays)
    for name, (function, signature) in functions(job.directory).items():
        if name in job.sql:
            kinds: list[Any] = [database.sqltype(kind) for kind in signature.split()]
            call = _noting(refusals, function)
            database.create_function(
                name, call, kinds[:-1], kinds[-1], null_handling=FunctionNullHandling.SPECIAL
            )


def _run(job: Job) -> list[Row]:
    refusals: list[Problem] = []
    try:
        with duckdb.connect(config=_CONFIG) as database:
            database.execute(_LOCK_DOWN)
            _load(database, job, refusals)
            statements = database.extract_statements(job.sql)
            if [each.type for each in statements] != [duckdb.StatementType.SELECT]:
                raise QueryRefused("The catalogs answer one SELECT at a time.")
            values = {name: job.values[name] for name in statements[0].named_parameters}
            rows = database.execute(statements[0], values).fetchmany(limits.ROWS + 1)
    except duckdb.OutOfMemoryException:
        raise too_much() from None
    except duckdb.Error as error:
        reason = str(error).splitlines()[0][:200]
        if "alloc" in reason or "MemoryError" in reason:
            raise too_much() from None
        refusals.append(QueryRefused(f"The catalog query cannot be evaluated: {reason}"))
        raise refusals[0] from None
    if len(rows) > limits.ROWS:
        raise _too_long()
    return rows


def _reply(request: bytes) -> bytes:
    try:
        reply = pickle.dumps(_run(pickle.loads(request)))
        return reply if len(reply) <= limits.REPLY_BYTES else pickle.dumps(_too_long())
    except Problem as problem:
        return pickle.dumps(problem)


def serve() -> None:
    """Answer jobs until the gateway closes the pipe. Running out of memory ends the process."""
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (limits.MEMORY_BYTES, limits.MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.modules["pandas"] = None  # type: ignore[assignment]  # DuckDB would spend a second on it
    send(sys.stdout.buffer, b"ready")
    with suppress(EOFError):
        while True:
            request = receive(sys.stdin.buffer)
            # If the gateway dies meanwhile, nothing else would stop an endless statement.
            faulthandler.dump_traceback_later(2 * limits.SECONDS, exit=True)
            send(sys.stdout.buffer, _reply(request))
            faulthandler.cancel_dump_traceback_later()
