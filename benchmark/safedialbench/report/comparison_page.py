"""The page that `compare --out` writes."""

from collections.abc import Sequence
from pathlib import Path

from safedialbench.analysis.comparison import Comparison
from safedialbench.core.run import Run
from safedialbench.core.summary import group
from safedialbench.report import comparison_words
from safedialbench.report.evidence import evidence_of
from safedialbench.report.examples import Examples, failures
from safedialbench.report.run_shelf import UNPACKED
from safedialbench.report.shelf import Shelves
from safedialbench.report.templating import render, shelf_item
from safedialbench.report.wording import Terms, by_run


def write_comparison(
    result: Comparison, base: Run, new: Run, path: Path, text: bool = True, judge_checks: Sequence[Path] = ()
) -> None:
    """Show each regressed dialogue as NEW's worst attempt beside one in which BASE held."""
    regressed, terms, shelves = set(result["regressed"]), Terms(new), Shelves(path)
    failed = group(failures(new), lambda outcome: outcome.labels.id)
    worst = {name: attempts[0] for name, attempts in failed.items() if name in regressed}
    held = {one.labels.id: one for one in reversed(base.outcomes) if base.event(one) is False}
    before = Examples(base, [held[name] for name in worst], text)
    after = Examples(new, list(worst.values()), text)
    then, ranks = {one.id: one for one in before}, {name: rank for rank, name in enumerate(worst)}
    items = (shelf_item(ranks[one.id], one, terms, then[one.id]) for one in after)
    shelf = shelves.fill("regressed", items, UNPACKED)
    notes = [(name, [side.note] if side.note else []) for name, side in (("BASE", before), ("NEW", after))]
    shelf.note = " ".join(by_run(notes))
    shelf.has_text = before.has_text or after.has_text
    evidence = [evidence_of(run, judge_checks) for run in (base, new)]
    values = {"result": result, "base": base, "new": new, "shelf": shelf, "terms": terms}
    shelves.write(render("comparison.html", words=comparison_words, evidence=evidence, **values))
