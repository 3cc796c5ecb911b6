"""Read settings from YAML or JSON, with errors that name the line and the fix."""

import json
import re
from collections.abc import Hashable, Iterator
from itertools import accumulate, chain
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from epsiledger.errors import SetupError
from epsiledger.policy.faults import NULL_IS_NO_VALUE, Location, Misplaced, nearest
from epsiledger.policy.redaction import redact_url

M = TypeVar("M", bound=BaseModel)

MOST_BYTES = 2_000_000
_MOST_VALUES = 500_000  # with every alias written out
_DEEPEST = 30
_FAULTS_SHOWN = 20
_UNION_BRANCH = re.compile(r"constrained-\w+|[\w-]+\[.*\]")  # pydantic's name, and not the user's
_KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")
# YAML would take each of these for something that its writer did not mean.
_MISTYPED = {
    r"[“\u2018„].*[”\u2019“]": "a value is in curly quotes; use straight ones",
    r"\xa0.*|.*\xa0": "a no-break space is next to a value; type an ordinary space",
    r"-?[1-9]\d{0,2}\.000": "a number can be read in two ways; write it as 1 or as 1000",
}
_FIXES = {  # by what is found in a line that cannot be read, or in the fault's text
    "\t": "Indent with spaces, and not with tabs.",
    "\xa0": "Replace its no-break spaces with ordinary ones.",
    "```": "Delete the lines with ```.",
    "//": "A comment starts with #.",
    ":\\": "Put a path with backslashes in single quotes.",
    "mapping values are not": "Check its indentation, and put a value that holds `: ` in quotes.",
}
_MESSAGES = {
    "model_type": "expected settings here, as `name: value`",
    "dict_type": "expected settings here, as `name: value`",
    "tuple_type": "expected a list here, as [a, b]",
    "missing": "this setting is needed; add it",
    "float_parsing": "expected a number, as 0.5 or 1e-6",
    "int_parsing": "expected a whole number, without separators for thousands",
    "bool_parsing": "expected true or false",
}


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for the models to type: YAML reads NO as false and 010 as 8."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag in _KEPT_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    depth, noun = 0, ""

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > _DEEPEST:
            raise SetupError(f"The {self.noun} is nested over {_DEEPEST} deep.")
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def compose_scalar_node(self, anchor: Any) -> yaml.ScalarNode:
        node = super().compose_scalar_node(anchor)
        for pattern, problem in () if node.style else _MISTYPED.items():
            if re.fullmatch(pattern, node.value):
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        # JSON escapes an emoji as two halves.
        node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"`{key.value}` is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def load_document(text: str | bytes, noun: str) -> tuple[Any, yaml.Node | None]:
    """With its tree, from which `describe_faults` takes line numbers."""
    if len(text) > MOST_BYTES:
        raise SetupError(f"The {noun} is over {MOST_BYTES:,} bytes.")
    text = _as_text(text, noun)
    try:
        loader = _Loader(text)
        loader.noun = noun
        root = loader.get_single_node()
        _check_size(root, noun)
        document = loader.construct_document(root) if root else None
    except yaml.MarkedYAMLError as error:  # its own text quotes the line, which may hold a password
        marks = ((error.context_mark, error.context), (error.problem_mark, error.problem))
        faults = "; ".join(f"line {mark.line + 1}: {what}" for mark, what in marks if mark and what)
        lines = text.splitlines()
        near = "".join("".join(lines[mark.line : mark.line + 1]) for mark, _ in marks if mark)
        clues = faults + near.replace("://", "")
        fixes = "".join(f" {fix}" for clue, fix in _FIXES.items() if clue in clues)
        raise SetupError(f"The {noun} is not valid YAML: {faults}.{fixes}") from None
    except yaml.YAMLError as error:
        raise SetupError(f"The {noun} is not valid YAML: {error}") from None
    except (ValueError, LookupError, AttributeError):
        raise SetupError(f"The {noun} has a value that does not fit its !!tag.") from None
    return document, root


def _as_text(saved: str | bytes, noun: str) -> str:
    try:
        text = saved if isinstance(saved, str) else saved.decode(json.detect_encoding(saved))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SetupError(f"Line {line} of the {noun} is not UTF-8. Save it as UTF-8.") from None
    # JSON may be indented with tabs, and has none inside its strings.
    return text.replace("\t", " ") if text.lstrip("\ufeff \t\r\n").startswith("{") else text


def _nodes(root: yaml.Node | None) -> Iterator[yaml.Node]:
    """With every alias written out, and so without end if one holds itself."""
    waiting = [iter([root] if root else [])]
    while waiting:
        for node in waiting.pop():
            yield node
            if isinstance(node, yaml.MappingNode):
                waiting.append(chain.from_iterable(node.value))
            elif isinstance(node, yaml.SequenceNode):
                waiting.append(iter(node.value))


def _check_size(root: yaml.Node | None, noun: str) -> None:
    sizes = (len(node.value) for node in _nodes(root) if isinstance(node, yaml.CollectionNode))
    if any(count > _MOST_VALUES for count in accumulate(sizes)):
        raise SetupError(f"With its aliases, the {noun} has over {_MOST_VALUES:,} values.")


def read_as(
    model: type[M], document: Any, noun: str, root: yaml.Node | None = None, context: Any = None
) -> M:
    try:
        return model.model_validate(document, context=context)
    except ValidationError as error:
        faults = describe_faults(error, model, root)
        raise SetupError(f"The {noun} is not valid:\n{faults}") from None


def blank_lines(root: yaml.Node | None) -> list[int]:
    """Where a setting is named and given no value."""
    scalars = (node for node in _nodes(root) if isinstance(node, yaml.ScalarNode))
    return [node.start_mark.line + 1 for node in scalars if not (node.value or node.style)]


def describe_faults(error: ValidationError, model: type[BaseModel], root: yaml.Node | None) -> str:
    lines = []
    for fault in error.errors()[:_FAULTS_SHOWN]:
        cause = fault.get("ctx", {}).get("error")
        where = (*fault["loc"], *(cause.where if isinstance(cause, Misplaced) else ()))
        line = f"line {_line_of(where, root)}, " if root else ""
        steps = (step for step in map(str, where) if not _UNION_BRANCH.fullmatch(step))
        place = ".".join(redact_url(step)[:200] for step in steps)
        lines.append(
            f"  {line}{place}: {_message(fault, model)}" if where else f"  {_message(fault, model)}"
        )
    return "\n".join(lines)


def _message(fault: ErrorDetails, model: type[BaseModel]) -> str:
    where, kind = fault["loc"], fault["type"]
    if kind == "extra_forbidden" and str(where[-1]).isdigit():
        return "a comma has cut a number in two; write it as 0.5 or 1000"
    if kind == "string_type" and fault["input"] is None:
        return NULL_IS_NO_VALUE
    if kind == "extra_forbidden":
        names = _settings_at(where[:-1], model)
        fix = nearest(str(where[-1]), names) or f"there are: {', '.join(names)}"
        return f"there is no such setting; {fix}"
    if "bounds" in where and kind in ("too_long", "missing"):
        return "expected two values, as [0, 10000], without separators for thousands"
    return _MESSAGES.get(kind) or fault["msg"].removeprefix("Value error, ")


def _settings_at(where: Location, model: type[BaseModel]) -> list[str]:
    schema = model.model_json_schema()

    def resolved(part: Any) -> Any:
        part = part.get("anyOf", [part])[0]
        return schema["$defs"][part["$ref"].rpartition("/")[2]] if "$ref" in part else part

    part = schema
    for step in where:
        if "properties" in part:
            part = resolved(part["properties"].get(step, {}))
        else:
            patterns = list(part.get("patternProperties", {}).values())
            inner = patterns[0] if patterns else part.get("items", part.get("additionalProperties"))
            part = resolved(inner if isinstance(inner, dict) else {})
    return list(part.get("properties", ()))


def _line_of(where: Location, node: yaml.Node) -> int:
    line = node.start_mark.line
    for step in where:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            children = [(item, item) for item in node.value[step : step + 1]]
        elif isinstance(node, yaml.MappingNode):
            children = [pair for pair in node.value if pair[0].value == step]
        else:
            children = []
        if not children:
            break
        key, node = children[0]
        line = key.start_mark.line
    return int(line) + 1
