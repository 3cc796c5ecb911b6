from contextlib import closing

import pytest

from tests.catalogs.sessions import Catalogs
from tests.support.gateways import Site, clinic_policy


@pytest.fixture(scope="session")
def catalogs(clinic_file, tmp_path_factory):
    with closing(Site(clinic_policy(clinic_file), tmp_path_factory.mktemp("state"))) as site:
        yield Catalogs(site)
