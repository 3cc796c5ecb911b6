"""Every example runs as it is, and every kind has one."""

import json
from contextlib import closing

import pytest

from epsiledger.ledger.database import Ledger
from epsiledger.ledger.jobs import find_job
from epsiledger.workflows.kinds import kind_named, kind_names, read_spec
from epsiledger.workflows.settings import Setting
from tests.support.gateways import run
from tests.support.jobs import EXAMPLES, example, trial_of

NAMES = sorted(path.stem for path in EXAMPLES.glob("*.yaml"))


def test_every_kind_has_an_example_and_a_summary():
    untried = {"probe", "total-model", "flower"}  # the tests' own, and one that has no agents
    assert {example(name)["kind"] for name in NAMES} == set(kind_names()) - untried
    assert all(kind_named(name).__doc__ for name in kind_names())


@pytest.mark.parametrize("name", NAMES)
def test_an_example_is_charged_or_disclosed(name):
    spec = example(name)
    with trial_of(spec) as trial:
        report = trial.run(spec)
        with closing(Ledger.in_folder(trial.site.folder / "ledger")) as ledger:
            job = find_job(ledger, trial.last_job)
    # Every party must find the same terms. This process hashes texts unlike the trial's.
    terms = read_spec(job.spec).terms(Setting.model_validate(job.setting))
    assert terms.model_dump(mode="json") == job.terms
    assert report.result is not None
    assert report.accuracy.summary
    assert report.disclosures if spec.get("exact") == "true" else report.charges


@pytest.mark.parametrize(("name", "result"), [("sum-exact", 8), ("dot-exact", 32)])
def test_the_command_prints_a_report(name, result):
    tried = run("job", "try", EXAMPLES / f"{name}.yaml", "--json")
    assert tried.returncode == 0, tried.stderr
    report = json.loads(tried.stdout)
    assert report["result"] == pytest.approx(result, abs=1e-3)
    assert (report["charges"], len(report["disclosures"]) > 0) == ([], True)
    assert report["bytes"] > 0 < report["seconds"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("- a list", "is not a spec"),
        ("kind: aggregate\nparties: {a: x}", "no `try` section"),
        ("kind: aggregate\nparties: {a: x}\ntry: {}", "`datasets` does not have `x`"),
        (
            "kind: aggregate\ntry: {datasets: {x: {rows: {t: \"FROM read_text('spec.yaml')\"}}}}",
            "cannot be made",
        ),
    ],
)
def test_a_bad_trial_names_its_cause(tmp_path, text, words):
    (tmp_path / "spec.yaml").write_text(text)
    tried = run("job", "try", "spec.yaml", cwd=tmp_path)
    assert (tried.returncode, words in tried.stderr) == (1, True), tried.stderr
