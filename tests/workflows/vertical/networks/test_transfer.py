import numpy as np
import pandas as pd
import pytest

from epsiledger.errors import QueryRefused
from epsiledger.workflows.vertical.designs import design_of
from epsiledger.workflows.vertical.logistic.scoring import LinearPart
from epsiledger.workflows.vertical.models import PART_FILE
from tests.workflows.vertical.networks.consortia import SQL, Consortium, auc, is_held_out, people

# The bank's `a` is here nearly all that the label depends on.
FRAME = people(6000)
FRAME["a"] = (FRAME.a / 2 + 1.5 * FRAME.b - FRAME.c) / 2
FRAME["b"] += np.random.default_rng(1).normal(size=len(FRAME)) / 4


def test_the_teacher_improves_on_the_shared_labels(tmp_path):
    gains, unshared = [], FRAME[3000:]
    for start in range(0, 240, 60):
        shop = FRAME.iloc[np.r_[start : start + 60, 3000:3200]]
        pair, found = Consortium(tmp_path / str(start), {"bank": FRAME[:3000], "shop": shop}), []
        for weight in (0, 1):
            pair.run("transfer", exact=True, teacher_weight=weight)
            found.append(auc(pair.score(unshared), unshared.y))
        gains.append(found[1] - found[0])
    assert np.mean(gains) > 0.01
    assert not (pair.folder / "bank" / "job" / PART_FILE).exists()


@pytest.mark.parametrize("mode", [{"exact": True}, {"epsilon": 30}])
def test_two_partners_score_without_the_label_holder(tmp_path, mode):
    frames = {"bank": FRAME[:3000], "shop": FRAME[2000:], "telco": FRAME[2000:]}
    three = Consortium(tmp_path, frames, SQL | {"bank": "SELECT a, late, y FROM t"})
    outcome, shared = three.run("transfer", period="late", **mode), FRAME[2000:3000]
    tested = shared[is_held_out(shared)]
    assert not any("each held-out" in each for each in three.last.terms(three.setting).disclosures)
    assert three.last.scorers == ["shop", "telco"]
    assert auc(three.score(FRAME[3000:]), FRAME[3000:].y) > 0.78
    close = pytest.approx(auc(three.score(tested), tested.y), abs=0.01 if "exact" in mode else 0.2)
    assert outcome.result["auc"] == close
    assert ("noise_on_each_count" in outcome.accuracy.figures) == ("epsilon" in mode)
    assert {name.split(".")[0] for name in outcome.plots[-1].x} == {"shop", "telco"}


def test_held_out_labels_do_not_reach_the_model(tmp_path):
    bank, weights = FRAME[:400], []
    for name, labels in (("same", bank.y), ("flipped", bank.y ^ is_held_out(bank))):
        pair = Consortium(tmp_path / name, {"bank": bank.assign(y=labels), "shop": FRAME[300:500]})
        pair.run("transfer", exact=True)
        weights.append(pair.part("shop", LinearPart).weights)
    assert weights[0] == weights[1]


def test_two_parties_disclose_only_the_overlap_and_spend_the_price(tmp_path):
    pair = Consortium(tmp_path, dict.fromkeys(["bank", "shop"], FRAME[:5]))
    terms, spec = pair.terms("transfer", epsilon=2), pair.spec("transfer", epsilon=2)
    assert not any("score" in each or "sums" in each for each in terms.disclosures)
    assert spec.scoring_disclosures() == ()
    plans = spec._plans(design_of(spec, pair.setting), terms.price)
    spent = np.hypot(*(plan.noise.strength for plan in plans))
    assert 0.999 < spent / terms.price.noise.strength <= 1
    with pytest.raises(QueryRefused, match="to teach from"):
        pair.terms("transfer", sql=pair.sql | {"bank": "SELECT y FROM t"})


def test_a_row_without_a_label_does_not_hide_its_person_from_the_teacher(tmp_path):
    bank, weights = FRAME[:400], []
    for name, rows in (("once", bank), ("twice", pd.concat([bank, bank.assign(a=-4.0, y=None)]))):
        pair = Consortium(tmp_path / name, {"bank": rows, "shop": FRAME[300:500]})
        pair.run("transfer", exact=True)
        weights.append(pair.part("shop", LinearPart).weights)
    assert weights[0] == weights[1]
