"""Check the ids of a request.

Nobody may be told whether an id matched a row. So whatever public knowledge shows to be unable to
match is refused now. No message repeats an id.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache

from epsiledger.analytics_backends.algebra.catalog import Catalog
from epsiledger.analytics_backends.planner.erased import can_match
from epsiledger.errors import QueryRefused
from epsiledger.workflows.erasure_views import MOST_PEOPLE

_LONGEST = 200
_FAULTS = {
    r"": ("is empty", "Remove it."),
    r"[0-9]([.,][0-9]+)?[eE]\+[0-9]+": (
        "was rounded by a spreadsheet, as in 1.23E+15",
        "Format that column as text, and enter the ids again.",
    ),
    r"[0-9]+( *[,;] *[0-9]+)+[,;]?|.*[,;]": (
        "looks like a list, or like a number with its digits in groups",
        "Give each id by itself, without separators.",
    ),
    r"(['\"]).*\1": ("is in quotes", "Give it without them."),
}


def checked_ids(typed: Sequence[str | int]) -> list[str]:
    """Each once, in the order given."""
    if len(typed) > MOST_PEOPLE:
        raise QueryRefused(
            f"A request has at most {MOST_PEOPLE:,} ids, and this has {len(typed):,}.",
            "Split it. Requests that are filed together share their replacement jobs.",
        )
    ids = [str(each).strip() for each in typed]
    for place, each in enumerate(ids, 1):
        if len(each) > _LONGEST:
            raise QueryRefused(f"Id number {place} is over {_LONGEST} characters.")
        if not each.isprintable():
            raise QueryRefused(
                f"Id number {place} holds a tab, a line break or an invisible character.",
                "Give each id by itself, and type this one again.",
            )
        for pattern, (fault, way_out) in _FAULTS.items():
            if re.fullmatch(pattern, each):
                raise QueryRefused(f"Id number {place} {fault}.", way_out)
    return list(dict.fromkeys(ids))


def check_reference(reference: str, ids: Sequence[str]) -> None:
    if not reference.isprintable():
        raise QueryRefused("The reference holds a line break or an invisible character.")
    written = reference.lower()
    for each in (each.lower().lstrip("0") or "0" for each in ids):
        if each in written and re.search(rf"(?<!\w)0*{re.escape(each)}(?!\w)", written):
            raise QueryRefused(
                "The reference holds one of the ids, and the ledger would keep it for good.",
                "Use a reference that does not name the person.",
            )


def check_reach(ids: Sequence[str], catalogs: Mapping[str, Catalog]) -> list[str]:
    """Notes on the tables that the ids cannot reach. It refuses an id that can reach none."""
    notes, reached = [], set[str]()
    fitting_in = cache(lambda kind: {each for each in ids if can_match(each, kind)})
    for dataset, catalog in catalogs.items():
        for table in catalog.values():
            where = f"`{table.name}` of `{dataset}`"
            if table.policy.person_per_row:
                notes.append(f"{where} has no ids, so its rows must be deleted at the source.")
            elif table.policy.person:
                kind = table.column(table.policy.person).type
                reached |= fitting_in(kind)
                if misfits := len(ids) - len(fitting_in(kind)):
                    notes.append(f"{where} has {kind} ids, which {misfits} of these cannot be.")
    for place, each in enumerate(ids, 1):
        if each not in reached:
            raise QueryRefused(f"Id number {place} can match no row.", " ".join(notes[:3]))
    return notes
