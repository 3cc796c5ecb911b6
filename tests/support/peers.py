"""Parties joined by plain queues, to test and time a protocol without a gateway."""

import multiprocessing
import queue
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

from epsiledger.workflows.parties.files import OwnArray
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.parties.peers import PeerGone, Peers


class QueuedPeers(Peers):
    """`sent` has the bytes of each message, for a test of what a party gets to see."""

    def __init__(self, me, names, queues, records=True):
        super().__init__(me, names)
        self._queues, self._records, self._gone = queues, records, set()
        self.sent, self.bytes_sent = [], 0

    def drain(self, to):
        pass

    def leave(self):
        for other in self.others:
            self._queues[self.me, other].put(None)

    def _send(self, to, parts):
        data = b"".join(parts)
        self.bytes_sent += len(data)
        self.sent += [(to, data)] * self._records
        self._queues[self.me, to].put(data)

    def _receive(self, sender, seconds):
        try:
            data = (
                None
                if sender in self._gone
                else self._queues[sender, self.me].get(timeout=seconds or 300)
            )
        except queue.Empty:
            raise PeerGone(sender, "has stalled") from None
        if data is None:
            self._gone.add(sender)
            raise PeerGone(sender, "has left")
        return data


def party_among(peers, setting, terms, held, jobs_folder, **changes):
    """As its agent would make it, with nothing installed and nobody listening."""
    unheard = dict.fromkeys(["progress", "publish"], lambda *_: None)
    usual = {"job": "job", "attempt": 1, "files": {}, "modules": {}} | unheard
    given = {"setting": setting, "terms": terms, "held": held, "jobs_folder": jobs_folder}
    return Party(name=peers.me, peers=peers, **given, **usual | changes)


def _play(protocol, peers):
    try:
        return protocol(peers)
    finally:
        peers.leave()


def in_threads(names, protocol):
    """What `protocol(peers)` returns at each party. Of several errors, the cause is raised."""
    queues = {pair: queue.SimpleQueue() for pair in permutations(names, 2)}
    with ThreadPoolExecutor(len(names)) as pool:
        runs = {me: pool.submit(_play, protocol, QueuedPeers(me, names, queues)) for me in names}
    errors = [run.exception() for run in runs.values() if run.exception()]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, PeerGone))
    return {me: run.result() for me, run in runs.items()}


def in_processes(names, protocol):
    """The same in forked processes, for a benchmark."""
    context = multiprocessing.get_context("fork")
    queues, results = {pair: context.Queue() for pair in permutations(names, 2)}, context.Queue()

    def play(me):
        try:
            results.put((me, _play(protocol, QueuedPeers(me, names, queues, records=False)), None))
        except Exception as error:
            results.put((me, None, repr(error)))
            raise

    processes = [context.Process(target=play, args=(me,)) for me in names]
    for process in processes:
        process.start()
    found = [results.get() for _ in names]
    for process in processes:
        process.kill()
        process.join()
    assert not any(error for _, _, error in found), [error for _, _, error in found]
    return {me: result for me, result, _ in found}


def pixels_in(file, column="image"):
    """A party's `arrays`, for a table `t` whose column numbers them."""
    return {"pixels": OwnArray(file=file, table="t", column=column)}
