"""A batch on every core.

Each step is a few microseconds of arithmetic, too short for threads to gain from. Forked workers
share the keys' tables without a copy. Unlike a pool's, they end with their batch, or at their next
write if the job is killed.
"""

import gc
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from multiprocessing.connection import Connection, Pipe
from typing import NoReturn, TypeVar

from epsiledger.workflows.inputs.batches import batches

Item = TypeVar("Item")
Result = TypeVar("Result")

_LEAST_CHUNKS_A_WORKER = 2


def usable_cores() -> int:
    """`taskset` and a container's cpuset lower it."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def across_cores(
    work: Callable[[Sequence[Item]], list[Result]],
    items: Sequence[Item],
    chunk_size: int,
) -> list[Result]:
    """`work` of each chunk, joined in order. A chunk should take some tens of milliseconds."""
    chunks = list(batches(items, chunk_size))
    workers = min(usable_cores(), len(chunks) // _LEAST_CHUNKS_A_WORKER)
    with ExitStack() as stack:
        parts = _forked(work, chunks, workers, stack) if workers > 1 else map(work, chunks)
        return [result for part in parts for result in part]


def _forked(
    work: Callable[[Item], Result], chunks: Sequence[Item], workers: int, stack: ExitStack
) -> Iterator[Result]:
    readers = []
    for worker in range(workers):
        reader, writer = Pipe(duplex=False)
        readers.append(reader)
        if not (child := os.fork()):
            _serve(map(work, chunks[worker::workers]), writer, readers)
        writer.close()
        stack.callback(_end, child)
        stack.enter_context(reader)
    for index in range(len(chunks)):
        result = readers[index % workers].recv()
        if isinstance(result, Exception):
            raise result
        yield result


def _serve(results: Iterator[object], writer: Connection, readers: list[Connection]) -> NoReturn:
    try:
        gc.disable()  # or it could finalise the parent's connections
        for reader in readers:
            reader.close()
        for result in results:
            writer.send(result)
    except Exception as error:
        writer.send(error)
    finally:
        os._exit(0)


def _end(child: int) -> None:
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
