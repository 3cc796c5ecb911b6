"""A party's entry: what its owner hands to compliance staff and to its peers."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from epsiledger.errors import SetupError
from epsiledger.policy.columns import Model
from epsiledger.policy.datasets import AT_PARTY, Name, Table
from epsiledger.policy.documents import load_document, read_as
from epsiledger.policy.models import Policy
from epsiledger.policy.parties import PartyName, PublicKey
from epsiledger.policy.writing import yaml_of
from epsiledger.workflows.views import as_yaml


class OfferedDataset(Model):
    tables: dict[Name, Table]


class Entry(Model):
    party: PartyName
    key: PublicKey
    owners: tuple[Name, ...]
    datasets: dict[Name, OfferedDataset]

    @classmethod
    def load(cls, path: Path) -> "Entry":
        noun = f"party's entry in {path}"
        document, root = load_document(path.read_bytes(), noun)
        return read_as(cls, document, noun, root)

    @property
    def text(self) -> str:
        heading = "# For `epsiledger policy enrol` and `epsiledger party pin`. It has no secret.\n"
        return heading + as_yaml(self.model_dump(mode="json", exclude_defaults=True))


def with_parties(
    shown: Mapping[str, Any], entries: Iterable[Entry], population: str | None, users: Sequence[str]
) -> str:
    """The policy as `policy show` prints it, with the entries. It changes nothing that is there."""
    policy = {**shown}
    for entry in entries:
        policy["parties"] = _added(
            policy["parties"], entry.party, {"owners": entry.owners, "key": entry.key}
        )
        policy["users"] = policy["users"] | {
            owner: {"roles": []} for owner in entry.owners if owner not in policy["users"]
        }
        for name, dataset in entry.datasets.items():
            held = {"population": population or _only_one(policy), "source": AT_PARTY + entry.party}
            policy["datasets"] = _added(policy["datasets"], name, held | dict(dataset))
            policy["grants"] = [*policy["grants"], *({"user": u, "dataset": name} for u in users)]
    return yaml_of(read_as(Policy, policy, "policy"), policy["based_on"])


def _added(section: Mapping[str, Any], name: str, settings: object) -> dict[str, Any]:
    if name in section:
        raise SetupError(
            f"The policy already has `{name}`. To change it, edit what `epsiledger policy show` "
            "prints."
        )
    return {**section, name: settings}


def _only_one(policy: Mapping[str, Any]) -> str:
    if len(names := list[str](policy["populations"])) != 1:
        raise SetupError(
            "Say whom the parties' rows are about, with --population. The policy has: "
            f"{', '.join(names) or 'none'}."
        )
    return names[0]
