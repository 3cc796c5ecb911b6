"""to_char and to_timestamp, with PostgreSQL's format patterns."""

import re
from datetime import datetime

from epsiledger.analytics_backends.algebra.expressions import (
    NUMBERS,
    Expr,
    Literal,
    Type,
    integer,
    text,
)
from epsiledger.analytics_backends.functions import texts, times
from epsiledger.analytics_backends.functions.casts import cast, expect
from epsiledger.analytics_backends.functions.numbers import arithmetic, whole
from epsiledger.analytics_backends.functions.primitives import boolean, case, constant
from epsiledger.errors import QueryRefused

_NUMBERS = {  # field, width
    "YYYY": ("year", 4),
    "IYYY": ("isoyear", 4),
    "HH24": ("hour", 2),
    "DDD": ("doy", 3),
    "MM": ("month", 2),
    "DD": ("day", 2),
    "MI": ("minute", 2),
    "SS": ("second", 2),
    "IW": ("week", 2),
    "ID": ("isodow", 1),
    "Q": ("quarter", 1),
}
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_NAMES = {  # field, names, width
    "MONTH": ("month", _MONTHS, 9),
    "MON": ("month", _MONTHS, 3),
    "DAY": ("isodow", _DAYS, 9),
    "DY": ("isodow", _DAYS, 3),
}
_PATTERNS = sorted([*_NUMBERS, *_NAMES, "YY", "D"], key=len, reverse=True)
_SPELLINGS = [
    spelling
    for each in _PATTERNS
    for spelling in (each, each.lower(), *[each.title()] * (each in _NAMES))
]
_TOKEN = re.compile(
    # SSSS and IDDD are patterns of their own, and TH after a number makes it an ordinal.
    rf"(?P<trim>FM|fm)?(?!(?i:SSSS|IDDD))(?P<pattern>{'|'.join(_SPELLINGS)})(?!TH)"
    r'|"(?P<quoted>[^"\\]*)"|(?P<other>.)',
    re.DOTALL,
)
_RESERVED = re.compile(r'[A-SU-Za-z"\\]')
_STRPTIME = {"YYYY": "%Y", "MM": "%m", "DD": "%d", "HH24": "%H", "MI": "%M", "SS": "%S"}
_STRPTIME |= {"US": "%f", "MS": "%f", '"T"': "T", "%": "%%"}


def to_char(moment: Expr, pattern: Expr) -> Expr:
    if moment.type in NUMBERS:
        raise QueryRefused("to_char formats only dates and times here.", "Use round for a number.")
    moment = expect(moment, Type.TIMESTAMPTZ, "to_char")
    tokens = list(_TOKEN.finditer(str(constant(pattern, "The format of to_char"))))
    pieces = [_piece(moment, token) for token in tokens]
    if not any(token["pattern"] for token in tokens):
        raise QueryRefused("The format of to_char has no pattern.", f"Use {', '.join(_PATTERNS)}.")
    return texts.joined(*pieces)


def _field(moment: Expr, field: str) -> Expr:
    value = times.extract(text(field), moment)
    return cast(whole("floor", value) if field == "second" else value, Type.INTEGER)


def _piece(moment: Expr, token: re.Match[str]) -> Expr:
    written = token["pattern"]
    if not written:
        if _RESERVED.match(token["other"] or ""):
            raise QueryRefused(
                f"to_char does not know the pattern at `{token.string[token.start() :][:8]}`.",
                f"Use {', '.join(_PATTERNS)}, and put other letters in double quotes.",
            )
        return text(token["other"] or token["quoted"])
    pattern = written.upper()
    if pattern in _NAMES:
        field, names, width = _NAMES[pattern]
        styled = (
            names.upper() if written.isupper() else names.lower() if written.islower() else names
        )
        padded = [name[:width].ljust(0 if token["trim"] else width) for name in styled.split()]
        value = _field(moment, field)
        return case(
            [(boolean("eq", value, integer(at + 1)), text(name)) for at, name in enumerate(padded)]
        )
    if pattern == "D":
        value, width = arithmetic("add", _field(moment, "dow"), integer(1)), 1
    elif pattern == "YY":
        value, width = arithmetic("mod", _field(moment, "year"), integer(100)), 2
    else:
        value, width = _field(moment, _NUMBERS[pattern][0]), _NUMBERS[pattern][1]
    digits = cast(value, Type.TEXT)
    return digits if token["trim"] else texts.pad("lpad", digits, integer(width), text("0"))


def to_timestamp(value: Expr, pattern: Expr | None = None) -> Expr:
    if pattern is None:
        return times.from_epoch(value)
    written = str(constant(value, "The text of to_timestamp or to_date"))
    layout = str(constant(pattern, "The format of to_timestamp or to_date"))
    strptime = re.sub("|".join(_STRPTIME), lambda found: _STRPTIME[found[0]], layout.upper())
    if "%Y" not in strptime:
        raise QueryRefused(f"The format {layout[:60]!r} has no year.", "Write the year as YYYY.")
    try:
        return Literal(datetime.strptime(written, strptime), Type.TIMESTAMPTZ)
    except (ValueError, re.error):
        raise QueryRefused(
            f"{written[:60]!r} does not fit the format {layout[:60]!r}.",
            "Formats may use YYYY, MM, DD, HH24, MI, SS, MS and US.",
        ) from None


def to_date(value: Expr, pattern: Expr) -> Expr:
    return cast(to_timestamp(value, pattern), Type.DATE)
