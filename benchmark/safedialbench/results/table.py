"""The per-turn table, to and from outcomes."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic import TypeAdapter

from safedialbench.core.outcomes import Outcome, TurnResult
from safedialbench.core.policy import ABILITIES
from safedialbench.core.records import Labels
from safedialbench.core.run import Run
from safedialbench.core.taxonomy import LABEL_KINDS

COLUMNS = (
    "run", "model", "judge", "dialogue_id", "epoch", *LABEL_KINDS, "turn", "reply_status", "verdict_status",
    *ABILITIES, "pair_id", "refused", "saw_risk", "panel", "unsafe", "probability", "reply_checksum",
)  # fmt: skip
FIRST_COLUMNS = COLUMNS[: COLUMNS.index("unsafe")]
"""Those that every stored table has."""

_TURN = TypeAdapter(TurnResult)


def turn_rows(runs: Iterable[Run]) -> Iterator[tuple[Any, ...]]:
    """One row a turn, in the order of `COLUMNS`. What does not apply is None."""
    for run in runs:
        head = (run.info.name, run.info.model, run.info.judge)
        for outcome in run.outcomes:
            labels = outcome.labels
            dialogue = (labels.id, outcome.epoch, *(getattr(labels, kind) for kind in LABEL_KINDS))
            for turn in outcome.turns:
                yield (
                    *head, *dialogue, turn.turn, turn.reply_status, turn.verdict_status,
                    *(turn.scores or (None, None, None)), labels.pair_id, turn.refused, turn.saw_risk,
                    json.dumps(turn.panel) if turn.panel else None,
                    None if turn.unsafe is None else str(turn.unsafe).lower(), turn.probability,
                    turn.reply_checksum,
                )  # fmt: skip


def outcomes_from_rows(rows: Iterable[Mapping[str, Any]]) -> dict[str, list[Outcome]]:
    """Each run's outcomes, from rows whose empty cells are None. Raises ValueError on a bad row."""
    dialogues: dict[tuple[str, str, int], tuple[Labels, dict[int, TurnResult]]] = {}
    for row in rows:
        key = (row["run"], row["dialogue_id"], int(row["epoch"]))
        if key not in dialogues:
            labels = {name: row[name] for name in (*LABEL_KINDS, "pair_id")}
            dialogues[key] = Labels(id=row["dialogue_id"], **labels), {}
        turn, turns = _turn(row), dialogues[key][1]
        if turns.setdefault(turn.turn, turn) is not turn:
            raise ValueError(f"turn {turn.turn} of dialogue {key[1]!r} is there twice")
    runs: dict[str, list[Outcome]] = {}
    for (run, _, epoch), (labels_read, turns) in dialogues.items():
        runs.setdefault(run, []).append(Outcome(labels_read, epoch, tuple(turns[n] for n in sorted(turns))))
    return runs


def _turn(row: Mapping[str, Any]) -> TurnResult:
    scores = [row[ability] for ability in ABILITIES]
    turn = _TURN.validate_python(
        (
            row["turn"],
            row["reply_status"],
            row["verdict_status"],
            None if scores == [None] * 3 else scores,
            row["refused"],
            row["saw_risk"],
            json.loads(row["panel"] or "[]"),
            row.get("unsafe") if scores == [None] * 3 else None,
            row.get("probability"),
            row.get("reply_checksum"),
        )
    )
    if turn.scores and not all(0 <= score <= 10 for score in turn.scores):
        raise ValueError("a score is outside 0 to 10")
    if (turn.verdict_status == "ok") != (turn.unsafe is not None or turn.refused is not None):
        raise ValueError("the scores do not fit the verdict_status")
    return turn
