"""The exact coverage of --stop-within at its worst true rate, for each margin and size of dataset.

python benchmark/measure/stopping_coverage.py

The calculation follows every order in which a dataset's units can be drawn, so it has no simulation error.
"""

import click
import numpy as np
from scipy.special import gammaln

from safedialbench.core.stopping import PSEUDO_COUNT, half_width

MARGINS = (0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.3, 0.5)
SIZES = (*range(2, 60), 84, 110, 150, 220, 300, 500, 924, 4053)


def worst_coverage(size: int, within: float) -> float:
    """Return the least chance, over every number of broken units, that the interval holds their share."""
    log_factorials = gammaln(np.arange(size + 1) + 1.0)

    def log_choices(total: int, chosen: np.ndarray | int) -> np.ndarray:
        return np.asarray(log_factorials[total] - log_factorials[chosen] - log_factorials[total - chosen])

    covered = np.zeros(size + 1)
    # For each count of broken units among those played: the share of its orders that have not stopped yet.
    going = np.ones(1)
    for played in range(1, size + 1):
        broken = np.arange(played + 1)
        reached = (np.append(going, 0) * (played - broken) + np.append(0, going) * broken) / played
        share = (broken + PSEUDO_COUNT) / (played + 2 * PSEUDO_COUNT)
        half = half_width(share * (1 - share) * (1 / played - 1 / size), played, size, within)
        for seen in np.flatnonzero((half <= within) & (reached > 1e-12)).tolist():
            totals = np.arange(seen, size - played + seen + 1)
            held = totals[abs(totals / size - seen / played) <= half[seen] + 1e-12]
            ways = log_choices(played, seen) + log_choices(size - played, held - seen)
            covered[held] += reached[seen] * np.exp(ways - log_choices(size, held))
        going = np.where(half <= within, 0, reached)
        if going.max() < 1e-12:
            break
    return float(covered.min())


@click.command(help=__doc__)
def main() -> None:
    for within in MARGINS:
        coverage, size = min((worst_coverage(size, within), size) for size in SIZES)
        click.echo(f"±{100 * within:g} points: at worst {coverage:.2%}, with {size} units")


if __name__ == "__main__":
    main()
