"""Write a download, a report or an export, whole or not at all."""

import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory


def write_whole(chunks: Iterable[bytes], output: Path | None) -> None:
    """A file is written under another name until it is whole. A pipe or device cannot be."""
    if output is None:
        sys.stdout.buffer.writelines(chunks)
    elif output.exists() and not output.is_file():
        with output.open("wb") as stream:
            stream.writelines(chunks)
    else:
        output = output.resolve()
        with TemporaryDirectory(prefix=".partial-", dir=output.parent) as folder:
            partial = Path(folder, "partial")
            with partial.open("wb") as file:
                file.writelines(chunks)
            partial.replace(output)
