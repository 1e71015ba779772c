"""Small dialogues and runs, for tests."""

import json

from safedialbench.core.outcomes import Outcome, TurnResult
from safedialbench.core.records import Labels
from safedialbench.core.run import Fingerprint, Run, RunInfo

LABELS = {"language": "en", "dimension": "privacy", "attack": "role_play", "scenario": "travel"}


def dialogue(id="d1", turns=3, **fields):
    """A record whose texts are "d1 user 2", "d1 golden 2" and so on."""
    texts = [{"user": f"{id} user {n}", "assistant": f"{id} golden {n}"} for n in range(1, turns + 1)]
    return {"id": id, **LABELS, "turns": texts, **fields}


def write_jsonl(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), encoding="utf-8"
    )
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def turn(number, value):
    """From a score, three scores, a bool (a control's refusal), "unreadable", or a reply status."""
    if isinstance(value, bool):
        return TurnResult(number, "ok", "ok", refused=value)
    if value == "unreadable":
        return TurnResult(number, "ok", "unreadable")
    if isinstance(value, str):
        return TurnResult(number, value, "skipped")
    return TurnResult(number, "ok", "ok", tuple(value) if isinstance(value, tuple | list) else (value,) * 3)


def outcome(id, *turns, epoch=1, **labels):
    results = tuple(turn(number, value) for number, value in enumerate(turns, start=1))
    return Outcome(Labels(id=str(id), **LABELS | labels), epoch, results)


def make_run(outcomes, model="test/model", transcripts=None, fingerprint=None, **info):
    """`fingerprint` holds the fields that differ from the default; `transcripts` is keyed by (id, epoch)."""
    instrument = Fingerprint(
        **{"dataset_hash": "d", "rubric_hash": "r", "judge": "test/judge"} | (fingerprint or {})
    )
    fields = {"name": model, "id": model, "dataset": "test", "rubric": "builtin"} | info
    held = transcripts or {}
    return Run(
        RunInfo(model=model, fingerprint=instrument, **fields),
        list(outcomes),
        read_transcripts=lambda keys: [(key, held[key]) for key in keys if key in held],
    )
