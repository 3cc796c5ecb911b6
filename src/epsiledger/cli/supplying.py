"""Declare once the options that say where a command goes."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from epsiledger.cli.options import DEFAULT_URL, Token, Url
from epsiledger.client.calls import Client

T = TypeVar("T")
P = ParamSpec("P")


def supplied_by(
    make: Callable[..., T],
) -> Callable[[Callable[Concatenate[T, P], None]], Callable[..., None]]:
    """The command takes the options of `make` too, and gets what that makes as its first argument.
    Typer reads options off a signature, and has no way to share a group of them."""
    shared = inspect.signature(make).parameters

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**given: Any) -> None:
            command(make(**{name: given.pop(name) for name in shared}), **given)

        _, *own = inspect.signature(command).parameters.values()
        parameters = [*own, *shared.values()]
        run.__dict__["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def client_of(url: Url = DEFAULT_URL, token: Token = "") -> Client:
    return Client(url, token)
