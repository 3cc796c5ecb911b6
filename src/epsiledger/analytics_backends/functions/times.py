"""Dates, times and intervals. The session's time zone is always UTC."""

import re

from epsiledger.analytics_backends.algebra.expressions import (
    MOMENTS,
    NUMBERS,
    Call,
    Expr,
    Literal,
    Placeholder,
    Type,
    args_of,
    integer,
    is_elapsed,
    real,
    text,
)
from epsiledger.analytics_backends.functions.casts import cast, expect, holdable, unify
from epsiledger.analytics_backends.functions.literals import DAY, EPOCH, SECOND
from epsiledger.analytics_backends.functions.numbers import arithmetic
from epsiledger.analytics_backends.functions.primitives import (
    all_of,
    boolean,
    call,
    case,
    constant,
    double,
    retyped,
)
from epsiledger.errors import QueryRefused

SPANS = (Type.INTERVAL, Type.CALENDAR)
TRUNCATIONS = ("second", "minute", "hour", "day", "week", "month", "quarter", "year")
FIELD_RANGES = {
    "minute": (0, 59),
    "hour": (0, 23),
    "day": (1, 31),
    "dow": (0, 6),
    "isodow": (1, 7),
    "doy": (1, 366),
    "week": (1, 53),
    "month": (1, 12),
    "quarter": (1, 4),
}
RISING_FIELDS = ("year", "isoyear", "decade")
_ZONE_NAME = re.compile(r"(?!Etc/)[A-Za-z]+(/[A-Za-z_-]+){1,2}")


def _timestamp(expr: Expr, where: str) -> Expr:
    """Dates and quoted literals become timestamps; whether it has a zone is kept."""
    return expr if expr.type is Type.TIMESTAMPTZ else expect(expr, Type.TIMESTAMP, where)


def _unit(expr: Expr, where: str, known: tuple[str, ...]) -> str:
    written = str(constant(expr, f"The unit of {where}")).lower()
    if (unit := written.removesuffix("s")) not in known:
        raise QueryRefused(f"{where} does not take {written!r}.", f"Use {', '.join(known)}.")
    return unit


def microseconds_since(later: Expr, earlier: Expr) -> Expr:
    moments = (_timestamp(moment, "Subtraction") for moment in (later, earlier))
    return call("microseconds_since", Type.INTERVAL, *moments)


def _parts(span: Expr) -> tuple[Expr, ...]:
    """Months and microseconds."""
    return args_of(span, "calendar") or (real(0), holdable(span))


def _span(months: Expr, microseconds: Expr) -> Expr:
    fixed = retyped(microseconds, Type.INTERVAL)
    return fixed if months == real(0) else Call("calendar", (months, fixed), Type.CALENDAR)


def shifted(moment: Expr, span: Expr) -> Expr:
    moment = _timestamp(moment, "Addition")
    for function, amount in zip(("add_months", "add_microseconds"), _parts(span), strict=True):
        if not (isinstance(amount, Literal) and amount.value == 0):
            moment = call(function, moment.type, moment, amount)
    return moment


def scaled(span: Expr, operator: str, factor: Expr) -> Expr:
    months, microseconds = _parts(span)
    is_whole = factor.type is Type.INTEGER or factor.scale == 0
    factor = cast(factor, Type.REAL)
    if span.type is Type.CALENDAR:
        if operator == "div" or not (is_whole or _is_whole_valued(factor)):
            raise QueryRefused("Months can only be multiplied by an integer.", "Add a CAST.")
        months = double("mul", months, factor)
    if not (isinstance(microseconds, Literal) and microseconds.value == 0):
        microseconds = double(operator, microseconds, factor)
    return _span(months, microseconds)


def _is_whole_valued(expr: Expr) -> bool:
    if args := args_of(expr, "add", "sub", "mul", "as"):
        return all(map(_is_whole_valued, args))
    if isinstance(expr, Literal):
        return expr.value is None or expr.value % 1 == 0
    return bool(args_of(expr, "to_real", "floor", "ceil", "trunc", "round_even", "round_away"))


def time_arithmetic(operator: str, left: Expr, right: Expr) -> Expr:
    """Add, sub, mul or div, where at least one side is a time or an interval."""
    if operator in ("add", "mul") and (right.type in MOMENTS or left.type in NUMBERS):
        left, right = right, left
    if (left.type, operator, right.type) == (Type.DATE, "add", Type.UNKNOWN):
        raise QueryRefused("Text added to a date could be days or an interval.", "Add a CAST.")
    if right.type is Type.UNKNOWN and operator in ("add", "sub"):
        right = cast(right, left.type if operator == "sub" else Type.INTERVAL)
    if left.type is Type.UNKNOWN:
        left = cast(left, right.type)
    if left.type in SPANS and right.type in NUMBERS and operator in ("mul", "div"):
        return scaled(left, operator, right)
    if operator in ("add", "sub"):
        sign = integer(1 if operator == "add" else -1)
        if left.type is Type.DATE and right.type is Type.INTEGER:
            days = scaled(Literal(float(DAY * sign.value), Type.INTERVAL), "mul", right)
            return cast(shifted(left, days), Type.DATE)
        if left.type in MOMENTS and right.type in SPANS:
            return shifted(left, right if operator == "add" else scaled(right, "mul", sign))
        if left.type in SPANS and right.type in SPANS:
            pairs = zip(_parts(left), _parts(right), strict=True)
            return _span(*(double(operator, *pair) for pair in pairs))
    if operator == "sub" and left.type in MOMENTS and right.type in MOMENTS:
        span = microseconds_since(left, right)
        if left.type is right.type is Type.DATE:
            return call("to_integer", Type.INTEGER, double("div", span, real(DAY)))
        return span
    raise QueryRefused(f"This arithmetic on {left.type} and {right.type} is not defined.")


def date_trunc(unit: Expr, moment: Expr, zone: Expr | None = None) -> Expr:
    grain = _unit(unit, "date_trunc", TRUNCATIONS)
    if zone is None:
        kind = Type.TIMESTAMP if moment.type is Type.TIMESTAMP else Type.TIMESTAMPTZ
        return call("date_trunc", kind, _timestamp(moment, "date_trunc"), text(grain))
    moment = expect(moment, Type.TIMESTAMPTZ, "date_trunc")
    local_time = at_time_zone(zone, moment)  # which refuses an unknown zone
    if grain in ("second", "minute"):  # they start at once in every zone
        return date_trunc(unit, moment)
    start = at_time_zone(zone, date_trunc(unit, local_time))
    if grain != "hour":
        return start
    # A time in the hour that clocks repeat is read as the later one.
    earlier = shifted(start, Literal(-3600.0 * SECOND, Type.INTERVAL))
    return case([(boolean("lt", moment, start), earlier)], start)


def extract(field: Expr, value: Expr) -> Expr:
    if value.type in SPANS:
        return _extract_from_span(field, holdable(value))
    unit = _unit(field, "EXTRACT", ("epoch", "second", *FIELD_RANGES, *RISING_FIELDS))
    moment = _timestamp(value, "EXTRACT")
    if unit in ("epoch", "second"):
        start = EPOCH if unit == "epoch" else date_trunc(text("minute"), moment)
        return double("div", microseconds_since(moment, start), real(SECOND), kind=Type.NUMERIC)
    return cast(call("date_part", Type.INTEGER, moment, text(unit)), Type.NUMERIC)


def _extract_from_span(field: Expr, span: Expr) -> Expr:
    if _unit(field, "EXTRACT from an interval", ("epoch", "day")) == "epoch":
        return double("div", span, real(SECOND), kind=Type.NUMERIC)
    if not is_elapsed(span):
        # PostgreSQL keeps the days of such an interval apart from its hours.
        raise QueryRefused("Only a difference of two times has a `day` here.", "Extract `epoch`.")
    return call("trunc", Type.NUMERIC, double("div", span, real(DAY)), scale=0)


def date_part(field: Expr, value: Expr) -> Expr:
    return cast(extract(field, value), Type.REAL)


def date_bin(stride: Expr, moment: Expr, origin: Expr) -> Expr:
    stride = holdable(cast(stride, Type.INTERVAL) if stride.type is Type.UNKNOWN else stride)
    if constant(expect(stride, Type.INTERVAL, "date_bin"), "The stride of date_bin") <= 0:
        raise QueryRefused("The stride of date_bin must be positive.")
    if Type.TIMESTAMP not in (moment.type, origin.type):
        moment = expect(moment, Type.TIMESTAMPTZ, "date_bin")
    moment, origin = unify([_timestamp(moment, "date_bin"), origin], "date_bin")
    bins = call("floor", Type.REAL, double("div", microseconds_since(moment, origin), stride))
    return shifted(origin, scaled(stride, "mul", bins))


def at_time_zone(zone: Expr, moment: Expr) -> Expr:
    name = "UTC" if isinstance(zone, Placeholder) else str(constant(zone, "A time zone"))
    if moment.type is Type.TIMESTAMP:
        function, kind = "from_zone", Type.TIMESTAMPTZ
    else:
        function, kind = "to_zone", Type.TIMESTAMP
        moment = expect(moment, Type.TIMESTAMPTZ, "AT TIME ZONE")
    if name.upper() in ("UTC", "GMT", "ETC/UTC", "Z"):
        return retyped(moment, kind)
    if not _ZONE_NAME.fullmatch(name):  # engines read offsets and abbreviations differently
        raise QueryRefused(f"{name!r} is not a time zone's name.", "Use one like 'Europe/Oslo'.")
    call(function, kind, EPOCH, text(name))  # an unknown zone is refused here
    return call(function, kind, moment, text(name))


def from_epoch(seconds: Expr) -> Expr:
    seconds = expect(seconds, Type.REAL, "to_timestamp")
    span = scaled(Literal(float(SECOND), Type.INTERVAL), "mul", seconds)
    return retyped(shifted(EPOCH, span), Type.TIMESTAMPTZ)


def make_date(year: Expr, month: Expr, day: Expr) -> Expr:
    year, month, day = (expect(arg, Type.INTEGER, "make_date") for arg in (year, month, day))
    months = arithmetic("add", arithmetic("mul", year, integer(12)), month)
    since_1970 = cast(arithmetic("sub", months, integer(1970 * 12 + 1)), Type.REAL)
    first = cast(call("add_months", Type.TIMESTAMP, EPOCH, since_1970), Type.DATE)
    made = time_arithmetic("add", first, arithmetic("sub", day, integer(1)))
    # A day or month past its range has run on into the next.
    exists = (
        boolean("eq", call("date_part", Type.INTEGER, made, text(unit)), wanted)
        for unit, wanted in (("month", month), ("day", day))
    )
    return case([(all_of(exists), made)])
