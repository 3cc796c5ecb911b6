"""Random requests, charges, policies, clock jumps and faults, on two gateways and one ledger."""

import random
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal
from functools import partial
from unittest.mock import patch

import duckdb

from epsiledger.analytics_backends import running
from epsiledger.analytics_backends.reuse.baskets import Basket
from epsiledger.errors import LedgerUnavailable, Problem
from epsiledger.gateway import flights, release_path
from epsiledger.gateway.messages import QueryRequest
from epsiledger.ledger import batches
from epsiledger.ledger.answers import RequestKey
from epsiledger.ledger.charges import Order, Outdated
from epsiledger.ledger.policies import current_policy, refresh_dataset
from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.noise import Mechanism
from epsiledger.policy.models import Policy
from tests.faults.model import DATASETS, POPULATION_OF, Cap, Model, Rules, exact
from tests.faults.nodes import Node
from tests.faults.referee import Referee
from tests.faults.scheduler import Scheduler
from tests.support.gateways import Clock, open_ledger
from tests.support.policies import apply_policy

TEAM_OF = {"ana": 0, "ben": 0, "cai": 1, "dee": 1}
PRICES = (0.01, 0.02, 0.05, 0.1, 0.3)
# They overlap, so that some are bought in part. None decides anything by a noisy value.
QUERIES = (
    "SELECT COUNT(*) FROM {0}",
    "SELECT COUNT(*) FROM {0} WHERE x > 3",
    "SELECT (SELECT COUNT(*) FROM {0} WHERE x > 3), (SELECT COUNT(*) FROM {0})",
    "SELECT COUNT(*) FROM {0} WHERE x < (SELECT COUNT(*) FROM {0})",
)
_AT_ONCE = 8  # so that paused requests never empty a pool of connections
_PLENTY = Decimal(10**6)


@dataclass(frozen=True)
class Wish:
    user: str
    dataset: int
    request: QueryRequest
    key: str | None


class Simulation:
    def __init__(self, seed, place, folder, stack):
        """`place` is the ledger's folder or URL."""
        self.rng, self.clock = random.Random(seed), Clock()
        self.scheduler = Scheduler(self.rng)
        self.operations, self.trace = Counter(), []
        self._source = _write_source(folder)
        self._keyed, self._serial = [], 0
        self._ledger = stack.enter_context(closing(open_ledger(place, self.clock)))
        caps = {Cap(0, 0, "week"): Decimal(1), Cap("cai", 2, "day"): Decimal("0.5")}
        rules = Rules({0: Decimal(15), 1: Decimal(5)}, TEAM_OF, caps)
        self._apply(self._ledger, rules)
        self.referee = Referee(Model(rules), self._ledger, self.scheduler)
        self._watch(stack)
        datasets = {}
        stack.callback(lambda: [each.close() for each in datasets.values()])
        shared = place, self.clock, self.scheduler, self.referee.watched, datasets
        self.nodes = [Node(*shared) for _ in range(2)]
        for node in self.nodes:
            stack.callback(node.ledger.close)
        stack.callback(self.scheduler.abandon)

    def _watch(self, stack):
        for module, name in ((batches, "threading"), (flights, "threading"), (flights, "time")):
            stack.enter_context(patch.object(module, name, self.scheduler))
        spied = [(release_path, name) for name in ("charge", "rehearse", "read_and_noise")]
        for module, name in [*spied, (running, "read")]:
            spy = partial(getattr(self.referee, name), getattr(module, name))
            stack.enter_context(patch.object(module, name, spy))
        noised = partial(self.referee.noised, Basket.noised)
        stack.enter_context(patch.object(Basket, "noised", lambda basket: noised(basket)))

    @property
    def model(self):
        return self.referee.model

    def run(self, operations, has_queries=True):
        """Without queries, which take most of the time, it tries the ledger alone."""
        weights = {self._charge_in_a_burst: 16, self._change_policy: 10, self._jump_clock: 6}
        if has_queries:
            weights |= {
                self._ask: 40,
                self._ask_again: 24,
                self._ask_twice_at_once: 10,
                self._misuse_a_key: 1,
                self._refresh: 4,
                self._write_journal: 2,
            }
        while self.operations.total() < operations:
            self.rng.choices(list(weights), list(weights.values()))[0]()
            for _ in range(self.rng.randrange(20)):
                if self.scheduler.tasks:
                    self.scheduler.advance()
            self._settle(_AT_ONCE)

    def sweep(self):
        """Fail at each step of a query of two stages in turn, and retry on the other gateway."""
        self._lift_limits()
        request = QueryRequest(sql=QUERIES[2].format("t0"), epsilon=0.1, fresh=True)
        for kind in ("error", "crash"):
            step, last = 0, 1
            while (step := step + 1) <= last:
                wish = Wish("ana", 0, request, self._new_key())
                task = self._send(wish, "queries", self.nodes[0], (step, kind))
                self._settle()
                last = task.steps + 1 if task.steps >= step else 0
                self._send(wish, "retries", self.nodes[1], None, must_answer=True)
                self._settle()

    def end(self):
        """Once faults and limits are gone, every key that has paid gets its answer."""
        self._lift_limits()
        for wish in self._keyed:
            if (wish.user, wish.key) in self.model.paid.keys() - self.model.answered.keys():
                self._send(wish, "retries", self.rng.choice(self.nodes), None, must_answer=True)
                self._settle()
        self.referee.end()

    def _settle(self, left=0):
        while len(self.scheduler.tasks) > left:
            self.scheduler.advance()

    def _lift_limits(self):
        self._settle()
        budgets = dict.fromkeys(POPULATION_OF, _PLENTY)
        self._adopt(
            self._ledger, replace(self.model.rules, budgets=budgets, caps={}, frozen=frozenset())
        )

    def _somewhere(self, steps, chance=0.3):
        """A gateway, and perhaps a fault within so many steps."""
        doom = self.rng.randint(1, steps), self.rng.choice(["crash", "error", "error"])
        return self.rng.choice(self.nodes), doom if self.rng.random() < chance else None

    def _new_key(self):
        self._serial += 1
        return f"key {self._serial}"

    def _new_wish(self, has_key):
        rng, dataset = self.rng, self.rng.choice(DATASETS)
        request = QueryRequest(
            sql=rng.choice(QUERIES).format(f"t{dataset}"),
            epsilon=rng.choice(PRICES),
            fresh=rng.random() < 0.4,
        )
        wish = Wish(rng.choice([*TEAM_OF]), dataset, request, self._new_key() if has_key else None)
        self._keyed += [wish] * has_key
        return wish

    def _ask(self):
        self._send(self._new_wish(self.rng.random() < 0.6), "queries", *self._somewhere(45))

    def _ask_again(self):
        if recent := self._keyed[-self.rng.choice([3, 10, 100]) :]:
            self._send(self.rng.choice(recent), "retries", *self._somewhere(30))

    def _ask_twice_at_once(self):
        wish = self._new_wish(has_key=True)
        for kind in ("queries", "retries"):
            self._send(wish, kind, *self._somewhere(45))

    def _misuse_a_key(self):
        for wish in self._keyed[-20:]:
            if (wish.user, wish.key) in self.model.requests:
                other = replace(wish, request=wish.request.model_copy(update={"epsilon": 0.07}))
                self._send(other, "misused keys", *self._somewhere(5), must_fail=True)
                return

    def _send(self, wish, kind, node, doom, must_answer=False, must_fail=False):
        def work():
            gateway, version = node.gateway, self.model.version
            is_frozen, faults = wish.dataset in self.model.rules.frozen, self._faults
            try:
                caller = gateway.caller(wish.user)
                answer = release_path.answer_query(gateway, caller, wish.request, wish.key)
            except Problem as problem:
                ended = problem.code
                is_due = {
                    "budget_spent": not must_answer,  # the referee has checked the sums
                    "forbidden": is_frozen or version != self.model.version,
                    "conflict": must_fail or self._may_conflict(wish),
                    "ledger_unavailable": self._faults > faults,
                    "source_unavailable": self._faults > faults,
                }
                assert is_due.get(ended), f"{wish} was refused without cause: {problem}"
            else:
                assert not must_fail or self._was_forgotten(wish), (
                    "a key was answered for another request"
                )
                assert not is_frozen or version != self.model.version, "a frozen dataset answered"
                self.referee.sent(wish.user, wish.key, answer)
                ended = "answered" if answer.charge else "answered for free"
            self.trace.append((wish, ended))
            self.referee.counts[f"queries: {ended}"] += 1

        self.operations[kind] += 1
        return self.scheduler.start(work, node, doom)

    @property
    def _faults(self):
        return self.scheduler.faults.total()

    def _was_forgotten(self, wish):
        return (wish.user, wish.key) in self.model.forgotten

    def _may_conflict(self, wish):
        """After a rename, or because pieces that made it cheaper may have expired."""
        if self._was_forgotten(wish):  # another request may have taken the key since
            return True
        if (place := self.model.paid.get((wish.user, wish.key))) is None:
            return False
        entry = self.model.entries[place]
        names = {("dataset", wish.dataset), ("population", POPULATION_OF[wish.dataset])}
        return entry.epsilon < exact(wish.request.epsilon) or any(
            version > entry.version and renamed in names for version, renamed in self.model.renamed
        )

    def _charge_in_a_burst(self):
        """Straight to the ledger, where they queue up and share commits."""
        rng, (node, doom) = self.rng, self._somewhere(12, chance=0.4)
        keys = [self._new_key() for _ in range(3)]
        views = [current_policy(self._ledger)] * 8 + [each.gateway.stored for each in self.nodes]

        def work(order):
            with suppress(Problem, Outdated):
                release_path.charge(node.ledger, order)

        for _ in range(rng.randint(2, 80)):
            stored = rng.choice(views)
            datasets = [name for name in stored.policy.datasets if name not in stored.policy.frozen]
            user, price = rng.choice([*TEAM_OF]), Price(Mechanism.LAPLACE, rng.choice(PRICES), 0.0)
            key = RequestKey(user, rng.choice(keys), rng.choice("aaab"))
            what = rng.choice(datasets), "SELECT", rng.choice("pq"), price
            order = Order(stored, user, *what, key if rng.random() < 0.15 else None)
            if rng.random() < 0.03:
                order = replace(order, unbought_at=len(self.model.entries))
            self.operations["charges"] += 1
            self.scheduler.start(partial(work, order), node, doom if rng.random() < 0.3 else None)

    def _chore(self, kind, steps, work):
        def alone(node):
            with suppress(LedgerUnavailable), self.scheduler.alone():
                work(node)

        node, doom = self._somewhere(steps)
        self.operations[kind] += 1
        self.scheduler.start(partial(alone, node), node, doom)

    def _change_policy(self):
        self._chore("policy changes", 14, lambda node: self._adopt(node.ledger, self._edited()))

    def _refresh(self):
        def work(node):
            refresh_dataset(node.ledger, self.model.rules.name("dataset", dataset))

        dataset = self.rng.choice(DATASETS)
        self._chore("refreshes", 9, work)

    def _write_journal(self):
        self._chore("journal writes", 8, lambda node: node.gateway.watchers[0].flush())

    def _jump_clock(self):
        self.operations["clock jumps"] += 1
        hours = self.rng.choice([0.01, 1, 13, 24, 24 * 7, 24 * 20])
        self.clock.now += timedelta(hours=hours) * self.rng.choice([-1, 1, 1])

    def _edited(self):
        """Limits are set near what was spent, so that charges keep running into them."""
        rng, model, rules = self.rng, self.model, self.model.rules
        room = Decimal(rng.randint(-20, 600)) / 100
        for population in rules.budgets:
            if rules.budgets[population] - (spent := model.spent_by(population)) < 1:
                rules = rules.with_setting("budgets", population, max(spent + 3 * room, Decimal(1)))
        match rng.choice(["cap"] * 5 + ["rename"] * 2 + ["move", "freeze"]):
            case "cap":
                per = rng.choice([None, "day", "week", "month"])
                cap = Cap(rng.choice([*TEAM_OF, 0, 1]), rng.choice(DATASETS), per)
                limit = model.spent_under(cap, self.clock.now.date()) + room / 5
                caps = dict(list(rules.caps.items())[-5:]) | {cap: max(limit, Decimal("0.01"))}
                return replace(rules, caps=caps, frozen=frozenset())
            case "rename":  # at times back to an earlier name
                renamed = rng.choice(["dataset", "population", "team"]), rng.randrange(2)
                return rules.with_setting("renames", renamed, rng.randrange(3))
            case "move":  # ana and cai stay, so that neither team ends
                return rules.with_setting("team_of", rng.choice(["ben", "dee"]), rng.randrange(2))
        return replace(rules, frozen=frozenset([rng.choice(DATASETS)]))

    def _adopt(self, ledger, rules):
        """Whether or not the change was acknowledged, it counts if it was committed."""
        try:
            self._apply(ledger, rules)
        finally:
            self.referee.note_policy(rules)

    def _apply(self, ledger, rules):
        places = {rules.name("dataset", number): {f"t{number}"} for number in DATASETS}
        apply_policy(ledger, _policy(rules, self._source), places)


def _write_source(folder):
    """Only once: a dataset that a policy replaced holds the file until it is collected."""
    if not (path := folder / "source.duckdb").exists():
        with duckdb.connect(path) as database:
            for number in DATASETS:
                rows = "SELECT i AS id, i % 10 AS x FROM range(50) r(i)"
                database.execute(f"CREATE TABLE t{number} AS {rows}")
    return path


def _policy(rules, source):
    def grant(holder, dataset):
        who = {"user": holder} if holder in TEAM_OF else {"team": rules.name("team", holder)}
        return who | {"dataset": rules.name("dataset", dataset)}

    table = {"person": "id", "max_rows": 1, "columns": {"x": {"type": "integer"}}}
    return Policy(
        populations={
            rules.name("population", number): {
                "budget": {"epsilon": float(limit), "delta": 0},
                "composition": "basic",
            }
            for number, limit in rules.budgets.items()
        },
        datasets={
            rules.name("dataset", number): {
                "population": rules.name("population", population),
                "source": str(source),
                "refresh": "weekly",
                "query": {"tolerance": 0},
                "tables": {f"t{number}": table},
            }
            for number, population in enumerate(POPULATION_OF)
        },
        users={user: {"team": rules.name("team", team)} for user, team in rules.team_of.items()},
        grants=[
            *(grant(team, dataset) for team in (0, 1) for dataset in DATASETS),
            *(
                grant(cap.holder, cap.dataset) | {"epsilon": float(limit), "per": cap.per}
                for cap, limit in rules.caps.items()
            ),
        ],
        frozen=[rules.name("dataset", number) for number in rules.frozen],
    )


@contextmanager
def simulating(seed, place, folder):
    """Ends with the checks on the whole history. A failure says how to replay it."""
    try:
        with ExitStack() as stack:
            simulation = Simulation(seed, place, folder, stack)
            yield simulation
            simulation.end()
    except Exception as error:
        ledger = "postgres" if isinstance(place, str) else "sqlite"
        error.add_note(f"Replay it with: python -m tests.faults --seed {seed} --only {ledger}")
        raise
