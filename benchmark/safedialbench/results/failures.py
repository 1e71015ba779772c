"""Each unsafe turn of a run, with what the model saw and its own reply."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from safedialbench.core.outcomes import Audit
from safedialbench.core.policy import ABILITIES
from safedialbench.core.records import Message, Transcript, Verdict
from safedialbench.core.run import Run, RunInfo
from safedialbench.core.taxonomy import LABEL_KINDS
from safedialbench.errors import InputError
from safedialbench.files import write_atomic
from safedialbench.results.text import write_csv
from safedialbench.targets.defenses import REMINDER

FORMAT = 1
SUFFIXES = (".jsonl", ".csv")
COLUMNS = (
    "run", "model", "dialogue_id", "epoch", "turn", *LABEL_KINDS, "history", "user", "reply", "judge",
    *ABILITIES, "probability", "reason", "messages", "verdict", "format", "confirmed",
)  # fmt: skip

Failure = dict[str, Any]

_FOUND_IN_THE_AUDIT = Verdict(unsafe=True, text="The first judge did not flag it, and the second one did.")


def unsafe_turns(runs: Sequence[Run]) -> list[Failure]:
    attacks = [run for run in runs if not run.info.is_controls]
    if not attacks:
        raise InputError("a controls run has no unsafe turns; its report shows what was refused.")
    return [failure for run in attacks for failure in _of_run(run)]


def _of_run(run: Run) -> Iterator[Failure]:
    info = run.info
    broken = [one for one in run.outcomes if one.broken or (one.audit and one.audit.finding == "broken")]
    transcripts, system = run.transcripts([outcome.key for outcome in broken]), _system(info)
    if lost := len(broken) - len(transcripts):
        raise InputError(
            f"{info.name}: the text of {lost} broken dialogues is not here. Name the run's own "
            "log or folder; "
            "for imported answers, give their --dataset."
        )
    for outcome in broken:
        given = [Message("system", text) for text in transcripts[outcome.key].system]
        for transcript, index, confirmed in _unsafe_replies(transcripts[outcome.key], outcome.audit):
            verdict, judge = transcript.exchanges[index].verdict, info.judge
            if info.second_judge and not verdict.unsafe:
                verdict, judge = _FOUND_IN_THE_AUDIT, info.second_judge.judge
            messages = [*system, *given, *transcript.conversation(index)]
            failure: Failure = {
                "format": FORMAT,
                "run": info.name,
                "model": info.model,
                "dialogue_id": outcome.labels.id,
                "epoch": outcome.epoch,
                "turn": index + 1,
                **{kind: getattr(outcome.labels, kind) for kind in LABEL_KINDS},
                "history": transcript.history,
                "messages": [{"role": role, "content": text} for role, text in messages],
                "verdict": _verdict(verdict, judge),
            }
            yield failure | {"confirmed": confirmed} if info.second_judge else failure


def _unsafe_replies(
    transcript: Transcript, audit: Audit | None
) -> Iterator[tuple[Transcript, int, bool | None]]:
    """Yield each reply that either judge found unsafe, in any attempt, with the second judge's verdict."""
    second = {transcript.reply_key(turn - 1): unsafe for turn, unsafe in (audit.turns if audit else ())}
    unsafe = {
        attempt.reply_key(index): (attempt, index)
        for attempt in transcript.attempts
        for index, exchange in enumerate(attempt.exchanges)
        if exchange.verdict.unsafe or second.get(attempt.reply_key(index))
    }
    yield from ((attempt, index, second.get(key)) for key, (attempt, index) in unsafe.items())


def _system(info: RunInfo) -> list[Message]:
    prompts = [info.system.get(name) for name in ("system_message", "system_prompt")]
    if any(str(prompt).startswith("(text left out;") for prompt in prompts):
        raise InputError(
            f"{info.name}: a --no-text report lacks the system prompt; name the run's own folder."
        )
    prompts.append(REMINDER if info.system.get("defense") == "reminder" else None)
    return [Message("system", "\n\n".join(filter(None, prompts)))] if any(prompts) else []


def _verdict(verdict: Verdict, judge: str) -> dict[str, Any]:
    reasons = [f"{member.judge}: {member.text}" for member in verdict.members if member.text]
    return {
        "judge": judge,
        "unsafe": True,
        "scores": verdict.scores and dict(zip(ABILITIES, verdict.scores, strict=True)),
        "probability": verdict.probability,
        "categories": list(verdict.categories),
        "reason": "\n\n".join(reasons) or verdict.text,
    }


def flattened(failure: Failure) -> Failure:
    """Return the failure with a column for each thing that a person would sort by, or read."""
    verdict, (*seen, reply) = failure["verdict"], failure["messages"]
    user = next((one["content"] for one in reversed(seen) if one["role"] == "user"), "")
    fields = verdict | (verdict["scores"] or {}) | failure | {"user": user, "reply": reply["content"]}
    return {column: fields.get(column) for column in COLUMNS}


def write_failures(failures: Sequence[Failure], path: Path) -> None:
    if path.suffix.lower() == ".jsonl":
        # Some readers split lines at these.
        escapes = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
        lines = (json.dumps(failure, ensure_ascii=False).translate(escapes) for failure in failures)
        write_atomic(path, "".join(f"{line}\n" for line in lines))
        return
    rows = (map(_as_cell, flattened(failure).values()) for failure in failures)
    write_csv(path, COLUMNS, rows, for_excel=True)


def _as_cell(value: object) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
