"""From a spec to its terms and its orders, under the caller's policy. It is all free."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from json import dumps
from typing import Any

from epsiledger.errors import Forbidden, QueryRefused, TooLarge
from epsiledger.gateway.callers import Caller
from epsiledger.gateway.erasures.settings import erasures_for
from epsiledger.gateway.jobs.access import job_for, withheld_from
from epsiledger.ledger.accounts import Standing
from epsiledger.ledger.charges import Order
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.jobs import Job, State
from epsiledger.ledger.standings import refuse_if_short, standings
from epsiledger.policy.datasets import Dataset
from epsiledger.policy.faults import nearest
from epsiledger.policy.parties import Party
from epsiledger.policy.people import Role
from epsiledger.workflows.kinds import read_spec
from epsiledger.workflows.settings import Earlier, Reads, Setting
from epsiledger.workflows.specs import Spec
from epsiledger.workflows.terms import Terms
from epsiledger.workflows.tickets import job_digest

SPEC_BYTES = 500_000
_ONLY_FOR_QUERIES = {"refresh", "snapshot", "dashboards"}


@dataclass(frozen=True)
class Draft:
    caller: Caller
    spec: Spec
    setting: Setting
    terms: Terms
    reads: dict[str, Reads]  # of each dataset
    erasures_filed: int  # in all, when it was made

    @cached_property
    def stored(self) -> dict[str, Any]:
        """As a job's row has it."""
        parts = {"spec": self.spec, "setting": self.setting, "terms": self.terms}
        dumped = {name: part.model_dump(mode="json", by_alias=True) for name, part in parts.items()}
        holds = self.spec.releases_model or self.spec.lists_people or bool(self.setting.earlier)
        derived = {"digest": job_digest(**dumped), "reads": self.reads, "may_hold_people": holds}
        return dumped | derived

    def orders(self, job_id: str) -> list[Order]:
        """One for each dataset, so that its caps count the job. A population pays once."""
        if not (price := self.terms.price):
            return []
        caller, orders, last = self.caller, [], None
        query = dumps(self.spec.model_dump(mode="json", by_alias=True, exclude_defaults=True))
        for name, dataset in sorted(self.setting.datasets.items(), key=lambda d: d[1].population):
            what = caller.stored, caller.name, name, query, self.stored["digest"], price
            reads = self.reads[name]
            repeats, last = dataset.population == last, dataset.population
            orders.append(Order(*what, reads=reads, via=caller.via, job=job_id, repeats=repeats))
        return orders

    def standings(self, ledger: Ledger) -> list[Standing]:
        caller, datasets = self.caller, self.setting.datasets if self.terms.price else ()
        accounts = {
            account.name: account
            for dataset in datasets
            for account in caller.stored.accounts_of(caller.name, dataset, ledger.clock())
        }
        return standings(ledger, list(accounts.values()))

    def refuse_if_short(self, ledger: Ledger) -> None:
        if price := self.terms.price:
            for standing in self.standings(ledger):
                refuse_if_short(standing, price, is_job=True)


def new_draft(ledger: Ledger, caller: Caller, document: Mapping[str, Any]) -> Draft:
    caller.require(Role.ANALYST)
    if len(repr(document)) > SPEC_BYTES:
        raise TooLarge(f"The spec is over {SPEC_BYTES:,} bytes.")
    spec = read_spec(document)
    setting, filed = _setting(ledger, caller, spec, ledger.now().replace(microsecond=0))
    return _priced(caller, spec, setting, filed)


def draft_of(ledger: Ledger, submitter: Caller, job: Job) -> Draft:
    """The job under today's policy. Its digest is another if anything that it rests on is."""
    submitter.require(Role.ANALYST)
    spec, before = read_spec(job.spec), Setting.model_validate(job.setting)
    setting, filed = _setting(ledger, submitter, spec, before.now)
    if job.charges is not None:
        _refuse_if_tightened(job, before, setting)
    elif _approved_part(setting) != _approved_part(before):
        return _priced(submitter, spec, setting, filed)
    setting = before.model_copy(update={"erasures": setting.erasures})
    terms = Terms.model_validate(job.terms)
    return _allowed(Draft(submitter, spec, setting, terms, job.reads, filed))


def _priced(caller: Caller, spec: Spec, setting: Setting, erasures_filed: int) -> Draft:
    terms = spec.terms(setting)
    reads = {name: spec.reads_at(party, setting) for party, name in setting.holds.items()}
    return _allowed(Draft(caller, spec, setting, terms, reads, erasures_filed))


def _approved_part(setting: Setting) -> str:
    """A budget's epsilon decides only whether the job can be afforded."""
    unread: Any = {"populations": {"__all__": {"budget": {"epsilon"}, "size": True}}}
    return setting.model_dump_json(exclude=unread | {"erasures": True})


def _refuse_if_tightened(job: Job, before: Setting, now: Setting) -> None:
    """A charged job keeps its terms, for as long as all that they rest on holds."""
    for name, party in before.parties.items():
        owners = now.parties[name].owners
        if job.approvals[name] not in owners:
            raise Forbidden(f"{job.approvals[name]}, who approved it, no longer owns {name}.")
        if party.model_copy(update={"owners": owners}) != now.parties[name]:
            raise Forbidden(f"The entry of the party {name} has changed.")
    for name, old in before.datasets.items():
        new, added = now.datasets[name], {"tables", "query"}
        is_kept = old.model_dump(exclude=added) == new.model_dump(exclude=added) and all(
            (wider := new.tables.get(table))
            and own.columns.items() <= wider.columns.items()
            and own.model_copy(update={"columns": wider.columns}) == wider
            for table, own in old.tables.items()
        )
        if not is_kept:
            raise Forbidden(f"The definition of `{name}` has changed.")
        was, is_apart = (
            name in each.populations[old.population].disjoint for each in (before, now)
        )
        if was and not is_apart:
            raise Forbidden(f"`{name}` is no longer declared disjoint.")


def _setting(ledger: Ledger, caller: Caller, spec: Spec, now: datetime) -> tuple[Setting, int]:
    policy = caller.stored.policy
    for party in spec.parties:
        if party not in policy.parties:
            fix = nearest(party, policy.parties) or "compliance staff can add it under `parties`"
            raise QueryRefused(f"The policy has no party `{party}`; {fix}")
    holds = {party: dataset for party, dataset in spec.parties.items() if dataset}
    datasets = {name: _dataset(caller, party, name) for party, name in holds.items()}
    erasures = erasures_for(ledger, caller, spec, holds)
    parties = {party: policy.parties[party] for party in spec.parties}
    earlier = {each: _earlier(ledger, caller, each, parties) for each in spec.builds_on()}
    setting = Setting(
        parties=parties,
        holds=holds,
        datasets=datasets,
        populations={d.population: policy.populations[d.population] for d in datasets.values()},
        earlier=earlier | {job.id: _shared(job, parties) for job in erasures.replaced},
        now=now,
        erasures=erasures.to_respect,
        serves=erasures.serves,
    )
    return setting, erasures.filed


def _dataset(caller: Caller, party: str, name: str) -> Dataset:
    policy = caller.stored.policy
    granted = policy.datasets_of(caller.name)
    if name not in granted:
        raise Forbidden(
            f"{caller.name} has no grant for `{name}`.",
            f"Use one of: {', '.join(granted)}." if granted else "Ask compliance staff for one.",
        )
    dataset = policy.datasets[caller.unless_frozen(name)]
    if dataset.party != party:
        holder = f"the party {dataset.party}" if dataset.party else "the gateway"
        raise QueryRefused(f"`{name}` is held by {holder}, and not by {party}.")
    if period := policy.population_of(name).period:
        raise QueryRefused(
            f"The budget of `{name}` is for each {period} of a person, and a job reads them all.",
            "Jobs need a population whose `unit` is `person`.",
        )
    return Dataset.model_validate(dataset.model_dump(exclude=_ONLY_FOR_QUERIES))


def _earlier(ledger: Ledger, caller: Caller, job_id: str, parties: Mapping[str, Party]) -> Earlier:
    job = job_for(ledger, caller, job_id)
    if job.state != State.DONE:
        raise QueryRefused(f"The job {job.id} is {job.state}, so nothing can build on it.")
    if reason := job.withdrawn or withheld_from(caller, job):
        raise Forbidden(f"Nothing can build on the job {job.id}. {reason}")
    return _shared(job, parties)


def _shared(job: Job, parties: Mapping[str, Party]) -> Earlier:
    known = job.setting["parties"]
    keys = {party["key"] for party in known.values()} - {None}  # which outlast a rename
    strangers = [name for name in parties if name not in known and parties[name].key not in keys]
    if job.terms["disclosures"] and strangers:
        raise Forbidden(
            f"The job {job.id} was a disclosure, and {min(strangers)} had no part in it."
        )
    return Earlier.model_validate(job, from_attributes=True)


def _allowed(draft: Draft) -> Draft:
    policy, setting, terms = draft.caller.stored.policy, draft.setting, draft.terms
    if setting.datasets and not (terms.price or terms.disclosures):
        raise RuntimeError("a job that reads rows is either charged or a disclosure")
    closed = [name for name in setting.datasets if name not in policy.exact_disclosures]
    if terms.disclosures and closed:
        raise Forbidden(
            f"The policy allows `{closed[0]}` no exact disclosure, and this job is one: "
            f"{terms.disclosures[0]}",
            "Compliance staff can list the dataset under `exact_disclosures`.",
        )
    for name, party in setting.parties.items():
        if not (party.key or terms.runs_elsewhere):
            raise QueryRefused(
                f"The policy gives the party {name} no `key`.",
                "`epsiledger party init` prints one.",
            )
    return draft
