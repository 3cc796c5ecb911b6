"""Models trained with default settings, beside scikit-learn's linear ones on the same rows.

Three parties, each a thread, share four fifths of a data set, and the rest scores the model: by
accuracy for classes, and by R² for a number.
"""

import tempfile
from pathlib import Path
from statistics import median

import pandas as pd
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import report
from epsiledger.workflows.learning.model_files import MODEL_FILE, read_model
from epsiledger.workflows.learning.networks import outputs_of
from tests.workflows.unlearning.worlds import World

PARTIES = ("a", "b", "c")
JOBS = {"exact": ({"exact": True}, 1), "epsilon_1": ({"epsilon": 1}, 3)}  # and how often each runs


def classes(count, columns, seed):
    shape = {"n_informative": 15, "n_redundant": 0, "n_clusters_per_class": 1, "class_sep": 2}
    return datasets.make_classification(
        20_000, columns, n_classes=count, random_state=seed, **shape
    )


def data_sets():
    """Each one's inputs, its labels, and how many times their range its bounds span."""
    return {
        "digits": (*datasets.load_digits(return_X_y=True), 1),
        "classes_50": (*classes(50, 20, seed=0), 1),
        "diabetes": (*datasets.load_diabetes(return_X_y=True, scaled=False), 1),
        "linear": (*datasets.make_regression(2500, 5, noise=20, random_state=0), 2),
        "classes_25": (*classes(25, 16, seed=7), 2),
        "friedman_2": (*datasets.make_friedman2(5000, noise=50, random_state=7), 3),
    }


def bounded(values, looseness):
    low, high = float(values.min()), float(values.max())
    margin = (high - low) * (looseness - 1) / 2
    return {"type": "real", "bounds": [low - margin, high + margin]}


def scores(folder, inputs, labels, looseness):
    table = pd.DataFrame(inputs).add_prefix("x").assign(y=labels).sample(frac=1, random_state=0)
    training, test = table[: len(table) * 4 // 5], table[len(table) * 4 // 5 :]
    columns = {name: bounded(table[name], looseness) for name in table}
    peer, score = Ridge(), r2_score
    if labels.dtype.kind == "i":
        columns["y"] = {"type": "integer", "values": sorted(set(labels.tolist()))}
        peer, score = LogisticRegression(max_iter=1000), accuracy_score
    peer = make_pipeline(StandardScaler(), peer).fit(training.drop(columns="y"), training.y)
    own = {name: training.assign(id=training.index)[at::3] for at, name in enumerate(PARTIES)}
    world = World(folder, own, columns, {"sql": f"SELECT {', '.join(table)} FROM t", "label": "y"})

    def ours(settings):
        (folder / MODEL_FILE).write_bytes(world.train(**settings).files[MODEL_FILE])
        network, card = read_model(folder / MODEL_FILE)
        outputs = outputs_of(network, card.design.inputs.encode(test.to_dict("list")))
        return score(test.y, card.design.label.decode(outputs))

    found = {job: median(map(ours, [settings] * runs)) for job, (settings, runs) in JOBS.items()}
    return found | {"scikit_learn": score(test.y, peer.predict(test.drop(columns="y")))}


if __name__ == "__main__":
    figures = {}
    for name, data in data_sets().items():
        with tempfile.TemporaryDirectory() as scratch:
            figures |= {f"{name}_{job}": each for job, each in scores(Path(scratch), *data).items()}
    report(figures)
