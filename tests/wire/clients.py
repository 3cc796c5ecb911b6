"""A served wire, and a client that sends any message at all."""

import os
import re
import shutil
import socket
import sqlite3
import struct
from contextlib import closing, contextmanager

import psycopg
import pytest
import yaml

from epsiledger.ledger.audit import list_entries
from epsiledger.ledger.database import LEDGER_FILE, Ledger
from epsiledger.ledger.tokens import issue_token
from tests.support.gateways import Served

BY_REGION = "SELECT region, count(*) AS n FROM visits GROUP BY 1 HAVING count(*) > 0 ORDER BY 1"


def require(*programs_or_files):
    for each in programs_or_files:
        if not (shutil.which(each) or os.access(each, os.R_OK)):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{each} is not installed")


class Wire:
    """`epsiledger serve --pg-port`, with a view of its ledger."""

    def __init__(self, policy, folder, *arguments):
        self.policy, self.state = policy, folder / "state"
        (folder / "policy.yaml").write_text(yaml.safe_dump(policy))
        where = ("--state", self.state)
        self.served = Served(folder / "policy.yaml", where, "--pg-port", "0", *arguments)
        self.port = int(re.search(r"postgresql://\S+:(\d+)", self.served.banner)[1])
        self.ledger = Ledger.in_folder(self.state)
        self.tokens = {user: issue_token(self.ledger, user) for user in policy["users"]}

    def url(self, user="ana", scheme="postgresql"):
        return f"{scheme}://{user}:{self.tokens.get(user, 'none')}@127.0.0.1:{self.port}/clinic"

    def connect(self, user="ana", autocommit=True, **options):
        return psycopg.connect(self.url(user), autocommit=autocommit, **options)

    def entries(self):
        return list_entries(self.ledger, 0, 10**6)

    @contextmanager
    def charging(self):
        """Gives a list that, afterwards, holds the entries made meanwhile."""
        made, before = [], len(self.entries())
        yield made
        made += self.entries()[before:]

    @contextmanager
    def stalled(self):
        """Holds the ledger's write lock, so that a paid query waits at its charge."""
        with closing(sqlite3.connect(self.state / LEDGER_FILE, isolation_level=None)) as database:
            database.execute("BEGIN IMMEDIATE")
            yield

    def close(self):
        self.served.kill()
        self.ledger.close()


def message(kind, *parts):
    """Strings are given their NUL."""
    body = b"".join(part.encode() + b"\0" if isinstance(part, str) else part for part in parts)
    return kind.encode() + struct.pack("!i", len(body) + 4) + body


def _counted(code, values):
    return struct.pack(f"!H{len(values)}{code}", len(values), *values)


def query(sql):
    return message("Q", sql)


def parse(sql, name="", types=()):
    return message("P", name, sql, _counted("I", types))


def bind(statement="", portal="", values=(), formats=(), results=()):
    sized = (b"\xff" * 4 if v is None else struct.pack("!i", len(v)) + v for v in values)
    given = (_counted("H", formats), struct.pack("!H", len(values)), *sized)
    return message("B", portal, statement, *given, _counted("H", results))


def describe(kind, name=""):
    return message("D", kind.encode(), name)


def execute(portal="", rows=0):
    return message("E", portal, struct.pack("!i", rows))


def startup(version=3 << 16, **given):
    pairs = (each for pair in given.items() for each in pair)
    return message("", struct.pack("!i", version), *pairs, "")


SYNC = message("S")


def _read_columns(body):
    columns, rest = [], body[2:]
    while rest:
        name, _, rest = rest.partition(b"\0")
        _, _, oid, _, _, is_binary = struct.unpack_from("!IhIhih", rest)
        columns.append((name.decode(), oid, is_binary))
        rest = rest[18:]
    return columns


def _read_row(body):
    values, rest = [], body[2:]
    while rest:
        size, rest = int.from_bytes(rest[:4], signed=True), rest[4:]
        values.append(None if size < 0 else rest[:size])
        rest = rest[max(size, 0) :]
    return values


def _read_state(body):
    return next(field[1:].decode() for field in body.split(b"\0") if field.startswith(b"C"))


_READERS = {
    "T": _read_columns,
    "D": _read_row,
    "E": _read_state,
    "N": _read_state,
    "t": lambda body: list(struct.unpack(f"!{len(body) // 4}I", body[2:])),
}


class Raw:
    def __init__(self, connected):
        self.socket = connected
        connected.settimeout(20)
        self._file = connected.makefile("rb")

    @classmethod
    def at(cls, port):
        return cls(socket.create_connection(("127.0.0.1", port)))

    @classmethod
    def logged_in(cls, url):
        """Lets libpq authenticate, then takes over its socket."""
        connection = psycopg.connect(url, sslmode="disable")
        raw = cls(socket.socket(fileno=os.dup(connection.fileno())))
        raw.socket.setblocking(True)
        raw.socket.settimeout(20)
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), connection.fileno())  # so that it cannot say goodbye
        connection.close()
        return raw

    def read(self):
        """A message's type and content, or None once the server has closed."""
        head = self._file.read(5)
        if not head:
            return None
        kind, body = chr(head[0]), self._file.read(int.from_bytes(head[1:]) - 4)
        return kind, _READERS.get(kind, bytes)(body)

    def send(self, *messages, until="Z"):
        """The replies, up to one of a type or to the end, without notices of success."""
        self.socket.sendall(b"".join(messages))
        replies = []
        while (reply := self.read()) is not None:
            if reply != ("N", "00000"):
                replies.append(reply)
            if reply[0] == until:
                break
        return replies

    def close(self):
        self._file.close()
        self.socket.close()


def only(kind, replies):
    return [content for each, content in replies if each == kind]
