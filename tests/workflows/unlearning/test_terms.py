import subprocess
import sys

import pytest

from epsiledger.errors import QueryRefused
from epsiledger.workflows.erasures import Forgetting
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.unlearning.handovers import handover_of
from epsiledger.workflows.unlearning.plans import plan_unlearning
from epsiledger.workflows.unlearning.preparations import plan_prepared
from tests.workflows.unlearning.samples import SIZES
from tests.workflows.unlearning.worlds import Erasing

CLIENT, PERSON = Erasing(["a"]), Erasing(people=[7])
EXACT, PRIVATE = {"exact": True}, {"epsilon": 2, "sample_rate": 1}
OPEN = {"type": "history", "unlabelled": "open"}
CLUSTERS = {"type": "clusters", "schedule": [{"a": 1, "b": 1}, {"c": 1, "d": 1}]}
AT_A = {"parties": {client: client for client in "abcd"}}
WITHOUT_A = {"parties": {"hub": None, "b": "b", "c": "c", "d": "d"}}


def trained(world, **settings):
    """As if it had run."""
    run = world.training(**settings)
    plan, price = plan_prepared(run.spec, run.setting), run.terms.price
    paid = (price.epsilon, price.delta) if price else (None, None)
    handover = handover_of(plan, plan.spans, plan.keeps.schedule, *paid)
    run.outcome = Outcome(result=None, accuracy={"summary": ""}, handover=handover)
    return run


@pytest.mark.parametrize(
    ("training", "erasing", "settings", "method"),
    [
        (EXACT | {"keeps": CLUSTERS}, CLIENT, {}, "knot"),
        (EXACT | {"keeps": CLUSTERS}, PERSON, {}, "knot"),
        (EXACT | {"keeps": OPEN}, CLIENT, {}, "distillation"),
        (EXACT | {"keeps": "history"}, CLIENT, {}, "federaser"),
        (EXACT | {"keeps": "history"}, CLIENT, {"unlabelled": "open"}, "distillation"),
        (EXACT | {"keeps": OPEN}, CLIENT, WITHOUT_A, "rapid"),
        (EXACT | {"keeps": OPEN}, Erasing(["a"], [7]), {}, "rapid"),
        (EXACT, CLIENT, {}, "rapid"),
        (EXACT | {"keeps": OPEN, "public": None}, CLIENT, {}, "rapid"),
        (EXACT | {"keeps": OPEN, "public": None}, CLIENT, {"compare": True}, "distillation"),
        (PRIVATE | {"keeps": OPEN, "public": None}, CLIENT, {}, "retrain"),
        (PRIVATE | {"keeps": OPEN}, CLIENT, {}, "distillation"),
        (PRIVATE | {"keeps": OPEN}, PERSON, {}, "retrain"),
        (PRIVATE | {"local_steps": 1}, CLIENT, {}, "retrain"),
    ],
)
def test_the_job_picks_a_method_that_fits(world, training, erasing, settings, method):
    run = world.unlearning(trained(world, **training), erasing, **settings)
    assert plan_unlearning(run.spec, run.setting).method == method
    assert ("The result is exact." in run.terms.summary) == (method in ("knot", "rapid", "retrain"))
    assert bool(run.terms.disclosures) == ("exact" in training) == (run.terms.price is None)


@pytest.mark.parametrize(
    ("training", "erasing", "settings", "cause"),
    [
        (EXACT, CLIENT, {"method": "federaser"}, "`keeps: history`.*fit: retrain, rapid, ascent"),
        (EXACT, CLIENT, {"method": "knot"}, "`keeps: clusters`"),
        (EXACT, PERSON, {"method": "ascent"}, "only whole clients"),
        (EXACT, CLIENT, {"method": "ascent"} | WITHOUT_A, "to take part"),
        (EXACT | {"keeps": CLUSTERS}, CLIENT, {"method": "rapid"}, "would mix the clusters"),
        (EXACT | {"keeps": "history"}, CLIENT, {"method": "distillation"}, "under `unlabelled`"),
        (PRIVATE | {"local_steps": 1}, CLIENT, {"method": "ascent"}, "took `local_steps`"),
        (EXACT, CLIENT, {"method": "retrain", "rounds": 3}, "`rounds` has no meaning"),
        (EXACT, CLIENT, {"exact": False}, "Give `exact: true`"),
        (PRIVATE, CLIENT, EXACT, "Leave `exact` out"),
        (EXACT, Erasing([*"abcd"]), {}, "No client's data is left"),
        (EXACT, Erasing(), {}, "No erasure asks"),
        (EXACT, CLIENT, {"replaces": None}, "needs `replaces`"),
        (EXACT, CLIENT, {"parties": {"b": "b", "new": None}}, "not trained with new"),
        (EXACT | {"label": "x"}, CLIENT, {"backdoor": "backdoor"}, "predicts a number"),
    ],
)
def test_what_cannot_be_forgotten_so_is_refused(world, training, erasing, settings, cause):
    with pytest.raises(QueryRefused, match=cause):
        world.unlearning(trained(world, **training), erasing, **settings)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"keeps": "history", "aggregation": {"method": "masks"}}, "`masks` hides them"),
        ({"keeps": "history", "local_steps": 1}, "private by itself"),
        ({"keeps": "history", "unit": "client"}, "private by itself"),
        ({"keeps": "history", "server_momentum": 0.5}, "would mix"),
        ({"keeps": {"type": "history", "count": 2}}, "has no `count`"),
        ({"keeps": "clusters"}, "under `sizes`"),
        ({"keeps": {"type": "clusters", "seconds": "measured"}, "sizes": SIZES}, "cannot measure"),
        (EXACT | {"keeps": {"type": "clusters", "seconds": {"a": 1}}}, "each of these once"),
        (EXACT | {"keeps": {"type": "clusters", "seconds": {"a": 0}}}, "must be positive"),
        (EXACT | {"keeps": CLUSTERS | {"schedule": [{"a": 1}, SIZES]}}, "each of these once"),
        (EXACT | {"keeps": CLUSTERS | {"count": 2}}, "nothing for `count`"),
        (EXACT | {"keeps": {"type": "clusters", "count": 5}}, "from 1 to 4"),
        (EXACT | {"keeps": "clusters", "clients_a_round": 2}, "no meaning in clusters"),
    ],
)
def test_what_cannot_be_kept_is_refused(world, settings, cause):
    with pytest.raises(QueryRefused, match=cause):
        world.training(**settings)


def test_the_terms_show_what_keeping_costs(world):
    run = world.training(keeps="history", epsilon=2)
    assert run.spec.aggregation.method == "plain"
    assert run.terms.figures["noise_over_secure_sum"] == pytest.approx(3**0.5)
    assert "hub keeps each client's noised updates, 672 bytes" in " ".join(run.terms.assumptions)
    assert not run.terms.disclosures


def spent(terms, steps, check_sensitivity=1):
    """The μ² of these unsampled steps, the check and the sizes, over that of the price."""
    noises = terms.figures
    parts = [(check_sensitivity / noises["test_noise"]) ** 2]
    parts += [steps / noises["noise_multiplier"] ** 2] if steps else []
    parts += [noises["size_noise"] ** -2] if noises["size_noise"] else []
    return sum(parts) / terms.price.noise.strength**2


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({"method": "retrain"}, 6 * 8),
        ({"method": "federaser"}, 3 * 4),
        ({"method": "federaser", "compare": True}, 3 * 4 + 6 * 8),
        ({"method": "rapid"}, 2 * (8 + 1)),
        ({"method": "ascent", "steps": 5}, 8 + 5 + 2 * 8),
        ({"method": "distillation"}, 0),
    ],
    ids=str,
)
def test_the_price_covers_every_step_that_reads_rows_and_no_other(world, settings, steps):
    old = trained(world, keeps=OPEN, **PRIVATE)
    terms = world.unlearning(old, CLIENT, **settings).terms
    assert terms.figures["noisy_steps"] == steps
    assert 0.995 < spent(terms, steps) <= 1
    assert terms.price.epsilon == pytest.approx(2 * (steps / 48 + 0.1) ** 0.5, rel=0.05)


def test_the_check_allows_for_test_rows_and_for_people_at_several_parties(world, monkeypatch):
    monkeypatch.setattr(world, "disjoint", [])
    old = trained(world, keeps=OPEN, test_sql="SELECT x, colour, y FROM t", **PRIVATE)
    assert 0.995 < spent(world.unlearning(old, CLIENT).terms, 0, 4 * 2**0.5) <= 1


def test_a_party_prices_the_noise_that_it_is_offered_and_takes_none_that_is_too_little(world):
    sampled = {"epsilon": 2, "sample_rate": 0.2}
    clustered = world.training(keeps=CLUSTERS, sizes=SIZES, **sampled)
    forgetting = world.unlearning(trained(world, **sampled), CLIENT, method="retrain")
    for run in (clustered, forgetting):
        least = run.terms.figures["noise_multiplier"]
        less, more = (
            run.spec.terms(run.setting.model_copy(update={"proposed": {"noise_multiplier": each}}))
            for each in (0.99 * least, 1.5 * least)
        )
        assert less == run.terms
        assert more.figures["noise_multiplier"] == 1.5 * least
        assert more.price.curve[0] < run.terms.price.curve[0]


def test_measured_similarity_is_paid_for(world):
    noises = [
        world.training(keeps={"type": "clusters", "similarity": each}, sizes=SIZES, **PRIVATE)
        for each in (None, "measured")
    ]
    usual, probed = (run.terms.figures["noise_multiplier"] for run in noises)
    assert probed / usual == pytest.approx((7 / 6) ** 0.5, rel=1e-3)


@pytest.mark.parametrize(
    ("training", "erasing", "must_retrain", "method", "is_asked"),
    [
        ({"keeps": OPEN}, CLIENT, False, "distillation", True),
        ({"keeps": OPEN}, CLIENT, True, "retrain", False),
        ({"keeps": OPEN}, Erasing(["a"], [7]), False, "rapid", False),
        ({"keeps": OPEN, "public": None}, CLIENT, False, "rapid", False),
        ({}, CLIENT, False, "rapid", False),
        (AT_A, CLIENT, False, "rapid", False),
        ({"keeps": CLUSTERS}, CLIENT, False, "knot", False),
        ({"keeps": CLUSTERS} | AT_A, CLIENT, False, "knot", True),
        ({"keeps": CLUSTERS} | AT_A, CLIENT, True, "retrain", False),
        ({"aggregation": {"method": "paillier", "key_holder": "a"}}, CLIENT, False, "rapid", False),
    ],
)
def test_a_party_that_leaves_is_asked_only_if_the_method_needs_it(
    world, training, erasing, must_retrain, method, is_asked
):
    old = trained(world, **training, **EXACT)
    erasures = erasing.erasures(old.spec.holders)
    need = Forgetting(job=old.id, erasures=erasures, must_retrain=must_retrain)
    run = world.unlearning(old, erasing, **old.spec.forgetting(need))
    assert plan_unlearning(run.spec, run.setting).method == method
    assert ("a" in run.spec.parties) == is_asked


def test_a_gateway_prices_it_without_torch(world):
    run = world.unlearning(trained(world, keeps=OPEN, **PRIVATE), CLIENT, compare=True)
    script = f"""
import sys
from epsiledger.workflows.kinds.unlearn import Job, Setting
setting = Setting.model_validate_json({run.setting.model_dump_json()!r})
print(Job.model_validate_json({run.spec.model_dump_json()!r}).terms(setting).model_dump_json())
assert not {{"torch", "safetensors"}} & set(sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip() == run.terms.model_dump_json()
