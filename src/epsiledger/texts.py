"""Keep users' text as text, in a terminal or a spreadsheet."""

import re
from collections.abc import Sequence

# Where the separator is `;`, a spreadsheet ignores these quotes, so that `;`, a tab or a new line
# starts a cell too. The last four signs are the wide forms of the first four.
_FORMULA = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[ "]*[=+\-@\uff1d\uff0b\uff0d\uff20])')


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def without_formulas(text: str) -> str:
    """What a spreadsheet would run gets an apostrophe."""
    return _FORMULA.sub("'", text)


def listed(names: Sequence[str]) -> str:
    *most, last = names
    return f"{', '.join(most)} and {last}" if most else last
