"""Entries, as owners pin them and as compliance staff enrol them."""

import pytest

from epsiledger.cli.entries import Entry, with_parties
from epsiledger.cli.party_setup import pin_peers
from epsiledger.errors import SetupError
from epsiledger.policy.parse import parse_policy, read_document
from epsiledger.policy.sentences import gains_and_losses
from epsiledger.policy.writing import document_of
from epsiledger.workflows.parties.files import PartyFile

FILE = f"""\
name: north  # ours
gateways: ["http://localhost"]
ledger_key: "{"0" * 64}"
owners: [olga]
budget: {{epsilon: 3, delta: 1.0e-6}}
"""
BUDGET = {"budget": {"epsilon": 3, "delta": 1e-6}}


def entry(party, key="a"):
    datasets = {f"{party}_rows": {"tables": {"t": {"person": "id"}}}}
    return Entry(party=party, key=key * 64, owners=["olga"], datasets=datasets)


def pin(path, *entries):
    return pin_peers(PartyFile.load(path), path, entries)


@pytest.mark.parametrize("peers", ["peers:\n", f"peers:  # so far\n    west: '{'b' * 64}'\n"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_pinning_keeps_the_file_and_reaches_a_running_agent(tmp_path, peers, line_end):
    (path := tmp_path / "party.yaml").write_text(FILE + peers, newline=line_end)
    path.chmod(0o600)
    running = PartyFile.load(path)
    assert pin(path, entry("north"), entry("south")) == {"south": "a" * 64}
    assert pin(path, entry("south")) == {}
    assert running.as_it_is_now().peers == running.peers | {"south": "a" * 64}
    assert "# ours" in path.read_text()
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_pinned_key_is_never_replaced(tmp_path):
    (path := tmp_path / "party.yaml").write_text(FILE + "peers:\n")
    with pytest.raises(SetupError, match="south has another key"):
        pin(path, entry("south"), entry("south", "b"))
    pin(path, entry("south"))
    with pytest.raises(SetupError, match="south has another key"):
        pin(path, entry("south", "b"))
    assert PartyFile.load(path).peers == {"south": "a" * 64}


def test_enrolling_adds_and_never_changes():
    users = {"olga": {"roles": ["auditor"]}}
    before = {"populations": {"a": BUDGET, "b": BUDGET}, "datasets": {}, "users": users}
    shown = document_of(read_document(before), based_on=1)
    with pytest.raises(SetupError, match="--population"):
        with_parties(shown, [entry("north")], None, [])
    with pytest.raises(SetupError, match="already has `north`"):
        with_parties(shown, [entry("north"), entry("north", "b")], "b", [])
    after = parse_policy(with_parties(shown, [entry("north")], "b", ["olga"]))
    held = after.datasets["north_rows"]
    assert (held.party, held.population, after.based_on) == ("north", "b", 1)
    assert after.users == read_document(before).users
    assert after.datasets_of("olga") == ["north_rows"]


def test_a_grant_on_a_partys_dataset_is_said_to_be_for_jobs():
    before = read_document({"populations": {"a": BUDGET}, "datasets": {}, "users": {"ana": {}}})
    after = parse_policy(with_parties(document_of(before, 1), [entry("north")], None, ["ana"]))
    [(_, gained)], [(_, lost)] = gains_and_losses(before, after), gains_and_losses(after, before)
    assert gained.startswith("ana can now run jobs on north_rows")
    assert lost == "ana can no longer run jobs on north_rows."
