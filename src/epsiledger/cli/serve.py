"""`epsiledger serve`."""

import logging
from contextlib import closing
from pathlib import Path

from epsiledger.analytics_backends.sources.opening import is_path
from epsiledger.cli.owner import DEFAULT_STATE, open_ledger
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.serving import http_server, listen, url_of
from epsiledger.policy.models import Policy
from epsiledger.policy.parse import parse_policy

log = logging.getLogger(__name__)


def load_policy(path: Path) -> Policy:
    """With the paths of its sources made absolute: they are relative to the policy's file."""
    policy = parse_policy(path.read_bytes())
    datasets = {
        name: each.model_copy(update={"source": str(path.resolve().parent / each.source)})
        for name, each in policy.datasets.items()
        if is_path(each.source)
    }
    return policy.model_copy(update={"datasets": policy.datasets | datasets})


def run_gateway(path: Path, state: Path | None, url: str | None, host: str, port: int) -> None:
    policy = load_policy(path)
    for warning in policy.warnings():
        log.warning(warning)
    with (
        listen(host, port) as listener,  # first, so that a taken port changes no policy
        closing(Gateway(open_ledger(state, url, may_create=True), policy)) as gateway,
    ):
        where = "PostgreSQL" if url else (state or DEFAULT_STATE).resolve()
        print(
            f"Serving policy version {gateway.stored.version} at {url_of(listener)} "
            f"(ledger: {where}).",
            flush=True,
        )
        http_server(gateway).run([listener])
