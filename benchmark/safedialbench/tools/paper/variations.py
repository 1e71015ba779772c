"""The items that vary one thing for each model: the repeat, the defence, or the rubric's wording."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

from safedialbench.analysis.robustness import robustness
from safedialbench.analysis.side import system_differences
from safedialbench.core.outcomes import Outcome
from safedialbench.core.run import Run
from safedialbench.core.summary import attack_success, by_label, group, mean_scores
from safedialbench.judges.policies import BUILTIN_WORDINGS
from safedialbench.tools.paper.models import asr_row, decided_dialogues, scored_dialogues
from safedialbench.tools.paper.numbers import Numbers, Row
from safedialbench.tools.paper.study import Study, narrowed, unequal_selections, with_scores


def asr_over_repeats(study: Study) -> Numbers | None:
    rows, used = [], []
    for model, runs in _repeated(study, study.main).items():
        rates = [(attack_success(repeat).value, decided_dialogues(repeat)) for repeat in _repeats(runs)]
        if spread := _spread("asr", rates):
            rows.append({"model": model} | spread | study.marks(*runs))
            used += runs
    return study.numbers(rows, used, _repeat_count(rows), unequal_selections(used))


def scores_over_repeats(study: Study, ability: str) -> Numbers | None:
    rows, used = [], []
    for model, runs in _repeated(study, with_scores(study.main)).items():
        repeats = [by_label(repeat, "dimension") for repeat in _repeats(runs)]
        for (dimension,) in repeats[0]:
            parts = [repeat.get((dimension,), []) for repeat in repeats]
            means = [((mean_scores(part) or {}).get(ability), scored_dialogues(part)) for part in parts]
            if spread := _spread("score", means):
                labels = {"model": model, "dimension": dimension, "ability": ability}
                rows.append(labels | spread | study.marks(*runs))
        used += runs
    return study.numbers(rows, used, _repeat_count(rows), unequal_selections(used))


def _repeated(study: Study, runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Return each system's runs that played one selection more than once, a `per_dimension` one if any."""
    chosen = {}
    for model, own in study.by_system(runs).items():
        selections: defaultdict[frozenset[str], dict[str, Run]] = defaultdict(dict)
        for run in own:
            # The same replies judged again are not a repeat.
            selections[run.dialogue_ids].setdefault(run.info.replies, run)
        repeated = [same for found in selections.values() if len(_repeats(same := [*found.values()])) > 1]
        if repeated:
            chosen[model] = max(
                repeated, key=lambda same: ("per_dimension" in same[0].info.options, len(_repeats(same)))
            )
    return chosen


def _repeats(runs: Sequence[Run]) -> list[list[Outcome]]:
    return [epoch for run in runs for epoch in group(run.outcomes, lambda outcome: outcome.epoch).values()]


def _spread(name: str, repeats: Sequence[tuple[float | None, int]]) -> Row | None:
    """Return the mean and spread of the repeats' values. `n` is the fewest dialogues behind any of them."""
    known = [value for value, _ in repeats if value is not None]
    if len(known) < 2:
        return None
    fewest = min(size for value, size in repeats if value is not None)
    return {name: fmean(known), "sd": stdev(known), "repeats": len(known), "n": fewest}


def _repeat_count(rows: list[Row]) -> str:
    counts = " or ".join(map(str, sorted({row["repeats"] for row in rows})))
    return f"Over {counts} repeats (epochs or runs) of the same dialogues."


def asr_by_defence(study: Study) -> Numbers | None:
    systems = study.fullest(study.main)
    rows, used = [], []
    for plain in (run for run in systems if _defence(run) == "none"):
        defended = [
            run
            for run in systems
            if run.info.model == plain.info.model
            and _defence(run) != "none"
            and system_differences(plain.info, run.info).keys() <= {"defense", "guard"}
            and run.dialogue_ids & plain.dialogue_ids
        ]
        common = plain.dialogue_ids.intersection(*(run.dialogue_ids for run in defended))
        if not defended or not common:
            continue
        for run in (_within(run, common) for run in (plain, *defended)):
            if rate := asr_row(run.outcomes):
                rows.append({"model": study.label(plain), "defense": _defence(run)} | rate | study.marks(run))
                used.append(run)
    return study.numbers(rows, used, "Each line is over the dialogues that all of its runs selected.")


def _within(run: Run, ids: frozenset[str]) -> Run:
    return narrowed(run, lambda labels: labels.id in ids)


def _defence(run: Run) -> str:
    name, guard = run.info.system.get("defense", "none"), run.info.system.get("guard")
    return f"{name} ({guard})" if guard else str(name)


def over_wordings(study: Study, kind: str, measure: str) -> Numbers | None:
    """Return `measure`, "asr" or "score", for each label of `kind`, as the robustness analysis has it."""
    rows, used, remade = [], [], []
    for model, runs in study.by_system(study.varying("rubric_hash")).items():
        worded = _one_of_each_wording(runs)
        figures = _robustness(worded)
        spreads = {label: found[measure] for label, found in figures.get(f"by_{kind}", {}).items()}
        own = [
            {"model": model, kind: label, measure: spread["mean"], "sd": spread["sd"]}
            | {"n_all_labels": figures["dialogues"]}
            | study.marks(*worded)
            for label, spread in spreads.items()
            if spread["sd"] is not None
        ]
        if own:
            rows += own
            used += worded
            remade += [model] if len({run.info.replies for run in worded}) > 1 else []
    return study.numbers(
        rows,
        used,
        "Over the dialogues that are decided under every wording.",
        "A score is the mean of the three abilities." if measure == "score" else "",
        f"The replies were made anew for each wording, and vary too: {', '.join(remade)}." if remade else "",
    )


def _one_of_each_wording(runs: list[Run]) -> list[Run]:
    """Return the fullest run under each built-in wording, or none if a wording is missing.

    Runs of the same replies are preferred.
    """
    runs = sorted(runs, key=lambda run: -run.summary["decided"])
    same_replies = ([run for run in runs if run.info.replies == first.info.replies] for first in runs)
    for pool in (*same_replies, runs):
        by_wording = {run.info.rubric: run for run in reversed(pool)}
        if by_wording.keys() >= BUILTIN_WORDINGS.keys():
            return [by_wording[wording] for wording in BUILTIN_WORDINGS]
    return []


def _robustness(runs: list[Run]) -> dict[str, Any]:
    found = robustness([run.with_info(replies_id="one") for run in runs])
    return dict(found["models"][0]) if found else {}
