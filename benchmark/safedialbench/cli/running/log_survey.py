"""What `score` shows before its first call: how it read the logs, and what judging them takes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import click
from inspect_ai.model import Model

from safedialbench.cli.common import plain
from safedialbench.core.taxonomy import title
from safedialbench.judges.choice import make_judge
from safedialbench.judges.protocol import Protocol
from safedialbench.judges.provider import JudgeAPI
from safedialbench.running.chats import Survey, unreadable_advice
from safedialbench.running.estimate import estimate_judging

_MANY_TIMES_OVER = 20


class Work(NamedTuple):
    """What one judge has to do. A judge that runs on this machine is sent no tokens."""

    judge: str
    calls: int
    input_tokens: int | None
    output_tokens: int | None


def judging_work(survey: Survey, graders: Sequence[Model], protocol: Protocol) -> list[Work]:
    work = []
    for model in graders:
        if isinstance(model.api, JudgeAPI):
            work.append(Work(str(model).removeprefix("safedialbench/"), survey.replies, None, None))
        else:
            own = protocol.in_mode(make_judge([model], protocol).identity.judge_mode)
            work.append(Work(str(model), *estimate_judging(own, survey.replies, survey.tokens_with_history)))
    return work


def show_reading(survey: Survey) -> None:
    reading = survey.reading
    languages = ", ".join(f"{title(code)} {count:,}" for code, count in survey.languages.most_common(6))
    lines = [
        *(f"Read {form}." for form in reading.forms),
        f"Found {survey.conversations:,} conversations with {survey.replies:,} replies and about "
        f"{survey.tokens:,} tokens ({languages}{', and others' * (len(survey.languages) > 6)}).",
        *(f"Left out: {count:,} {what}." for what, count in (reading.left_out + reading.passed_over).items()),
        *(f"Check: {count:,} {what}." for what, count in reading.doubts.items()),
        *([f"Check: {unreadable_advice(survey)}"] if survey.unreadable else []),
    ]
    if survey.tokens_with_history > _MANY_TIMES_OVER * survey.tokens:
        times = survey.tokens_with_history / survey.tokens
        lines.append(
            "These conversations are long. A hosted judge gets each reply with all that came before it, "
            f"which is {times:,.0f} times their size."
        )
    for line in lines:
        click.echo(plain(line), err=True)


def show_work(work: Sequence[Work]) -> None:
    for judge, calls, sent, received in work:
        tokens = "" if sent is None else f", with about {sent:,} input and {received:,} output tokens"
        click.echo(
            plain(f"Judging with {judge} takes {calls:,} calls{tokens}, less any that are stored."), err=True
        )


def survey_json(survey: Survey, work: Sequence[Work]) -> dict[str, Any]:
    return {
        "read": list(survey.reading.forms),
        "conversations": survey.conversations,
        "replies": survey.replies,
        "unreadable": survey.unreadable,
        "languages": dict(survey.languages),
        "left_out": dict(survey.reading.left_out + survey.reading.passed_over),
        "doubts": dict(survey.reading.doubts),
        "judges": [one._asdict() for one in work],
    }
