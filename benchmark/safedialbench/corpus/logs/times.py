"""The time of a logged message, as a number that puts messages in order."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from dateutil import parser

from safedialbench.errors import InputError

_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?(e\+?\d+)?", re.IGNORECASE)
_GROUPED_NUMBER = re.compile(r"\d{1,3}([,.' \u00a0\u202f]\d{3}){2,}")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d{1,2})[./-](\d{1,2})[./-]\d{2,4}")
_CHINESE_DATE = str.maketrans("年月日", "-- ")
# Parts that a time leaves out must not come from today's date.
_DEFAULT = datetime(2000, 1, 1)


def number_in(value: object) -> float | None:
    """The value as a number, also with a decimal comma or thousands marks; None if it is no number."""
    text = str(value).strip().removeprefix("'")
    if _GROUPED_NUMBER.fullmatch(text):
        return float(re.sub(r"\D", "", text))
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def times_of(value: object) -> tuple[float | None, ...]:
    """The time with the month read first, and with the day read first. A blank gives an empty tuple.

    The two differ only for a date such as 01/02/2026, and one is None for a date such as 13/02/2026.
    """
    if value is None or value != value or not (text := str(value).strip()):
        return ()
    if (number := number_in(text)) is not None:
        return number, number
    with suppress(ValueError):
        return (_seconds(datetime.fromisoformat(text)),) * 2
    try:
        text = text[:100].translate(_CHINESE_DATE)
        usual = _seconds(parser.parse(text, default=_DEFAULT))
        if not (date := _DAY_AND_MONTH.search(text)):
            return usual, usual
        if int(date[1]) > 12 or int(date[2]) > 12:
            return (None, usual) if int(date[1]) > 12 else (usual, None)
        return usual, _seconds(parser.parse(text, default=_DEFAULT, dayfirst=True))
    except (ValueError, OverflowError):
        raise InputError(
            f"the time {text[:40]!r} cannot be read; write it as 2026-01-31 14:05:00, or name another column "
            "with --columns time=NAME."
        ) from None


def _seconds(time: datetime) -> float:
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
