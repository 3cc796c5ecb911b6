"""One trial of a spec's file, from start to end."""

import shutil
import sys
from pathlib import Path

from epsiledger.cli.job_printing import progress_bars
from epsiledger.cli.trials.trial import Trial
from epsiledger.client.calls import RequestFailed
from epsiledger.client.jobs import read_spec_file
from epsiledger.workflows.parties.agent import import_for
from epsiledger.workflows.views import Report


def try_job(path: Path, out: Path | None) -> Report:
    document = read_spec_file(path)
    import_for(document.get("kind"))
    with Trial(document, path.parent, may_fork=True) as trial, progress_bars() as watch:
        try:
            report = trial.run(document, watch)
        except RequestFailed:
            sys.stderr.write(trial.logs())
            raise
        if out:
            _keep_files(trial, report, out)
    return report


def _keep_files(trial: Trial, report: Report, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for name in report.files:
        trial.client().download(trial.last_job, name, out / name)
    for party in trial.site.parties:
        if (own := trial.site.state_of(party) / "jobs" / trial.last_job).exists():
            shutil.copytree(own, out / party, dirs_exist_ok=True)
