"""What a browser sent: a posted form, or the fields of an address."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Request
from pydantic import ValidationError

from epsiledger.errors import QueryRefused, TooLarge
from epsiledger.gateway.console.formats import sentence
from epsiledger.gateway.console.guards import check_origin

_MOST_FIELDS = 20_000
_PLAINER = {"missing": "fill it in", "string_pattern_mismatch": "write it as its hint says"}


class Fields:
    """A field that was not sent reads as empty, as one left blank does."""

    def __init__(self, encoded: bytes) -> None:
        try:
            pairs = parse_qsl(encoded.decode(errors="replace"), True, max_num_fields=_MOST_FIELDS)
        except ValueError:
            raise TooLarge(f"The form has over {_MOST_FIELDS:,} fields.") from None
        self._values: dict[str, list[str]] = {}
        for name, value in pairs:
            if "\0" in value:
                raise QueryRefused("A field holds a NUL character.", "Remove it.")
            self._values.setdefault(name, []).append(value.replace("\r\n", "\n"))

    def __getitem__(self, name: str) -> str:
        return self._values.get(name, [""])[0]

    def all(self, name: str) -> list[str]:
        return self._values.get(name, [])

    def pairs(self, *left_out: str) -> list[tuple[str, str]]:
        kept = (name for name in self._values if name not in left_out)
        return [(name, value) for name in kept for value in self._values[name]]

    def filled(self, *names: str) -> dict[str, str]:
        return {name: self[name] for name in names if self[name].strip()}

    def whole(self, name: str) -> int | None:
        """A page's number, a version or a place in a chain."""
        written = self[name]
        if written and not (written.isascii() and written.isdigit() and len(written) < 10):
            raise QueryRefused(f"`{name}` must be a whole number, under a billion.")
        return int(written) if written else None


async def _fields(request: Request) -> Fields:
    if request.method != "POST":
        return Fields(request.scope["query_string"])
    check_origin(request)
    return Fields(await request.body())


Sent = Annotated[Fields, Depends(_fields)]


@contextmanager
def explaining_faults(labels: Mapping[str, str]) -> Iterator[None]:
    """Turns a model's complaints into a refusal that names each field as its form does."""
    try:
        yield
    except ValidationError as error:
        faults = []
        for fault in error.errors()[:5]:
            steps = map(str, fault["loc"])
            known = [labels[step] for step in steps if step in labels]
            where = ", ".join(known)
            message = _PLAINER.get(fault["type"], fault["msg"])
            message = message.removeprefix("Value error, ").replace("Input should", "it must")
            message = message.partition(", unable to parse")[0].rstrip(".")
            faults.append(f"{where}: {message}." if where else f"{sentence(message)}.")
        raise QueryRefused("\n".join(dict.fromkeys(faults))) from None
