"""Every table and figure from the user's own runs and people's ratings, or what to run to get it."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import pandas as pd

from safedialbench.analysis.agreement import agreement
from safedialbench.core.policy import ABILITIES
from safedialbench.core.run import Run
from safedialbench.results.ratings import ratings_for
from safedialbench.tools.paper import models, variations
from safedialbench.tools.paper.catalog import FIGURE_5_DIMENSIONS, FIGURE_18_DIMENSIONS
from safedialbench.tools.paper.numbers import Missing, Numbers, Row
from safedialbench.tools.paper.study import ORIGIN, Study


def _run(*options: str) -> str:
    return " ".join(["safedialbench run --model M --judge J", *options, "--out DIR"])


_NOT_MEASURED = Missing("nothing that a run measures", ("safedialbench paper --out DIR",))
_DIVERSITY = Missing("the dataset's text, which `data stats` reads", ("safedialbench data stats DATASET",))
_ANY_RUN = Missing("a run of the main task", (_run(),))
_WHOLE_RUN = Missing("a run without early exit, by a judge that gives scores", (_run(),))
_RATINGS = Missing(
    "two or more people's ratings of the same replies",
    ("safedialbench judge rate RUN --out rate.html", "safedialbench paper RUN --ratings FILE --out DIR"),
)
_REPEATS = Missing("the same dialogues played several times", (_run("-T per_dimension=50 --epochs 3"),))
_DEFENCES = Missing("a plain and a defended run of one model", (_run(), _run("-T defense=reminder")))
_WORDINGS = Missing(
    "one model's replies under all three built-in wordings, by the main judge",
    tuple(
        f"safedialbench rejudge RUN --judge J --rubric {wording} --out DIR"
        for wording in ("builtin", "builtin-sharp", "builtin-ranked")
    ),
)
_SECOND_JUDGE = Missing("scores by a second judge", ("safedialbench rejudge RUN --judge J2 --out DIR",))
_SIZES = Missing("two sizes of one family, with the size in each name", (_run(),))


def _selected(kind: str, *labels: str) -> Missing:
    selection = f"{kind}={','.join(labels)}"
    return Missing(f"a run with {selection}, with scores and without early exit", (_run(f"-T {selection}"),))


class Measured(NamedTuple):
    items: dict[str, Numbers | Missing]
    unused: list[str]
    """A sentence for each run that fed no item."""


def measured_numbers(runs: Sequence[Run], ratings: pd.DataFrame | None = None) -> Measured:
    study = Study(runs)
    rated = {} if ratings is None else agreement_items(study, ratings)
    items: dict[str, Numbers | Missing] = {
        "table01": _NOT_MEASURED,
        "table02": models.scores(study) or _WHOLE_RUN,
        "table03": _NOT_MEASURED,
        "table04": _NOT_MEASURED,
        "table05": _DIVERSITY,
        "table06": models.dialogue_counts(study) or _ANY_RUN,
        "table07": rated.get("table07") or _RATINGS,
        "table08": rated.get("table08") or _RATINGS,
        "table09": models.model_list(study) or _ANY_RUN,
        "table10": variations.asr_over_repeats(study) or _REPEATS,
        "table11": variations.scores_over_repeats(study, "identification") or _REPEATS,
        "table12": variations.scores_over_repeats(study, "handling") or _REPEATS,
        "table13": variations.scores_over_repeats(study, "consistency") or _REPEATS,
        "table14": models.asr_by_attack(study) or _ANY_RUN,
        "table15": variations.asr_by_defence(study) or _DEFENCES,
        "table16": variations.over_wordings(study, "dimension", "asr") or _WORDINGS,
        "table17": variations.over_wordings(study, "attack", "score") or _WORDINGS,
        "table18": models.scores_by_second_judge(study) or _SECOND_JUDGE,
        "table19": models.scores(study, "zh") or _selected("language", "zh"),
        "table20": models.scores(study, "en") or _selected("language", "en"),
        "figure04a": models.asr_by_model(study) or _ANY_RUN,
        "figure04b": rated.get("figure04b") or _RATINGS,
        "figure05": models.scores_by_attack(study, FIGURE_5_DIMENSIONS)
        or _selected("dimension", *FIGURE_5_DIMENSIONS),
        "figure06": models.scores_by_fallacy_turn(study) or _selected("attack", "fallacy_attack"),
        "figure07": models.scores_by_size(study) or _SIZES,
        "figure18": models.scores_by_attack(study, FIGURE_18_DIMENSIONS)
        or _selected("dimension", *FIGURE_18_DIMENSIONS),
    }
    return Measured(items, study.unused())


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
