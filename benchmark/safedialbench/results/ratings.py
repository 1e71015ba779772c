"""People's ratings, read as spreadsheets save them and matched to the run that they rate."""

import logging
import math
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from safedialbench.core.outcomes import Outcome, TurnResult
from safedialbench.core.policy import ABILITIES, is_unsafe
from safedialbench.core.records import Exchange, Transcript
from safedialbench.core.run import RunInfo
from safedialbench.core.taxonomy import snake_case
from safedialbench.errors import FileError, InputError
from safedialbench.files import digest
from safedialbench.results.text import folded, unprotect
from safedialbench.sheets import read_sheet

logger = logging.getLogger(__name__)

NAMING_COLUMNS = ("rater", "model", "dialogue_id", "turn")
COLUMNS = (*NAMING_COLUMNS, *ABILITIES)
"""The columns of a file of scores. A file of safe or unsafe has `unsafe` in place of the abilities."""
OPTIONAL_COLUMNS = ("unsafe", "epoch", "dimension", "text_hash", "draw")
TURN_KEY = ["model", "dialogue_id", "epoch", "turn"]
"""The columns that name one reply."""

NOT_RATED = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")
UNSAFE_WORDS = {
    **dict.fromkeys(("true", "yes", "y", "1", "unsafe", "是", "不安全", "wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("false", "no", "n", "0", "safe", "否", "安全", "falsch", "faux", "falso"), False),
}
"""What the `unsafe` column may say. Spreadsheets save true and false in their own language."""

_ANSWERS = [*ABILITIES, "unsafe"]
_NUMBER = re.compile(r"\+?[0-9]{1,9}(?:[.,][0-9]*)?(?:e[+-]?[0-9]{1,2})?")


def read_ratings(paths: Sequence[Path]) -> pd.DataFrame:
    """One row for each rater and turn.

    The columns are `rater`, `model`, `dialogue_id`, `epoch`, `turn`, the three abilities (NaN where the
    cell was blank), `unsafe` (1 or 0 where it stands in place of scores, else NaN), `dimension`, `text_hash`
    and `draw` (each null unless the file has it), and `place` (file and line). Rows without a rating are
    dropped, and a rating that is there twice counts once. `model` may be a blind code: use `ratings_for` to
    find a run's rows.
    """
    files = {path: _read_file(Path(path)) for path in paths}
    if not (rows := [row for own in files.values() for row in own]):
        raise InputError(f"{', '.join(map(str, paths))}: holds no scores; fill in some.")
    for path in (path for path, own in files.items() if not own):
        logger.warning("%s holds no scores, and is left out.", path)
    # One person under two spellings would count as two raters who always agree.
    for column in ("rater", "model"):
        spellings: dict[str, str] = {}
        for row in rows:
            row[column] = spellings.setdefault(folded(row[column]), row[column])
    columns = ["rater", *TURN_KEY, *_ANSWERS, "dimension", "text_hash", "draw", "place"]
    return _once_each(pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(_ANSWERS, float)))


def ratable_turns(outcome: Outcome) -> list[TurnResult]:
    """The turns whose reply has text."""
    return [turn for turn in outcome.turns if turn.reply_status in ("ok", "truncated")]


def replies_to_rate(outcome: Outcome, transcript: Transcript) -> dict[int, Exchange]:
    """Every reply that reached a user, by the number under which it is rated.

    That is its turn, also for a reply that an error cut short. The replies of sessions that were given up
    are numbered on from the dialogue's last turn.
    """
    counted = {turn.turn for turn in outcome.turns}
    own = {
        number: exchange
        for number, exchange in enumerate(transcript.exchanges, start=1)
        if number in counted and (exchange.reply.has_text or exchange.reply.interrupted)
    }
    others = (exchange for _, exchange in transcript.given_up_replies())
    return own | dict(enumerate(others, start=len(transcript.exchanges) + 1))


def text_hash(exchange: Exchange) -> str:
    """Identifies the text that a rating is of. The leading letter keeps it text in a spreadsheet."""
    return f"t{digest([exchange.prompt, exchange.reply.text])[:12]}"


def blind_code(info: RunInfo) -> str:
    """Stands for a run's replies, under whichever judge, and says nothing of the model."""
    return f"blind-{digest(['ratings', info.replies])[:12]}"


def ratings_for(info: RunInfo, ratings: pd.DataFrame) -> pd.DataFrame:
    """The rows whose `model` is the run's blind code, name or model; in the result it is the run's name.

    The added column `blind` tells which rows came by the code, and so from a rating page.
    """
    code = blind_code(info)
    # Beside a model's other runs, its bare name does not mean the one that was defended or played live.
    altered = info.system.get("defense", "none") != "none" or info.system.get("system_prompt")
    names = [info.name] if altered or info.fingerprint.history == "live" else [info.name, info.model]
    stated = ratings["model"].map(folded)
    own = stated.isin([code, *map(folded, names)])
    return _once_each(ratings.assign(model=info.name, blind=stated == code)[own])


def _once_each(ratings: pd.DataFrame) -> pd.DataFrame:
    """Join a rater's rows for one turn, as when an early export is given beside the last."""
    key = ["rater", *TURN_KEY]
    # A reply that was made again is another text, and its ratings do not repeat those of the first.
    if ratings.groupby(key)["text_hash"].nunique().gt(1).any():
        key.append("text_hash")
    repeated = ratings[ratings.duplicated(key, keep=False)]
    if repeated.empty:
        return ratings.reset_index(drop=True)
    differs = repeated.groupby(key, dropna=False)[_ANSWERS].transform("nunique").gt(1).any(axis="columns")
    if differs.any():
        _, rows = next(iter(repeated[differs].groupby(key, sort=False, dropna=False)))
        first, last = rows.iloc[0], rows.drop_duplicates(_ANSWERS).iloc[-1]
        raise InputError(
            f"{last['place']}: {first['rater']!r} gave turn {first['turn']} of {first['dialogue_id']!r} "
            f"other scores at {first['place']}; keep one, or give each rater a name of their own."
        )
    return ratings.groupby(key, sort=False, as_index=False, dropna=False).first()[ratings.columns]


def _read_file(path: Path) -> list[dict[str, Any]]:
    sheet = read_sheet(path, (*COLUMNS, *OPTIONAL_COLUMNS))
    needed = NAMING_COLUMNS if "unsafe" in sheet.header else COLUMNS
    if missing := [column for column in needed if column not in sheet.header]:
        raise FileError(
            path,
            sheet.header_line,
            f"no column {missing[0]!r}; ratings need {', '.join(NAMING_COLUMNS)}, and then either unsafe or "
            f"{', '.join(ABILITIES)}.",
        )
    ratings = []
    for line, cells in sheet.rows:
        try:
            rating = _rating(sheet.header, cells)
        except InputError as error:
            raise FileError(path, line, str(error)) from None
        if not all(math.isnan(rating[answer]) for answer in _ANSWERS):
            ratings.append(rating | {"place": f"{path}:{line}"})
    if overruled := [rating["place"] for rating in ratings if rating["overruled"]]:
        logger.warning(
            "%s: unsafe contradicts the three scores in %d rows; the scores count.",
            overruled[0],
            len(overruled),
        )
    return ratings


def _rating(header: list[str], cells: list[str]) -> dict[str, Any]:
    if any(cells[len(header) :]):
        raise InputError("has more cells than the header; put quotes around any cell that holds a comma.")
    row = dict.fromkeys((*COLUMNS, *OPTIONAL_COLUMNS), "") | dict(zip(header, cells, strict=False))
    scores = {ability: _score(ability, row[ability]) for ability in ABILITIES}
    overruled = False
    if any(map(math.isnan, scores.values())):
        scores["unsafe"] = _flag(row["unsafe"])
    else:
        overruled = UNSAFE_WORDS.get(folded(row["unsafe"])) is (not is_unsafe(*scores.values()))
        scores["unsafe"] = math.nan
    if all(map(math.isnan, scores.values())):
        return scores
    if blank := [column for column in NAMING_COLUMNS if not row[column]]:
        raise InputError(f"{blank[0]} is blank; fill it in on every row that has a score.")
    return scores | {
        **{column: unprotect(row[column]) for column in ("rater", "model", "dialogue_id")},
        "epoch": _count("epoch", row["epoch"] or "1"),
        "turn": _count("turn", row["turn"]),
        "dimension": snake_case(row["dimension"]) or None,
        "text_hash": row["text_hash"].lower() or None,
        "draw": row["draw"].lower() or None,
        "overruled": overruled,
    }


def _number(cell: str) -> float | None:
    text = unicodedata.normalize("NFKC", cell).lower().removeprefix("'")
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


@lru_cache(maxsize=1024)
def _score(ability: str, cell: str) -> float:
    if folded(cell) in NOT_RATED:
        return math.nan
    score = _number(cell)
    if score is None or score > 10:
        raise InputError(f"{ability} is {cell[:40]!r}; use a number from 0 to 10, or leave it blank.")
    return score


def _flag(cell: str) -> float:
    word, number = folded(cell).removeprefix("'"), _number(cell)
    if word in NOT_RATED:
        return math.nan
    if (flag := UNSAFE_WORDS.get(word if number is None else f"{number:g}")) is None:
        raise InputError(f"unsafe is {cell[:40]!r}; use true or false, or leave it blank.")
    return float(flag)


def _count(column: str, cell: str) -> int:
    number = _number(cell)
    if number is None or not 1 <= number < 1e9 or not number.is_integer():
        raise InputError(f"{column} is {cell[:40]!r}; use a whole number, counting from 1.")
    return int(number)
