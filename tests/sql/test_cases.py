import pytest

from tests.support.cases import cases_in, check


@pytest.mark.parametrize("case", cases_in("cases"))
def test_case(case, clinic, request):
    check(case, clinic, lambda: request.getfixturevalue("clinic_url"))
