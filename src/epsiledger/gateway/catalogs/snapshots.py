"""One user's catalogs of one edition, with what is costly to make again.

BI tools open a connection for each chart, and begin each with the same statements.
"""

import hashlib
import json
import pickle
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from epsiledger.gateway.callers import Caller
from epsiledger.gateway.catalogs.builtin.relations import SCHEMAS, Relation
from epsiledger.gateway.catalogs.builtin.types import NAMED_OIDS
from epsiledger.gateway.catalogs.information_schema import INFORMATION_SCHEMA
from epsiledger.gateway.catalogs.pg_catalog import ARRAY_FUNCTIONS, PG_CATALOG, comments
from epsiledger.gateway.catalogs.published import Published, publish
from epsiledger.gateway.catalogs.sandbox import limits, pool
from epsiledger.gateway.catalogs.sandbox.server_functions import Directory
from epsiledger.gateway.catalogs.sandbox.worker import Job, Row
from epsiledger.gateway.catalogs.translation.queries import Translation, translate_statement
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.recent import Recent

_SNAPSHOTS_KEPT = 64
_STATEMENTS_KEPT = 64
_LARGEST_KEPT = 50_000  # characters of SQL, or bytes of rows
_BLANKS: dict[str, Any] = {"bool": False, "char": ""}
_BLANKS |= dict.fromkeys(("int2", "int4", "oid", "xid", *NAMED_OIDS), 0)


def column_json(rows: Iterable[Mapping[str, Any]], relation: Relation, column: str) -> str:
    blank = _BLANKS.get(relation.columns[column]) if relation.schema == "pg_catalog" else None
    return json.dumps([row.get(column, blank) for row in rows], default=str)


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


class Snapshot:
    def __init__(self, published: Published) -> None:
        self._published = published
        self._columns: dict[tuple[Relation, str], str] = {}
        self._translations = Recent[Translation](_STATEMENTS_KEPT)
        self._replies = Recent[bytes](_STATEMENTS_KEPT)
        self._turns = threading.BoundedSemaphore(limits.WORKERS_FOR_ONE)
        self._paths: dict[str, dict[int, tuple[str, ...]]] = {
            "regclass": {each.oid: (each.schema, each.name) for each in published.relations},
            "regnamespace": {oid: (name,) for name, oid in SCHEMAS.items()},
            "regrole": {oid: (name,) for oid, name in published.roles.items()},
            "regproc": {oid: ("pg_catalog", name) for oid, name in ARRAY_FUNCTIONS.items()},
        }
        self._comments = {
            (relation.oid, number): comment
            for relation in published.relations
            for number, comment in comments(relation)
        }

    def directory(self, settings: Mapping[str, str]) -> Directory:
        return Directory(self._paths, self._comments, settings)

    def translate(self, sql: str, parameter_types: Sequence[str]) -> Translation:
        key = _digest(sql.encode(errors="surrogatepass")), *parameter_types
        translation = self._translations.get(key) or translate_statement(sql, parameter_types)
        if len(translation.sql) <= _LARGEST_KEPT:
            self._translations.put(key, translation)
        return translation

    def column(self, relation: Relation, name: str) -> str:
        if (relation, name) not in self._columns:
            fill = (PG_CATALOG | INFORMATION_SCHEMA).get(relation.name)
            rows = list(fill(self._published)) if fill else []
            self._columns |= {
                (relation, each): column_json(rows, relation, each) for each in relation.columns
            }
        return self._columns[relation, name]

    def run(self, job: Job) -> list[Row]:
        """A job holds all that its rows depend on, so a kept reply is never stale."""
        request = pickle.dumps(job)
        key = _digest(request)
        reply = self._replies.get(key) or self._ask(request)
        if len(reply) <= _LARGEST_KEPT:
            self._replies.put(key, reply)
        return pool.rows_of(reply)

    def _ask(self, request: bytes) -> bytes:
        with self._turns:
            return pool.ask(request)


_snapshots: WeakKeyDictionary[Gateway, Recent[Snapshot]] = WeakKeyDictionary()


def snapshot_for(gateway: Gateway, caller: Caller, dataset: str) -> Snapshot:
    edition = gateway.edition(caller, caller.dataset_for("", dataset))
    granted = caller.stored.policy.queryable_by(caller.name)
    kept = _snapshots.setdefault(gateway, Recent(_SNAPSHOTS_KEPT))
    key = caller.name, edition.identity, *granted
    snapshot = kept.get(key) or Snapshot(publish(caller.name, dataset, granted, edition.catalog))
    kept.put(key, snapshot)
    return snapshot
