"""CSV and Parquet files, as people save them."""

import gzip

import duckdb
import pytest
import yaml
from xopen import xopen

from epsiledger.cli.drafting import draft_policy
from epsiledger.errors import SetupError, SourceUnavailable
from epsiledger.policy.models import Policy
from tests.support.gateways import policy_for
from tests.support.policies import apply_policy

CLEAN = "id,paid,day,kind\n1,1200.5,2024-01-31,a\n2,3.25,2024-02-01,b\n2,,2024-02-01,a\n"
COLUMNS = {
    "paid": {"type": "real", "bounds": [0, 2000]},
    "day": {"type": "date", "bounds": ["2024-01-31", "2024-02-01"]},
    "kind": {"type": "text", "values": ["a", "b"]},
}
SQL = """SELECT day, count(*), round(sum(paid)::numeric, 2), count(*) FILTER (WHERE kind = 'a')
         FROM t GROUP BY 1 LIMIT 2"""
EXPECTED = [["2024-01-31", 1, 1200.5, 1], ["2024-02-01", 2, 3.25, 1]]


@pytest.fixture
def site_of(tmp_path, open_site):
    def site_of(content, name="t.csv", columns=COLUMNS, **table):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        tables = {"t": {"person": "id", "columns": columns} | table}
        return open_site(policy_for(tmp_path / name, tables))

    return site_of


UNTIDY = {
    "clean": CLEAN,
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1).replace("b\n", "b\r"),
    "padding": CLEAN.replace(",", " , ").replace("a\n", "a\xa0\t\n"),
    "header case": CLEAN.replace("id,paid,day,kind", "ID,Paid ,DAY,Kind"),
    "titles": "sep=,\nPayments, in 2024\n\nWho,What,When,Which\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n2,3", "\n\n,,,\n \t\n,\n2,3") + "\n",
    "two files joined": CLEAN.replace("\n2,3", "\n\ufeffid,paid,day,kind\n2,3"),
    "total": CLEAN + 'Grand Total,"1,203.75",,\n',
    "NA": CLEAN.replace(",,2024", ",NA,2024"),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "European": "id;paid;day;kind\n1;1.200,5;31.01.2024;a\n2;3,25;01.02.2024;b\n2;;1.2.2024;a\n",
    "named months": CLEAN.replace("2024-01-31", "1/31/2024").replace("2024-02-01", "1 Feb 2024"),
}


@pytest.mark.parametrize("name", UNTIDY)
def test_an_untidy_file_gives_the_same_answer(site_of, name):
    assert site_of(UNTIDY[name]).rows(SQL, mechanism="laplace") == EXPECTED


def test_compressed_files_parquet_and_folders(site_of, tmp_path):
    assert (
        site_of(gzip.compress(CLEAN.encode()), "t.csv.gz").rows(SQL, mechanism="laplace")
        == EXPECTED
    )
    (tmp_path / "it's [a] folder").mkdir()
    duckdb.read_csv(tmp_path / "t.csv.gz").write_parquet(
        str(tmp_path / "it's [a] folder/t.parquet")
    )
    assert site_of(None, "it's [a] folder").rows(SQL, mechanism="laplace") == EXPECTED


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.replace("3.25", "lots"), "t.csv, line 3, column `paid`: the value 'lots' is not"),
        ("Title\n\n" + CLEAN + '\n \n3,1,,"x\ny"\n,,,\n4,?!,,a\n', "line 12, column `paid`"),
        (CLEAN + "3,1,01/02/2024,a\n", "two ways.*`spelling: day-first` or `spelling: month"),
        ("id;paid;day;kind\n1;1.200;2024-01-31;a\n", "'1.200' can be read in two ways"),
        ("id\tpaid\tday\tkind\n1\t1.200\t\t\n2\t3,25\t\t\n", "line 3.*`spelling: decimal-comma`"),
        (CLEAN.replace(",b", ",#REF!"), "line 3, column `kind`: the value '#REF!'"),
        (CLEAN + "1.23457E+15,1,,a\n", "line 5.*an id that a spreadsheet has rounded"),
        (CLEAN.replace("\n2,3.25,2024-02-01,b", "\n\n2,3.25"), "line 4: it has fewer than"),
        (CLEAN.replace("3.25", "3,25"), "line 3: it has more than the table's 4 cells"),
        (CLEAN.replace(",b", ',"b'), "line 3: a quote is not closed"),
        ("3,1,2024-01-31,a\n" + CLEAN, "line 1: a record is above the header"),
        (CLEAN.partition("\n")[2], "has no header row"),
        ("ann,a\nbob,b\ncy,a\n", "has no header row"),
        (CLEAN.replace("kind", "Paid"), "the same name"),
        (CLEAN.replace("kind", "sort"), "Table `t` has no column `kind`"),
        (CLEAN.replace(",b", ",å").encode("latin-1"), "line 3: it is not UTF-8"),
        (CLEAN.replace("kind", "kïnd").encode("latin-1"), "line 1: it is not UTF-8"),
        ("", "is empty"),
    ],
)
def test_what_cannot_be_read_for_sure_stops_the_start(site_of, content, words):
    with pytest.raises(SetupError, match=words):
        site_of(content)


def test_a_fraction_is_not_rounded_into_an_integer_column(site_of):
    columns = {"n": {"type": "integer", "bounds": [0, 1e6]}}
    assert site_of("id,n\n1,17000.0\n2,1e+05\n", columns=columns).rows("SELECT sum(n) FROM t") == [
        [117000]
    ]
    with pytest.raises(SetupError, match=r"'1\.5' is not a valid integer"):
        site_of("id,n\n1,1.5\n", columns=columns)


@pytest.mark.parametrize("ids", [["007", "7", "07"], ["1" * 20, "1" * 19 + "2", "1" * 19 + "3"]])
def test_ids_that_only_look_like_numbers_stay_apart(site_of, ids):
    site = site_of("id,x\n" + "".join(f"{each},1\n" for each in ids), columns={})
    assert site.rows("SELECT count(DISTINCT id) FROM t") == [[3]]


def test_a_replaced_file_is_read_again_but_does_not_end_reuse(site_of, tmp_path):
    site, sql = site_of(CLEAN), "SELECT count(*) FROM t"
    assert site.rows(sql) == [[3]]
    (tmp_path / "t.csv").write_text(CLEAN + "3,1,2024-02-01,a\n")
    assert (site.rows(sql), site.rows(sql, fresh=True)) == ([[3]], [[4]])
    (tmp_path / "t.csv").unlink()
    with pytest.raises(SourceUnavailable):
        site.ask(sql, fresh=True)
    assert len(site.entries()) == 2


def test_a_damaged_archive_is_not_read_in_part(site_of, tmp_path):
    with xopen(tmp_path / "t.csv.zst", "w") as file:
        file.write(CLEAN)
    assert site_of(None, "t.csv.zst").rows("SELECT count(*) FROM t") == [[3]]
    for name, whole in [
        ("t.csv.zst", (tmp_path / "t.csv.zst").read_bytes()),
        ("t.csv.gz", gzip.compress(CLEAN.encode())),
    ]:
        for damaged in (whole[:-9], whole[:12] + b"\xff" * 30):
            with pytest.raises(SetupError, match="cannot be read"):
                site_of(damaged, name)


def test_the_policy_settles_what_is_unclear(site_of):
    columns = COLUMNS | {
        "paid": COLUMNS["paid"] | {"spelling": "decimal-comma", "missing": ["-"]},
        "day": COLUMNS["day"] | {"spelling": "month-first"},
    }
    rows = "id|paid|day|kind\n1|1.200,5|1/31/2024|a\n2|3,250|2/1/2024|b\n2|-|02.01.2024|a\n"
    assert site_of(rows, columns=columns).rows(SQL, mechanism="laplace") == EXPECTED


def test_one_decimal_comma_puts_the_other_columns_in_doubt(site_of):
    columns = {"paid": {"type": "real", "spelling": "decimal-comma"}, "km": {"type": "real"}}
    with pytest.raises(SetupError, match=r"`km`: the value '1\.500' can be read in two ways"):
        site_of("id\tpaid\tkm\n1\t3,25\t1.500\n", columns=columns)


def test_settings_for_text_files_are_not_ignored_elsewhere(site_of, tmp_path):
    duckdb.sql("SELECT 1 AS id, -999 AS n").write_parquet(str(tmp_path / "t.parquet"))
    with pytest.raises(SetupError, match="only for CSV and xlsx"):
        site_of(None, "t.parquet", {"n": {"type": "integer", "missing": ["-999"]}})


def test_accents_match_however_they_are_stored(site_of):
    columns = {"caf\u00e9": {"type": "text", "values": ["the\u0301"]}}
    site = site_of("id,Cafe\u0301\n1,th\u00e9\n2,the\u0301\n", columns=columns)
    assert site.rows('SELECT "caf\u00e9", count(*) FROM t GROUP BY 1 LIMIT 1') == [["th\u00e9", 2]]


@pytest.mark.parametrize("kind", ["integer", "real"])
def test_values_without_a_size_are_reported_and_stop_nothing(site_of, caplog, kind):
    columns = {"n": {"type": kind, "bounds": [0, 10]}}
    site = site_of("id,n\n1,500\n2,NaN\n3,-Infinity\n4,1e400\n5,3\n", columns=columns)
    assert site.rows("SELECT count(*), count(n), round(sum(n)) FROM t") == [[5, 2, 13]]
    assert "t.csv, line 3, column `n`: NaN" in caplog.text


def test_what_may_not_be_meant_is_reported(site_of, caplog):
    site = site_of(CLEAN.replace(",b", ",B.") + "Total,1203.75,,\nFrom the till,,,\n")
    assert site.rows("SELECT count(*) FROM t") == [[4]]
    for words in ("line 3, column `kind`: a value differs", "5: it is a total", "6: if this is a"):
        assert words in caplog.text


def test_a_total_that_the_policy_lists_is_a_record(site_of):
    columns = {"fuel": {"type": "text", "values": ["Shell", "Total"]}}
    site = site_of("fuel,id\nShell,1\nTotal,2\n", columns=columns)
    assert site.rows("SELECT count(*) FROM t") == [[2]]


@pytest.mark.parametrize(
    ("row", "count"),
    [
        (b"3,secret,2024-02-01,a", 4),
        (b"3,1,01/02/2024,a", 4),
        (b"secret,1,2024-02-01,a", 3),
        (b"3,secret", 3),
        (b"3,1,2024-02-01,secret,x", 3),
        (b"3,1,2024-02-01,secret\xe9", 3),
    ],
)
def test_one_row_cannot_fail_a_reload_and_only_the_log_hears_of_it(
    site_of, tmp_path, caplog, row, count
):
    site, sql = (
        site_of(CLEAN, columns=COLUMNS | {"id": {"type": "integer"}}),
        "SELECT count(*) FROM t",
    )
    (tmp_path / "t.csv").write_bytes(CLEAN.encode().replace(b"\n", b"\n" + row + b"\n", 1))
    after = site.ask(sql)
    assert after.rows == [[count]] and "t.csv" not in " ".join(after.notes)
    assert "t.csv, line 2" in caplog.text and "secret" not in caplog.text


def test_one_row_cannot_fail_the_opening_that_follows_a_change_of_policy(site_of, tmp_path):
    site = site_of(CLEAN)
    (tmp_path / "t.csv").write_text(CLEAN + "3,secret,2024-02-01,a\n")
    tighter = policy_for(
        tmp_path / "t.csv", {"t": {"person": "id", "columns": COLUMNS, "max_rows": 9}}
    )
    apply_policy(site.ledger, Policy.model_validate(tighter), {"data": {str(tmp_path / "t.csv")}})
    assert site.rows("SELECT count(*), count(paid) FROM t") == [[4, 2]]


def test_a_row_that_looks_like_a_header_is_only_a_row(site_of):
    site = site_of("id,note\n1,a;id;b;c\n2,x\nNaN,y\n", columns={})
    assert site.rows("SELECT count(*) FROM t") == [[2]]


def drafted(path, person):
    draft = draft_policy(str(path), None, person)
    (dataset,) = yaml.safe_load(draft)["datasets"].values()
    return draft, dataset["tables"]["t"]["columns"]


def test_a_draft_has_each_type_and_spelling_and_no_value(tmp_path):
    (tmp_path / "t.csv").write_text(
        "Sales;;;;;;;;\nid;paid;day;unclear;zip;member;n;size;\n"
        "1;1.277;01/31/1977;01/02/1977;07777;Yes;1.277.777;NaN;\n"
        "2;77,25;02/01/1977;02/01/1977;17777;no;2.777;77.5;\nTotal;;;;;;77;;\n"
    )
    draft, columns = drafted(tmp_path / "t.csv", "ID")
    assert columns == {
        "id": {"type": "integer"},
        "paid": {"type": "real", "spelling": "decimal-comma"},
        "day": {"type": "date", "spelling": "month-first"},
        "unclear": {"type": "date"},
        "zip": {"type": "text"},
        "member": {"type": "boolean"},
        "n": {"type": "integer", "spelling": "decimal-comma"},
        "size": {"type": "real"},
    }
    assert "it needs a `spelling`: day-first or month-first" in draft
    assert "77" not in draft.replace(str(tmp_path), "")


def test_a_file_without_a_header_is_read_by_position(site_of, tmp_path):
    (tmp_path / "t.txt").write_text("|junk\nann, 5, ?\nbob, 6, a\nbob, , a\n")
    draft, columns = drafted(tmp_path / "t.txt", "column1")
    assert "ann" not in draft.replace("cannot", "") and len(columns) == 3
    named = {"id": columns["column1"], "kind": columns["column3"] | {"missing": ["?"]}}
    site = site_of(None, "t.txt", named)
    assert site.rows("SELECT count(*), count(DISTINCT id), count(kind) FROM t") == [[3, 2, 2]]
    with pytest.raises(SetupError, match="a `position` of its own, from 1 to 3"):
        site_of(None, "t.txt", named | {"n": {"type": "integer", "position": 1}})


@pytest.mark.parametrize("other", ["3", "x9", "007", "3.5"])
def test_no_row_changes_what_analysts_see_of_an_unlisted_id(site_of, other):
    site = site_of(CLEAN + f"{other},1,2024-01-31,a\n")
    assert site.ask("SELECT id FROM t LIMIT 0").columns[0].type == "text"
    filters = "id = 2", "id = '2'", "id % 2 = 0", "id IN (2, 9)", "id BETWEEN 2 AND 2.5", "id ~ '2'"
    counts = ", ".join(f"count(*) FILTER (WHERE {each})" for each in filters)
    answer = site.ask(f"SELECT {counts} FROM t")
    assert answer.rows == [[2] * len(filters)]
    assert any(note.startswith("id is text. As a number") for note in answer.notes)


def test_an_unlisted_id_that_is_written_as_a_float_is_the_same_person(site_of):
    site = site_of("id\n100000\n100000.0\n1e+05\n7\n007\n7.5\n1.25e+01\n", columns={})
    assert site.rows("SELECT count(*), count(DISTINCT id) FROM t") == [[7, 5]]


@pytest.mark.parametrize(
    ("written", "stored", "listed", "kind"),
    [
        ("2", "2", None, "integer"),
        ("002", "2", None, "integer"),
        ("2", "2", "integer", "integer"),
        ("2", "2", "text", "text"),
        ("2.0", "'2.0'", None, "text"),
        ("2.0", "'2.0'", "text", "text"),
        ("2.0", "2::UBIGINT", None, "text"),
    ],
)
def test_a_files_unlisted_id_joins_a_typed_one(open_site, tmp_path, written, stored, listed, kind):
    (folder := tmp_path / "both").mkdir()
    (folder / "t.csv").write_text(f"id\n1\n{written}\n{written}\n")
    duckdb.sql(f"SELECT {stored} AS id").write_parquet(str(folder / "u.parquet"))
    columns = {"id": {"type": listed}} if listed else {}
    tables = {"t": {"person": "id"}, "u": {"person": "id", "columns": columns}}
    site = open_site(policy_for(folder, tables))
    assert site.ask("SELECT id FROM t LIMIT 0").columns[0].type == kind
    assert site.rows("SELECT count(*) FROM t JOIN u USING (id)") == [[2]]


ORDERS = {
    "orders": {"person": "customer"},
    "lines": {"person_through": {"column": "order_id", "table": "orders", "key": "id"}},
}


def test_a_files_text_id_leaves_the_type_of_other_ids_alone(open_site, tmp_path):
    (folder := tmp_path / "shop").mkdir()
    (folder / "orders.csv").write_text("id,customer\n1,ann\n2,bo\n")
    duckdb.sql("SELECT 2 AS order_id").write_parquet(str(folder / "lines.parquet"))
    orders = ORDERS["orders"] | {"columns": {"id": {"type": "integer"}}}
    site = open_site(policy_for(folder, ORDERS | {"orders": orders}))
    assert site.rows("SELECT count(*) FROM lines JOIN orders ON id = order_id") == [[1]]


@pytest.fixture
def shop(open_site, tmp_path):
    (folder := tmp_path / "shop").mkdir()
    (folder / "orders.csv").write_text("id,customer\n9,1\n10,1\nNA,2\n")
    (folder / "lines.csv").write_text("order_id\n9\nNA\nNA\n")
    return open_site(policy_for(folder, ORDERS))


def test_an_unlisted_key_that_is_missing_leads_to_nobody(shop):
    assert shop.rows("SELECT count(*) FROM lines") == [[1]]


@pytest.mark.parametrize(
    ("rows", "is_noted"),
    [
        ("SELECT id FROM orders WHERE id < '50'", True),
        ("SELECT max(id) AS id FROM orders GROUP BY customer", True),
        ("SELECT DISTINCT ON (customer) id FROM orders ORDER BY customer, id", True),
        ("SELECT lag(id) OVER (PARTITION BY customer ORDER BY id) AS id FROM orders", True),
        ("SELECT DISTINCT ON (customer) id FROM orders ORDER BY customer, id::bigint", False),
        ("SELECT id FROM orders WHERE id < 50", False),
    ],
)
def test_a_note_says_where_a_text_id_is_ordered_as_text(shop, rows, is_noted):
    notes = shop.ask(f"SELECT count(id) FROM ({rows}) r").notes
    assert any("10 comes before 9" in note for note in notes) == is_noted


def test_a_drafted_id_is_held_to_its_type(open_site, tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN)
    draft = yaml.safe_load(draft_policy(str(tmp_path / "t.csv"), None, "id"))
    assert draft["datasets"]["t"]["tables"]["t"]["columns"]["id"] == {"type": "integer"}
    open_site(draft, "drafted")
    (tmp_path / "t.csv").write_text(CLEAN + "x9,1,2024-01-31,a\n")
    with pytest.raises(SetupError, match="'x9' is not a valid integer"):
        open_site(draft, "drafted")
