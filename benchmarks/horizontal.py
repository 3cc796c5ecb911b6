"""Federated training: accuracy, time and memory of real jobs, beside Flower and Opacus.

Each job runs through a gateway, with each party in a process of its own. Give the names of parts to
run only those.
"""

import json
import os
import re
import sys
import sysconfig
import tempfile
import threading
from contextlib import contextmanager, suppress
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.epochs import epoch_figures
from benchmarks.harness import peer, peer_python, report, timed
from benchmarks.learning_data import (
    ADULT_COLUMNS,
    DIGIT_IMAGES,
    DIGITS,
    MNIST,
    adult,
    mnist,
    uneven_split,
)
from benchmarks.masking import FLOWER, masking_figures
from epsiledger.cli.trials.trial import Trial, warm_up
from epsiledger.workflows.kinds.train import Job

DELTA = 1e-5


@contextmanager
def federation(tables, columns, arrays=None, files=None, hub=False):
    """A trial whose parties hold these tables, and the start of a spec for them all."""
    with tempfile.TemporaryDirectory() as scratch:
        datasets = {}
        for number, table in enumerate(tables):
            folder = Path(scratch, f"party{number}")
            folder.mkdir()
            table.assign(id=range(len(table))).to_csv(folder / "t.csv", index=False)
            own = {"t": {"person": "id", "max_rows": 1, "columns": columns}}
            datasets[folder.name] = {"source": str(folder / "t.csv"), "tables": own}
            if arrays:
                np.save(folder / "pixels.npy", arrays[number])
                pixels = {"file": str(folder / "pixels.npy"), "table": "t", "column": "image"}
                datasets[folder.name]["arrays"] = {"pixels": pixels}
        parties = ({"hub": None} if hub else {}) | {name: name for name in datasets}
        people = {"budget": {"epsilon": 100, "delta": 10 * DELTA}, "disjoint": list(datasets)}
        settings = {"datasets": datasets, "populations": {"people": people}}
        settings["parties"] = {next(iter(parties)): {"files": files or {}}}
        spec = {"kind": "train", "parties": parties, "sql": f"SELECT {', '.join(columns)} FROM t"}
        with Trial(spec | {"try": settings}) as trial:
            yield trial, spec | {"delta": DELTA}


def adult_figures():
    rows = adult("data")
    tables = [rows.iloc[own] for own in uneven_split(rows.income.to_numpy(), 5)]
    with tempfile.TemporaryDirectory() as scratch:
        files = {part: f"{scratch}/{part}.csv" for part in ("data", "test")}
        for part, path in files.items():
            adult(part).to_csv(path, index=False)
        with federation(tables, ADULT_COLUMNS, files=files) as (trial, spec):
            spec |= {"label": "income", "epsilon": 1, "public": {"test": "test", "train": "data"}}
            found = trial.run(spec)
    return {
        "adult_accuracy_epsilon_1": found.accuracy.figures["public_accuracy"],
        "adult_accuracy_without_privacy": found.accuracy.figures["without_privacy_accuracy"],
        "adult_seconds": found.seconds,
    }


@contextmanager
def digits(parties=10):
    data = mnist()
    pixels, labels = data["x_train"], data["y_train"]
    tables = [pd.DataFrame({"digit": labels[n::parties]}) for n in range(parties)]
    tables = [table.assign(image=range(len(table))) for table in tables]
    arrays = [pixels[n::parties] for n in range(parties)]
    columns = {"image": {"type": "integer"}, "digit": DIGITS}
    with tempfile.TemporaryDirectory() as scratch:
        files = {"test": f"{scratch}/test.npz"}
        np.savez(files["test"], pixels=data["x_test"], digit=data["y_test"])
        with federation(tables, columns, arrays, files) as (trial, spec):
            spec |= {"label": "digit", "images": DIGIT_IMAGES, "public": {"test": "test"}}
            yield trial, spec | {"epsilon": 2}


def mnist_figures():
    with digits() as (trial, spec):
        estimate, found = trial.client().estimate(spec), trial.run(spec)
    return {
        "mnist_accuracy_epsilon_2": found.accuracy.figures["public_accuracy"],
        "mnist_seconds": found.seconds,
        "mnist_mb": found.bytes / 1e6,
        "mnist_estimated_mb": estimate.terms.bytes / 1e6,
    }


def keep_to_one_core(pid):
    """With all that it starts from now on."""
    for thread in Path(f"/proc/{pid}/task").iterdir():
        os.sched_setaffinity(int(thread.name), [min(os.sched_getaffinity(0))])


def job_figures():
    """The same algorithm, model and noise, on one core. Each time is the less of two runs."""
    rounds, steps, rate, threshold = 10, 10, 0.01, 7
    with digits() as (trial, spec):
        spec |= {"model": "mlp", "images": DIGIT_IMAGES | {"features": "pixels"}}
        spec |= {"rounds": rounds, "local_steps": steps, "sample_rate": 1 / steps}
        spec |= {"learning_rate": rate, "aggregation": {"threshold": threshold}}
        noise = trial.client().estimate(spec).terms.figures["noise_multiplier"]
        found = trial.run(spec)
        for process in trial.processes.values():
            keep_to_one_core(process.pid)
        unscored = spec | {"public": None}  # as Flower's model is scored outside its time
        ours = min(timed(lambda: trial.run(unscored))[0] for _ in range(2))
    job = {"data": str(MNIST), "parties": 10, "threshold": threshold, "local_steps": steps}
    job |= {"rates": [rate * min(1, 2 * (1 - n / rounds)) for n in range(rounds)]}
    python, libraries = peer_python("flower-secagg", FLOWER), sysconfig.get_path("purelib")
    with peer(python, "flower_with_opacus.py", libraries) as ask:
        runs = [ask(json.dumps(job | {"noise_multiplier": noise})) for _ in range(2)]
    theirs = min(runs, key=itemgetter("seconds"))
    return {
        "job_over_flower": theirs["seconds"] / ours,
        "job_seconds": ours,
        "job_accuracy": found.accuracy.figures["public_accuracy"],
        "flower_job_seconds": theirs["seconds"],
        "flower_job_accuracy": theirs["accuracy"],
    }


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def memory_with(clients):
    """One round of a 100 MB model. A worker ends with its job, so its peak is read meanwhile."""
    columns = {name: ADULT_COLUMNS[name] for name in ("age", "income")}
    with federation([adult("data")[:50]] * clients, columns, hub=True) as (trial, spec):
        agent, peaks, is_done = trial.processes["hub"].pid, [], threading.Event()

        def watch():
            while not is_done.wait(0.02):
                workers = Path(f"/proc/{agent}/task/{agent}/children").read_text().split()
                with suppress(OSError, TypeError):
                    peaks.extend(map(peak_megabytes, workers))

        threading.Thread(target=watch, daemon=True).start()
        model = {"type": "mlp", "hidden": [5000, 5000]}
        found = trial.run(spec | {"label": "income", "model": model, "rounds": 1, "epsilon": 1})
        is_done.set()
        assert found.files["model.safetensors"] > 1e8
        return {
            f"aggregator_mb_{clients}_clients": max(peaks),
            f"gateway_mb_{clients}_clients": peak_megabytes(trial.processes[None].pid),
        }


PARTS = {
    "adult": adult_figures,
    "mnist": mnist_figures,
    "job": job_figures,
    "memory": lambda: memory_with(2) | memory_with(8),
    "masking": masking_figures,
    "epoch": epoch_figures,
}

if __name__ == "__main__":
    # Each party imports this module anew, so all that it imports is loaded once beforehand.
    warm_up([*Job.imports, Job.__module__, "benchmarks.epochs", "benchmarks.masking"])
    figures = {}
    for name in sys.argv[1:] or PARTS:
        figures |= PARTS[name]()
        print(f"{name} is done", file=sys.stderr)
    report(figures)
