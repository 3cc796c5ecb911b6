"""Help for saying where a policy is wrong, and what was probably meant."""

from collections.abc import Iterable
from difflib import get_close_matches

Location = tuple[str | int, ...]

NULL_IS_NO_VALUE = "null stands for no value; leave it out, or put it in quotes if it is text"


class Misplaced(ValueError):
    """A fault that a model finds in one of its parts."""

    def __init__(self, where: Location, message: str) -> None:
        super().__init__(message)
        self.where = where


def nearest(name: str, names: Iterable[str]) -> str | None:
    found = get_close_matches(name[:200], list(names), n=1)
    return f"did you mean `{found[0]}`?" if found else None
