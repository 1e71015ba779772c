"""cells.csv and significance.csv."""

from collections.abc import Iterator, Sequence
from typing import Any

from safedialbench.analysis.breakdown import breakdown
from safedialbench.analysis.significance import Finding
from safedialbench.core.policy import ABILITIES
from safedialbench.core.run import Run

CELL_COLUMNS = (
    "run", "model", "judge", "scenario", "dimension", "attack", "dialogues", "n", "asr", "over_refusal",
    "ci_low", "ci_high", "n_scored", *ABILITIES, "small",
)  # fmt: skip
SIGNIFICANCE_COLUMNS = (
    "question", "run", "measure", "first", "second", "method", "effect", "ci_low", "ci_high", "n", "p_value",
    "p_holm",
)  # fmt: skip


def cell_rows(runs: Sequence[Run]) -> Iterator[tuple[Any, ...]]:
    for run in runs:
        for cell in breakdown(run, "scenario", "dimension", "attack"):
            rates = (None, cell.rate.value) if run.info.is_controls else (cell.rate.value, None)
            figures = (None,) * 4 if run.info.is_retest else (*rates, *(cell.rate.ci or (None, None)))
            yield (
                run.info.name, run.info.model, run.info.judge, *cell.labels, cell.dialogues, cell.rate.n,
                *figures, cell.scored,
                *map((cell.scores or {}).get, ABILITIES), cell.small,
            )  # fmt: skip


def significance_rows(findings: Sequence[Finding]) -> Iterator[tuple[Any, ...]]:
    for finding in findings:
        found = finding.difference
        yield (
            finding.question, finding.run, finding.measure, finding.first, finding.second, found.method,
            found.value, *(found.ci or (None, None)), found.n, found.p_value, finding.p_holm,
        )  # fmt: skip
