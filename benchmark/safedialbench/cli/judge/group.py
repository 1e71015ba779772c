"""The subcommands of `judge`: check, calibrate, rate, agreement and robustness."""

import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from safedialbench.cli.common import ANY_PATH, FILE, Exit, echo, json_option, print_json, warn
from safedialbench.cli.judge import tables
from safedialbench.cli.results.flags import pick_option
from safedialbench.cli.running import flags
from safedialbench.cli.running.progress import showing
from safedialbench.core.judge import Judge
from safedialbench.errors import InputError, RunError
from safedialbench.files import write_atomic, write_json
from safedialbench.judges.calibration import Calibration, ThresholdJudge, store_calibration
from safedialbench.judges.registry import make_judge
from safedialbench.results.judge_checks import store_check
from safedialbench.results.load import read_run, read_runs
from safedialbench.running.models import open_judges
from safedialbench.spec import RunSpec
from safedialbench.tools.trust.calibrate import calibrate, fitting_half
from safedialbench.tools.trust.check import ask_judge, check_record, unseen_items
from safedialbench.tools.trust.items import Items, load_items

_out_option = click.option("--out", type=FILE, help="Also write the result to this JSON file.")
_rubric_option = click.option(
    "--rubric",
    default="builtin",
    show_default=True,
    help=f"That of your runs: {flags.RUBRICS}. Runs on the official dataset use official.",
)
_ITEMS_HELP = "Your own dialogues, each with a label: safe or unsafe."


@click.group("judge")
def command() -> None:
    """Find out whether a judge can be trusted, and correct it with people's ratings."""


@command.command("check")
@flags.judge_options
@_rubric_option
@flags.judging_options
@click.option("--items", "items_file", type=FILE, help=_ITEMS_HELP)
@_out_option
@json_option
def check(items_file: Path | None, out: Path | None, as_json: bool, **options: Any) -> None:
    """Test a judge on replies labelled safe or unsafe. The same command resumes.

    Exits with 0 if it passes and 1 if it fails. Later reports on runs with this judge and rubric show the
    result.
    """
    spec = flags.spec_of(**options)
    judge, items = _prepare(spec, items_file, out)
    items = unseen_items(items, judge.fitted_on)
    with showing("Items") as show:
        result = check_record(judge, items, ask_judge(judge, spec, items, show))
    _finish(result, out, print_json if as_json else tables.show_check)
    click.get_current_context().exit(Exit.DONE if result["passed"] else Exit.SAID_NO)


@command.command("calibrate")
@flags.judge_options
@_rubric_option
@click.option("--items", "items_file", type=FILE, required=True, help=_ITEMS_HELP)
@_out_option
@json_option
def calibrate_command(items_file: Path, out: Path | None, as_json: bool, **options: Any) -> None:
    """Fit the threshold of judge_mode=calibrated on half of the items, and measure it on the other half.

    Later runs with this judge use it. On another machine, give them the --out file as `calibration`.
    """
    spec = flags.spec_of(judge_mode="calibrated", **options)
    judge, items = _prepare(spec, items_file, out)
    if not isinstance(judge, ThresholdJudge):
        raise InputError("only one chat model, or `local`, can be calibrated; give one --judge.")
    # An earlier threshold is about to be replaced, so the items behind it are free again.
    judge.calibrate(Calibration(of=judge.unfitted, threshold=0.5))
    items = unseen_items(items, judge.fitted_on)
    fitted = fitting_half(items)
    with showing("Items") as show:
        result = calibrate(judge, items, fitted, ask_judge(judge, spec, items, show))
    _finish(result, out, print_json if as_json else tables.show_calibration)
    store_calibration(Calibration.model_validate(result["calibration"]))


def _prepare(spec: RunSpec, items_file: Path | None, out: Path | None) -> tuple[Judge, Items]:
    """Return the judge and the items. Everything that can fail without a call fails here."""
    judging, items = spec.judging(), load_items(items_file)
    judging.policy.require(item.dimension for item in items.items)
    if out and items_file and out.resolve() == items_file.resolve():
        raise InputError(f"{out}: --out would overwrite the items; name another file.")
    if out:
        folder = next(parent for parent in out.resolve().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"cannot write {out}: {folder} is not a folder that you may write to.")
    return make_judge(open_judges(spec), judging), items


def _finish(result: dict[str, Any], out: Path | None, show: Callable[[dict[str, Any]], None]) -> None:
    try:
        store_check(result)
    except (InputError, RunError) as error:
        warn(f"{error} Reports will not find this check by themselves.")
    if out:
        write_json(out, result)
    show(result)
    warn(*result["warnings"])


@command.command()
@click.argument("run_path", metavar="RUN", type=ANY_PATH)
@click.option("--out", required=True, type=FILE, help="The page to write, such as rate.html.")
@click.option("--sample", type=flags.COUNT, default=100, show_default=True, help="Dialogues to rate.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Of the sample.")
@click.option("--rubric", help=f"The one shown to raters: {flags.RUBRICS}.  [default: the run's]")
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
    echo(f"Wrote {out}: {page.dialogues:,} dialogues, {page.replies:,} replies to rate.")
    named = shlex.join(["--run", str(run_path), *(["--pick", pick] if pick else [])])
    echo(f"With the raters' exports: safedialbench judge agreement RATINGS... {named}")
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
