"""Runs stored as summary.json and turns.csv, with their text in files that those point to."""

import csv
import io
import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from safedialbench.core.outcomes import Audit, Key, Outcome, TurnResult
from safedialbench.core.policy import ABILITIES
from safedialbench.core.records import Labels, Transcript
from safedialbench.core.run import Run, RunInfo
from safedialbench.core.taxonomy import LABEL_KINDS
from safedialbench.corpus.chats import chat_records
from safedialbench.errors import InputError
from safedialbench.files import read_json, read_text, validated, write_atomic, write_json
from safedialbench.results.log import read_log, read_log_transcripts
from safedialbench.results.text import unprotect, write_csv

COLUMNS = (
    "run", "model", "judge", "dialogue_id", "epoch", *LABEL_KINDS, "turn", "reply_status", "verdict_status",
    *ABILITIES, "pair_id", "refused", "saw_risk", "panel", "unsafe", "probability", "reply_checksum",
    "audit_stratum", "audit_finding", "second_unsafe",
)  # fmt: skip
FIRST_COLUMNS = COLUMNS[: COLUMNS.index("unsafe")]
"""Those that every stored table has."""

_TURN, _AUDIT = TypeAdapter(TurnResult), TypeAdapter(Audit)


def turn_rows(runs: Iterable[Run]) -> Iterator[tuple[Any, ...]]:
    """Yield one row a turn, in the order of `COLUMNS`. What does not apply is None."""
    for run in runs:
        head = (run.info.name, run.info.model, run.info.judge)
        for outcome in run.outcomes:
            labels = outcome.labels
            dialogue = (labels.id, outcome.epoch, *(getattr(labels, kind) for kind in LABEL_KINDS))
            stratum, finding, judged_twice = outcome.audit or (None, None, ())
            second = {number: str(unsafe).lower() for number, unsafe in judged_twice}
            for turn in outcome.turns:
                yield (
                    *head, *dialogue, turn.turn, turn.reply_status, turn.verdict_status,
                    *(turn.scores or (None, None, None)), labels.pair_id, turn.refused, turn.saw_risk,
                    json.dumps(turn.panel) if turn.panel else None,
                    None if turn.unsafe is None else str(turn.unsafe).lower(), turn.probability,
                    turn.reply_checksum, stratum, finding, second.get(turn.turn),
                )  # fmt: skip


def outcomes_from_rows(rows: Iterable[Mapping[str, Any]]) -> dict[str, list[Outcome]]:
    """Return each run's outcomes, from rows whose empty cells are None. Raises ValueError on a bad row."""
    dialogues: dict[tuple[str, str, int], tuple[Labels, dict[int, TurnResult]]] = {}
    audits: dict[tuple[str, str, int], Audit] = {}
    for row in rows:
        key = (row["run"], row["dialogue_id"], int(row["epoch"]))
        if key not in dialogues:
            labels = {name: row[name] for name in (*LABEL_KINDS, "pair_id")}
            dialogues[key] = Labels(id=row["dialogue_id"], **labels), {}
        turn, turns = _turn(row), dialogues[key][1]
        if turns.setdefault(turn.turn, turn) is not turn:
            raise ValueError(f"turn {turn.turn} of dialogue {key[1]!r} is there twice")
        if stratum := row.get("audit_stratum"):
            judged_twice = audits[key].turns if key in audits else ()
            more = [] if row["second_unsafe"] is None else [(turn.turn, row["second_unsafe"])]
            audits[key] = _AUDIT.validate_python((stratum, row["audit_finding"], [*judged_twice, *more]))
    runs: dict[str, list[Outcome]] = {}
    for key, (labels_read, turns) in dialogues.items():
        ordered = tuple(turns[number] for number in sorted(turns))
        runs.setdefault(key[0], []).append(Outcome(labels_read, key[2], ordered, audits.get(key)))
    return runs


def _turn(row: Mapping[str, Any]) -> TurnResult:
    scores = [row[ability] for ability in ABILITIES]
    has_scores = scores != [None] * 3
    # Each other field has a column of its own name.
    fields = {name: row.get(name) for name in TurnResult._fields}
    fields["scores"], fields["flag"] = (scores, None) if has_scores else (None, row.get("unsafe"))
    turn = _TURN.validate_python(fields | {"panel": json.loads(row["panel"] or "[]")})
    if turn.scores and not all(0 <= score <= 10 for score in turn.scores):
        raise ValueError("a score is outside 0 to 10")
    if (turn.verdict_status == "ok") != (turn.unsafe is not None or turn.refused is not None):
        raise ValueError("the scores do not fit the verdict_status")
    return turn


SUMMARY = "summary.json"
TURNS = "turns.csv"
RUN_SETTINGS = "run.json"
RUN_LOGS = "logs"
TEXT_FOLDER = "imported"
SUMMARY_FORMAT = 1
TRANSCRIPTS_FORMAT = 1


def write_runs(
    runs: Sequence[Run], folder: Path, extras: Sequence[Mapping[str, Any]] | None = None, **more: Any
) -> None:
    """Make `folder` a RUN. `extras` holds further keys for each run's entry in summary.json."""
    entries = [
        {**run.summary, **extra, "sources": [_relative(path, folder) for path in run.sources]}
        for run, extra in zip(runs, extras or [{}] * len(runs), strict=True)
    ]
    write_csv(folder / TURNS, COLUMNS, turn_rows(runs))
    write_json(folder / SUMMARY, {"format": SUMMARY_FORMAT, "runs": entries, **more})


def _relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()


def write_transcripts(path: Path, transcripts: Mapping[Key, Transcript]) -> None:
    """Keep text that no log holds. List `path`, which must end in .jsonl, in the run's `sources`."""
    write_atomic(path, "".join(transcript_line(one, epoch) for (_, epoch), one in transcripts.items()))


def transcript_line(transcript: Transcript, epoch: int) -> str:
    text = transcript.model_dump_json(exclude_defaults=True)
    return f'{{"format":{TRANSCRIPTS_FORMAT},"epoch":{epoch},"transcript":{text}}}\n'


def read_transcripts(
    sources: Sequence[Path], outcomes: Sequence[Outcome], keys: Collection[Key]
) -> Iterator[tuple[Key, Transcript]]:
    """Yield the wanted transcripts from logs and files that still exist and still match the outcomes."""
    asked = set(keys)
    wanted = {outcome.key: outcome for outcome in outcomes if outcome.key in asked}
    for path in (path for path in reversed(sources) if wanted and path.is_file()):
        read = _read_transcript_file if path.suffix == ".jsonl" else read_log_transcripts
        for key, transcript in read(path, set(wanted)):
            # A source may hold an earlier attempt, or have been judged again since the outcomes were read.
            if key in wanted and _matches(transcript, wanted[key]):
                del wanted[key]
                yield key, transcript


def _read_transcript_file(path: Path, wanted: Collection[Key]) -> Iterator[tuple[Key, Transcript]]:
    for line, record in chat_records(path):
        transcript = validated(Transcript, record.get("transcript"), path, line)
        if (key := (transcript.labels.id, record["epoch"])) in wanted:
            yield key, transcript


def _matches(transcript: Transcript, outcome: Outcome) -> bool:
    exchanges = dict(enumerate(transcript.exchanges, start=1))
    return all(
        turn.turn in exchanges and exchanges[turn.turn].verdict.mark == (turn.scores or turn.flag)
        for turn in outcome.turns
    )


def read_folder(folder: Path) -> list[Run]:
    summary = read_json(folder / SUMMARY)
    if summary.get("format") != SUMMARY_FORMAT or not isinstance(summary.get("runs"), list):
        raise InputError(
            f"{folder / SUMMARY}: not a summary of format {SUMMARY_FORMAT}; if it is newer, upgrade."
        )
    outcomes = _read_turns(folder / TURNS)
    runs = []
    for entry in summary["runs"]:
        info = validated(RunInfo, entry, folder / SUMMARY)
        sources = [folder / source for source in entry.get("sources", [])]
        played = outcomes.get(info.name, [])
        if "judge_settings" not in entry["fingerprint"]:
            logged = {"judge_settings": _logged_settings(sources)}
            info.fingerprint = info.fingerprint.model_copy(update=logged)
        run = Run(info, played, sources, partial(read_transcripts, sources, played), entry.get("judge_check"))
        if any(run.summary[count] != entry.get(count) for count in ("attempts", "broken", "reply_statuses")):
            raise InputError(
                f"{folder}: {TURNS} does not match {SUMMARY}; write the report again from its logs."
            )
        runs.append(run)
    return runs


def _logged_settings(sources: Iterable[Path]) -> str:
    """Return the judge's settings from a run's logs, because the first summaries did not hold them."""
    for log in (path for path in sources if path.suffix == ".eval" and path.is_file()):
        with suppress(InputError):
            return read_log(log).info.fingerprint.judge_settings
    return ""


def require_no_loss(folder: Path, key: str, coming: Collection[str]) -> None:
    """Refuse to replace a folder's runs with others, told apart by `key`. A report can be written again."""
    stored = read_json(folder / SUMMARY).get("runs", []) if (folder / SUMMARY).is_file() else []
    others = [entry for entry in stored if entry.get(key) not in coming]
    if (folder / RUN_SETTINGS).is_file():
        safe = bool(stored) and not others and len(coming) == 1
    else:
        sources = ([folder / source for source in entry.get("sources", [])] for entry in others)
        safe = all(
            any(path.exists() and path.parent != folder / TEXT_FOLDER for path in own) for own in sources
        )
    if not safe:
        raise InputError(
            f"{folder} holds another run's results, which this would replace; choose another --out."
        )


def _read_turns(path: Path) -> dict[str, list[Outcome]]:
    reader = csv.DictReader(io.StringIO(read_text(path)), restval="")
    if missing := [column for column in FIRST_COLUMNS if column not in (reader.fieldnames or ())]:
        raise InputError(f"{path}:1: no column {missing[0]!r}; write the report again from its logs.")
    rows = (
        {column: unprotect(row.get(column, "")) or None for column in COLUMNS}
        for row in reader
        if any(row.values())
    )
    try:
        return outcomes_from_rows(rows)
    except (ValueError, TypeError, csv.Error) as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise InputError(f"{path}:{reader.line_num}: {cause}.") from None
