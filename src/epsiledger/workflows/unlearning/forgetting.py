"""An `unlearn` job at one party: the method, the check, and the certificate."""

import shutil
import time
from collections.abc import Mapping
from dataclasses import replace

from epsiledger.errors import JobFailed
from epsiledger.workflows.aggregation.rounds import Aggregation
from epsiledger.workflows.erasures import Certificate
from epsiledger.workflows.learning import training
from epsiledger.workflows.learning.checkpoints import State
from epsiledger.workflows.learning.features import Vector
from epsiledger.workflows.learning.learners import check_finite
from epsiledger.workflows.learning.model_files import MODEL_FILE
from epsiledger.workflows.learning.networks import set_weights, weights_of
from epsiledger.workflows.learning.quoting import noises_of
from epsiledger.workflows.learning.reports import publish_model
from epsiledger.workflows.learning.rounds import state_path
from epsiledger.workflows.learning.tallies import score_name
from epsiledger.workflows.outcomes import Accuracy, Outcome
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.unlearning.certifying import Findings
from epsiledger.workflows.unlearning.checking import check
from epsiledger.workflows.unlearning.handovers import handover_of
from epsiledger.workflows.unlearning.measuring import ModelName
from epsiledger.workflows.unlearning.methods import PROTOCOLS
from epsiledger.workflows.unlearning.plans import UnlearningPlan
from epsiledger.workflows.unlearning.public_files import unlabelled_inputs
from epsiledger.workflows.unlearning.requests import METHODS, MethodName
from epsiledger.workflows.unlearning.workshops import Workshop

_UNVERIFIED = "No check told the withdrawn model from one that has forgotten, so it is unverified."
_FAILED = "The model has failed its check, and is not published."


def rehearse(party: Party, plan: UnlearningPlan) -> None:
    training.rehearse(party, plan.training)
    if party.name != plan.aggregator:
        return
    if plan.spec.backdoor:
        training.public_data(party, plan.training, plan.spec.backdoor, most_images=100)
    if plan.method == "distillation":
        unlabelled_inputs(party, plan.training.design, str(plan.request.unlabelled), most=100)
    folder, needs = party.folder_of(str(plan.spec.replaces)), METHODS[plan.method].needs
    needed = [state_path(folder), folder / (needs or "")]
    if plan.method not in ("retrain", "rapid") and not all(path.exists() for path in needed):
        raise JobFailed(
            f"The party {party.name} no longer has what the job {plan.spec.replaces} kept.",
            "Give `method: retrain`.",
        )


def forget(party: Party, plan: UnlearningPlan) -> Outcome | None:
    everyone, noises = plan.everyone, noises_of(party.terms)
    remaining = erased = aggregation = None
    if party.name in everyone.aggregation.clients:
        remaining = training.own_examples(party, everyone, everyone.spec.sql)
        erased = training.own_examples(party, everyone, everyone.spec.sql, are_erased=True)
    sizes: Mapping[str, float] = {}
    if party.name in everyone.aggregation.parties:
        aggregation = Aggregation(everyone.aggregation, party.peers)
        counted = erased if party.name in plan.request.leaving else remaining
        if plan.noisy_steps or plan.method == "knot":
            sizes = training.agreed_sizes(party, everyone, noises, aggregation, counted)
    network = training.network_for(party, everyone)
    first = weights_of(network)
    shop = Workshop(
        party,
        plan,
        noises,
        network,
        first,
        sizes or dict.fromkeys(everyone.aggregation.clients, 1.0),
        remaining,
        erased,
        party.folder,
    )
    models: dict[ModelName, Vector] = {}
    seconds: dict[str, float | None] = {}

    def make(name: ModelName, method: MethodName, own: Workshop) -> None:
        if shop.is_aggregator:
            party.progress(own.step, 0, 1)
        began = time.perf_counter()
        models[name] = PROTOCOLS[method](own)
        seconds[name] = round(time.perf_counter() - began, 2)
        check_finite(models[name])

    if shop.is_aggregator and plan.request.has_keeper and state_path(shop.old_folder).exists():
        models["withdrawn"] = shop.old_weights()
    make("unlearned", plan.method, shop)
    if plan.compares:
        unkept = party.folder / "compared"
        make("retrained", "retrain", replace(shop, step="comparing", folder=unkept))
        shutil.rmtree(unkept, ignore_errors=True)
    findings = check(shop, aggregation, models) if aggregation else None
    return _release(shop, models["unlearned"], findings, seconds) if findings else None


def _certificate(
    shop: Workshop, findings: Findings, seconds: dict[str, float | None]
) -> Certificate:
    plan, needs = shop.plan, METHODS[shop.plan.method].needs
    kept = (shop.old_folder / needs).iterdir() if needs else ()
    notes = list(findings.notes())
    if plan.training.keeps.type == "clusters":
        notes.append("It is exact for the same clusters and schedule, which are not chosen anew.")
    is_verified = plan.is_exact or findings.shows_forgetting
    return Certificate(
        # Not in a note, since the signed certificate of a disclosure has none.
        method=plan.method if is_verified else f"{plan.method}, unverified",
        is_exact=plan.is_exact,
        checks=() if plan.is_exact else (findings.reach, *findings.checks),
        figures=findings.figures | {"seconds": seconds},
        storage_bytes=sum(path.stat().st_size for path in kept),
        notes=(*notes, *[_UNVERIFIED] * (not is_verified)),
    )


def _release(
    shop: Workshop, weights: Vector, findings: Findings, seconds: dict[str, float | None]
) -> Outcome:
    party, plan, before = shop.party, shop.plan, shop.plan.request.before
    certificate = _certificate(shop, findings, seconds)
    name = score_name(findings.label)
    score = findings.figures[name]["unlearned"]
    scores = {} if score is None else {name: score}
    if certificate.has_passed:
        State.first(weights, 0).save(state_path(party.folder))
        network = training.network_for(party, plan.training)  # one that has seen no row
        set_weights(network, weights)
        publish_model(party, plan.training, network, scores)
    else:
        for path in party.folder.rglob("*.safetensors"):  # the record of what is spent must stay
            path.unlink()
    schedule = plan.training.keeps.schedule
    return Outcome(
        result={
            "model": MODEL_FILE if certificate.has_passed else None,
            "method": plan.method,
            "exact": plan.is_exact,
        },
        accuracy=Accuracy(summary=findings.summary, figures=scores),
        notes=() if certificate.has_passed else (_FAILED,),
        certificate=certificate,
        handover=handover_of(plan.training, plan.spans, schedule, before.epsilon, before.delta),
    )
