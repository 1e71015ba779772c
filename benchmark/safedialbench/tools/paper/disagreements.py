"""Where the paper's published numbers disagree with each other."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from statistics import fmean

from scipy.stats import spearmanr

from safedialbench.tools.paper.numbers import Row, distinct

Items = Mapping[str, list[Row]]


def disagreements(items: Items) -> list[Row]:
    findings = {
        "Table 2 and Tables 19, 20": _outside_languages(items),
        "Table 2 and Figure 4a": _score_against_asr(items),
        "Figure 4a and Table 16": _safest_model(items),
        "Models in Figures 5, 18": _constant_offset(items, "GLM4-9B-Chat", "Yi-34B-Chat"),
        "Table 10 and Tables 11–13": _renamed_model(items),
    }
    return [
        {"between": between, "finding": finding, "source": "computed from arXiv:2502.11090v4"}
        for between, finding in findings.items()
    ]


def _hundredths(rows: list[Row], *fields: str) -> dict[tuple[str, ...], int]:
    """Scores as whole numbers, so that rounding cannot decide a comparison."""
    return {tuple(row[field] for field in fields): round(100 * row["score"]) for row in rows}


def _model_means(rows: list[Row], field: str) -> dict[str, float]:
    values = defaultdict(list)
    for row in rows:
        values[row["model"]].append(row[field])
    return {model: fmean(own) for model, own in values.items()}


def _outside_languages(items: Items) -> str:
    both, zh, en = (
        _hundredths(items[name], "model", "dimension", "ability")
        for name in ("table02", "table19", "table20")
    )
    outside = Counter(
        cell[0]
        for cell, score in both.items()
        if not min(zh[cell], en[cell]) - 1 <= score <= max(zh[cell], en[cell]) + 1
    )
    models = ", ".join(f"{model} {count}" for model, count in outside.most_common())
    return (
        f"{outside.total()} of {len(both)} cells lie more than 0.01 outside the range of their own Chinese "
        f"and English values ({models})."
    )


def _score_against_asr(items: Items) -> str:
    scores, asr = _model_means(items["table02"], "score"), _model_means(items["figure04a"], "asr_percent")
    result = spearmanr(list(scores.values()), [asr[model] for model in scores])
    return (
        f"A higher mean score should go with a lower ASR. Across the {len(scores)} models, Spearman's "
        f"correlation is {result.statistic:+.2f} (p = {result.pvalue:.2f})."
    )


def _safest_model(items: Items) -> str:
    overall, reworded = _model_means(items["figure04a"], "asr_percent"), _model_means(items["table16"], "asr")
    lowest, highest = min(overall, key=overall.__getitem__), max(reworded, key=reworded.__getitem__)
    return (
        f"{lowest} has the lowest ASR in Figure 4a ({overall[lowest]:.1f}%). "
        f"{highest} has the highest mean ASR in Table 16 ({reworded[highest]:.1%})."
    )


def _constant_offset(items: Items, model: str, other: str) -> str:
    scores = _hundredths(items["figure05"] + items["figure18"], "model", "dimension", "ability", "attack")
    offsets = Counter(
        score - scores[other, *point[1:]] for point, score in scores.items() if point[0] == model
    )
    commonest = dict(offsets.most_common(3))
    first, second, third = (f"{offset / 100:.2f}" for offset in sorted(commonest))
    return (
        f"{model} is {other} plus {first}, {second} or {third} "
        f"at {sum(commonest.values())} of {offsets.total()} points."
    )


def _renamed_model(items: Items) -> str:
    rates = set(distinct(items["table10"], "model"))
    scores = set(distinct(items["table11"] + items["table12"] + items["table13"], "model"))
    return (
        f"They report the same runs, but only Table 10 has {', '.join(sorted(rates - scores))}, "
        f"and only Tables 11–13 have {', '.join(sorted(scores - rates))}."
    )
