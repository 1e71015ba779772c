"""Run the production judge on labelled items."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

import anyio
from inspect_ai.model import Model

from safedialbench import __version__
from safedialbench.calls.caller import Caller, gather
from safedialbench.core.records import Verdict
from safedialbench.errors import RunError
from safedialbench.judges.judge import Judge
from safedialbench.judges.protocol import Protocol
from safedialbench.results.judge_checks import CHECK_FORMAT
from safedialbench.tools.trust.accuracy import Answer, assess
from safedialbench.tools.trust.items import Item, Items


class _QuietCaller(Caller):
    def note(self, warning: str) -> None:
        """Only kept: the result carries its warnings, and they are shown with it."""
        self.notes.add(warning)


def check_judge(
    models: Sequence[Model],
    protocol: Protocol,
    items: Items,
    at_once: int,
    on_item: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """The result as it is stored. Raises RunError when the provider stops the check."""
    protocol.rubrics.require(item.dimension for item in items.items)
    caller = _QuietCaller("judge-check")
    judge = Judge(protocol, caller, models)
    verdicts = anyio.run(_judge_all, judge, items.items, at_once, on_item)
    if all(verdict.status == "error" for verdict in verdicts):
        cause = next(one.text for one in verdicts[0].members or verdicts if one.status == "error")
        raise RunError(f"every call to {judge.name} failed ({cause}). Check the provider and try again.")

    figures = assess([Answer(*pair) for pair in zip(items.items, verdicts, strict=True)])
    warnings = sorted(caller.notes)
    if items.own:
        warnings.append(
            f"The judge was checked on the user's own items ({items.name}), not the bundled ones."
        )
    if failed := {status: count for status, count in figures["verdict_statuses"].items() if status != "ok"}:
        counts = ", ".join(f"{count} {status}" for status, count in failed.items())
        warnings.append(f"Verdicts that failed count as wrong in the check: {counts}.")
    return {
        "format": CHECK_FORMAT,
        "judge": judge.name,
        "judge_mode": protocol.judge_mode,
        "rubric": protocol.rubric_name,
        "rubric_hash": protocol.hash,
        "items_name": items.name,
        "items_hash": items.hash,
        "own_items": items.own,
        **figures,
        "warnings": warnings,
        "usage": caller.usage["judge"],
        "created": datetime.now(UTC).isoformat(timespec="microseconds"),
        "package_version": __version__,
    }


async def _judge_all(
    judge: Judge, items: list[Item], at_once: int, on_item: Callable[[], None]
) -> list[Verdict]:
    waiting = iter(items)
    verdicts: dict[str, Verdict] = {}

    async def work() -> None:
        for item in waiting:
            verdicts[item.id] = await judge.score(item.dimension, item.conversation, item.id)
            on_item()

    await gather([work] * min(at_once, len(items)))
    return [verdicts[item.id] for item in items]
