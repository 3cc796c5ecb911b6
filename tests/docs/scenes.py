"""What a reader has at hand on each page, and what its prose has them do between commands."""

import gzip
import shutil
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec

import pytest
import xlsxwriter
import yaml

from epsiledger.cli.sample.clinic import write_clinic
from epsiledger.gateway.governance.paths import load_policy
from epsiledger.ledger.database import Ledger
from epsiledger.ledger.tokens import issue_token
from epsiledger.workflows.parties.files import make_key
from tests.docs.pages import ROOT
from tests.support.gateways import Site
from tests.wire.clients import require
from tests.workflows.enclaves.samples import ALLOWED

SERVE = "epsiledger serve policy.yaml"


@dataclass(frozen=True)
class Scene:
    prepare: Callable = lambda folder, page, request: None
    first: tuple[str, ...] = ()  # commands that an earlier page has run
    before: dict[str, str] = field(default_factory=dict)  # by a part of the command that follows
    placeholders: dict[str, str] = field(
        default_factory=dict
    )  # `printed TEXT` gives earlier output
    shows: tuple[str, ...] = ()  # patterns that the output must have
    typed: str = ""  # in answer to each command's question

    def filled_in(self, block):
        for placeholder, value in self.placeholders.items():
            block = block.replace(placeholder, value)
        return block


def visits(folder, page, request):
    rows = (f"{n // 2},{['north', 'south'][n % 2]}\n" for n in range(4000))
    (folder / "visits.csv").write_text("patient_id,region\n" + "".join(rows))


def orders(folder, page, request):
    rows = (f"{n // 2},{['DK', 'FI'][n % 2]},{n % 90}.5,2025-03-01\n" for n in range(4000))
    (folder / "orders.csv").write_text("customer_id,country,amount,ordered_on\n" + "".join(rows))
    _columns_to_paste(folder, page)


def adults(folder, page, request):
    rows = (
        f"{20 + n % 50}, {['Private', '?'][n % 7 == 0]}, {'1, ' * 12}{['<=50K', '>50K'][n % 2]}\n"
        for n in range(2000)
    )
    (folder / "adult.data.gz").write_bytes(gzip.compress("".join(rows).encode()))
    _columns_to_paste(folder, page)


def _columns_to_paste(folder, page):
    (columns,) = page.blocks("yaml")
    (folder / "columns.yaml").write_text(columns)


PASTE_COLUMNS = (
    "sed -i -e '/^          /d' -e '/^        columns:/{r columns.yaml' -e 'd}' policy.yaml"
)


def clinic(folder, page, request):
    """With a second compliance user, one charge, and a file that holds each user's token."""
    path = write_clinic(folder, visits=5000)
    policy = yaml.safe_load(path.read_text())
    policy["users"]["dana"] = {"roles": ["compliance"]}
    path.write_text(yaml.safe_dump(policy))
    site = Site(load_policy(path), folder / ".epsiledger")
    site.ask("SELECT COUNT(*) FROM patients")
    site.close()
    ledger = Ledger.in_folder(folder / ".epsiledger")
    for user in policy["users"]:
        (folder / f"{user}.token").write_text(issue_token(ledger, user))
    ledger.close()


def as_user(user):
    return f"export EPSILEDGER_TOKEN=$(cat ~/{user}.token)"


def clinic_and(*programs):
    def prepare(folder, page, request):
        require(*programs)
        clinic(folder, page, request)
        shutil.copytree(ROOT / "dashboards", folder / "dashboards")

    return prepare


def stays(folder, page, request):
    if not find_spec("torch"):
        pytest.skip("the extra `learn` is not installed")
    rows = """\
        patient,age,ward,nights
        1,80,cardiac,12
        2,25,general,1
    """
    (folder / "new_stays.csv").write_text(textwrap.dedent(rows))


def evidence(folder, page, request):
    samples = request.getfixturevalue("shared") / "data" / "attestation"
    for name, sample in {
        "document.cose": "nitro_prod.cose",
        "report.bin": "snp_prod.bin",
        "vcek.der": "snp_prod_vcek.der",
        "ask_ark.pem": "amd_milan_ask_ark.pem",
    }.items():
        shutil.copy(samples / sample, folder / name)
    parties = {"vault": {"owners": ["olga"], "enclave": ALLOWED["snp"]}}
    policy = {"populations": {}, "datasets": {}, "users": {"olga": {}}, "parties": parties}
    (folder / "policy.yaml").write_text(yaml.safe_dump(policy))


def first_owner(folder, page, request):
    visits(folder, page, request)
    (folder / "policy.yaml").write_text(*page.blocks("yaml"))
    datasets = {"south_visits": {"tables": {"visits": {"person": "patient_id"}}}}
    entry = {"party": "south", "key": "ab" * 32, "owners": ["otto"], "datasets": datasets}
    (folder / "south.yaml").write_text(yaml.safe_dump(entry))


def party_and_ids(folder, page, request):
    dataset = {"population": "people", "source": "party://north", "tables": {"t": {"person": "id"}}}
    policy = {
        "populations": {"people": {"budget": {"epsilon": 3, "delta": 1e-6}}},
        "datasets": {"north_rows": dataset},
        "parties": {"north": {"owners": ["cora"], "key": make_key(folder / "north")}},
        "users": {"cora": {"roles": ["compliance"]}},
    }
    (folder / "policy.yaml").write_text(yaml.safe_dump(policy))
    with xlsxwriter.Workbook(folder / "ids.xlsx") as workbook:
        workbook.add_worksheet().write_column(0, 0, ["id", 7, 8, 9])


HERE = {"https://gateway.example": "http://127.0.0.1:8470"}

SCENES = {
    "parties": Scene(
        first_owner,
        placeholders=HERE,
        before={
            "token olga": "until grep -qs connected $STEPS/*.err; do kill -0 $!; sleep 0.1; done",
        },
        shows=("Pinned south", "The party north is connected"),
    ),
    "erasure": Scene(
        party_and_ids,
        first=(SERVE, "export EPSILEDGER_TOKEN=$(epsiledger token cora)"),
        placeholders=HERE,
        typed="y",
        shows=("Erase 3 ids", r"(?s)(Erasure \w+ is.*){3}"),
    ),
    "README": Scene(visits, shows=(r"north +\d",)),
    "getting-started": Scene(orders, before={SERVE: PASTE_COLUMNS}, shows=(r"SE +\d",)),
    "files": Scene(
        adults,
        before={
            "query": f"{PASTE_COLUMNS}\n{SERVE} &\nuntil_listening 8470\n"
            "export EPSILEDGER_TOKEN=$(epsiledger token analyst)"
        },
        shows=(r">50K +\d",),
    ),
    "audit": Scene(clinic, placeholders={"HEX": "$(printed keygen)"}),
    "governance": Scene(
        clinic,
        first=(SERVE, as_user("cora")),
        before={
            "policy diff": r"sed -i -E 's/epsilon: 2(\.0)?\b/epsilon: 2.5/' next.yaml",
            "policy approve": as_user("dana"),
            "policy request": as_user("ana"),
        },
        shows=("loosens +The cap of team growth",),
    ),
    "interface": Scene(
        clinic_and("curl"), first=(SERVE, as_user("ana")), shows=('"rows":', r"north +\d")
    ),
    "monitoring": Scene(clinic_and("openssl", "prometheus"), placeholders={"/path/to": "$HOME"}),
    "sign-in": Scene(
        clinic,
        placeholders={"3f9c2a7be01d4c55": "$(printed 'tokens list' | awk '/laptop/ {print $1}')"},
        shows=("of ana is revoked",),
    ),
    "wire": Scene(clinic_and("psql"), first=(f"{SERVE} --pg-port 5433",)),
    "federated-learning": Scene(stays),
    "trusted-execution": Scene(evidence),
}
