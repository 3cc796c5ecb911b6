"""A report's values as text."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from epsiledger.gateway.promises import percent
from epsiledger.gateway.reports.model import Column

# Controls, and what is invisible or reorders the text around it.
_HIDDEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff"
    "\ud800-\udfff]"
)


def code_point(character: str) -> str:
    return f"[U+{ord(character):04X}]"


def visible(text: str) -> str:
    if text.isascii() and text.isprintable():
        return text
    return _HIDDEN.sub(lambda match: code_point(match[0]), text.replace("\r\n", "\n"))


def as_text(key: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if key == "reads":
        return "; ".join(f"{table} ({', '.join(columns)})" for table, columns in value.items())
    if isinstance(value, list):
        return ("\n" if key == "changes" else ", ").join(as_text("", each) for each in value)
    return json.dumps(value, ensure_ascii=False) if isinstance(value, Mapping) else str(value)


def iso(moment: datetime) -> str:
    return f"{moment.isoformat(timespec='microseconds')}Z"


def label(value: str) -> str:
    return "Gaussian (GDP)" if value == "gdp" else value.replace("_", " ").capitalize()


def for_page(column: Column, value: Any) -> str:
    if value is None:
        return ""
    match column.look:
        case "time":
            return f"{value[:10]} {value[11:19]}"
        case "label":
            return visible(label(value))
        case "count":
            return f"{value:,}"
        case "number":
            return f"{value:,.0f}" if 1e4 <= value < 1e9 else f"{value:.4g}"
        case "percent":
            return percent(value)
    return visible(as_text(column.key, value))
