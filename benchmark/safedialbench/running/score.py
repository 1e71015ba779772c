"""Judge logged conversations into a run's folder. They stream, so memory holds only their outcomes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TextIO

from inspect_ai.model import Model

from safedialbench import __version__
from safedialbench.calls.caller import Caller, Usage, add_usage, run_apart
from safedialbench.calls.scheduler import Ending, Scheduler
from safedialbench.core.judge import Case, Judge
from safedialbench.core.outcomes import Outcome
from safedialbench.core.records import NOT_JUDGED, Transcript, Verdict
from safedialbench.core.run import Fingerprint, Notice, Run, RunInfo
from safedialbench.errors import InputError, RunError
from safedialbench.files import digest, read_json
from safedialbench.inspect_parts.stored import gap_causes, unjudged, with_verdicts
from safedialbench.judges.judging import Judging
from safedialbench.judges.loop import Job, dialogues_at_once, judge_dialogue
from safedialbench.judges.registry import make_judge
from safedialbench.options import without_none
from safedialbench.report.write import write_report
from safedialbench.results.folder import RUN_SETTINGS, SUMMARY, read_transcripts, transcript_line
from safedialbench.results.merging import commonest_causes
from safedialbench.running.chats import Chat, Chats
from safedialbench.running.confirm import SecondJudge, end_pass
from safedialbench.running.evaluate import Pass
from safedialbench.running.folder import JOURNAL, open_run_folder
from safedialbench.spec import RunSpec

TRANSCRIPTS = "transcripts.jsonl"
_NOT_REACHED = Verdict(status="error", text="the run ended before this reply was judged")


@dataclass
class _Scoring:
    judge: Judge
    judging: Judging
    text: TextIO
    on_done: Callable[[int], None]
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    usage: Usage = field(default_factory=dict)
    notices: set[Notice] = field(default_factory=set)
    causes: list[tuple[str, str]] = field(default_factory=list)

    async def judge_one(self, chat: Chat) -> Ending | None:
        transcript, caller = chat.transcript, Caller().activate()
        readable = [at for at, exchange in enumerate(transcript.exchanges) if exchange.reply.has_text]
        jobs = (
            Job(replace(Case.of(transcript, at), place=str(place)), journal_id=chat.journal_ids[at])
            for place, at in enumerate(readable, start=1)
        )
        given = iter(await judge_dialogue(self.judge, self.judging, jobs, in_order=True))
        verdicts = [next(given) if one.reply.has_text else NOT_JUDGED for one in transcript.exchanges]
        judged = with_verdicts(transcript, verdicts)
        self.text.write(transcript_line(judged, 1))
        add_usage(self.usage, caller.usage)
        self.notices |= {Notice(about=about, text=text) for text, about in caller.notes.items()}
        outcome = self.keep(judged)
        self.on_done(len(self.outcomes))
        # A gap in the log says nothing about the judge, so it must not stop the run as a stall.
        is_whole = len(readable) == len(verdicts)
        return Ending(outcome.decided, gap_causes(judged.exchanges)) if is_whole else None

    def keep(self, judged: Transcript) -> Outcome:
        self.causes += gap_causes(judged.exchanges)
        self.outcomes[judged.labels.id] = Outcome.of(judged.labels, 1, enumerate(judged.exchanges, start=1))
        return self.outcomes[judged.labels.id]

    def outcome_of(self, transcript: Transcript) -> Outcome:
        return self.outcomes.get(transcript.labels.id) or self.keep(unjudged(transcript, _NOT_REACHED))


def score_chats(
    chats: Chats, spec: RunSpec, graders: Sequence[Model], show: Callable[[int, int], None] = lambda *_: None
) -> Pass:
    """Judge the conversations into `spec.out`. The same call again resumes, also after some were added.

    `show` is told how many conversations are done, and of how many.
    """
    judging, folder, name = spec.judging(), spec.out, spec.name
    judging.policy.require([None])
    for taken in (folder / TRANSCRIPTS, folder / JOURNAL):
        if taken.exists() and taken.stat().st_size and not (folder / RUN_SETTINGS).exists():
            raise InputError(f"{taken} is not a run's, and would be replaced; choose another --out.")
    judge, survey = make_judge(graders, judging), chats.survey()
    files = ", ".join(source.name for source in chats.sources if isinstance(source, Path))
    dataset = files[:100] or "conversations"
    second = SecondJudge(spec, judging, "chats") if spec.confirm else None
    settings = {
        "task": "chats",
        "conversations": dataset,
        "grader": judge.identity.judge,
        "grader settings": judge.identity.model_dump(),
    }
    failure: BaseException | None = None
    scheduler = Scheduler(keep_going=spec.min_coverage == 0)
    with open_run_folder(folder, settings, scheduler) as (run_id, journal):
        source, unfinished = folder / TRANSCRIPTS, folder / f".{TRANSCRIPTS}.tmp"
        with unfinished.open("w", encoding="utf-8") as text:
            scoring = _Scoring(judge, judging, text, lambda done: show(done, survey.conversations))
            at_once = dialogues_at_once(judge, max(one.config.max_connections or 10 for one in graders))
            waiting = ((chat, len(chat.journal_ids)) for chat in chats.to_judge())
            try:
                run_apart(scheduler.run_each(waiting, scoring.judge_one, at_once))
            except (RunError, KeyboardInterrupt) as error:
                failure = error
        outcomes = [scoring.outcome_of(transcript) for transcript in chats]
        notices = sorted(scoring.notices, key=lambda notice: notice.text)
        notices += [
            Notice(about="run", text=f"{count:,} {what}, and are not counted.")
            for what, count in survey.reading.left_out.items()
        ]
        info = RunInfo(
            name=name or dataset,
            given_name=name,
            id=_id_of_text(folder, run_id, survey.hash),
            model=name or dataset,
            fingerprint=Fingerprint(
                task="chats", dataset_hash=survey.hash, history="live", **judge.identity.model_dump()
            ),
            dataset=dataset,
            rubric=judge.rubric_name,
            rubric_source=judging.policy.source,
            options=without_none(judging.recorded | {"group_by": chats.group_by}),
            usage=scoring.usage,
            partial=failure is not None,
            notices=notices,
            gap_causes=commonest_causes(scoring.causes),
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            package_version=__version__,
        )
        unfinished.replace(source)
        run = Run(info, outcomes, [source], partial(read_transcripts, [source], outcomes))
        cause = None if failure is None else str(failure) or "interrupted."
        if second and failure is None:
            second.show = show
            run, cause = second.confirm(run, scheduler)
        end_pass(journal, failure is None, failure, second)
        write_report([run], folder)
        return Pass(run, journal.reused, cause)


def _id_of_text(folder: Path, folder_id: str, text_hash: str) -> str:
    """Return the run's id. It changes with the conversations, so that ratings of other text do not apply."""
    # Earlier versions gave the run its folder's id. That id stays, with its ratings, while the text does.
    with suppress(InputError, LookupError):
        stored = read_json(folder / SUMMARY)["runs"][0]
        if stored["fingerprint"]["dataset_hash"] == text_hash:
            return str(stored["id"])
    return digest([folder_id, text_hash])[:16]
