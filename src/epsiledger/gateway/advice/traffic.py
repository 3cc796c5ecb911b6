"""How many bytes a job sends. Plain training is a product, and the rest is asked of the kinds,
which are imported only then."""

import math
from dataclasses import dataclass

from rich.filesize import decimal

from epsiledger.gateway.advice.questions import Work
from epsiledger.gateway.advice.workloads import Workload

_WEIGHT_BYTES = 4


@dataclass(frozen=True)
class Traffic:
    bytes: int  # over all parties, counting each message once
    size: str
    basis: str


def traffic_of(load: Workload) -> Traffic:
    if load.work is Work.TRAINING:
        count, basis = _of_training(load)
    else:
        from epsiledger.gateway.advice.sketches import traffic_of_job

        count, basis = traffic_of_job(load)
    return Traffic(count, decimal(count), basis)


def _of_training(load: Workload) -> tuple[int, str]:
    model = max(round(load.model_mb * 10**6), _WEIGHT_BYTES)
    down = up = model * load.clients
    back = "an update of that size comes back"
    if load.aggregation in ("paillier", "ckks"):
        from epsiledger.gateway.advice.sketches import encrypted_round

        up = encrypted_round(math.ceil(model / _WEIGHT_BYTES), load.clients, load.aggregation)
        back = f"an encrypted update of about {decimal(up // (load.clients + 1))} comes back"
    return (down + up) * load.rounds, (
        f"A model of {decimal(model)} goes out and {back}, for each client and round: "
        f"{load.clients:,} × {load.rounds:,} times."
    )
