"""How every page, report and plot is filled in: text is escaped, and a missing value is a fault."""

from collections.abc import Callable
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from epsiledger.gateway.reports.cells import visible


def _shown(value: Any) -> Any:
    """What is invisible, or reorders text, is spelt out. A form's value opts out, with `|e`."""
    return visible(value) if type(value) is str else value


def templates_in(package: str, folder: str, *filters: Callable[..., Any]) -> Environment:
    templates = Environment(
        loader=PackageLoader(package, folder),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {each.__name__: each for each in filters}
    return templates
