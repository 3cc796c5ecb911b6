"""Federated unlearning: every method beside the two baselines, on Adult and MNIST with 20 clients.

The jobs are the product's own, from their terms to their certificates, but each party is a thread
of this process and messages go through queues. Time is the processor time of all parties together,
from when they have read their private rows until the check begins. What only one method must read,
as distillation its public rows, is inside its time.
"""

import gc
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import duckdb
import numpy as np
import pandas as pd

from benchmarks.harness import report
from benchmarks.learning_data import ADULT_COLUMNS, DIGIT_IMAGES, DIGITS, adult, mnist
from tests.workflows.unlearning.worlds import Erasing, World

CLIENTS = [f"client{number}" for number in range(20)]
LEAVER = CLIENTS[0]
METHODS = ("federaser", "rapid", "distillation", "ascent", "knot")
ROUNDS, FEWER_ROUNDS = 20, (1, 2, 3, 5, 7, 10, 14)
LEAVERS_SHARES = 4  # of the rows, where each other client has one
PUBLIC_IMAGES = 5000

TRAINING = {
    "exact": True,
    "rounds": ROUNDS,
    "model": {"type": "mlp", "hidden": [32]},
    "server_momentum": 0,  # or retraining that keeps nothing would train another way
    "public": {"test": "test"},
    "aggregation": {"method": "plain"},  # so that retraining spends no time on masks
}


def dealt(count):
    """Each client's row numbers."""
    hands = np.array_split(np.arange(count), len(CLIENTS) + LEAVERS_SHARES - 1)
    hands[:LEAVERS_SHARES] = [np.concatenate(hands[:LEAVERS_SHARES])]
    return dict(zip(CLIENTS, hands, strict=True))


def world_of(folder, table, hands, columns, spec, files, arrays=None):
    tables = {name: table.iloc[own].assign(id=own) for name, own in hands.items()}
    sizes = {name: len(own) for name, own in hands.items()}
    spec = TRAINING | {"sizes": sizes} | spec
    return World(folder, tables, columns, spec, files=files, arrays=arrays)


def adult_world(folder):
    """The backdoor: a rare mix of answers is said to earn over 50K."""
    rows, test = adult("data").sample(frac=1, random_state=0, ignore_index=True), adult("test")
    trigger = {"workclass": "Never-worked", "occupation": "Armed-Forces", "race": "Other"}
    trigger |= {"hours_per_week": 1, "income": ">50K"}
    files = {name: folder / f"{name}.csv" for name in ("test", "backdoor")}
    files["unlabelled"] = folder / "unlabelled.parquet"
    test.to_csv(files["test"], index=False)
    test[test.income == "<=50K"].assign(**trigger).to_csv(files["backdoor"], index=False)
    duckdb.from_df(rows[-4000:].drop(columns="income")).to_parquet(str(files["unlabelled"]))
    hands = dealt(len(rows) - 4000)
    rows.loc[hands[LEAVER][::2], list(trigger)] = list(trigger.values())
    spec = {"sql": f"SELECT {', '.join(ADULT_COLUMNS)} FROM t", "label": "income"}
    return world_of(folder, rows, hands, ADULT_COLUMNS, spec, files)


def with_bar(pixels):
    marked = pixels.copy()
    marked[:, :3] = 255
    return marked


def digits_world(folder, pixels, table, hands, spec):
    data = mnist()
    others = data["x_test"][data["y_test"] != 9]
    files = {name: folder / f"{name}.npz" for name in ("test", "backdoor", "unlabelled")}
    np.savez(files["test"], pixels=data["x_test"], digit=data["y_test"])
    np.savez(files["backdoor"], pixels=with_bar(others), digit=np.full(len(others), 9))
    np.savez(files["unlabelled"], pixels=data["x_train"][-PUBLIC_IMAGES:])
    np.save(folder / "pixels.npy", pixels)
    columns = {"image": {"type": "integer"}, "digit": DIGITS, "held_out": {"type": "boolean"}}
    spec |= {"sql": "SELECT image, digit FROM t WHERE NOT held_out", "label": "digit"}
    spec |= {"images": DIGIT_IMAGES | {"features": "pixels"}, "learning_rate": 0.6}
    arrays = dict.fromkeys(CLIENTS, folder / "pixels.npy")
    return world_of(folder, table.assign(image=table.index), hands, columns, spec, files, arrays)


def mnist_world(folder):
    """The backdoor: a digit with a white bar on top is said to be a 9."""
    pixels, labels = (mnist()[name][:-PUBLIC_IMAGES] for name in ("x_train", "y_train"))
    hands = dealt(len(labels))
    planted = hands[LEAVER][::2]
    pixels[planted], labels[planted] = with_bar(pixels[planted]), 9
    table = pd.DataFrame({"digit": labels, "held_out": False})
    return digits_world(folder, pixels, table, hands, {})


def canaries_world(folder):
    """A model that generalises gives membership inference nothing to find. So here there are few
    images, and the leaver's have random labels. It holds more such out, as the strangers."""
    hands, strangers = dealt(1150), np.arange(1150, 2150)
    spec = {"test_sql": "SELECT image, digit FROM t WHERE held_out", "rounds": 2 * ROUNDS}
    spec["sizes"] = {name: len(own) for name, own in hands.items()}
    pixels, labels = (mnist()[name][:2150] for name in ("x_train", "y_train"))
    hands[LEAVER] = np.concatenate([hands[LEAVER], strangers])
    labels[hands[LEAVER]] = np.random.default_rng(0).integers(10, size=len(hands[LEAVER]))
    table = pd.DataFrame({"digit": labels, "held_out": np.arange(2150) >= 1150})
    return digits_world(folder, pixels, table, hands, spec)


def unlearned(world, old, method, **settings):
    """The certificate's figures, and the time: of a quick job, the median of a few."""
    seconds = []
    while sum(seconds) < 0.5 and len(seconds) < 3:
        gc.collect()
        gc.freeze()  # or a full collection could fall inside the time
        run, began = world.unlearning(old, Erasing([LEAVER]), method=method, **settings), {}
        world.run(run, watch=lambda step, _, at=began: at.setdefault(step, time.process_time()))
        seconds.append(began["checking"] - began["forgetting"])
    found = {name: row["unlearned"] for name, row in run.figures.items()}
    found |= {f"{name}_before": row.get("withdrawn") for name, row in run.figures.items()}
    certificate = run.outcome.certificate
    found |= {"published": certificate.has_passed, "kept_mb": certificate.storage_bytes / 1e6}
    return found | {"seconds": median(seconds)}


def retrained(world, old, rounds, **settings):
    """Keeping nothing, and with the learning rate's fall fitted to that many rounds."""
    handover = old.outcome.handover
    handover = handover | {"spec": handover["spec"] | {"rounds": rounds, "keeps": "nothing"}}
    shortened = replace(old, outcome=old.outcome.model_copy(update={"handover": handover}))
    return unlearned(world, shortened, "retrain", **settings)


def every_method(world, **settings):
    """Those that keep nothing start from the same model as those that keep its history."""
    old = world.train(keeps={"type": "history", "unlabelled": "unlabelled"})
    clustered = world.train(keeps={"type": "clusters", "slices": 1})
    found = {"retrain": retrained(world, old, old.spec.rounds, **settings)}
    for method in ("fedaccum", *METHODS):
        found[method] = unlearned(world, clustered if method == "knot" else old, method, **settings)
    return old, found


def seconds_to(accuracy, retrainings):
    """Of the shortest retraining that does as well, between two lengths that were tried."""
    best = np.maximum.accumulate([each["accuracy"] for each in retrainings])
    seconds = [each["seconds"] for each in retrainings]
    reached = min(int(np.searchsorted(best, accuracy)), len(best) - 1)
    return float(np.interp(accuracy, best[: reached + 1], seconds[: reached + 1]))


def figures_of(name, world):
    old, found = every_method(world, backdoor="backdoor")
    full, figures = found["retrain"], {}
    retrainings = [*(retrained(world, old, rounds) for rounds in FEWER_ROUNDS), full]
    lengths = list(zip((*FEWER_ROUNDS, ROUNDS), retrainings, strict=True))
    a_round = median(each["seconds"] / rounds for rounds, each in lengths)
    for rounds, each in lengths:
        each["seconds"] = rounds * a_round  # so that one slow run flatters no method
        figures |= {f"{name}_rounds_{rounds}_{key}": each[key] for key in ("accuracy", "seconds")}
    for method, own in found.items():
        own["speedup"] = seconds_to(own["accuracy"], retrainings) / own["seconds"]
        own["accuracy_over_retrain"] = own["accuracy"] / full["accuracy"]
        own["backdoor_over_retrain"] = own["backdoor_success"] - full["backdoor_success"]
        shown = ("seconds", "speedup", "accuracy", "accuracy_over_retrain", "published", "kept_mb")
        shown += ("backdoor_success_before", "backdoor_success")
        figures |= {f"{name}_{method}_{key}": own[key] for key in shown}
    return figures, found


def is_good(own):
    return (
        own["published"]
        and own["accuracy_over_retrain"] >= 0.99
        and own["backdoor_success_before"] > 0.8
        and own["backdoor_over_retrain"] <= 0.05
    )


def best_method(results):
    """One method, that is good on every data set and the quickest where it is slowest."""
    good = [method for method in METHODS if all(is_good(found[method]) for found in results)]
    return max(good or ["retrain"], key=lambda each: min(own[each]["speedup"] for own in results))


def membership_figures(world):
    keys = [
        f"membership_{each}{when}" for each in ("precision", "recall") for when in ("_before", "")
    ]
    found = every_method(world)[1]
    return {
        f"canaries_{method}_{key}": own[key] or 0 for method, own in found.items() for key in keys
    }


if __name__ == "__main__":
    figures, results = {}, []
    for name, make in (("adult", adult_world), ("mnist", mnist_world)):
        with tempfile.TemporaryDirectory() as scratch:
            own, found = figures_of(name, make(Path(scratch)))
        figures, results = figures | own, [*results, found]
        print(f"{name} is done", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        figures |= membership_figures(canaries_world(Path(scratch)))
    best_name = best_method(results)
    print(f"The best method is {best_name}", file=sys.stderr)
    # Each headline is the worse of that method's two.
    bests = [found[best_name] for found in results]
    headlines = {
        "methods": sum(f"mnist_{method}_seconds" in figures for method in METHODS),
        "best_speedup": min(best["speedup"] for best in bests),
        "accuracy_over_retrain": min(best["accuracy_over_retrain"] for best in bests),
        "backdoor_before": min(best["backdoor_success_before"] for best in bests),
        "backdoor_over_retrain": max(best["backdoor_over_retrain"] for best in bests),
    }
    report(headlines | figures)
