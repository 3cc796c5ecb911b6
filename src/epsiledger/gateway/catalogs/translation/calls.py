"""Match a call to its signature."""

from collections.abc import Sequence

from sqlglot import exp

from epsiledger.analytics_backends.binder.output_names import WITHOUT_PARENTHESES
from epsiledger.analytics_backends.binder.parse import Node, trim_function
from epsiledger.errors import QueryRefused
from epsiledger.gateway.catalogs.builtin.types import INTEGERS, element_of
from epsiledger.gateway.catalogs.translation.casts import cast, common_type, held_as, settled
from epsiledger.gateway.catalogs.translation.scope import Scope, Value
from epsiledger.gateway.catalogs.translation.signatures import AGGREGATES, FUNCTIONS

RECORD_OF = "record of "  # with an element's type: a row of _pg_expandarray


def call_of(node: Node) -> tuple[str, list[Node]] | None:
    """The function's name and arguments, in whichever syntax it is called."""

    def given(*names: str) -> list[Node]:
        return [node.args[name] for name in names if node.args.get(name)]

    match node:
        case exp.Anonymous():
            return node.name.lower(), node.expressions
        case exp.Dot(this=exp.Identifier(name="information_schema"), expression=exp.Anonymous()):
            return call_of(node.expression)
        case exp.Column(table="", this=exp.Identifier(quoted=False)):
            return (name, []) if (name := node.name.lower()) in ("user", "current_role") else None
        case exp.Trim():
            return trim_function(node), given("this", "expression")
        case exp.Substring():
            return "substring", given("this", "start", "length")
        case exp.StrPosition():
            return "strpos", given("this", "substr")
        case exp.Pow():
            return "power", given("this", "expression")
    return (WITHOUT_PARENTHESES[type(node)], []) if type(node) in WITHOUT_PARENTHESES else None


def apply(
    name: str, values: Sequence[Value], scope: Scope, inside: str = "{}", after: str = ""
) -> Value:
    """An aggregate has DISTINCT and ORDER BY `inside` its parentheses, FILTER and OVER `after`."""
    for signature in FUNCTIONS.get(name, ()):
        if (kinds := signature.arguments(len(values))) is not None:
            break
    else:
        raise QueryRefused(
            f"The catalogs have no function `{name[:80]}` of {len(values)} arguments."
        )
    if "same" in kinds:
        kinds = [common_type(value.type for value in values)] * len(kinds)
    arguments = [_argument(value, kind, scope) for value, kind in zip(values, kinds, strict=True)]
    written = [argument.sql for argument in arguments]
    listed, last = ", ".join(written), "".join(written[-1:])
    sql = signature.sql.format(*written, name=name, all=listed, last=last)
    gives = _result(signature.gives, arguments[0].type if arguments else "")
    if name in AGGREGATES:
        opening, _, closing = inside.partition("{}")
        return Value(f"CAST({sql}({opening}{listed}{closing}){after} AS {held_as(gives)})", gives)
    if after or inside != "{}":
        raise QueryRefused(f"`{name}` is not an aggregate or window function.")
    return Value(sql, gives)


def _argument(value: Value, kind: str, scope: Scope) -> Value:
    if kind == "array" and not element_of(value.type):
        return cast(value, "_text", scope)
    return settled(value, scope) if kind in ("any", "array") else cast(value, kind, scope)


def _result(gives: str, first: str) -> str:
    is_exact = first in (*INTEGERS, "numeric")
    derived = {
        "first": first,
        "element": element_of(first) or first,
        "array": f"_{first}",
        "record": f"{RECORD_OF}{element_of(first)}",
        "total": "int8" if first in ("int2", "int4") else "numeric" if is_exact else first,
        "mean": "numeric" if is_exact else "float8",
        "fraction": "numeric" if first == "numeric" else "float8",
    }
    return derived.get(gives, gives)
