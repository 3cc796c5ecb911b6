"""Read a policy."""

from typing import Any

import yaml

from epsiledger.errors import SetupError
from epsiledger.policy.documents import blank_lines, load_document, read_as
from epsiledger.policy.models import Policy


def parse_policy(text: str | bytes) -> Policy:
    document, root = load_document(text, "policy")
    if document is None:
        raise SetupError("The policy is empty. `epsiledger init` drafts one.")
    policy = read_document(document, root)
    if blanks := blank_lines(root):  # each would pass for one that is left out, such as a cap
        raise SetupError(
            f"The policy is not valid:\n  line {min(blanks)}: a setting has no value; give it one, "
            "or delete it"
        )
    return policy


def read_document(document: Any, root: yaml.Node | None = None) -> Policy:
    return read_as(Policy, document, "policy", root)
