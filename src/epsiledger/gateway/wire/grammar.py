"""Read the statements that manage a session. Any other is a query, and is only marked up."""

import sys
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import TypeVar

from epsiledger.gateway.wire import commands, limits, oids
from epsiledger.gateway.wire.commands import Command, Query, Slot
from epsiledger.gateway.wire.errors import State, WireError
from epsiledger.gateway.wire.prices import price_in_comments
from epsiledger.gateway.wire.settings import ISOLATION_LEVELS
from epsiledger.gateway.wire.words import Kind, Reading, Written, split

T = TypeVar("T")

_SELECT_OPENINGS = ("select", "with", "values", "table", "(")
_SPELLED_OUT = {
    "time zone": "timezone",
    "transaction isolation level": "transaction_isolation",
    "session authorization": "session_authorization",
}
_SET_WITHOUT_TO = _SPELLED_OUT | {"names": "client_encoding", "schema": "search_path"}
_MODES = {
    **{f"isolation level {level}": ("transaction_isolation", level) for level in ISOLATION_LEVELS},
    "read only": ("transaction_read_only", "on"),
    "read write": ("transaction_read_only", "off"),
    "deferrable": ("transaction_deferrable", "on"),
    "not deferrable": ("transaction_deferrable", "off"),
}
_STEPS = {
    "next": ("forward", 1),
    "prior": ("backward", 1),
    "first": ("absolute", 1),
    "last": ("absolute", -1),
}
_ARRAY_ARGUMENTS = [[each, "(", ")"] for each in ("any", "some", "all")]
_LONGEST_TYPE_WORDS = 4  # timestamp with time zone


def read_commands(sql: str) -> list[Command]:
    return [_command(written) for written in split(sql)]


def _command(written: Written) -> Command:
    verb = written.words[0].bare
    if verb not in _VERBS:
        return _query(written)
    reading = Reading(written)
    reading.expect(verb)
    command = _VERBS[verb](reading)
    reading.end()
    return command


def _query(written: Written) -> Query:
    return Query(
        written.sql,
        is_select=written.words[0].bare in _SELECT_OPENINGS,
        slots=tuple(_slots(written)),
        price=price_in_comments(written.comments),
    )


def _rest_as_query(reading: Reading) -> Query:
    if not reading.next:
        raise reading.error()
    query = _query(reading.written.from_word(reading.position))
    reading.position = len(reading.written.words)
    return query


def _slots(written: Written) -> Iterator[Slot]:
    words = written.words
    for index, (sign, digits) in enumerate(pairwise(words)):
        if sign.bare != "$" or digits.kind is not Kind.NUMBER or sign.end != digits.start:
            continue
        number = int(digits.text[:9]) if digits.text.isdecimal() else 0
        if not 1 <= number <= limits.PARAMETERS:
            raise WireError(
                State.UNDEFINED_PARAMETER, f"There is no parameter ${digits.text[:20]}."
            )
        before = [word.bare for word in words[max(index - 2, 0) : index]]
        after = words[index + 2 : index + 6 + _LONGEST_TYPE_WORDS]
        following = [word.bare for word in after]
        element, rest = _array_type(following[1:])
        if element and following[0] == "::":
            yield Slot(number, sign.start, after[-len(rest) - 1].end, True, f"::{element}")
        elif element and [*before, following[0], *rest[:1]] == ["cast", "(", "as", ")"]:
            yield Slot(number, words[index - 2].start, after[-len(rest)].end, True, f"::{element}")
        else:
            takes_array = [*before, *following[:1]] in _ARRAY_ARGUMENTS
            yield Slot(number, sign.start, digits.end, takes_array)


def _array_type(words: list[str]) -> tuple[str, list[str]]:
    """If these begin with a type such as `text[]`, its elements' type and the words after it."""
    for size in range(1, _LONGEST_TYPE_WORDS + 1):
        if words[size : size + 2] == ["[", "]"] and (name := " ".join(words[:size])) in oids.NAMED:
            return name, words[size + 2 :]
    return "", []


def _listed(reading: Reading, item: Callable[[Reading], T]) -> list[T]:
    items = [item(reading)]
    while reading.accept(","):
        items.append(item(reading))
    return items


def _in_parentheses(reading: Reading, item: Callable[[Reading], T]) -> tuple[T, ...]:
    if not reading.accept("("):
        return ()
    items = _listed(reading, item)
    reading.expect(")")
    return tuple(items)


def _name_or_all(reading: Reading) -> str | None:
    return None if reading.accept("all") else reading.name()


def _modes(reading: Reading, prefix: str = "") -> dict[str, str | None]:
    modes: dict[str, str | None] = {}
    while reading.next:
        name, value = _MODES[reading.expect(*_MODES)]
        modes[prefix + name] = value
        reading.accept(",")
    return modes


def _begin(reading: Reading) -> Command:
    reading.accept("work", "transaction")
    return commands.Begin("BEGIN", _modes(reading))


def _start(reading: Reading) -> Command:
    reading.expect("transaction")
    return commands.Begin("START TRANSACTION", _modes(reading))


def _end(reading: Reading, commits: bool) -> Command:
    reading.accept("work", "transaction")
    if not commits and reading.accept("to savepoint", "to"):
        return commands.RollbackTo(reading.name())
    return commands.End(commits, reading.accept("and chain", "and no chain") == "and chain")


def _release(reading: Reading) -> Command:
    reading.accept("savepoint")
    return commands.Release(reading.name())


def _setting_name(reading: Reading) -> str:
    if phrase := reading.accept(*_SPELLED_OUT):
        return _SPELLED_OUT[phrase]
    parts = [reading.name()]
    while reading.accept("."):
        parts.append(reading.name())
    return ".".join(parts).lower()


def _setting_value(reading: Reading) -> str:
    literal = reading.literal()
    return reading.name() if literal is None else literal


def _set(reading: Reading) -> Command:
    if reading.accept("session characteristics as transaction"):
        return commands.Set(_modes(reading, "default_"))
    if reading.accept("session authorization"):
        return commands.Set({"session_authorization": _value_or_default(reading)})
    is_local = reading.accept("local", "session") == "local"
    if reading.accept("transaction"):
        return commands.Set(_modes(reading), is_local=True)
    if reading.accept("time zone local"):
        return commands.Set({"timezone": None}, is_local)
    if reading.accept("time zone interval"):
        offset = _setting_value(reading)
        reading.accept("hour to minute", "hour")
        return commands.Set({"timezone": offset}, is_local)
    if phrase := reading.accept(*_SET_WITHOUT_TO):
        name = _SET_WITHOUT_TO[phrase]
    else:
        name = _setting_name(reading)
        (reading.accept if name == "role" else reading.expect)("to", "=")
    return commands.Set({name: _value_or_default(reading)}, is_local)


def _value_or_default(reading: Reading) -> str | None:
    return None if reading.accept("default") else ", ".join(_listed(reading, _setting_value))


def _reset(reading: Reading) -> Command:
    if reading.accept("all"):
        return commands.ResetAll()
    return commands.Set({_setting_name(reading): None}, tag="RESET")


def _show(reading: Reading) -> Command:
    return commands.Show(None if reading.accept("all") else _setting_name(reading))


def _discard(reading: Reading) -> Command:
    what = reading.expect("all", "plans", "sequences", "temp", "temporary")
    if what == "all":
        return commands.DiscardAll()
    return commands.AlreadySo(f"DISCARD {what.removesuffix('orary').upper()}")


def _unlisten(reading: Reading) -> Command:
    if not reading.accept("*"):
        reading.name()
    return commands.AlreadySo("UNLISTEN")


def _declare(reading: Reading) -> Command:
    name = reading.name()
    options = ("binary", "asensitive", "insensitive", "scroll", "no scroll")
    chosen = list(iter(lambda: reading.accept(*options), ""))
    reading.expect("cursor")
    is_held = reading.accept("with hold", "without hold") == "with hold"
    reading.expect("for")
    return commands.Declare(name, _rest_as_query(reading), "binary" in chosen, is_held)


def _fetch(reading: Reading, only_moves: bool) -> Command:
    if step := reading.accept(*_STEPS):
        direction, count = _STEPS[step]
    else:
        direction = reading.accept("forward", "backward", "absolute", "relative") or "forward"
        written = str(sys.maxsize) if reading.accept("all") else reading.literal() or "1"
        if not written.removeprefix("-").isdecimal() or len(written) > 20:
            raise reading.error()
        count = int(written)
    reading.accept("from", "in")
    return commands.Fetch(reading.name(), direction, count, only_moves)


def _type(reading: Reading) -> int:
    oid = oids.NAMED[reading.expect(*sorted(oids.NAMED, key=len, reverse=True))]
    _in_parentheses(reading, _setting_value)  # a parameter's length or precision has no effect
    return oids.ARRAY_OF.get(oid, oid) if reading.accept("[ ]") else oid


def _prepare(reading: Reading) -> Command:
    name, types = reading.name(), _in_parentheses(reading, _type)
    reading.expect("as")
    return commands.Prepare(name, types, _rest_as_query(reading))


def _constant(reading: Reading) -> str | None:
    literal = reading.literal()
    if literal is not None or reading.accept("null"):
        return literal
    return reading.expect("true", "false")


def _execute(reading: Reading) -> Command:
    price = price_in_comments(reading.written.comments)
    return commands.Execute(reading.name(), _in_parentheses(reading, _constant), price)


def _deallocate(reading: Reading) -> Command:
    reading.accept("prepare")
    return commands.Deallocate(_name_or_all(reading))


def _copy(_: Reading) -> Command:
    raise WireError(
        State.SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION,
        "COPY is not supported.",
        "Send the SELECT itself. `psql --csv -c SQL` prints its answer as CSV.",
    )


_VERBS: dict[str, Callable[[Reading], Command]] = {
    "begin": _begin,
    "start": _start,
    **dict.fromkeys(("commit", "end"), lambda reading: _end(reading, commits=True)),
    **dict.fromkeys(("rollback", "abort"), lambda reading: _end(reading, commits=False)),
    "savepoint": lambda reading: commands.Savepoint(reading.name()),
    "release": _release,
    "set": _set,
    "reset": _reset,
    "show": _show,
    "discard": _discard,
    "unlisten": _unlisten,
    "declare": _declare,
    "fetch": lambda reading: _fetch(reading, only_moves=False),
    "move": lambda reading: _fetch(reading, only_moves=True),
    "close": lambda reading: commands.Close(_name_or_all(reading)),
    "prepare": _prepare,
    "execute": _execute,
    "deallocate": _deallocate,
    "copy": _copy,
}
