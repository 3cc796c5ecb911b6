"""Charges to accounts that have no stored balance, on a long ledger. Other charges wait for these.

python -m benchmarks.first_charges [ENTRIES]
"""

import argparse
import tempfile
from contextlib import closing
from datetime import timedelta
from functools import partial
from pathlib import Path

from benchmarks.audit import DAYS, policy_of_a_firm
from benchmarks.harness import report, timed
from epsiledger.ledger.charges import Order, charge
from epsiledger.ledger.database import Ledger
from epsiledger.mechanisms.pricing import choose_price
from epsiledger.policy.models import Policy
from tests.support.big_ledger import fill_ledger
from tests.support.gateways import Clock
from tests.support.policies import apply_policy


def measure(ledger, policy, entries):
    def apply():
        places = {name: {name} for name in policy["datasets"]}
        return apply_policy(ledger, Policy.model_validate(policy), places)

    def milliseconds(stored):
        price = choose_price(stored.policy.population_budget("clinic"), 1e-5)
        order = Order(stored, "analyst0", "clinic", "SELECT", "plan", price)
        return 1000 * timed(partial(charge, ledger, order))[0]

    cap = {"dataset": "clinic", "epsilon": 2}
    policy["grants"].append(cap | {"team": "team0", "per": "day"})
    stored = apply()
    fill_ledger(ledger, entries, DAYS)
    milliseconds(stored)  # SQLAlchemy compiles its statements
    yield "usual_ms", milliseconds(stored)
    ledger.clock.now += timedelta(days=1)
    yield "renewed_cap_ms", milliseconds(stored)
    policy["grants"].append(cap | {"user": "analyst0"})
    yield "new_lifetime_cap_ms", milliseconds(apply())
    policy["populations"] = {"renamed": policy["populations"]["patients"]}
    for dataset in policy["datasets"].values():
        dataset["population"] = "renamed"
    yield "renamed_population_ms", milliseconds(apply())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entries", nargs="?", type=int, default=1_000_000)
    entries = parser.parse_args().entries
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Ledger.in_folder(Path(folder) / "state", Clock())) as ledger,
    ):
        report(dict(measure(ledger, policy_of_a_firm(Path(folder)), entries)))


if __name__ == "__main__":
    main()
