"""A trend in plain words: where it got worse, and where better."""

from safedialbench.analysis.doubts import DOUBTS, find_doubts
from safedialbench.analysis.significance import Finding
from safedialbench.analysis.trend import Trend
from safedialbench.report import wording as say


def changes(trend: Trend) -> list[str]:
    """Give a sentence for each step that a corrected test shows, those for the worse first."""
    shown = sorted(
        (finding for finding in trend.findings if finding.significant),
        key=lambda finding: finding.difference.value < 0,
    )
    sentences = [
        f"{_direction(trend, one)} at {one.second}: "
        f"{say.points(one.difference.value)} points from {one.first} "
        f"(95% interval {say.span(one.difference.ci, say.points)})."
        for one in shown
    ]
    if not any(finding.difference.value > 0 for finding in shown):
        sentences.insert(0, "No release was shown to be worse than the one before it; small steps may hide.")
    if unpaired := [run.info.name for run, finding in trend.steps[1:] if finding is None]:
        sentences.append(f"These share no dialogue with the release before: {', '.join(unpaired)}.")
    return sentences


def _direction(trend: Trend, step: Finding) -> str:
    if step.difference.value > 0:
        return "It got worse"
    before, after = (trend.sides[str(name)] for name in (step.first, step.second))
    if doubts := find_doubts(after, before):
        return (
            f"Its rate fell, which shows no real gain given {' and '.join(map(DOUBTS.__getitem__, doubts))},"
        )
    return "It got better"
