"""Write the sample clinic's warehouse and policy.

Visits a patient are heavy-tailed (mean 5, a few with hundreds), 2% of costs are NULL, and one
diagnosis is so rare that no private answer may name it.
"""

from importlib.resources import files
from pathlib import Path

import duckdb
import numpy as np

REGIONS = {  # country, population
    "north": ("SE", 900_000),
    "south": ("SE", 2_100_000),
    "east": ("FI", 1_400_000),
    "west": ("NO", 1_100_000),
    "centre": ("SE", 3_000_000),
    "coast": ("NO", 700_000),
    "lakes": ("FI", 500_000),
    "islands": ("DK", 120_000),
}
RARE_DIAGNOSIS = "Z99-rare"
_CODES = [f"{letter}{number:02d}" for letter in "ABCDE" for number in range(40)]


def write_clinic(folder: Path, visits: int = 1_000_000, seed: int = 1) -> Path:
    """Write clinic.duckdb and policy.yaml, and give the policy's path."""
    rng = np.random.default_rng(seed)
    people = max(visits // 5, 1)
    sizes = np.array([size for _, size in REGIONS.values()])
    home = rng.choice(len(REGIONS), people, p=sizes / sizes.sum())
    birth_year = rng.integers(1930, 2020, people)
    frailty = rng.lognormal(0, 1, people)
    patient = rng.choice(people, visits, p=frailty / frailty.sum())
    is_away = rng.random(visits) < 0.05
    region = np.where(is_away, rng.integers(0, len(REGIONS), visits), home[patient])
    frequency = 1 / np.arange(1, len(_CODES) + 1)
    diagnosis = rng.choice(len(_CODES), visits, p=frequency / frequency.sum())
    diagnosis[np.flatnonzero(patient == patient[0])[:3]] = len(_CODES)
    drawn_visits = {
        "patient": patient,
        "region": region,
        "diagnosis": diagnosis,
        "born": birth_year[patient],
        "seconds": rng.integers(0, 731 * 86_400, visits),
        "cost": np.round(np.minimum(rng.lognormal(5, 0.8, visits), 5000), 2),
        "is_unbilled": rng.random(visits) < 0.02,
        "insured": rng.random(visits) < 0.8,
    }
    drawn_patients = {
        "patient": np.arange(people),
        "sex": rng.choice(2, people),
        "born": birth_year,
        "plan": rng.choice(3, people, p=[0.6, 0.3, 0.1]),
    }

    with duckdb.connect(folder / "clinic.duckdb") as database:
        database.register("drawn_visits", drawn_visits)
        database.register("drawn_patients", drawn_patients)
        database.execute(f"""
            CREATE TABLE visits AS
            SELECT patient + 1 AS patient_id, {list(REGIONS)}[region + 1] AS region,
                   {[*_CODES, RARE_DIAGNOSIS]}[diagnosis + 1] AS diagnosis,
                   year(moment) - born AS age, CASE WHEN NOT is_unbilled THEN cost END AS cost,
                   moment AS visited_at, insured
            FROM (SELECT *, TIMESTAMP '2024-01-01' + to_seconds(seconds) AS moment
                  FROM drawn_visits);
            CREATE TABLE patients AS
            SELECT patient + 1 AS patient_id, ['F', 'M'][sex + 1] AS sex, born AS birth_year,
                   ['basic', 'plus', 'premium'][plan + 1] AS plan
            FROM drawn_patients;
            CREATE TABLE regions (region TEXT, country TEXT, population BIGINT);
        """)
        rows = [(name, *facts) for name, facts in REGIONS.items()]
        database.executemany("INSERT INTO regions VALUES (?, ?, ?)", rows)
    policy = folder / "policy.yaml"
    policy.write_bytes(files("epsiledger.cli.sample").joinpath("policy.yaml").read_bytes())
    return policy
