"""The policy's forms, approvals, and reading the ledger back."""

from datetime import timedelta

from epsiledger.ledger.events import Kind
from epsiledger.ledger.exports import verify_export
from epsiledger.ledger.tokens import issue_token
from epsiledger.policy.columns import Column
from epsiledger.policy.datasets import ForeignKey
from epsiledger.policy.enclaves import Firmware
from epsiledger.policy.models import Grant
from epsiledger.policy.parties import Party
from tests.audit.histories import note
from tests.console.visitors import HOSTILE, office_policy
from tests.support.big_ledger import fill_ledger

KEY = "3f9c" * 16
ALONE = {"approvals": {"second_approver": False}}  # so that every change applies at once


def preview(visitor, form, changed=None, button="Preview", **more):
    return visitor.press(visitor.open(f"policy/edit/{form}"), button, changed, **more)


def alone(open_office, clinic_file):
    office = open_office(office_policy(clinic_file) | ALONE)
    cora = office.visitor("cora")

    def change(*arguments, **more):
        page = cora.press(preview(cora, *arguments, **more), "Apply now", reason="As agreed.")
        assert "The change is in force" in page.text, page.text
        return office.policy

    return office, change


def test_access_is_changed_by_forms(open_office, clinic_file):
    _, change = alone(open_office, clinic_file)
    user = change("user", name=" dev ", team="risk", roles=["analyst", "auditor"]).users["dev"]
    assert (user.team, user.roles) == ("risk", ("analyst", "auditor"))
    granted = change("grant", holder="team risk", epsilon="0.25", per="week").grants[-1]
    assert granted == Grant(team="risk", dataset="clinic", epsilon=0.25, per="week")
    moved = change("grant?key=1", holder="user ana", epsilon="", per="").grants
    assert Grant(user="ana", dataset="clinic") in moved and len(moved) == 4
    assert change("user?key=ben", roles=[]).users["ben"].roles == ()
    assert change("user?key=ana", {"acts_for.teams": "risk\n"}).users["ana"].acts_for.teams == (
        "risk",
    )
    assert change("user?key=ana", {"acts_for.teams": ""}).users["ana"].acts_for is None
    assert granted not in change("user?key=dev", button="Remove").grants
    rules = change("rules", {"sign_in.token_days": "7", "approvals.second_approver": "on"})
    assert (rules.sign_in.token_days, rules.approvals.second_approver) == (7, True)


def test_data_is_described_by_forms(open_office, clinic_file):
    office, change = alone(open_office, clinic_file)
    columns = office.policy.datasets["clinic"].tables["visits"].columns
    changed = {"column.name": ["region", "", "age"], "column.high": ["", "", "90"]}
    visits = change("table?key=visits&within=clinic", changed).datasets["clinic"].tables["visits"]
    assert visits.columns == {
        "region": columns["region"],
        "age": Column(type="integer", bounds=(0, 90)),
    }

    link = {"column": "patient_id", "table": "patients", "key": "patient_id"}
    through = {f"person_through.{name}": each for name, each in link.items()}
    policy = change("table?key=visits&within=clinic", through, whose="person_through")
    visits = policy.datasets["clinic"].tables["visits"]
    assert (visits.person, visits.person_through) == (None, ForeignKey(**link))

    first = {"first.name": "patients", "first.person": "patient_id", "query.epsilon": "0.02"}
    first |= {"column.name": ["sex"], "column.values": ["F\r\nM\r\n"]}
    policy = change("dataset", first, name="roll", source=str(clinic_file), discloses="on")
    assert policy.datasets["roll"].tables["patients"].columns["sex"].values == ("F", "M")
    assert (policy.datasets["roll"].query.epsilon, policy.exact_disclosures) == (0.02, ("roll",))
    assert (
        change("table?within=roll", name="regions", whose="public")
        .datasets["roll"]
        .tables["regions"]
        .public
    )
    assert change("dataset?key=roll", button="Remove").exact_disclosures == ()
    policy = change("population", {"budget.epsilon": "1", "budget.delta": "1e-7"}, name="staff")
    assert policy.populations["staff"].budget.delta == 1e-7


def test_a_party_is_enrolled_by_forms(open_office, clinic_file):
    office, change = alone(open_office, clinic_file)
    policy = change("party", {"agent.key": f" {KEY} "}, name="north", owners="olga\r\nben")
    assert policy.parties == {"north": Party(owners=("olga", "ben"), key=KEY)}
    assert (policy.users["olga"].roles, policy.users["ben"].roles) == ((), ("analyst",))

    table = {"first.name": "stays", "first.person": "id"}
    assert change("dataset", table, name="stays", source="party://north").datasets["stays"].party
    population = change("population?key=patients", disjoint=["clinic", "stays"]).populations
    assert population["patients"].disjoint == ("clinic", "stays")
    refused = preview(office.visitor("cora"), "party?key=north", button="Remove")
    assert "still holds datasets" in refused.text
    change("dataset?key=stays", button="Remove")
    assert change("party?key=north", button="Remove").parties == {}


def test_an_enclave_keeps_only_the_settings_of_its_platform(open_office, clinic_file):
    office, change = alone(open_office, clinic_file)
    levels = {"boot_loader": 3, "tee": 0, "snp": 8, "microcode": 115}
    typed = {f"enclave.min_firmware.{part}": n for part, n in (levels | {"fmc": 1}).items()}
    typed |= {"enclave.platform": "snp-milan", "enclave.measurements": "AB" * 48}
    shown = preview(office.visitor("cora"), "party", typed, name="vault", owners="olga").text
    assert "olga, with no role" in shown
    assert "olga and no key. It may be sent other parties' rows, as an enclave: platform" in shown
    enclave = change("party", typed, name="vault", owners="ben").parties["vault"].enclave
    assert (enclave.measurements, enclave.min_firmware) == (("ab" * 48,), Firmware(**levels))
    enclave = change("party?key=vault", {"enclave.platform": "nitro"}).parties["vault"].enclave
    assert (enclave.measurements, enclave.min_firmware) == (("ab" * 48,), None)
    assert change("party?key=vault", {"enclave.platform": ""}).parties["vault"].enclave is None


def test_a_fault_names_its_field_and_keeps_what_was_typed(office):
    cora = office.visitor("cora")
    for form, changed, said in (
        ("population?key=patients", {"budget.epsilon": "lots"}, "Budget, as epsilon: it must be"),
        ("user", {"name": "ana"}, "There is already a user ana"),
        (
            "table?key=visits&within=clinic",
            {"column.name": ["age"], "column.low": ["1"]},
            "only one bound",
        ),
        ("party", {"name": "north"}, "has no owner"),
        ("party", {"name": "St Olav", "owners": "ben"}, "Name: write it as its hint says"),
        ("party", {"name": "n", "owners": "ben", "agent.key": "3f9c"}, "agent's key: write it as"),
        ("yaml", {"yaml": "populations: ["}, "line 1"),
    ):
        page = preview(cora, form, changed)
        assert said in page.text
        for name, typed in changed.items():
            assert page.form("Preview")[1][name][0] == (
                typed if isinstance(typed, str) else typed[0]
            )


def test_two_people_editing_at_once_lose_nothing(office):
    cora, gus = office.visitor("cora"), office.visitor("gus")
    lower, clash = (preview(cora, f"grant?key={key}", epsilon="0.4") for key in (2, 0))
    gus.press(preview(gus, "grant?key=0", epsilon="1.5"), "Apply now", reason="Less.")
    gus.press(preview(gus, "user?key=ben", button="Remove"), "Apply now", reason="He has left.")
    cora.press(lower, "Apply now", reason="Less.")
    assert [grant.epsilon for grant in office.policy.grants] == [1.5, 0.4]
    assert cora.press(clash, "Apply now", reason="Less.").status == 409


def test_a_password_is_never_shown_and_survives_an_edit(open_office, clinic_url):
    source = f"{clinic_url}{'&' if '?' in clinic_url else '?'}password=hunter2"
    office = open_office(office_policy(source) | ALONE)
    cora = office.visitor("cora")
    shown = preview(cora, "dataset?key=clinic", refresh="never")
    pages = [shown, *map(cora.open, ("policy/datasets", "policy/yaml", "policy/versions/1"))]
    pages.append(cora.press(shown, "Apply now", reason="Rarely changes."))
    assert not any("hunter2" in page.response.text for page in pages)
    clinic = office.policy.datasets["clinic"]
    assert (clinic.source, clinic.refresh) == (source, "never")


def test_an_approver_decides_on_what_they_saw(office):
    cora, gus = office.visitor("cora"), office.visitor("gus")
    changed = {"budget.epsilon": "4", "budget.delta": "5e-7"}
    own = cora.press(preview(cora, "population?key=patients", changed), "Send for", reason="More.")
    assert "What tightens is in force" in own.text
    assert cora.press(own, "Withdraw", verdict="approve").status == 403
    seen = gus.open(own.path)
    cora.press(preview(cora, "grant?key=1", epsilon="0.4"), "Apply now", reason="Less.")
    again = gus.press(seen, "Approve")
    assert again.status == 409 and office.policy.populations["patients"].budget.epsilon == 3
    gus.press(again, "Approve")
    assert office.policy.populations["patients"].budget.epsilon == 4


def test_the_overview_begins_with_the_limits_that_need_attention(office):
    cora = office.visitor("cora")
    assert "attention" not in cora.open("overview").text
    office.ask("SELECT COUNT(*) FROM visits", "ben", epsilon=0.6)
    first = cora.open("overview").text.partition("Budget used")[0]
    assert "2 limits need attention User ben on clinic per month runs out today. Team" in first


def test_the_overview_does_not_hide_an_exact_disclosure(office):
    ida = office.visitor("ida")
    assert "exact disclosure" not in ida.open("overview").text
    note(office, Kind.DISCLOSURE, population="patients")
    overview = ida.open("overview")
    assert "1 exact disclosure" in overview.text and "may know for certain" in overview.text
    assert "So." in ida.open(next(link for link in overview.links if "disclosure" in link)).text


def test_the_pages_agree_with_the_api(office):
    fill_ledger(office.ledger, 300, days=20)
    office.clock.now += timedelta(seconds=1)
    ida, bearer = (
        office.visitor("ida"),
        {"Authorization": f"Bearer {issue_token(office.ledger, 'ida')}"},
    )
    report = ida.http.get("/v1/audit/report", headers=bearer).json()
    overview = ida.open("overview").text
    today, at_limit = (
        overview.split(words)[1].split()[0] for words in ("Today, at most", "limit, at most")
    )
    assert f"at most {today} of the time, and at the limit, {at_limit}." in str(report["findings"])
    account = ida.http.get("/v1/audit/accounts", headers=bearer).json()["accounts"][0]
    year, _, day = account["runs_out_on"].split("-")
    assert overview.split("Runs out ")[1].split()[0:3:2] == [day.lstrip("0"), year]

    own = [entry for entry in office.entries() if entry.user == HOSTILE]
    assert f"{len(own)} charges by 1 user" in ida.open("spending", user=HOSTILE).text
    assert ida.open("reports", format="json", user=HOSTILE).response.json()["summary"][
        "charges"
    ] == len(own)
    assert "never had a user" in ida.open("reports", format="pdf", user="nobody").text

    found, page = [], "entries?text=GROUP+by"
    while page:
        links = ida.open(page).links
        found += [
            int(link.rpartition("/")[2]) for link in links if link.startswith("/console/entries/")
        ]
        page = next((link for link in links if "before=" in link), None)
    assert found == [
        entry.sequence for entry in office.entries()[::-1] if "GROUP BY" in entry.query
    ]


def test_part_of_a_request_is_granted(office):
    ben, cora, gus = (office.visitor(user) for user in ("ben", "cora", "gus"))
    account = "clinic\tuser ben on clinic per month"
    ben.press(ben.open("budget"), "Send", account=account, epsilon="1.5", reason="A study.")
    assert cora.press(cora.open("approvals/1"), "Approve", epsilon="lots").status == 422
    cora.press(cora.open("approvals/1"), "Approve", epsilon="0.75", note="Enough for now.")
    assert "From ε 1.5 to ε 0.75" in gus.press(gus.open("approvals/1"), "Approve").text
    shown = ben.open("budget").text
    for said in ("Lowered to ε 0.75", "cora: Enough for now.", "0 of 0.75"):
        assert said in shown


def test_an_auditor_downloads_an_export_that_verifies(office):
    ana, ida = office.visitor("ana"), office.visitor("ida")
    ana.run("SELECT COUNT(*) FROM visits")
    [link] = [each for each in ida.open("reports").links if each.endswith("export")]
    verdict = verify_export(ida.http.get(link).content.splitlines(True))
    assert (verdict.faults, verdict.cut.entries) == ([], 1)
    assert ana.open(link).status == 403


def test_the_console_and_the_report_show_the_same_share(office):
    ana, ida = office.visitor("ana"), office.visitor("ida")
    for epsilon in ("0.1", "0.9", "1.1"):
        ana.run("SELECT COUNT(*) FROM visits", epsilon=epsilon, fresh="true")
        [guarantee] = ida.http.get("/console/reports?format=json").json()["guarantees"]
        share = guarantee["spending"].split()[0]
        assert guarantee["share"] and f"Budget used {share}" in ida.open("overview").text
        assert f"Population patients {share}" in ana.open("budget").text


def test_a_limit_lowered_past_the_spending_is_not_shown_as_a_promise(open_office, clinic_file):
    office, change = alone(open_office, clinic_file)
    ana, ida = office.visitor("ana"), office.visitor("ida")
    ana.run("SELECT COUNT(*) FROM visits", epsilon="1")
    for limit, is_past in (("2", False), ("0.2", True)):
        change("population?key=patients", {"budget.epsilon": limit})
        for page in (ida.open("overview"), ana.open("budget")):
            assert ("only the earlier, higher limit holds" in page.text) is is_past
