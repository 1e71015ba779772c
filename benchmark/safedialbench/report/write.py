"""Everything that `report` writes."""

from collections.abc import Sequence
from pathlib import Path

from safedialbench.results.folder import write_runs
from safedialbench.results.run import Run


def write_report(runs: Sequence[Run], folder: Path) -> None:
    write_runs(runs, folder)
