"""Write a party's file, print its entry for the policy, and pin its peers from theirs."""

import re
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

import httpx

from epsiledger.cli.drafting import as_scalar, budget_line
from epsiledger.cli.entries import Entry, OfferedDataset
from epsiledger.client.calls import Client, RequestFailed
from epsiledger.errors import SetupError
from epsiledger.keys import public_key_of
from epsiledger.workflows.parties.disks import write_durably
from epsiledger.workflows.parties.files import PartyFile, make_key

_TEMPLATE = """\
name: {name}
gateways: [{url}]
{certificates}ledger_key: "{ledger_key}"  # it signs charges; confirm it with the gateway's operator
owners: [{owner}]  # whose approval this party accepts
budget: {budget}  # for life, over all jobs, whatever the policy says

peers:  # `epsiledger party pin` adds them

datasets:  # no job reads a table or a column that is not listed here
{datasets}"""
_BLOCK_OF_PEERS = re.compile(r"(?m)^peers: *(#.*)?\n(?=( +)\S|)")


def write_party_file(
    path: Path,
    name: str,
    url: str,
    owner: str,
    epsilon: float,
    certificates: Path | None,
    dataset: Iterable[str],
) -> PartyFile:
    trusted = f"certificates: {as_scalar(str(certificates.resolve()))}\n" if certificates else ""
    given = {"name": as_scalar(name), "url": as_scalar(url), "owner": as_scalar(owner)}
    given |= {"certificates": trusted, "budget": budget_line(epsilon)}
    given |= {"datasets": "".join(f"  {line}\n" for line in dataset)}
    unsigned = _TEMPLATE.format(**given, ledger_key="0" * 64)
    draft = PartyFile.read(unsigned.encode(), path)
    text = _TEMPLATE.format(**given, ledger_key=_ledger_key(draft))
    make_key(draft.state)
    path.write_bytes(text.encode())
    return PartyFile.load(path)


def _ledger_key(own: PartyFile) -> str:
    url = own.gateways[0]
    try:
        reply = httpx.get(f"{url.rstrip('/')}/v1/parties/ledger-key", verify=own.tls)
        return bytes.fromhex(reply.raise_for_status().json()["ledger_key"]).hex()
    except (httpx.HTTPError, ValueError, LookupError) as error:
        raise SetupError(
            f"No gateway answers at {url} ({error}). Give its address as --url."
        ) from None


def entry_of(own: PartyFile) -> Entry:
    datasets = {name: OfferedDataset(tables=each.tables) for name, each in own.datasets.items()}
    return Entry(party=own.name, key=public_key_of(own.key), owners=own.owners, datasets=datasets)


def pin_peers(own: PartyFile, path: Path, entries: Iterable[Entry]) -> dict[str, str]:
    """Gives the keys that are new. The owner's comments and layout are kept."""
    new = dict[str, str]()
    for entry in entries:
        if entry.party == own.name or own.peers.get(entry.party) == entry.key:
            continue
        if entry.party in own.peers or new.setdefault(entry.party, entry.key) != entry.key:
            raise SetupError(
                f"{entry.party} has another key already. Ask its owner why it changed, and then "
                f"delete the old one under `peers` in {path}."
            )
    if new:
        text = _with_peers(path.read_text("utf-8"), new, path)
        PartyFile.read(text.encode(), path)
        mode = path.stat().st_mode  # a source's URL can hold a password

        def write(draft: Path) -> None:
            draft.touch(mode)
            draft.write_text(text, "utf-8")

        write_durably(path.resolve(), write)
    return new


def _with_peers(text: str, keys: dict[str, str], path: Path) -> str:
    if not (block := _BLOCK_OF_PEERS.search(text)):
        raise SetupError(f"Give {path} a line with just `peers:`, and any that it has below that.")
    lines = (f'{block[2] or "  "}{as_scalar(name)}: "{key}"\n' for name, key in keys.items())
    return text[: block.end()] + "".join(lines) + text[block.end() :]


def answering_gateway(own: PartyFile, token: str) -> str:
    """The first that answers, or else the last, whose failure its caller then reports."""
    for url in own.gateways[:-1]:
        with suppress(RequestFailed), closing(Client(url, token, own.tls)) as client:
            client.call("GET", "/v1/parties/ledger-key")
            return url
    return own.gateways[-1]
