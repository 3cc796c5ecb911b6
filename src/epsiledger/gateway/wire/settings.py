"""A session's settings. One that would change how answers read is refused, never ignored."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from epsiledger.gateway.wire import limits, prices
from epsiledger.gateway.wire.errors import State, WireError, over_limit
from epsiledger.gateway.wire.text_format import TRUTHS

ISOLATION_LEVELS = ("read uncommitted", "read committed", "repeatable read", "serializable")
ACTING = ("session_authorization", "role")  # the settings that name an end user

_NO_ROLE = "none"
_MESSAGE_LEVELS = ("debug", *(f"debug{n}" for n in range(1, 6)), "log", "notice")
_QUIET_LEVELS = ("warning", "error")
_UTC = re.compile(
    r"(etc/)?(utc|uct|gmt|greenwich|universal|zulu|z)?([-+]?0+(\.0+|(:00){1,2})?)?", re.IGNORECASE
)
_DURATION = re.compile(r"(\d{1,10}(?:\.\d+)?)\s*(ms|s|min|h|d|)")
_UNIT_SECONDS = {"": 0.001, "ms": 0.001, "s": 1, "min": 60, "h": 3600, "d": 86_400}

Check = Callable[[str, str], str]  # from a name and a value as written, to the value as shown


def _invalid(name: str, written: str, way_out: str) -> WireError:
    cause = f"`{name}` cannot be {written[:60]!r}."
    return WireError(State.INVALID_PARAMETER_VALUE, cause, way_out)


def _anything(_: str, written: str) -> str:
    return written


def _fixed(name: str, _: str) -> str:
    raise WireError(State.CANT_CHANGE_RUNTIME_PARAM, f"`{name}` cannot be changed.")


def _one_of(*allowed: str) -> Check:
    def check(name: str, written: str) -> str:
        if written.lower() not in allowed:
            raise _invalid(name, written, f"Give one of: {', '.join(allowed)}.")
        return written.lower()

    return check


def _switch(name: str, written: str) -> str:
    if written.lower() not in TRUTHS:
        raise _invalid(name, written, "Give on or off.")
    return "on" if TRUTHS[written.lower()] else "off"


def _duration(name: str, written: str) -> str:
    if not _DURATION.fullmatch(written):
        raise _invalid(name, written, "Give milliseconds, or a time such as '30s'.")
    return written


def _encoding(name: str, written: str) -> str:
    spellings = {"utf8": "UTF8", "unicode": "UTF8", "sqlascii": "SQL_ASCII"}  # none converts
    if encoding := spellings.get(re.sub(r"\W|_", "", written.lower())):
        return encoding
    raise _invalid(name, written, "Use UTF8.")


def _date_style(name: str, written: str) -> str:
    parts = set(written.upper().replace(",", " ").split())
    if not parts <= {"ISO", "MDY", "DMY", "YMD"}:
        raise _invalid(name, written, "Use ISO, and to_char for other styles.")
    return f"ISO, {min(parts - {'ISO'}, default='MDY')}"


def _zone(name: str, written: str) -> str:
    if written and _UTC.fullmatch(written):
        return "UTC"
    raise _invalid(
        name, written, "The session is always in UTC. Convert in the query, with AT TIME ZONE."
    )


@dataclass(frozen=True)
class _Setting:
    name: str
    default: str
    check: Check = _anything
    is_reported: bool = False  # clients are told its value, and of each change


_SETTINGS = {
    each.name.lower(): each
    for each in (
        _Setting("application_name", "", is_reported=True),
        _Setting("bytea_output", "hex", _one_of("hex")),
        _Setting("client_encoding", "UTF8", _encoding, is_reported=True),
        _Setting("client_min_messages", "notice", _one_of(*_MESSAGE_LEVELS, *_QUIET_LEVELS)),
        _Setting("DateStyle", "ISO, MDY", _date_style, is_reported=True),
        _Setting("default_table_access_method", "heap", _one_of("heap")),
        _Setting("default_transaction_deferrable", "off", _switch),
        _Setting("default_transaction_isolation", "read committed", _one_of(*ISOLATION_LEVELS)),
        _Setting("default_transaction_read_only", "off", _switch, is_reported=True),
        _Setting("extra_float_digits", "1"),
        _Setting("idle_in_transaction_session_timeout", "0", _duration),
        _Setting("in_hot_standby", "off", _fixed, is_reported=True),
        _Setting("integer_datetimes", "on", _fixed, is_reported=True),
        _Setting("IntervalStyle", "postgres", _one_of("postgres"), is_reported=True),
        _Setting("is_superuser", "off", _fixed, is_reported=True),
        _Setting("jit", "off", _switch),
        _Setting("lc_collate", "C", _fixed),
        _Setting("lc_ctype", "C.UTF-8", _fixed),
        *(_Setting(f"lc_{each}", "C") for each in ("messages", "monetary", "numeric", "time")),
        _Setting("lock_timeout", "0", _duration),
        _Setting("max_identifier_length", "63", _fixed),
        _Setting("max_index_keys", "32", _fixed),
        _Setting("role", _NO_ROLE),
        _Setting("search_path", '"$user", public'),
        _Setting("server_encoding", "UTF8", _fixed, is_reported=True),
        _Setting("server_version", "15.0", _fixed, is_reported=True),
        _Setting("server_version_num", "150000", _fixed),
        _Setting("session_authorization", "", is_reported=True),
        _Setting("standard_conforming_strings", "on", _one_of("on"), is_reported=True),
        _Setting("statement_timeout", "0", _duration),
        _Setting("TimeZone", "UTC", _zone, is_reported=True),
        _Setting("transaction_deferrable", "off", _switch),
        _Setting("transaction_isolation", "read committed", _one_of(*ISOLATION_LEVELS)),
        _Setting("transaction_read_only", "off", _switch),
        _Setting("work_mem", "4MB"),
        # The defaults of these two are the dataset's.
        _Setting("epsilon", "", prices.checked_price),
        _Setting("delta", "", prices.checked_price),
        _Setting("error", "", prices.checked_price),
        _Setting("mechanism", "auto", prices.checked_price),
        _Setting("fresh", "off", prices.checked_price),
    )
}
_DEFAULTS = {name: each.default for name, each in _SETTINGS.items()}
_REPORTED = {name: each.name for name, each in _SETTINGS.items() if each.is_reported}


def key_of(name: str) -> str:
    """As in PostgreSQL, a name with a dot is the client's own, unless its prefix is taken."""
    key = name.lower().removeprefix(prices.PREFIX)
    is_custom = "." in key and key == name.lower() and len(key) <= limits.SETTING_CHARACTERS
    if key not in _SETTINGS and not is_custom:
        raise unknown_setting(name)
    return key


def unknown_setting(name: str) -> WireError:
    return WireError(
        State.UNDEFINED_OBJECT, f"There is no setting `{name[:60]}`.", "SHOW ALL lists them."
    )


def label_of(key: str) -> str:
    return _SETTINGS[key].name if key in _SETTINGS else key


def _checked(key: str, written: str) -> str:
    if len(written) > limits.SETTING_CHARACTERS:
        raise _invalid(key, written, f"Give at most {limits.SETTING_CHARACTERS:,} characters.")
    return _SETTINGS[key].check(key, written) if key in _SETTINGS else written


@dataclass(frozen=True)
class Settings:
    """Each change makes new ones, so a transaction rolls back by keeping the old."""

    at_start: Mapping[str, str]  # what RESET goes back to
    for_session: Mapping[str, str] = field(default_factory=dict)
    for_transaction: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def starting(cls, user: str, given: Mapping[str, str]) -> "Settings":
        keyed = {key_of(name): value for name, value in given.items()}
        checked = {key: _checked(key, value) for key, value in keyed.items()}
        return cls(_DEFAULTS | {"session_authorization": user} | checked)

    def __getitem__(self, key: str) -> str:
        return self.for_transaction.get(key, self.for_session.get(key, self.at_start.get(key, "")))

    def changed(self, name: str, written: str | None, is_local: bool) -> "Settings":
        key = key_of(name)
        value = self.at_start.get(key, "") if written is None else _checked(key, written)
        if len({key, *self.for_session, *self.for_transaction} - _SETTINGS.keys()) > (
            limits.CUSTOM_SETTINGS
        ):
            raise over_limit(f"{limits.CUSTOM_SETTINGS} settings of its own", "Send RESET ALL.")
        new = {key: value} | ({"role": _NO_ROLE} if key == "session_authorization" else {})
        if is_local or key.startswith("transaction_"):
            return Settings(self.at_start, self.for_session, {**self.for_transaction, **new})
        others = {each: kept for each, kept in self.for_transaction.items() if each not in new}
        return Settings(self.at_start, {**self.for_session, **new}, others)

    def after_commit(self) -> "Settings":
        return Settings(self.at_start, self.for_session)

    def reset(self) -> "Settings":
        """As in PostgreSQL, RESET ALL does not change whom the session acts for."""
        kept = (
            {key: values[key] for key in ACTING if key in values}
            for values in (self.for_session, self.for_transaction)
        )
        return Settings(self.at_start, *kept)

    def discard(self) -> "Settings":
        return Settings(self.at_start)

    def shown(self, default_epsilon: float, default_delta: float) -> dict[str, str]:
        """Every setting, by its name in lower case."""
        values = {**self.at_start, **self.for_session, **self.for_transaction}
        for mode in ("transaction_isolation", "transaction_read_only", "transaction_deferrable"):
            values[mode] = self.for_transaction.get(mode, values[f"default_{mode}"])
        values["epsilon"] = values["epsilon"] or str(default_epsilon)
        values["delta"] = values["delta"] or str(default_delta)
        return values | {prices.PREFIX + name: values[name] for name in prices.ALLOWED}

    @property
    def reported(self) -> dict[str, str]:
        return {name: self[key] for key, name in _REPORTED.items()}

    @property
    def end_user(self) -> str:
        return self["session_authorization"] if self["role"] == _NO_ROLE else self["role"]

    @property
    def price(self) -> dict[str, str]:
        return {name: self[name] for name in prices.ALLOWED if self[name]}

    @property
    def timeout_seconds(self) -> float | None:
        found = _DURATION.fullmatch(self["statement_timeout"])
        return (float(found[1]) * _UNIT_SECONDS[found[2]] or None) if found else None

    def lets_through(self, severity: str) -> bool:
        return self["client_min_messages"] in (*_MESSAGE_LEVELS, severity.lower())
