"""One party's end of a protocol between two."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from numpy.typing import NDArray
from pydantic import Field

from epsiledger.errors import JobFailed
from epsiledger.mechanisms.streams import new_key
from epsiledger.workflows.inputs.batches import spans
from epsiledger.workflows.mpc.masks import Key
from epsiledger.workflows.parties.party import Progress
from epsiledger.workflows.parties.peers import Peers, Scalar

MOST_IDS = 10_000_000

Size = Annotated[int, Field(strict=True, ge=0, le=MOST_IDS)]


def check_size(party: str, size: int) -> None:
    if size > MOST_IDS:
        raise JobFailed(
            f"The party {party} has more than {MOST_IDS:,} ids to match.",
            "Narrow its SQL with WHERE.",
        )


@dataclass(frozen=True)
class Link:
    peers: Peers
    other: str
    progress: Progress = lambda step, done, total: None

    def send(self, message: Any) -> None:
        self.peers.send(self.other, message)

    def receive(self, dtype: type[Scalar], *shape: int) -> NDArray[Scalar]:
        return self.peers.receive_array(self.other, dtype, shape)

    def send_key(self) -> bytes:
        key = new_key()
        self.send(key)
        return key

    def receive_key(self) -> bytes:
        key: bytes = self.peers.receive(self.other, Key)
        return key

    def swap_sizes(self, size: int) -> int:
        check_size(self.peers.me, size)
        self.send(size)
        theirs: int = self.peers.receive(self.other, Size)
        return theirs

    def batches(self, step: str, total: int, size: int) -> Iterator[slice]:
        for batch in spans(total, size):
            yield batch
            self.progress(step, batch.stop, total)
