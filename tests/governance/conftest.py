import pytest

from tests.governance.offices import Office, two_officers


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "visits.csv"
    path.write_text("id,age,ward\n" + "".join(f"{n},{n % 90},w{n % 3}\n" for n in range(300)))
    return path


@pytest.fixture
def policy(source):
    return two_officers(source)


@pytest.fixture
def start(tmp_path, closed_after):
    """Starts a gateway, always on the same ledger."""
    return lambda policy: closed_after(Office(policy, tmp_path / "state"))


@pytest.fixture
def office(start, policy):
    return start(policy)
