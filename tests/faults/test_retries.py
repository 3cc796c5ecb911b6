"""Orders of events in which a key could pay twice, hide its charge, or never be answered."""

from contextlib import contextmanager
from datetime import timedelta
from unittest.mock import patch

import pytest

from epsiledger.errors import Conflict, SourceUnavailable
from epsiledger.gateway import release_path
from epsiledger.ledger.policies import refresh_dataset
from epsiledger.policy.models import Policy
from tests.support.gateways import policy_for
from tests.support.policies import apply_policy

ALL, SOME = "SELECT COUNT(*) FROM visits", "SELECT COUNT(*) FROM visits WHERE cost > 100"
BOTH = f"SELECT ({ALL}), ({SOME})"


@pytest.fixture
def policy(clinic_file):
    visits = {"person": "patient_id", "max_rows": 1, "columns": {"cost": {"type": "real"}}}
    policy = policy_for(clinic_file, {"visits": visits}, budget=10, price=0.1, composition="basic")
    policy["datasets"]["data"]["query"]["tolerance"] = 0
    return policy


@contextmanager
def before(step, happen, calls=1):
    """Let something happen just before the release path takes a step for the nth time."""
    real, numbers = getattr(release_path, step), iter(range(1, 100))

    def late(*arguments, **options):
        if next(numbers) == calls:
            happen()
        return real(*arguments, **options)

    with patch.object(release_path, step, late):
        yield


def cut_short(site, step, sql, calls=1, **options):
    def fail():
        raise SourceUnavailable("It was cut.")

    with before(step, fail, calls), pytest.raises(SourceUnavailable):
        site.ask(sql, key="k", **options)


def test_a_retry_shows_its_charge_though_others_have_had_the_answer_free(policy, open_site):
    site = open_site(policy)
    cut_short(site, "record_answer", ALL)
    assert site.ask(ALL).charge is None
    assert [site.ask(ALL, key="k").charge.id] == [entry.id for entry in site.entries()]


def test_a_free_answer_is_not_kept_for_a_key_that_has_paid_meanwhile(policy, open_site):
    site, other = open_site(policy), open_site(policy)
    site.ask(ALL)

    def pay():
        refresh_dataset(site.ledger, "data")
        cut_short(other, "record_stage", ALL)

    with before("record_answer", pay):
        answer = site.ask(ALL, key="k")
    assert answer.charge.id == site.entries()[-1].id and len(site.entries()) == 2


def test_a_key_that_was_answered_for_free_is_not_charged_by_a_slower_try(policy, open_site):
    site, other = open_site(policy), open_site(policy)
    with before("charge", lambda: (other.ask(BOTH, epsilon=1), other.ask(ALL, key="k"))):
        answer = site.ask(ALL, key="k")
    assert answer.charge is None and [entry.query for entry in site.entries()] == [BOTH]


def test_a_key_that_paid_for_its_own_query_does_not_buy_the_dashboard_too(policy, open_site):
    policy["datasets"]["data"]["dashboards"] = {"both": {"epsilon": 1, "queries": [ALL, SOME]}}
    site = open_site(policy | {"grants": [{"user": "ana", "dataset": "data", "epsilon": 0.5}]})
    cut_short(site, "record_stage", ALL)
    places = {name: set(each) for name, each in site.gateway.stored.lineage.places.items()}
    apply_policy(site.ledger, Policy.model_validate(policy), places)
    assert [site.ask(ALL, key="k").charge.id] == [entry.id for entry in site.entries()]


def test_two_tries_that_straddle_a_renewal_pay_once(policy, open_site):
    policy["datasets"]["data"]["dashboards"] = {"both": {"epsilon": 1, "queries": [ALL, SOME]}}
    policy["grants"] = [{"user": "ana", "dataset": "data", "epsilon": 1.2, "per": "day"}]
    policy["datasets"]["data"]["refresh"] = "never"
    site = open_site(policy)
    other = open_site(policy, clock=site.clock)
    site.ask("SELECT COUNT(cost) FROM visits WHERE cost < 5", epsilon=0.5)

    def pay_without_the_dashboard():
        cut_short(other, "record_answer", ALL)
        site.clock.now += timedelta(days=1)

    with before("charge", pay_without_the_dashboard):
        answer = site.ask(ALL, key="k")
    assert [answer.charge.id] == [entry.id for entry in site.entries()[1:]]


def test_a_retry_whose_charge_is_used_up_is_told_to_take_a_new_key(policy, open_site):
    site = open_site(policy)
    site.ask(SOME)
    cut_short(site, "record_stage", BOTH, calls=2)  # it paid for the first count alone
    refresh_dataset(site.ledger, "data")
    with pytest.raises(Conflict, match="Use a new key"):
        site.ask(BOTH, key="k")
    assert len(site.entries()) == 2


def test_a_retry_says_when_its_charge_buys_less_than_is_needed(policy, open_site):
    site = open_site(policy)
    site.ask(SOME)
    cut_short(site, "record_stage", BOTH)  # it paid for one count, and now needs two
    refresh_dataset(site.ledger, "data")
    answer = site.ask(BOTH, key="k")
    assert answer.charge.epsilon == 0.05 and "about 2 times the noise" in answer.notes[0]
