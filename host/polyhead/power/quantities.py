"""Numbers, powers and times, as people and spreadsheets write them."""

import math
import re
from collections.abc import Callable, Mapping
from datetime import datetime, timezone
from functools import lru_cache
from unicodedata import normalize

# Lower case: no board draws megawatts.
WATTS = {
    **dict.fromkeys(("w", "watt", "watts"), 1.0),
    **dict.fromkeys(("kw", "kilowatt", "kilowatts"), 1e3),
    **dict.fromkeys(("mw", "milliwatt", "milliwatts"), 1e-3),
    **dict.fromkeys(("uw", "μw", "microwatt", "microwatts"), 1e-6),
}
SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "μs", "usec", "micros", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nsec", "nanoseconds"), 1e-9),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **dict.fromkeys(("day", "days"), 86400.0),
}
DAY = 86400

_QUANTITY = re.compile(r"([-+]?[\d.,]*\d[.]?(?:e[-+]?\d+)?)([^\W\d]*)")
_PLAIN = re.compile(r"\d{1,19}(?:([.,])(\d+))?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")
_CLOCK = re.compile(
    r"(?:(?P<date>\d{1,4}[-/.]\d\d?[-/.]\d{1,4})[t, ]+)?"
    r"(?P<first>\d{1,9}):(?P<second>[0-5]\d)(?::(?P<third>[0-5]\d))?(?P<fraction>[.,]\d+)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?:z|utc|(?P<zone>[-+]\d\d):?(?P<zone_minutes>\d\d)?)?"
)


def split_unit(text: str) -> tuple[str, str]:
    """`2,5 mW` gives `2,5` and `mw`. Raises ValueError unless the text starts with a number."""
    match = _QUANTITY.fullmatch(
        re.sub(r"[\s'\u2019]", "", normalize("NFKC", text).casefold().replace("−", "-"))
    )
    if not match:
        raise ValueError("is not a number")
    return match[1], match[2]


def decimal_mark(number: str) -> str | None:
    """The decimal mark that the number shows. `1.234` and `1,234` could have either."""
    marks = re.findall("[.,]", number)
    if marks and _GROUPED.fullmatch(number):
        return None if len(marks) == 1 else {".": ",", ",": "."}[marks[0]]
    return marks[-1] if marks else None


def quantity(
    text: str,
    units: Mapping[str, float],
    unit: str | None,
    usual_mark: Callable[[], str | None] = lambda: None,
) -> float:
    """`text` in base units. Its own unit beats `unit`; `usual_mark` settles `1,234`."""
    if (plain := _PLAIN.fullmatch(text)) and unit in units:  # nearly every cell of a long trace
        mark, fraction = plain.groups("")
        if len(fraction) != 3 or mark == (usual_mark() or "."):
            return float(text.replace(",", ".")) * units[str(unit)]
    number, written = split_unit(text)
    if (unit := written or unit or "") not in units:
        raise ValueError(f"has the unknown unit {unit!r}" if unit else "has no unit")
    if not number.isdecimal():
        mark = decimal_mark(number) or usual_mark() or "." * ("," not in number)
        if not mark:
            whole, decimal = number.replace(",", ""), number.replace(",", ".")
            raise ValueError(f"is ambiguous: write {decimal} or {whole}")
        whole, _, fraction = number.partition(mark)
        if ("." in whole or "," in whole) and not _GROUPED.fullmatch(whole):
            raise ValueError("is not a number")
        number = re.sub("[.,]", "", whole) + ("." + fraction if fraction else "")
    try:
        value = float(number) * units[unit]
    except ValueError:
        raise ValueError("is not a number") from None
    if not math.isfinite(value):
        raise ValueError("is too large")
    return value


def clock_seconds(text: str, minutes_first: bool | None, day_first: bool) -> float:
    """A time of day, with or without a date. `minutes_first` says how to read `01:30`."""
    match = _CLOCK.fullmatch(" ".join(text.casefold().split()))
    if not match:
        raise ValueError("is not a time. Write seconds, 13:05:30 or 2025-06-21 13:05:30")
    date, first, second, third, decimals, half, zone, zone_minutes = match.groups()
    fraction = float(decimals.replace(",", ".")) if decimals else 0.0
    if not (third or date or half):
        if minutes_first or decimals:
            return int(first) * 60 + int(second) + fraction
        if minutes_first is None:
            raise ValueError(
                "is ambiguous: it may be hours and minutes, or minutes and seconds. "
                "Name the column `time (hh:mm)` or `time (mm:ss)`"
            )
    hours = int(first) % 12 + 12 * (half == "p") if half else int(first)
    seconds = hours * 3600 + int(second) * 60 + int(third or 0) + fraction
    if zone:
        seconds -= int(zone) * 3600 + int(zone[0] + (zone_minutes or "0")) * 60
    return seconds + (_midnight(date, day_first) if date else 0)


@lru_cache(maxsize=4)
def _midnight(date: str, day_first: bool) -> float:
    a, b, c = map(int, re.split("[-/.]", date))
    if date[:4].isdigit():
        year, month, day = a, b, c
    else:
        year = c + 2000 * (c < 100)
        day, month = (a, b) if day_first or "." in date else (b, a)
    try:
        return datetime(year, month, day, tzinfo=timezone.utc).timestamp()
    except ValueError:
        raise ValueError("is not a date") from None
