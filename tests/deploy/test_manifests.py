"""The Compose stack and the Helm chart, as their own tools read them. No container is run."""

import base64
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import typer
import yaml

from epsiledger.cli.main import app

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy" / "helm" / "epsiledger"
SECRETS = dict.fromkeys(
    ("LEDGER_PASSWORD", "ERASURE_KEY", "METRICS_TOKEN", "GRAFANA_PASSWORD"), "x" * 48
)
POLICY = ROOT / "src" / "epsiledger" / "cli" / "sample" / "policy.yaml"
VALUES = "--set", "image=gateway:1,secret=keys", "--set-file", f"policy={POLICY}"


def run(program, *arguments, **environment):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    command = [program, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def options_of(arguments):
    """As `epsiledger` itself parses them, with a file that exists for each that is mounted."""
    name, *rest = (
        str(POLICY) if each.endswith(".yaml") else each.replace("/tls/tls.", f"{POLICY}#")
        for each in arguments
    )
    command = typer.main.get_command(app).commands[name]
    return command.make_context(name, [each.partition("#")[0] for each in rest]).params


def compose(**environment):
    file = ROOT / "deploy" / "compose.yaml"
    options = "--file", file, "--env-file", os.devnull
    return run("docker-compose", *options, "config", "--format", "json", **environment)


def test_the_stack_has_two_gateways_on_one_ledger_and_listens_on_loopback():
    services = json.loads(compose(**SECRETS).stdout)["services"]
    gateways = {name: each for name, each in services.items() if name.startswith("gateway")}
    assert len({each["environment"]["EPSILEDGER_LEDGER"] for each in gateways.values()}) == 1
    on_the_ledgers_network = {n for n, each in services.items() if "ledger" in each["networks"]}
    assert on_the_ledgers_network == {"ledger", *gateways}
    assert list(services["ledger"]["networks"]) == ["ledger"]
    (job,) = yaml.safe_load((ROOT / "deploy" / "prometheus.yml").read_text())["scrape_configs"]
    served = [f"{name}:{options_of(each['command'])['port']}" for name, each in gateways.items()]
    assert job["static_configs"][0]["targets"] == served and len(served) == 2
    assert str(options_of(services["sample"]["command"])["folder"]) == "/data"
    for service in services.values():
        assert {port["host_ip"] for port in service.get("ports", ())} <= {"127.0.0.1"}
        bound = (each for each in service.get("volumes", ()) if each["type"] == "bind")
        assert all(Path(each["source"]).exists() for each in bound)


def test_the_stack_has_no_default_password():
    refused = compose()
    assert refused.returncode and "write it in deploy/.env" in refused.stderr


def test_prometheus_reads_the_stacks_settings():
    checked = run("promtool", "check", "config", "--syntax-only", ROOT / "deploy/prometheus.yml")
    assert checked.returncode == 0, checked.stderr


@pytest.mark.parametrize("tls", ["tlsSecret=certificate", "withoutTls=true"])
def test_the_chart_serves_the_policy(tls):
    values = *VALUES, "--set", tls, "--set", "extraArgs={--user-rate,20}"
    linted = run("helm", "lint", "--strict", CHART, *values)
    assert linted.returncode == 0, linted.stdout
    rendered = yaml.safe_load_all(run("helm", "template", "clinic", CHART, *values).stdout)
    kinds = {each["kind"]: each for each in rendered}
    assert base64.b64decode(kinds["Secret"]["data"]["policy.yaml"]) == POLICY.read_bytes()
    pod = kinds["Deployment"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    options = options_of(container["args"])
    assert options["without_tls"] == (tls == "withoutTls=true") == (not options["tls_cert"])
    ports = [each["containerPort"] for each in container["ports"]]
    assert ports == [options["port"], options["pg_port"]] and options["user_rate"] == 20
    assert [each["name"] for each in container["volumeMounts"]] == [
        v["name"] for v in pod["volumes"]
    ]
    user = pod["securityContext"]["runAsUser"]
    assert user and f"USER {user}:" in (ROOT / "deploy" / "Dockerfile").read_text()


def test_the_chart_refuses_plain_text_unless_it_is_asked_for():
    refused = run("helm", "template", "clinic", CHART, *VALUES)
    assert refused.returncode and "Give tlsSecret, or set withoutTls" in refused.stderr


def deployment(*settings):
    rendered = run("helm", "template", "clinic", CHART, *VALUES, "--set=withoutTls=true", *settings)
    return next(d for d in yaml.safe_load_all(rendered.stdout) if d["kind"] == "Deployment")["spec"]


def test_no_old_release_serves_a_ledger_that_a_new_one_has_migrated():
    assert deployment()["strategy"] == {"type": "Recreate"}


def test_another_kind_of_scratch_volume_takes_the_place_of_the_default():
    def scratch(*settings):
        volumes = deployment(*settings)["template"]["spec"]["volumes"]
        return next(each for each in volumes if each["name"] == "scratch")

    assert scratch().keys() == {"name", "emptyDir"}
    assert scratch("--set=scratch.hostPath.path=/encrypted").keys() == {"name", "hostPath"}
