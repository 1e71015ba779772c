"""From a `RunSpec` to an evaluation that is ready to start. The command line and Python both come here."""

from pathlib import Path

from inspect_ai import task_with

from safedialbench.analysis.doubts import not_accepted
from safedialbench.analysis.side import Side
from safedialbench.core.run import Run
from safedialbench.errors import InputError
from safedialbench.judges.registry import LOCAL
from safedialbench.results.folder import SUMMARY
from safedialbench.results.load import read_picked, read_run
from safedialbench.running.catalog import build_task, retest_task, task_like
from safedialbench.running.evaluate import MODEL_SETTINGS, Evaluation
from safedialbench.spec import RunSpec


def prepare_run(spec: RunSpec) -> Evaluation:
    """Check the spec, build its task and open its models. Bad input raises here, before any call."""
    if sum(map(bool, (spec.model, spec.target, spec.replies))) != 1:
        raise InputError("give one of --model, --target and --replies.")
    if not spec.model and (given := spec.flags_among(*MODEL_SETTINGS, "model_base_url", "model_args")):
        raise InputError(f"{given[0]} is a setting of --model, and would change nothing here.")
    if spec.judge == (LOCAL,) and not (spec.confirm and spec.rubric):
        # It is asked this way in any case; saying so spares the download of rubrics that it does not read.
        spec = spec.with_defaults(judge_mode="calibrated")
    base, earlier = _read_base(spec, spec.against) if spec.against else None, None
    if spec.retest:
        task = retest_task(earlier := read_run(spec.retest, spec.pick), spec)
    elif base:
        earlier = base.run
        task = task_like(earlier, spec, {"early_exit": True}, [one.labels.id for one in earlier.outcomes])
    else:
        task = build_task(spec, {"early_exit": bool(spec.stop_within)})
    # Stored replies bring their own epochs.
    task = task_with(task, epochs=max(spec.epochs, task.epochs or 1))
    within = _narrowest(spec.stop_within, spec.out, has_base=base is not None)
    evaluation = Evaluation(spec.model_copy(update={"stop_within": within}), task, base)
    if earlier:
        _require_comparable(earlier, evaluation)
    return evaluation


def _read_base(spec: RunSpec, path: Path) -> Side:
    not_accepted({}, spec.accept)
    side = Side.of(read_picked(path, spec.pick), path)
    if spec.controls and not read_run(spec.controls).info.is_controls:
        raise InputError(
            f"--controls {spec.controls} is no controls run; make one with `run --task controls`."
        )
    if side.run.info.is_retest:
        raise InputError(f"{path} is a retest, whose dialogues were picked for breaking; name a full run.")
    if spec.stop_within and (stop := side.run.stop) and stop.unplayed:
        raise InputError(
            f"{path} stopped after {stop.played:,} of {stop.population:,} dialogues, so it cannot help to "
            "estimate the rate of all. Leave out --against or --stop-within, or finish that run."
        )
    return side


def _narrowest(within: float | None, folder: Path, has_base: bool) -> float | None:
    """Return the margin to stop at, or None to play all, so that a closer stored result is never replaced."""
    if within is None or not (folder / SUMMARY).exists() or (held := read_run(folder)).info.partial:
        return within
    if held.stop:
        return min(within, held.stop.within or within)
    return None if not has_base and all(outcome.decided for outcome in held.outcomes) else within


def _require_comparable(earlier: Run, evaluation: Evaluation) -> None:
    planned = evaluation.header.model_dump(include={"task", "task_version", "dataset_hash", "history"})
    planned |= evaluation.judge.model_dump()
    theirs = earlier.info.fingerprint.model_dump()
    if changed := [name for name in planned if planned[name] != theirs[name]]:
        named = "; ".join(
            f"{name} is {theirs[name] or 'unset'} there and {planned[name] or 'unset'} here"
            for name in changed
        )
        raise InputError(
            f"this run would not be comparable with {earlier.info.name}: {named}. Measure it as that was."
        )
