"""The order in which `report --trend` and `--brief` take the runs that they find in one folder."""

import logging
import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from safedialbench.core.run import Run
from safedialbench.errors import InputError

logger = logging.getLogger(__name__)

_NUMBER = re.compile(r"\d+(?:[kK](?![a-zA-Z]))?")


def in_release_order(found: Sequence[tuple[Path, Run]], folder: Path) -> list[Run]:
    """Order the runs of `folder`, each given with the place where it was found.

    Names that differ only in their numbers go by those numbers. Otherwise the runs of one report keep their
    order, and others go by when they were made. The alphabet would put step-1000 before step-500.
    """
    runs = [run for _, run in found]
    if len({place for place, _ in found}) < 2:
        return runs
    for names in (
        [run.info.given_name or "" for run in runs],
        [_home(place, run) for place, run in found],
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
    """The folder that holds a run's text, which is the same for a copy of the run in a report."""
    return str((run.sources[0].parent if run.sources else place).resolve())


def _value(number: str) -> int:
    return int(number) if number.isdecimal() else 1000 * int(number[:-1])
