import gc
import os
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, settings

from epsiledger.cli.sample.clinic import write_clinic
from tests.support.gateways import Served, Site, clinic_policy
from tests.support.postgres import Postgres, find_programs

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

gc.set_threshold(50_000)  # as `serve` has it


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks every test and every library


@pytest.fixture(scope="session")
def shared():
    """Public data and corpora that are kept beside the checkout, and never in it."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("there is no ../shared")
    return folder


@pytest.fixture(scope="session")
def postgres_programs():
    programs = find_programs()
    if programs is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    return programs


@pytest.fixture(scope="session")
def postgres(postgres_programs):
    with closing(Postgres(postgres_programs)) as server:
        yield server


@pytest.fixture(scope="session")
def clinic_file(tmp_path_factory):
    return write_clinic(tmp_path_factory.mktemp("clinic"), visits=20_000).with_name("clinic.duckdb")


@pytest.fixture(scope="session")
def clinic_url(postgres, clinic_file):
    return postgres.copy_of(clinic_file)


@pytest.fixture(scope="session", params=["duckdb", "postgres"])
def engine(request):
    return request.param


@pytest.fixture(scope="session")
def clinic(request, engine, tmp_path_factory):
    """The clinic on each engine, with a budget and a default price that are both huge."""
    source = request.getfixturevalue("clinic_file" if engine == "duckdb" else "clinic_url")
    policy = clinic_policy(source, unlimited=True)
    with closing(Site(policy, tmp_path_factory.mktemp("state"))) as site:
        yield site


@pytest.fixture
def on_engine(request, engine):
    """Gives a DuckDB file's tables as a source on each engine."""
    if engine == "duckdb":
        return lambda warehouse: warehouse
    return request.getfixturevalue("postgres").copy_of


@pytest.fixture
def closed_after():
    """Gives back what it is given, and closes it when the test ends."""
    with ExitStack() as stack:
        yield lambda opened: stack.enter_context(closing(opened))


@pytest.fixture
def open_site(tmp_path, closed_after):
    return lambda policy, state="state", clock=None: closed_after(
        Site(policy, tmp_path / state, clock)
    )


@pytest.fixture
def serve(tmp_path):
    """Starts `epsiledger serve` on a policy given as a dict or as YAML."""
    with ExitStack() as stack:

        def start(policy, where=("--state", tmp_path / "state"), *arguments):
            path = tmp_path / "policy.yaml"
            path.write_text(policy if isinstance(policy, str) else yaml.safe_dump(policy))
            served = Served(path, where, *arguments)
            stack.callback(served.kill)
            return served

        yield start
