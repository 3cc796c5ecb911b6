"""All that is known of a relation's rows, carried up through its operators."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from epsiledger.analytics_backends.algebra.domains import ANYTHING, Domain, union
from epsiledger.analytics_backends.algebra.expressions import (
    Call,
    Column,
    Expr,
    Type,
    conjuncts,
)
from epsiledger.analytics_backends.algebra.relations import Reduction, Relation
from epsiledger.analytics_backends.inference.narrowing import Known, implied_by, merged
from epsiledger.analytics_backends.inference.ranges import domain_of


@dataclass(frozen=True)
class Origin:
    """A public or released relation that was joined in. Its values are public keys."""

    relation: Relation
    rows: int
    is_released: bool
    may_be_unmatched: bool = False


@dataclass(frozen=True)
class Facts:
    """`declared` takes the policy's word for bounds and values. `certain` holds even for rows that
    break it. Both, like `conditions` and `equals`, speak of expressions written out in full."""

    declared: Known = field(default_factory=dict)
    certain: Known = field(default_factory=dict)
    definitions: Mapping[Column, Expr] = field(default_factory=dict)
    conditions: tuple[Expr, ...] = ()
    origins: Mapping[Column, Origin] = field(default_factory=dict)
    equals: Mapping[Expr, Column] = field(default_factory=dict)  # to a column of an origin

    def in_full(self, expr: Expr) -> Expr:
        if isinstance(expr, Column):
            return self.definitions.get(expr, expr)
        if not isinstance(expr, Call):
            return expr
        args = tuple(map(self.in_full, expr.args))
        return args[0] if expr.function == "as" else replace(expr, args=args)

    def domain(self, expr: Expr) -> Domain:
        return domain_of(self.in_full(expr), self.declared)

    def certain_domain(self, expr: Expr) -> Domain:
        return domain_of(self.in_full(expr), self.certain)

    def may_stray(self, expr: Expr) -> bool:
        """Whether a row that breaks the policy could lie outside the expression's domain."""
        return not self.certain_domain(expr).is_within(self.domain(expr))

    def given(self, condition: Expr) -> "Facts":
        condition = self.in_full(condition)
        implied = implied_by(condition)
        return replace(
            self,
            declared=merged(self.declared, implied),
            certain=merged(self.certain, implied),
            conditions=self.conditions + conjuncts(condition),
        )

    def defining(self, definitions: Mapping[Column, Expr]) -> "Facts":
        written_out = {column: self.in_full(expr) for column, expr in definitions.items()}
        return replace(self, definitions={**self.definitions, **written_out})

    def beside(self, other: "Facts") -> "Facts":
        return Facts(
            {**self.declared, **other.declared},
            {**self.certain, **other.certain},
            {**self.definitions, **other.definitions},
            self.conditions + other.conditions,
            {**self.origins, **other.origins},
            {**self.equals, **other.equals},
        )

    def of_columns(self, columns: Iterable[Column], nullable: bool = False) -> "Facts":
        """Only the domains: an outer join's NULLs follow no definition and meet no condition."""
        held = list(columns)
        origins = {
            column: replace(self.origins[column], may_be_unmatched=True)
            for column in held
            if column in self.origins and nullable
        }
        domains = _each(lambda domain: {c: domain(self, c).or_null(nullable) for c in held})
        return replace(domains, origins=origins)

    def reducing(self, reductions: Mapping[Column, Reduction], rows: int) -> "Facts":
        """With the results of functions over at most `rows` rows, as the policy has it."""

        def results(domain: "_DomainOf") -> Known:
            most = rows if domain is Facts.domain else None
            return {
                column: _reduced(each, [domain(self, arg) for arg in each.args], most)
                for column, each in reductions.items()
            }

        return self.beside(_each(results))


_DomainOf = Callable[[Facts, Expr], Domain]


def _each(known: Callable[[_DomainOf], Known]) -> Facts:
    return Facts(known(Facts.domain), known(Facts.certain_domain))


def united(columns: Sequence[Column], sides: Sequence[tuple[Facts, Sequence[Expr]]]) -> Facts:
    return _each(
        lambda domain: {
            column: union(domain(facts, values[at]) for facts, values in sides)
            for at, column in enumerate(columns)
        }
    )


def _reduced(reduction: Reduction, args: list[Domain], rows: int | None) -> Domain:
    match reduction.function:
        case "count":
            return Domain(0, rows, nullable=False)
        case "row_number" | "rank" | "dense_rank":
            return Domain(1, rows, nullable=False)
        case "ntile":
            return Domain(1, args[0].high, nullable=False)
        case "percent_rank" | "cume_dist":
            return Domain(0.0, 1.0, nullable=False)
        case "lag" | "lead":
            return union([args[0], args[2]])
        case "min" | "max" | "first_value" | "last_value" | "percentile_disc":
            return args[0].or_null()
        case "avg" | "percentile_cont":
            return Domain(args[0].low, args[0].high)
        case "sum" if args[0].is_bounded and rows:
            low, high = args[0].low, args[0].high
            ends = min(low, low * rows), max(high, high * rows)
            limit = 2**63 if reduction.args[0].type is Type.INTEGER else 1e100
            return Domain(*ends) if max(map(abs, ends)) < limit else ANYTHING
        case "var_pop" | "var_samp" if args[0].is_bounded:
            return Domain(0.0, (args[0].high - args[0].low) ** 2 / 2)
    return ANYTHING
