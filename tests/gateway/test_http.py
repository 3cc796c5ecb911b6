"""The HTTP door of a real `epsiledger serve`."""

from datetime import datetime

import pytest
import yaml

from tests.support.gateways import Served, clinic_policy

SQL = "SELECT region, COUNT(*) FROM visits GROUP BY 1"


@pytest.fixture(scope="module")
def served(clinic_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("http")
    (folder / "policy.yaml").write_text(yaml.safe_dump(clinic_policy(clinic_file)))
    served = Served(folder / "policy.yaml", ("--state", folder / "state"))
    yield served
    served.kill()


def problem(response):
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["detail"]
    return response.status_code, response.json()["code"]


def charges(served):
    return served.call("GET", "/v1/audit/entries?limit=1000", "cora").json()["entries"]


def test_an_answer_has_the_documented_shape(served):
    answer = served.query(SQL, fresh=True).json()
    assert answer["columns"] == [
        {"name": "region", "type": "text"},
        {"name": "count", "type": "integer"},
    ]
    assert len(answer["rows"]) == len(answer["intervals"]) == 9
    for (_, count), (key_interval, (low, high)) in zip(
        answer["rows"], answer["intervals"], strict=True
    ):
        assert key_interval is None and type(count) is int and 0 <= low <= count <= high
    assert answer["charge"] == {
        "id": charges(served)[-1]["id"],
        "epsilon": 0.1,
        "delta": 1e-10,
        "mechanism": "gaussian",
    }
    assert datetime.fromisoformat(answer["as_of"]).tzinfo and answer["budget"]["epsilon_limit"] == 2
    assert any("no person are left out" in note for note in answer["notes"])


def test_health_and_the_description_need_no_token(served):
    assert served.call("GET", "/healthz", None).status_code == 200
    assert served.call("GET", "/docs", None).status_code == 200
    paths = served.call("GET", "/openapi.json", None).json()["paths"]
    assert {"/v1/query", "/v1/estimate", "/v1/budget", "/v1/audit/entries"} <= paths.keys()


@pytest.mark.parametrize(
    "header", [{}, {"Authorization": "Bearer no"}, {"Authorization": "Basic YTpi"}]
)
def test_a_request_without_a_known_token_is_unauthenticated(served, header):
    response = served.call("POST", "/v1/query", None, headers=header, json={"sql": SQL})
    assert problem(response) == (401, "unauthenticated")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('{"sql": "SELECT * FROM visits"}', (422, "query_refused")),
        ('{"sql": "SELECT \\u0000"}', (422, "query_refused")),
        ('{"sql": "SELECT \'\\ud800\'"}', (422, "query_refused")),
        ('{"sql": "SELECT 1", "epsilon": 0}', (422, "query_refused")),
        ('{"sql": "SELECT 1", "epsilon": NaN}', (422, "query_refused")),
        ('{"sql": "SELECT 1", "epsilon": 1e999}', (422, "query_refused")),
        ('{"sql": "SELECT 1", "epsilon": true}', (422, "query_refused")),
        ('{"sql": "SELECT 1", "seed": 1}', (422, "query_refused")),
        ("SELECT 1", (422, "query_refused")),
        ("[" * 100_000, (422, "query_refused")),
        ('{"sql": "SELECT 1", "dataset": "other"}', (403, "forbidden")),
        ('{"sql": "SELECT count(*) FROM visits", "epsilon": 1e308}', (403, "budget_spent")),
        ('{"sql": "' + " " * 1_000_000 + '1"}', (413, "too_large")),
        ('{"sql": "' + " " * 9_000_000 + '1"}', (413, "too_large")),
    ],
    ids=lambda value: value[:50] if isinstance(value, str) else "",
)
def test_bad_input_is_named_and_not_charged(served, body, expected):
    before = len(charges(served))
    headers = {"Content-Type": "application/json"}
    assert problem(served.call("POST", "/v1/query", content=body, headers=headers)) == expected
    assert len(charges(served)) == before


def test_a_key_with_another_request_is_a_conflict(served):
    first = served.query(SQL, key="once", fresh=True)
    assert served.query(SQL, key="once", fresh=True).json() == first.json()
    assert problem(served.query(SQL, key="once")) == (409, "conflict")


def test_an_estimate_is_free_and_foretells_the_charge(served):
    request, before = {"sql": "SELECT count(*) FROM patients WHERE sex = 'F'"}, len(charges(served))
    estimate = served.call("POST", "/v1/estimate", json=request).json()
    assert len(charges(served)) == before and not estimate["free"]
    assert estimate["share_of_budget"] == pytest.approx(1 / 585, rel=0.01)
    assert estimate["noise"][0]["deviation_at_most"] == pytest.approx(54.2, abs=0.1)
    answer = served.query(**request).json()
    assert all(
        answer["charge"][name] == estimate[name] for name in ("epsilon", "delta", "mechanism")
    )
    assert served.call("POST", "/v1/estimate", json=request).json()["free"]


def test_the_budget_lists_each_account_that_covers_the_caller(served):
    accounts = served.call("GET", "/v1/budget", "ben").json()["accounts"]
    assert [
        (each["account"], each["epsilon_limit"], bool(each["renews_at"])) for each in accounts
    ] == [
        ("population patients", 3, False),
        ("team growth on clinic", 2, False),
        ("user ben on clinic per month", 0.5, True),
    ]


def test_roles_decide_who_queries_and_who_audits(served):
    served.query(SQL, "ana", fresh=True), served.query(SQL, "ben", fresh=True)
    assert problem(served.call("GET", "/v1/audit/entries", "ana")) == (403, "forbidden")
    assert problem(served.query(SQL, "cora")) == (403, "forbidden")
    history = served.call("GET", "/v1/history", "ben").json()["entries"]
    assert history == [entry for entry in charges(served) if entry["user"] == "ben"] != []


def test_entries_are_paged(served):
    for _ in range(3):
        served.query(SQL, fresh=True)
    pages = [served.call("GET", "/v1/audit/entries?limit=2", "cora").json()]
    while after := pages[-1]["next"]:
        pages.append(served.call("GET", f"/v1/audit/entries?limit=2&after={after}", "cora").json())
    assert len(pages) > 1 and [entry for page in pages for entry in page["entries"]] == charges(
        served
    )
