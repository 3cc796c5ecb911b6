"""Compare an answer at a huge epsilon with plain SQL's."""

import math
from datetime import date, timedelta
from decimal import Decimal

import psycopg

_MOST_NOISE = 0.2  # so that a wide interval excuses nothing


def plain_rows(url, sql):
    with psycopg.connect(url) as connection:
        return connection.execute(sql.encode()).fetchall()


def _as_json(value):
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, date):
        return value.isoformat()
    return float(value) if isinstance(value, Decimal) else value


def _is_number(value):
    return isinstance(value, int | float) and not isinstance(value, bool)


def _agrees(ours, plain, interval, tolerance):
    noise = 4 * (interval[1] - interval[0]) if interval and _is_number(ours) else 1e-9
    if plain is None and interval:
        plain = 0  # a sum of no rows
    if _is_number(ours) and _is_number(plain):
        return math.isclose(
            ours, plain, rel_tol=tolerance, abs_tol=min(noise, _MOST_NOISE) if plain else noise
        )
    return ours == plain


def _is_empty_group(row, intervals):
    noisy = [cell for cell in zip(row, intervals, strict=True) if cell[1]]
    return (noisy or None in row) and all(_agrees(value, 0, ends, 0) for value, ends in noisy)


def assert_same_rows(answer, plain, *, ordered=False, tolerance=1e-5, may_miss=0.0):
    """Rows of public keys that nobody has are passed over. `may_miss` is the share of true rows
    that private key selection may have left out."""
    is_span = [column.type == "interval" for column in answer.columns]
    ours = [
        (
            [
                float(v.replace("PT", "")[:-1]) if span and v else v
                for v, span in zip(row, is_span, strict=True)
            ],
            ends,
        )
        for row, ends in zip(answer.rows, answer.intervals, strict=True)
    ]
    places, missing = [], []
    left = dict(enumerate(ours))
    for true_row in ([_as_json(value) for value in row] for row in plain):
        matches = (
            at
            for at, (row, ends) in left.items()
            if all(_agrees(*cell, tolerance) for cell in zip(row, true_row, ends, strict=True))
        )
        if (at := next(matches, None)) is None:
            missing.append(true_row)
        else:
            places.append(at)
            del left[at]
    extra = [row for row, ends in left.values() if not _is_empty_group(row, ends)]
    allowed = may_miss * len(plain) if any("selected privately" in n for n in answer.notes) else 0
    assert len(missing) <= allowed and not extra, f"missing {missing[:3]}, extra {extra[:3]}"
    assert not ordered or places == sorted(places), "the rows are in another order"
