"""A report as one HTML page, with no script and nothing to fetch."""

from collections.abc import Iterator
from html import escape

from markupsafe import Markup

from epsiledger.gateway.reports.cells import for_page
from epsiledger.gateway.reports.model import POSITION_NOTE, TITLE, Report, Section
from epsiledger.gateway.templating import templates_in

CONTENT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
)

_TEMPLATES = templates_in("epsiledger.gateway.reports", ".")


def _table_rows(section: Section) -> Iterator[Markup]:
    """Outside the template, which would take several times as long over a million rows."""
    tags = [(each, f"<td class={each.look}>") for each in section.columns]
    for row in section.rows:
        cells = (tag + escape(for_page(each, row[each.key]), quote=False) for each, tag in tags)
        yield Markup(f"<tr>{''.join(cells)}")


def as_html(report: Report) -> Iterator[str]:
    return _TEMPLATES.get_template("report.html").generate(
        report=report,
        title=TITLE,
        position_note=POSITION_NOTE,
        content_policy=CONTENT_POLICY,
        table_rows=_table_rows,
        for_page=for_page,
    )
