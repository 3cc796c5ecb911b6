"""Training in clusters. Nothing passes between them, and the model is the average of theirs.

A client hands in an update when the schedule says so, and meanwhile its cluster goes on without it.
So a run is asynchronous, and yet the same whatever the machines' speed on the day.
"""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field
from safetensors.numpy import load_file, save_file

from epsiledger.analytics_backends.algebra.expressions import Type
from epsiledger.mechanisms.noise import Floats
from epsiledger.workflows.aggregation.rounds import Aggregation
from epsiledger.workflows.learning import local
from epsiledger.workflows.learning.examples import Examples
from epsiledger.workflows.learning.features import Vector
from epsiledger.workflows.learning.learners import Learner
from epsiledger.workflows.learning.methods import AveragedUpdates
from epsiledger.workflows.learning.optimisers import weighted_average
from epsiledger.workflows.learning.plans import TALLIES
from epsiledger.workflows.parties.disks import write_durably
from epsiledger.workflows.parties.held import Held
from epsiledger.workflows.parties.peers import Garbage, Peers
from epsiledger.workflows.unlearning.clustering import assign, slice_of, stages, turn_at
from epsiledger.workflows.unlearning.preparations import PreparedPlan, Schedule

_Seconds = Annotated[float, Field(gt=0, le=1e9)]
_FARTHEST = 1e30


class Checkpoints:
    """A cluster's weights at the end of each stage, which the aggregator keeps."""

    def __init__(self, job_folder: Path) -> None:
        self.folder = job_folder / "clusters"

    def _path(self, cluster: int, stage: int) -> Path:
        return self.folder / f"{cluster}-{stage}.safetensors"

    def read(self, cluster: int, stage: int) -> Vector:
        return load_file(self._path(cluster, stage))["weights"]

    def write(self, cluster: int, stage: int, weights: Vector) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self._path(cluster, stage)
        write_durably(path, lambda draft: save_file({"weights": weights}, draft))

    @property
    def are_sliced(self) -> bool:
        """At a client: whether each was made without its people of later slices."""
        return (self.folder / "sliced").exists()

    def note_sliced(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "sliced").touch()

    def share(self, cluster: int, stage: int, other: "Checkpoints") -> None:
        """It then outlives this job's folder."""
        other.folder.mkdir(exist_ok=True)
        other._path(cluster, stage).hardlink_to(self._path(cluster, stage))


def is_sliced(held: Held, sql: str) -> bool:
    """Only ids of these types can be told from how a request spells them. Without such ids,
    everyone is in the first slice."""
    plan = held.rows_plan(sql)
    return plan.has_ids and plan.person.type in (Type.INTEGER, Type.TEXT)


def combined(
    models: Mapping[int, Vector], schedule: Schedule, sizes: Mapping[str, float]
) -> Vector:
    weights = [sum(sizes[client] for client in schedule[cluster]) for cluster in models]
    return weighted_average(list(models.values()), weights)


def receive_vector(peers: Peers, sender: str, size: int) -> Vector:
    vector = peers.receive_array(sender, np.float32, [size])
    if not (np.abs(vector) <= _FARTHEST).all():
        raise Garbage(sender, "finite weights")
    return vector


def bounded(vector: Vector | Floats) -> Vector:
    """To fail on weights that have overflowed would tell of a row."""
    return np.asarray(np.clip(np.nan_to_num(vector), -_FARTHEST / 1e6, _FARTHEST / 1e6), np.float32)


def agree_on_schedule(learner: Learner, plan: PreparedPlan, aggregation: Aggregation) -> Schedule:
    keeps, clients = plan.keeps, plan.aggregation.clients
    if keeps.schedule is not None:
        return keeps.schedule
    seconds = similarity = dict.fromkeys(clients, 1.0)
    timed, alike = _probe(learner, aggregation) if keeps.is_probed else ({}, {})
    schedule = None
    if aggregation.is_aggregator:
        seconds = timed if keeps.seconds == "measured" else keeps.seconds or seconds
        similarity = alike if keeps.similarity == "measured" else keeps.similarity or similarity
        schedule = assign({each: seconds[each] for each in clients}, similarity, plan.cluster_count)
    told: Schedule = aggregation.tell(schedule, Schedule)
    if sorted(client for members in told for client in members) != sorted(clients):
        raise Garbage(plan.aggregation.aggregator, "a cluster for each client")
    return told


def _probe(learner: Learner, aggregation: Aggregation) -> tuple[dict[str, float], dict[str, float]]:
    """Each client's seconds for a first update, and that update's cosine with the average one."""
    plan, start, change, seconds = learner.plan, learner.rounds.state.weights, None, 1.0
    assert isinstance(learner.strategy, AveragedUpdates)
    if learner.examples is not None:
        began = time.perf_counter()
        trained, _ = learner.strategy.train(learner.party.name, learner.examples, start, 0)
        change = trained - start
        seconds = time.perf_counter() - began if plan.spec.exact else 1.0
    seen: dict[str, Floats] = {}
    grid = aggregation.plan.grid(plan.update_bound, 0)  # a private update has its noise already
    total = aggregation.sum(change, len(start), grid, watch=seen.__setitem__)
    summed = total.values if total else np.zeros(len(start))
    lengths = {client: np.linalg.norm(own) * np.linalg.norm(summed) for client, own in seen.items()}
    cosines = {client: float(own @ summed / (lengths[client] or 1)) for client, own in seen.items()}
    return aggregation.gather(seconds, _Seconds), cosines


class Clusters:
    """One party's part. `firsts` has the stage at which each cluster that is trained begins."""

    def __init__(
        self,
        learner: Learner,
        schedule: Schedule,
        slices: int,
        checkpoints: Checkpoints,
        firsts: Mapping[int, int],
    ) -> None:
        assert isinstance(learner.strategy, AveragedUpdates)
        self._learner, self._strategy, self._peers = learner, learner.strategy, learner.party.peers
        self._schedule, self._checkpoints, self._firsts = schedule, checkpoints, firsts
        self._stages = stages(learner.plan.rounds, slices)
        self._aggregator, self._size = learner.plan.aggregation.aggregator, learner.plan.size
        self._is_aggregator = self._peers.me == self._aggregator
        start = learner.rounds.state.weights
        self._models = {
            cluster: checkpoints.read(cluster, first - 1) if first else start
            for cluster, first in firsts.items()
            if self._is_aggregator
        }
        self._own_slices = self._sliced(slices)
        self._staged: tuple[int, Examples] | None = None
        self._own_update = start  # of an aggregator that is a client too

    def _sliced(self, slices: int) -> list[int]:
        examples, spec = self._learner.examples, self._learner.plan.spec
        if examples is None or slices == 1 or not is_sliced(self._learner.party.data, spec.sql):
            return []
        if any(
            self._peers.me in self._schedule[c] for c, first in self._firsts.items() if not first
        ):
            self._checkpoints.note_sliced()
        return [slice_of(person, slices, spec.seed) for person in examples.ids]

    def take_round(self, number: int) -> None:
        stage, rounds = next(each for each in enumerate(self._stages) if number in each[1])
        clusters = [cluster for cluster, first in self._firsts.items() if first <= stage]
        turns = {
            client: (cluster, turn_at(number, rounds, lag))
            for cluster in clusters
            for client, lag in sorted(self._schedule[cluster].items())
        }
        starting = [client for client, (_, turn) in turns.items() if turn.start == number]
        for client in starting if self._is_aggregator else ():
            if client != self._aggregator:
                self._peers.send(client, self._models[turns[client][0]])
        if self._peers.me in starting:
            self._train(turns[self._peers.me][0], stage, number)
        if not self._is_aggregator or not clusters:
            return
        state, due = self._learner.rounds.state, {c: t for c, (_, t) in turns.items()}
        tallies = np.zeros(TALLIES)
        for cluster in clusters:
            members = sorted(self._schedule[cluster])
            tallies += self._mix(cluster, {c: len(due[c]) for c in members if due[c][-1] == number})
            if number == rounds[-1]:
                self._checkpoints.write(cluster, stage, self._models[cluster])
        state.tallies[number] = tallies
        state.weights = combined(self._models, self._schedule, self._strategy.sizes)

    def _train(self, cluster: int, stage: int, number: int) -> None:
        if self._is_aggregator:
            start = self._models[cluster]
        else:
            start = receive_vector(self._peers, self._aggregator, self._size - TALLIES)
        trained, tallies = self._strategy.train(self._peers.me, self._people(stage), start, number)
        self._own_update = bounded(local.joined(trained, tallies, 1))
        if not self._is_aggregator:
            self._peers.send(self._aggregator, self._own_update)

    def _people(self, stage: int) -> Examples:
        examples = self._learner.examples
        assert examples is not None
        if not self._own_slices:
            return examples
        if not self._staged or self._staged[0] != stage:
            joined = np.flatnonzero(np.array(self._own_slices) <= stage)
            self._staged = stage, examples.of_people(joined)
        return self._staged[1]

    def _mix(self, cluster: int, lags: Mapping[str, int]) -> Floats:
        """Each model that is due pulls the cluster's towards it by its client's part of the
        cluster, and by less if it is stale (Xie et al. 2019). With none stale, that is FedAvg."""
        sizes, before = self._strategy.sizes, self._models[cluster]
        whole = sum(sizes[client] for client in self._schedule[cluster])
        after, tallies = before.copy(), np.zeros(TALLIES)
        for client, lag in lags.items():
            update = self._own_update
            if client != self._aggregator:
                update = receive_vector(self._peers, client, self._size)
            theirs, counted = local.parted(update, 1)
            after += np.float32(sizes[client] / whole / lag**0.5) * (theirs - before)
            tallies += counted * sizes[client] / max(sizes.values())
        self._models[cluster] = after
        return tallies
