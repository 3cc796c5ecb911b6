"""Temporary folders for private rows, which not even a killed gateway leaves for good."""

import fcntl
import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

_SUFFIX = ".epsiledger-rows"


class PrivateFolder:
    """Only its maker's user can open it. It is locked for as long as its process lives."""

    def __init__(self) -> None:
        _delete_abandoned()
        unnamed = Path(tempfile.mkdtemp())
        lock = _locked(unnamed)
        self.path = unnamed.rename(unnamed.with_suffix(_SUFFIX))
        self.delete = weakref.finalize(self, _delete, self.path, lock)


def _delete_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"*{_SUFFIX}"):
        with suppress(OSError):  # in use, or another user's
            _delete(folder, _locked(folder))


def _locked(folder: Path) -> int:
    lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(lock)
        raise
    return lock


def _delete(folder: Path, lock: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    os.close(lock)
