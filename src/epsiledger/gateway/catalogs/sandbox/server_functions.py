"""Those of PostgreSQL's functions that are written in Python, for DuckDB to call."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from epsiledger.errors import QueryRefused
from epsiledger.gateway.catalogs.builtin import arrays, texts
from epsiledger.gateway.catalogs.builtin.relations import SEARCHED_SCHEMAS
from epsiledger.gateway.catalogs.builtin.types import TYPES, TYPES_BY_OID, type_named

# Drivers turn these off and on around their own lookups, and nothing here heeds them.
_IDLE_SETTINGS = ("jit", "search_path", "extra_float_digits", "bytea_output")
_READING = re.compile(r"(^|,)\s*(select|usage|connect|execute)\s*(,|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Directory:
    """What the functions know: the same facts as the caller's catalogs."""

    paths: Mapping[str, Mapping[int, tuple[str, ...]]]  # by regclass and the like, then by OID
    comments: Mapping[tuple[int, int], str]  # by OID and column number
    settings: Mapping[str, str]

    @cached_property
    def _oids(self) -> dict[tuple[str, ...], int]:
        return {
            (kind, *path): oid for kind, paths in self.paths.items() for oid, path in paths.items()
        }

    def name_of(self, kind: str, oid: int) -> str:
        if kind == "regtype" and oid in TYPES_BY_OID:
            return TYPES_BY_OID[oid].sql_name
        path = self.paths.get(kind, {}).get(oid)
        if path is None:
            return str(oid or "-")
        if len(path) == 2 and path[0] in SEARCHED_SCHEMAS:
            path = path[1:]
        return ".".join(map(texts.quote_ident, path))

    def find_oid(self, kind: str, written: str) -> int | None:
        if kind == "regtype":
            name = type_named(re.sub(r"\([\d, ]*\)", "", written))
            return TYPES[name].oid if name else None
        path = texts.parse_ident(written)
        tries = [(kind, *path), *((kind, schema, *path) for schema in SEARCHED_SCHEMAS)]
        return next((self._oids[each] for each in tries if each in self._oids), None)

    def oid_of(self, kind: str, written: str) -> int:
        oid = int(written) if re.fullmatch("[0-9]{1,10}", written) else self.find_oid(kind, written)
        if oid is None:
            what = "relation" if kind == "regclass" else kind.removeprefix("reg")
            raise QueryRefused(f"There is no {what} `{written[:80]}`.")
        return oid

    def is_visible(self, oid: int) -> bool | None:
        path = self.paths["regclass"].get(oid)
        return None if path is None else path[0] in SEARCHED_SCHEMAS

    def role_name(self, oid: int) -> str:
        return self.paths["regrole"].get(oid, (f"unknown (OID={oid})",))[0]

    def comment(self, oid: int, column: int) -> str | None:
        return self.comments.get((oid, column))

    def setting(self, name: str, may_be_missing: bool) -> str | None:
        if name.lower() not in self.settings and not may_be_missing:
            raise QueryRefused(f"There is no setting `{name[:80]}`.", "pg_settings lists them.")
        return self.settings.get(name.lower())

    def accept_setting(self, name: str, value: str) -> str:
        if name.lower() not in _IDLE_SETTINGS and self.settings.get(name.lower()) != value:
            raise QueryRefused(f"set_config cannot change `{name[:80]}`.", "Use SET.")
        return value


def _read_array(written: str) -> list[str | None]:
    try:
        return arrays.read_array(written)
    except ValueError:
        raise QueryRefused(
            f"{written[:40]!r} is not an array of one dimension.", "Write it as '{a,b}'."
        ) from None


def _format_type(oid: int, modifier: int) -> str:
    if oid not in TYPES_BY_OID:
        return "???" if oid else "-"
    name = TYPES_BY_OID[oid].sql_name
    base, brackets = name.removesuffix("[]"), "[]" * name.endswith("[]")
    if modifier >= 4 and base == "numeric":
        return f"numeric({(modifier - 4) >> 16},{(modifier - 4) & 0xFFFF}){brackets}"
    if modifier >= 4 and base.startswith("character"):
        return f"{base}({modifier - 4}){brackets}"
    return name


def functions(directory: Directory) -> dict[str, tuple[Callable[..., Any], str]]:
    """Each with its arguments' and its result's types. A NULL argument gives NULL."""
    return {
        "server_name_of": (directory.name_of, "VARCHAR BIGINT VARCHAR"),
        "server_find_oid": (directory.find_oid, "VARCHAR VARCHAR BIGINT"),
        "server_oid_of": (directory.oid_of, "VARCHAR VARCHAR BIGINT"),
        "server_is_visible": (directory.is_visible, "BIGINT BOOLEAN"),
        "server_role_name": (directory.role_name, "BIGINT VARCHAR"),
        "server_comment": (directory.comment, "BIGINT BIGINT VARCHAR"),
        "server_setting": (directory.setting, "VARCHAR BOOLEAN VARCHAR"),
        "server_accept_setting": (directory.accept_setting, "VARCHAR VARCHAR VARCHAR"),
        "server_format_type": (_format_type, "BIGINT BIGINT VARCHAR"),
        "server_allows": (lambda asked: bool(_READING.search(asked)), "VARCHAR BOOLEAN"),
        "server_quote_ident": (texts.quote_ident, "VARCHAR VARCHAR"),
        "server_quote_literal": (texts.quote_literal, "VARCHAR VARCHAR"),
        "server_parse_ident": (texts.parse_ident, "VARCHAR VARCHAR[]"),
        "server_read_array": (_read_array, "VARCHAR VARCHAR[]"),
        "server_write_array": (arrays.write_array, "VARCHAR[] VARCHAR"),
        "server_format": (texts.fill_format, "VARCHAR VARCHAR[] VARCHAR"),
        "server_pretty_size": (texts.pretty_size, "BIGINT VARCHAR"),
        "server_write_time": (texts.write_time, "TIMESTAMP VARCHAR VARCHAR"),
        "server_read_time": (texts.read_time, "VARCHAR VARCHAR TIMESTAMP"),
    }
