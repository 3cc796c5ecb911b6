"""Compliance staff cannot turn the gateway's variables to a use of their own."""

import pytest

from epsiledger.gateway.governance.messages import PolicyRefused
from tests.governance.offices import cap, reading


def test_a_variable_cannot_be_moved_into_another_address(start, policy, source, monkeypatch):
    monkeypatch.setenv("FOLDER", str(source.parent))
    monkeypatch.setenv("WHOLE", str(source))
    reading(f"${{FOLDER}}/{source.name}")(policy)
    office = start(policy)
    assert office.change(cap(0.5)).status == "applied"
    for moved in ("${FOLDER}/other.csv", "${WHOLE}$FOLDER", "${EPSILEDGER_LEDGER}"):
        with pytest.raises(PolicyRefused, match="to a new use"):
            office.change(reading(moved))
    assert office.proposals() == []
    assert office.approve(office.change(reading("${WHOLE}")).proposal).state == "approved"
