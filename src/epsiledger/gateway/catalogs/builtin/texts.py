"""How PostgreSQL writes and reads names, arrays, formats and sizes."""

import re
from collections.abc import Sequence
from datetime import datetime

from epsiledger.errors import QueryRefused
from epsiledger.gateway.catalogs.builtin import paragraphs

KEYWORDS = {
    word: category
    for category, *lines in paragraphs("keywords.txt")
    for line in lines
    for word in line.split()
}

_PLAIN_NAME = re.compile(r"[a-z_][a-z0-9_]*")
_NAME_PART = re.compile(r'"((?:[^"]|"")*)"|([^."\s]+)')
_ELEMENT = re.compile(r'\s*"((?:[^"\\]|\\.)*)"\s*|([^,]+)', re.DOTALL)
_TIME_PATTERNS = {"YYYY": "%Y", "MM": "%m", "DD": "%d", "HH24": "%H", "MI": "%M", "SS": "%S"}
_TIME_PATTERNS |= {"US": "%f", "Mon": "%b", "Dy": "%a", "%": "%%", '"': ""}


def quote_ident(name: str) -> str:
    if _PLAIN_NAME.fullmatch(name) and KEYWORDS.get(name, "U") == "U":
        return name
    return '"' + name.replace('"', '""') + '"'


def quote_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def parse_ident(written: str) -> list[str]:
    return [
        quoted.replace('""', '"') or plain.lower() for quoted, plain in _NAME_PART.findall(written)
    ]


def read_array(written: str) -> list[str | None]:
    body = written.strip()
    if not (body.startswith("{") and body.endswith("}")):
        raise QueryRefused(f"{written[:40]!r} is not an array.", "Write it as '{a,b}'.")
    return [
        None
        if plain.strip().upper() == "NULL"
        else plain.strip() or re.sub(r"\\(.)", r"\1", quoted)
        for quoted, plain in _ELEMENT.findall(body[1:-1].strip())
    ]


def write_array(elements: Sequence[str | None]) -> str:
    def write(element: str | None) -> str:
        if element is None:
            return "NULL"
        if element.upper() in ("", "NULL") or re.search(r'[\s{},"\\]', element):
            return '"' + re.sub(r'(["\\])', r"\\\1", element) + '"'
        return element

    return "{" + ",".join(map(write, elements)) + "}"


def fill_format(pattern: str, arguments: Sequence[str | None]) -> str:
    remaining = list(arguments)

    def fill(specifier: re.Match[str]) -> str:
        if specifier[1] == "%":
            return "%"
        if specifier[1] not in ("s", "I", "L") or not remaining:
            raise QueryRefused("format takes %s, %I and %L, and an argument for each.")
        argument = remaining.pop(0)
        if specifier[1] == "L":
            return "NULL" if argument is None else quote_literal(argument)
        return quote_ident(argument or "") if specifier[1] == "I" else argument or ""

    return re.sub("%(.?)", fill, pattern)


def pretty_size(size: int) -> str:
    units = ["bytes", "kB", "MB", "GB", "TB", "PB"]
    step = 0
    while step < len(units) - 1 and abs(size) / 1024**step + 0.5 >= 10 * 1024:
        step += 1
    return f"{int(size / 1024**step + (0.5 if size > 0 else -0.5))} {units[step]}"


def _time_format(pattern: str) -> str:
    return re.sub("|".join(_TIME_PATTERNS), lambda found: _TIME_PATTERNS[found[0]], pattern)


def write_time(moment: datetime, pattern: str) -> str:
    return moment.strftime(_time_format(pattern))


def read_time(written: str, pattern: str) -> datetime:
    try:
        return datetime.strptime(written, _time_format(pattern))
    except ValueError:
        raise QueryRefused(f"{written[:40]!r} does not fit {pattern[:40]!r}.") from None
