"""Submit, approve and watch jobs."""

import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from epsiledger.client.calls import RequestFailed, TypedClient
from epsiledger.client.files import write_whole
from epsiledger.errors import SetupError
from epsiledger.policy.documents import load_document
from epsiledger.workflows.views import (
    JobEstimate,
    JobPage,
    JobState,
    JobSummary,
    JobView,
    KindView,
    Report,
)

SpecLike = Mapping[str, Any] | Path | str  # a spec, or the path of one

_SECONDS_WITHOUT_A_GATEWAY = 120  # a job outlives its gateway, and so does a wait for it


def read_spec_file(path: Path) -> dict[str, Any]:
    document, _ = load_document(path.read_bytes(), "spec")
    if not isinstance(document, dict):
        raise SetupError(f"{path} is not a spec. One starts with `kind:` and `parties:`.")
    return document


def _document(spec: SpecLike) -> dict[str, Any]:
    document = spec if isinstance(spec, Mapping) else read_spec_file(Path(spec))
    return {name: value for name, value in document.items() if name != "try"}


class Jobs(TypedClient):
    def kinds(self) -> list[KindView]:
        return list(
            map(KindView.model_validate, self._client.call("GET", "/v1/jobs/kinds")["kinds"])
        )

    def estimate(self, spec: SpecLike) -> JobEstimate:
        reply = self._client.call("POST", "/v1/jobs/estimate", _document(spec))
        return JobEstimate.model_validate(reply)

    def submit(self, spec: SpecLike, key: str | None = None) -> JobView:
        """Submitting again with the same `key` gives the same job."""
        headers = {"Idempotency-Key": key or str(uuid.uuid4())}
        return JobView.model_validate(
            self._client.call("POST", "/v1/jobs", _document(spec), headers)
        )

    def get(self, job_id: str) -> JobView:
        return self._call("GET", job_id, "")

    def each(self, state: JobState | None = None) -> Iterator[JobSummary]:
        """Newest first."""
        asked: dict[str, str] = {"state": state} if state else {}
        while True:
            page = JobPage.model_validate(self._client.call("GET", f"/v1/jobs?{urlencode(asked)}"))
            yield from page.jobs
            if page.next is None:
                return
            asked["before"] = page.next

    def revise(self, job_id: str, spec: SpecLike) -> JobView:
        return self._call("PUT", job_id, "", _document(spec))

    def approve(self, job_id: str, digest: str) -> JobView:
        """`digest` is that of the job as you read it."""
        return self._call("POST", job_id, "/approve", {"digest": digest})

    def decline(self, job_id: str, reason: str = "") -> JobView:
        return self._call("POST", job_id, "/decline", {"reason": reason})

    def cancel(self, job_id: str, reason: str = "") -> JobView:
        return self._call("POST", job_id, "/cancel", {"reason": reason})

    def resume(self, job_id: str) -> JobView:
        return self._call("POST", job_id, "/resume")

    def wait(self, job_id: str, watch: Callable[[JobView], object] = lambda _: None) -> JobView:
        """Until the job has ended, well or not. `watch` sees it about once a second."""
        job, heard_at = self.get(job_id), time.monotonic()
        while not job.has_ended:
            watch(job)
            try:
                job = self._call("GET", job_id, f"?known={job.state}&wait=1")
                heard_at = time.monotonic()
            except RequestFailed as failure:
                is_outage = failure.code in (None, "ledger_unavailable")
                if not is_outage or time.monotonic() - heard_at > _SECONDS_WITHOUT_A_GATEWAY:
                    raise
                time.sleep(0.5)
        return job

    def report(self, job_id: str, watch: Callable[[JobView], object] = lambda _: None) -> Report:
        """It waits for the job, and raises unless that ends well."""
        job = self.wait(job_id, watch)
        if job.report is None:
            way_on = f" `epsiledger job resume {job.id}` tries again." * job.can_resume
            raise RequestFailed(job.standing + way_on, "job_failed")
        return job.report

    def download(self, job_id: str, name: str, to: Path) -> None:
        """`to` is left as it was unless the whole file arrives."""
        path = f"/v1/jobs/{quote(job_id, safe='')}/files/{quote(name, safe='')}"
        write_whole(self._client.download(path), to)

    def _call(
        self, method: str, job_id: str, rest: str, body: dict[str, Any] | None = None
    ) -> JobView:
        path = f"/v1/jobs/{quote(job_id, safe='') or '-'}{rest}"
        return JobView.model_validate(self._client.call(method, path, body))
