"""What no request waits for. Every gateway does it, from what the ledger holds."""

from contextlib import suppress

from anyio.to_thread import run_sync

from epsiledger.errors import LedgerUnavailable
from epsiledger.gateway.erasures.upkeep import advance
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.http_problems import log_failure
from epsiledger.gateway.jobs.queue import fail_abandoned
from epsiledger.gateway.news import pause
from epsiledger.ledger.pieces import delete_expired_pieces

_SECONDS_BETWEEN = 5


def _tidy_ledger(gateway: Gateway) -> None:
    delete_expired_pieces(gateway.ledger)


_CHORES = (fail_abandoned, advance, _tidy_ledger)


async def do_chores(gateway: Gateway) -> None:
    """Every few seconds, and on news of a job, until the news is closed."""
    with gateway.job_news.listening() as heard:
        while not gateway.job_news.is_closed:
            for chore in _CHORES:
                try:
                    with suppress(LedgerUnavailable):
                        await run_sync(chore, gateway)
                except Exception as error:
                    log_failure(error)
            await pause(heard, _SECONDS_BETWEEN)
