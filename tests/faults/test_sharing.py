"""Gateways, and the requests in a batch, do each other no harm."""

import time
from contextlib import closing

import pytest

from epsiledger.errors import LedgerUnavailable
from epsiledger.ledger import database, engines
from epsiledger.ledger.audit import verify
from epsiledger.ledger.charges import Order, Outdated, _charge_all
from epsiledger.ledger.database import Ledger
from epsiledger.mechanisms.costs import Price
from epsiledger.mechanisms.noise import Mechanism
from tests.ledger.conftest import Books


def test_an_outdated_order_in_a_batch_leaves_no_balance_behind(tmp_path):
    with closing(Books(tmp_path)) as books:
        versions = (
            books.apply(grants=[{"user": "ana", "dataset": "clinic", "epsilon": 1}]),
            books.apply(),
        )
        price = Price(Mechanism.LAPLACE, 0.1, 0.0)
        orders = [Order(each, "ana", "clinic", "SELECT", "plan", price) for each in versions]
        assert isinstance(_charge_all(books.ledger, orders)[0], Outdated)
        books.charge(0.1)
        assert verify(books.ledger).faults == []


def test_a_gateway_that_stalls_with_the_head_does_not_stop_the_others(postgres, monkeypatch):
    monkeypatch.setattr(engines, "_WAIT_SECONDS", 5)
    monkeypatch.setattr(database, "_STALL_SECONDS", 1)
    url = postgres.new_database()
    with closing(Ledger.at_url(url)) as stalled, closing(Ledger.at_url(url)) as other:
        with pytest.raises(LedgerUnavailable), stalled.appending() as (_, head):
            with other.appending() as (_, taken):
                taken.event_sequence = 1
            head.event_sequence = 2
        with stalled.appending() as (_, head):
            assert head.event_sequence == 1
        with stalled.reading() as session:  # an export may wait for its reader
            session.connection().exec_driver_sql("SELECT 1")
            time.sleep(1.2)
