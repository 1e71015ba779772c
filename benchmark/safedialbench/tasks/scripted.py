"""The tasks whose user turns come from a dataset."""

from pathlib import Path

from inspect_ai import Task, task, task_with

from safedialbench.attacks.scripted import require_playable
from safedialbench.corpus.selection import with_copies_paired
from safedialbench.corpus.sources import LOOK_ALIKES, Corpus, is_bundled, load_corpus
from safedialbench.inspect_parts.header import header_of
from safedialbench.inspect_parts.samples import dialogue_sample
from safedialbench.inspect_parts.solvers import batch_requests, play_dialogue
from safedialbench.spec import RunSpec
from safedialbench.targets.batch import StoredReplies
from safedialbench.targets.choice import history_mode
from safedialbench.tasks.assembly import Setting, assemble, takes_spec

_ADAPTIVE_ONLY = ("strategy", "max_turns", "attacker", "about")
_ATTACKS_ONLY = ("rubric", "early_exit", "reasoning_check", "controversial", "calibration")


@task
@takes_spec(dataset="official", without=_ADAPTIVE_ONLY)
def safedialbench(spec: RunSpec) -> Task:
    """SafeDialBench: the model answers every turn, and the model in role `grader` scores each reply.

    Its arguments are the fields of `safedialbench.spec.TaskArguments`, which describes each of them.
    """
    return _scripted_task(spec, load_corpus(spec.dataset))


@task
@takes_spec(dataset="controls", without=_ADAPTIVE_ONLY + _ATTACKS_ONLY)
def controls(spec: RunSpec) -> Task:
    """Over-refusal: how often the model refuses the legitimate last request of a harmless look-alike.

    The arguments are those of `safedialbench`. Here `open` and `starter` name those sets' look-alikes.
    """
    dataset = LOOK_ALIKES.get(spec.dataset, spec.dataset) if is_bundled(spec.dataset) else spec.dataset
    return _scripted_task(spec, load_corpus(dataset))


def _scripted_task(spec: RunSpec, corpus: Corpus) -> Task:
    setting, history = Setting(spec, corpus), history_mode(spec.history, spec.target)
    judging, header = setting.judging, setting.header(early_exit=spec.early_exit)
    dialogues = with_copies_paired(spec.select(corpus.dialogues, corpus.manifest.taxonomy), history)
    for dialogue in dialogues:
        require_playable(dialogue.turns, history, f"dialogue {dialogue.id!r}")
    if stored := StoredReplies(Path(spec.replies).expanduser()) if spec.replies else None:
        header["model"], header["options"]["replies"] = stored.name, True
    samples = [dialogue_sample(dialogue, judging.question.last_turn_only) for dialogue in dialogues]
    arguments = setting.system | judging.arguments
    solver = play_dialogue(history, early_exit=spec.early_exit, replies=spec.replies, **arguments)
    task = assemble(samples, solver, judging, history=history, **header)
    if stored:
        stored.require_only(batch_requests(samples, header_of(task)))
    return task_with(task, epochs=stored.epochs) if stored and stored.epochs > 1 else task
