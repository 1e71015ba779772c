"""What the report says across runs: leaderboards, history modes side by side, and the price of refusing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from safedialbench.analysis.best_estimate import Estimate, best_estimate, on_shared_basis
from safedialbench.analysis.side import controls_for, same_system, system_differences
from safedialbench.analysis.significance import Finding, Standing, comparable_groups, leaderboard
from safedialbench.core.run import Run, RunInfo
from safedialbench.report.charts import Chart, Cross, trade_off_chart
from safedialbench.report.run_view import RunView
from safedialbench.report.wording import by_run, count


@dataclass(frozen=True)
class Board:
    """The runs of one fingerprint."""

    views: list[RunView]
    standings: list[Standing]
    findings: list[Finding]
    same_dialogues: bool
    differs_from_first: list[str]
    """The parts of its fingerprint that keep it apart from the first board."""

    @property
    def warnings(self) -> list[str]:
        return by_run([(view.run.info.name, view.warnings) for view in self.views])


@dataclass(frozen=True)
class TradeOff:
    pairs: list[tuple[Run, Run]]
    """Attack runs of one fingerprint, each with its system's controls run; those share a fingerprint too."""

    @property
    def chart(self) -> Chart:
        rates = zip((best_estimate(controls) for _, controls in self.pairs), self.estimates, strict=True)
        crosses = [Cross(x.rate or 0, y.rate or 0, x.ci or (0, 1), y.ci or (0, 1)) for x, y in rates]
        return trade_off_chart(crosses)

    @cached_property
    def estimates(self) -> list[Estimate]:
        """The attack runs' rates, on the best basis that all of them have."""
        return on_shared_basis([attack for attack, _ in self.pairs])


def heading(runs: Sequence[Run]) -> str:
    """Return a heading that counts the systems which were tested, however many runs each had."""
    if all(run.info.is_chats for run in runs):
        return f"{len(runs)} sets of conversations"
    systems: list[RunInfo] = []
    for info in (run.info for run in [run for run in runs if not run.info.is_controls] or runs):
        if not any(
            same_system(info, one) and (info.given_name == one.given_name or info.replies == one.replies)
            for one in systems
        ):
            systems.append(info)
    are_models = len({info.model for info in systems}) == len(systems)
    return count(len(systems), "model" if are_models else "system")


def boards(views: Mapping[str, RunView], findings: Sequence[Finding]) -> list[Board]:
    runs = [view.run for view in views.values()]
    groups = sorted(comparable_groups(runs), key=lambda group: group[0].info.is_controls)
    return [
        Board(
            [views[run.info.name] for run in group],
            leaderboard(group, findings),
            [f for f in findings if f.run is None and any(f.first == run.info.name for run in group)],
            len({run.dialogue_ids for run in group}) == 1,
            list(groups[0][0].info.fingerprint.differences(group[0].info.fingerprint)),
        )
        for group in groups
    ]


def golden_and_live(runs: Sequence[Run]) -> list[tuple[Run, Run]]:
    """Return pairs of runs of one system on the same dialogues that differ only in their history mode."""
    return [
        (golden, live)
        for golden in runs
        for live in runs
        if golden.info.fingerprint.differences(live.info.fingerprint) == {"history": ("golden", "live")}
        and same_system(golden.info, live.info)
        and golden.dialogue_ids == live.dialogue_ids
    ]


def trade_offs(runs: Sequence[Run]) -> list[TradeOff]:
    plots: dict[object, TradeOff] = {}
    for run in runs:
        for controls in controls_for(run, runs) if run.summary["asr"] is not None else []:
            if controls.summary["over_refusal"] is not None:
                instruments = run.info.fingerprint, controls.info.fingerprint
                plots.setdefault(instruments, TradeOff([])).pairs.append((run, controls))
    return list(plots.values())


def differing_settings(runs: Sequence[Run]) -> dict[str, list[Any]]:
    """Return each run's value of every setting of the system on which the runs do not all agree."""
    names = {name for run in runs[1:] for name in system_differences(runs[0].info, run.info)}
    return {name: [run.info.system.get(name) for run in runs] for name in sorted(names)}
