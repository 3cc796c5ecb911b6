"""The parts that are broken on purpose: gateways, a durable PostgreSQL, a link and a small disk."""

import multiprocessing
import os
import re
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from epsiledger.cli.main import main
from tests.support.postgres import Postgres

PATIENCE_SECONDS = 90

# Importing takes seconds, so commands are forked from a process that has done only that.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [__name__, "alembic.command", "epsiledger.cli.serve", "epsiledger.cli.verifying"]
)


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.01)
    return found


def _run(arguments, log_path):
    with log_path.open("a") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    sys.argv = ["epsiledger", *map(str, arguments)]
    main()


def start_command(log_path, *arguments):
    log_path.write_text("")
    process = _FORKS.Process(target=_run, args=(arguments, log_path))
    process.start()
    return process


class GatewayProcess:
    """`epsiledger serve`. Its `port` is None from just before a kill until it serves again."""

    def __init__(self, log_path, *arguments):
        self.log_path, self._arguments = log_path, arguments
        self.port, self.kills = None, 0
        self.start()

    def start(self):
        self.process = start_command(self.log_path, "serve", *self._arguments, "--port", 0)

    def wait(self):
        def banner():
            assert self.process.is_alive(), self.log_path.read_text()
            return re.search(r"Serving .* http://127.0.0.1:(\d+) ", self.log_path.read_text())

        self.port = int(wait_for(banner, "a gateway to start")[1])

    def kill(self):
        self.port, self.kills = None, self.kills + 1
        self.process.kill()
        self.process.join()


class DurablePostgres(Postgres):
    """With fsync on. By default it acknowledges commits early, which a ledger must override."""

    durability = "-c fsync=on -c synchronous_commit=off -c wal_writer_delay=10s"

    def __init__(self, programs, disk=None):
        self._disk = disk
        super().__init__(programs)

    def _run(self, program, *arguments):
        if program == "initdb" and self._disk:
            (self._disk / "data").mkdir()
            shutil.chown(self._disk / "data", self.folder.stat().st_uid)
            (self.folder / "data").symlink_to(self._disk / "data")
            arguments += ("--wal-segsize=1",)
        super()._run(program, *arguments)

    def stop(self, mode="fast"):
        with suppress(subprocess.CalledProcessError):  # a full disk may have ended it already
            self._run("pg_ctl", "stop", f"--mode={mode}")

    def close(self):
        """Deleting files that were flushed can take seconds, which the next test need not wait."""
        self.stop()
        threading.Thread(target=shutil.rmtree, args=(self.folder,)).start()

    def _is_running(self):
        try:
            self._run("pg_ctl", "status")
        except subprocess.CalledProcessError:
            return False
        return True

    def revive(self):
        """What a service manager does."""
        if not self._is_running():
            self.start()


class Link:
    """A TCP proxy to a local port, which can be cut as a query passes through it."""

    def __init__(self, port):
        self._target, self._listener = ("127.0.0.1", port), socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._cut_at, self.is_cut = None, False
        threading.Thread(target=self._accept, daemon=True).start()

    def cut_after(self, words):
        """The server gets the next message that holds these, and its reply never arrives."""
        self._cut_at = words

    def mend(self):
        self._cut_at, self.is_cut = None, False

    def _accept(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client):
        with suppress(OSError), client, socket.create_connection(self._target) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not self.is_cut:
                for end in select.select([client, server], [], [], 0.1)[0]:
                    if not (message := end.recv(65536)):
                        return
                    (server if end is client else client).sendall(message)
                    if self._cut_at and self._cut_at in message:
                        self.is_cut = True

    def close(self):
        self.is_cut = True
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


class MountRefused(Exception):
    pass


@contextmanager
def small_disk(megabytes=96):
    """A file system in memory, so that filling it harms nothing else."""
    with tempfile.TemporaryDirectory(prefix="epsiledger-disk-") as folder:
        mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=755", "tmpfs", folder]
        if (tried := subprocess.run(mount, capture_output=True, text=True)).returncode:
            raise MountRefused(f"a tmpfs cannot be mounted here: {tried.stderr.strip()}")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk):
    assert disk.is_mount() and shutil.disk_usage(disk).total <= 2**27
    with (disk / "ballast").open("wb", buffering=0) as ballast, suppress(OSError):
        while True:
            ballast.write(bytes(2**20))
    try:
        yield
    finally:
        (disk / "ballast").unlink()
