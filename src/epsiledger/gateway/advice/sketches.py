"""Jobs with nothing but a size, so that each kind's own terms can give their traffic."""

from datetime import UTC, datetime
from typing import Any

from epsiledger.errors import TooLarge
from epsiledger.gateway.advice.questions import Work
from epsiledger.gateway.advice.workloads import Workload
from epsiledger.gateway.console.formats import counted
from epsiledger.workflows.aggregation.plans import Method, Plan
from epsiledger.workflows.inputs.layouts import MOST_VALUES
from epsiledger.workflows.kinds import read_spec
from epsiledger.workflows.settings import Setting

_EPSILON = 1
_BUDGET = {"epsilon": 10, "delta": 1e-5}
_BY = {"kkrt": "KKRT, which is the quicker", "ecdh": "ECDH, which sends less"}


def encrypted_round(weights: int, clients: int, method: Method) -> int:
    """With an aggregator that is no client, and a client that holds the key."""
    plan = Plan(("client",) * clients, "aggregator", clients, method, key_holder="client")
    return plan.traffic(weights, plan.grid(bound=1, deviation=0))


def traffic_of_job(load: Workload) -> tuple[int, str]:
    """It is refused wherever the job would be."""
    if load.values > MOST_VALUES:
        raise TooLarge(f"One job adds up at most {MOST_VALUES:,} values.", "Group more coarsely.")
    spec: dict[str, Any] = {"sql": "SELECT x FROM t", "epsilon": _EPSILON}
    columns = {"x": {"type": "integer", "bounds": [0, 100]}}
    has_dealer, ids = load.method == "kkrt", counted(load.ids, "id")
    basis = f"{load.parties} parties have {ids} each, and match by {_BY[load.method]}."
    match load.work:
        case Work.SUM:
            spec, has_dealer = spec | {"kind": "aggregate", "sql": "SELECT COUNT(*) FROM t"}, False
            basis = (
                f"{load.parties} parties add up {counted(load.values, 'count')}, of any number of "
                "rows. Keys and framing are left out."
            )
        case Work.PRODUCTS:
            spec["kind"] = "inner-product"
            columns["id"] = {"type": "integer", "bounds": [1, load.ids]}
            basis = f"{load.parties} parties multiply a column each, over {ids}."
        case Work.INTERSECTION:
            spec |= {"kind": "intersection", "method": load.method, "exact": True, "epsilon": None}
            has_dealer, basis = False, f"{basis} It is at most this, when all ids are shared."
        case Work.OVERLAP:
            spec["kind"] = "intersection-size"
        case Work.OVERLAP_SUM:
            spec |= {"kind": "intersection-sum", "values_from": "party0", "column": "x"}
    if load.work in (Work.OVERLAP, Work.OVERLAP_SUM):
        basis += f" It includes the padding for epsilon {_EPSILON}."
    holds = {f"party{number}": f"data{number}" for number in range(load.parties)}
    parties = holds | ({"dealer": None} if has_dealer else {})
    tables = {"t": {"person": "id", "max_rows": 1, "columns": columns}}
    setting = Setting.model_validate(
        {
            "parties": {party: {"owners": ["owner"]} for party in parties},
            "holds": holds,
            "datasets": {
                name: {"population": "people", "source": f"party://{party}", "tables": tables}
                for party, name in holds.items()
            },
            "populations": {"people": {"budget": _BUDGET, "size": load.ids}},
            "now": datetime.now(UTC).replace(tzinfo=None),
        }
    )
    count = read_spec(spec | {"parties": parties}).terms(setting).bytes
    assert count is not None
    return count * load.values, basis  # only a sum has more than one
