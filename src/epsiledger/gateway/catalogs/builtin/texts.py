"""How PostgreSQL writes and reads names, formats and sizes."""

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
_TIME_FIELDS = {"YYYY": "%Y", "MM": "%m", "DD": "%d", "HH24": "%H", "MI": "%M", "SS": "%S"}
_TIME_FIELDS |= {"US": "%f"}
_TIME_FIELDS |= {name.lower(): code for name, code in _TIME_FIELDS.items()}
_TIME_FIELDS |= {"Mon": "%b", "Dy": "%a"}
_TIME_PART = re.compile(rf'"([^"]*)"|({"|".join(_TIME_FIELDS)})|[A-Za-z]')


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
    def translate(part: re.Match[str]) -> str:
        quoted, name = part.groups()
        if quoted is None and name is None:
            raise QueryRefused(
                f"The catalogs cannot use the time format {pattern[:40]!r}.",
                "Use YYYY, MM, DD, HH24, MI, SS, US, Mon and Dy, and put other words in quotes.",
            )
        return _TIME_FIELDS[name] if name else quoted

    return _TIME_PART.sub(translate, pattern.replace("%", "%%"))


def write_time(moment: datetime, pattern: str) -> str:
    return moment.strftime(_time_format(pattern))


def read_time(written: str, pattern: str) -> datetime:
    try:
        return datetime.strptime(written, _time_format(pattern))
    except ValueError:
        raise QueryRefused(f"{written[:40]!r} does not fit {pattern[:40]!r}.") from None
