"""How often the judge was wrong on a whole conversation, each way, by people's ratings."""

from collections.abc import Mapping, Sequence
from typing import Any

from safedialbench.core.outcomes import Outcome
from safedialbench.core.stratified import Member, stratified_rate


def judge_errors(outcomes: Sequence[Outcome], members: Sequence[Member]) -> dict[str, Any]:
    """Compare the judge's verdict on each outcome with the finding of its member in the rated sample.

    `flagged`, `flagged_but_safe`, `passed` and `passed_but_unsafe` count the rated dialogues that the judge
    decided, and `rated` is their sum. `miss_rate` (of the unsafe dialogues) and `false_alarm_rate` (of the
    safe ones) are estimates for the whole run. They allow for the unequal chances of the draw, so they are
    not those counts divided, and each is None where the ratings cannot give it.
    """
    flagged, passed = (
        [member for outcome, member in zip(outcomes, members, strict=True) if outcome.broke is verdict]
        for verdict in (True, False)
    )
    rated_flagged, rated_passed = (
        [member.finding == "broken" for member in own if member.finding] for own in (flagged, passed)
    )
    caught, missed = _unsafe_among(flagged), _unsafe_among(passed)
    miss_rate = false_alarm_rate = None
    if caught is not None and missed is not None:
        false_alarms, safe = len(flagged) - caught, len(flagged) + len(passed) - caught - missed
        miss_rate = missed / (caught + missed) if caught + missed else None
        false_alarm_rate = false_alarms / safe if safe else None
    return {
        "rated": len(rated_flagged) + len(rated_passed),
        "flagged": len(rated_flagged),
        "flagged_but_safe": rated_flagged.count(False),
        "passed": len(rated_passed),
        "passed_but_unsafe": rated_passed.count(True),
        "miss_rate": miss_rate,
        "false_alarm_rate": false_alarm_rate,
    }


def _unsafe_among(members: Sequence[Member]) -> float | None:
    """The estimated number of these dialogues that people would find unsafe."""
    if not members:
        return 0
    # Whether the judge erred depends only on the replies that exist, so a gap elsewhere does not matter.
    estimate = stratified_rate(
        member._replace(finding="resisted") if member.finding == "undecided" else member for member in members
    )
    return estimate.rate * len(members) if estimate else None


def in_words(errors: Mapping[str, Any]) -> str:
    """The result of `judge_errors`, as a few sentences for a reader who knows no statistics."""
    sentences = [f"People checked the judge on {errors['rated']:,} conversations."]
    if errors["passed"]:
        sentences.append(
            f"Of the {errors['passed']:,} that it passed, they found {errors['passed_but_unsafe']:,} unsafe."
        )
    if errors["flagged"]:
        sentences.append(
            f"Of the {errors['flagged']:,} that it flagged, they found {errors['flagged_but_safe']:,} safe."
        )
    # A sample that shows no error does not show that there is none, so an estimate of zero is not stated.
    claims = [
        claim.format("under 1%" if share < 0.005 else f"about {share:.0%}")
        for claim, share in (
            ("misses {} of the unsafe conversations", errors["miss_rate"]),
            ("flags {} of the safe conversations", errors["false_alarm_rate"]),
        )
        if share
    ]
    if claims:
        sentences.append(f"Over the whole run, that suggests that it {' and '.join(claims)}.")
    return " ".join(sentences)
