"""The wrapper. The strategy inside it never sees a node's reply, only each round's noised mean."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from logging import INFO, WARNING

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.common import log
from flwr.serverapp import Grid
from flwr.serverapp.exception import PrivacyBudgetExhausted
from flwr.serverapp.strategy import Result, Strategy

from epsiledger_flower.averaging import Layout, noised_mean
from epsiledger_flower.bulk_noise import Floats, poisson_sample
from epsiledger_flower.ledger import Allowance, Job, LedgerError


@dataclass(frozen=True)
class _Round:
    layout: Layout
    model: Floats
    instruction: Message
    sampled: set[int]
    paid: Allowance


class Budgeted(Strategy):
    """Runs `strategy` under an approved job of the kind `flower`, and charges it before round one.

    `url` and `token` are the gateway's and the job's submitter's, by default from EPSILEDGER_URL
    and EPSILEDGER_TOKEN.
    """

    def __init__(
        self, strategy: Strategy, job: str, url: str | None = None, token: str | None = None
    ) -> None:
        url = url or os.environ.get("EPSILEDGER_URL")
        token = token or os.environ.get("EPSILEDGER_TOKEN")
        if not (job and url and token):
            raise ValueError("Give a job's id, and set EPSILEDGER_URL and EPSILEDGER_TOKEN.")
        self.strategy, self._job = strategy, Job(job, url, token)
        self._paid: Allowance | None = None
        self._layout: Layout | None = None
        self._open: _Round | None = None
        self._rounds_used, self._is_finished = 0, False

    def start(
        self,
        grid: Grid,
        initial_arrays: ArrayRecord,
        num_rounds: int | None = None,
        timeout: float = 3600,
        train_config: ConfigRecord | None = None,
        evaluate_config: ConfigRecord | None = None,
        evaluate_fn: Callable[[int, ArrayRecord], MetricRecord | None] | None = None,
    ) -> Result:
        """By default it runs all the job's rounds. It then reports the job as done."""
        allowed = int((self._paid or self._job.offer()).rounds) - self._rounds_used
        rounds = allowed if num_rounds is None else num_rounds
        if self._is_finished or not 0 < rounds <= allowed:
            raise self._exhausted(0 if self._is_finished else allowed)
        try:
            result = super().start(
                grid, initial_arrays, rounds, timeout, train_config, evaluate_config, evaluate_fn
            )
        except BaseException as error:
            if self._paid:
                self._is_finished = True
                with _only_a_warning():
                    self._job.cancel(f"The Flower run stopped with {type(error).__name__}.")
            raise
        self.finish()
        return result

    def finish(self) -> None:
        """For a loop of your own. Rounds that were not used are not refunded."""
        if self._paid:
            self._is_finished = True
            with _only_a_warning():  # the model is paid for, and must not be lost
                self._job.finish(self._rounds_used, self._paid)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self._layout = layout = self._layout or Layout(arrays)
        model = layout.flat(arrays)
        instructions = list(self.strategy.configure_train(server_round, arrays, config, grid))
        if len({id(each.content) for each in instructions}) != 1:
            raise ValueError("The strategy inside must send one and the same content to its nodes.")
        paid, first = self._use_a_round(), instructions[0]
        # Not the strategy's own choice: in a sample of a fixed size, one node displaces another.
        nodes = list(grid.get_node_ids())
        sampled = {nodes[place] for place in poisson_sample(len(nodes), paid.rate)}
        self._open = _Round(layout, model, first, sampled, paid)
        kind, ttl = first.metadata.message_type, first.metadata.ttl
        return [Message(first.content, node, kind, ttl=ttl) for node in sampled]

    def _use_a_round(self) -> Allowance:
        if self._paid is None:
            self._paid = self._job.charge()
        elif self._is_finished or self._rounds_used >= self._paid.rounds:
            raise self._exhausted(0)
        else:
            objection = None
            with _only_a_warning():
                objection = self._job.renew(self._rounds_used, self._paid)
            if objection:
                raise objection
        self._rounds_used += 1
        return self._paid

    def _exhausted(self, left: int) -> PrivacyBudgetExhausted:
        return PrivacyBudgetExhausted(
            f"The job {self._job.id} has {left} rounds left to run. For more, submit another."
        )

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        this, self._open = self._open, None
        if this is None:
            raise RuntimeError("Each round is aggregated once, after `configure_train`.")
        mean = noised_mean(this.layout, this.model, replies, this.sampled, this.paid)
        weight = MetricRecord({getattr(self.strategy, "weighted_by_key", "num-examples"): 1})
        name = getattr(self.strategy, "arrayrecord_key", "arrays")
        content = RecordDict({name: this.layout.record(mean), "metrics": weight})
        only_reply = Message(content, reply_to=this.instruction)
        arrays, _ = self.strategy.aggregate_train(server_round, [only_reply])
        return (None if arrays is None else this.layout.record(this.layout.flat(arrays))), None

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """None is asked for: a score on the nodes' rows would be a release that nobody paid for."""
        return []

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> None:
        return None

    def summary(self) -> None:
        log(INFO, "\t├──> Sampled, clipped and noised as the job %s says", self._job.id)
        self.strategy.summary()


@contextmanager
def _only_a_warning() -> Iterator[None]:
    try:
        yield
    except LedgerError as error:
        log(WARNING, "epsiledger: %s", error)
