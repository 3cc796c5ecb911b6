import json
from datetime import UTC, datetime
from importlib.resources import files

import pytest

from epsiledger.errors import SetupError
from epsiledger.policy.models import Policy
from epsiledger.policy.parse import parse_policy
from epsiledger.policy.periods import next_period_start, period_start

SAMPLE = files("epsiledger.cli.sample").joinpath("policy.yaml").read_text()


def changed(old, new):
    assert old in SAMPLE
    return SAMPLE.replace(old, new, 1)


def test_the_shared_policy_is_the_sample_but_for_its_delta(shared):
    theirs = parse_policy((shared / "clinic" / "policy.yaml").read_bytes())
    assert theirs == parse_policy(changed("1.0e-7", "1.0e-6").replace("size: 200000", ""))


def test_a_policy_survives_being_stored():
    policy = parse_policy(SAMPLE)
    assert Policy.model_validate(policy.model_dump(mode="json")) == policy


def test_values_are_read_by_their_declared_type_and_not_by_yaml():
    policy = parse_policy(changed("[F, M]", "[NO, 010, 1.50, 12:30, on]").replace("1.0e-7", "1e-6"))
    sex = policy.datasets["clinic"].tables["patients"].columns["sex"]
    assert sex.values == ("NO", "010", "1.50", "12:30", "on")
    assert policy.populations["patients"].budget.delta == 1e-6


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_policy_saved_on_windows_reads_the_same(encoding):
    assert parse_policy(SAMPLE.replace("\n", "\r\n").encode(encoding)) == parse_policy(SAMPLE)


def test_json_with_tabs_escapes_and_decomposed_accents_reads_the_same():
    policy = parse_policy(changed("[F, M]", "[\u00e9, 😀]"))
    written = json.dumps(policy.model_dump(mode="json"), indent="\t")
    assert parse_policy(written.replace(r"\u00e9", r"e\u0301").encode()) == policy


def test_a_policy_in_a_code_page_is_refused_with_its_line():
    with pytest.raises(SetupError, match="Line 17 of the policy is not UTF-8"):
        parse_policy(changed("max_rows: 1000", "max_rows: 1000 # é").encode("cp1252"))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (
            "max_rows: 1000",
            "max_row: 1000",
            "line 17, datasets.clinic.tables.visits.max_row: there is no such",
        ),
        ("max_rows: 1000", "max_row: 1000", "did you mean `max_rows`"),
        ("epsilon: 2}", "epsilom: 2}", r"line 43, grants.0.epsilom: .* did you mean `epsilon`"),
        ("budget: {", "budget: {zzz: 1, ", "line 4, .*there are: epsilon, delta"),
        ("epsilon: 2}", "epsilon: }", "line 43: a setting has no value"),
        ("epsilon: 2}", "epsilon}", "line 43: a setting has no value"),
        ("size: 200000", "size:", "line 6: a setting has no value"),
        ("[F, M]", "[F, M, NULL]", "line 31, .*put it in quotes"),
        ("{type: text}", "{type: text, missing: [NULL]}", "line 22, .*put it in quotes"),
        ("clinic.duckdb ", r'"C:\Users\clinic.duckdb" ', "line 11.*in single quotes"),
        ("max_rows: 1000", "  max_rows: 1000", "line 17.*Check its indentation"),
        ("grants:", "grant:", "did you mean `grants`"),
        ("user: ben", "user: benn", r"line 44, grants.1.user: .* did you mean `ben`"),
        ("users:", "frozen: [clinik]\nusers:", "line 37, frozen.0: .* did you mean `clinic`"),
        ("epsilon: 3", "epsilon: three", "line 4, .*expected a number"),
        ("epsilon: 3", "epsilon: !!int three", "does not fit its !!tag"),
        ("[F, M]", "[" * 100 + "]" * 100, "nested over 30 deep"),
        ("[F, M]", "&own [*own]", "over 500,000 values"),
        ("[0, 100]", "[100, 0]", "line 23, .*lowest, highest"),
        ("[0, 100]", "[0, lots]", "'lots' is not a valid integer"),
        ("[0, 5000]", "[0, .inf]", "not a valid real"),
        ("2024-01-01T00:00:00", "2024", "write it as 2024-01-31"),
        ("{type: text}", "{type: text, bounds: [a, z]}", "cannot have `bounds`"),
        ("epsilon: 3", "epsilon: 0", "greater than 0"),
        ("delta: 1.0e-7", "delta: 0", "needs `composition: basic`"),
        ("population: patients", "population: people", "not under `populations`"),
        ("user: ben", "user: bob", "not under `users`"),
        ("team: growth, dataset", "team: sales, dataset", "has no user"),
        ("epsilon: 0.5, per", "per", "needs an `epsilon`"),
        ("public: true", "public: false", "say whose rows these are"),
        ("person: patient_id", "person_per_row: true", "population of its own"),
        ("person: patient_id", "person_through: {column: a, table: visits, key: b}", "in a circle"),
        ("  ben:", "  ana:", "`ana` is given twice"),
        ("grants:", "grants: [", "not valid YAML"),
        (SAMPLE, "", "is empty"),
        (SAMPLE, "hello", "expected settings"),
        (SAMPLE, f"```yaml\n{SAMPLE}```", "line 1.*Delete the lines with ```"),
        ("    composition", "\tcomposition", "line 5.*Indent with spaces"),
        ("composition: ", "composition:\xa0", "line 5.*no-break spaces"),
        ("[F, M]", "[F,\xa0M]", "no-break space"),
        ("[F, M]", "[“F”, “M”]", "curly quotes"),
        ("max_rows: 1000", "max_rows: 1.000", "line 17: .* two ways"),
        ("epsilon: 3", "epsilon: 2,5", "line 4, .*a comma has cut a number"),
        ("bounds: [0, 100]", "values: [500, 1,000]", "without separators for thousands"),
        ("2024-01-01T00:00:00", "01/02/2024", "write it as 2024-01-31"),
        ("{type: text}", "{type: text, spelling: day-first}", "cannot be spelled `day-first`"),
    ],
)
def test_a_fault_is_named(old, new, words):
    with pytest.raises(SetupError, match=words):
        parse_policy(changed(old, new))


def test_a_value_that_is_listed_twice_counts_once():
    assert parse_policy(changed("[F, M]", "[F, M, F]")) == parse_policy(SAMPLE)


@pytest.mark.parametrize(
    "other", [{"schema": "archive"}, {"tables": {"t": {"person": "id"}}}], ids=["schema", "person"]
)
@pytest.mark.parametrize("order", [1, -1])
def test_rows_as_people_share_a_population_only_with_the_same_rows(other, order):
    rows = {"population": "p", "source": "x.duckdb", "tables": {"t": {"person_per_row": True}}}

    def with_second(dataset):
        datasets = dict([("a", rows), ("b", dataset)][::order])
        populations = {"p": {"budget": {"epsilon": 1, "delta": 1e-7}}}
        return parse_policy(json.dumps({"populations": populations, "datasets": datasets}))

    assert len(with_second(rows).datasets) == 2
    with pytest.raises(SetupError, match="population of its own"):
        with_second(rows | other)


def test_a_fault_in_the_yaml_does_not_quote_its_line():
    with pytest.raises(SetupError, match="line 11") as raised:
        parse_policy(changed("clinic.duckdb ", "postgresql://u:hunter2@db/x: y"))
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(("size", "advice"), [(1_000_000, []), (2_000_000, ["1e-8 or less."])])
def test_delta_is_checked_against_the_size(size, advice):
    warnings = parse_policy(changed("size: 200000", f"size: {size}")).warnings()
    assert [each.rpartition("Set it to ")[2] for each in warnings] == advice


def test_only_a_weak_budget_is_warned_of():
    assert parse_policy(SAMPLE).warnings() == []
    assert "is weak" in parse_policy(changed("epsilon: 3", "epsilon: 100000")).warnings()[0]


@pytest.mark.parametrize(
    ("period", "start", "end"),
    [("day", (1, 31), (2, 1)), ("week", (1, 29), (2, 5)), ("month", (1, 1), (2, 1))],
)
def test_periods_follow_the_calendar_in_utc(period, start, end):
    moment = datetime.fromisoformat("2024-02-01T00:30+01:00")
    assert period_start(period, moment) == datetime(2024, *start, tzinfo=UTC)
    assert next_period_start(period, moment) == datetime(2024, *end, tzinfo=UTC)
