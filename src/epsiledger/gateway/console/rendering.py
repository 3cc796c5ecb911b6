"""Templates to responses."""

from typing import Any

from fastapi import Response
from fastapi.responses import HTMLResponse

from epsiledger.gateway.console import formats
from epsiledger.gateway.promises import percent
from epsiledger.gateway.templating import templates_in

_FILTERS = (
    formats.number,
    formats.exact,
    formats.roughly,
    formats.tally,
    percent,
    formats.counted,
    formats.sentence,
    formats.day,
    formats.moment,
    formats.prose,
    formats.plain,
    formats.noisy,
)
_templates = templates_in("epsiledger.gateway.console", "templates", *_FILTERS)


def render(template: str, status: int = 200, /, **values: Any) -> Response:
    page = _templates.get_template(f"{template}.html").render(values)
    return HTMLResponse(page.encode(errors="replace"), status)
