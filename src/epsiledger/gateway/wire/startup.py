"""What a new socket begins with: encryption, and a startup message or a cancel request."""

import re
import ssl
from dataclasses import dataclass

from epsiledger.gateway.wire import limits, messages
from epsiledger.gateway.wire.channel import Channel
from epsiledger.gateway.wire.errors import FatalError, State
from epsiledger.gateway.wire.messages import Fields

_VERSION = 3 << 16
_CANCEL_REQUEST, _TLS_REQUEST, _GSS_REQUEST = 80877102, 80877103, 80877104

_OPTION_WORD = re.compile(r"(?:\\.|\S)+")
_OPTION = re.compile(r"(?:-c|--)([^=]+)=(.*)")


@dataclass(frozen=True)
class CancelRequest:
    key: bytes


@dataclass(frozen=True)
class Startup:
    user: str
    database: str
    settings: dict[str, str]


async def read_opening(channel: Channel, tls: ssl.SSLContext | None) -> Startup | CancelRequest:
    may_request = {_TLS_REQUEST, _GSS_REQUEST}
    while True:
        fields = Fields(await channel.read_body(limits.STARTUP_BYTES))
        code = fields.integer()
        if code == _CANCEL_REQUEST:  # most clients send it in the clear, even beside TLS
            return CancelRequest(fields.take(8))
        if code not in may_request:
            break
        may_request.remove(code)
        if code == _TLS_REQUEST and tls:
            await channel.start_tls(tls)
        else:
            channel.send(b"N")
    if code >> 16 != _VERSION >> 16:
        raise FatalError(State.FEATURE_NOT_SUPPORTED, "Only version 3 of the protocol is spoken.")
    if tls and not channel.is_encrypted and not channel.is_local:
        raise FatalError(
            State.INVALID_AUTHORIZATION_SPECIFICATION,
            "This gateway needs TLS.",
            "Connect with sslmode=verify-full.",
        )
    given = {name: fields.string() for name in iter(fields.string, "")}
    fields.end()
    extensions = [name for name in given if name.startswith("_pq_.")]
    if code != _VERSION or extensions:
        channel.send(messages.negotiate_version(_VERSION, extensions))
    return _startup({name: value for name, value in given.items() if name not in extensions})


def _startup(given: dict[str, str]) -> Startup:
    user = given.pop("user", "")
    if not user:
        raise FatalError(State.INVALID_AUTHORIZATION_SPECIFICATION, "No user is named.")
    database = given.pop("database", "") or user
    # JDBC sends its machine's zone unasked, in this spelling. It is told UTC, and goes by that.
    given.pop("TimeZone", None)
    options = _options(given.pop("options", ""))
    return Startup(user, database, options | given)


def _options(written: str) -> dict[str, str]:
    """`-c name=value` and `--name=value`. A backslash keeps a space within a value."""
    words = (re.sub(r"\\(.)", r"\1", word) for word in _OPTION_WORD.findall(written))
    settings = {}
    for word in words:
        found = _OPTION.fullmatch(word + next(words, "") if word == "-c" else word)
        if not found:
            raise FatalError(
                State.SYNTAX_ERROR,
                f"The option `{word[:60]}` is not understood.",
                "Write options as `-c epsilon=0.5`.",
            )
        settings[found[1].replace("-", "_")] = found[2]
    return settings
