"""Exact trees, which the label holder grows and keeps. A partner keeps its own cut points."""

from functools import partial

import numpy as np
from scipy.special import expit

from epsiledger.mechanisms.noise import Floats
from epsiledger.texts import listed
from epsiledger.workflows.homomorphic.paillier import messages
from epsiledger.workflows.homomorphic.paillier.keys import SecretKey
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.psi.alignment import usual_size
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.terms import Terms
from epsiledger.workflows.vertical import encrypted
from epsiledger.workflows.vertical.binning import Binned, binned, is_ordered
from epsiledger.workflows.vertical.cohorts import gather
from epsiledger.workflows.vertical.designs import Design
from epsiledger.workflows.vertical.encrypted import Flags
from epsiledger.workflows.vertical.metrics import count_scores
from epsiledger.workflows.vertical.models import save_part
from epsiledger.workflows.vertical.quoting import vertical_terms
from epsiledger.workflows.vertical.reports import model_outcome
from epsiledger.workflows.vertical.trees import partners
from epsiledger.workflows.vertical.trees.columns import Columns, OwnColumns
from epsiledger.workflows.vertical.trees.growing import Booster
from epsiledger.workflows.vertical.trees.nodes import Part, Split, in_order
from epsiledger.workflows.vertical.trees.specs import Boosting

_STEP = "Growing trees"
_BINS_ARE_VALUES = (
    "A bin shows a person's rank, their range where the cut points are known, and their very value "
    "where the column has few."
)


def terms(spec: Boosting, design: Design, setting: Setting) -> Terms:
    holder, others, growth = design.label_holder, listed(design.partners), spec.growth
    sums = (
        "the sums of its gradients in each numbered bin of each partner's features, for each node "
        "of each tree, and which people fall left of each split that it chooses. Over many trees "
        f"that can tell each shared person's bin. {_BINS_ARE_VALUES} It keeps the trees, and so "
        "has each shared person's score."
    )
    groups = (
        "which people are together in each node that is summed, and which of its own splits are "
        "chosen. It sees no label, gradient or leaf value, but people in one node tend to share "
        "a label, and the nodes tell of the other parties' columns."
    )
    size = usual_size(setting) or 0
    encryptions = size * (1 - spec.held_out) * growth.sample * growth.trees
    return vertical_terms(
        design,
        setting,
        None,
        summary=f"Grows {growth.trees} boosted trees of depth {growth.depth}, without noise, that "
        f"predict `{spec.label}` at {holder} from its columns and those of {others}.",
        learns={holder: f"Also {sums}"} | dict.fromkeys(design.partners, f"Also {groups}"),
        disclosures=(f"{holder} learns {sums}", f"Each partner ({others}) learns {groups}"),
        assumptions=(f"Gradients are encrypted under a {spec.key_bits}-bit key of {holder}.",),
        traffic=round(encryptions * len(design.partners) * spec.key_bits / 4),
    )


def scoring_disclosures(spec: Boosting) -> tuple[str, ...]:
    return (
        f"{spec.label_holder} learns which of the scored people fall left of each split on "
        f"another party's feature, which can tell their bin. {_BINS_ARE_VALUES}",
    )


def train(party: Party, spec: Boosting, design: Design) -> Outcome | None:
    peers, holder, growth = party.peers, design.label_holder, spec.growth
    cohort = gather(party, design)
    bins = spec.cut(design, party.name, cohort, None)
    matrix, widths = binned(bins, cohort.columns, len(cohort)), [b.width for b in bins.values()]
    helpers = [each for each in design.partners if design.features[each]]
    if party.name != holder:
        splits: tuple[Split, ...] = ()
        if party.name in helpers:
            public = messages.receive_key(peers, holder, spec.key_bits)
            partner = partners.Partner(peers, holder, public, matrix, widths)
            for done in range(1, growth.trees + 1):
                partner.serve_tree(growth.depth)
                party.progress(_STEP, done, growth.trees)
            splits = in_order(partner.splits)
        save_part(party, Part(bins=bins, splits=splits))
        return None
    key = SecretKey(spec.key_bits)
    messages.send_key(peers, key.public, helpers)
    ordered = [is_ordered(each.column) for each in bins.values()]
    columns: dict[str, Columns] = {holder: OwnColumns(matrix, widths, ordered)}
    for helper in helpers:
        own = list(design.features[helper].values())
        columns[helper] = partners.PartnerColumns(peers, helper, key, own, len(cohort))
    booster = Booster(columns, cohort, growth)
    for done in range(growth.trees):
        party.progress(_STEP, done, growth.trees)
        booster.add_tree(partial(partners.send_gradients, peers, helpers, key, len(cohort)))
    party.progress(_STEP, growth.trees, growth.trees)
    save_part(party, Part(bins=bins, trees=tuple(booster.trees)))
    scores = expit(booster.margins[cohort.testing])
    counts = count_scores(cohort, scores, bool(design.period), None)
    return model_outcome(design, counts, booster.gains)


def score(party: Party, spec: Boosting, part: Part, matrix: Binned) -> Floats | None:
    """A partner answers for all its splits, so that it learns nothing of anyone's path."""
    peers, (holder, *others), people = party.peers, spec.scorers, len(matrix)
    if party.name != holder:
        for split in part.splits:
            encrypted.send_flags(peers, [holder], split.goes_left(matrix))
        return None
    splits = [split for tree in part.trees for split in tree.splits.values()]
    answers = {  # kept packed, as there can be thousands
        split: np.packbits(encrypted.receive_flags(peers, other, people))
        for other in others
        for split in in_order(each for each in splits if each.party == other)
    }

    def sides(split: Split) -> Flags:
        if split.party == holder:
            return split.goes_left(matrix)
        return np.unpackbits(answers[split], count=people).view(np.bool_)

    return np.asarray(expit(sum(tree.values(sides, people) for tree in part.trees)))
