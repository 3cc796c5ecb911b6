from contextlib import closing

import psycopg
import pytest

from tests.support.gateways import clinic_policy
from tests.wire.clients import Raw, Wire


@pytest.fixture(scope="session")
def wire(clinic_file, tmp_path_factory):
    """Ana's answers are all but exact. Ben has a small cap."""
    policy = clinic_policy(clinic_file, unlimited=True)
    policy["grants"].append({"user": "ben", "dataset": "clinic", "epsilon": 1})
    with closing(Wire(policy, tmp_path_factory.mktemp("wire"))) as served:
        yield served
        assert "failed" not in served.served.log_path.read_text()


@pytest.fixture
def connection(wire):
    with wire.connect() as opened:
        yield opened


@pytest.fixture
def raw(wire):
    with closing(Raw.logged_in(wire.url())) as client:
        yield client


@pytest.fixture(scope="session")
def truth(clinic_url):
    """PostgreSQL itself, on the same rows."""
    with psycopg.connect(clinic_url, autocommit=True) as opened:
        yield opened
