"""Runs as a DataFrame with one row a turn, and back again after it has been filtered."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from safedialbench.core.policy import ABILITIES
from safedialbench.core.run import Run, RunInfo
from safedialbench.errors import InputError
from safedialbench.results.folder import COLUMNS, FIRST_COLUMNS, outcomes_from_rows, turn_rows
from safedialbench.results.load import name_runs

# Columns, not `DataFrame.attrs`, so that they survive concat, merge and Parquet.
_TURNS, _INFO = "dialogue_turns", "run_info"


def to_frame(runs: Sequence[Run]) -> pd.DataFrame:
    frame = pd.DataFrame(turn_rows(runs), columns=list(COLUMNS))
    frame["unsafe"] = frame["unsafe"].map({"true": True, "false": False})
    numbers, flags = (*ABILITIES, "probability"), ("refused", "unsafe")
    frame = frame.astype(dict.fromkeys(numbers, "float64") | dict.fromkeys(flags, "boolean"))
    lengths = [len(outcome.turns) for run in runs for outcome in run.outcomes]
    frame[_TURNS] = np.repeat(lengths, lengths)
    frame[_INFO] = frame["run"].map({run.info.name: run.info.model_dump_json() for run in runs})
    return frame.astype({_INFO: "category"})


def from_frame(frame: pd.DataFrame) -> list[Run]:
    if missing := [column for column in (*FIRST_COLUMNS, _TURNS, _INFO) if column not in frame.columns]:
        raise InputError(f"the table has no column {missing[0]!r}; keep every column that load_runs gives.")
    if frame.empty:
        raise InputError("the table has no rows; its filter matched nothing.")
    if frame[_INFO].isna().any():
        raise InputError(f"some rows of the table have no {_INFO}; use only rows that load_runs gives.")
    groups = frame.groupby(_INFO, observed=True, sort=False)
    runs = [_run(str(info), rows) for info, rows in groups]
    return name_runs(runs) if len({run.info.name for run in runs}) < len(runs) else runs


def _run(info_json: str, rows: pd.DataFrame) -> Run:
    cells = rows.reindex(columns=list(COLUMNS)).assign(run="").astype(object)
    records = cells.where(cells.notna(), None).itertuples(index=False, name=None)
    try:
        info = RunInfo.model_validate_json(info_json)
        outcomes = outcomes_from_rows(dict(zip(COLUMNS, record, strict=True)) for record in records)[""]
    except (ValueError, TypeError) as error:
        cause = " ".join(str(error).split())[:160]
        raise InputError(f"the table is not as load_runs gave it: {cause}.") from None
    expected = dict(zip(zip(rows["dialogue_id"], rows["epoch"], strict=True), rows[_TURNS], strict=True))
    for outcome in outcomes:
        # Dropping a failed or unsafe turn would silently make its dialogue complete, or safe.
        if len(outcome.turns) != expected[outcome.key]:
            raise InputError(
                f"dialogue {outcome.labels.id!r} has {len(outcome.turns)} of its {expected[outcome.key]} "
                "turns in the table; filter whole dialogues, not turns."
            )
    return Run(info, outcomes)
