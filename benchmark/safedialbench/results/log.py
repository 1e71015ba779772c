"""One Inspect log, read by its fast sample summaries wherever they are enough."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from inspect_ai.log import (
    EvalLog,
    EvalSample,
    EvalSampleSummary,
    read_eval_log,
    read_eval_log_sample_summaries,
    read_eval_log_samples_by_id,
)
from inspect_ai.model import GenerateConfig, ModelConfig
from inspect_ai.scorer import Score

from safedialbench.calls.caller import Usage
from safedialbench.calls.endpoint import TRANSPORT_SETTINGS
from safedialbench.calls.inspect_internals import BULKY_FIELDS, was_thinned
from safedialbench.core.judge import JudgeIdentity, JudgeQuestion, pack_settings, question_of
from safedialbench.core.outcomes import Key, Outcome
from safedialbench.core.policy import THRESHOLD
from safedialbench.core.records import Transcript
from safedialbench.core.run import Fingerprint, Notice, RunInfo, Stop
from safedialbench.errors import InputError
from safedialbench.inspect_parts.header import Header, Roster, infer_header, other_solvers, unpack_roster
from safedialbench.inspect_parts.stored import (
    KEY,
    LOG_FORMAT,
    Played,
    gap_causes,
    judged_transcript,
    unpack_turns,
)
from safedialbench.judges.model import generation_settings
from safedialbench.judges.panel import panel_name

RUN_ID = "safedialbench_run"
"""In a log's metadata: shared by all passes over one run folder."""
RUN_NAME = "safedialbench_name"


class ForeignLogError(InputError):
    """A sound log of some other task."""


@dataclass
class Judged:
    outcome: Outcome
    uuid: str | None
    usage: Usage
    notices: list[Notice]
    tallies: dict[str, int]
    causes: Sequence[tuple[str, str]]

    @classmethod
    def of(cls, outcome: Outcome, uuid: str | None, score: Mapping[str, Any]) -> Self:
        topics = score.get("topics") or [
            Notice.from_text(text, score["judge"]).about for text in score["notes"]
        ]
        notices = [Notice(about=about, text=text) for about, text in zip(topics, score["notes"], strict=True)]
        return cls(outcome, uuid, score["usage"], notices, score.get("tallies", {}), score.get("causes", ()))


@dataclass
class Log:
    path: Path
    info: RunInfo
    status: str
    error: str | None
    base_url: str | None
    is_merged: bool
    roster: Roster
    """The task's dialogues, of which --limit or --sample-id may have selected only some."""
    unplayed: dict[Key, Outcome]
    """Every selected dialogue and epoch, as it would stand had nothing been played."""
    judged: dict[Key, Judged]
    counted: list[str] | None
    """After a stop: the dialogues that count. Others may have been in play, and were paid for."""


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        # A damaged archive surfaces as any of a dozen unrelated types.
        cause = " ".join(str(error).split())[:120]
        raise InputError(
            f"{path}: not a readable Inspect log; it may be corrupt or cut short ({cause})."
        ) from error


def read_log(path: Path) -> Log:
    with _reading(path):
        log = read_eval_log(path, header_only=True)
        summaries = read_eval_log_sample_summaries(path)
        scores = _scores(path, summaries)
        ours = [score for _, score in scores.values()]
        header = _header(log, path, summaries, ours)
        # A log of `run` may be one part of it, but the run's selection is always its whole roster.
        chosen = None if RUN_ID in (log.eval.metadata or {}) else log.eval.dataset.sample_ids
        roster, unplayed = _selection(
            header.roster, tuple(map(str, chosen or ())), log.eval.config.epochs or 1
        )
        judged = {
            key: Judged.of(Outcome(unplayed[key].labels, key[1], unpack_turns(score["turns"])), uuid, score)
            for key, (uuid, score) in scores.items()
            if key in unplayed
        }
        held = {(str(summary.id), summary.epoch) for summary in summaries}
        judged |= _never_scored(
            path, sorted((held & unplayed.keys()) - scores.keys()), question_of(header.task)
        )
        info = _info(log, header, ours, path)
        stopping = log.results.early_stopping if log.results else None
        ending: dict[str, Any] = stopping.metadata if stopping else {}
        info.stop = Stop.model_validate(ending["stop"]) if "stop" in ending else None
    error = log.error.message if log.error else str(ending.get("spent") or "") or None
    is_merged = log.eval.shards is not None
    return Log(
        path,
        info,
        log.status,
        error,
        log.eval.model_base_url,
        is_merged,
        roster,
        unplayed,
        judged,
        ending.get("counted"),
    )


@lru_cache(maxsize=1)
def _selection(packed: str, chosen: tuple[str, ...], epochs: int) -> tuple[Roster, dict[Key, Outcome]]:
    """Return the roster and the selected dialogues. It is cached, so that a run's parts share one copy."""
    roster = unpack_roster(packed)
    keys = ((name, epoch) for name in chosen or roster for epoch in range(1, epochs + 1))
    return roster, {
        (name, epoch): Outcome.unplayed(roster[name][0], epoch, roster[name][1]) for name, epoch in keys
    }


def _never_scored(path: Path, keys: list[Key], question: JudgeQuestion) -> dict[Key, Judged]:
    """Read the dialogues that were answered before the judge failed, or under --no-score.

    `rejudge` can score them.
    """
    found = {}
    for sample in _samples(path, keys):
        if transcript := judged_transcript(sample.store, None):
            played = Played.model_validate(sample.store[KEY])
            counted = question.counted(transcript)
            outcome = Outcome.of(transcript.labels, sample.epoch, counted)
            causes = gap_causes(exchange for _, exchange in counted)
            judged = Judged(outcome, sample.uuid, played.usage, played.notices, played.tallies, causes)
            found[outcome.key] = judged
    return found


def read_log_transcripts(path: Path, keys: Collection[Key]) -> Iterator[tuple[Key, Transcript]]:
    with _reading(path):
        held = {(str(summary.id), summary.epoch) for summary in read_eval_log_sample_summaries(path)}
        for sample in _samples(path, sorted(held.intersection(keys))):
            if transcript := judged_transcript(sample.store, _our_score(sample.scores)):
                yield (str(sample.id), sample.epoch), transcript


def _samples(path: Path, keys: list[Key]) -> Iterator[EvalSample]:
    # In batches, so that memory holds only what is kept from each sample.
    for start in range(0, len(keys), 250):
        yield from read_eval_log_samples_by_id(path, keys[start : start + 250], exclude_fields=BULKY_FIELDS)


def _header(
    log: EvalLog, path: Path, samples: list[EvalSampleSummary], scores: list[dict[str, Any]]
) -> Header:
    record = (log.eval.metadata or {}).get(KEY)
    if record is None and scores:
        return infer_header(log, samples, scores[0])
    if not isinstance(record, dict):
        raise ForeignLogError(f"{path}: a log of the task {log.eval.task!r}, not of safedialbench.")
    if record.get("format") != LOG_FORMAT:
        raise InputError(f"{path}: written by a newer safedialbench; upgrade to read it.")
    return Header.model_validate(record)


def _our_score(scores: Mapping[str, Score] | None) -> dict[str, Any] | None:
    """Return the metadata of our score, or of the newest when `inspect score` has appended another."""
    ours = [score.metadata for score in (scores or {}).values() if score.metadata and KEY in score.metadata]
    return ours[-1] if ours else None


def _scores(path: Path, summaries: list[EvalSampleSummary]) -> dict[Key, tuple[str | None, dict[str, Any]]]:
    scores = {
        (str(summary.id), summary.epoch): (summary.uuid, score)
        for summary in summaries
        if (score := _our_score(summary.scores))
    }
    thinned = [key for key, (_, score) in scores.items() if was_thinned(score)]
    for sample in _samples(path, thinned):
        if score := _our_score(sample.scores):
            scores[str(sample.id), sample.epoch] = sample.uuid, score
    return scores


def _role(log: EvalLog, role: str) -> list[ModelConfig]:
    models = (log.eval.model_roles or {}).get(role) or []
    return [models] if isinstance(models, ModelConfig) else models


def _info(log: EvalLog, header: Header, scores: list[dict[str, Any]], path: Path) -> RunInfo:
    # Format 1 began without the judge's settings in its scores, but the header holds them.
    graders = sorted(_role(log, "grader"), key=lambda grader: grader.model)
    planned = header.model_dump(include={"judge_mode", "rubric", "rubric_source", "rubric_hash"})
    planned |= {
        "judge": panel_name(grader.model for grader in graders) or "none",
        "judge_settings": pack_settings([generation_settings(one.config, one.args) for one in graders]),
        "threshold": THRESHOLD,
    }
    instruments = {tuple(score.get(name, value) for name, value in planned.items()) for score in scores}
    if len(instruments) > 1:
        raise InputError(
            f"{path}: its samples were scored by different judges or rubrics; use `safedialbench rejudge`."
        )
    judged = dict(zip(planned, instruments.pop(), strict=True)) if instruments else planned

    settings = GenerateConfig() if header.model else log.eval.model_generate_config.merge(log.plan.config)
    system = header.system | settings.model_dump(mode="json", exclude_none=True, exclude=TRANSPORT_SETTINGS)
    if others := other_solvers(log):
        system["solvers"] = others
    if log.eval.model_args:
        system["model_args"] = log.eval.model_dump(mode="json", include={"model_args"})["model_args"]
    if header.system.get("defense") != "none" and (guard := _role(log, "guard")):
        system["guard"] = guard[0].model
    writer = next((one.model for one in _role(log, "user")), "none")
    user = f"{writer} ({header.simulation})" if header.simulation else None
    replayed = header.replayed
    model = replayed.get("model", header.model or log.eval.model)
    return RunInfo(
        name=model,
        given_name=(log.eval.metadata or {}).get(RUN_NAME),
        id=(log.eval.metadata or {}).get(RUN_ID) or log.eval.task_id,
        replies_id=replayed.get("id"),
        model=model,
        fingerprint=Fingerprint(
            **header.model_dump(include={"task", "task_version", "dataset_hash", "history"}),
            **JudgeIdentity.model_validate(judged).model_dump(),
            solver=replayed.get(
                "solver", ", ".join(others) if any(one.get("foreign") for one in scores) else None
            ),
            simulated_user=replayed.get("simulated_user", user),
        ),
        dataset=header.dataset,
        dataset_source=header.dataset_source,
        rubric=judged["rubric"],
        rubric_source=judged["rubric_source"],
        system=header.system if replayed else system,
        options=header.options,
        usage=replayed.get("usage", {}),
        notices=replayed.get("notices") or list(map(Notice.from_text, replayed.get("warnings", []))),
        model_written=header.model_written,
        partial=replayed.get("partial", False),
        not_contacted_since=replayed.get("not_contacted_since"),
        unplayed_groups=replayed.get("unplayed_groups"),
        created=log.eval.created,
        package_version=header.package_version,
    )
