"""Checking, previewing and making changes, for a caller."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

from epsiledger.gateway.callers import Caller
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.governance.changes import Change, freeze_of, read_draft, submit
from epsiledger.gateway.governance.messages import (
    ChangeRequest,
    Draft,
    Findings,
    FreezeRequest,
    Outcome,
    Preview,
)
from epsiledger.gateway.governance.rules import (
    in_force,
    refusing_faults,
    require_in_person,
    until_current,
)
from epsiledger.gateway.governance.sources import Sources, refuse_moved_variables
from epsiledger.ledger.policies import Authorship, StoredPolicy, refresh_dataset
from epsiledger.policy.parse import parse_policy, read_document
from epsiledger.policy.people import OVERSEERS


def check_policy(gateway: Gateway, caller: Caller, draft: Draft) -> Findings:
    """Of the draft alone. No source is opened, so nothing here is computed from rows."""
    caller.require(*OVERSEERS)
    with refusing_faults():
        text = draft.policy
        policy = parse_policy(text) if isinstance(text, str) else read_document(text)
    return Findings(warnings=policy.warnings(), notes=policy.notes())


def preview_change(gateway: Gateway, caller: Caller, draft: Draft) -> Preview:
    caller.require(*OVERSEERS)
    ledger = gateway.ledger
    with refusing_faults():
        return _read(gateway, caller, draft, in_force(ledger)).preview(ledger)


def change_policy(gateway: Gateway, caller: Caller, request: ChangeRequest) -> Outcome:
    return _make(gateway, caller, partial(_read, gateway, caller, request), request.reason)


def freeze(gateway: Gateway, caller: Caller, request: FreezeRequest) -> Outcome:
    return _make(
        gateway, caller, lambda now: freeze_of(now, request.datasets, True), request.reason
    )


def unfreeze(gateway: Gateway, caller: Caller, request: FreezeRequest) -> Outcome:
    return _make(
        gateway, caller, lambda now: freeze_of(now, request.datasets, False), request.reason
    )


def refresh(gateway: Gateway, caller: Caller, dataset: str) -> None:
    require_in_person(caller)
    with refusing_faults():
        refresh_dataset(gateway.ledger, dataset, caller.name)


def _read(gateway: Gateway, caller: Caller, draft: Draft, current: StoredPolicy) -> Change:
    change = read_draft(gateway.ledger, current, draft, caller.name)
    refuse_moved_variables(current.policy, change.wanted)
    return change


def _make(
    gateway: Gateway,
    caller: Caller,
    read: Callable[[StoredPolicy], Change],
    reason: str,
) -> Outcome:
    ledger = gateway.ledger

    def attempt(current: StoredPolicy) -> Outcome:
        require_in_person(gateway.again(caller))
        by = Authorship(caller.name, reason, identity=caller.identity)
        return submit(ledger, read(current), by, sources)

    require_in_person(caller)
    with refusing_faults(), closing(Sources(ledger.now(), in_full=False)) as sources:
        return until_current(ledger, attempt)
