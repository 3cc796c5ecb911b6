"""One field of a form, tied to one setting of a policy's document."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from epsiledger.gateway.console.forms import Fields

Node = dict[str, Any]
Choice = str | tuple[str, str]  # a value, or a value and its words


def as_text(value: Any) -> str:
    """Without loss, so that it reads back as the same value."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else str(value)


def as_lines(values: Iterable[Any] | None) -> str:
    return "\n".join(map(as_text, values or ()))


def lines_of(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


@dataclass(frozen=True)
class Setting:
    name: str  # its path, with dots between
    label: str
    kind: Literal["text", "number", "choice", "check", "checks", "lines"] = "text"
    hint: str = ""
    choices: Sequence[Choice] = ()
    is_required: bool = False
    is_wide: bool = False

    def shown(self, node: Node) -> list[str]:
        """As a browser would send it, untouched."""
        value: Any = node
        for step in self.name.split("."):
            value = (value or {}).get(step)
        if self.kind == "check":
            return ["on"] if value else []
        if self.kind == "checks":
            return list(value or ())
        return [as_lines(value) if self.kind == "lines" else as_text(value)]

    def write(self, node: Node, fields: Fields) -> None:
        """A field that was left alone changes nothing, even if a form cannot hold its value."""
        sent = fields.all(self.name)
        if sorted(sent) == sorted(self.shown(node)):
            return
        *parents, last = self.name.split(".")
        for step in parents:
            node[step] = node.get(step) or {}
            node = node[step]
        text = fields[self.name]
        if self.kind in ("check", "checks", "lines"):
            node[last] = {"check": bool(text), "checks": sent, "lines": lines_of(text)}[self.kind]
        elif text.strip():
            node[last] = text if self.kind == "choice" else text.strip()
        else:
            node.pop(last, None)
