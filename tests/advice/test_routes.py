"""Which route is advised, and that every starter is real."""

import itertools
import json
import os
import pty
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from epsiledger.cli.advice_commands import app
from epsiledger.cli.sample.clinic import write_clinic
from epsiledger.client.jobs import read_spec_file
from epsiledger.gateway.advice import starters
from epsiledger.gateway.advice.questions import TASKS, Answers, Task
from epsiledger.gateway.advice.routes import recommend
from epsiledger.policy.documents import load_document
from tests.support.gateways import EPSILEDGER, Site, run
from tests.support.jobs import trial_of

ROOT = Path(__file__).parents[2]
YES_OR_NO = ("trusted_readers", "one_owner", "may_leave", "trusted_hardware", "error_ok")


def answers(task, *yes, people=50_000):
    return Answers(Task(task), people, **{name: name in yes for name in YES_OR_NO})


def every_advice():
    for task, *said in itertools.product(Task, *[(False, True)] * len(YES_OR_NO)):
        yield (given := Answers(task, 50_000, *said)), recommend(given)


@pytest.mark.parametrize(
    ("given", "families"),
    [
        (answers("training", "error_ok"), ["fl"]),
        (answers("vertical-training", "error_ok", "may_leave", "trusted_hardware"), ["fl"]),
        (answers("training", "error_ok", "one_owner"), ["dp"]),
        (answers("statistics", "error_ok", "trusted_hardware"), ["mpc", "tee"]),
        (answers("statistics", "error_ok", "trusted_hardware", "may_leave"), ["tee", "dp", "mpc"]),
        (answers("statistics", "error_ok", "may_leave"), ["dp", "mpc"]),
        (answers("statistics", "may_leave", "trusted_hardware"), ["mpc"]),
        (answers("statistics", "error_ok", "one_owner", "trusted_hardware"), ["dp"]),
        (answers("statistics", "error_ok", "trusted_readers"), ["mpc"]),
        (answers("joined-sql", "error_ok", "trusted_hardware"), ["tee"]),
        (answers("overlap", "error_ok", people=1000), ["mpc"]),
    ],
)
def test_the_order_of_routes(given, families):
    advice = recommend(given)
    assert [route.family for route in (advice.route, *advice.alternatives)] == families


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (answers("statistics", "error_ok", people=999), "under about 1,000 people"),
        (Answers(Task.ROWS), "about an individual"),
        (answers("statistics", "one_owner", "trusted_readers"), "Masking and access control"),
        (answers("statistics", "one_owner"), "An exact answer"),
        (answers("joined-sql", "error_ok"), "in one place"),
    ],
)
def test_it_says_when_none_fits(given, words):
    advice = recommend(given)
    assert (advice.route, words in advice.reason) == (None, True)


def test_no_route_goes_against_an_answer():
    named = set()
    for given, advice in every_advice():
        for route in filter(None, (advice.route, *advice.alternatives)):
            assert route.family != "tee" or given.trusted_hardware
            assert route.family != "dp" or given.may_leave or given.one_owner
            assert (ROOT / "docs" / f"{route.docs}.md").exists()
            name, text = next(iter(route.starter.files.items()))
            assert ("\nexact: true\n" in text) != given.error_ok
            named.add(name.removesuffix(".yaml"))
    assert (named, set(TASKS)) == ({*starters.NAMES, "policy"}, set(Task))


@pytest.mark.parametrize("name", starters.NAMES)
def test_a_starter_is_an_example_or_runs(name, tmp_path):
    """Every example is run by the tests of jobs."""
    files, example = starters.job_starter(name).files, ROOT / "examples" / "jobs" / f"{name}.yaml"
    if example.exists():
        assert all(text == (example.parent / each).read_text() for each, text in files.items())
        return
    (tmp_path / example.name).write_text(files[example.name])
    with trial_of(spec := read_spec_file(tmp_path / example.name), tmp_path) as trial:
        report = trial.run(spec)
    assert report.disclosures if name.endswith("-exact") else report.charges


def test_the_starter_query_is_answered_under_the_starter_policy(tmp_path):
    starter = starters.query_starter()
    assert write_clinic(tmp_path, 500).read_text() == starter.files["policy.yaml"]
    policy, _ = load_document(starter.files["policy.yaml"], "policy")
    policy["datasets"]["clinic"]["source"] = str(tmp_path / "clinic.duckdb")
    site = Site(policy, tmp_path / "state")
    assert site.ask(shlex.split(starter.commands[-1])[-1]).charge
    site.close()


def test_the_advised_commands_work_from_a_wheel(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "site", ROOT], check=True)
    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    assert not any(each.is_symlink() for each in (tmp_path / "site").rglob("*"))
    told = ["--task", "scoring", "--no-may-leave", "--no-error-ok", "--json"]
    advice = json.loads(run("advise", *told, **away).stdout)
    for command in advice["route"]["starter"]["commands"]:
        done = run(*shlex.split(command)[1:], **away)
        assert done.returncode == 0, done.stderr
    assert "Exact disclosure" in done.stdout


def test_a_starter_overwrites_nothing(tmp_path):
    (tmp_path / "sum.yaml").write_text("mine")
    assert "already another" in run("advise", "starter", "sum", tmp_path).stderr
    assert (tmp_path / "sum.yaml").read_text() == "mine"


def test_a_terminal_is_asked_only_what_is_open():
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"77\n3\nmany\n1.5\n20,000\nn\nn\ny\n")
    command = [*EPSILEDGER, "advise", "--no-may-leave"]
    done = subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=60)
    os.close(keyboard)
    os.close(terminal)
    assert done.stdout.startswith("\nFederated learning") and "Assumed" not in done.stdout
    assert ("random error" in done.stderr, "May the rows leave" in done.stderr) == (True, False)


def test_a_script_is_told_what_was_assumed_and_is_asked_nothing_needless():
    told = ["advise", "--task", "statistics", "--people", 5000, "--no-may-leave", "--error-ok"]
    advice = json.loads(run(*told, "--json").stdout)
    assert advice["route"]["family"] == "mpc"
    assert list(advice["assumed"]) == ["--trusted-readers", "--one-owner"]


def test_every_command_that_the_advice_names_runs_as_it_stands():
    advised = " ".join(str(advice) for _, advice in every_advice())
    commands = set(re.findall(r"`epsiledger (advise [^`]+)`", advised))
    assert len(commands) == 6
    for command in commands:
        assert CliRunner().invoke(app, command.split()[1:]).exit_code == 0, command


def test_a_script_is_told_which_option_is_missing():
    told = run("advise", "--task", "overlap", "--json", stdin=subprocess.DEVNULL)
    assert (told.returncode, told.stdout, "--no-may-leave" in told.stderr) == (2, "", True)
