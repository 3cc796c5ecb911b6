"""The sources that a change touches. One is opened only for a change that is about to apply."""

from datetime import datetime
from os.path import expandvars
from string import Template

from epsiledger.errors import SetupError
from epsiledger.gateway.datasets import OpenDataset
from epsiledger.ledger.lineage import Places
from epsiledger.ledger.policies import StoredPolicy
from epsiledger.policy.directions import Direction
from epsiledger.policy.effects import Effect
from epsiledger.policy.models import Policy
from epsiledger.policy.redaction import without_secrets_of

_BROKEN_DASHBOARD = "A query of the dashboard"
# These name only tables and columns. Others can quote a row, a password or a variable's value.
_OF_NAMES = ("The source has no table", "Table `", "The columns of table", _BROKEN_DASHBOARD)


class Sources:
    """Datasets, opened to check a change. `in_full` shows every fault, as only the owner may."""

    def __init__(self, now: datetime, *, in_full: bool) -> None:
        self.opened: dict[str, OpenDataset] = {}
        self._now, self._in_full = now, in_full

    def open(self, policy: Policy, name: str) -> OpenDataset:
        if name in self.opened and not self.opened[name].is_as_in(policy):
            self.opened.pop(name).close()
        if name not in self.opened:
            try:
                self.opened[name] = OpenDataset(name, policy, self._now)
            except SetupError as error:
                raise SetupError(self._shown(name, policy, str(error))) from None
        return self.opened[name]

    def places_of(self, policy: Policy, name: str) -> set[str]:
        dataset = policy.datasets[name]
        if dataset.party is None:
            return self.open(policy, name).places
        return {f"{dataset.source}/{table}" for table in dataset.private_tables}

    def _shown(self, name: str, policy: Policy, fault: str) -> str:
        if fault.removeprefix(f"Dataset `{name}`: ").startswith(_OF_NAMES):
            return fault
        if self._in_full:
            return without_secrets_of(expandvars(policy.datasets[name].source), fault)
        return (
            f"Dataset `{name}`: its source cannot be read, or does not fit the policy. Whoever "
            "runs the gateway can see why, with `epsiledger policy check`."
        )

    def places(self, current: StoredPolicy, policy: Policy, effects: list[Effect]) -> Places:
        """Tightening never needs a source to be up, but it must not break a dashboard."""
        places = known_places(current, policy)
        edits = [each for each in effects if each.difference.path[0] == "datasets"]
        for name, dataset in policy.datasets.items():
            own = {each.direction for each in edits if each.difference.path[1] == name}
            if Direction.LOOSENS in own:
                places[name] = self.places_of(policy, name)
            elif Direction.TIGHTENS in own and dataset.dashboards and not dataset.party:
                try:
                    self.open(policy, name)
                except SetupError as error:
                    if _BROKEN_DASHBOARD in str(error):
                        raise
        return places

    def close(self) -> None:
        while self.opened:
            self.opened.popitem()[1].close()


def known_places(current: StoredPolicy, policy: Policy) -> dict[str, set[str]]:
    """As far as can be told without opening anything. A renamed dataset has its old places."""
    places = current.lineage.places
    gone = {
        name: old for name, old in current.policy.datasets.items() if name not in policy.datasets
    }
    return {
        name: set(places.get(name, ())).union(
            *(
                places.get(former, ())
                for former, old in gone.items()
                if name not in places and old.source == new.source and {*old.tables} & {*new.tables}
            )
        )
        for name, new in policy.datasets.items()
    }


def refuse_moved_variables(current: Policy, wanted: Policy) -> None:
    """Variables are the operator's. Inside a new address, one could be sent to any host."""
    in_use = {dataset.source for dataset in current.datasets.values()}
    for name, dataset in wanted.datasets.items():
        if "${" in dataset.source and dataset.source not in in_use:
            variables = Template(dataset.source).get_identifiers()
            is_whole = [dataset.source] == [f"${{{each}}}" for each in variables]
            if not is_whole or variables == ["EPSILEDGER_LEDGER"]:
                raise SetupError(
                    f"The source of `{name}` puts one of the gateway's variables to a new use. "
                    "Have whoever runs the gateway make this change, or keep the source's whole "
                    "address in a variable of its own."
                )
