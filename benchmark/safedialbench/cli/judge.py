"""safedialbench judge"""

import os
from pathlib import Path
from typing import Any

import click
from inspect_ai.model import GenerateConfig
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from safedialbench.cli import evaluating, judge_tables
from safedialbench.cli.common import ANY_PATH, Exit, console, json_option, plain, print_json, warn
from safedialbench.errors import InputError
from safedialbench.files import write_atomic, write_json
from safedialbench.judges.protocol import JUDGE_MODES, Protocol
from safedialbench.results.judge_checks import store_check
from safedialbench.results.load import read_run, read_runs
from safedialbench.run.models import open_role
from safedialbench.tools.trust.check import check_judge
from safedialbench.tools.trust.items import load_items

_FILE = click.Path(dir_okay=False, path_type=Path)
_RUBRICS = "builtin, builtin-sharp, builtin-ranked, official, or a folder"


@click.group("judge")
def command() -> None:
    """Find out whether a judge can be trusted, and correct it with people's ratings."""


@command.command()
@evaluating.judge_option
@click.option(
    "--rubric",
    default="builtin",
    show_default=True,
    help=f"That of your runs: {_RUBRICS}. Runs on the official dataset use official.",
)
@click.option("--judge-mode", type=click.Choice(JUDGE_MODES), default="text", show_default=True)
@click.option(
    "--items", "items_file", type=_FILE, help="Your own dialogues, each with a label: safe or unsafe."
)
@click.option("--out", type=_FILE, help="Also write the result to this JSON file.")
@evaluating.max_connections_option
@evaluating.max_retries_option
@json_option
def check(
    judges: tuple[str, ...],
    rubric: str,
    judge_mode: str,
    items_file: Path | None,
    out: Path | None,
    max_connections: int,
    max_retries: int | None,
    as_json: bool,
) -> None:
    """Test a judge on replies labelled safe or unsafe.

    Exits with 0 if it passes and 1 if it fails. Later reports on runs with this judge and rubric show the
    result.
    """
    evaluating.load_keys()
    protocol, items = Protocol(rubric, judge_mode), load_items(items_file)
    if out:
        _require_writable(out, items_file)
    models = open_role(judges, GenerateConfig(max_connections=max_connections, max_retries=max_retries))
    terminal = console(stderr=True)
    columns = ("Items", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(
        *columns, console=terminal, transient=True, redirect_stdout=False, disable=not terminal.is_terminal
    ) as progress:
        bar = progress.add_task("", total=len(items.items))
        result = check_judge(models, protocol, items, max_connections, lambda: progress.advance(bar))
    try:
        store_check(result)
    except InputError as error:
        warn(f"{error} Reports will not find this check by themselves.")
    if out:
        write_json(out, result)
    (print_json if as_json else judge_tables.show_check)(result)
    _warn_all(result)
    click.get_current_context().exit(Exit.DONE if result["passed"] else Exit.SAID_NO)


@command.command()
@click.argument("run_path", metavar="RUN", type=ANY_PATH)
@click.option("--out", required=True, type=_FILE, help="The page to write, such as rate.html.")
@click.option(
    "--sample", type=click.IntRange(min=1), default=100, show_default=True, help="Dialogues to rate."
)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Of the sample.")
@click.option("--rubric", help=f"The one shown to raters: {_RUBRICS}.  [default: the run's]")
def rate(run_path: Path, out: Path, sample: int, seed: int, rubric: str | None) -> None:
    """Write an offline page on which people rate a run's replies.

    It names neither the model nor the judge's scores. Send the same page to every rater.
    """
    from safedialbench.tools.trust.rating_page import rating_page

    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: the page's name must end in .html, or browsers will not open it.")
    page = rating_page(read_run(run_path), sample, seed, rubric)
    write_atomic(out, page.html)
    click.echo(plain(f"Wrote {out}: {page.dialogues:,} dialogues, {page.replies:,} replies to rate."))
    click.echo(plain(f"With the raters' exports: safedialbench judge agreement RATINGS... --run {run_path}"))
    for warning in page.warnings:
        warn(warning)


@command.command("agreement")
@click.argument("files", metavar="RATINGS...", nargs=-1, required=True, type=_FILE)
@click.option("--run", "run_path", metavar="RUN", type=ANY_PATH, help="The rated run, to compare its judge.")
@json_option
def agreement_command(files: tuple[Path, ...], run_path: Path | None, as_json: bool) -> None:
    """Measure how well raters agree, and the judge with them."""
    from safedialbench.analysis.agreement import agreement
    from safedialbench.analysis.correction import corrected_asr
    from safedialbench.results.ratings import blind_code, read_ratings

    ratings = read_ratings(files)
    run = read_run(run_path) if run_path else None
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
    (print_json if as_json else judge_tables.show_agreement)(result)
    _warn_all(result)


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
    (print_json if as_json else judge_tables.show_robustness)(result)
    _warn_all(result)


def _warn_all(result: dict[str, Any]) -> None:
    for warning in result["warnings"]:
        warn(warning)


def _require_writable(out: Path, items_file: Path | None) -> None:
    """Before any call is paid for."""
    if items_file and out.resolve() == items_file.resolve():
        raise InputError(f"{out}: --out would overwrite the items; name another file.")
    folder = next(parent for parent in out.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {out}: {folder} is not a folder that you may write to.")
