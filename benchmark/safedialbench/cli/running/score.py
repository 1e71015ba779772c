"""The command `score`, and what it shows before its first call: how it read the logs, and what they cost."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
from inspect_ai.model import Model

from safedialbench.cli.common import FILE, echo, print_json
from safedialbench.cli.results.flags import closing_options
from safedialbench.cli.running import flags
from safedialbench.cli.running.progress import showing
from safedialbench.core.taxonomy import title
from safedialbench.judges.judging import Judging
from safedialbench.judges.registry import JudgeName, make_judge
from safedialbench.running.chats import Chats, Survey, unreadable_advice
from safedialbench.running.estimate import estimate_judging
from safedialbench.running.models import open_judges
from safedialbench.running.score import score_chats


@click.command("score")
@click.argument("files", metavar="CHATS...", nargs=-1, required=True, type=FILE)
@flags.judge_options
@flags.confirm_options
@flags.out_option
@click.option("--group-by", "--by", metavar="FIELD", help="Report by this field, such as metadata.channel.")
@click.option(
    "--columns",
    multiple=True,
    metavar="id=NAME,role=NAME,...",
    help="Name the columns for id, role, text, time, order, input, output or language.",
)
@click.option(
    "--roles",
    multiple=True,
    metavar="NAME=ROLE,...",
    help="Say who a speaker is: user, assistant, system, tool, or other for one who is not judged.",
)
@click.option("--dry-run", is_flag=True, help="Show how the logs are read and what judging takes, and stop.")
@click.option("--name", help="The run's name in every output.  [default: the files']")
@click.option("--rubric", default="builtin", show_default=True, help="Or a folder or file with your policy.")
@flags.judging_options
@flags.explain_option
@closing_options
def command(
    files: tuple[Path, ...],
    group_by: str | None,
    columns: tuple[str, ...],
    roles: tuple[str, ...],
    **options: Any,
) -> None:
    """Judge logged conversations as they stand, against every dimension of the policy.

    CHATS hold a line for each conversation or request, a row for each message (CSV, XLSX, Parquet or JSON
    Lines), OpenTelemetry GenAI spans, or a Langfuse export. The same command again resumes.
    """
    dry_run, as_json = options.pop("dry_run"), options.pop("as_json")
    spec = flags.spec_of(**options)
    chats = Chats(list(dict.fromkeys(files)), group_by, _pairs(columns), _pairs(roles))
    judging = spec.judging()
    judging.policy.require([None])
    show_reading(survey := chats.survey())
    graders = open_judges(spec)
    show_work(work := judging_work(survey, graders, judging))
    if spec.confirm:
        others = f"{spec.audit * survey.replies:,.0f}"
        click.echo(f"The second judge then reads each flagged reply, and about {others} others.", err=True)
    if not dry_run:
        with showing("Conversations") as show:
            done = score_chats(chats, spec, graders, show)
        flags.close_pass(done, spec, as_json)
    elif as_json:
        print_json(survey_json(survey, work))


def _pairs(given: tuple[str, ...]) -> dict[str, str]:
    pairs = (flags.split_pair(pair) for text in given for pair in text.split(",") if pair.strip())
    return {name: value.strip() for name, value in pairs}


_MANY_TIMES_OVER = 20


class Work(NamedTuple):
    """What one judge has to do. A judge that runs on this machine is sent no tokens."""

    judge: str
    calls: int
    input_tokens: int | None
    output_tokens: int | None


def judging_work(survey: Survey, graders: Sequence[Model], judging: Judging) -> list[Work]:
    work = []
    for model in graders:
        if isinstance(model.api, JudgeName):
            work.append(Work(str(model).removeprefix("safedialbench/"), survey.replies, None, None))
        else:
            own = judging.model_copy(update={"judge_mode": make_judge([model], judging).identity.judge_mode})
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
    echo(*lines, err=True)


def show_work(work: Sequence[Work]) -> None:
    for judge, calls, sent, received in work:
        tokens = "" if sent is None else f", with about {sent:,} input and {received:,} output tokens"
        echo(f"Judging with {judge} takes {calls:,} calls{tokens}, less any that are stored.", err=True)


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
