"""SQL that reads a file's cell as its column's type, and gives NULL where it cannot.

What a cell means depends on the cell, the header and the policy, and never on another row. DuckDB's
own reader would round 1.5 into an integer column, and guess from other rows if 01/02 is in January.
"""

from dataclasses import dataclass

from epsiledger.policy.columns import Column, ColumnType, Spelling

_MISSING = ("na", "n/a", "#n/a", "null", "none", "?", "\\n")
_ERROR = r"#(DIV/0!|NAME\?|GETTING_DATA|(NULL|NUM|REF|VALUE|SPILL|CALC|MERGED|UNCALCULATED)!)"
_ROUNDED_ID = r"\d\.\d+[eE]\+(1[1-9]|[2-9]\d)"
_ID_AS_FLOAT = r"-?(0|[1-9]\d{0,17})\.0|\d(\.\d+)?e\+(0\d|10)"  # as pandas and R write one
_ENDLESS = r"(?i)[-+]?(nan|inf|infinity)"
_PLAIN = r"[-+−]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_TWO_WAYS = r"[-+−]?[1-9]\d{0,2}[.,]\d{3}"
_GAPS = r" '\x{2019}\x{a0}\x{202f}"

_ISO = r"\d{4}[-/]\d\d?[-/]\d\d?([T ]\d\d?:\d\d(:\d\d(\.\d+)?)?)?"
_ZONED = r"\d{4}-\d\d-\d\d[T ][\d:.]+(Z| ?[-+][\d:]+| UTC| GMT| \w+/[\w/-]+)"
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_DAY_FIRST = ("%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y")
_MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y")
_YEAR_FIRST = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d")
_NAMED = ("%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@dataclass(frozen=True)
class Cells:
    """One column of a file. `text` is SQL for its trimmed text, which is NULL where it is empty."""

    text: str
    column: Column
    has_either_mark: bool  # its decimals may follow a comma, and not only a point
    is_sheet: bool
    is_id: bool = False
    is_person: bool = False
    is_untyped: bool = False  # an id that is text only because nothing gives its type

    def matches(self, pattern: str) -> str:
        return f"regexp_full_match({self.text}, {quoted(pattern)})"

    @property
    def is_given(self) -> str:
        """Text can be "None" or "NA". A person or an untyped key cannot: all such rows would be
        one person's."""
        usual = ("#n/a",) if self.column.type is ColumnType.TEXT else _MISSING
        is_never_a_word = self.is_person or self.is_untyped
        words = ", ".join(map(quoted, (*_MISSING, "nan") if is_never_a_word else usual))
        own = "".join(f" AND {self.text} <> {quoted(each)}" for each in self.column.missing)
        return f"((strlen({self.text}) > 4 OR lower({self.text}) NOT IN ({words})){own})"

    @property
    def is_unbounded(self) -> str:
        """Such a value is NULL, as it is from any other source."""
        if self.column.type in (ColumnType.TEXT, ColumnType.BOOLEAN):
            return "false"
        if self.column.type is ColumnType.INTEGER and not self.is_id:
            huge = f"abs(TRY_CAST({self._numeral} AS DOUBLE)) >= 9.2e18"
            return f"coalesce({self.matches(_ENDLESS)} OR {huge}, false)"
        return self.matches(_ENDLESS)

    @property
    def is_rounded_id(self) -> str:
        return self.matches(_ROUNDED_ID) if self.is_id else "false"

    @property
    def value(self) -> str:
        return f"CASE WHEN {self.is_given} AND NOT {self.is_rounded_id} THEN {self._typed} END"

    @property
    def _typed(self) -> str:
        text = self.text
        match self.column.type:
            case ColumnType.TEXT:
                is_error = f"{text} LIKE '#%' AND {self.matches(_ERROR)}"
                if self.is_sheet:  # see how its numbers are written
                    text = rf"regexp_replace({text}, '^(-?\d+\.\d{{3}})e0$', '\1')"
                if self.is_untyped:  # one person must not pass for two
                    whole = self._if_whole(self.text)
                    is_float = f"contains({self.text}, '.') OR contains({self.text}, '+')"
                    respelled = f"CASE WHEN {self.matches(_ID_AS_FLOAT)} THEN {whole}::VARCHAR END"
                    text = f"coalesce(CASE WHEN {is_float} THEN {respelled} END, {text})"
                return f"CASE WHEN NOT ({is_error}) THEN {text} END"
            case ColumnType.BOOLEAN:
                return (
                    f"CASE WHEN lower({text}) IN ('true', 't', 'yes', 'y', 'on', '1', '1.0') THEN "
                    f"true WHEN lower({text}) IN ('false', 'f', 'no', 'n', 'off', '0', '0.0') THEN "
                    "false END"
                )
            case ColumnType.INTEGER:
                return (
                    f"CASE WHEN {self.matches('-?[0-9]+')} THEN TRY_CAST({text} AS BIGINT) "
                    f"ELSE {self._if_whole(self._numeral)} END"
                )
            case ColumnType.REAL | ColumnType.NUMERIC:
                return f"TRY_CAST({self._numeral} AS DOUBLE)"
            case ColumnType.DATE:
                return (
                    f"CASE WHEN {self.matches('[0-9]{4}-[0-9][0-9]-[0-9][0-9]')} "
                    f"THEN TRY_CAST({text} AS DATE) "
                    f"ELSE list_transform([{self._moment}], lambda m: "
                    "CASE WHEN m = date_trunc('day', m) THEN CAST(m AS DATE) END)[1] END"
                )
            case ColumnType.TIMESTAMP:
                return self._moment

    @staticmethod
    def _if_whole(numeral: str) -> str:
        is_whole = f"TRY_CAST({numeral} AS DOUBLE) % 1 = 0"
        return f"(CASE WHEN {is_whole} THEN TRY_CAST({numeral} AS BIGINT) END)"

    @property
    def _numeral(self) -> str:
        spelling = self.column.spelling
        plain = f"WHEN {self.matches(_PLAIN)} THEN replace({self.text}, '−', '-')"
        point, comma = self._grouped(".", ","), self._grouped(",", ".")
        unclear = f"WHEN {self.matches(_TWO_WAYS)} THEN NULL"
        if spelling:
            cases = [comma, plain] if spelling is Spelling.DECIMAL_COMMA else [plain, point]
        elif self.has_either_mark:
            cases = [unclear, plain, point, comma]
        elif self.column.type is ColumnType.INTEGER:  # in which 1.000 is an odd way to write 1
            cases = [unclear, plain, point]
        else:
            cases = [plain, unclear, point]
        return f"CASE {' '.join(cases)} END"

    def _grouped(self, decimal: str, thousands: str) -> str:
        groups = rf"[1-9]\d{{0,2}}(([{thousands}]\d{{3}})+|([{_GAPS}]\d{{3}})+)"
        lakhs = rf"[1-9]\d?([{thousands}]\d\d)+[{thousands}]\d{{3}}"
        pattern = rf"[-+−]?(\d+|{groups}|{lakhs})([{decimal}]\d*([eE][-+]?\d+)?)?"
        digits = f"regexp_replace({self.text}, {quoted(f'[{thousands}{_GAPS}]')}, '', 'g')"
        return f"WHEN {self.matches(pattern)} THEN translate({digits}, ',−', '.-')"

    @property
    def _moment(self) -> str:
        day, month = self._parsed(_DAY_FIRST), self._parsed(_MONTH_FIRST)
        numbered = {
            Spelling.DAY_FIRST: day,
            Spelling.MONTH_FIRST: self._parsed((*_MONTH_FIRST, "%m.%d.%Y")),
            None: f"CASE WHEN coalesce({day} = {month}, true) THEN coalesce({day}, {month}) END",
        }[self.column.spelling]
        # The patterns ask for four digits, where strptime would take 24 for the year 24.
        cases = {
            _ISO: f"TRY_CAST({self.text} AS TIMESTAMP)",
            _ZONED: f"CAST(TRY_CAST({self.text} AS TIMESTAMPTZ) AS TIMESTAMP)",
            r"\d\d?[-/.]\d\d?[-/.]\d{4}( .*)?": numbered,
            r"\d{4}[-/.].*": self._parsed(_YEAR_FIRST),
            r".*[- ]\d{4}( .*)?": self._parsed(_NAMED),
            r"\d{8}": f"try_strptime({self.text}, '%Y%m%d')",
        }
        whens = (f"WHEN {self.matches(pattern)} THEN {read}" for pattern, read in cases.items())
        return f"CASE {' '.join(whens)} END"

    def _parsed(self, days: tuple[str, ...]) -> str:
        return f"try_strptime({self.text}, {[day + time for day in days for time in _TIMES]})"
