"""A newcomer's first run."""

from epsiledger.cli.policy_checking import check_file
from epsiledger.cli.sample.clinic import write_clinic


def test_the_sample_earns_no_warning_against_its_own_rows(tmp_path):
    assert check_file(write_clinic(tmp_path), is_offline=False).warnings == []
