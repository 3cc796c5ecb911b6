"""Keep passwords out of all that is shown, and put them back where a mask is returned."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from epsiledger.errors import SetupError
from epsiledger.policy.faults import Location

if TYPE_CHECKING:  # a client reads specs with this, and has no need of the mechanisms
    from epsiledger.policy.models import Policy

MASK = "********"

_VARIABLE = re.compile(r"\$\{\w+\}")
_SECRET_PARAMETER = re.compile(
    r"([?&;\s](?=[^=?&;\s]*(?:pass|secret|token|key|%))[^=?&;\s]*+=)([^&]*)", re.I
)
# Up to the last @, since a password that should have been escaped may hold anything.
_PASSWORD = re.compile(r"(://[^:]*:)(.*)(?=@)", re.S)
_AFTER_HOST = re.compile(r"(://[^/?#]*[/?#])(.+)", re.S)


def _mask(found: re.Match[str]) -> str:
    return found[0] if _VARIABLE.fullmatch(found[2]) else found[1] + MASK


def redact_url(url: str) -> str:
    return _PASSWORD.sub(_mask, _SECRET_PARAMETER.sub(_mask, url))


def without_secrets_of(url: str, message: str) -> str:
    """A driver quotes a password that it cannot parse, or takes a part of it for the host."""
    secrets = [found[2] for each in (_SECRET_PARAMETER, _PASSWORD) for found in each.finditer(url)]
    parts = [part for each in secrets for part in re.split(r"[@/:?#]", each) if len(part) > 2]
    for secret in filter(None, (*secrets, *parts)):
        message = message.replace(secret, MASK)
    return message


def _redact_text(where: Location, text: str) -> str:
    if where[0] == "datasets":
        return redact_url(text) if where[2:] == ("source",) else text
    if where[0] == "alerts" and "://" in text:  # many receivers take a secret path for a password
        return _AFTER_HOST.sub(_mask, redact_url(text))
    return redact_url(text) if "://" in text else text


def _with_texts(value: Any, change: Callable[[Location, str], str], where: Location = ()) -> Any:
    if isinstance(value, dict):
        return {name: _with_texts(each, change, (*where, name)) for name, each in value.items()}
    if isinstance(value, list):
        return [_with_texts(each, change, (*where, at)) for at, each in enumerate(value)]
    return change(where, value) if isinstance(value, str) else value


def redacted(value: Any, where: Location = ()) -> Any:
    """A policy's document, or the part of one that is at `where`."""
    return _with_texts(value, _redact_text, where)


def with_secrets_of(base: "Policy", edited: "Policy") -> "Policy":
    """A masked value stands for the base's only while all the rest of it is the same. So nobody
    can have a password that they do not know sent to another host."""
    hidden: dict[str, dict[Location, str]] = {}

    def collect(where: Location, text: str) -> str:
        if (shown := _redact_text(where, text)) != text:
            hidden.setdefault(shown, {})[where] = text
        return text

    def restore(where: Location, text: str) -> str:
        if MASK not in text or _redact_text(where, text.replace(MASK, "x")) != text:
            return text
        known = hidden.get(text, {})
        alike = {each for at, each in known.items() if (at[0], at[-1]) == (where[0], where[-1])}
        if where in known or len(alike) == 1:
            return known.get(where) or alike.pop()
        raise SetupError(
            f"`{'.'.join(map(str, where))}` holds {MASK}, but is not as the ledger showed it. "
            "Write the secret in full, or leave the whole value as it was."
        )

    _with_texts(base.model_dump(mode="json"), collect)
    return edited.model_validate(_with_texts(edited.model_dump(mode="json"), restore))
