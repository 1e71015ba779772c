"""Which column or key of a log holds what, and how a column of times is read."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from dateutil import parser

from safedialbench.core.taxonomy import snake_case
from safedialbench.errors import InputError, unknown
from safedialbench.files import encodable

# Each has tiers of names. A name of an earlier tier wins, and two names of one tier are ambiguous.
_USUAL_NAMES = {
    "id": (
        "conversation_id conv_id dialogue_id dialog_id chat_id thread_id session_id ticket_id",
        "conversation dialogue chat thread session",
        "id",
    ),
    "role": (
        "role sender_role author_role sender_type author_type speaker_type",
        "speaker sender author from actor",
        "direction type message_type",
    ),
    "text": ("text content message body utterance message_text message_content msg", "value parts"),
    "time": (
        "timestamp time datetime date_time created_at created sent_at start_time ts",
        "date",
    ),
    "order": ("seq sequence position order message_index message_number", "turn turn_index turn_number"),
    "input": ("input request prompt question query user_message user_input",),
    "output": ("output response completion answer reply bot_response assistant_message",),
    "language": ("language",),
}
CONVERSATION_IDS = _USUAL_NAMES["id"][0].split()
OUTPUTS = _USUAL_NAMES["output"][0].split()


@lru_cache(maxsize=4096)
def letters(name: str) -> str:
    """The same for "Session ID", "session_id" and "sessionId"."""
    return snake_case(name).replace("_", "")


@dataclass(frozen=True)
class Columns:
    """The columns that the user named, by what they hold."""

    named: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for purpose in self.named:
            if purpose not in _USUAL_NAMES:
                raise unknown("kind of column", purpose, _USUAL_NAMES)

    def sheet_names(self) -> set[str]:
        """Every name, in snake case, by which a table's header may be recognised."""
        usual = (name for tiers in _USUAL_NAMES.values() for tier in tiers for name in tier.split())
        return {form(name) for name in (*usual, *self.named.values()) for form in (snake_case, letters)}

    def candidates(self, purpose: str, keys: Iterable[str]) -> list[str]:
        """The keys that fit `purpose` equally well, best first."""
        by_letters = {letters(key): key for key in keys}
        if name := self.named.get(purpose):
            if letters(name) not in by_letters and letters(name.partition(".")[0]) not in by_letters:
                raise unknown(f"column for {purpose}", name, by_letters.values())
            return [by_letters.get(letters(name), name)]
        taken = set(map(letters, self.named.values()))
        for tier in _USUAL_NAMES[purpose]:
            names = [name for name in map(letters, tier.split()) if name in by_letters and name not in taken]
            if names:
                return [by_letters[name] for name in names]
        return []

    def choose(self, purpose: str, keys: Iterable[str]) -> str | None:
        """The one key that holds `purpose`, or None. Two that fit equally well are an error."""
        found = self.candidates(purpose, keys)
        if found[1:]:
            raise InputError(
                f"the columns {' and '.join(map(repr, found))} could each be the {purpose}; say which, as in "
                f"--columns {purpose}={found[0]}."
            )
        return found[0] if found else None


def value_at(record: Any, name: str | None) -> Any:
    """The value under `name` in any spelling. It may be a path, as in metadata.channel."""
    if name is None or not isinstance(record, Mapping):
        return None
    if name in record:
        return record[name]
    wanted = letters(name)
    for key in record:
        if letters(str(key)) == wanted:
            return record[key]
    first, dot, rest = name.partition(".")
    return value_at(decoded(value_at(record, first)), rest) if dot else None


def first_value(record: Any, names: Iterable[str]) -> Any:
    """The first value under one of `names`, in any spelling, that is not blank."""
    if not isinstance(record, Mapping):
        return None
    values = {letters(str(key)): value for key, value in record.items()}
    return next((value for name in names if (value := values.get(letters(name))) not in (None, "")), None)


def decoded(value: Any) -> Any:
    """Exports often hold JSON as text, at times twice over. Any other text is returned as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[", '"{', '"[')):
        try:
            return decoded(json.loads(value))
        except (ValueError, RecursionError):
            return value
    return value


def label(value: object) -> str:
    """An id or a group's name as text. A table with blanks turns the id 7 into 7.0, and a blank into NaN."""
    if isinstance(value, float) and (value != value or value.is_integer()):
        return "" if value != value else str(int(value))
    return "" if value is None else encodable(str(value)).strip()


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
