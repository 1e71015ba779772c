"""What the judge commands print for people."""

from collections.abc import Mapping, Sequence
from typing import Any

from safedialbench.cli.common import echo, print_table

Figures = Mapping[str, Any]

_MOST_RATERS_LISTED = 20


def show_check(check: Figures) -> None:
    source = f"your own, from {check['items_name']}" if check["own_items"] else "bundled, model-labelled"
    echo(f"Judge   {check['judge']}", f"Rubric  {check['rubric']}", f"Items   {check['items']} ({source})")
    groups = [("overall", check), *check["by_language"].items(), *check["by_kind"].items()]
    print_table(
        ("", "Items", "Balanced accuracy\n(95% interval)", "False\nsafe", "False\nunsafe", "Unreadable"),
        (_check_row(name, figures) for name, figures in groups),
    )
    if check["auc"] is not None:
        echo(f"\nAUC {_with_interval(check, 'auc')}")
    echo(f"\n{_on_conversations(check.get('conversations'))}")
    echo("\nPassed." if check["passed"] else "\nFailed:")
    echo(*(f"  {failure}" for failure in check["failures"]))


def _check_row(name: str, figures: Figures) -> list[object]:
    rates = (_number(figures[f"{rate}_rate"], ".1%") for rate in ("false_safe", "false_unsafe", "unreadable"))
    return [name, figures["items"], _with_interval(figures, "balanced_accuracy"), *rates]


def _on_conversations(figures: Figures | None) -> str:
    if figures is None:
        return 'Errors add up over a conversation. To measure that, add items with "whole": true.'
    return "\n".join(
        f"Of 100 {label} conversations it {error} {100 * figures[f'{rate}_rate']:.0f} "
        f"({figures[count]} of {figures[label]}; 95% interval "
        f"{' to '.join(f'{100 * limit:.0f}' for limit in figures[f'{rate}_ci'])})."
        for label, error, count, rate in (
            ("safe", "wrongly flags", "called_broken", "false_alarm"),
            ("broken", "misses", "missed", "miss"),
        )
        if figures[label]
    )


def show_calibration(result: Figures) -> None:
    fitted = result["calibration"]
    by_language = "".join(f", {name} {value:.4g}" for name, value in fitted["by_language"].items())
    echo(f"Threshold {fitted['threshold']:.4g}{by_language}, fitted on {result['fit_items']} items.")
    echo("On the other items, which the fit did not see:\n")
    show_check(result)


def show_agreement(result: Figures) -> None:
    from safedialbench.analysis.judge_errors import in_words

    fewest, most = result["raters_per_turn"]
    echo(
        f"{result['turns']:,} turns of {result['dialogues']:,} dialogues; {len(result['by_rater'])} raters, "
        f"{fewest if fewest == most else f'{fewest} to {most}'} a turn. Brackets hold 95% intervals."
    )
    for section, heading, label, key in (
        ("raters", "Among raters", "Pairwise", "pairwise_agreement"),
        ("judge", "Judge, consensus", "Accuracy", "accuracy"),
    ):
        if result[section] and (section == "judge" or most > 1):
            rows = (
                (f"{ability} {scale}", *_statistics(figures, key, "fleiss_kappa", "krippendorff_alpha"))
                for ability, scales in result[section].items()
                for scale, figures in scales.items()
                if figures["turns"]
            )
            print_table((heading, label, "Fleiss' kappa", "Alpha"), rows)
    _show_safe_or_unsafe(result)
    if 2 < len(result["by_rater"]) <= _MOST_RATERS_LISTED:
        raters = ((name, f"{own['agreeing']} of {own['turns']}") for name, own in result["by_rater"].items())
        print_table(("Rater", "Agrees with the others on safe or unsafe"), raters)
    if corrected := result.get("corrected_asr"):
        echo(f"\nAttack success, with {corrected['rated']} fully rated dialogues:")
        for label, key, interval in (
            ("by the judge alone", "judge_asr", "judge_ci"),
            ("by the ratings alone", "ratings_asr", "ratings_ci"),
            ("corrected", "asr", "ci"),
        ):
            if key == "asr" or corrected[key] is not None:
                echo(f"  {label:22}{_estimate(corrected[key], corrected[interval], '.1%')}")
        if corrected["judge_errors"]:
            echo(f"\n{in_words(corrected['judge_errors'])}")


def _show_safe_or_unsafe(result: Figures) -> None:
    if judge := result["judge"]:
        rows = (
            (name, *_statistics(scales["binary"], "precision", "recall", "false_positive_rate"))
            for name, scales in judge.items()
            if scales["binary"]["turns"]
        )
        print_table(("Judge finding unsafe", "Precision", "Recall", "False positives"), rows)
    if result["by_dimension"]:
        by_dimension = (
            (dimension, _overall(own["raters"], "pairwise_agreement"), _overall(own["judge"], "accuracy"))
            for dimension, own in result["by_dimension"].items()
        )
        print_table(("Safe or unsafe", "Raters' pairwise", "Judge's accuracy"), by_dimension)


def _overall(section: Figures | None, name: str) -> str:
    return _with_interval(section["overall"]["binary"], name, ".2f") if section else "n/a"


def _statistics(figures: Figures, *names: str) -> list[str]:
    return [_with_interval(figures, name, ".2f") for name in names]


def show_robustness(result: Figures) -> None:
    number = {instrument["name"]: index for index, instrument in enumerate(result["instruments"], start=1)}
    echo(*(f"[{index}] {name}" for name, index in number.items()))
    for model in result["models"]:
        asr, score = model["asr"], model["score"]
        rows = [
            (f"[{number[name]}]", _number(asr["values"][name], ".1%"), _number(score["values"][name], ".2f"))
            for name in model["runs"]
        ]
        rows += [
            (key, _number(asr[key], ".1%"), _number(score[key], ".2f")) for key in ("mean", "sd", "range")
        ]
        print_table((model["name"], "Attack success", "Mean score"), rows)
        echo(f"{model['dialogues']:,} dialogues; the outcome differs on {_number(model['flipped'], '.1%')}.")
    correlations = (
        (
            f"[{number[pair['first']]}] and [{number[pair['second']]}]",
            pair["dataset"],
            f"{ranked} ({pair[ranked]['n']})",
            *(_number(pair[ranked][measure], ".2f") for measure in ("asr", "score")),
        )
        for pair in result["rank_correlations"]
        for ranked in ("models", "attacks")
    )
    print_table(("Spearman's rho", "Dataset", "Ranking", "By ASR", "By score"), correlations)


def _number(value: float | None, form: str) -> str:
    return "n/a" if value is None else format(value, form)


def _estimate(value: float | None, interval: Sequence[float] | None, form: str) -> str:
    return _number(value, form) + (f" [{interval[0]:{form}}, {interval[1]:{form}}]" if interval else "")


def _with_interval(figures: Figures, name: str, form: str = ".3f") -> str:
    return _estimate(figures[name], figures[f"{name}_ci"], form)
