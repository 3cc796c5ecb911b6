"""Making checkpoints, and holding a ledger to them."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from epsiledger.cli.audit_ledgers import OnLedger
from epsiledger.cli.audit_sources import ThroughGateway
from epsiledger.cli.owner import open_ledger
from epsiledger.client.files import write_whole
from epsiledger.errors import SetupError
from epsiledger.keys import public_key_of
from epsiledger.ledger.checkpoints import load_key, new_key, read_checkpoint, sign
from epsiledger.ledger.cuts import Cut
from epsiledger.ledger.database import LEDGER_FILE, system_clock

Source = OnLedger | ThroughGateway


def write_new_key(path: Path) -> str:
    if (path.parent / LEDGER_FILE).exists():
        raise SetupError(
            "Whoever could rewrite the ledger could sign for it. Keep the key elsewhere."
        )
    pem = new_key()
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(pem)
    except FileExistsError:
        raise SetupError(f"{path} exists, and is left as it is. Name a new file.") from None
    return public_key_of(load_key(pem))


def read_cuts(paths: Sequence[Path], public_key: str | None) -> list[Cut]:
    if not paths:
        return []
    if public_key is None:
        raise SetupError(
            "Anyone can sign a checkpoint of a false history, so --checkpoint needs --public-key "
            "(or EPSILEDGER_CHECKPOINT_PUBLIC_KEY), as `audit keygen` printed it."
        )
    cuts = []
    for path in paths:
        try:
            cuts.append(read_checkpoint(path.read_bytes(), public_key).cut)
        except SetupError as error:
            raise SetupError(f"The checkpoint {path} is not valid. {error}") from None
    return cuts


def _refuse_lost_history(source: Source, cuts: Sequence[Cut]) -> None:
    if losses := [loss for cut in cuts for loss in cut.losses(source.cut(like=cut))]:
        raise SetupError(
            f"This ledger does not continue the checkpoint. {' '.join(losses)} It is another "
            "ledger, or was rewritten or restored from an older backup, so budget that was spent "
            "could be spent again. Restore a later copy of it."
        )


def write_checkpoint(
    source: Source, key_path: Path, after: Path | None, output: Path | None
) -> None:
    key = load_key(key_path.read_bytes())
    cut = source.cut()
    earlier = {path for path in (after, output) if path and path.is_file()}
    _refuse_lost_history(source, read_cuts(sorted(earlier), public_key_of(key)))
    checkpoint = sign(cut, key, system_clock())
    write_whole([f"{checkpoint.model_dump_json(indent=2)}\n".encode()], output)


def check_before_serving(
    state: Path | None, url: str | None, paths: Sequence[Path], public_key: str | None
) -> None:
    """It compares the stored hashes, which takes no longer for a long ledger than a short one."""
    cuts = read_cuts(paths, public_key)
    with closing(open_ledger(state, url, may_create=False)) as ledger:
        _refuse_lost_history(OnLedger(ledger), cuts)
