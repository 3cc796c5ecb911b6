"""Where an audit command reads from: a gateway, or the ledger itself."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from epsiledger.cli.options import DEFAULT_URL, LedgerUrl, State, Token, Url, goes_to_ledger
from epsiledger.client.calls import Client

if TYPE_CHECKING:
    from epsiledger.cli.audit_ledgers import OnLedger
    from epsiledger.ledger.cuts import Cut


@dataclass(frozen=True)
class ThroughGateway:
    client: Client

    def report(self, filters: Mapping[str, Any], format_name: str) -> Iterable[bytes]:
        chosen = {name: value for name, value in filters.items() if value}
        return self.client.download(f"/v1/audit/report?{urlencode(chosen)}&format={format_name}")

    def export(self) -> Iterable[bytes]:
        return self.client.download("/v1/audit/export")

    def cut(self, like: "Cut | None" = None) -> "Cut":
        from epsiledger.ledger.cuts import Cut

        counts = like.model_dump(include={"entries", "events", "policy_version"}) if like else {}
        return Cut.model_validate(self.client.call("GET", f"/v1/audit/cut?{urlencode(counts)}"))


def source_of(
    state: State = None, ledger: LedgerUrl = None, url: Url = DEFAULT_URL, token: Token = ""
) -> "OnLedger | ThroughGateway":
    if goes_to_ledger(state, ledger, url, token):
        from epsiledger.cli.audit_ledgers import OnLedger, served_ledger

        return OnLedger(served_ledger(state, ledger))
    return ThroughGateway(Client(url, token))
