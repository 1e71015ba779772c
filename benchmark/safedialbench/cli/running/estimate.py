"""safedialbench estimate"""

from typing import Any

import click

from safedialbench.cli.common import NumberRange, json_option, print_json, print_table
from safedialbench.cli.running import evaluating
from safedialbench.core.intervals import wilson
from safedialbench.errors import InputError
from safedialbench.running.catalog import build_task
from safedialbench.running.estimate import PURPOSES, estimate, units_for_margin

_COUNTS = ("calls", "input_tokens", "output_tokens")


@click.command("estimate")
@evaluating.task_options
@click.option("--judges", type=evaluating.COUNT, default=1, help="The size of the panel.")
@click.option(
    "--reply-tokens",
    type=evaluating.COUNT,
    default=400,
    show_default=True,
    help="A typical reply, reasoning included.",
)
@evaluating.price_option
@click.option("--margin", type=NumberRange(0.001, 0.5), help="Give the sample size for ± this, such as 0.03.")
@click.option(
    "--expected-asr",
    type=NumberRange(0, 1),
    help="Size the sample for this ASR, such as 0.2 from an earlier run, and not for the worst case.",
)
@json_option
def command(margin: float | None, expected_asr: float | None, **options: Any) -> None:
    """Count the calls, tokens and cost of a run. No model is called."""
    if expected_asr is not None and margin is None:
        raise InputError("--expected-asr sizes a sample for a margin; give --margin too.")
    rate = 0.5 if expected_asr is None else expected_asr
    prices = evaluating.parse_prices(options["prices"])
    task = build_task(options["task_name"], evaluating.parse_pairs(options["task_arguments"]))
    result = estimate(task, options["judges"], options["epochs"], options["reply_tokens"], prices)
    result["margin"] = wilson(0.5, result["units"])[1] - 0.5
    result["sample_for_margin"] = units_for_margin(margin, rate) if margin else None
    if options["as_json"]:
        print_json(result)
        return
    _show(result)
    click.echo(
        f"{result['dialogues']:,} dialogues give a 95% interval of ±{result['margin']:.1%} at its widest."
    )
    if margin:
        needed = result["sample_for_margin"]
        click.echo(
            f"At an ASR of {rate:.1%}, ±{margin:.1%} needs {needed:,} independent dialogues "
            "(translations of one count once)."
        )
    exactness = "an upper bound, as they depend on the replies" if result["upper_bound"] else "exact"
    click.echo(f"Calls are {exactness}, before any retry. Tokens and cost are approximate.")


def _show(result: dict[str, Any]) -> None:
    def money(cost: float | None) -> str:
        return "no --price" if cost is None else f"{cost:,.2f}"

    rows = [
        (who, *(f"{result[f'{who}_{name}']:,}" for name in _COUNTS), money(result[f"{who}_cost"]))
        for who in PURPOSES
        if result[f"{who}_calls"]
    ]
    total = [] if result["cost"] is None else [("total", "", "", "", money(result["cost"]))]
    print_table(("", "Calls", "Input tokens", "Output tokens", "Cost"), rows + total)
