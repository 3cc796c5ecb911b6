"""Training and scoring, at each party."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from epsiledger.mechanisms.noise import Floats
from epsiledger.mechanisms.streams import Stream, new_key
from epsiledger.workflows.mpc.masks import stream_from
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.parties.peers import Peers
from epsiledger.workflows.psi.blocks import Positions
from epsiledger.workflows.vertical.cohorts import Cells, Cohort, cells_at, gather
from epsiledger.workflows.vertical.encodings import Inputs
from epsiledger.workflows.vertical.logistic.scoring import receive_floats
from epsiledger.workflows.vertical.metrics import count_scores
from epsiledger.workflows.vertical.models import save_part
from epsiledger.workflows.vertical.reports import model_outcome
from epsiledger.workflows.vertical.split.cut import receive_activations, receive_gradients
from epsiledger.workflows.vertical.split.heads import Head, top_flows
from epsiledger.workflows.vertical.split.layers import NetworkPart, Stack, Stepper
from epsiledger.workflows.vertical.split.plans import Plan

_PARTNER_CLIP = 1.0
_NOISY_PACE = 0.2  # of a partner, whose steps would otherwise wander from under the top


def train(party: Party, plan: Plan) -> Outcome | None:
    """A person is either trained on or held out, by their id alone. So the model and its measures
    each get the whole price."""
    torch.set_num_threads(1)  # the layers are small, and the parties take turns
    design, cohort = plan.design, gather(party, plan.design)
    importance: dict[str, list[float]] = {}
    if party.name == design.label_holder:
        part, importance = _lead(party, plan, cohort)
    elif party.name in plan.senders:
        part = _follow(party, plan, cohort)
    else:
        part = NetworkPart(inputs=None, bottom=[], senders=plan.senders)
    save_part(party, part)
    tested = cells_at(cohort.columns, cohort.columns, cohort.testing)
    scores = chances(party.peers, plan.spec.label_holder, part, tested, len(cohort.testing))
    if scores is None:
        return None
    counts = count_scores(cohort, scores, bool(design.period), plan.noise)
    return model_outcome(design, counts, importance, figures={"label_leak": plan.label_leak})


def chances(
    peers: Peers, label_holder: str, part: NetworkPart, columns: Cells, people: int
) -> Floats | None:
    own, bottom = _encoded(part.inputs, columns, people), Stack.loaded(part.bottom)
    with torch.no_grad():
        if peers.me != label_holder:
            if peers.me in part.senders:
                peers.send(label_holder, bottom(own)[-1].numpy())
            return None
        top = Stack.loaded(part.top, ends_in_score=True)
        width = top.layers[0].in_features // (len(part.senders) + bool(part.bottom))
        received = _activations(peers, part.senders, people, width)
        return top_flows(bottom, top, own, received)[-1][:, 0].double().sigmoid().numpy()


def _lead(party: Party, plan: Plan, cohort: Cohort) -> tuple[NetworkPart, dict[str, list[float]]]:
    peers, head, width = party.peers, Head(plan), plan.cut_width
    inputs = plan.inputs.get(party.name)
    own = _encoded(inputs, cohort.columns, len(cohort))
    labels, periods = (torch.tensor(each).float() for each in (cohort.labels, cohort.periods))
    peers.broadcast(key := new_key(), plan.senders)
    for batch, rate in _schedule(party, plan, cohort, Stream(key)):
        received = _activations(peers, plan.senders, len(batch), width)
        gradients = head.step(own[batch], received, labels[batch], periods[batch], rate)
        for at, sender in enumerate(plan.senders):
            peers.send(sender, gradients[:, at * width : (at + 1) * width])
    at_the_cut = head.top.linearised(torch.ones(1, 1)).view(-1, 1, width)
    slopes, importance = dict(zip(plan.inputs, at_the_cut, strict=True)), {}
    if inputs:
        importance[party.name] = _importance(inputs, head.bottom, slopes[party.name])
    for sender in plan.senders:
        peers.send(sender, slopes[sender].numpy())
        columns = len(plan.inputs[sender].columns)
        importance[sender] = receive_floats(peers, sender, [columns]).tolist()
    bottom, top = head.bottom.saved(), head.top.saved()
    return NetworkPart(inputs=inputs, bottom=bottom, top=top, senders=plan.senders), importance


def _follow(party: Party, plan: Plan, cohort: Cohort) -> NetworkPart:
    peers, leader, inputs = party.peers, plan.design.label_holder, plan.inputs[party.name]
    own, bottom = _encoded(inputs, cohort.columns, len(cohort)), Stack(plan.bottom_of(party.name))
    stepper = Stepper([bottom], _PARTNER_CLIP, plan.deviations[party.name])
    pace = _NOISY_PACE if plan.cut_deviation else 1.0
    for batch, rate in _schedule(party, plan, cohort, stream_from(peers, leader)):
        activations = bottom(own[batch])[-1]
        peers.send(leader, activations.detach().numpy())
        gradients = receive_gradients(peers, leader, len(batch), plan.cut_width)
        stepper.step((activations * gradients).sum(), [rate * pace])
    slopes = receive_gradients(peers, leader, 1, plan.cut_width)
    peers.send(leader, np.array(_importance(inputs, bottom, slopes)))
    return NetworkPart(inputs=inputs, bottom=bottom.saved(), senders=plan.senders)


def _schedule(
    party: Party, plan: Plan, cohort: Cohort, draws: Stream
) -> Iterator[tuple[Positions, float]]:
    """Each step's people, and its rate. Nobody's presence moves anyone else to another batch."""
    spec, people = plan.spec, cohort.training
    for epoch in range(spec.epochs):
        party.progress("Training", epoch, spec.epochs)
        places = draws.words(len(people), np.uint32) % spec.batches
        for batch in range(spec.batches):
            done = (epoch + batch / spec.batches) / spec.epochs
            yield people[places == batch], spec.learning_rate * (1 + math.cos(math.pi * done)) / 2


def _encoded(inputs: Inputs | None, columns: Cells, people: int) -> Tensor:
    return torch.from_numpy(inputs.real(columns, people)) if inputs else torch.zeros(people, 0)


def _activations(peers: Peers, senders: Sequence[str], people: int, width: int) -> Tensor:
    received = [receive_activations(peers, sender, people, width) for sender in senders]
    return torch.cat([torch.zeros(people, 0), *received], 1)


def _importance(inputs: Inputs, bottom: Stack, slopes: Tensor) -> list[float]:
    """How far each column can move the score, by the weights alone. So it costs no privacy."""
    weights, found = bottom.linearised(slopes)[0].double().numpy(), []
    for column, span in zip(inputs.columns.values(), inputs.spans(), strict=True):
        if column.values or inputs.bins:
            found.append(float(np.ptp(weights[span][:-1] if column.values else weights[span][1:])))
        else:
            found.append(2 * abs(float(weights[span][0])))
    return found
