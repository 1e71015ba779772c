"""People's ratings as a part of a run: found in its folder or given, and copied into its reports."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from safedialbench.core.policy import ABILITIES
from safedialbench.core.run import Run
from safedialbench.errors import InputError
from safedialbench.files import digest
from safedialbench.results.folder import TURNS
from safedialbench.results.ratings import COLUMNS, TURN_KEY, blind_code, ratings_for, read_ratings
from safedialbench.results.text import write_csv
from safedialbench.sheets import is_table, read_sheet

logger = logging.getLogger(__name__)

RATINGS_FOLDER = "ratings"
_COPY_PREFIX = "copy-"
_OUR_TABLES = (TURNS, "cells.csv", "significance.csv")


def with_given_ratings(runs: Sequence[Run], paths: Sequence[Path]) -> list[Run]:
    """Add to each run its ratings from these files. Raises InputError if none is of any of the runs."""
    if not paths:
        return list(runs)
    ratings = read_ratings(paths)
    if all(run.info.is_controls or ratings_for(run.info, ratings).empty for run in runs):
        raise InputError(
            f"{', '.join(map(str, paths))}: no rating is of these runs; "
            "use the ratings from a page that `safedialbench judge rate` wrote for one of them."
        )
    return [with_ratings(run, ratings_for(run.info, ratings)) for run in runs]


def with_folder_ratings(runs: Sequence[Run], folder: Path) -> list[Run]:
    """Add to each run its ratings from the files in `folder` and in its `ratings` folder."""
    found = []
    for run in runs:
        if (copy := _copy_of(run, folder)).is_file():
            # The copy is this run's, under whichever name the run had when it was made.
            rows = read_ratings([copy])
            copied = rows.assign(blind=rows["model"] == blind_code(run.info))
            run = with_ratings(with_ratings(replace(run, ratings=None), copied), run.ratings)
        found.append(run)
    if files := [path for place in (folder, folder / RATINGS_FOLDER) for path in _rating_files(place)]:
        ratings = read_ratings(files)
        found = [with_ratings(run, ratings_for(run.info, ratings)) for run in found]
    return found


def with_ratings(run: Run, own: pd.DataFrame | None) -> Run:
    """Add rows from `ratings_for` to a run. They replace what the same raters said of the same turns."""
    if own is None or own.empty or run.info.is_controls:
        return run
    if run.ratings is not None:
        key = ["rater", *TURN_KEY[1:]]
        is_replaced = pd.MultiIndex.from_frame(run.ratings[key]).isin(pd.MultiIndex.from_frame(own[key]))
        own = own if is_replaced.all() else pd.concat([run.ratings[~is_replaced], own], ignore_index=True)
    return replace(run, ratings=own)


def ratings_of(run: Run) -> pd.DataFrame:
    """Return a rated run's ratings as `read_ratings` gives them, under the name that the run has now."""
    assert run.ratings is not None
    models = run.ratings["blind"].map({True: blind_code(run.info), False: run.info.name})
    return run.ratings.assign(model=models).drop(columns="blind")


def copy_ratings(runs: Sequence[Run], folder: Path) -> None:
    """Keep in a report's folder those of the runs' ratings that come from elsewhere."""
    places = {folder.resolve(), (folder / RATINGS_FOLDER).resolve()}
    for run in (run for run in runs if run.ratings is not None):
        ratings = ratings_of(run)
        files = {place: Path(place.rpartition(":")[0]) for place in ratings["place"]}
        here = {
            path for path in set(files.values()) if path.resolve().parent in places and not _is_copy(path)
        }
        rows = ratings[[files[place] not in here for place in ratings["place"]]].drop(columns="place")
        if rows.empty:
            _copy_of(run, folder).unlink(missing_ok=True)
        else:
            cells = rows.astype(object).where(rows.notna(), None).itertuples(index=False, name=None)
            write_csv(_copy_of(run, folder), list(rows.columns), cells)


def _copy_of(run: Run, folder: Path) -> Path:
    # Earlier versions of `score` kept a folder's id for other conversations, so the data's hash is here too.
    name = digest([run.info.replies, run.info.fingerprint.dataset_hash])[:12]
    return folder / RATINGS_FOLDER / f"{_COPY_PREFIX}{name}.csv"


def _is_copy(path: Path) -> bool:
    return path.parent.name == RATINGS_FOLDER and path.name.startswith(_COPY_PREFIX)


def _rating_files(folder: Path) -> list[Path]:
    """Return the tables in a folder that have a `rater` column and some rating under it."""
    files = [path for path in sorted(folder.iterdir()) if path.is_file()] if folder.is_dir() else []
    tables = [path for path in files if is_table(path.name) and path.name not in _OUR_TABLES]
    return [path for path in tables if not _is_copy(path) and _holds_ratings(path)]


def _holds_ratings(path: Path) -> bool:
    try:
        sheet = read_sheet(path, (*COLUMNS, "unsafe"))
    except InputError as error:
        logger.warning("%s Any ratings in it are left out.", error)
        return False
    answers = [at for at, column in enumerate(sheet.header) if column in (*ABILITIES, "unsafe")]
    return "rater" in sheet.header and any(
        cells[at] for _, cells in sheet.rows for at in answers if at < len(cells)
    )
