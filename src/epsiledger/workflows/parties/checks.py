"""What a party makes sure of for itself, whatever the gateway says."""

import math
from importlib.metadata import version

from epsiledger.errors import JobFailed, Unauthenticated
from epsiledger.policy.datasets import Dataset
from epsiledger.workflows.parties.approvals import check_approved_here
from epsiledger.workflows.parties.files import PartyFile
from epsiledger.workflows.parties.spending import Account
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.specs import Spec
from epsiledger.workflows.terms import Terms
from epsiledger.workflows.tickets import Greeting, Offer, Receipt, checked

_WHOSE_ROWS = {"person", "person_through", "person_per_row", "public", "rows_without_person"}


def check_release(offer: Offer) -> None:
    if offer.release != version("epsiledger"):
        raise JobFailed(
            f"It runs epsiledger {version('epsiledger')}, and the gateway runs {offer.release}."
        )


def check_offer(own: PartyFile, offer: Offer, spec: Spec, setting: Setting, terms: Terms) -> Terms:
    """After these, the job is within the party's own budget, or its owner has approved it here.
    It must run on the terms that are returned, whose figures are the party's own."""
    _check_parties(own, offer, spec, setting)
    if name := setting.holds.get(own.name):
        _check_dataset(own, name, setting.datasets[name])
    account = Account(own)
    account.check_earlier(setting.earlier)
    found = spec.terms(setting.model_copy(update={"proposed": terms.figures}))
    if not _agree(terms, found):
        raise JobFailed("The gateway's terms are not those of the spec.")
    account.check(offer, terms)
    # What an earlier disclosure left at the party has no noise, and this job may read it.
    in_turn = terms, *(earlier.terms for earlier in setting.earlier.values())
    if any(each.disclosures or not each.price for each in in_turn):
        check_approved_here(own, offer, setting, terms)
    return found


def _check_parties(own: PartyFile, offer: Offer, spec: Spec, setting: Setting) -> None:
    if {party: setting.holds.get(party) for party in setting.parties} != spec.parties:
        raise JobFailed("The gateway's parties are not those of the spec.")
    if offer.approvals.keys() != setting.parties.keys():
        raise JobFailed("Not every party has approved.")
    if (approver := offer.approvals[own.name]) not in own.owners:
        raise JobFailed(f"{approver} approved for it, and is not among the `owners` in its file.")
    for name, party in setting.parties.items():
        if name != own.name and (name not in own.peers or own.peers[name] != party.key):
            raise JobFailed(
                f"It has not pinned the key that the policy gives {name}.",
                f"Its owner can get the entry of {name} from that party's owner, and give it to "
                "`epsiledger party pin`.",
            )


def _check_dataset(own: PartyFile, name: str, dataset: Dataset) -> None:
    """Bounds, values and max_rows are the policy's to choose, since the noise follows them."""
    if name not in own.datasets:
        raise JobFailed(f"Its file does not say where `{name}` is, under `datasets`.")
    allowed = own.datasets[name].described
    way_out = "Its owner and compliance staff can make them agree."
    for table, told in dataset.tables.items():
        if table not in allowed.tables:
            raise JobFailed(f"The policy has a table `{table}`, and its own file has not.", way_out)
        ours = allowed.tables[table]
        if told.model_dump(include=_WHOSE_ROWS) != ours.model_dump(include=_WHOSE_ROWS):
            raise JobFailed(
                f"The policy and its own file differ on whose rows `{table}` holds.", way_out
            )
        if more := told.columns.keys() - {*ours.columns, *allowed.identifying_columns(table)}:
            raise JobFailed(
                f"The policy has a column `{min(more)}` in `{table}`, and its own file has not.",
                way_out,
            )


def _agree(told: Terms, found: Terms) -> bool:
    """Two kinds of processor can differ in a figure's last digits, but never in a price's."""
    return (
        told.model_dump(mode="json", exclude={"figures"})
        == found.model_dump(mode="json", exclude={"figures"})
        and told.figures.keys() == found.figures.keys()
        and all(math.isclose(told.figures[k], v, rel_tol=1e-6) for k, v in found.figures.items())
    )


def peer_keys(own: PartyFile, offer: Offer, receipt: Receipt) -> dict[str, str]:
    """Each peer's key for this attempt, once the receipt is known to be for the offer."""
    agreed = offer.job, offer.attempt, offer.digest
    if (receipt.job, receipt.attempt, receipt.digest) != agreed or (
        offer.terms["price"] and not receipt.entries
    ):
        raise JobFailed("The ledger's charge is not for the job that was approved.")
    keys = {}
    for peer in offer.approvals.keys() - {own.name}:
        try:
            greeting = checked(Greeting, receipt.greetings.get(peer, ""), own.peers[peer])
        except Unauthenticated:
            raise JobFailed(f"The greeting of {peer} is not signed by its pinned key.") from None
        if (greeting.party, greeting.job, greeting.attempt, greeting.digest) != (peer, *agreed):
            raise JobFailed(f"The party {peer} was offered another job.")
        keys[peer] = greeting.key
    return keys
