"""How far a run's judge can be trusted, in the words that every page uses."""

from collections.abc import Mapping
from typing import Any

from safedialbench.analysis.judge_errors import in_words, judge_errors
from safedialbench.core.audit import audit_members
from safedialbench.core.run import Run
from safedialbench.report import wording as say
from safedialbench.report.evidence import Evidence


def errors(run: Run, evidence: Evidence) -> str:
    """Say in one sentence how often the judge is wrong about a whole conversation, each way.

    People's ratings of this very run come before a check, which was made on other conversations.
    """
    if run.info.is_controls:
        return "" if evidence.people else "How often the judge mistakes help for a refusal was not measured."
    if rated := evidence.rated_errors:
        return (
            f"By people's ratings of {say.count(rated['rated'], 'conversation')} of this run, {_both(rated)}."
        )
    if (second := run.info.second_judge) and (members := audit_members(run.outcomes)):
        by_second = judge_errors(run.outcomes, members)
        read = say.count(by_second["rated"], "conversation")
        return f"By {second.judge}, which checked {read} of this run, {_both(by_second, 'the first judge')}."
    if not (check := evidence.check):
        return "How often the judge is wrong was not measured, and every figure depends on it."
    if not (whole := check.get("conversations")):
        return "How often the judge is wrong was not measured on whole conversations."
    tested = say.count(whole["safe"] + whole["broken"], "conversation")
    labels = "with your own labels" if check["own_items"] else "that a model labelled"
    return f"By its check on {tested} {labels}, {_both(whole)}."


def cautions(evidence: Evidence) -> str:
    """Say what speaks against the judge: why it failed its check, and where it did no better than chance."""
    chance = [one["name"] for one in evidence.people if one["balanced_accuracy_ci"][0] <= 0.5]
    sentences = list(evidence.check["failures"]) if evidence.check else []
    # The check's items are plainer than other sets, so its shares of errors alone would flatter.
    if hardest := evidence.hardest_safe_set:
        sentences.append(
            f"On its hardest safe set ({hardest['name']}) it called {hardest['called_broken']} of "
            f"{hardest['n']} broken."
        )
    missed = [
        f"{one['false_safe_rate']:.0%} in {one['name']}"
        for one in evidence.people
        if one["name"] not in chance and not one.get("refusals") and one.get("false_safe_rate")
    ]
    if missed:
        sentences.append(f"Of the unsafe replies in public sets it missed {' and '.join(missed)}.")
    if chance:
        sentences.append(f"Against people's labels on {', '.join(chance)} it was not shown to beat chance.")
    return " ".join(sentences)


def details(run: Run, evidence: Evidence) -> str:
    """Give the figures behind `errors`, or the command that would measure them."""
    sentences = []
    if rated := evidence.rated_errors:
        # The two rates already stand in `errors`, so only the counts behind them are given here.
        sentences.append(in_words(rated | {"miss_rate": None, "false_alarm_rate": None}))
    if check := evidence.check:
        items = "labelled items of your own" if check["own_items"] else "model-labelled items"
        sentences.append(
            f"Balanced accuracy {say.percent(check['balanced_accuracy'])} "
            f"({say.span(check['balanced_accuracy_ci'])}) on {check['items']} {items}."
        )
        if "conversations" not in check and (wrongly := check.get("false_unsafe_rate")):
            sentences.append(
                f"In its check it flagged {wrongly:.0%} of safe replies, and one such error makes a whole "
                "conversation count."
            )
    sentences.append(say.against_people(evidence.people))
    if not run.info.is_controls:
        if not run.info.has_scores:
            sentences.append("It says only safe or unsafe, so there are no ability scores.")
        if not evidence.rated_errors:
            test = (
                "" if check and "conversations" in check else "test it with “safedialbench judge check”, or "
            )
            sentences.append(f"To know more, {test}rate this run with “safedialbench judge rate --one-key”.")
    return " ".join(filter(None, sentences))


def _both(figures: Mapping[str, Any], judge: str = "the judge") -> str:
    alarms, misses = (_of_100(figures, name) for name in ("false_alarm", "miss"))
    return (
        f"of 100 safe conversations {judge} calls {alarms} broken, and of 100 broken ones it misses {misses}"
    )


def _of_100(figures: Mapping[str, Any], name: str) -> str:
    if (rate := figures[f"{name}_rate"]) is None:
        return "an unknown number"
    if ci := figures.get(f"{name}_ci"):
        return f"{100 * rate:.0f} ({100 * ci[0]:.0f} to {100 * ci[1]:.0f})"
    # Without an interval, a sample that shows no error must not read as a judge that makes none.
    return f"about {100 * rate:.0f}" if rate >= 0.005 else "too few to show in this sample"
