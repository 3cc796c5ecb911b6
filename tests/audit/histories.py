"""Ways to write a ledger's history, honest and not."""

import random
from datetime import date, timedelta

from sqlmodel import col, select

from epsiledger.errors import BudgetSpent
from epsiledger.ledger.chain import FIRST_HASH, entry_hash
from epsiledger.ledger.charges import Order, charge
from epsiledger.ledger.events import Happening, Kind, record_event
from epsiledger.ledger.tables import Entry
from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.noise import Mechanism
from epsiledger.policy.models import Policy
from tests.support.policies import apply_policy


def note(books, kind=Kind.REFRESH, user="ana", **where):
    with books.ledger.appending() as (session, head):
        return record_event(
            session, head, Happening(kind, user, "So.", books.ledger.now(), **where)
        )


def buy(books, epsilon, user="ana", dataset="clinic", sql="SELECT", periods=None):
    price = Price(Mechanism.LAPLACE, epsilon, 0.0)
    order = Order(
        books.stored, user, dataset, sql, "plan", price, periods=periods, reads={"t": ["p"]}
    )
    return charge(books.ledger, order)


def apply_monthly(books):
    """A population, `patients`, whose unit is a person's month."""
    day = {"type": "date", "bounds": ["2025-11-01", "2026-12-31"]}
    table = {"person": "p", "time": "day", "columns": {"day": day}}
    limit = {"epsilon": 1, "delta": 1e-6}
    policy = Policy(
        populations={"patients": {"budget": limit, "composition": "basic", "unit": "person-month"}},
        datasets={"clinic": {"population": "patients", "source": "file", "tables": {"t": table}}},
        users={"ana": {"team": "t"}, "ben": {"team": "t"}},
        grants=[{"team": "t", "dataset": "clinic"}],
    )
    books.stored = apply_policy(books.ledger, policy, {"clinic": {"file"}})
    november, december, january = date(2025, 11, 1), date(2025, 12, 1), date(2026, 1, 1)
    buy(books, 0.3, periods=(november, december))
    buy(books, 0.4, "ben", periods=(december, january))
    buy(books, 0.6, periods=(november, november))


def live_a_while(books, seed, steps=60):
    """Charges, renames, caps and a clock that can jump back, in a seeded order."""
    rng, name = random.Random(seed), 0
    books.apply({"clinic0": ("patients0", "file"), "hr": ("staff", "other")}, budget=50)
    for _ in range(steps):
        match rng.choice(["charge"] * 6 + ["day", "day", "policy"]):
            case "day":
                books.clock.now += timedelta(days=rng.choice([1, 1, 9, -1]))
            case "policy":
                name = rng.randrange(3)
                clinic, team = f"clinic{name}", rng.choice("tu")
                per = rng.choice(["day", "week", None])
                grants = [
                    {"team": team, "dataset": "hr"},
                    {"team": team, "dataset": clinic, "epsilon": rng.choice([0.5, 9]), "per": per},
                    {"user": "ben", "dataset": clinic, "epsilon": 0.4, "per": "day"},
                ]
                datasets = {clinic: (f"patients{name}", "file"), "hr": ("staff", "other")}
                books.apply(datasets, grants, budget=50, team=team)
            case "charge":
                who = rng.choice(["ana", "ben"]), rng.choice([f"clinic{name}"] * 3 + ["hr"])
                try:
                    buy(books, rng.randint(1, 30) / 100, *who)
                except BudgetSpent:
                    note(books, Kind.REFUSAL, who[0], dataset=who[1])
    return f"clinic{name}", f"patients{name}"


def tamper(books, *statements):
    """As someone who owns the database can."""
    with books.ledger.engine.begin() as connection:
        for table in ("entry", "event", "policy_version"):
            if books.ledger.engine.name == "sqlite":
                guards = [f"{table}_no_update", f"{table}_no_delete"]
            else:
                guards = [f"{table}_append_only ON {table}"]
            for guard in guards:
                connection.exec_driver_sql(f"DROP TRIGGER IF EXISTS {guard}")
        for statement in statements:
            connection.exec_driver_sql(statement)


def forge(books, sequence, **changes):
    """Change an entry, and hash the whole chain again."""
    tamper(books, "DELETE FROM balance")
    with books.ledger.appending() as (session, head):
        head.hash = FIRST_HASH
        for entry in session.exec(select(Entry).order_by(col(Entry.sequence))).all():
            entry.sqlmodel_update(changes if entry.sequence == sequence else {})
            entry.previous_hash = head.hash
            entry.hash = head.hash = entry_hash(entry)
