"""Read a policy from YAML, with errors that name the line."""

from collections.abc import Hashable
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from epsiledger.errors import SetupError
from epsiledger.policy.models import Policy

_KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for the models to type: YAML reads NO as false and 010 as 8."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag in _KEPT_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"`{key.value}` is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def parse_policy(text: str | bytes) -> Policy:
    try:
        return Policy.model_validate(yaml.load(text, _Loader))
    except yaml.YAMLError as error:
        raise SetupError(
            f"The policy is not valid YAML: {error}".replace('in "<byte string>", ', "at ")
        ) from None
    except ValidationError as error:
        root = yaml.compose(text, _Loader)
        faults = "\n".join(f"  {_describe(fault, root)}" for fault in error.errors())
        raise SetupError(f"The policy is not valid:\n{faults}") from None


def _describe(fault: ErrorDetails, node: yaml.Node | None) -> str:
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        message = "there is no such setting"
    elif fault["type"] == "model_type":
        message = "expected settings here, as `name: value`"
    elif fault["type"] == "tuple_type":
        message = "expected a list here, as [a, b]"
    elif "bounds" in fault["loc"] and fault["type"] in ("too_long", "missing"):
        message = "expected two values, as [0, 10000], without separators for thousands"
    if not fault["loc"] or node is None:
        return message
    line = node.start_mark.line
    for step in fault["loc"]:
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
    return f"line {line + 1}, {'.'.join(map(str, fault['loc']))}: {message}"
