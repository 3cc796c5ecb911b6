import shutil

import duckdb
import pytest

from epsiledger.cli.sample.clinic import write_clinic

# One patient with all that could make an answer, a key or a failure depend on them.
EXTREME_PATIENT = """
    INSERT INTO patients SELECT 7777777, 'X', 9223372036854775807, 'secret' FROM range(3);
    INSERT INTO visits
    SELECT 7777777,
           ['north', 'south', 'mars', NULL][i % 4 + 1],
           CASE WHEN i % 2 = 0 THEN 'only-mine' ELSE ['A00', 'B01', '12', '1e999'][i % 7 + 1] END,
           [0, 100, -9223372036854775808, 9223372036854775807, NULL][i % 5 + 1],
           ['5000', '5000', 'nan', 'inf', '-inf', '1.7e308', '5e-324', '-0.0'][i % 9 + 1]::DOUBLE,
           CASE i % 11 WHEN 0 THEN 'infinity' WHEN 1 THEN '-infinity' WHEN 2 THEN '250000-01-01'
                ELSE TIMESTAMP '2024-01-01' + to_hours(i % 20000) END,
           i % 3 > 0
    FROM range({rows}) AS numbers(i)"""


@pytest.fixture(scope="session")
def neighbours(request, engine, tmp_path_factory):
    """Gives two sources that differ by one extreme patient with this many visits."""
    without = write_clinic(tmp_path_factory.mktemp("without"), 5000).with_name("clinic.duckdb")
    made = {}

    def make(rows):
        if rows not in made:
            with_them = shutil.copy(without, tmp_path_factory.mktemp("with"))
            with duckdb.connect(with_them) as database:
                database.execute(EXTREME_PATIENT.format(rows=rows))
            made[rows] = [without, with_them]
            if engine == "postgres":
                made[rows] = list(map(request.getfixturevalue("postgres").copy_of, made[rows]))
        return made[rows]

    return make
