"""A report as a PDF to file. It is made in memory, so its listings are capped, and say so."""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from html import escape
from importlib.resources import files
from io import BytesIO
from itertools import islice
from sys import maxsize
from threading import Lock
from typing import Any

from reportlab.lib.colors import HexColor, white
from reportlab.lib.enums import TA_LEFT, TA_RIGHT
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import (
    CondPageBreak,
    Flowable,
    HRFlowable,
    Paragraph,
    SimpleDocTemplate,
    Spacer,
    Table,
)

from epsiledger.gateway.reports.cells import code_point, for_page, visible
from epsiledger.gateway.reports.model import POSITION_NOTE, TITLE, Report, Row, Section

LISTED = 200  # rows of a listing of single records
TABULATED = 2000  # rows of any other table
CELL_CHARACTERS, LISTED_CELL_CHARACTERS = 4000, 500

_REGULAR, _BOLD = "DejaVuSansCondensed", "DejaVuSansCondensed-Bold"
_MARGIN = 48
_WIDTH = A4[0] - 2 * _MARGIN
_INK, _NAVY, _SOFT = HexColor("#1b2433"), HexColor("#14325c"), HexColor("#566074")
_RULE, _WASH, _AMBER = HexColor("#d5dae3"), HexColor("#f3f5f9"), HexColor("#fdf3e1")
_ABOUT_CHARACTERS = (
    "A character that this PDF cannot draw is given by its Unicode number, as in [U+5C71]. The "
    "HTML, CSV and JSON forms of this report have every character and every row."
)
_ONE_AT_A_TIME = Lock()  # ReportLab's fonts are shared, and keep state while a file is written


def _style(size: float, font: str = _REGULAR, **more: Any) -> ParagraphStyle:
    more.setdefault("textColor", _INK)
    return ParagraphStyle("", fontName=font, fontSize=size, leading=size * 1.35, **more)


_BODY, _LABEL = _style(9), _style(8.5, textColor=_SOFT)
_NOTE = _style(8.5, textColor=_SOFT, spaceAfter=7)
_HEADING = _style(13, _BOLD, textColor=_NAVY, spaceBefore=18)
_TOP = ("VALIGN", (0, 0), (-1, -1), "TOP")
_LINES = ("LINEBELOW", (0, 0), (-1, -1), 0.4, _RULE)


@cache
def _drawable() -> frozenset[str]:
    """Also registers the fonts. Scripts that run right to left would be drawn backwards."""
    fonts = [
        TTFont(name, BytesIO((files(__package__) / "fonts" / f"{name}.ttf").read_bytes()))
        for name in (_REGULAR, _BOLD)
    ]
    for font in fonts:
        registerFont(font)
    codes = set.intersection(*(set(font.face.charToGlyph) for font in fonts))
    return frozenset(
        chr(code)
        for code in codes
        if 32 <= code < 0xFFFF and unicodedata.bidirectional(chr(code)) not in ("R", "AL", "AN")
    ) | {"\n", "\t"}


def _text(text: str, style: ParagraphStyle, most: int = CELL_CHARACTERS) -> Paragraph:
    drawable = _drawable()
    shown = "".join(each if each in drawable else code_point(each) for each in visible(text[:most]))
    if len(text) > most:
        shown += f" [and {len(text) - most:,} more characters]"
    return Paragraph(escape(shown, quote=False).replace("\n", "<br/>"), style)


def _heading(title: str) -> list[Flowable]:
    rule = HRFlowable(width="100%", thickness=0.7, color=_NAVY, spaceBefore=2, spaceAfter=6)
    return [CondPageBreak(130), _text(title, _HEADING), rule]


def _grid(rows: Sequence[list[Any]], widths: Sequence[float], *style: Any, **more: Any) -> Table:
    scaled = [_WIDTH * width / sum(widths) for width in widths]
    return Table(rows, scaled, style=[_TOP, *style], splitInRow=1, **more)


class _Meter(Flowable):
    def __init__(self, share: float) -> None:
        super().__init__()
        self._share = min(share, 1)
        self.width, self.height = _WIDTH - 12, 14  # inside a cell's padding

    def draw(self) -> None:
        for share, colour in ((1, _RULE), (self._share, _NAVY)):
            self.canv.setFillColor(colour)
            self.canv.rect(0, 5, self.width * share, 5, stroke=0, fill=1)


def _front_page(report: Report) -> Iterator[Flowable]:
    yield _text("EPSILEDGER", _LABEL)
    yield _text(TITLE, _style(26, _BOLD, textColor=_NAVY, spaceAfter=14))
    scope = [[_text(name, _LABEL), _text(value, _style(10))] for name, value in report.scope]
    yield _grid([scope[:3], scope[3:]], [1, 1, 1], ("LEFTPADDING", (0, 0), (-1, -1), 0))

    yield from _heading("Summary")
    large, small = _style(14, _BOLD, textColor=_NAVY), _style(7.5, textColor=_SOFT)
    figures = [
        [_text(f"{each.value:,}", large), _text(each.title, small)] for each in report.figures
    ]
    washed = ("BACKGROUND", (0, 0), (-1, -1), _WASH)
    padded = [(f"{side}PADDING", (0, 0), (-1, -1), 7) for side in ("TOP", "BOTTOM")]
    framed = ("GRID", (0, 0), (-1, -1), 0.4, _RULE)
    yield _grid([figures], [1.25, 1.25, 1, 1, 0.9, 1.1], washed, framed, *padded)
    for finding in report.findings:
        yield Spacer(0, 8)
        name = _text(finding.population, _style(10, _BOLD))
        parts = [name, _Meter(finding.share), _text(finding.words, _BODY)]
        yield _grid([[parts]], [1], washed, *padded)

    yield from _heading("The ledger at this report")
    yield _text(POSITION_NOTE, _NOTE)
    hashes = [[_text(name, _LABEL), _text(value, _style(8.5))] for name, value in report.position]
    yield _grid(hashes, [1, 3.3], _LINES)

    yield from _heading("Contents")
    links = [
        Paragraph(f'<a href="#{each.key}">{number}. {each.title}</a>', _BODY)
        for number, each in enumerate(report.sections, 1)
    ]
    half = (len(links) + 1) // 2
    yield _grid([[links[:half], links[half:]]], [1, 1], ("LEFTPADDING", (0, 0), (-1, -1), 0))
    yield CondPageBreak(A4[1] / 2)


def _card(section: Section, row: Row) -> Iterator[Flowable]:
    first, *others = (column for column in section.columns if row[column.key])
    title = f"{first.title}: {for_page(first, row[first.key])}"
    rows = [[_text(title, _style(10, _BOLD, textColor=white)), ""]]
    rows += [
        [_text(each.title, _LABEL), _text(for_page(each, row[each.key]), _BODY)] for each in others
    ]
    shades = {"plain_words": _WASH, "cautions": _AMBER}
    shaded = [
        ("BACKGROUND", (0, at), (-1, at), shades[each.key])
        for at, each in enumerate(others, 1)
        if each.key in shades
    ]
    banner = ("SPAN", (0, 0), (-1, 0)), ("BACKGROUND", (0, 0), (-1, 0), _NAVY)
    yield CondPageBreak(200)
    yield _grid(rows, [1, 4], _LINES, *banner, *shaded)
    yield Spacer(0, 8)


def _table(section: Section) -> Iterator[Flowable]:
    most_rows = LISTED if section.is_listing else TABULATED
    most = LISTED_CELL_CHARACTERS if section.is_listing else CELL_CHARACTERS
    if section.count > most_rows:
        words = (
            f"Only the first {most_rows:,} of {section.count:,} rows are listed here. All totals "
            "count every row. For the rest, select less, or take the report as CSV."
        )
        yield _text(words, _style(8.5, _BOLD, spaceAfter=7))
    size = 6.8 if section.is_listing else 7.8
    sides = [TA_RIGHT if each.is_numeric else TA_LEFT for each in section.columns]
    heads = [_style(size, _BOLD, textColor=_NAVY, alignment=side) for side in sides]
    styles = list(
        zip(section.columns, [_style(size, alignment=side) for side in sides], strict=True)
    )
    rows = [[_text(each.title, head) for each, head in zip(section.columns, heads, strict=True)]]
    rows += [
        [
            _text(for_page(each, row[each.key]), style, maxsize if each.is_whole else most)
            for each, style in styles
        ]
        for row in islice(section.rows, most_rows)
    ]
    yield _grid(
        rows,
        [each.width for each in section.columns],
        _LINES,
        ("BACKGROUND", (0, 0), (-1, 0), _WASH),
        *((f"{side}PADDING", (0, 0), (-1, -1), 3) for side in ("LEFT", "RIGHT")),
        repeatRows=1,
    )


def _section(number: int, section: Section) -> Iterator[Flowable]:
    room, _, rule = _heading(section.title)
    yield from (
        room,
        Paragraph(f'<a name="{section.key}"/>{number}. {section.title}', _HEADING),
        rule,
    )
    yield _text(section.introduction, _NOTE)
    if not section.count:
        yield _text("None.", _BODY)
    elif section.has_cards:
        for row in section.rows:
            yield from _card(section, row)
    else:
        yield from _table(section)


def as_pdf(report: Report) -> bytes:
    def frame(canvas: Canvas, _: object) -> None:
        canvas.setFillColor(_NAVY)
        canvas.rect(0, A4[1] - 8, A4[0], 8, stroke=0, fill=1)
        canvas.setFillColor(_SOFT)
        canvas.setFont(_REGULAR, 7.5)
        made = f"{report.made_at:%Y-%m-%d %H:%M} UTC"
        head = f"entry {report.cut.entries:,}, {report.cut.entry_hash[:16]}"
        canvas.drawString(_MARGIN, 28, f"{TITLE}  ·  {made}  ·  Ledger at {head}")
        canvas.drawRightString(A4[0] - _MARGIN, 28, f"Page {canvas.getPageNumber()}")

    file, margin = BytesIO(), _MARGIN - 6  # a frame pads its contents by 6
    margins: dict[str, Any] = {
        f"{side}Margin": margin for side in ("left", "right", "top", "bottom")
    }
    with _ONE_AT_A_TIME:
        story = list(_front_page(report))
        for number, section in enumerate(report.sections, 1):
            story += _section(number, section)
        story += [Spacer(0, 18), _text(_ABOUT_CHARACTERS, _NOTE), _text("End of report.", _NOTE)]
        document = SimpleDocTemplate(file, pagesize=A4, title=TITLE, author="epsiledger", **margins)
        document.build(story, onFirstPage=frame, onLaterPages=frame)
    return file.getvalue()
