"""Write expressions as SQL."""

from epsiledger.analytics_backends.algebra.expressions import (
    Call,
    Column,
    Expr,
    Listed,
    Literal,
    args_of,
    text,
)
from epsiledger.analytics_backends.dialects.dialect import Dialect

# A heavier argument that a template repeats is computed once, or nesting would grow the SQL
# exponentially.
_HEAVIEST_REPEATED = 5
_LONG_LIST = 100
_MONTH = text("month")


class ExpressionWriter:
    """Columns are numbered in the order written, so equal plans give equal text."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._names: dict[Column, str] = {}
        self._count = 0
        self._may_be_in_let = False  # where DuckDB takes no subquery

    def fresh_name(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def name(self, column: Column) -> str:
        if column not in self._names:
            self._names[column] = self.fresh_name("c")
        return self._names[column]

    def expression(self, expr: Expr) -> str:
        if isinstance(expr, Column):
            return self.name(expr)
        if isinstance(expr, Literal):
            return self.dialect.literal(expr.value, expr.type)
        if rewrite := self.dialect.rewrites.get(expr.function):
            return self.expression(rewrite(expr, self.dialect))
        return self._call(expr)

    def _call(self, call: Call) -> str:
        if call.args and isinstance(listed := call.args[-1], Listed):
            value = self.expression(call.args[0])
            return self.dialect.among(value, listed.value.values, listed.type)
        if self.dialect.scans_lists and not self._may_be_in_let and (many := _long_list(call)):
            return self.dialect.among(self.expression(call.args[0]), many, call.args[0].type)
        args = self._arguments(call)
        match call.function:
            case "and" | "or":
                return "(" + f" {call.function.upper()} ".join(args) + ")"
            case "coalesce" | "least" | "greatest":
                return f"{call.function}({', '.join(args)})"
            case "in" | "in_constants":
                return f"({args[0]} IN ({', '.join(args[1:])}))"
            case "case":
                arms = zip(args[:-1:2], args[1::2], strict=True)
                whens = " ".join(f"WHEN {when} THEN {then}" for when, then in arms)
                return f"CASE {whens} ELSE {args[-1]} END"
            case "date_trunc" if call.args[1] == _MONTH and "month_of" in self.dialect.templates:
                return self.primitive("month_of", args[:1], [call.args[0].weight])
        return self.primitive(call.function, args, [arg.weight for arg in call.args])

    def _arguments(self, call: Call) -> list[str]:
        """A template that computes one argument once has the others in the body of its `let`."""
        outside = self._may_be_in_let
        self._may_be_in_let |= len(call.args) > 1 and call.function in self.dialect.templates
        args = [self.expression(arg) for arg in call.args]
        self._may_be_in_let = outside
        return args

    def primitive(self, function: str, args: list[str], weights: list[int]) -> str:
        template = self.dialect.templates[function]
        for step in (template,) if isinstance(template, str) else template:
            args, weights = [self._fill(step, args, weights)], [sum(weights) + 1]
        return args[0]

    def _fill(self, template: str, args: list[str], weights: list[int]) -> str:
        lets = {
            position: self.fresh_name("v")
            for position, weight in enumerate(weights)
            if weight > _HEAVIEST_REPEATED and template.count(f"{{{position}}}") > 1
        }
        named = (lets.get(position, arg) for position, arg in enumerate(args))
        sql = template.format(*named, **self.dialect.roles)
        for position, name in lets.items():
            sql = self._let(name, args[position], sql)
        return sql

    def _let(self, name: str, value: str, body: str) -> str:
        assert self.dialect.let, "the dialect's own writer does without"
        return self.dialect.let.format(name=name, value=value, body=body)


def _long_list(call: Call) -> list[object]:
    """The values of an IN that lists many constants, and nothing else."""
    listed = args_of(call, "in")[1:]
    values = [each.value for each in listed if isinstance(each, Literal) and each.value is not None]
    return values if len(values) == len(listed) > _LONG_LIST else []
