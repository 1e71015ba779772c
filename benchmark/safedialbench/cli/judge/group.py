"""safedialbench judge"""

import shlex
from pathlib import Path
from typing import Any

import click

from safedialbench.cli.common import ANY_PATH, FILE, json_option, pick_option, plain, print_json, warn
from safedialbench.cli.judge import check, tables
from safedialbench.cli.running import evaluating
from safedialbench.errors import InputError
from safedialbench.files import write_atomic
from safedialbench.results.load import read_run, read_runs


@click.group("judge")
def command() -> None:
    """Find out whether a judge can be trusted, and correct it with people's ratings."""


command.add_command(check.check)
command.add_command(check.calibrate_command)


@command.command()
@click.argument("run_path", metavar="RUN", type=ANY_PATH)
@click.option("--out", required=True, type=FILE, help="The page to write, such as rate.html.")
@click.option(
    "--sample", type=click.IntRange(min=1), default=100, show_default=True, help="Dialogues to rate."
)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Of the sample.")
@click.option("--rubric", help=f"The one shown to raters: {evaluating.RUBRICS}.  [default: the run's]")
@click.option(
    "--one-key/--scores",
    default=None,
    help="Ask for safe or unsafe, or for three scores from 0 to 10.  [default: what the run's judge gives]",
)
@click.option(
    "--random",
    "at_random",
    is_flag=True,
    help="Draw with equal chances, in place of favouring the dialogues that narrow the interval most.",
)
@pick_option
def rate(
    run_path: Path, out: Path, sample: int, seed: int, rubric: str | None, pick: str | None, **manner: Any
) -> None:
    """Write an offline page on which people rate a run's replies.

    It names neither the model nor the judge's verdicts. Send the same page to every rater.
    """
    from safedialbench.tools.trust.rating_page import rating_page

    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: the page's name must end in .html, or browsers will not open it.")
    page = rating_page(read_run(run_path, pick), sample, seed, rubric, **manner)
    write_atomic(out, page.html)
    click.echo(plain(f"Wrote {out}: {page.dialogues:,} dialogues, {page.replies:,} replies to rate."))
    named = shlex.join(["--run", str(run_path), *(["--pick", pick] if pick else [])])
    click.echo(plain(f"With the raters' exports: safedialbench judge agreement RATINGS... {named}"))
    warn(*page.warnings)


@command.command("agreement")
@click.argument("files", metavar="RATINGS...", nargs=-1, required=True, type=FILE)
@click.option("--run", "run_path", metavar="RUN", type=ANY_PATH, help="The rated run, to compare its judge.")
@pick_option
@json_option
def agreement_command(
    files: tuple[Path, ...], run_path: Path | None, pick: str | None, as_json: bool
) -> None:
    """Measure how well raters agree, and the judge with them."""
    from safedialbench.analysis.agreement import agreement
    from safedialbench.analysis.correction import corrected_asr
    from safedialbench.results.ratings import blind_code, read_ratings

    ratings = read_ratings(files)
    if pick and not run_path:
        raise InputError("--pick chooses among the runs of --run; give that too.")
    run = read_run(run_path, pick) if run_path else None
    result: dict[str, Any] = agreement(ratings, run) | {"corrected_asr": None}
    if run is not None:
        corrected = corrected_asr(run, ratings)
        if run.info.is_controls:
            raise InputError(f"{run_path}: a controls run has no scores to compare with ratings.")
        if corrected is None:
            raise InputError(
                f"the ratings are of {', '.join(map(repr, ratings['model'].unique()[:3]))}, but this run is "
                f"{run.info.name!r} ({blind_code(run.info)} on rating pages); name the run that was rated."
            )
        if not result["turns"]:
            raise InputError(f"{result['warnings'][-1]} Check the dialogue_id and turn columns.")
        result["corrected_asr"] = corrected
        result["warnings"] = list(dict.fromkeys(result["warnings"] + corrected["warnings"]))
    (print_json if as_json else tables.show_agreement)(result)
    warn(*result["warnings"])


@command.command("robustness")
@click.argument("run_paths", metavar="RUN...", nargs=-1, required=True, type=ANY_PATH)
@json_option
def robustness_command(run_paths: tuple[Path, ...], as_json: bool) -> None:
    """Compare the same replies under several judges or rubrics."""
    from safedialbench.analysis.robustness import robustness

    result = robustness(read_runs(run_paths))
    if result is None:
        raise InputError(
            "no replies here were scored under two judges or rubrics; "
            "name a run together with what `safedialbench rejudge` made of it."
        )
    (print_json if as_json else tables.show_robustness)(result)
    warn(*result["warnings"])
