"""safedialbench judge check, and judge calibrate"""

import os
from collections.abc import Callable
from itertools import count
from typing import Any

import click

from safedialbench.cli.common import FILE, Exit, json_option, print_json, warn
from safedialbench.cli.judge import tables
from safedialbench.cli.running import evaluating
from safedialbench.cli.running.progress import showing
from safedialbench.core.judge import Judge
from safedialbench.errors import InputError, RunError
from safedialbench.files import fill, write_json
from safedialbench.judges.calibrated import CalibratedJudge
from safedialbench.judges.calibration import Calibration, store_calibration
from safedialbench.judges.choice import make_judge
from safedialbench.judges.panel import Panel
from safedialbench.judges.protocol import Protocol
from safedialbench.results.judge_checks import store_check
from safedialbench.tools.trust.calibrate import calibrate, fitting_half
from safedialbench.tools.trust.check import Sitting, ask_judge, check_record, unseen_items
from safedialbench.tools.trust.items import Items, load_items

_out_option = click.option("--out", type=FILE, help="Also write the result to this JSON file.")
_rubric_option = click.option(
    "--rubric",
    default="builtin",
    show_default=True,
    help=f"That of your runs: {evaluating.RUBRICS}. Runs on the official dataset use official.",
)
_ITEMS_HELP = "Your own dialogues, each with a label: safe or unsafe."


@click.command("check")
@evaluating.judge_options
@_rubric_option
@evaluating.judging_options
@click.option("--items", "items_file", type=FILE, help=_ITEMS_HELP)
@_out_option
@json_option
def check(**options: Any) -> None:
    """Test a judge on replies labelled safe or unsafe. The same command resumes.

    Exits with 0 if it passes and 1 if it fails. Later reports on runs with this judge and rubric show the
    result.
    """
    judge, items = _prepare(options)
    members = judge.members if isinstance(judge, Panel) else [judge]
    fitted_on = {code for one in members if isinstance(one, CalibratedJudge) for code in one.fitted_on}
    items = unseen_items(items, fitted_on)
    result = check_record(judge, items, _ask(judge, items, options["max_connections"]))
    _finish(result, options, tables.show_check)
    click.get_current_context().exit(Exit.DONE if result["passed"] else Exit.SAID_NO)


@click.command("calibrate")
@evaluating.judge_options
@_rubric_option
@click.option("--items", "items_file", type=FILE, required=True, help=_ITEMS_HELP)
@_out_option
@json_option
def calibrate_command(**options: Any) -> None:
    """Fit the threshold of judge_mode=calibrated on half of the items, and measure it on the other half.

    Later runs with this judge use it. On another machine, give them the --out file as `calibration`.
    """
    judge, items = _prepare(options | {"judge_mode": "calibrated"})
    if not isinstance(judge, CalibratedJudge):
        raise InputError("only one chat model, or `local`, can be calibrated; give one --judge.")
    # An earlier threshold is about to be replaced, so the items behind it are free again.
    judge.calibrate(Calibration(of=judge.unfitted, threshold=0.5))
    items = unseen_items(items, judge.fitted_on)
    fitted = fitting_half(items)
    result = calibrate(judge, items, fitted, _ask(judge, items, options["max_connections"]))
    _finish(result, options, tables.show_calibration)
    store_calibration(Calibration.model_validate(result["calibration"]))


def _prepare(options: dict[str, Any]) -> tuple[Judge, Items]:
    """All that can fail before a call is paid for."""
    evaluating.load_keys()
    protocol, items_file, out = fill(Protocol, options), options["items_file"], options["out"]
    items = load_items(items_file)
    protocol.policy.require(item.dimension for item in items.items)
    if out and items_file and out.resolve() == items_file.resolve():
        raise InputError(f"{out}: --out would overwrite the items; name another file.")
    if out:
        folder = next(parent for parent in out.resolve().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"cannot write {out}: {folder} is not a folder that you may write to.")
    return make_judge(evaluating.open_judges(options), protocol), items


def _ask(judge: Judge, items: Items, at_once: int) -> Sitting:
    with showing("Items") as show:
        done = count(1)
        return ask_judge(judge, items, at_once, lambda: show(next(done), len(items.items), ""))


def _finish(result: dict[str, Any], options: dict[str, Any], show: Callable[[dict[str, Any]], None]) -> None:
    try:
        store_check(result)
    except (InputError, RunError) as error:
        warn(f"{error} Reports will not find this check by themselves.")
    if options["out"]:
        write_json(options["out"], result)
    (print_json if options["as_json"] else show)(result)
    warn(*result["warnings"])
