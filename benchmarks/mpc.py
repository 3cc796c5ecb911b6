"""Secret products and comparisons in three processes, beside MPyC in three.

Ours are two holders and a dealer, timed from before any key or triple exists. MPyC needs no dealer:
its parties are equals, of whom one may be curious. It is timed from inputs that are already shared.
"""

import json
import multiprocessing
import operator
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.harness import peer_python, report, timed
from epsiledger.workflows.mpc.comparison import less
from epsiledger.workflows.mpc.computation import Computation
from tests.support.jobs import example, trial_of
from tests.support.peers import in_processes

PRODUCTS, COMPARISONS, RUNS = 100_000, 10_000, 3
PARTIES = ["first", "second", "dealer"]


def our_seconds(program, count, is_right):
    x, y = np.random.default_rng(0).integers(-(2**15), 2**15, (2, count))
    together = multiprocessing.get_context("fork").Barrier(len(PARTIES))

    def once(peers):
        together.wait()
        start = time.monotonic()
        mpc = Computation(peers, "dealer")
        shares = mpc.secret("first", x.shape, x), mpc.secret("second", y.shape, y)
        found = mpc.reveal(program(mpc, *shares))
        end = time.monotonic()
        assert mpc.is_dealer or is_right(found, x, y)
        return start, end

    times = in_processes(PARTIES, lambda peers: [once(peers) for _ in range(RUNS)])
    starts, ends = np.array(list(times.values())).T
    return (ends.max(axis=1) - starts.min(axis=1)).min()


def equals(operation):
    return lambda found, x, y: np.array_equal(found, operation(x, y))


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def mpyc_seconds():
    python = peer_python("mpyc", "mpyc==0.11", "numpy", "gmpy2")
    script = Path(__file__).parent / "peers" / "mpyc_parties.py"
    command = [python, script, str(PRODUCTS), str(COMPARISONS), str(RUNS), "--no-log"]
    command += [f"-P127.0.0.1:{port}" for port in free_ports(3)]
    parties = [subprocess.Popen([*command, f"-I{at}"], stdout=subprocess.PIPE) for at in range(3)]
    try:
        return json.loads(parties[0].communicate(timeout=500)[0])
    finally:
        for party in parties:
            party.kill()
            party.communicate()


def job_seconds(spec):
    """From submission to the report, through a gateway, with agents that are already up."""
    with trial_of(spec) as trial:
        return min(timed(lambda: trial.run(spec))[0] for _ in range(RUNS))


def of_a_million_people():
    spec = example("inner-product")
    for name, dataset in spec["try"]["datasets"].items():
        dataset["rows"][name] = "SELECT i AS member, i % 80 AS price FROM range(1000000) t(i)"
        dataset["tables"][name]["columns"]["member"]["bounds"] = [1, 1_000_000]
    return spec


def main():
    ours = {
        "multiply": our_seconds(Computation.multiply, PRODUCTS, equals(operator.mul)),
        "compare": our_seconds(less, COMPARISONS, equals(operator.lt)),
    }
    fixed_point = our_seconds(
        lambda mpc, x, y: mpc.truncate(mpc.multiply(x, y), 8),
        PRODUCTS,
        lambda found, x, y: (np.abs(found - x * y / 256) < 1).all(),
    )
    figures, theirs = {"fixed_point_seconds": fixed_point}, mpyc_seconds()
    for work, seconds in ours.items():
        figures |= {f"{work}_seconds": seconds, f"mpyc_{work}_seconds": theirs[work]}
        figures[f"{work}_over_mpyc"] = theirs[work] / seconds
    jobs = {name: example(name) for name in ("sum", "larger")} | {"product": of_a_million_people()}
    figures |= {f"{name}_job_seconds": job_seconds(spec) for name, spec in jobs.items()}
    print("MPyC needs no dealer. Our times include the dealer's.")
    report(figures)


if __name__ == "__main__":
    main()
