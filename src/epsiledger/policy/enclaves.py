"""What an enclave must prove before it is given rows."""

from enum import StrEnum
from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from epsiledger.policy.columns import Model

Measurement = Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{96}$", to_lower=True)]
Fingerprint = Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{64}$", to_lower=True)]
Level = Annotated[int, Field(ge=0, le=255)]


class Platform(StrEnum):
    """Each has its own root, and each AMD generation numbers its firmware in its own way."""

    NITRO = "nitro"
    MILAN = "snp-milan"
    GENOA = "snp-genoa"
    TURIN = "snp-turin"


class Firmware(Model):
    """AMD's security patch levels."""

    boot_loader: Level
    tee: Level
    snp: Level
    microcode: Level
    fmc: Level | None = Field(default=None, description="Turin needs it, and no other has one.")


class Enclave(Model):
    platform: Platform
    measurements: Annotated[tuple[Measurement, ...], Field(min_length=1)] = Field(
        description="The images that it may run: Nitro's PCR0, or SEV-SNP's launch measurement."
    )
    min_firmware: Firmware | None = Field(default=None, description="SEV-SNP needs it.")
    test_root: Fingerprint | None = Field(
        default=None, description="Trusted in place of the vendor's root. It protects nothing."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.platform is Platform.NITRO and self.min_firmware:
            raise ValueError("Nitro's evidence names no firmware, so leave out `min_firmware`")
        if self.platform is not Platform.NITRO and not self.min_firmware:
            raise ValueError("SEV-SNP needs `min_firmware`; take it from AMD's security bulletins")
        is_turin = self.platform is Platform.TURIN
        if self.min_firmware and is_turin == (self.min_firmware.fmc is None):
            raise ValueError("`min_firmware` needs an `fmc` for snp-turin, and for no other")
        return self

    def warnings(self, party: str) -> list[str]:
        if not self.test_root:
            return []
        return [
            f"The enclave `{party}` is trusted under a TEST ROOT. No hardware protects the rows "
            "that are sent to it: whoever runs it can read them."
        ]
