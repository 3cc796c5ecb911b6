"""Which datasets and jobs a request concerns. It is all decided from public names."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlmodel import Session

from epsiledger.analytics_backends.algebra.catalog import People
from epsiledger.errors import Forbidden, SourceUnavailable
from epsiledger.gateway.erasures.kept_ids import KEY_FILE, KEY_VARIABLE, kept_ids
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.erasures import Request, all_requests, requests_with_ids
from epsiledger.ledger.policies import StoredPolicy
from epsiledger.workflows.erasures import Erasure


def concerns(request: Request, stored: StoredPolicy, name: str) -> bool:
    """Whether a dataset of today's policy must leave its people out."""
    policy, lineage = stored.policy, stored.lineage
    party, population = policy.datasets[name].party, policy.datasets[name].population
    return _reaches(
        request,
        {name, *lineage.datasets.get(name, ())},
        {population, *lineage.populations.get(population, ())},
        party,
        policy.parties[party].key if party else None,
    )


def datasets_reached(request: Request, stored: StoredPolicy) -> dict[str, str | None]:
    """Each with its party."""
    datasets = stored.policy.datasets.items()
    return {name: each.party for name, each in datasets if concerns(request, stored, name)}


def holders_in(request: Request, setting: Mapping[str, Any]) -> list[str]:
    """The parties that may have brought the data to a job, whatever the policy says now."""
    datasets, parties = setting["datasets"], setting["parties"]
    return [
        party
        for party, name in setting["holds"].items()
        if _reaches(request, {name}, {datasets[name]["population"]}, party, parties[party]["key"])
    ]


def _reaches(
    request: Request,
    names: set[str],
    populations: set[str],
    party: str | None,
    key: str | None,
) -> bool:
    """A dataset is known by any of its names, or else by its people and its holder."""
    if not names.isdisjoint([*request.datasets, *request.former_datasets]):
        return True
    is_there = request.party in (None, party) or (key is not None and key == request.party_key)
    return is_there and not (request.populations and populations.isdisjoint(request.populations))


def to_respect(
    requests: Iterable[Request], stored: StoredPolicy, holds: Mapping[str, str]
) -> dict[str, Erasure]:
    found = (
        (request, [party for party, name in holds.items() if concerns(request, stored, name)])
        for request in requests
    )
    return {request.id: erasure_of(request, parties) for request, parties in found if parties}


def erasure_of(request: Request, parties: Iterable[str]) -> Erasure:
    return Erasure.model_validate({"scope": request.scope, "parties": tuple(parties)})


def due_at(request: Request, dataset: str, refreshes: Mapping[str, int]) -> datetime:
    """When the first epoch without its people begins, at one of the gateway's datasets."""
    epoch = request.epochs.get(dataset)
    if epoch is None or refreshes.get(dataset, 0) > epoch["refreshes"]:
        return datetime.min
    return datetime.fromisoformat(epoch["ends_at"])


@dataclass(frozen=True)
class InForce:
    """The erasures of one of the gateway's datasets, for one epoch."""

    erasures: tuple[str, ...] = ()
    until: datetime = datetime.max  # when the next is due, even if `refresh` has changed since
    people: People | None = None


def erasures_in_force(
    requests: Iterable[Request],
    stored: StoredPolicy,
    name: str,
    refreshes: Mapping[str, int],
    now: datetime,
) -> InForce:
    ours = (each for each in requests if concerns(each, stored, name))
    due = {each.id: due_at(each, name, refreshes) for each in ours}
    until = min((at for at in due.values() if at > now), default=datetime.max)
    return InForce(tuple(erasure for erasure, at in due.items() if at <= now), until)


def people_in_force(
    ledger: Ledger, stored: StoredPolicy, name: str, refreshes: Mapping[str, int]
) -> InForce:
    with ledger.reading() as session:
        found = erasures_in_force(all_requests(session), stored, name, refreshes, ledger.now())
        kept = kept_ids(ledger, session, found.erasures)
        for erasure in found.erasures:
            if erasure not in kept:
                raise _lack_of_ids(session, name, erasure)
    ids = frozenset[str]().union(*kept.values())
    return InForce(found.erasures, found.until, People(ids) if ids else None)


def _lack_of_ids(session: Session, name: str, erasure: str) -> Forbidden | SourceUnavailable:
    if session.get_one(Request, erasure).scope == "client":
        return Forbidden(f"All of `{name}` is erased, by erasure {erasure}.")
    if erasure in requests_with_ids(session):
        return SourceUnavailable(
            f"This gateway lacks the key to the ids that erasure {erasure} leaves out of `{name}`.",
            f"Whoever runs it can put back its {KEY_VARIABLE} or {KEY_FILE}. If that is lost, "
            "compliance staff can run `epsiledger erasure resend`.",
        )
    return SourceUnavailable(  # only parties have them
        f"`{name}` came after erasure {erasure}, and the gateway lacks the ids to leave out.",
        "Compliance staff can run `epsiledger erasure resend`.",
    )
