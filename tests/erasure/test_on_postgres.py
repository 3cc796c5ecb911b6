"""With PostgreSQL as the source and as the ledger, which two gateways share."""

import secrets
from contextlib import ExitStack, closing
from functools import partial

import psycopg
import pytest
from sqlmodel import select

from epsiledger.errors import SetupError, SourceUnavailable
from epsiledger.gateway.erasures.filing import file_request
from epsiledger.gateway.erasures.kept_ids import KEY_VARIABLE
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.messages import QueryRequest
from epsiledger.gateway.release_path import answer_query
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.tables import StoredPiece
from epsiledger.policy.models import Policy
from epsiledger.workflows.erasure_views import MOST_PEOPLE, Filing
from tests.erasure.test_queries import TABLES
from tests.support.gateways import policy_for


def test_the_largest_request_holds_on_every_gateway(postgres, monkeypatch):
    with psycopg.connect(source := postgres.new_database()) as database:
        database.execute(
            "CREATE TABLE t AS SELECT *, x AS k FROM (VALUES (' 007', 1), ('ÉVA', 2), ('z', 4)) "
            "v(id, x); CREATE TABLE child AS SELECT k, x FROM t"
        )
    policy, url = Policy.model_validate(policy_for(source, TABLES)), postgres.new_database()

    def total(gateway, table):
        request = QueryRequest(sql=f"SELECT SUM(x) FROM {table}")
        return round(answer_query(gateway, gateway.caller("ana"), request).rows[0][0])

    with ExitStack() as stack:
        ledgers = [stack.enter_context(closing(Ledger.at_url(url))) for _ in range(2)]
        one, other = (stack.enter_context(closing(Gateway(each, policy))) for each in ledgers)
        assert total(other, "t") == 7
        people = (7, "éva", "a\"'},\\", "NULL", *(f"p{n}" for n in range(MOST_PEOPLE - 4)))
        file = partial(file_request, one, one.caller("cora"), Filing(people=people, at_once=True))
        monkeypatch.delenv(KEY_VARIABLE, raising=False)
        with pytest.raises(SourceUnavailable, match=KEY_VARIABLE):
            file()
        monkeypatch.setenv(KEY_VARIABLE, f"too-short {secrets.token_hex(16)}")
        with pytest.raises(SetupError, match=KEY_VARIABLE):
            file()
        monkeypatch.setenv(KEY_VARIABLE, old_key := secrets.token_hex(16))
        assert file().number == 1
        monkeypatch.setenv(KEY_VARIABLE, f"{secrets.token_hex(16)} {old_key}")
        assert not ledgers[0].fetch(select(StoredPiece.id))
        assert total(other, "t") == total(one, "child") == 4
