"""The commands as owners run them, on hosts that can reach only the gateway, over TLS."""

import json
import os
import re
import secrets
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from epsiledger.ledger.database import Ledger
from epsiledger.ledger.tokens import issue_token
from tests.support.gateways import EPSILEDGER
from tests.wire.clients import require

ROWS = {"north": "id;cost\n1;2\n2;3\n", "south": "ID,Cost\n7,3\n"}
GATEWAY = "10.77.0.1"


class Host:
    def __init__(self, stack, folder):
        self.stack, self.folder, self.name = stack, folder, f"epsi-{secrets.token_hex(4)}"
        if subprocess.run(["ip", "netns", "add", self.name], capture_output=True).returncode:
            pytest.skip("network namespaces cannot be made here")
        stack.callback(subprocess.run, ["ip", "netns", "delete", self.name])
        folder.mkdir()
        self.ip("link set lo up")

    def ip(self, command):
        subprocess.run(["ip", "-netns", self.name, *command.split()], check=True)

    def start(self, *arguments, **options):
        command = ["ip", "netns", "exec", self.name, *EPSILEDGER, *map(str, arguments)]
        process = subprocess.Popen(
            command, cwd=self.folder, stdout=subprocess.PIPE, text=True, **options
        )
        self.stack.enter_context(process)
        self.stack.callback(process.terminate)
        return process

    def run(self, *arguments, typed="", **options):
        process = self.start(*arguments, stdin=subprocess.PIPE, **options)
        printed, _ = process.communicate(typed, timeout=120)
        assert process.returncode == 0
        return printed


def test_a_joint_sum_across_network_namespaces(tmp_path):
    require("ip", "openssl")
    pem, key = tmp_path / "certificate.pem", tmp_path / "certificate.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", f"subjectAltName=IP:{GATEWAY}", "-out", pem, "-keyout", key]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    policy = {
        "populations": {"people": {"budget": {"epsilon": 3, "delta": 1e-6}}},
        "datasets": {},
        "users": {"ana": {}, "cora": {"roles": ["compliance"]}},
    }
    with ExitStack() as stack:
        hub, *others = (Host(stack, tmp_path / name) for name in ("hub", *ROWS))
        hosts = dict(zip(ROWS, others, strict=True))
        hub.ip(f"address add {GATEWAY}/32 dev lo")
        for number, host in enumerate(others, 1):
            hub.ip(f"link add to{number} type veth peer name uplink netns {host.name}")
            hub.ip(f"address add 10.77.{number}.1/24 dev to{number}")
            hub.ip(f"link set to{number} up")
            host.ip(f"address add 10.77.{number}.2/24 dev uplink")
            host.ip("link set uplink up")
            host.ip(f"route add {GATEWAY} via 10.77.{number}.1")

        (hub.folder / "policy.yaml").write_text(yaml.safe_dump(policy))
        listening = "--host", GATEWAY, "--port", 0, "--tls-cert", pem, "--tls-key", key
        banner = hub.start("serve", "policy.yaml", *listening).stdout.readline()
        url, ledger = (
            re.search(r"https://\S+", banner)[0],
            Ledger.in_folder(hub.folder / ".epsiledger"),
        )

        def as_user(user):
            given = {"EPSILEDGER_URL": url, "EPSILEDGER_TOKEN": issue_token(ledger, user)}
            return {"env": os.environ | given | {"SSL_CERT_FILE": str(pem)}}

        entries = [tmp_path / f"{party}.yaml" for party in ROWS]
        for (party, host), entry in zip(hosts.items(), entries, strict=True):
            (host.folder / "visits.csv").write_text(ROWS[party])
            options = "--url", url, "--owner", f"{party}-owner", "--certificates", pem
            entry.write_text(
                host.run("party", "init", party, "visits.csv", "--person", "id", *options)
            )
            host.start("party")
        for host in others:
            host.run("party", "pin", *entries)
        enrolled = hub.run("policy", "enrol", *entries, "--grant", "ana", **as_user("cora"))
        policy = yaml.safe_load(enrolled)
        for dataset in policy["datasets"].values():
            *_, cost = dataset["tables"]["visits"]["columns"].values()
            cost["bounds"] = [0, 9]
        policy["exact_disclosures"] = list(policy["datasets"])
        (hub.folder / "policy.yaml").write_text(yaml.safe_dump(policy))
        hub.run("policy", "apply", "policy.yaml", "--reason", "Parties", **as_user("cora"))

        spec = {"kind": "aggregate", "parties": {p: f"{p}_visits" for p in ROWS}, "exact": True}
        (hub.folder / "sum.yaml").write_text(
            yaml.safe_dump(spec | {"sql": "SELECT SUM(cost) FROM visits"})
        )
        job = json.loads(hub.run("job", "submit", "sum.yaml", "--json", **as_user("ana")))
        for party, host in hosts.items():
            asked = host.run(
                "party", "approve", job["id"], typed="y\n", **as_user(f"{party}-owner")
            )
            assert "EXACT DISCLOSURE" in asked
        assert "Result: 8\n" in hub.run("job", "watch", job["id"], **as_user("ana"))
        assert "done" in hub.run("job", "list", **as_user("cora"))
