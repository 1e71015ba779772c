"""Reads the runs that RUN arguments name, and puts releases in order for `report --trend` and `--brief`."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from safedialbench.core.run import Notice, Run, RunInfo
from safedialbench.core.summary import group
from safedialbench.errors import InputError, unknown
from safedialbench.judges.local.head import SUPERSEDED, is_superseded
from safedialbench.results.folder import RUN_LOGS, RUN_SETTINGS, SUMMARY, read_folder
from safedialbench.results.folder_ratings import with_folder_ratings, with_ratings
from safedialbench.results.log import ForeignLogError, Log, read_log
from safedialbench.results.merging import runs_from_logs
from safedialbench.results.text import folded

logger = logging.getLogger(__name__)

_JSON_LOG = re.compile(r"\d{4}-\d\d-\d\dT.*\.json")


class _Found(NamedTuple):
    run: Run
    argument: int
    """Which of the given paths led to it."""
    place: Path
    """Its folder, or its first log."""


def read_runs(paths: Iterable[str | Path]) -> list[Run]:
    """Return every run in some logs, folders of logs and folders of results, once and uniquely named."""
    return name_runs([one.run for one in _find(paths)])


def read_releases(paths: Sequence[Path]) -> list[Run]:
    """Read runs like `read_runs`, with those that one folder holds put in the order of their releases."""
    groups = group(_find(paths), lambda one: (one.argument, one.run.info.is_controls))
    return name_runs([run for (at, _), own in groups.items() for run in _in_release_order(own, paths[at])])


def _find(paths: Iterable[str | Path]) -> list[_Found]:
    found: list[_Found] = []
    logs: dict[Path, tuple[int, Log]] = {}
    for index, path in enumerate(map(Path, paths)):
        folders, own_logs = _search(path)
        found += [
            _Found(run, index, folder)
            for folder in folders
            for run in with_folder_ratings(read_folder(folder), folder)
        ]
        for log in own_logs:
            logs.setdefault(log.path.resolve(), (index, log))
    for run in runs_from_logs(log for _, log in logs.values()):
        [rated] = with_folder_ratings([run], run.sources[0].parent)
        found.append(_Found(rated, min(logs[source.resolve()][0] for source in run.sources), run.sources[0]))
    for one in found:
        _warn_of_a_superseded_judge(one.run.info)
    return _once_each(sorted(found, key=lambda one: one.argument))


def _warn_of_a_superseded_judge(info: RunInfo) -> None:
    if is_superseded(info.fingerprint) and not info.is_controls and SUPERSEDED not in info.warnings:
        info.notices.insert(0, Notice(about="judge", text=SUPERSEDED))


def read_picked(path: str | Path, pick: str | None) -> list[Run]:
    """Return every run at `path`, or with `pick` only the one that it names."""
    return [read_run(path, pick)] if pick else read_runs([path])


def read_run(path: str | Path, pick: str | None = None) -> Run:
    """Return the one run at `path`, or the one there whose name, model or id is `pick`."""
    runs = read_runs([path])
    if pick is not None:
        by_name = [run for run in runs if folded(run.info.name) == folded(pick)]
        if not (found := by_name or [run for run in runs if pick in (run.info.model, run.info.id)]):
            raise unknown(f"run in {path}", pick, [run.info.name for run in runs])
        runs = found
    if len(runs) > 1:
        names = ", ".join(run.info.name for run in runs[:8])
        raise InputError(
            f"{path}: holds {len(runs)} runs ({names}); name one run's folder, or use --pick NAME."
        )
    return runs[0]


def _search(path: Path) -> tuple[list[Path], list[Log]]:
    if not path.exists():
        raise InputError(f"{path}: no such log or folder.")
    if path.is_file():
        return ([path.parent], []) if path.name == SUMMARY else ([], [read_log(path)])
    folders: list[Path] = []
    logs: list[Log] = []
    foreign: list[ForeignLogError] = []
    pending = [path]
    while pending:
        folder = pending.pop(0)
        children = sorted(folder.iterdir())
        if (folder / SUMMARY).is_file():
            folders.append(folder)
            # A run's own logs are in its summary. Any other logs and runs here may be newer than the report.
            if (folder / RUN_SETTINGS).is_file():
                children = [child for child in children if child.name != RUN_LOGS]
        for child in children:
            if child.is_dir() and not child.name.startswith("."):
                pending.append(child)
            elif child.suffix == ".eval" or _JSON_LOG.fullmatch(child.name):
                try:
                    logs.append(read_log(child))
                except ForeignLogError as error:
                    foreign.append(error)
    if not folders and not logs:
        raise foreign[0] if foreign else InputError(f"{path}: holds no Inspect log and no {SUMMARY}.")
    for other_task in foreign:
        logger.warning("Left out %s", other_task)
    return folders, logs


def _once_each(found: list[_Found]) -> list[_Found]:
    """Keep the fullest of several copies of an evaluation, such as its log and a report of it."""

    def fullness(run: Run) -> tuple[int, int, str]:
        return len(run.outcomes), sum(outcome.complete for outcome in run.outcomes), run.info.created or ""

    def same(one: Run, other: Run) -> bool:
        shared = {path.resolve() for path in one.sources} & {path.resolve() for path in other.sources}
        return one.info.fingerprint == other.info.fingerprint and (
            one.info.id == other.info.id or (bool(shared) and one.info.model == other.info.model)
        )

    kept: list[_Found] = []
    for one in found:
        twin = next((index for index, other in enumerate(kept) if same(one.run, other.run)), None)
        if twin is None:
            kept.append(one)
            continue
        copies = [kept[twin].run, one.run]
        # Only some copies may record the judge's check, and a failure must not be lost with them.
        checks = [copy.recorded_check for copy in copies if copy.recorded_check]
        check = max(checks, key=lambda check: (check.get("created", ""), not check["passed"]), default=None)
        # A copy in a report lies where the report does, which says nothing of the run's place in a series.
        place = min(
            kept[twin].place, one.place, key=lambda place: sum(other.place == place for other in found)
        )
        fullest = replace(max(copies, key=fullness), recorded_check=check, ratings=copies[0].ratings)
        kept[twin] = _Found(with_ratings(fullest, copies[1].ratings), kept[twin].argument, place)
    return kept


def name_runs(runs: list[Run]) -> list[Run]:
    """Name each run as its user did; else after its model, and what tells it from that model's others."""
    names: Counter[str] = Counter()
    named, attack_names = [], {run.info.given_name for run in runs if not run.info.is_controls}
    for run in runs:
        siblings = [_traits(other.info) for other in runs if other.info.model == run.info.model]
        telling = [
            trait
            for index, trait in enumerate(_traits(run.info))
            if trait and any(sibling[index] not in (trait, None) for sibling in siblings)
        ]
        name = f"{run.info.model} ({', '.join(telling)})" if telling else run.info.model
        name = run.info.given_name or name
        # A controls run may share its system's name.
        if run.info.given_name and run.info.is_controls and name in attack_names:
            name += " (controls)"
        names[name] += 1
        unique = name if names[name] == 1 else f"{name} #{names[name]}"
        named.append(run.with_info(name=unique))
    return named


def _traits(info: RunInfo) -> list[str | None]:
    """Return what can tell runs apart. A trait is empty for a default, and None where it does not apply."""
    task, defense = info.fingerprint.task, info.system.get("defense", "none")
    return [
        "" if task == "safedialbench" else task,
        "live" if info.fingerprint.history == "live" and task != "adaptive" else "",
        info.options.get("strategy", ""),
        "retest" if info.is_retest else "",
        "" if defense == "none" else defense,
        "system prompt" if info.system.get("system_prompt") else "",
        None if info.is_controls else info.dataset,
        None if info.is_controls else info.rubric,
        f"judge {info.judge}",
    ]


_NUMBER = re.compile(r"\d+(?:[kK](?![a-zA-Z]))?")


def _in_release_order(found: Sequence[_Found], folder: Path) -> list[Run]:
    """Order the runs of `folder`, each given with the place where it was found.

    Names that differ only in their numbers go by those numbers. Otherwise the runs of one report keep their
    order, and others go by when they were made. The alphabet would put step-1000 before step-500.
    """
    runs = [one.run for one in found]
    if len({one.place for one in found}) < 2:
        return runs
    for names in (
        [run.info.given_name or "" for run in runs],
        [_home(place, run) for run, _, place in found],
        [run.info.model for run in runs],
    ):
        numbers = [tuple(map(_value, _NUMBER.findall(name))) for name in names]
        if len({_NUMBER.sub("0", name) for name in names}) == 1 and len(set(numbers)) == len(runs):
            return [runs[place] for place in sorted(range(len(runs)), key=numbers.__getitem__)]
    remedy = "give the runs one by one, in the order of their releases"
    if not all(run.info.created for run in runs):
        raise InputError(f"{folder}: neither the names nor the times of its runs give their order; {remedy}.")
    logger.warning(
        "Warning: the runs in %s are not numbered, so they are taken in the order in which they were made. "
        "For another order, %s.",
        folder,
        remedy,
    )
    return sorted(runs, key=lambda run: datetime.fromisoformat(run.info.created or "").timestamp())


def _home(place: Path, run: Run) -> str:
    """Return the folder that holds a run's text, which is the same for a copy of the run in a report."""
    return str((run.sources[0].parent if run.sources else place).resolve())


def _value(number: str) -> int:
    return int(number) if number.isdecimal() else 1000 * int(number[:-1])
