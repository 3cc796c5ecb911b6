import os
import shutil

import pytest

from tests.console.browsers import chromium
from tests.console.visitors import Office, office_policy


@pytest.fixture
def open_office(tmp_path, closed_after):
    return lambda policy: closed_after(Office(policy, tmp_path / "state"))


@pytest.fixture
def office(open_office, clinic_file):
    return open_office(office_policy(clinic_file))


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with chromium(program) as launched:
        yield launched
