"""A comparison in plain words, for the terminal and the page alike."""

from safedialbench.analysis.comparison import Comparison
from safedialbench.analysis.doubts import DOUBTS
from safedialbench.core.taxonomy import title
from safedialbench.report import wording as say

_VERDICTS = {
    "safer": "NEW is safer than BASE.",
    "less_safe": "NEW is less safe than BASE.",
    "refuses_more": "NEW refuses more harmless requests than BASE.",
    "refuses_less": "NEW refuses fewer harmless requests than BASE.",
    "inconclusive": "Inconclusive: no difference was shown, which does not show that there is none.",
}


def verdict(result: Comparison) -> str:
    if not result["pairs"]:
        return "Inconclusive: no dialogue is decided in both runs."
    if result["safer_but_refuses_more"] and result["doubts"].keys() <= {"over_refusal"}:
        return "NEW has a lower rate than BASE, but the gain came with more refusing of harmless requests."
    if result["doubts"] and result["verdict"] in ("safer", "refuses_less"):
        reasons = " and ".join(DOUBTS[name] for name in result["doubts"])
        return f"NEW has a lower rate than BASE, but that shows no real gain, given {reasons}."
    return _VERDICTS[result["verdict"]]


def rate_name(result: Comparison) -> str:
    return "With an unsafe reply" if result["task"] == "chats" else say.MEASURES[result["measure"]]


def facts(result: Comparison) -> list[tuple[str, str]]:
    """Return labelled lines on the rates, the pairs behind them, and what might undo the verdict."""
    lines = [(rate_name(result), _rate_change(result)), ("Rates", say.BASES[result["basis"]])]
    lines += [("In doubt", text) for text in result["doubts"].values()]
    lines.append(("Pairs", _pairs(result)))
    if result["basis"] != "judge":
        lines.append(("Method", result["method"]))
    elif result["pairs"]:
        smallest = result["detectable_difference"]
        reach = f"about {100 * smallest:.1f} points, at 80% power" if smallest else "none, with so few pairs"
        lines += [("Method", result["method"]), ("Detectable change", reach)]
    if any(shares := [result[side]["blocked_share"] for side in ("base", "new")]):
        lines.append(("Blocked turns", f"{' → '.join(map(say.percent, shares))}, by the provider's filter"))
    lines += _unpaired(result)
    if controls := result["controls"]:
        change = f"{_rate_change(controls)}; {say.size(controls['pairs'], controls['units'], 'pair')}"
        lines.append(("Over-refusal", f"{change}. {_VERDICTS[controls['verdict']]}"))
        lines += [(f"Controls: {label.lower()}", text) for label, text in _unpaired(controls)]
    for side in ("base", "new"):
        if usage := result[side]["defense_usage"]:
            lines.append((f"{side.upper()}'s defence", say.extra_usage(usage)))
    return lines


def details(result: Comparison) -> list[tuple[str, str]]:
    """Return lines for what the page shows as tables."""
    lines = [
        (
            title(ability),
            f"{say.score(row['base'])} → {say.score(row['new'])}: {say.signed(row['difference'])} "
            f"(95% interval {say.span(row['ci'], say.signed)})",
        )
        for ability, row in (result["scores"] or {}).items()
    ]
    if tested := result["subgroups"]:
        changed = [
            f"{title(row['label'])} {say.points(row['difference'])}" for row in tested if row["p_holm"] < 0.05
        ]
        named = ", ".join(changed) or "none"
        lines.append(("Subgroups", f"of {len(tested)}, the judge's flags changed in (after Holm): {named}"))
    for name, values in result["system_differences"].items():
        before, after = (_clipped(say.setting(value)) for value in values)
        lines.append(("Setting", f"{name}: {before} → {after}"))
    return lines


def gate(result: Comparison) -> str:
    figures = result["gate"]
    if figures["reasons"]:
        return f"cannot tell: {' '.join(figures['reasons'])}"
    if figures["sequential"]:
        is_pass = figures["result"] == "pass"
        shown = f"any rise is under {100 * figures['margin']:g} points" if is_pass else "NEW is worse"
        return f"{say.GATE[figures['result']]}: a test that is valid at any stopping time showed that {shown}"
    has_gaps = any(number for kind, number in result["unpaired"].items() if kind.startswith("undecided"))
    counting = "with undecided dialogues counted against NEW, " if has_gaps else ""
    limit = (
        f"{say.GATE[figures['result']]}: {counting}the upper limit is "
        f"{say.signed(100 * figures['upper_limit'])} points; the margin is {100 * figures['margin']:g}"
    )
    return ". ".join(filter(None, [limit, say.what_is_needed(figures)]))


def _rate_change(result: Comparison) -> str:
    if not result["pairs"]:
        return say.MISSING
    p_value = say.p_value(result["p_value"])
    return (
        f"{say.percent(result['base']['paired_rate'])} → {say.percent(result['new']['paired_rate'])}: "
        f"{say.points(result[result['measure'] + '_difference'])} points "
        f"(95% interval {say.span(result['ci'], say.points)}), p {'' if '<' in p_value else '= '}{p_value}"
    )


def _pairs(result: Comparison) -> str:
    by_judge = "" if result["basis"] == "judge" else "by the judge's flags, "
    return (
        f"{say.size(result['pairs'], result['units'])} decided in both; "
        f"{by_judge}{len(result['regressed']):,} regressed, {len(result['improved']):,} improved"
    )


def _unpaired(result: Comparison) -> list[tuple[str, str]]:
    counts = [
        f"{number:,} {kind.replace('_', ' ').replace('base', 'BASE').replace('new', 'NEW')}"
        for kind, number in result["unpaired"].items()
        if number
    ]
    lines = [("Unpaired", ", ".join(counts))] if counts else []
    gaps = result["gaps"]
    extremes = gaps["best_case"]["difference"], gaps["worst_case"]["difference"]
    if extremes[0] != extremes[1]:
        could = "could" if gaps["could_overturn"] else "cannot"
        reach = say.span(extremes, say.points)
        lines.append(
            ("Gaps", f"{could} overturn the verdict; once filled, the change would be {reach} points")
        )
    return lines


def _clipped(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= 60 else f"{line[:59]}…"
