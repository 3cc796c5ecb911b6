"""Every person's score, for the row holder alone. It is exact, and so a disclosure."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import Field

from epsiledger.workflows.homomorphic.schemes import Scheme
from epsiledger.workflows.homomorphic.scoring.scale import (
    Link,
    Scale,
    Weights,
    ask_for_scores,
    give_scores,
)
from epsiledger.workflows.inputs.vectors import ONE_ROW
from epsiledger.workflows.outcomes import Accuracy, Outcome
from epsiledger.workflows.parties.held import Rows
from epsiledger.workflows.psi.listings import SCORES_ARE, write_scores

CEILING = 2**89

_DIGITS = 10  # of the range


def scale(
    features: Mapping[str, tuple[float, float]], low: float, high: float, link: Link
) -> Scale:
    return Scale(features, low, high, link, bits=44, span=CEILING // 2)


def at_row_holder(scheme: Scheme, scale: Scale, rows: Rows, folder: Path) -> Outcome:
    people, features = scale.encode(rows)
    scheme.roles.peers.send(scheme.roles.computer, len(people))
    units = ask_for_scores(scheme, features, CEILING)
    scores = scale.score_at([each / scale.span for each in units]).tolist()
    decimals = _DIGITS - math.ceil(math.log10(scale.high - scale.low))
    write_scores(folder, people, (round(score, decimals) + 0.0 for score in scores))
    return Outcome(
        result=len(people),
        accuracy=Accuracy(summary=f"No noise. Scores are to the nearest {10.0**-decimals:g}."),
        notes=(
            f"The result is the number of people scored. {scheme.roles.key_holder} {SCORES_ARE}",
            "A person with a NULL has no score.",
            "A value outside its bounds counts as the nearer one.",
            ONE_ROW,
        ),
    )


def at_model_owner(scheme: Scheme, weights: Weights, most_people: int) -> None:
    count = Annotated[int, Field(ge=0, le=most_people)]
    offsets = [0] * scheme.roles.peers.receive(scheme.roles.key_holder, count)
    give_scores(scheme, weights, offsets, CEILING)
