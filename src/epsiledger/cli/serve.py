"""`epsiledger serve`."""

import gc
import logging
import signal
import sys
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path

from epsiledger.cli.owner import DEFAULT_STATE, open_ledger
from epsiledger.gateway.admission import Shares
from epsiledger.gateway.erasures.kept_ids import keys_in_variable
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.governance.paths import load_policy
from epsiledger.gateway.monitoring.logs import configure_logs
from epsiledger.gateway.serving import Doors, listen, tls_context, url_of
from epsiledger.gateway.wire.limits import ConnectionLimits
from epsiledger.gateway.wire.server import WireServer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Listening:
    host: str
    port: int
    pg_port: int | None
    certificate_and_key: tuple[Path, Path] | None
    without_tls: bool
    limits: ConnectionLimits


def run_gateway(
    path: Path, state: Path | None, url: str | None, listening: Listening, shares: Shares
) -> None:
    configure_logs()
    keys_in_variable()  # a bad one stops the start, and not the first erasure
    policy = load_policy(path)
    for warning in policy.warnings():
        log.warning(warning)
    # Python's own handling of it would skip deleting the folders that hold private rows.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    host, pg_port = listening.host, listening.pg_port
    tls = tls_context(*listening.certificate_and_key) if listening.certificate_and_key else None
    may_be_public = bool(tls) or listening.without_tls
    with (  # the ports come first, so that a taken one changes no policy
        listen(host, listening.port, may_be_public) as listener,
        nullcontext() if pg_port is None else listen(host, pg_port, may_be_public) as pg_listener,
        closing(Gateway(open_ledger(state, url, may_create=True), policy, shares)) as gateway,
    ):
        addresses, wire = url_of(listener, "https" if tls else "http"), None
        if pg_listener:
            addresses += f" and {url_of(pg_listener, 'postgresql')}"
            wire = WireServer(gateway, pg_listener, tls, listening.limits)
        where = "PostgreSQL" if url else (state or DEFAULT_STATE).resolve()
        print(
            f"Serving policy version {gateway.stored.version} at {addresses} (ledger: {where}).",
            flush=True,
        )
        doors = Doors(gateway, wire, tls)
        gc.freeze()  # or each full collection walks every library's objects, for 0.1 s
        gc.set_threshold(50_000)  # at the usual 700, collecting is most of a large answer's time
        doors.run([listener])
