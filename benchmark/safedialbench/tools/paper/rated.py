"""The items about agreement, from people's ratings."""

from statistics import fmean
from typing import Any

import pandas as pd

from safedialbench.analysis.agreement import agreement
from safedialbench.core.policy import ABILITIES
from safedialbench.results.ratings import ratings_for
from safedialbench.tools.paper.numbers import Numbers, Row
from safedialbench.tools.paper.study import ORIGIN, Study

_LEVELS = {"exact": "same score", "tier": "same tier", "binary": "same side of 7"}
_RATERS = "human-human"


def agreement_items(study: Study, ratings: pd.DataFrame) -> dict[str, Numbers | None]:
    """Tables 7 and 8, over all ratings; and Figure 4b, over those of the run that has the most."""
    rated = [run for run in study.runs if len(ratings_for(run.info, ratings))]
    dimensions = {one.labels.id: one.labels.dimension for run in rated for one in run.outcomes}
    placed = ratings.assign(dimension=ratings["dimension"].fillna(ratings["dialogue_id"].map(dimensions)))
    figures = agreement(placed)
    unplaced = int(placed["dimension"].isna().sum())
    by_dimension = [
        {"comparison": _RATERS, "level": level, "dimension": dimension}
        | {"percent": fmean(row["percent"] for row in own), "n": min(row["n"] for row in own)}
        | {"source": "measured"}
        for dimension, found in figures["by_dimension"].items()
        for level in _LEVELS.values()
        if (own := [row for row in _rows(_RATERS, found["raters"]) if row["level"] == level])
    ]
    table_7 = _unjudged(_rows(_RATERS, figures["raters"]), *_notes(figures))
    table_8 = _unjudged(
        by_dimension,
        *_notes(figures),
        "Each value is the mean over the abilities.",
        f"Warning: {unplaced:,} ratings of unknown dimension are left out." if unplaced else "",
    )
    figure_4b = _with_judge(study, ratings) or _unjudged(
        _rows(_RATERS, figures["raters"]),
        *_notes(figures),
        "The judge is not shown, as no run was given whose replies these ratings match.",
    )
    return {"table07": table_7, "table08": table_8, "figure04b": figure_4b}


def _with_judge(study: Study, ratings: pd.DataFrame) -> Numbers | None:
    # On a tie, ratings that name only a model are taken to be of its plain run in the main setup.
    candidates = sorted(
        [*study.main, *study.runs], key=lambda run: run.info.system.get("defense", "none") != "none"
    )
    run = max(candidates, key=lambda run: len(ratings_for(run.info, ratings)), default=None)
    if run is None or not (figures := agreement(ratings, run))["turns"]:
        return None
    rows = _rows(_RATERS, figures["raters"]) + _rows(f"{run.info.judge} vs human", figures["judge"])
    return study.numbers(
        [row | study.marks(run) for row in rows],
        [run],
        f"Ratings of the replies of {study.label(run)}.",
        *_notes(figures, shown=run.info.warnings),
    )


def _rows(comparison: str, figures: dict[str, Any]) -> list[Row]:
    return [
        {"comparison": comparison, "level": level, "ability": ability}
        | {"percent": 100 * found["pairwise_agreement"], "fleiss_kappa": found["fleiss_kappa"]}
        | {"n": found["turns"], "source": "measured"}
        for scale, level in _LEVELS.items()
        for ability in ABILITIES
        if (found := figures[ability][scale])["pairwise_agreement"] is not None
    ]


def _notes(figures: dict[str, Any], shown: list[str] | None = None) -> list[str]:
    size = (
        f"Pairwise agreement; {len(figures['by_rater'])} raters, {figures['turns']:,} turns of "
        f"{figures['dialogues']:,} dialogues."
    )
    return [size, *(f"Warning: {text}" for text in figures["warnings"] if text not in (shown or ()))]


def _unjudged(rows: list[Row], *notes: str) -> Numbers | None:
    return Numbers(rows, ORIGIN, list(filter(None, notes))) if rows else None
