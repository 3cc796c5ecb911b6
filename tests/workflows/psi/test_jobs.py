import csv
import json

import pytest

from epsiledger.client.calls import RequestFailed
from tests.support.jobs import trial_of

ODD = ["=1+1", "007", "Zo\u00eb", 'a,"b']
AMOUNT = {"amount": {"type": "real", "bounds": [-5, 100]}}


def dataset(rows, **table):
    return {"rows": {"t": rows}, "tables": {"t": {"person": "id", "columns": AMOUNT} | table}}


def texts(ids):
    return " UNION ALL ".join(f"SELECT '{each}', 1000.0" for each in ids)


# The bank has 0 to 299, the shop 200 to 499 twice over, and the club 250 to 259.
DATASETS = {
    "accounts": dataset("SELECT range AS id, 1.0 AS amount FROM range(300)"),
    "orders": dataset(
        "SELECT ' ' || (200 + range % 300) AS id, 2.5 AS amount FROM range(600) UNION ALL "
        + texts([*ODD, "ann", " "]),
        max_rows=2,
    ),
    "members": dataset(
        "SELECT (250 + range)::text AS id, 1.0 AS amount FROM range(10) UNION ALL "
        + texts(["=1+1", "007", "Zoe\u0308", 'a,"b', "ANN", " "])
    ),
}
HASHES = "SELECT 18446744073709551615::UBIGINT - range::UBIGINT AS id FROM range(7)"
for each in DATASETS["accounts"], DATASETS["orders"]:
    each["rows"]["hashes"] = HASHES
    each["tables"]["hashes"] = {"person": "id", "columns": {}}
PARTIES = {"bank": "accounts", "shop": "orders", "club": "members", "dealer": None}
SUM = {"values_from": "shop", "column": "amount"}
WIDE = "SELECT CAST(amount AS INTEGER) * 100000000000 AS amount FROM t"
by_method = pytest.mark.parametrize("parties", ["bank shop", "shop dealer bank"])


def spec(kind, parties="bank shop", **settings):
    chosen = {name: PARTIES[name] for name in parties.split()}
    return {"kind": kind, "parties": chosen, "sql": "SELECT amount FROM t"} | settings


@pytest.fixture(scope="module")
def trial():
    roomy = {"people": {"budget": {"epsilon": 1000, "delta": 1e-5}}}
    document = {"parties": PARTIES, "try": {"datasets": DATASETS, "populations": roomy}}
    with trial_of(document) as running:
        yield running


def folder(trial, party):
    return trial.site.state_of(party) / "jobs" / trial.last_job


def members(trial, party):
    return json.loads((folder(trial, party) / "members.json").read_text())


@pytest.mark.parametrize("method", ["kkrt", "ecdh"])
def test_members_stay_with_the_parties_as_each_spells_them(trial, method):
    report = trial.run(spec("intersection", "bank shop club", exact=True, method=method))
    assert (report.result, list(report.files)) == (10, [])
    assert members(trial, "bank") == members(trial, "club") == list(map(str, range(250, 260)))
    assert members(trial, "shop") == [f" {each}" for each in range(250, 260)]


def test_the_csv_keeps_ids_as_text(trial):
    report = trial.run(spec("intersection", "shop club", exact=True, ignore_case=True))
    assert report.result == 15
    assert members(trial, "shop")[10:] == sorted([*ODD, "ann"])
    with (folder(trial, "shop") / "members.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert [cells[0], *cells[11:]] == ["id", "007", "'=1+1", "Zo\u00eb", 'a,"b', "ann"]
    assert "Zo" not in report.model_dump_json()


def test_the_terms_of_three_say_who_sees_a_partial_overlap(trial):
    job = trial.client().submit(spec("intersection", "bank shop club", exact=True))
    assert "bank also learns which of its people shop has" in job.terms.disclosures[-1]


@by_method
def test_exact_totals_are_disclosures(trial, parties):
    assert trial.run(spec("intersection-size", parties, exact=True)).result == 100
    assert trial.run(spec("intersection-sum", parties, exact=True, **SUM)).result == 500
    terms = trial.client().submit(spec("intersection-size", parties, exact=True)).terms
    assert "exactly" in terms.disclosures[0]


def test_an_exact_sum_keeps_its_decimals_and_says_what_it_leaves_out(trial):
    sql = "SELECT amount + 0.07 AS amount FROM t"
    report = trial.run(spec("intersection-sum", exact=True, sql=sql, **SUM))
    assert report.result == 514
    assert "`person` column" in report.notes[0] and "`max_rows`" in report.notes[-1]


def test_values_are_clamped_and_totals_clipped(trial):
    settings = {"exact": True, **SUM}
    assert trial.run(spec("intersection-sum", "shop club", **settings)).result == 50 + 400
    assert trial.run(spec("intersection-sum", "shop club", clip=4, **settings)).result == 40 + 16


@by_method
@pytest.mark.parametrize(
    ("kind", "settings", "truth"),
    [("intersection-size", {}, 100), ("intersection-sum", SUM | {"clip": 5}, 500)],
)
def test_noisy_totals_are_charged_and_disclose_nothing(trial, parties, kind, settings, truth):
    job = spec(kind, parties, epsilon=4, **settings)
    report, terms = trial.run(job), trial.client().submit(job).terms
    low, high = report.accuracy.interval
    assert abs(report.result - truth) < 1.6 * (high - low) < truth / 2
    assert report.charges and not terms.disclosures
    assert not list(folder(trial, "bank").glob("*"))


@pytest.mark.parametrize("total", ["amount", "SUM(amount) AS amount"])
def test_without_a_clip_the_noise_follows_the_peoples_totals_and_not_max_rows(trial, total):
    sql = f"SELECT {total} FROM t" + " GROUP BY id" * (total != "amount")
    settings = {"sql": sql, "values_from": "bank", "column": "amount"}
    report = trial.run(spec("intersection-sum", "bank shop dealer", epsilon=20, **settings))
    assert report.result == pytest.approx(100, abs=20)  # the ceiling's noise would be about 70,000
    assert "chosen with noise" in report.notes[1]


def test_ids_too_wide_for_an_integer_match(trial):
    assert trial.run(spec("intersection", exact=True, sql="SELECT id FROM hashes")).result == 7


def test_a_party_without_rows_is_no_failure(trial):
    sql = {"bank": "SELECT id FROM t", "shop": "SELECT amount FROM t WHERE amount = 7"}
    assert abs(trial.run(spec("intersection-sum", epsilon=4, sql=sql, clip=1, **SUM)).result) < 20


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (spec("intersection"), "needs `exact: true`"),
        (spec("intersection", "bank", exact=True), "at least two parties"),
        (spec("intersection", "bank shop dealer", exact=True), "must bring a dataset"),
        (spec("intersection", exact=True, sql={"bank": "SELECT 1"}), "one statement for each"),
        (spec("intersection", exact=True, sql="SELECT COUNT(*) FROM t"), "mixes people"),
        (spec("intersection-size", "bank shop club"), "two parties with datasets"),
        (spec("intersection-size", method="kkrt"), "needs a dealer"),
        (spec("intersection-size", "bank shop dealer", method="ecdh"), "needs no dealer"),
        (spec("intersection-size", delta=0), "positive delta"),
        (spec("intersection-size", epsilon=1e-6), "dummy ids"),
        (spec("intersection-sum", values_from="club", column="amount"), "must be one of"),
        (spec("intersection-sum", values_from="shop", column="x"), "no column `x`"),
        (spec("intersection-sum", exact=True, sql=WIDE, **SUM), "Set `clip`"),
    ],
)
def test_what_cannot_be_is_refused_with_the_way_out(trial, job, words):
    with pytest.raises(RequestFailed, match=words):
        trial.client().submit(job)
