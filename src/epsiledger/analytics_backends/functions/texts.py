"""Functions of text, and pattern matching."""

import re
from functools import reduce

from epsiledger.analytics_backends import limits
from epsiledger.analytics_backends.algebra.expressions import (
    Expr,
    Literal,
    Placeholder,
    Type,
    integer,
    is_null_literal,
    null,
    text,
)
from epsiledger.analytics_backends.functions.casts import cast, expect
from epsiledger.analytics_backends.functions.numbers import arithmetic
from epsiledger.analytics_backends.functions.primitives import (
    boolean,
    call,
    case,
    choice,
    clamped,
    constant,
)
from epsiledger.errors import QueryRefused, TooLarge

_FAR = 10**9  # past the end of any text, and within 32 bits
_SHORT_ARGUMENT = 100
# What both PostgreSQL and RE2 read alike, and match without backtracking.
_UNSHARED_SYNTAX = re.compile(r"\\[^dDsSwW\W]|\(\?(?!:)|\[[.=]|^\*\*\*|\{\d*,?\d{3}|\{\d{3}")


def _text(expr: Expr, where: str) -> Expr:
    return expect(expr, Type.TEXT, where)


def _position(expr: Expr, where: str) -> Expr:
    return clamped(expect(expr, Type.INTEGER, where), -_FAR, _FAR)


def _short(expr: Expr, where: str) -> Expr:
    """An argument whose length multiplies the work."""
    if len(constant(_text(expr, where), f"This argument of {where}")) > _SHORT_ARGUMENT:
        raise TooLarge(f"An argument of {where} is over {_SHORT_ARGUMENT} characters long.")
    return _text(expr, where)


def change_case(function: str, expr: Expr) -> Expr:
    return call(function, Type.TEXT, _text(expr, function))


def length(expr: Expr) -> Expr:
    return call("length", Type.INTEGER, _text(expr, "length"))


def joined(*parts: Expr) -> Expr:
    """As `||` does it: NULL if any part is."""
    texts = [cast(part, Type.TEXT) for part in parts]
    return reduce(lambda left, right: call("concat", Type.TEXT, left, right), texts)


def concat(first: Expr, *rest: Expr) -> Expr:
    parts = (cast(part, Type.TEXT) for part in (first, *rest))
    if any(part.type is Type.BOOLEAN for part in (first, *rest)):
        raise QueryRefused("concat does not take booleans here.", "Cast them to text.")
    return joined(*(choice("coalesce", part, text("")) for part in parts))


def end(function: str, expr: Expr, count: Expr) -> Expr:
    """`function` is left or right."""
    return call(function, Type.TEXT, _text(expr, function), _position(count, function))


def substring(expr: Expr, start: Expr, count: Expr | None = None) -> Expr:
    start = _position(start, "substring")
    count = _position(count or integer(_FAR), "substring")
    count = case([(boolean("le", integer(0), count), count)])
    # Positions before the first character count, but hold nothing.
    first = clamped(start, 1, _FAR)
    kept = clamped(arithmetic("sub", arithmetic("add", start, count), first), 0, _FAR)
    return call("substr", Type.TEXT, _text(expr, "substring"), first, kept)


def substring_from(expr: Expr, start: Expr, count: Expr | None = None) -> Expr:
    """Under the name `substring`, PostgreSQL takes a text for a pattern, even if it is '2'."""
    if start.type in (Type.TEXT, Type.UNKNOWN) and not isinstance(start, Placeholder):
        raise QueryRefused("substring takes a position here, and not a pattern.", "Use a number.")
    return substring(expr, start, count)


def trim(function: str, expr: Expr, characters: Expr | None = None) -> Expr:
    """`function` is ltrim, rtrim or btrim."""
    if function == "btrim":
        return trim("ltrim", trim("rtrim", expr, characters), characters)
    return call(function, Type.TEXT, _text(expr, function), _short(characters or text(" "), "trim"))


def pad(function: str, expr: Expr, width: Expr, filler: Expr | None = None) -> Expr:
    width = clamped(expect(width, Type.INTEGER, function), 0, limits.BUILT_TEXT_CHARACTERS)
    filler = _short(filler or text(" "), function)
    if filler == text(""):
        return end("left", expr, width)
    return call(function, Type.TEXT, _text(expr, function), width, filler)


def strpos(expr: Expr, sought: Expr) -> Expr:
    return call("strpos", Type.INTEGER, _text(expr, "strpos"), _short(sought, "strpos"))


def starts_with(expr: Expr, prefix: Expr) -> Expr:
    return boolean("eq", strpos(expr, prefix), integer(1))


def replace(expr: Expr, old: Expr, new: Expr) -> Expr:
    args = _text(expr, "replace"), _short(old, "replace"), _short(new, "replace")
    return call("replace", Type.TEXT, *args)


def split_part(expr: Expr, separator: Expr, field: Expr) -> Expr:
    field, separator = _position(field, "split_part"), _short(separator, "split_part")
    if constant(field, "The field of split_part") == 0 or separator == text(""):
        raise QueryRefused("split_part needs a separator, and a field other than 0.")
    return call("split_part", Type.TEXT, _text(expr, "split_part"), separator, field)


def _pattern(expr: Expr) -> str:
    pattern: str = constant(_text(expr, "A pattern"), "A pattern")
    if len(pattern) > limits.PATTERN_CHARACTERS:
        raise TooLarge(f"A pattern is over {limits.PATTERN_CHARACTERS} characters long.")
    return pattern


def _matches(expr: Expr, pattern: str, any_case: bool) -> Expr:
    function = "matches_any_case" if any_case else "matches"
    boolean(function, text(""), text(pattern))  # a bad pattern is refused here
    return boolean(function, _text(expr, "Pattern matching"), text(pattern))


def matches(expr: Expr, pattern: Expr, any_case: bool) -> Expr:
    if is_null_literal(pattern):
        return null(Type.BOOLEAN)
    if found := _UNSHARED_SYNTAX.search(_pattern(pattern).replace("\\\\", "")):
        raise QueryRefused(
            f"`{found[0]}` is not supported in a regular expression.",
            "Use classes, groups, anchors, alternatives and counts under 100.",
        )
    return _matches(expr, _pattern(pattern), any_case)


def like(expr: Expr, pattern: Expr, any_case: bool, escape: Expr | None = None) -> Expr:
    """Run as a regular expression, since LIKE itself backtracks."""
    if is_null_literal(pattern):
        return null(Type.BOOLEAN)
    mark = constant(escape or Literal("\\", Type.TEXT), "ESCAPE")
    parts = ["^"]
    characters = iter(_pattern(pattern))
    for character in characters:
        if character != mark and character in "%_":
            parts.append(".*" if character == "%" else ".")
            continue
        literal = next(characters, None) if character == mark else character
        if literal is None or len(mark) > 1:
            raise QueryRefused("A LIKE escape is one character, and cannot end the pattern.")
        parts.append(re.sub(r"([\\^$.|?*+()\[\]{}])", r"\\\1", literal))
    parts = parts[:-1] if parts[-1] == ".*" else [*parts, "$"]
    return _matches(expr, "".join(parts), any_case)
