"""A gateway in this process, with its HTTP door and a clock that the test moves."""

import copy
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient
from sqlmodel import col, select

from epsiledger.gateway.datasets import OpenDataset
from epsiledger.gateway.gateway import Gateway
from epsiledger.gateway.http import create_app
from epsiledger.ledger.audit import list_entries
from epsiledger.ledger.tables import Event
from epsiledger.ledger.tokens import issue_token
from epsiledger.policy.models import Policy
from tests.support.gateways import clinic_policy
from tests.support.policies import apply_policy

COUNT = "SELECT count(*) FROM visits"

on_both_ledgers = pytest.mark.parametrize("open_office", ["sqlite", "postgres"], indirect=True)


def office_policy(source, **sign_in):
    return clinic_policy(source, unlimited=True) | {
        "users": {
            "ana": {"team": "growth"},
            "ben": {"team": "finance"},
            "cora": {"roles": ["analyst", "compliance"], "team": "growth"},
            "dev": {"team": "growth"},
            "otto": {"roles": ["auditor"]},
            "una": {},
            "bi": {"acts_for": {"users": ["una", "otto"], "teams": ["growth"]}},
        },
        "grants": [
            {"team": "growth", "dataset": "clinic"},
            {"team": "finance", "dataset": "clinic", "epsilon": 1e20},
        ],
        "sign_in": sign_in,
    }


class Office:
    def __init__(self, ledger, policy):
        self.ledger, self.policy = ledger, policy
        self.gateway = Gateway(ledger, Policy.model_validate(policy))
        self.client = TestClient(create_app(self.gateway))

    def wait(self, **time):
        self.ledger.clock.now += timedelta(**time)

    def token(self, user, **terms):
        return issue_token(self.ledger, user, **terms)

    def call(self, token, method="GET", path="/v1/me", acting_for=None, **options):
        headers = {"Authorization": f"Bearer {token}"}
        headers |= {} if acting_for is None else {"Epsiledger-User": acting_for}
        return self.client.request(method, path, headers=headers, **options)

    def refusal(self, token, *request, status=401, **options):
        response = self.call(token, *request, **options)
        assert response.status_code == status, response.text
        return response.json()["detail"]

    def query(self, token, acting_for=None, **options):
        return self.call(token, "POST", "/v1/query", acting_for, json={"sql": COUNT, **options})

    def change(self, edit):
        """Store an edited copy of the first policy, as another gateway would."""
        apply_edited(self.ledger, self.policy, edit)

    def entries(self):
        return list_entries(self.ledger, 0, 10**6)

    def events(self, kind):
        with self.ledger.reading() as session:
            query = select(Event).where(Event.kind == kind).order_by(col(Event.sequence))
            return session.exec(query).all()

    def close(self):
        self.gateway.close()
        self.ledger.close()


def apply_edited(ledger, document, edit):
    edited = copy.deepcopy(document)
    edit(edited)
    policy = Policy.model_validate(edited)
    dataset = OpenDataset("clinic", policy, ledger.now())
    apply_policy(ledger, policy, {"clinic": dataset.places})
    dataset.close()
