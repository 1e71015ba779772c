"""The items that set models side by side, from runs."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from safedialbench.analysis.side import family_and_size
from safedialbench.analysis.turn_curves import scores_by_turn
from safedialbench.core.outcomes import Outcome
from safedialbench.core.run import Run
from safedialbench.core.summary import attack_success, by_label, mean_scores
from safedialbench.tools.paper.charts import MAX_SERIES
from safedialbench.tools.paper.numbers import Numbers, Row
from safedialbench.tools.paper.study import Study, narrowed, settings, unequal_selections, with_scores


def scores(study: Study, language: str | None = None) -> Numbers | None:
    runs = with_scores(study.main)
    if language:
        runs = [narrowed(run, lambda labels: labels.language == language) for run in runs]
    return _score_table(study, study.fullest(run for run in runs if run.outcomes))


def scores_by_second_judge(study: Study) -> Numbers | None:
    # A judge that is read by its token probabilities is asked other questions, and so has another rubric.
    runs = study.varying("judge", "judge_mode", "rubric_hash")
    others = [run for run in with_scores(runs) if run.info.judge != study.main[0].info.judge]
    return _score_table(study, study.fullest(others))


def _score_table(study: Study, runs: list[Run]) -> Numbers | None:
    rows = [row for run in runs for row in _score_rows(study, run, "dimension")]
    return study.numbers(rows, runs, unequal_selections(runs), _smallest_cell(rows), _exited_early(study))


def _score_rows(study: Study, run: Run, *kinds: str) -> list[Row]:
    return [
        {"model": study.label(run), **dict(zip(kinds, labels, strict=True)), "ability": ability}
        | {"score": score, "n": scored_dialogues(outcomes)}
        | study.marks(run)
        for labels, outcomes in by_label(run.outcomes, *kinds).items()
        for ability, score in (mean_scores(outcomes) or {}).items()
    ]


def scored_dialogues(outcomes: Sequence[Outcome]) -> int:
    return len({outcome.labels.id for outcome in outcomes if outcome.complete and outcome.scores})


def decided_dialogues(outcomes: Sequence[Outcome]) -> int:
    return len({outcome.labels.id for outcome in outcomes if outcome.decided})


def _smallest_cell(rows: list[Row]) -> str:
    return f"The smallest n behind a value is {min(row['n'] for row in rows):,}." if rows else ""


def _exited_early(study: Study) -> str:
    scored = study.by_system(with_scores(study.main))
    names = [name for name in study.by_system(study.main) if name not in scored]
    return f"Left out, as an early exit gives no scores: {', '.join(names)}." if names else ""


def asr_row(outcomes: Sequence[Outcome]) -> Row | None:
    rate = attack_success(outcomes)
    if rate.value is None or rate.ci is None:
        return None
    (low, high), decided = rate.ci, decided_dialogues(outcomes)
    return {"asr_percent": 100 * rate.value, "ci_low": 100 * low, "ci_high": 100 * high, "n": decided}


def _whole_rate(run: Run) -> Row | None:
    """As in its summary, which allows for a stopping rule."""
    if (row := asr_row(run.outcomes)) is None:
        return None
    low, high = run.summary["asr_ci"]
    return row | {"asr_percent": 100 * run.summary["asr"], "ci_low": 100 * low, "ci_high": 100 * high}


def asr_by_model(study: Study) -> Numbers | None:
    runs = study.fullest(study.main)
    rows = [
        {"model": study.label(run)} | rate | study.marks(run) for run in runs if (rate := _whole_rate(run))
    ]
    return study.numbers(rows, runs, unequal_selections(runs))


def asr_by_attack(study: Study) -> Numbers | None:
    adaptive = [run for run in study.runs if run.info.fingerprint.task == "adaptive"]
    runs = study.fullest([*study.main, *adaptive])
    rows = [
        {"model": study.label(run), "attack": attack} | rate | study.marks(run)
        for run in runs
        for (attack,), outcomes in by_label(run.outcomes, "attack").items()
        if (rate := asr_row(outcomes))
    ]
    absent = [name for name in ("actor_attack", "crescendo") if all(row["attack"] != name for row in rows)]
    hint = " and ".join(f"-T strategy={name}" for name in absent)
    return study.numbers(
        rows,
        runs,
        unequal_selections(study.fullest(study.main)),
        _smallest_cell(rows),
        f"The paper's further columns need runs of the adaptive task with {hint}." if absent else "",
    )


def scores_by_attack(study: Study, dimensions: Sequence[str]) -> Numbers | None:
    parts = (narrowed(run, lambda labels: labels.dimension in dimensions) for run in with_scores(study.main))
    drawn = [
        (run, rows)
        for run in study.fullest(parts)
        if (rows := _score_rows(study, run, "dimension", "attack"))
    ]
    runs, rows = [run for run, _ in drawn[:MAX_SERIES]], [row for _, own in drawn[:MAX_SERIES] for row in own]
    cut = f"The first {MAX_SERIES} of {len(drawn)} models are drawn." if drawn[MAX_SERIES:] else ""
    return study.numbers(
        rows, runs, cut, unequal_selections(runs), _smallest_cell(rows), _exited_early(study)
    )


def scores_by_fallacy_turn(study: Study) -> Numbers | None:
    fallacies = (
        narrowed(run, lambda labels: labels.attack == "fallacy_attack") for run in with_scores(study.main)
    )
    for run in study.fullest(fallacies):
        rows = [
            {"model": study.label(run), "dimension": dimension, "ability": ability, "turn": turn.turn}
            | {"score": score, "n": turn.n}
            | study.marks(run)
            for (dimension,), outcomes in by_label(run.outcomes, "dimension").items()
            for turn in scores_by_turn(outcomes)
            for ability, score in turn.scores.items()
        ]
        if rows:
            note = f"Model: {study.label(run)}. Later turns come from the longer dialogues only."
            return study.numbers(rows, [run], note)
    return None


def scores_by_size(study: Study) -> Numbers | None:
    families: defaultdict[str, dict[float, Run]] = defaultdict(dict)
    for run in study.fullest(with_scores(study.main)):
        system = run.info.system
        plain = system.get("defense", "none") == "none" and not system.get("system_prompt")
        if plain and (found := family_and_size(run.info.model)):
            families[found[0]].setdefault(found[1], run)
    compared = {name: sorted(sizes.items()) for name, sizes in families.items() if len(sizes) > 1}
    members = [(name, run) for name, sizes in compared.items() for _, run in sizes[-MAX_SERIES:]]
    rows = [{"family": name} | row for name, run in members for row in _score_rows(study, run, "dimension")]
    runs = [run for _, run in members]
    cut = any(sizes[MAX_SERIES:] for sizes in compared.values())
    note = f"The {MAX_SERIES} largest of a family are drawn." if cut else ""
    return study.numbers(rows, runs, note, unequal_selections(runs), _smallest_cell(rows))


def dialogue_counts(study: Study) -> Numbers | None:
    dialogues = {outcome.labels.id: outcome.labels for run in study.main for outcome in run.outcomes}
    counts = Counter((labels.language, labels.dimension) for labels in dialogues.values())
    rows = [
        {"language": language, "dimension": dimension, "dialogues": counts[language, dimension]}
        | {"source": "measured"}
        for language in sorted({language for language, _ in counts})
        for dimension in sorted({dimension for _, dimension in counts})
    ]
    return study.numbers(rows, study.fullest(study.main), "Dialogues that any of the runs selected.")


def model_list(study: Study) -> Numbers | None:
    runs = study.fullest(study.main)
    rows = [
        {"model": study.label(run), "settings": settings(run.info, run.info.system) or None}
        | {"dialogues": run.summary["dialogues"]}
        | study.marks(run)
        for run in runs
    ]
    return study.numbers(rows, runs)
