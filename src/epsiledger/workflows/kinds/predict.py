"""Score people with a model whose parts are at several parties."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from pydantic import Field, TypeAdapter, model_validator

from epsiledger.errors import QueryRefused
from epsiledger.policy.columns import ColumnType
from epsiledger.texts import listed
from epsiledger.workflows.inputs.statements import PartySql, sql_of_each
from epsiledger.workflows.kinds import read_spec
from epsiledger.workflows.learning.features import public_column
from epsiledger.workflows.outcomes import Accuracy, Outcome
from epsiledger.workflows.parties.held import Rows
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.psi.alignment import AlignmentTerms, align, alignment_terms, own_people
from epsiledger.workflows.psi.blocks import Positions
from epsiledger.workflows.psi.listings import SCORES_ARE, write_scores
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.specs import Spec
from epsiledger.workflows.terms import Terms
from epsiledger.workflows.vertical.cohorts import cells_at
from epsiledger.workflows.vertical.models import JointModel, part_file
from epsiledger.workflows.vertical.specs import JobId

_FEATURES = TypeAdapter(dict[str, dict[str, ColumnType]])
_NUMBERS = {ColumnType.INTEGER, ColumnType.NUMERIC, ColumnType.REAL}


@dataclass(frozen=True)
class _Scoring:
    model: JointModel
    sql: dict[str, str]  # of each scorer, from the one who gets the scores
    features: dict[str, dict[str, ColumnType]]


class Job(Spec):
    """Scores each person with a model of vertical learning, whose parts stay at their parties. The
    scores are a disclosure, and only the party that the model is for gets them."""

    model: JobId = Field(description="The job that trained it.")
    sql: PartySql = Field(
        description="For each party, the model's features of the people to score."
    )

    @model_validator(mode="after")
    def _check_exact(self) -> Self:
        if not self.exact:
            raise ValueError("scores of single people are a disclosure, so it needs `exact: true`")
        return self

    def builds_on(self) -> Sequence[str]:
        return [self.model]

    @property
    def lists_people(self) -> bool:
        return True

    def terms(self, setting: Setting) -> Terms:
        scoring = self._scoring(setting)
        (first, *others), model = scoring.sql, scoring.model
        matching = AlignmentTerms({first: ""}, (), (), 0)
        if others:
            matching = alignment_terms(setting, scoring.sql)
        shown = (
            f"{first} learns, without noise, each scored person's score for `{model.label}`.",
            *model.scoring_disclosures(),
        )
        released = "The exact number of people who were scored."
        return Terms(
            price=None,
            summary=f"Scores the people who are at {listed(list(scoring.sql))} with the "
            f"`{model.kind}` model of the job {self.model}.",
            released=f"{released} Their scores stay with {first}.",
            learns=matching.learns | {first: " ".join([matching.learns[first], *shown]).strip()},
            disclosures=(*matching.disclosures, *shown, released),
            assumptions=matching.assumptions,
            bytes=matching.bytes,
        )

    def rehearse(self, party: Party) -> None:
        part_file(party, self.model)
        party.data.rows_plan(self._scoring(party.setting).sql[party.name])

    def run(self, party: Party) -> Outcome | None:
        scoring = self._scoring(party.setting)
        rows = party.data.rows(scoring.sql[party.name])
        chosen = _lined_up(party, scoring, rows)
        columns = cells_at(rows.columns, scoring.features[party.name], chosen)
        scores = scoring.model.score(party, self.model, columns, len(chosen))
        if party.name != scoring.model.scorers[0] or scores is None:
            return None
        write_scores(party.folder, (rows.people[row] for row in chosen.tolist()), scores.tolist())
        doubts = party.setting.earlier[self.model].outcome.notes
        return Outcome(
            result=len(chosen),
            accuracy=Accuracy(summary="The scores are the model's own, with no further noise."),
            notes=(
                f"{party.name} {SCORES_ARE} Someone whom a party lacks has no score.",
                *(f"From the model's report: {each}" for each in doubts),
            ),
        )

    def _scoring(self, setting: Setting) -> _Scoring:
        earlier = setting.earlier[self.model]
        model, result = read_spec(earlier.spec), earlier.outcome.result
        if not (isinstance(model, JointModel) and isinstance(result, dict)):
            raise QueryRefused(
                f"`model` names a `{model.kind}` job, which left no model to score people with.",
                "Give the id of a job of vertical learning, such as `trees`.",
            )
        if not set(self.parties) == set(self.holders) == set(model.scorers):
            raise QueryRefused(
                f"This model is scored by {listed(model.scorers)}.",
                "List just those under `parties`, each with a dataset.",
            )
        sql = sql_of_each(self.sql, model.scorers)
        features = _FEATURES.validate_python(result["features"])
        for party, text in sql.items():
            plan = setting.rows_plan(party, text)
            if not plan.has_ids:
                raise QueryRefused(f"The rows of {party} have no person column to score people by.")
            for name, trained in features[party].items():
                found = public_column([plan], name).type
                if found is not trained and not {found, trained} <= _NUMBERS:
                    raise QueryRefused(
                        f"`{name}` at {party} is {found}, and was {trained} in training."
                    )
        return _Scoring(model, sql, features)


def _lined_up(party: Party, scoring: _Scoring, rows: Rows) -> Positions:
    ignore_case = scoring.model.ignore_case
    if len(scoring.sql) == 1:
        return own_people(rows, ignore_case).rows
    return align(party, list(scoring.sql), rows, ignore_case=ignore_case).rows
