"""From the second-order fit to the maximum of the true likelihood, in an exact job.

In each pass the partners give the label holder everyone's score along one more direction. It fits
its own inputs and all those directions exactly, so no step is wasted on a search for its length.
The next direction is the gradient, summed under encryption, over the curvature of the first pass.
"""

from collections.abc import Mapping

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit, log_expit

from epsiledger.mechanisms.bulk_noise import Integers
from epsiledger.mechanisms.noise import Floats
from epsiledger.workflows.vertical.encodings import Inputs
from epsiledger.workflows.vertical.logistic.products import Multiplier, Product
from epsiledger.workflows.vertical.logistic.scoring import hand_out, receive_floats
from epsiledger.workflows.vertical.logistic.solving import Line, Solver
from epsiledger.workflows.vertical.shares import summed_scores

_RESIDUAL_UNIT = 2**16
_MOST_NEWTON_STEPS = 50
_CLOSE_ENOUGH = 1e-8  # in the log of the likelihood


def _gradient_pass(inputs: Mapping[str, Inputs]) -> Product:
    first, *partners = inputs
    widths = {each: inputs[each].width for each in partners if inputs[each].width}
    return Product(first, 1, widths, _RESIDUAL_UNIT * inputs[first].unit)


def help_refine(
    multiplier: Multiplier, inputs: Mapping[str, Inputs], rows: Integers, passes: int
) -> None:
    """At a partner."""
    peers, holders = multiplier.peers, list(inputs)
    for done in range(passes):
        if done:
            multiplier.multiply(_gradient_pass(inputs), rows)
        direction = receive_floats(peers, holders[0], [rows.shape[1]])
        summed_scores(peers, holders, rows @ direction / inputs[peers.me].unit)


def refine(
    multiplier: Multiplier,
    inputs: Mapping[str, Inputs],
    solver: Solver,
    rows: Integers,
    labels: Floats,
    passes: int,
) -> Line:
    """At the label holder, whose weights come first."""
    peers, unit, width = multiplier.peers, inputs[multiplier.peers.me].unit, rows.shape[1]
    line = solver.log_odds()
    direction, residuals = line.weights, labels
    terms = np.column_stack([np.ones(len(rows)), rows / unit])
    basis = np.eye(len(direction))[:, :width]  # the weights that each term but the first stands for
    for done in range(passes):
        if done:
            whole = np.rint(residuals * _RESIDUAL_UNIT).astype(np.int64)[:, None]
            sums = multiplier.multiply(_gradient_pass(inputs), whole)
            slopes = np.hstack([whole.T @ rows, *sums.values()])[0] / (_RESIDUAL_UNIT * unit)
            direction = solver.step(slopes - solver.penalties * line.weights)
        direction = np.concatenate([np.zeros(width), direction[width:]])
        direction /= np.linalg.norm(direction) or 1
        hand_out(peers, inputs, direction)
        terms = np.column_stack([terms, summed_scores(peers, list(inputs), np.zeros(len(rows)))])
        basis = np.column_stack([basis, direction])
        # The bias has a slight penalty too, or it would not be finite where all labels are equal.
        fitted = _most_likely(terms, labels, block_diag([1e-6], basis.T * solver.penalties @ basis))
        line, residuals = Line(basis @ fitted[1:], fitted[0]), labels - expit(terms @ fitted)
    return line


def _most_likely(terms: Floats, labels: Floats, penalty: Floats) -> Floats:
    """Newton's method, with a step halved until it helps."""

    def loss(weights: Floats) -> float:
        fit = log_expit((2 * labels - 1) * (terms @ weights)).sum()
        return float(weights @ penalty @ weights / 2 - fit)

    weights = np.zeros(terms.shape[1])
    for _ in range(_MOST_NEWTON_STEPS):
        chances = expit(terms @ weights)
        slopes = terms.T @ (labels - chances) - penalty @ weights
        step = np.linalg.lstsq(terms.T * (chances * (1 - chances)) @ terms + penalty, slopes)[0]
        before = loss(weights)
        while step @ slopes > _CLOSE_ENOUGH and loss(weights + step) > before:
            step /= 2
        if step @ slopes <= _CLOSE_ENOUGH:
            break
        weights = weights + step
    return weights
