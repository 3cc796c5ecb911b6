"""Whether erased ids match rows. The counts are exact, for someone who can read the source anyway,
and go nowhere else."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from datetime import datetime
from pathlib import Path

from epsiledger.analytics_backends.algebra.catalog import People
from epsiledger.analytics_backends.dialects.duckdb import DUCKDB
from epsiledger.analytics_backends.sources.opening import open_source
from epsiledger.cli.printing import print_rows
from epsiledger.errors import SetupError
from epsiledger.policy.datasets import Dataset
from epsiledger.workflows.parties.erasing import kept, kept_erasures
from epsiledger.workflows.parties.files import PartyFile
from epsiledger.workflows.parties.held import Erased, Held

_HEADER = ["erasure", "dataset", "table", "ids", "people found"]


def _matches(
    erasure: str, ids: frozenset[str], datasets: Mapping[str, Dataset], sources: Mapping[str, str]
) -> Iterator[list[str | int]]:
    for name, dataset in datasets.items():
        if name not in sources:
            continue
        with closing(open_source(sources[name], dataset.source_schema, dataset)) as source:
            held = Held(dataset, source, {}, datetime.min, Erased(served=People(ids)))
            held.unlock()
            for table in (table for table, own in dataset.tables.items() if own.person):
                rows = held.erased_rows(f"SELECT 1 AS one FROM {DUCKDB.identifier(table)}")
                yield [erasure, name, table, len(ids), len(set(rows.people))]


def print_party_matches(own: PartyFile) -> None:
    sources = {name: each.source for name, each in own.datasets.items()}
    told = {erasure: kept(own, erasure) for erasure in kept_erasures(own)}
    rows = (
        row for name, it in told.items() for row in _matches(name, it.ids, it.datasets, sources)
    )
    print_rows(_HEADER, rows, "table")


def print_own_matches(erasure: str, path: Path, state: Path | None, url: str | None) -> None:
    from epsiledger.cli.owner import open_ledger
    from epsiledger.gateway.erasures.kept_ids import KEY_VARIABLE, kept_ids
    from epsiledger.gateway.governance.paths import load_policy
    from epsiledger.ledger.erasures import KeptIds, Request

    ledger = open_ledger(state, url, may_create=False)
    with ledger.reading() as session:
        request, found = session.get(Request, erasure), session.get(KeptIds, erasure)
        ids = kept_ids(ledger, session, [erasure]).get(erasure)
    if not (request and found):
        raise SetupError("The ledger has no such erasure for a dataset of the gateway.")
    if not ids:
        raise SetupError(f"Its ids are encrypted. Set {KEY_VARIABLE} as the gateways have it.")
    datasets = load_policy(path).datasets
    sources = {
        name: datasets[name].source
        for name in request.datasets
        if name in datasets and not datasets[name].party
    }
    print_rows(_HEADER, _matches(erasure, frozenset(ids), datasets, sources), "table")
