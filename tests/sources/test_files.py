"""CSV and Parquet files, as people save them."""

import gzip

import duckdb
import pytest

from epsiledger.errors import SetupError, SourceUnavailable
from tests.support.gateways import policy_for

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


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("id,paid,day,kind", "ID,Paid,DAY,Kind"),
        "Payments in 2024\n\n" + CLEAN,
        "Payments in 2024,,,\n,,,\n" + CLEAN,
        CLEAN.replace("\n2,3", "\n\n,,,\n2,3") + "\n",
        CLEAN.replace(",,2024", ",NA,2024"),
        CLEAN.replace("1200.5", '"1,200.5"'),
        "id;paid;day;kind\n1;1.200,5;31.01.2024;a\n2;3,25;01.02.2024;b\n2;;01.02.2024;a\n",
        CLEAN.replace("2024-01-31", "1/31/2024").replace("2024-02-01", "2/1/2024"),
        CLEAN.replace("2024-01-31", "31 Jan 2024").replace("2024-02-01", "1 Feb 2024"),
    ],
    ids=[
        *("clean", "Windows", "tabs", "spaces", "header case", "title", "padded title"),
        *("empty rows", "NA", "thousands", "European", "American dates", "named months"),
    ],
)
def test_an_untidy_file_gives_the_same_answer(site_of, content):
    assert site_of(content).rows(SQL, mechanism="laplace") == EXPECTED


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
        (CLEAN.replace("3.25", "lots"), "column `paid`, the value 'lots' is not a valid real"),
        ("id,paid,day,kind\n1,1,01/02/2024,a\n", "'01/02/2024' can be read in two ways"),
        ("id;paid;day;kind\n1;1.200;2024-01-31;a\n", "'1.200' can be read in two ways"),
        (CLEAN.partition("\n")[2], "needs one header row"),
        ("ann,a\nbob,b\ncy,a\n", "needs one header row"),
        (CLEAN.replace("kind", "Paid"), "the same name"),
        (CLEAN.replace("kind", "sort"), "Table `t` has no column `kind`"),
        (CLEAN.replace(",a", ",å").encode("latin-1"), "(?i)utf-8|unicode"),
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
