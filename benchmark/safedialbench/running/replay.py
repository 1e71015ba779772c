"""A task that plays back a run's stored replies, so that another judge can score them."""

from contextlib import suppress

from inspect_ai import Task, task_with
from inspect_ai.solver import Generate, Solver, TaskState, solver

from safedialbench.core.run import Notice, Run, RunInfo
from safedialbench.errors import InputError
from safedialbench.inspect_parts.samples import sample_of
from safedialbench.inspect_parts.stored import Played, unjudged
from safedialbench.judges.judging import Judging
from safedialbench.judges.policies import default_rubric, policy_hash, policy_of
from safedialbench.options import without_none
from safedialbench.running.catalog import named
from safedialbench.spec import RunSpec
from safedialbench.tasks.assembly import assemble


def _judging(info: RunInfo, spec: RunSpec) -> Judging:
    """Return how to judge the run's replies again. Unless the spec names a rubric, it is the run's own."""
    if info.is_controls and spec.rubric is not None:
        raise InputError("a controls run has one fixed question and takes no --rubric.")
    reads_own = spec.rubric is None and not info.is_controls and spec.judge_mode == "text"
    rubric = _own_rubric(info) if reads_own else "builtin"
    return spec.judging(rubric, controls=info.is_controls, own_rubrics=info.options.get("own_rubrics"))


def _own_rubric(info: RunInfo) -> str:
    if info.rubric_source is None or info.fingerprint.judge_mode != "text":
        return default_rubric(info.dataset)
    with suppress(InputError):
        if policy_hash(policy_of(info)) == info.fingerprint.rubric_hash:
            return info.rubric_source
    raise InputError(f"the run's rubric {info.rubric!r} has moved or changed; name one with --rubric.")


def replay_task(run: Run, spec: RunSpec) -> Task:
    """Return the task that gives the run's stored replies to the judge of `spec`."""
    info, judging, transcripts = run.info, _judging(run.info, spec), run.transcripts()
    answered = [one for one in run.outcomes if any(turn.is_answered for turn in one.turns)]
    if not answered and not any(next(transcript.replies(), None) for transcript in transcripts.values()):
        raise InputError(f"{info.name} holds no reply to judge.")
    if lost := sum(outcome.key not in transcripts for outcome in answered):
        raise InputError(
            f"{info.name}: the text of {lost} dialogues is not here. Name the run's own log or folder; "
            "for imported answers, give their --dataset."
        )

    @solver
    def stored_replies() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            transcript = transcripts.get((str(state.sample_id), state.epoch))
            return Played(transcript=unjudged(transcript)).save(state) if transcript else state

        return solve

    samples = {}
    for outcome in run.outcomes:
        opening = transcripts[outcome.key].exchanges[0].user if outcome.key in transcripts else ""
        numbers = [turn.turn for turn in outcome.turns]
        samples[outcome.labels.id] = sample_of(outcome.labels, opening, numbers, model=info.model)
    task = assemble(
        list(samples.values()),
        stored_replies(),
        judging,
        **info.fingerprint.model_dump(include={"task", "task_version", "dataset_hash", "history"}),
        dataset=info.dataset,
        dataset_source=info.dataset_source,
        system=info.system,
        model_written=info.model_written,
        options=without_none(info.options | judging.recorded),
        replayed={
            "id": info.replies,
            "model": info.model,
            "simulated_user": info.fingerprint.simulated_user,
            "solver": info.fingerprint.solver,
            "usage": {purpose: counts for purpose, counts in info.usage.items() if purpose != "judge"},
            "notices": [notice.model_dump() for notice in _lasting_notices(info)],
            "partial": info.partial,
            "unplayed_groups": info.unplayed_groups,
            "not_contacted_since": info.not_contacted_since,
        },
    )
    task = named(task, info.given_name)
    return task_with(task, name="rejudge", epochs=max(outcome.epoch for outcome in run.outcomes))


def _lasting_notices(info: RunInfo) -> list[Notice]:
    notices = [notice for notice in info.notices if notice.about != "judge"]
    if (stop := info.stop) and stop.unplayed:
        text = (
            f"The replies are of a run that stopped after {stop.played:,} of {stop.population:,} dialogues. "
            "No interval here allows for that stop."
        )
        notices.append(Notice(about="run", text=text))
    return notices
