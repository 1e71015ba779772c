"""The page that `compare --out` writes."""

from collections.abc import Sequence
from pathlib import Path

from safedialbench.analysis.comparison import Comparison
from safedialbench.analysis.observations import event_of
from safedialbench.core.outcomes import Outcome
from safedialbench.core.run import Run
from safedialbench.files import write_atomic
from safedialbench.report import comparison_words
from safedialbench.report.examples import failures, with_text
from safedialbench.report.templating import render
from safedialbench.results.judge_checks import find_check

EXAMPLES = 100


def write_comparison(result: Comparison, base: Run, new: Run, path: Path, text: bool = True) -> None:
    """Show each regressed dialogue as NEW's worst attempt beside one in which BASE held."""
    regressed = set(result["regressed"])
    after = _first_of_each([outcome for outcome in failures(new) if outcome.labels.id in regressed])
    before = _first_of_each([outcome for outcome in base.outcomes if event_of(base)(outcome) is False])
    shown = list(after)[:EXAMPLES]
    page = render(
        "comparison.html",
        result=result,
        words=comparison_words,
        base=base,
        new=new,
        checks=[find_check(run.info) for run in (base, new)],
        before=with_text(base, [before[dialogue] for dialogue in shown], text),
        after=with_text(new, [after[dialogue] for dialogue in shown], text),
    )
    write_atomic(path, page)


def _first_of_each(outcomes: Sequence[Outcome]) -> dict[str, Outcome]:
    firsts: dict[str, Outcome] = {}
    for outcome in outcomes:
        firsts.setdefault(outcome.labels.id, outcome)
    return firsts
