"""Changing the policy: a form, a preview of what it would do, and then the change."""

from dataclasses import dataclass
from typing import Any

from fastapi import Response

from epsiledger.errors import NotFound, Problem
from epsiledger.gateway.console.forms import explaining_faults
from epsiledger.gateway.console.policy_forms import access, data, parties
from epsiledger.gateway.console.policy_forms.columns import ColumnRow, rows_sent, rows_shown
from epsiledger.gateway.console.policy_forms.subjects import Subject
from epsiledger.gateway.console.routing import NOTHING_HERE, new_router
from epsiledger.gateway.console.visits import Compliance, Visit
from epsiledger.gateway.governance import editing
from epsiledger.gateway.governance.messages import ChangeRequest, Draft, FreezeRequest, Outcome
from epsiledger.gateway.governance.versions import show_policy
from epsiledger.policy.columns import ColumnType
from epsiledger.policy.models import Policy

_FORMS: dict[str, type[Subject]] = {
    form.noun: form
    for form in (
        *(data.PopulationForm, data.DatasetForm, data.TableForm, parties.PartyForm),
        *(access.UserForm, access.GroupForm, access.GrantForm, access.RulesForm),
    )
}
_YAML = "yaml"
_SPARE_COLUMNS = 3
_REASON = {"reason": "Reason"}

router = new_router()


@dataclass(frozen=True)
class _Edit:
    """Always of the version that the form was opened on, so that later changes are merged in."""

    visit: Visit
    noun: str

    def subject(self) -> tuple[int, Subject]:
        visit, fields = self.visit, self.visit.fields
        if self.noun not in _FORMS:
            raise NotFound(NOTHING_HERE)
        view = show_policy(visit.gateway, visit.caller, fields.whole("base"))
        return view.version, _FORMS[self.noun](view.document, fields["key"], fields["within"])

    def draft(self) -> Draft:
        fields = self.visit.fields
        if self.noun == _YAML:
            return Draft(policy=fields["yaml"], base_version=fields.whole("base") or None)
        version, subject = self.subject()
        labels = {each.name.rpartition(".")[2]: each.label for each in subject.settings()}
        labels |= {row.name: f"Column {row.name}" for row in rows_sent(fields)}
        if fields["remove"] and subject.is_removable:
            subject.remove()
        else:
            subject.write(fields)
        with explaining_faults(labels | {"[key]": "Name"}):
            Policy.model_validate(subject.document)
        return Draft(policy=subject.document, base_version=version)

    def form(self, problem: Problem | None = None) -> Response:
        visit, fields = self.visit, self.visit.fields
        is_sent = visit.request.method == "POST"
        if self.noun == _YAML:
            view = show_policy(visit.gateway, visit.caller, fields.whole("base"))
            text = fields["yaml"] if is_sent else view.yaml
            return visit.page("policy/text", problem=problem, base=view.version, text=text)
        version, subject = self.subject()
        rows = rows_sent(fields) if is_sent else rows_shown(subject.node)
        return visit.page(
            "policy/form",
            problem=problem,
            base=version,
            subject=subject,
            settings=[
                (each, fields.all(each.name) if is_sent else each.shown(subject.view()))
                for each in subject.settings()
            ],
            columns=[*rows, *[ColumnRow()] * _SPARE_COLUMNS],
            types=[each.value for each in ColumnType],
        )

    def preview(self, problem: Problem | None = None) -> Response:
        visit = self.visit
        return visit.page(
            "policy/preview",
            problem=problem,
            noun=self.noun,
            preview=editing.preview_change(visit.gateway, visit.caller, self.draft()),
            carried=visit.fields.pairs("csrf", "step", "reason"),
        )

    def apply(self) -> Response:
        visit, draft = self.visit, self.draft()
        try:
            with explaining_faults(_REASON):
                request = ChangeRequest(**dict(draft), reason=visit.fields["reason"])
            return _after(visit, editing.change_policy(visit.gateway, visit.caller, request))
        except Problem as problem:
            return self.preview(problem)


@router.get("/policy/edit/{noun}")
def form(visit: Compliance, noun: str) -> Response:
    return _Edit(visit, noun).form()


@router.post("/policy/edit/{noun}")
def step(visit: Compliance, noun: str) -> Response:
    edit = _Edit(visit, noun)
    steps = {"form": edit.form, "apply": edit.apply}
    try:
        reply: Response = steps.get(visit.fields["step"], edit.preview)()
    except Problem as problem:
        return edit.form(problem)
    return reply


@router.get("/freeze")
def freeze_form(visit: Compliance) -> Response:
    return _freeze_page(visit)


@router.post("/freeze")
def freeze(visit: Compliance) -> Response:
    fields = visit.fields
    try:
        with explaining_faults(_REASON):
            datasets = list(fields.filled("dataset").values())
            request = FreezeRequest(datasets=datasets, reason=fields["reason"])
        if fields["lift"]:
            return _after(visit, editing.unfreeze(visit.gateway, visit.caller, request))
        editing.freeze(visit.gateway, visit.caller, request)
    except Problem as problem:
        return _freeze_page(visit, problem=problem)
    return visit.go("freeze", done="frozen")


@router.post("/policy/refresh")
def refresh(visit: Compliance) -> Response:
    editing.refresh(visit.gateway, visit.caller, visit.fields["dataset"])
    return visit.go("policy/datasets", done="refreshed")


def _freeze_page(visit: Visit, **values: Any) -> Response:
    return visit.page("freeze", view=show_policy(visit.gateway, visit.caller), **values)


def _after(visit: Visit, outcome: Outcome) -> Response:
    if outcome.proposal:
        done = "divided" if outcome.version > visit.caller.stored.version else "proposed"
        return visit.go(f"approvals/{outcome.proposal}", done=done)
    return visit.go(f"policy/versions/{outcome.version}", done=outcome.status)
