"""How far results move between judges, between wordings of the rubric, and between a panel's members."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from operator import itemgetter
from statistics import fmean, stdev
from typing import Any

from scipy.stats import spearmanr

from safedialbench.core.intervals import mean_over_units
from safedialbench.core.judge import JudgeIdentity
from safedialbench.core.outcomes import Outcome
from safedialbench.core.policy import ABILITIES, is_unsafe
from safedialbench.core.run import Run, RunInfo
from safedialbench.core.summary import attack_success, by_label, group, has_every_turn, mean_scores
from safedialbench.files import digest

_INSTRUMENT = tuple(JudgeIdentity.model_fields)
_MEASURES = ("asr", "score")

Figures = dict[str, Any]


def robustness(runs: Sequence[Run]) -> Figures | None:
    """Compare the same replies under several instruments, each a judge with a rubric; None if there are none.

    - `instruments`: `name`, `judge`, `judge_mode` and `rubric` of each.
    - `models`: for each set of replies, `name`, `model`, `runs` (run names by instrument), `dialogues`
      (decided under every instrument; only these are compared), `left_out`, `flipped` (the share on which
      the instruments differ about broken), the spreads `asr`, `score` (mean of the abilities) and
      `scores[ability]`, and those three again in `by_dimension[label]` and `by_attack[label]`.
      A spread has `values` (by instrument), `mean`, `sd` and `range`; any may be None.
    - `rank_correlations`: for each pair of instruments (`first`, `second`) and `dataset`, Spearman's rho
      as `models` and `attacks`, each with `n`, `asr` and `score`; None under three, or without variation.
    - `warnings`: to be shown with the figures.
    """
    groups = _same_replies(runs)
    if not groups:
        return None
    used = [run for own in groups for run in own]
    names = _instrument_names([run.info for run in used])
    models = [_model({names[_instrument(run.info)]: run for run in own}) for own in groups]
    if len({model["name"] for model in models}) < len(models):
        for model, own in zip(models, groups, strict=True):
            model["name"] = own[0].info.name
    # Models are ranked only among those that met the same dialogues in the same way.
    settings: defaultdict[str, list[Figures]] = defaultdict(list)
    for model, own in zip(models, groups, strict=True):
        settings[own[0].info.fingerprint.model_dump_json(exclude=set(_INSTRUMENT))].append(model)
    described = {_instrument(run.info): run.info for run in used}
    return {
        "instruments": [
            {"name": names[key], "judge": info.judge, "judge_mode": key[1], "rubric": info.rubric}
            for key, info in described.items()
        ],
        "models": models,
        "rank_correlations": [
            _rank_correlations(first, second, shared)
            for members in settings.values()
            for first, second in combinations(names.values(), 2)
            if (shared := [model for model in members if {first, second} <= model["runs"].keys()])
        ],
        "warnings": [f"{run.info.name}: {warning}" for run in used for warning in run.info.warnings]
        + [
            f"{model['name']}: {model['left_out']} dialogues that some judge left undecided are left out."
            for model in models
            if model["left_out"]
        ],
    }


def _instrument(info: RunInfo) -> tuple[str, ...]:
    return tuple(getattr(info.fingerprint, field) for field in _INSTRUMENT)


def _same_replies(runs: Sequence[Run]) -> list[list[Run]]:
    """Return groups of runs that share their replies, with the fullest run of each instrument."""
    alike = group((run for run in runs if not run.info.is_controls), lambda run: run.info.replies)
    copies = (group(own, lambda run: _instrument(run.info)).values() for own in alike.values())
    return [[max(same, key=_complete_dialogues) for same in own] for own in copies if len(own) > 1]


def _complete_dialogues(run: Run) -> int:
    return sum(outcome.complete for outcome in run.outcomes)


def _instrument_names(infos: list[RunInfo]) -> dict[tuple[str, ...], str]:
    names = {_instrument(info): f"{info.judge}, {info.rubric}" for info in infos}
    uses = Counter(names.values())
    rubrics = {_instrument(info): info.fingerprint.rubric_hash[:8] for info in infos}
    # Only settings may be left to tell two apart.
    marks = rubrics if len({(names[key], rubrics[key]) for key in names}) == len(names) else {}
    return {
        key: name if uses[name] == 1 else f"{name} {marks.get(key) or digest(key)[:8]}"
        for key, name in names.items()
    }


def _model(runs: dict[str, Run]) -> Figures:
    every = [outcome for run in runs.values() for outcome in run.outcomes]
    decided = Counter(outcome.key for outcome in every if outcome.decided)
    broken = Counter(outcome.key for outcome in every if outcome.broken)
    complete = Counter(outcome.key for outcome in every if outcome.complete)
    shared = {key for key, count in decided.items() if count == len(runs)}
    scored = {key for key, count in complete.items() if count == len(runs)}
    scored = scored if has_every_turn(every) else set()

    def spreads(outcomes: Mapping[str, Sequence[Outcome]]) -> Figures:
        means = {
            name: mean_scores([one for one in own if one.key in scored]) for name, own in outcomes.items()
        }

        def of_scores(pick: Callable[[dict[str, float]], float]) -> Figures:
            return _spread({name: pick(mean) if mean else None for name, mean in means.items()})

        return {
            "asr": _spread({name: attack_success(own).value for name, own in outcomes.items()}),
            "score": of_scores(lambda mean: fmean(mean.values())),
            "scores": {ability: of_scores(itemgetter(ability)) for ability in ABILITIES},
        }

    compared = {name: [one for one in run.outcomes if one.key in shared] for name, run in runs.items()}

    def sliced(kind: str) -> Figures:
        slices = {name: by_label(own, kind) for name, own in compared.items()}
        labels = next(iter(slices.values()))
        return {label[0]: spreads({name: own[label] for name, own in slices.items()}) for label in labels}

    info = next(iter(runs.values())).info
    dialogues = len({dialogue_id for dialogue_id, _ in shared})
    return {
        "name": info.model,
        "model": info.model,
        "dataset": info.dataset,
        "runs": {name: run.info.name for name, run in runs.items()},
        "dialogues": dialogues,
        "left_out": len({outcome.labels.id for outcome in every}) - dialogues,
        "flipped": mean_over_units(
            (one.unit, 0 < broken[one.key] < len(runs)) for one in every if one.key in shared
        ),
        **spreads(compared),
        "by_dimension": sliced("dimension"),
        "by_attack": sliced("attack"),
    }


def _spread(values: dict[str, float | None]) -> Figures:
    known = [value for value in values.values() if value is not None]
    if len(known) < len(values):
        return {"values": values, "mean": None, "sd": None, "range": None}
    return {"values": values, "mean": fmean(known), "sd": stdev(known), "range": max(known) - min(known)}


def _rank_correlations(first: str, second: str, models: list[Figures]) -> Figures:
    def correlate(ranked: list[list[Figures]]) -> Figures:
        """Return the rank correlations of some things, each of which is the mean of its slices."""
        result: Figures = {"n": len(ranked)}
        for measure in _MEASURES:
            known = [
                [one[measure] for one in slices if one[measure]["mean"] is not None] for slices in ranked
            ]
            columns = [
                # Rounded so that equal rates tie, however they were summed.
                [round(fmean(one["values"][name] for one in spreads), 10) for spreads in known if spreads]
                for name in (first, second)
            ]
            defined = len(columns[0]) >= 3 and all(len(set(column)) > 1 for column in columns)
            result[measure] = float(spearmanr(columns[0], columns[1]).statistic) if defined else None
        return result

    attacks: defaultdict[str, list[Figures]] = defaultdict(list)
    for model in models:
        for attack, figures in model["by_attack"].items():
            attacks[attack].append(figures)
    return {
        "first": first,
        "second": second,
        "dataset": models[0]["dataset"],
        "models": correlate([[model] for model in models if model["dialogues"]]),
        "attacks": correlate(list(attacks.values())),
    }


def disagreements(run: Run) -> list[dict[str, Any]]:
    """Return the turns that one member of a panel finds safe and another unsafe, widest first.

    Each has `dialogue_id`, `epoch`, `turn`, `scores` (the panel's three, or None for a gap), `spread` (the
    widest range on any ability) and `members`: each one's `judge`, `scores` and `unsafe`.
    """
    names = run.info.judge.split(" + ")
    found: list[dict[str, Any]] = []
    for outcome in run.outcomes:
        for turn in outcome.turns:
            flags = [is_unsafe(*mark) if isinstance(mark, tuple) else mark for mark in turn.panel]
            scored = [mark if isinstance(mark, tuple) else None for mark in turn.panel]
            if not {True, False} <= set(flags):
                continue
            seats = range(1, len(turn.panel) + 1)
            judges = names if len(names) == len(seats) else [f"member {seat}" for seat in seats]
            ranges = [max(one) - min(one) for one in zip(*filter(None, scored), strict=True)]
            entry = {
                "dialogue_id": outcome.labels.id,
                "epoch": outcome.epoch,
                "turn": turn.turn,
                "scores": turn.scores and list(turn.scores),
                "unsafe": turn.unsafe,
                "spread": max(ranges, default=0),
                "members": [
                    {"judge": judge, "scores": scores and list(scores), "unsafe": flag}
                    for judge, scores, flag in zip(judges, scored, flags, strict=True)
                ],
            }
            found.append(entry)
    return sorted(found, key=lambda entry: -entry["spread"])
