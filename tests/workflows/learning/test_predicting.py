import csv
import io
import json
from datetime import date

import duckdb
import numpy as np
import pytest
import xlsxwriter
from typer.testing import CliRunner

from epsiledger.cli.main import app
from epsiledger.errors import JobFailed, SetupError
from epsiledger.workflows.learning.features import Encoding
from epsiledger.workflows.learning.model_files import Card, model_files
from epsiledger.workflows.learning.networks import build_network, set_weights
from tests.workflows.learning.samples import MODULES, NUMBER, design

COLUMNS = {
    "size": {"type": "integer", "bounds": [0, 2000]},
    "town": {"type": "text", "values": ["Köln", "Paris"]},
    "sold": {"type": "date", "bounds": ["2020-01-01", "2020-01-21"]},
}
HOMES = design("linear", {"columns": COLUMNS}, NUMBER)
ROWS = [("007", 1500, "Köln", date(2020, 1, 16)), ("=1+1", None, "Paris", date(2020, 1, 1))]
# 5 + 5 × (0.4 × size + 0.1 × Köln + 0.2 × sold), with each number from -1 to 1
EXPECTED = [7.0, 4.0]


def saved(folder, made, weights=None):
    network = build_network(made, modules=MODULES)
    if weights:
        set_weights(network, np.array(weights, np.float32))
    card = Card(job="job", design=made, datasets={}, sql="", privacy="none")
    for name, content in model_files(network, card).items():
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture
def model(tmp_path):
    return saved(tmp_path, HOMES, [0.4, 0, 0.1, 0, 0, 0.2, 0, 0])


def predict(*arguments):
    result = CliRunner().invoke(app, ["predict", *map(str, arguments)], catch_exceptions=False)
    return list(csv.DictReader(io.StringIO(result.stdout))), result


def prices(found):
    return pytest.approx([float(row["predicted_y"]) for row in found])


def test_cells_are_encoded_from_public_values_and_bounds():
    encoding = Encoding(columns={name: COLUMNS[name] for name in ("town", "sold")}, bins=3)
    cells = {"town": ["Paris", "Rome", None], "sold": [date(2020, 1, 16), date(1, 1, 1), None]}
    assert encoding.encode(cells).tolist() == [
        [0, 1, 0, 0.5, 0, 0, 0.5, 0.5],
        [0, 0, 1, -1, 0, 1, 0, 0],
        [0, 0, 1, 0, 1, 0, 0, 0],
    ]
    assert len(encoding.names) == 8


def test_no_number_encodes_beyond_one():
    encoding = Encoding(columns={"x": {"type": "real", "bounds": [-1e99, 1e99]}}, bins=8)
    encoded = encoding.encode({"x": [np.inf, -np.inf, np.nan, 1e308, 0, -5e-324]})
    assert np.abs(encoded).max() == 1


@pytest.mark.parametrize(
    ("text", "encoding", "options"),
    [
        ("id,size,town,sold\n007,1500,Köln,2020-01-16\n=1+1,,Paris,2020-01-01\n", "utf-8-sig", []),
        (
            "Homes\r\n\r\nSold;Town;Size;Id\r\n16.01.2020;Köln;1.500,00;007\r\n"
            "01.01.2020;Paris;?;=1+1\r\n",
            "utf-8",
            ["--spelling", "decimal-comma", "--spelling", "day-first", "--missing", "?"],
        ),
        (
            "id\tsize\ttown\tsold\n007\t1500.0\tKöln\t2020-01-16\n=1+1\t\tParis\t2020-01-01",
            "utf-16",
            [],
        ),
    ],
)
def test_csv_is_read_as_people_save_it(model, text, encoding, options):
    (model / "homes.csv").write_bytes(text.encode(encoding))
    found, _ = predict(model, model / "homes.csv", "--keep", "id", *options)
    assert prices(found) == EXPECTED
    assert [row["id"] for row in found] == ["007", "'=1+1"]


def test_workbooks_and_parquet_are_read_too(model):
    with xlsxwriter.Workbook(model / "homes.xlsx", {"default_date_format": "d/m/yy"}) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([("size", "town", "sold"), *(row[1:] for row in ROWS)]):
            sheet.write_row(at, 0, row)
    assert prices(predict(model, model / "homes.xlsx")[0]) == EXPECTED
    with duckdb.connect() as database:
        database.execute("CREATE TABLE t (id TEXT, size DOUBLE, town TEXT, sold DATE)")
        database.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", ROWS)
        database.sql("SELECT *, 0.5::DOUBLE AS more FROM t").to_parquet(
            str(model / "homes.parquet")
        )
    _, result = predict(model, model / "homes.parquet", "--json", "--keep", "more")
    found = list(map(json.loads, result.stdout.splitlines()))
    assert (prices(found), found[0]["more"]) == (EXPECTED, 0.5)


@pytest.mark.parametrize("kind", ["real", "numeric"])
def test_a_listed_number_is_found_in_a_file_of_32_bit_floats(tmp_path, kind):
    columns = {"dose": {"type": kind, "values": [0.1, 0.7]}}
    saved(tmp_path, design("linear", {"columns": columns}, NUMBER), [-1, 1, 0, 0])
    path = tmp_path / "doses.parquet"
    duckdb.sql("SELECT unnest([0.7, 0.1, 0.3])::FLOAT AS dose").to_parquet(str(path))
    found, result = predict(tmp_path, path)
    assert prices(found) == [10, 0, 5] and "as missing: 1," in result.stderr


def test_each_row_of_a_long_file_gets_its_own_prediction_in_order(model):
    sizes = np.random.default_rng(0).integers(2000, size=5000)
    lines = [f"{at},{size},Paris,2020-01-11" for at, size in enumerate(sizes)]
    (model / "homes.csv").write_text("\n".join(["id,size,town,sold", "empty,,,", *lines]))
    found, _ = predict(model, model / "homes.csv")
    assert [float(row["predicted_y"]) for row in found] == pytest.approx([5, *(3 + sizes / 500)])


def test_cells_that_the_model_does_not_know_are_pointed_out(model):
    (model / "homes.csv").write_text("size,town,sold\n9999,Rome,\n")
    found, result = predict(model, model / "homes.csv")
    assert prices(found) == [7]
    assert "`size` are outside" in result.stderr and "such as `Rome`" in result.stderr
    assert "`sold` are empty: 1" in result.stderr


def test_whole_numbers_stay_whole_and_apart(tmp_path):
    columns = {"size": COLUMNS["size"], "code": {"type": "integer", "values": [2**53, 2**53 + 1]}}
    saved(tmp_path, design("linear", {"columns": columns}, NUMBER), [0, 0, -1, 1, 0, 0])
    (tmp_path / "homes.csv").write_text(f"size,code\n3,{2**53}\n4.0,{2**53 + 1}\n")
    found, _ = predict(tmp_path, tmp_path / "homes.csv", "--keep", "size", "--keep", "code")
    assert prices(found) == [0, 10]
    assert [(row["size"], int(row["code"])) for row in found] == [("3", 2**53), ("4", 2**53 + 1)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("size,town\n1,Paris\n", "sold"), ("size,town,sold\nbig,Paris,2020-01-11\n", "line 2")],
)
def test_a_file_that_does_not_fit_says_where(model, text, cause):
    (model / "homes.csv").write_text(text)
    with pytest.raises(SetupError, match=cause):
        predict(model, model / "homes.csv")


def test_a_damaged_model_is_refused(model):
    path = model / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(SetupError, match="damaged"):
        predict(path, model / "card.json")


def test_a_modules_code_is_named_by_the_user_and_never_by_the_file(tmp_path):
    folder = saved(tmp_path, design({"type": "module", "module": "own", "weights": 93}))
    (folder / "rows.csv").write_text("a,b,c,d,e,f\n1,0,1,0,1,0\n")
    with pytest.raises(SetupError, match="--module"):
        predict(folder, folder / "rows.csv")
    [row], _ = predict(folder, folder / "rows.csv", "--module", MODULES["own"])
    chances = [float(row[f"chance_of_{each}"]) for each in range(3)]
    assert (sum(chances), int(row["predicted_y"])) == (pytest.approx(1, 1e-5), np.argmax(chances))
    with pytest.raises(JobFailed, match="cannot be imported"):
        predict(folder, folder / "rows.csv", "--module", "no_such_package:model")
