"""The text of an array of one dimension, such as `{a,"b c",NULL}`."""

import re
from collections.abc import Iterable

_NEEDS_QUOTES = re.compile(r'[\s{},"\\]|^$|^null$', re.IGNORECASE)
_ELEMENT = re.compile(r'\s*+(?:"((?:[^"\\]|\\.)*+)"\s*+|((?:[^{},"\\]|\\.)++))(,|\Z)', re.DOTALL)
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)


def write_array(elements: Iterable[str | None]) -> str:
    return "{" + ",".join(map(_write_element, elements)) + "}"


def _write_element(element: str | None) -> str:
    if element is None:
        return "NULL"
    if not _NEEDS_QUOTES.search(element):
        return element
    return '"' + element.replace("\\", "\\\\").replace('"', '\\"') + '"'


def read_array(written: str) -> list[str | None]:
    written = written.strip()
    if not (written.startswith("{") and written.endswith("}")):
        raise ValueError("an array is written in braces")
    inside = written[1:-1].strip()
    elements: list[str | None] = []
    position, has_more = 0, bool(inside)
    while has_more:
        found = _ELEMENT.match(inside, position)
        if not found:
            raise ValueError("an element is malformed")
        quoted, bare, comma = found.groups()
        if bare and bare.strip().upper() == "NULL":
            elements.append(None)
        else:
            elements.append(_ESCAPED.sub(r"\1", bare.strip() if bare else quoted))
        position, has_more = found.end(), bool(comma)
    return elements
