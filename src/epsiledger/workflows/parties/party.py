"""What a kind of job has to work with at one party."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from epsiledger.errors import JobFailed
from epsiledger.policy.enclaves import Enclave
from epsiledger.workflows.parties.held import Held
from epsiledger.workflows.parties.peers import Peers
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.terms import Terms

Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Party:
    name: str
    job: str  # its id
    attempt: int  # from 1, and higher when the job is resumed
    setting: Setting
    terms: Terms  # as approved and charged
    peers: Peers
    held: Held | None
    files: Mapping[str, Path]  # that its owner installed, by name
    modules: Mapping[str, str]  # likewise, each as `package.module:attribute`
    jobs_folder: Path
    # Its step, how many are done, and of how many. Everyone sees them, so none may tell of rows.
    progress: Progress
    # A file's name and content. It is released with the outcome, and only if the job ends well.
    publish: Callable[[str, bytes], None]
    enclaves: Mapping[str, Enclave] = field(default_factory=dict)  # that its owner trusts

    @property
    def data(self) -> Held:
        if self.held is None:
            raise JobFailed(f"The party {self.name} brings no dataset to this job.")
        return self.held

    @property
    def folder(self) -> Path:
        """For what stays at the party: checkpoints, its part of a model, an intersection."""
        return self.folder_of(self.job)

    def folder_of(self, job: str) -> Path:
        """Of this job, or of one in `setting.earlier`."""
        folder = self.jobs_folder / job
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def file(self, name: str) -> Path:
        if name not in self.files:
            raise JobFailed(
                f"The party {self.name} has not installed a file named `{name}`.",
                "Its owner can list it under `files` in the party's file.",
            )
        return self.files[name]
