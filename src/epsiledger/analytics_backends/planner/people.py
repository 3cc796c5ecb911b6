"""Label a table, and give each private row its person."""

from dataclasses import replace

from epsiledger.analytics_backends.algebra.catalog import Catalog
from epsiledger.analytics_backends.algebra.domains import Domain
from epsiledger.analytics_backends.algebra.expressions import Call, Column, Expr, Type, text
from epsiledger.analytics_backends.algebra.relations import (
    Aggregate,
    Extend,
    Filter,
    Join,
    JoinKind,
    Reduction,
    Relation,
    Scan,
    Window,
    filtered,
)
from epsiledger.analytics_backends.functions.primitives import all_of, boolean, choice, is_known
from epsiledger.analytics_backends.inference.facts import Facts
from epsiledger.analytics_backends.planner.erased import is_kept
from epsiledger.analytics_backends.planner.labelled import Labelled, Personal, Planning, Shared


def label_scan(scan: Scan, planning: Planning) -> Labelled:
    table = scan.table
    declared: dict[Expr, Domain] = {column: read.domain for column, read in scan.reads.items()}
    if table.copy:
        return Shared(relation=scan, facts=Facts(declared, declared), rows=table.copy.rows)

    relation, person = _with_person(scan, planning)
    own_keys = (c for c in scan.columns if c.identifies == f"{table.name}.{c.label}".lower())
    is_numbered = not table.policy.leaves_rows_out
    facts = Facts(declared)
    if not is_numbered:
        for column in scan.columns:
            facts = facts.given(is_known(column)) if column.identifies else facts
    unique = {frozenset[Column]()} if table.policy.person_per_row else set()
    return Personal(
        relation=relation,
        facts=facts,
        rows=table.policy.rows_a_person,
        unique=frozenset(unique | {frozenset([key]) for key in own_keys}),
        person=person,
        numbered=frozenset([table.name] * is_numbered),
    )


def kept_rows(scan: Scan, catalog: Catalog) -> Relation:
    """The scan without the rows of erased people, for a copy of its table."""
    policy = scan.table.policy
    if policy.person_through and scan.table.erased:
        return _through_key(scan, catalog)[0]
    scan, person = _reading(scan, policy.person) if policy.person else (scan, None)
    return filtered(scan, is_kept(scan.table, person))


def _reading(scan: Scan, name: str) -> tuple[Scan, Column]:
    wanted = scan.table.column(name)
    column = next((c for c, read in scan.reads.items() if read is wanted), None) or wanted.fresh()
    return replace(scan, reads={**scan.reads, column: wanted}), column


def _with_person(scan: Scan, planning: Planning) -> tuple[Relation, Column]:
    policy, number = scan.table.policy, Column("person", Type.INTEGER)
    if policy.person_through:
        relation, person = _through_key(scan, planning.catalog)
    elif policy.person:
        scan, person = _reading(scan, policy.person)
        kept = filtered(scan, is_kept(scan.table, person))
        relation = Filter(kept, is_known(person))
    else:
        kept = filtered(scan, is_kept(scan.table, None))
        return Window(kept, {number: Reduction("row_number")}), number
    if all(each.policy.rows_without_person == "left_out" for each in planning.catalog.values()):
        return relation, person

    # Ids and row numbers share one column, spelled alike in every table of the dataset.
    spelled = _spelled("id ", person)
    if policy.rows_without_person == "own_person":
        relation = Window(kept, {number: Reduction("row_number")})
        spelled = choice("coalesce", spelled, _spelled(f"row of {scan.table.name} ", number))
    either = Column("person", Type.TEXT)
    return Extend(relation, {either: spelled}), either


def _through_key(scan: Scan, catalog: Catalog) -> tuple[Relation, Column]:
    """Nothing makes a source keep a key unique. A row whose key leads to several people is left
    out: given to them all, it would count against none of their bounds in full."""
    rows, first, last = _with_people(scan, catalog)
    return Filter(rows, all_of([boolean("eq", first, last), is_kept(scan.table, first)])), first


def _with_people(scan: Scan, catalog: Catalog) -> tuple[Relation, Column, Column]:
    """Each row once, with the least and the greatest id among the people that it leads to."""
    policy = scan.table.policy
    if not (link := policy.person_through):
        scan, person = _reading(scan, policy.person or "")
        return scan, person, person
    scan, foreign = _reading(scan, link.column)
    parent, key = _reading(Scan(catalog[link.table], {}), link.key)
    parents, least, greatest = _with_people(parent, catalog)
    first, last = replace(least), replace(greatest)
    ends = {first: Reduction("min", (least,)), last: Reduction("max", (greatest,))}
    owners = Aggregate(parents, (key,), ends)
    return Join(JoinKind.INNER, scan, owners, boolean("eq", foreign, key)), first, last


def _spelled(prefix: str, column: Column) -> Expr:
    return Call("concat", (text(prefix), Call("to_text", (column,), Type.TEXT)), Type.TEXT)
