"""The kinds through a gateway, with each party in its own process."""

import csv
import json

import numpy as np
import pytest
from scipy.special import expit

from epsiledger.client.jobs import RequestFailed
from tests.support.jobs import example, trial_of

both = pytest.mark.parametrize("scheme", ["paillier", "ckks"])

COLUMNS = {
    "id": {"type": "integer", "bounds": [1, 320]},
    "x": {"type": "real", "bounds": [-10, 50]},
    "n": {"type": "integer", "bounds": [0, 6]},
}
IDS = np.arange(1, 301)
X, N = np.minimum(IDS * 0.25 - 8, 50), IDS % 7  # 68 values are stored past their bound
KNOWN = IDS != 5  # whose x is not NULL
LINEAR = (0.1 * X - 0.5 * N + 0.25)[KNOWN]
MODELS = {
    "good": {"weights": {"x": 0.1, "n": -0.5}, "intercept": 0.25},
    "steep": {"weights": {"x": 77.7, "n": 0}},
    "other": {"weights": {"hidden": 1}},
    "broken": {"weights": {"x": "77.7 or so"}},
}

SUM = {"kind": "encrypted-sum", "parties": {"north": "n", "south": "s"}}
DOT = SUM | {
    "kind": "encrypted-dot",
    "sql": {"north": "SELECT x FROM t", "south": "SELECT n FROM t"},
}
SCORES = {
    "kind": "encrypted-scores",
    "parties": {"north": "n", "vendor": None},
    "sql": "SELECT x, n FROM t",
    "model": "good",
    "score_bounds": [-4, 6],
}


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, model in MODELS.items():
        (folder / name).write_text(json.dumps(model))

    def dataset(first):
        rows = (
            "SELECT i AS id, if(i = 5, NULL, i / 4 - 8) AS x, i % 7 AS n FROM range({}, 301) t(i)"
        )
        table = {"person": "id", "max_rows": 1, "columns": COLUMNS}
        return {"rows": {"t": rows.format(first)}, "tables": {"t": table}}

    settings = {
        "datasets": {"n": dataset(1), "s": dataset(101)},
        "populations": {"people": {"budget": {"epsilon": 1e7, "delta": 1e-3}}},
        "parties": {"vendor": {"files": {name: name for name in MODELS}}},
    }
    with trial_of(SUM | {"try": settings}, folder) as trial:
        yield trial


def test_the_example_of_a_dot_product_gives_32():
    with trial_of(example("dot-exact")) as trial:
        report = trial.run(example("dot-exact"))
    assert repr(report.result) == "32" and report.disclosures


@both
def test_sums_and_means_equal_plain_ones(trial, scheme):
    spec = SUM | {"scheme": scheme, "sql": "SELECT SUM(x), AVG(n) FROM t"}
    expected = [X[KNOWN].sum() + X[100:].sum(), np.append(N, N[100:]).mean()]
    assert trial.run(spec | {"exact": True}).result["rows"] == [pytest.approx(expected)]
    helped = {"parties": spec["parties"] | {"vendor": None}, "key_holder": "vendor"}
    report = trial.run(spec | helped | {"epsilon": 1e5})
    assert report.result["rows"] == [pytest.approx(expected, rel=0.05)]
    assert report.result["rows"] != [pytest.approx(expected, rel=1e-9)]
    assert 0.4 < report.bytes / trial.client().get(trial.last_job).terms.bytes < 1.5
    assert report.charges and not report.disclosures


@both
def test_a_dot_product_is_over_the_people_whom_both_have(trial, scheme):
    spec, expected = DOT | {"scheme": scheme}, X[100:] @ N[100:]
    assert trial.run(spec | {"exact": True, "key_holder": "south"}).result == expected
    report = trial.run(spec | {"epsilon": 100})
    low, high = report.accuracy.interval
    assert 0 < abs(report.result - expected) < 1.5 * (high - low) < 0.1 * expected


@both
def test_exact_scores_stay_with_the_row_holder(trial, scheme):
    report = trial.run(SCORES | {"scheme": scheme, "exact": True})
    kept = trial.site.state_of("north") / "jobs" / trial.last_job / "scores.csv"
    with kept.open(encoding="utf-8-sig") as file:
        scores = {row["id"]: float(row["score"]) for row in csv.DictReader(file)}
    assert scores == dict(zip(map(str, IDS[KNOWN]), LINEAR.round(9).tolist(), strict=True))
    assert scores == json.loads(kept.with_suffix(".json").read_text())
    assert report.result == 299 and not report.files and len(report.disclosures) == 2
    assert not list(trial.site.state_of("vendor").rglob("scores.csv"))


@both
def test_a_summary_of_scores_is_near_the_plain_one_and_hides_their_number(trial, scheme):
    spec = SCORES | {"scheme": scheme, "link": "logistic", "most_people": 320, "epsilon": 1e5}
    report = trial.run(spec)
    assert report.result["people"] == 299
    assert report.result["mean"] == pytest.approx(expit(LINEAR).mean(), abs=0.005)
    counts, edges = np.histogram(LINEAR, 10, (-4, 6))
    starts, _, people = zip(*report.result["histogram"], strict=True)
    assert starts == pytest.approx(expit(edges[:-1])) and people == pytest.approx(counts, abs=10)
    assert report.charges and not report.disclosures
    nobody = trial.run(spec | {"sql": "SELECT x, n FROM t WHERE n > 9"})
    assert (nobody.result["people"], nobody.bytes) == (0, report.bytes)
    assert report.bytes == pytest.approx(trial.client().estimate(spec).terms.bytes, rel=0.05)


def test_more_people_than_the_public_number_are_sampled(trial):
    report = trial.run(SCORES | {"most_people": 40, "epsilon": 1e5})
    assert report.result["people"] == 40 and "a random 40" in report.notes[-1]


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("steep", "outside `score_bounds`"),
        ("other", "one weight for each of: x, n"),
        ("broken", "must be JSON"),
        ("missing", "has not installed"),
    ],
)
def test_a_bad_model_stops_the_job_for_free_and_is_not_shown(trial, model, cause):
    with pytest.raises(RequestFailed, match=cause) as failure:
        trial.run(SCORES | {"model": model, "most_people": 10})
    assert "77.7" not in str(failure.value) and "hidden" not in str(failure.value)
    assert not trial.client().get(trial.last_job).charges


COUNT = SUM | {"sql": "SELECT COUNT(*) FROM t"}
PRIVATE_SCORES = SCORES | {"most_people": 10}


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (COUNT | {"key_holder": "north", "computer": "north"}, "must not hold the key"),
        (COUNT | {"computer": "west"}, "names no party"),
        (COUNT | {"parties": {"north": "n"}}, "two or more parties"),
        (COUNT | {"key_bits": 1024}, "2048 or 3072"),
        (COUNT | {"key_bits": 3072, "scheme": "ckks"}, "one size of key"),
        (DOT | {"sql": "SELECT x, n FROM t"}, "just one column"),
        (DOT | {"sql": "SELECT n * 10000000000 FROM t", "exact": True}, "would be rounded"),
        (DOT | {"epsilon": 1e-9, "delta": 1e-15}, "Raise `epsilon`"),
        (SCORES, "give `most_people`"),
        (PRIVATE_SCORES | {"score_bounds": [1, 1]}, "well above"),
        (PRIVATE_SCORES | {"bins": 100}, "at most 256"),
        (PRIVATE_SCORES | {"parties": SUM["parties"]}, "owner with none"),
        (PRIVATE_SCORES | {"sql": "SELECT x FROM t UNION ALL SELECT x FROM t"}, "several rows"),
    ],
)
def test_what_cannot_be_done_is_refused_before_approval(trial, spec, cause):
    with pytest.raises(RequestFailed, match=cause):
        trial.client().estimate(spec)
