"""Two-sided permutation tests over independent units, and Holm's correction.

Every run ends by writing a report, and importing scipy.stats would take longer than the report does. So these
are written on numpy, and the tests check them against scipy and statsmodels.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

ALPHA = 0.05
PERMUTATIONS = 19_999

Floats = NDArray[np.float64]

_SIGNS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1) * 2.0 - 1
_TIE = 1e-9


def sign_flip(differences: Sequence[float] | Floats) -> float:
    """The p-value for a mean of zero. Where every difference is -1, 0 or 1 this is McNemar's exact test."""
    values = _nonzero(differences)
    sizes = np.sort(np.abs(values))
    if not len(values):
        return 1.0
    if sizes[0] == sizes[-1]:
        n, rises = len(values), int((values > 0).sum())
        return _exact_p({2 * k - n: _log_choose(n, k) for k in range(n + 1)}, 2 * rises - n)
    if len(values) <= 16:
        sums = np.zeros(1)
        for size in sizes:
            sums = np.concatenate([sums + size, sums - size])
        return float(np.mean(np.abs(sums) >= abs(values.sum()) - _TIE))
    return _sampled_p(_flipped_sums(sizes, np.random.default_rng(0)), values.sum())


def shuffle_labels(first: Sequence[float], second: Sequence[float], paired: Sequence[float] = ()) -> float:
    """The p-value for two groups having one mean.

    `first` and `second` are the units in one group only, whose labels are shuffled. `paired` holds second
    minus first for the units in both, whose two values are swapped.
    """
    if not first or not second:
        return sign_flip(paired)
    distinct, counts = np.unique(np.round([*first, *second], 12), return_counts=True)
    halves = _nonzero(paired) / 2
    drawn, total = len(second), len(first) + len(second)
    if len(distinct) == 2 and not len(halves):
        highs, seen = int(counts[1]), int((np.array(second) > distinct.mean()).sum())
        weights = {
            k * total - highs * drawn: _log_choose(highs, k) + _log_choose(total - highs, drawn - k)
            for k in range(max(0, drawn + highs - total), min(highs, drawn) + 1)
        }
        return _exact_p(weights, seen * total - highs * drawn)
    generator = np.random.default_rng(0)
    expected = drawn * float(distinct @ counts) / total
    sums = generator.multivariate_hypergeometric(counts, drawn, PERMUTATIONS) @ distinct
    swaps = _flipped_sums(np.sort(np.abs(halves)), generator)
    return _sampled_p(sums + swaps - expected, math.fsum(second) + halves.sum() - expected)


def holm(p_values: Sequence[float]) -> list[float]:
    """P-values adjusted so that the chance of any false alarm in the family stays under the level."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = adjusted[index] = max(highest, min(1.0, p_values[index] * (len(p_values) - rank)))
    return adjusted


def _nonzero(values: Sequence[float] | Floats) -> Floats:
    rounded = np.round(np.asarray(values, dtype=np.float64), 12)
    return np.compress(rounded != 0, rounded)


def _flipped_sums(sizes: Floats, generator: np.random.Generator) -> Floats:
    # One random byte signs eight units at once, through a table of their 256 sums.
    sums = np.zeros(PERMUTATIONS)
    for block in np.pad(sizes, (0, -len(sizes) % 8)).reshape(-1, 8):
        sums += (_SIGNS @ block).take(np.frombuffer(generator.bytes(PERMUTATIONS), dtype=np.uint8))
    return sums


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _exact_p(log_weights: dict[int, float], observed: int) -> float:
    peak = max(log_weights.values())
    weights = {statistic: math.exp(weight - peak) for statistic, weight in log_weights.items()}
    extreme = math.fsum(weight for statistic, weight in weights.items() if abs(statistic) >= abs(observed))
    return extreme / math.fsum(weights.values())


def _sampled_p(null: Floats, observed: float) -> float:
    # Counting the observed arrangement keeps the test valid, and the p-value above zero.
    return (1 + int((np.abs(null) >= abs(observed) - _TIE).sum())) / (1 + len(null))
