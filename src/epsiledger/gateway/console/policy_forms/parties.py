"""The form for a party: who approves its jobs, its agent's key, and what its enclave must prove."""

from collections.abc import Sequence
from typing import Any

from epsiledger.errors import QueryRefused
from epsiledger.gateway.console.forms import Fields
from epsiledger.gateway.console.policy_forms.settings import Node, Setting
from epsiledger.gateway.console.policy_forms.subjects import Subject
from epsiledger.policy.datasets import AT_PARTY
from epsiledger.policy.enclaves import Platform

_PLATFORMS = (
    ("", "None"),
    (Platform.NITRO.value, "AWS Nitro"),
    (Platform.MILAN.value, "AMD SEV-SNP, Milan"),
    (Platform.GENOA.value, "AMD SEV-SNP, Genoa"),
    (Platform.TURIN.value, "AMD SEV-SNP, Turin"),
)
_FIRMWARE = {
    "boot_loader": "boot loader",
    "tee": "TEE",
    "snp": "SNP",
    "microcode": "microcode",
    "fmc": "FMC",
}


class PartyForm(Subject):
    noun, tab = "party", "parties"
    name_hint = "As its owner gave it: up to 64 letters, digits, - and _."

    def _holder(self) -> Any:
        return self.document["parties"]

    def settings(self) -> Sequence[Setting]:
        return (
            Setting(
                "owners",
                "Owners",
                "lines",
                "One on each line. One of them must approve each job. Whoever is not yet a user "
                "is added, with no role.",
            ),
            Setting(
                "agent.key",  # since `key` is the field that says which party this is
                "Its agent's key",
                hint="The 64 digits and small letters that its owner got from `epsiledger party "
                "init`. Leave it empty if it has no agent, as under Flower.",
                is_wide=True,
            ),
            Setting(
                "enclave.platform",
                "Enclave",
                "choice",
                "Only if other parties send it their rows.",
                _PLATFORMS,
            ),
            Setting(
                "enclave.measurements",
                "Images that it may run",
                "lines",
                "One on each line, as 96 hexadecimal digits: PCR0, or the launch measurement.",
                is_wide=True,
            ),
            *(
                Setting(f"enclave.min_firmware.{part}", f"Lowest {words} level", "number")
                for part, words in _FIRMWARE.items()
            ),
        )

    def view(self) -> Node:
        return self.node | {"agent": {"key": self.node.get("key")}}

    def _settle(self, view: Node, fields: Fields) -> None:
        view["key"] = view.pop("agent").get("key")
        view["enclave"] = _enclave_of(view.get("enclave") or {})
        if not view.get("owners"):
            raise QueryRefused("The party has no owner.", "Name who approves its jobs.")
        for owner in view["owners"]:
            self.document["users"].setdefault(owner, {"roles": []})

    def remove(self) -> None:
        datasets = self.document["datasets"].values()
        if any(each["source"] == AT_PARTY + self.key for each in datasets):
            raise QueryRefused(f"`{self.key}` still holds datasets.", "Remove them first.")
        super().remove()


def _enclave_of(written: Node) -> Node | None:
    """The fields of other platforms are hidden, and whatever they hold is dropped."""
    if not (platform := written.get("platform")):
        return None
    if not written.get("measurements"):
        raise QueryRefused("The enclave has no image.", "Give the measurement of each it may run.")
    firmware = written.get("min_firmware") or {}
    if platform != Platform.TURIN:
        firmware.pop("fmc", None)
    return written | {"min_firmware": None if platform == Platform.NITRO else firmware}
