"""One job at a gateway, over HTTP."""

from dataclasses import dataclass, fields
from typing import Any
from urllib.parse import quote

import httpx


class LedgerError(Exception):
    """The gateway refused, or could not be reached. `code` is its problem's, if it gave one."""

    def __init__(self, detail: str, code: str | None = None) -> None:
        super().__init__(detail)
        self.code = code


@dataclass(frozen=True)
class Allowance:
    """What a job's price buys."""

    rounds: float
    rate: float  # each node's chance of being in a round
    clip: float
    deviation: float  # of the noise on a round's sum
    divisor: float  # of that sum


class Job:
    def __init__(self, job_id: str, url: str, token: str) -> None:
        self.id, self._token = job_id, token
        self._url, self._path = f"{url.rstrip('/')}/v1/jobs/", quote(job_id, safe="")

    def offer(self) -> Allowance:
        """What `charge` would buy. It is free."""
        return self._allowance(self._ask("GET", self._path))

    def charge(self) -> Allowance:
        """It succeeds once for a job, wherever it is called from."""
        return self._allowance(self._ask("POST", f"{self._path}/start"))

    def renew(self, rounds: int, allowance: Allowance) -> LedgerError | None:
        """Show that the run lives. It gives the reason if a paid run must stop: its job has ended,
        or the policy no longer allows it."""
        progress = {"step": "training", "done": rounds, "of": int(allowance.rounds)}
        try:
            self._ask("POST", f"{self._path}/renew", progress)
        except LedgerError as error:
            if error.code not in ("conflict", "forbidden"):
                raise
            return error
        return None

    def finish(self, rounds: int, allowance: Allowance) -> None:
        noise = allowance.deviation / allowance.divisor
        accuracy = {
            "summary": f"Each round added noise of deviation {noise:.3g} to each weight.",
            "figures": {"noise_on_each_weight": noise},
        }
        self._ask(
            "POST", f"{self._path}/finish", {"result": {"rounds": rounds}, "accuracy": accuracy}
        )

    def cancel(self, reason: str) -> None:
        self._ask("POST", f"{self._path}/cancel", {"reason": reason})

    def _allowance(self, job: Any) -> Allowance:
        if job["kind"] != "flower":
            raise LedgerError(f"The job {self.id} is of the kind `{job['kind']}`, not `flower`.")
        return Allowance(*(job["terms"]["figures"][each.name] for each in fields(Allowance)))

    def _ask(self, method: str, path: str, body: Any = None) -> Any:
        headers = {"Authorization": f"Bearer {self._token}"}
        try:
            response = httpx.request(
                method, self._url + path, json=body, headers=headers, timeout=60
            )
            answer = response.json()
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            raise LedgerError(
                f"No gateway answered at {self._url} ({type(error).__name__}). Check its address."
            ) from None
        if not response.is_success:
            raise LedgerError(answer.get("detail", response.reason_phrase), answer.get("code"))
        return answer
