"""What every form of the policy does: find its subject, and write or remove it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, ClassVar

from epsiledger.errors import Conflict, NotFound, QueryRefused
from epsiledger.gateway.console.forms import Fields
from epsiledger.gateway.console.policy_forms.settings import Node, Setting


class Subject(ABC):
    """One thing in a document: the one at `key`, or a new one if that is empty."""

    noun: ClassVar[str]
    tab: ClassVar[str]  # the page of the policy that lists it
    blank: ClassVar[Node] = {}
    name_hint: ClassVar[str] = ""
    has_columns = False

    def __init__(self, document: Node, key: str, within: str) -> None:
        self.document, self.key, self.within = document, key, within
        try:
            holder = self._holder()
            self.node: Node = holder[self._place(holder)] if key else deepcopy(self.blank)
        except (LookupError, ValueError, TypeError):
            raise NotFound(f"That version of the policy has no such {self.noun}.") from None
        self._is_named = isinstance(holder, dict)

    @abstractmethod
    def _holder(self) -> Any:
        """The mapping by name, or the list, that it is in."""

    @abstractmethod
    def settings(self) -> Sequence[Setting]: ...

    @property
    def title(self) -> str:
        if not self.key:
            return f"New {self.noun}"
        return f"{self.noun.capitalize()} {self.key}" if self._is_named else f"Edit a {self.noun}"

    @property
    def needs_name(self) -> bool:
        return self._is_named and not self.key

    @property
    def is_removable(self) -> bool:
        return bool(self.key)

    def view(self) -> Node:
        """What the settings read and write. It may hold fields that only the form has."""
        return self.node

    def _settle(self, view: Node, fields: Fields) -> None:  # noqa: B027
        """Turn the written view back into what the policy holds."""

    def _place(self, holder: Any) -> str | int:
        return self.key if isinstance(holder, dict) else abs(int(self.key))

    def write(self, fields: Fields) -> None:
        holder, view = self._holder(), self.view()
        for setting in self.settings():
            setting.write(view, fields)
        self._settle(view, fields)
        if self.key:
            holder[self._place(holder)] = view
        elif not self._is_named:
            holder.append(view)
        else:
            holder[new_name(fields["name"], self.noun, holder)] = view

    def remove(self) -> None:
        holder = self._holder()
        del holder[self._place(holder)]
        self._drop_orphans()

    def _drop_orphans(self) -> None:
        """Whatever names a thing that has gone goes with it, and the preview says so."""
        document, teams = self.document, self._teams()
        document["grants"] = [
            grant
            for grant in document["grants"]
            if grant["dataset"] in document["datasets"]
            and (grant["user"] in document["users"] or grant["team"] in teams)
        ]
        for listing in ("frozen", "exact_disclosures"):
            document[listing] = [name for name in document[listing] if name in document["datasets"]]
        for population in document["populations"].values():
            population["disjoint"] = [
                n for n in population["disjoint"] if n in document["datasets"]
            ]
        for name, party in document["parties"].items():
            party["owners"] = [owner for owner in party["owners"] if owner in document["users"]]
            if not party["owners"]:
                raise Conflict(
                    f"That is the only owner of the party {name}.", "Give it another first."
                )

    def _teams(self) -> list[str]:
        groups = (self.document["sign_in"]["oidc"] or {}).get("groups", ())
        members = (*self.document["users"].values(), *groups)
        return sorted({each["team"] for each in members if each.get("team")})


def new_name(typed: str, noun: str, taken: Node) -> str:
    if not (name := typed.strip()):
        raise QueryRefused(f"The {noun} needs a name.")
    if name in taken:
        raise Conflict(f"There is already a {noun} `{name}`.", "Edit it, or choose another name.")
    return name
