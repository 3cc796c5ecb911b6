"""Writing that outlasts a crash."""

import os
from collections.abc import Callable
from pathlib import Path


def write_durably(path: Path, write: Callable[[Path], object]) -> None:
    """After a crash the file is whole, whether old or new."""
    draft = path.with_suffix(".draft")
    write(draft)
    sync(draft)
    draft.replace(path)
    sync(path.parent)


def keep_text(path: Path, text: str) -> None:
    """Durably, in a folder that only the party can read."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    sync(path.parent.parent)
    write_durably(path, lambda draft: draft.write_bytes(text.encode()))


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
