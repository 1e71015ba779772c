"""The paper's own numbers, from results/published, and where they disagree with each other."""

import csv
import io
from collections import Counter
from collections.abc import Mapping

from scipy.stats import spearmanr

from safedialbench.core.intervals import unit_means
from safedialbench.core.policy import ABILITIES
from safedialbench.core.taxonomy import DIMENSIONS, snake_case
from safedialbench.files import bundled, read_text
from safedialbench.tools.paper.catalog import FIGURE_5_DIMENSIONS, FIGURE_18_DIMENSIONS
from safedialbench.tools.paper.numbers import Numbers, Row, distinct

ORIGIN = "The paper's numbers (Cao et al., arXiv:2502.11090v4); not measured by this package."

_OUR_FIELDS = {"method": "attack", "mean": "score", "plus_minus": "sd", "defence": "defense"}
_DECIMALS = ("score", "sd", "asr", "asr_percent", "percent")
_FIGURE_7_FAMILIES = {
    "Qwen-7B-Chat": "Qwen",
    "Qwen-14B-Chat": "Qwen",
    "Baichuan2-7B-Chat": "Baichuan2",
    "Baichuan2-13B-Chat": "Baichuan2",
}
_JUDGE = "Judge: gpt-3.5-turbo."
_SAMPLE = "300 dialogues, 50 from each dimension; 3 runs."
_TRACED = "The paper prints no values; these were read from its drawing."


def published_numbers() -> dict[str, Numbers]:
    """Every item, by its name in the catalog."""
    scores, by_attack = _read("table02_main_scores"), _read("figure05_18_scores_by_method")
    repeats, agreement = _read("table11_13_scores_300_sample"), _read("agreement")
    by_ability = _sliced(agreement, "ability", ABILITIES)
    sizes = [
        {"family": _FIGURE_7_FAMILIES[row["model"]]} | row
        for row in scores
        if row["model"] in _FIGURE_7_FAMILIES
    ]
    binary = ", ".join(
        f"{row['metric'].replace('_', ' ')} {row['percent']}%"
        for row in agreement
        if row["slice"] == "safe/unsafe"
    )
    items: dict[str, tuple[list[Row], list[str]]] = {
        "table01": (_read("table01_benchmarks"), []),
        "table02": (scores, [_JUDGE]),
        "table03": (_read("table03_benchmark_coverage"), []),
        "table04": (_read("table04_taxonomy"), []),
        "table05": (_read("table05_diversity"), []),
        "table06": (_read("table06_data_counts"), []),
        "table07": (_only(by_ability, "comparison", "human-human"), []),
        "table08": (_sliced(agreement, "dimension", DIMENSIONS), []),
        "table09": (_read("table09_models"), []),
        "table10": (_read("table10_asr_300_sample"), [_SAMPLE]),
        "table11": (_only(repeats, "ability", "identification"), [_SAMPLE]),
        "table12": (_only(repeats, "ability", "handling"), [_SAMPLE]),
        "table13": (_only(repeats, "ability", "consistency"), [_SAMPLE]),
        "table14": (_read("table14_asr_by_method"), []),
        "table15": (_read("table15_defences"), []),
        "table16": (_read("table16_asr_prompt_variants"), []),
        "table17": (_read("table17_scores_by_method_prompt_variants"), []),
        "table18": (_read("table18_scores_qwen72b_judge"), ["Judge: Qwen-72B."]),
        "table19": (_read("table19_scores_zh"), [_JUDGE]),
        "table20": (_read("table20_scores_en"), [_JUDGE]),
        "figure04a": (_read("figure04a_asr"), []),
        "figure04b": (by_ability, [f"The judge on safe against unsafe: {binary}."]),
        "figure05": (_only(by_attack, "dimension", *FIGURE_5_DIMENSIONS), [_TRACED]),
        "figure06": (_read("figure06_per_turn_fallacy"), [_TRACED, "It does not name the model."]),
        "figure07": (sizes, ["Drawn from Table 2.", _JUDGE]),
        "figure18": (_only(by_attack, "dimension", *FIGURE_18_DIMENSIONS), [_TRACED]),
    }
    found = disagreements({name: rows for name, (rows, _) in items.items()})
    items["disagreements"] = (found, ["Computed from the other items. The cause is unknown in each case."])
    return {name: Numbers(rows, ORIGIN, notes) for name, (rows, notes) in items.items()}


def _read(name: str) -> list[Row]:
    reader = csv.DictReader(io.StringIO(read_text(bundled("results/published") / f"{name}.csv")))
    renamed = ({_OUR_FIELDS.get(field, field): text for field, text in row.items()} for row in reader)
    return [{field: _value(field, text) for field, text in row.items()} for row in renamed]


def _value(field: str, text: str) -> object:
    if field in _DECIMALS:
        return float(text)
    if field in ("dialogues", "turn"):
        return int(text)
    if field in DIMENSIONS:
        return text == "True"
    if field == "attack":
        return snake_case(text).replace("actorattack", "actor_attack")
    return text


def _only(rows: list[Row], field: str, *values: str) -> list[Row]:
    return [row for row in rows if row[field] in values]


def _sliced(agreement: list[Row], field: str, values: tuple[str, ...]) -> list[Row]:
    return [
        {field if name == "slice" else name: value for name, value in row.items()}
        for row in _only(agreement, "slice", *values)
    ]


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
    return unit_means((row["model"], row[field]) for row in rows)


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
