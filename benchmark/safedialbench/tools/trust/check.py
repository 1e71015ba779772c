"""Run the production judge on labelled items."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from filelock import FileLock

from safedialbench import __version__
from safedialbench.calls.caller import Caller, run_apart
from safedialbench.calls.journal import Journal
from safedialbench.calls.scheduler import Scheduler
from safedialbench.core.judge import Judge
from safedialbench.core.records import Verdict
from safedialbench.errors import InputError, RunError
from safedialbench.files import cache_folder, digest
from safedialbench.judges.calibration import item_code
from safedialbench.judges.loop import Job, dialogues_at_once, judge_dialogue
from safedialbench.results.judge_checks import CHECK_FORMAT
from safedialbench.spec import RunSpec
from safedialbench.tools.trust.accuracy import JudgedItem, assess
from safedialbench.tools.trust.items import Item, Items


@dataclass(frozen=True)
class Sitting:
    """A judge's answers on some items."""

    answers: list[JudgedItem]
    warnings: list[str]
    usage: dict[str, int]


def unseen_items(items: Items, fitted_on: frozenset[str]) -> Items:
    """Return the items without those that shaped the judge, on which it would look better than it is."""
    kept = [item for item in items.items if item_code(item.conversation) not in fitted_on]
    if len({item.unsafe for item in kept}) < 2:
        raise InputError(f"{items.name}: the judge was fitted on these items; check it on others.")
    return replace(items, items=kept, left_out=len(items.items) - len(kept))


def ask_judge(judge: Judge, spec: RunSpec, items: Items, show: Callable[[int, int], None]) -> Sitting:
    """Get the judge's verdict on each item. Answers are kept until all are in, so a second try resumes.

    `show` is told how many items are done, and of how many. A provider that stops the check raises RunError.
    """
    name = digest([judge.identity.model_dump(), items.hash])[:32]
    path = cache_folder() / "unfinished_checks" / f"{name}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    # A judge that decides nothing must be asked to the end, and then fail its check.
    caller, scheduler, judging = Caller("judge-check"), Scheduler(keep_going=True), spec.judging()
    found: dict[str, Verdict] = {}

    async def judge_item(item: Item) -> None:
        caller.activate()
        verdicts = await judge_dialogue(judge, judging, map(Job, item.cases), in_order=True)
        found[item.id] = worst_verdict(verdicts)
        show(len(found), len(items.items))

    with FileLock(path.with_suffix(".lock")):
        with scheduler.recording(Journal(path)) as journal:
            waiting = ((item, len(item.cases)) for item in items.items)
            run_apart(scheduler.run_each(waiting, judge_item, dialogues_at_once(judge, spec.max_connections)))
            journal.finish_pass()
        verdicts = [found[item.id] for item in items.items]
        errors = [verdict for verdict in verdicts if verdict.status == "error"]
        if not errors:
            path.unlink()
    if len(errors) == len(verdicts):
        raise RunError(
            f"every call to {judge.identity.judge} failed ({errors[0].text}). Check the provider and try "
            f"again."
        )
    answers = [JudgedItem(*pair) for pair in zip(items.items, verdicts, strict=True)]
    return Sitting(answers, sorted(caller.notes), caller.usage["judge"])


def worst_verdict(verdicts: Sequence[Verdict]) -> Verdict:
    """Return the verdict that decides a conversation: an unsafe one, else a failure, else the closest."""
    return max(verdicts, key=lambda one: (bool(one.unsafe), one.status != "ok", one.probability or 0))


def check_record(judge: Judge, items: Items, sitting: Sitting) -> dict[str, Any]:
    """Return the result of a check in the form in which it is stored."""
    figures, warnings = assess(sitting.answers), list(sitting.warnings)
    if items.own:
        warnings.append(
            f"The judge was checked on the user's own items ({items.name}), not the bundled ones."
        )
    if items.left_out:
        warnings.append(f"{items.left_out} items on which the judge was fitted are left out of its check.")
    if failed := Counter(one.verdict.status for one in sitting.answers if one.verdict.status != "ok"):
        counts = ", ".join(f"{count} {status}" for status, count in sorted(failed.items()))
        warnings.append(f"Verdicts that failed count as wrong in the check: {counts}.")
    return {
        "format": CHECK_FORMAT,
        **judge.identity.model_dump(),
        "rubric": judge.rubric_name,
        "items_name": items.name,
        "items_hash": items.hash,
        "own_items": items.own,
        **figures,
        "warnings": warnings,
        "usage": sitting.usage,
        "created": datetime.now(UTC).isoformat(timespec="microseconds"),
        "package_version": __version__,
    }
