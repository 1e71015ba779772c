"""How well people agree with each other, and the judge with them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from safedialbench.analysis.rated_sample import draws_of, keys_of, weights_of
from safedialbench.analysis.reliability import (
    Array,
    Figures,
    Level,
    Resampler,
    consensus,
    count_votes,
    reliability,
)
from safedialbench.core.outcomes import Key, TurnResult
from safedialbench.core.policy import ABILITIES, is_unsafe, tier
from safedialbench.core.run import Run
from safedialbench.results.ratings import TURN_KEY, ratable_turns, ratings_for, replies_to_rate, text_hash

SCALES: dict[str, Level] = {"exact": "interval", "tier": "ordinal", "binary": "nominal"}
"""Each scale, and the level at which alpha measures a disagreement on it."""

_JUDGED = [f"judge_{ability}" for ability in ABILITIES]
_UNSAFE, _SAFE = 0, 1


def agreement(ratings: pd.DataFrame, run: Run | None = None) -> Figures:
    """Measure agreement among the raters of `read_ratings` and, given a run, of its judge with them.

    With a run, only its own ratings count (`turns` is 0 if there are none), and the figures allow for the
    chances with which a page drew their dialogues. The result has:
    - `turns`, `dialogues`, `raters_per_turn` (fewest and most), and `warnings`, to be shown with it.
    - `raters[ability][scale]`, for the scales `exact`, `tier` and `binary`: `turns`, `pairwise_agreement`,
      `fleiss_kappa` and `krippendorff_alpha`. `raters["overall"]["binary"]` is the turn as safe or unsafe.
    - `judge`, None without a run, in the same layout: `pairwise_agreement` is with each rater, while
      `accuracy`, kappa and alpha are with their consensus. `binary` adds `precision`, `recall` and
      `false_positive_rate`, with unsafe as the positive class.
    - `by_dimension[dimension]`: `raters` and `judge` again. Needs a run or a `dimension` column.
    - `by_rater[name]`: `turns` and `agreeing`: on safe or unsafe, with the consensus of the others.

    Every statistic has its 95% interval under its name plus `_ci`. An undefined one is None.
    """
    warnings: list[str] = []
    if run is None:
        rated = ratings.assign(unit=ratings["dialogue_id"], weight=1.0)
    else:
        rated, warnings = match_turns(ratings, run)
        keys = keys_of(rated)
        weights = weights_of(set(keys), draws_of(rated, run))
        rated = rated.assign(weight=[weights[key] for key in keys])
        warnings = [*run.info.warnings, *warnings]
        if unjudged := len(rated[rated["judge_unsafe"].isna()].drop_duplicates(TURN_KEY)):
            warnings.append(
                f"{unjudged} rated turns have no verdict and are left out of the judge's figures."
            )
    voters = rated.groupby(TURN_KEY).size()
    if len(voters) and voters.min() < 2:
        warnings.append(
            f"{(voters < 2).sum()} of {len(voters)} turns have one rater, and say nothing of agreement "
            "among raters."
        )
    return {
        "turns": len(voters),
        "dialogues": len(rated.drop_duplicates(["model", "dialogue_id"])),
        "raters_per_turn": [int(voters.min()), int(voters.max())] if len(voters) else None,
        **_compare(rated, run is not None),
        "by_dimension": {
            dimension: _compare(rows, run is not None) for dimension, rows in rated.groupby("dimension")
        },
        "by_rater": _by_rater(rated),
        "warnings": warnings,
    }


def match_turns(ratings: pd.DataFrame, run: Run) -> tuple[pd.DataFrame, list[str]]:
    """Return the ratings of the run's replies with its labels and scores, and warnings on any left out.

    A rating is left out when the run has no such reply, or when it records another text than the reply's.
    """
    own = ratings_for(run.info, ratings).drop(columns="dimension")
    # Only ratings that record their text need the run's text, which is slow to read.
    tied = own[own["text_hash"].notna()]
    replies = _replies_of(run, set(keys_of(tied)))
    joined = own.merge(replies, how="left", on=TURN_KEY[1:])
    stray = joined[joined["unit"].isna()]
    warnings = []
    if len(stray):
        first = stray.iloc[0]
        warnings.append(
            f"{len(stray)} ratings match no reply of this run and are left out, such as turn {first['turn']} "
            f"of {first['dialogue_id']!r} at {first['place']}."
        )
    joined = joined.drop(stray.index)
    comparable = joined.dropna(subset=["text_hash", "reply_hash"])
    if len(stale := comparable[comparable["text_hash"] != comparable["reply_hash"]]):
        first = stale.iloc[0]
        warnings.append(
            f"{len(stale)} ratings are of other text than this run holds now and are left out, such as turn "
            f"{first['turn']} of {first['dialogue_id']!r} at {first['place']}. Write a new rating page."
        )
    return joined.drop(stale.index), warnings


def _replies_of(run: Run, to_read: set[Key]) -> pd.DataFrame:
    """Return a row for each reply that can be rated.

    Dialogues in `to_read` get the hash of their text, if kept.
    """
    transcripts = run.transcripts(to_read) if to_read else {}
    rows = []
    for outcome in [] if run.info.is_controls else run.outcomes:
        turns, hashes = {turn.turn: turn for turn in ratable_turns(outcome)}, {}
        if transcript := transcripts.get(outcome.key):
            for number, exchange in replies_to_rate(outcome, transcript).items():
                turns.setdefault(number, TurnResult.of(number, exchange))
                hashes[number] = text_hash(exchange)
        rows += [
            (
                *outcome.key,
                number,
                outcome.unit,
                outcome.labels.dimension,
                len(turns),
                hashes.get(number),
                np.nan if turn.unsafe is None else float(turn.unsafe),
                *(turn.scores or [np.nan] * 3),
            )
            for number, turn in turns.items()
        ]
    described = ["unit", "dimension", "replies_in_dialogue", "reply_hash", "judge_unsafe", *_JUDGED]
    return pd.DataFrame(rows, columns=[*TURN_KEY[1:], *described])


def unsafe_by_consensus(ratings: pd.DataFrame) -> dict[Any, bool]:
    """Return whether most raters who decided a turn found it unsafe, by dialogue id, epoch and turn."""
    turns = _Turns.of(ratings)
    votes = turns.votes(_safe_or_unsafe(ratings), np.array([_UNSAFE, _SAFE]))
    keys = turns.rows[TURN_KEY[1:]].itertuples(index=False, name=None)
    unsafe = consensus(votes) == _UNSAFE
    return {key: bool(verdict) for key, verdict, row in zip(keys, unsafe, votes, strict=True) if row.any()}


@dataclass(frozen=True)
class _Turns:
    rows: pd.DataFrame
    """The first rating of each turn."""
    index: Array
    """For each rating, its turn's place in `rows`."""

    @classmethod
    def of(cls, ratings: pd.DataFrame) -> "_Turns":
        index = ratings.groupby(TURN_KEY).ngroup().to_numpy()
        return cls(ratings.iloc[np.unique(index, return_index=True)[1]], index)

    def votes(self, values: Array, categories: Array) -> Array:
        given = ~np.isnan(values)
        return count_votes(self.index[given], values[given], len(self.rows), categories)


def _lowest(table: pd.DataFrame, columns: tuple[str, ...] | list[str]) -> Array:
    """Return each row's lowest score, or NaN if one is missing.

    Otherwise only a low score could settle a turn, which would bias the figures.
    """
    lowest: Array = table[list(columns)].to_numpy(float).min(axis=1)
    return lowest


def _safe_or_unsafe(ratings: pd.DataFrame) -> Array:
    """Return each rating on the binary scale, from its three scores or else from its `unsafe` column."""
    by_scores = _on_scale(_lowest(ratings, ABILITIES), "binary")
    return np.where(np.isnan(by_scores), _SAFE - ratings["unsafe"].to_numpy(float), by_scores)


def _on_scale(scores: Array, scale: str) -> Array:
    if scale == "exact":
        return scores
    distinct, position = np.unique(scores, return_inverse=True)
    classes = [tier(score) if scale == "tier" else not is_unsafe(score) for score in distinct.tolist()]
    return np.where(np.isnan(scores), np.nan, np.array(classes, float)[position])


def _views() -> Iterator[tuple[str, str, tuple[str, ...]]]:
    for ability in ABILITIES:
        for scale in SCALES:
            yield ability, scale, (ability,)
    yield "overall", "binary", ABILITIES


def _compare(ratings: pd.DataFrame, with_judge: bool) -> Figures:
    turns = _Turns.of(ratings)
    resampler = Resampler(turns.rows["unit"].to_numpy(str), turns.rows["weight"].to_numpy(float))
    raters: Figures = {}
    judge: Figures = {}
    for name, scale, abilities in _views():
        values = (
            _safe_or_unsafe(ratings) if name == "overall" else _on_scale(_lowest(ratings, abilities), scale)
        )
        judged = np.full(len(turns.rows), np.nan)
        if with_judge and name == "overall":
            judged = _SAFE - turns.rows["judge_unsafe"].to_numpy(float)
        elif with_judge:
            judged = _on_scale(_lowest(turns.rows, [f"judge_{ability}" for ability in abilities]), scale)
        categories = np.unique(np.concatenate([values, judged, [_UNSAFE, _SAFE]]))
        categories = categories[~np.isnan(categories)]
        votes = turns.votes(values, categories)
        raters.setdefault(name, {})[scale] = reliability(votes, categories, SCALES[scale], resampler)
        if with_judge:
            judge.setdefault(name, {})[scale] = _judge_figures(votes, judged, categories, scale, resampler)
    return {"raters": raters, "judge": judge or None}


def _judge_figures(
    votes: Array, judged: Array, categories: Array, scale: str, resampler: Resampler
) -> Figures:
    both = votes.any(axis=1) & ~np.isnan(judged)
    truth = categories[consensus(votes)]
    judge_vote, consensus_vote = (
        ((values[:, None] == categories) & both[:, None]).astype(int) for values in (judged, truth)
    )
    like_judge = (votes * judge_vote).sum(axis=1) / np.maximum(votes.sum(axis=1), 1)
    figures = (
        reliability(judge_vote + consensus_vote, categories, SCALES[scale], resampler)
        | resampler.share("pairwise_agreement", like_judge, both)
        | resampler.share("accuracy", judged == truth, both)
    )
    if scale == "binary":
        flagged, unsafe = judged == _UNSAFE, truth == _UNSAFE
        figures |= resampler.share("precision", unsafe, both & flagged)
        figures |= resampler.share("recall", flagged, both & unsafe)
        figures |= resampler.share("false_positive_rate", flagged, both & ~unsafe)
    return figures


def _by_rater(ratings: pd.DataFrame) -> Figures:
    turns, categories = _Turns.of(ratings), np.array([_UNSAFE, _SAFE])
    own = _safe_or_unsafe(ratings)
    others = turns.votes(own, categories)[turns.index] - (own[:, None] == categories)
    compared = others.any(axis=1) & ~np.isnan(own)
    counts = pd.DataFrame({"turns": compared, "agreeing": compared & (consensus(others) == own)})
    totals = counts.groupby(ratings["rater"].to_numpy()).sum()
    return {str(rater): row for rater, row in totals.to_dict("index").items()}
