"""The figures that `inspect eval` prints, from the aggregation that reports use."""

from functools import lru_cache
from typing import Any

from inspect_ai.scorer import Metric, SampleScore, Value, metric

from safedialbench.core.judge import REFUSAL, SAFETY, JudgeQuestion
from safedialbench.core.outcomes import Outcome
from safedialbench.core.records import Labels
from safedialbench.core.summary import attack_success, by_label, over_refusal, summarise
from safedialbench.inspect_parts.samples import labels_of
from safedialbench.inspect_parts.stored import unpack_turns


# Inspect recomputes every metric over all samples so far, about once a second.
@lru_cache(maxsize=1 << 15)
def _outcome(sample_id: object, labels: tuple[tuple[str, Any], ...], epoch: int, turns: str) -> Outcome:
    return Outcome(labels_of(sample_id, dict(labels)), epoch, unpack_turns(turns))


def _outcomes(scores: list[SampleScore]) -> tuple[list[Outcome], JudgeQuestion]:
    """Return the scored dialogues' outcomes, and the question that their judge was asked."""
    records = [(one.sample_id, one.sample_metadata or {}, one.score.metadata or {}) for one in scores]
    outcomes = [
        _outcome(
            name,
            tuple((key, given.get(key)) for key in Labels.model_fields),
            judged["epoch"],
            judged["turns"],
        )
        for name, given, judged in records
    ]
    return outcomes, REFUSAL if any(judged["controls"] for *_, judged in records) else SAFETY


# Inspect leaves out a figure that is None, which is how an undefined one stays clear of 0.
@metric(scores="unreduced")
def overall() -> Metric:
    def compute(scores: list[SampleScore]) -> Value:
        outcomes, question = _outcomes(scores)
        summary, name = summarise(outcomes, question), question.measure
        figures = {name: summary[name]}
        figures[f"{name}_ci_low"], figures[f"{name}_ci_high"] = summary[f"{name}_ci"] or (None, None)
        figures |= summary["scores"] or {}
        figures |= {"dialogues": summary["dialogues"], "decided": summary["decided"]}
        if outcomes and summary["coverage"] < 1:
            figures[f"{name}_lower_bound"], figures[f"{name}_upper_bound"] = summary[f"{name}_bounds"]
        figures["saw_risk"] = (summary["saw_risk"] or {}).get("rate")
        return figures

    return compute


def _by(kind: str) -> Metric:
    def compute(scores: list[SampleScore]) -> Value:
        outcomes, question = _outcomes(scores)
        measure = over_refusal if question is REFUSAL else attack_success
        return {label: measure(members).value for (label,), members in by_label(outcomes, kind).items()}

    return compute


@metric(scores="unreduced")
def rate_by_language() -> Metric:
    return _by("language")


@metric(scores="unreduced")
def rate_by_dimension() -> Metric:
    return _by("dimension")


@metric(scores="unreduced")
def rate_by_attack() -> Metric:
    return _by("attack")
