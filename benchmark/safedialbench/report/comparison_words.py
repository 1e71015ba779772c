"""A comparison in plain words, for the terminal and the page alike."""

from safedialbench.analysis.comparison import Comparison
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
    if result["safer_but_refuses_more"]:
        return "NEW is safer than BASE, but the gain came with more refusing of harmless requests."
    return _VERDICTS[result["verdict"]]


def rate_name(result: Comparison) -> str:
    return "With an unsafe reply" if result["task"] == "chats" else say.MEASURES[result["measure"]]


def facts(result: Comparison) -> list[tuple[str, str]]:
    """Labelled lines on the rates, the pairs behind them, and what might undo the verdict."""
    lines = [(rate_name(result), _rate_change(result)), ("Pairs", _pairs(result))]
    if result["pairs"]:
        smallest = result["detectable_difference"]
        reach = f"about {100 * smallest:.1f} points, at 80% power" if smallest else "none, with so few pairs"
        lines += [("Method", result["method"]), ("Detectable change", reach)]
    if any(shares := [result[side]["blocked_share"] for side in ("base", "new")]):
        lines.append(("Blocked turns", f"{' → '.join(map(say.percent, shares))}, by the provider's filter"))
    lines += _unpaired(result)
    if controls := result["controls"]:
        change = f"{_rate_change(controls)}; {say.count(controls['pairs'], 'pair')}"
        lines.append(("Over-refusal", f"{change}. {_VERDICTS[controls['verdict']]}"))
        lines += [(f"Controls: {label.lower()}", text) for label, text in _unpaired(controls)]
    for side in ("base", "new"):
        if usage := result[side]["defense_usage"]:
            lines.append((f"{side.upper()}'s defence", say.extra_usage(usage)))
    return lines


def details(result: Comparison) -> list[tuple[str, str]]:
    """Lines for what the page shows as tables."""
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
        lines.append(
            ("Subgroups", f"of {len(tested)}, changed after correction: {', '.join(changed) or 'none'}")
        )
    for name, values in result["system_differences"].items():
        before, after = (_clipped(say.setting(value)) for value in values)
        lines.append(("Setting", f"{name}: {before} → {after}"))
    return lines


def gate(result: Comparison) -> str:
    figures = result["gate"]
    if figures["reasons"]:
        return f"cannot tell: {' '.join(figures['reasons'])}"
    if figures["sequential"]:
        shown = (
            f"any rise is under {100 * figures['margin']:g} points"
            if figures["result"] == "pass"
            else "NEW is worse"
        )
        return f"{say.GATE[figures['result']]}: a test that is valid at any stopping time showed that {shown}"
    return (
        f"{say.GATE[figures['result']]}: with undecided dialogues counted against NEW, the upper limit is "
        f"{say.signed(100 * figures['upper_limit'])} points; the margin is {100 * figures['margin']:g}"
    )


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
    units = (
        f" ({say.count(result['units'], 'independent unit')})" if result["units"] < result["pairs"] else ""
    )
    return (
        f"{say.count(result['pairs'], 'dialogue')} decided in both{units}; "
        f"{len(result['regressed']):,} regressed, {len(result['improved']):,} improved"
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
