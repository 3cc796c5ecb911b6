"""Find a text file's separator and header, in its first lines."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

HEAD_LINES = 1000
_TOP_LINES = 10
PADDING = " \t\n\x00\xa0\u2009\u200b\u202f\u3000\ufeff"
SEPARATORS = "\t;|,"  # a comma is last, as it is also found inside values
_VALUE = re.compile(r"[-+]?[\d.,:/ -]*\d(e[-+]?\d+|T[\d:.+-]+Z?)?|\S+@\S+\.\w+")

csv.field_size_limit(2**26)


@dataclass(frozen=True)
class Record:
    lines: range  # counted from 0
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def has_values(self) -> bool:
        return any(map(_VALUE.fullmatch, self.cells))


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    header: list[str] | None
    above: list[Record]  # the titles and the header

    @property
    def first_line(self) -> int:
        return self.above[-1].lines.stop if self.above else 0


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip(PADDING))


def folded(name: str) -> str:
    return " ".join(tidy(name).lower().split())


def records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    for cells in reader:
        yield Record(range(start, reader.line_num), cells)
        start = reader.line_num


def find_layout(
    head: list[str], separators: str, names: Collection[str], is_headless: bool
) -> Layout:
    """The header is the row with the policy's `names`. Failing that, it is judged by its looks."""
    wanted = set() if is_headless else set(map(folded, names))
    # The highest such row counts, so one at the top spares reading the rest.
    for lines in (_TOP_LINES, len(head)) if wanted else ():
        named = [found for each in separators if (found := _named(head, lines, each, wanted))]
        if named:
            return max(named, key=lambda layout: (-layout.first_line, layout.width))

    readings = {separator: list(_tidy_records(head, separator)) for separator in separators}
    separator = max(readings, key=lambda each: _usual_width(readings[each])[1])
    rows, (width, _) = readings[separator], _usual_width(readings[separator])
    most = max(row.filled for row in rows)
    at = next(at for at, row in enumerate(rows) if _is_full(row, most))
    if not is_headless and _looks_like_names(rows[at], rows[at + 1 :]):
        return Layout(separator, len(rows[at].cells), rows[at].cells, rows[: at + 1])
    at = next(at for at, row in enumerate(rows) if row.filled and len(row.cells) >= min(width, 2))
    return Layout(separator, width, None, rows[:at])


def _tidy_records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    return (Record(row.lines, [*map(tidy, row.cells)]) for row in records(lines, separator))


def _named(head: list[str], lines: int, separator: str, names: set[str]) -> Layout | None:
    """By the first row with all the names, if it ends within so many lines."""
    rows = []
    for row in _tidy_records(head, separator):
        if row.lines.stop > lines:
            break
        rows.append(row)
        if len(names) <= len(row.cells) and names <= set(map(folded, row.cells)):
            return Layout(separator, len(row.cells), row.cells, rows)
    return None


def _usual_width(rows: list[Record]) -> tuple[int, int]:
    """And how many rows have it, which speaks for this separator unless they are few."""
    widths = Counter(len(row.cells) for row in rows if row.filled)
    parted = [(count, width) for width, count in widths.items() if width > 1]
    count, width = max(parted, default=(0, 1))
    return (width, count) if 3 * count >= widths[1] else (1, 0)


def _is_full(row: Record, most: int) -> bool:
    """Unlike a title. A header may leave out the name of its first column, which is an index."""
    return row.filled > most / 2 or (len(row.cells) > 1 and all(row.cells[1:]))


def _looks_like_names(row: Record, below: list[Record]) -> bool:
    """Taken for a header, a row would be lost, and its values would be shown as names."""
    others = (other.cells for other in below if other.cells != row.cells)
    pairs = (pair for cells in others for pair in zip(row.cells, cells, strict=False))
    return not row.has_values and not any(name and name == cell for name, cell in pairs)
