from contextlib import ExitStack, closing

import pytest

from epsiledger.gateway.identity.provider import SECRET_VARIABLE
from tests.identity.offices import Office, office_policy
from tests.identity.provider import CLIENT_SECRET, Provider
from tests.support.gateways import Clock, open_ledger


@pytest.fixture
def open_office(clinic_file, tmp_path, request):
    """Each call gives another gateway on the same ledger, with the same clock."""
    clock, url = Clock(), None
    if getattr(request, "param", "sqlite") == "postgres":
        url = request.getfixturevalue("postgres").new_database()

    def start(**sign_in):
        ledger = open_ledger(url or tmp_path / "state", clock)
        return stack.enter_context(closing(Office(ledger, office_policy(clinic_file, **sign_in))))

    with ExitStack() as stack:
        yield start


@pytest.fixture
def office(open_office):
    return open_office()


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv(SECRET_VARIABLE, CLIENT_SECRET)
    with closing(Provider(Clock())) as started:
        yield started


@pytest.fixture
def office_with_provider(open_office, provider):
    opened = open_office(oidc=provider.settings())
    provider.clock = opened.ledger.clock
    return opened
