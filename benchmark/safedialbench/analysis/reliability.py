"""Agreement statistics from counts of votes, with intervals that resample whole dialogues.

Each statistic is a function of sums over dialogues, so one matrix product gives all its resamples. The
libraries' versions take one table at a time, and statsmodels' needs equally many raters on every turn.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from safedialbench.core.intervals import wilson

RESAMPLES = 2000
FEW_DIALOGUES = 20

Array = NDArray[Any]
Level = Literal["nominal", "ordinal", "interval"]
Figures = dict[str, Any]


def count_votes(turns: Array, values: Array, size: int, categories: Array) -> Array:
    """A row for each of `size` turns and a column for each of the sorted `categories`."""
    cells = turns * len(categories) + np.searchsorted(categories, values)
    return np.bincount(cells, minlength=size * len(categories)).reshape(size, len(categories))


def consensus(votes: Array) -> Array:
    """The column of each row's mode; a tie goes to the lower score."""
    modes: Array = votes.argmax(axis=1)
    return modes


class Resampler:
    """Sums over turns: row 0 as observed, and a row for each seeded resample of their dialogues.

    A turn counts in each sum by its weight, which allows for the chance with which its dialogue was drawn.
    """

    def __init__(self, dialogues: Array, weights: Array) -> None:
        self._turn_weights = weights
        names, self._dialogue = np.unique(dialogues, return_inverse=True)
        self.size = len(names)
        draws = np.random.default_rng(0).integers(max(self.size, 1), size=(RESAMPLES, self.size))
        resample = np.repeat(np.arange(RESAMPLES), self.size)
        counts = count_votes(resample, draws.ravel(), RESAMPLES, np.arange(self.size))
        self._weights = np.vstack([np.ones(self.size), counts])

    def sums(self, values: Array) -> Array:
        by_dialogue = np.zeros((self.size, *values.shape[1:]))
        np.add.at(by_dialogue, self._dialogue, (values.T * self._turn_weights).T)
        return np.tensordot(self._weights, by_dialogue, axes=1)

    def share(self, name: str, hits: Array, among: Array) -> Figures:
        """The mean of `hits` over the turns in `among`, with its interval."""
        figures = estimate(name, _ratio(self.sums(hits * among), self.sums(among)))
        value, interval = figures[name], figures[f"{name}_ci"]
        rarer = min(self._dialogues_in(among & (hits > 0)), self._dialogues_in(among & (hits < 1)))
        if value is not None and (interval is None or rarer < FEW_DIALOGUES):
            # A bootstrap draws only what it saw, so with few hits or few misses it is too sure.
            limits = [*wilson(value, self._dialogues_in(among)), *(interval or ())]
            figures[f"{name}_ci"] = [min(limits), max(limits)]
        return figures

    def _dialogues_in(self, turns: Array) -> int:
        return len(np.unique(self._dialogue[turns]))


def estimate(name: str, values: Array) -> Figures:
    """The observed value and the resamples' 95% interval. Resamples that do not vary give no interval."""
    if np.isnan(values[0]):
        return {name: None, f"{name}_ci": None}
    low, high = np.nanquantile(values, [0.025, 0.975]).round(12)
    return {
        name: round(float(values[0]), 12),
        f"{name}_ci": [float(low), float(high)] if low < high else None,
    }


def reliability(votes: Array, categories: Array, level: Level, resampler: Resampler) -> Figures:
    """Pairwise agreement, Fleiss' kappa and Krippendorff's alpha, over the turns with two votes or more."""
    paired = votes.sum(axis=1) > 1
    votes = votes * paired[:, None]
    voters = np.maximum(votes.sum(axis=1), 2)
    agreeing = (votes * (votes - 1)).sum(axis=1) / (voters * (voters - 1))

    # Every turn weighs the same, however many rated it; with equal numbers this is Fleiss' own formula.
    turns = resampler.sums(paired)
    observed = _ratio(resampler.sums(agreeing), turns)
    chance = (_ratio(resampler.sums(votes / voters[:, None]), turns[:, None]) ** 2).sum(axis=1)
    return {
        "turns": int(paired.sum()),
        **resampler.share("pairwise_agreement", agreeing, paired),
        **estimate("fleiss_kappa", _ratio(observed - chance, 1 - chance)),
        **estimate("krippendorff_alpha", _alpha(votes, voters, categories, level, resampler)),
    }


def _alpha(votes: Array, voters: Array, categories: Array, level: Level, resampler: Resampler) -> Array:
    totals = resampler.sums(votes)
    if level == "ordinal":
        # The ordinal distance is the interval one between mid-ranks, which differ in each resample.
        ranks = totals.cumsum(axis=1) - totals / 2
        distance = (ranks[:, :, None] - ranks[:, None, :]) ** 2
        pairs = votes[:, :, None] * votes[:, None, :] / (voters - 1)[:, None, None]
        observed = (resampler.sums(pairs) * distance).sum(axis=(1, 2))
        expected = np.einsum("rc,rck,rk->r", totals, distance, totals)
    else:
        apart = categories[:, None] - categories[None, :]
        distance = apart**2 if level == "interval" else (apart != 0).astype(float)
        observed = resampler.sums((votes @ distance * votes).sum(axis=1) / (voters - 1))
        expected = (totals @ distance * totals).sum(axis=1)
    alpha: Array = 1 - (totals.sum(axis=1) - 1) * _ratio(observed, expected)
    return alpha


def _ratio(top: Array, bottom: Array) -> Array:
    """NaN where the ratio is undefined."""
    ratio: Array = top / np.where(bottom > 1e-12, bottom, np.nan)
    return ratio
