from tests.support.jobs import eventually, example, trial_of

SPEC = example("train-history") | {"rounds": 4}


def replacement(trial, erasure, model):
    """The job that the gateway has submitted, approved and run."""

    def submitted():
        steps = trial.erasures().get(erasure.id).steps
        return next(step.replacement for step in steps if step.name == model)

    job = trial.approve(trial.client().get(eventually(submitted)))
    return job.id, trial.client().report(job.id)


def test_a_model_forgets_a_client_and_then_a_person():
    with trial_of(SPEC) as trial:
        paid, model = trial.run(SPEC).charges[0].epsilon, trial.last_job
        erasure = trial.erasures().file(party="east", everyone=True)
        second, report = replacement(trial, erasure, model)
        assert report.result == {
            "model": "model.safetensors",
            "method": "federaser",
            "exact": False,
        }
        assert report.charges[0].epsilon < paid
        eventually(lambda: not (trial.site.state_of("north") / "jobs" / model).exists())

        _, report = replacement(trial, trial.erasures().file(17), second)
        assert report.result == {"model": "model.safetensors", "method": "retrain", "exact": True}
        assert {charge.dataset for charge in report.charges} == {"north_stays", "south_stays"}


def test_a_model_forgets_a_client_that_takes_no_part():
    spec = SPEC | {"keeps": "nothing"}
    with trial_of(spec) as trial:
        trial.run(spec)
        model, erasure = trial.last_job, trial.erasures().file(party="north", everyone=True)
        job, report = replacement(trial, erasure, model)
        assert [party.name for party in trial.client().get(job).parties] == ["south", "east"]
        assert report.result == {"model": "model.safetensors", "method": "retrain", "exact": True}
        eventually(lambda: not (trial.site.state_of("north") / "jobs" / model).exists())
