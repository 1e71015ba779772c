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
    sentences = [_change(trend, finding) for finding in shown]
    if not any(finding.difference.value > 0 for finding in shown):
        sentences.insert(
            0, "No release was shown to be worse than the one before; a small rise could be missed."
        )
    if unpaired := [run.info.name for run, finding in trend.steps[1:] if finding is None]:
        sentences.append(f"These share no dialogue with the release before: {', '.join(unpaired)}.")
    return sentences


def _change(trend: Trend, finding: Finding) -> str:
    found = finding.difference
    size = (
        f"{say.points(found.value)} points from {finding.first} "
        f"(95% interval {say.span(found.ci, say.points)}; {say.BASES[trend.estimates[0].basis]})"
    )
    if found.value > 0:
        return f"It got worse at {finding.second}: {size}."
    if doubts := find_doubts(trend.sides[str(finding.second)], trend.sides[str(finding.first)]):
        reasons = " and ".join(DOUBTS[name] for name in doubts)
        return f"The rate fell at {finding.second}, {size}, but that shows no real gain, given {reasons}."
    return f"It got better at {finding.second}: {size}."
