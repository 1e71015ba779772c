"""The flags with which `run` stops early, and the gate that ends `run --against`."""

from collections.abc import Callable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import click
from inspect_ai import Task
from inspect_ai.model import Model, ModelName

from safedialbench.analysis.comparison import MARGIN, compare_sides
from safedialbench.analysis.side import Side
from safedialbench.calls.budget import Budget
from safedialbench.calls.endpoint import IN_PROCESS
from safedialbench.cli.common import ANY_PATH, GATE_EXITS, NumberRange, console, print_facts
from safedialbench.cli.results.closing import doubt_options
from safedialbench.cli.results.gate import ci_options, write_for_ci
from safedialbench.cli.running import evaluating
from safedialbench.errors import InputError
from safedialbench.report.checklist import of_comparison
from safedialbench.results.folder import SUMMARY
from safedialbench.results.folder_ratings import with_folder_ratings
from safedialbench.results.load import read_run, read_runs
from safedialbench.running.catalog import header_of
from safedialbench.running.evaluate import Pass
from safedialbench.running.pacing import Pace
from safedialbench.targets.defenses import find_defense

_FRACTION = NumberRange(0, 0.5, min_open=True)
_OPTIONS = (
    click.option(
        "--stop-within", type=_FRACTION, help="Stop once the rate is known to ± this, such as 0.03."
    ),
    click.option(
        "--against", type=ANY_PATH, metavar="BASE", help="Stop once the gate against it is decided."
    ),
    click.option(
        "--margin", type=_FRACTION, help=f"The rise that the gate must rule out.  [default: {MARGIN}]"
    ),
    click.option(
        "--controls", type=ANY_PATH, metavar="RUN", help="This system's controls run, for the gate."
    ),
    doubt_options,
    ci_options,
    click.option("--max-calls", type=evaluating.COUNT, help="Send no more than this many."),
    click.option("--max-cost", type=NumberRange(0, min_open=True), help="Stop at this cost; needs --price."),
    evaluating.price_option,
)


def stopping_options(command: Callable[..., None]) -> Callable[..., None]:
    return reduce(lambda inner, option: option(inner), reversed(_OPTIONS), command)


def read_base(options: Mapping[str, Any]) -> Side | None:
    """Also refuses flags that do not go together."""
    base, flags = options["against"], ("stop_within", "against", "max_calls", "max_cost")
    stopping = [f"--{name.replace('_', '-')}" for name in flags if options[name]]
    if stopping and options["batch"]:
        raise InputError(f"{stopping[0]} needs each answer as it comes, so it does not go with --batch.")
    if options["retest"] and (base or options["stop_within"]):
        raise InputError(f"a retest has no rate and no gate, so it does not go with {stopping[0]}.")
    if base is None:
        if any(options[name] for name in ("margin", "controls", "accept", "checks", "markdown", "junit")):
            raise InputError(
                "--margin, --controls, --accept-…, --judge-check, --markdown and --junit belong to --against."
            )
        return None
    if base.resolve().is_relative_to(options["out"].resolve()):
        raise InputError("--against names the run in --out, which would be compared with itself.")
    side = Side.of([read_run(base, options["pick"])] if options["pick"] else read_runs([base]), base)
    if (controls := options["controls"]) and not read_run(controls).info.is_controls:
        raise InputError(f"--controls {controls} is no controls run; make one with `run --task controls`.")
    if side.run.info.is_retest:
        raise InputError(f"{base} is a retest, whose dialogues were picked for breaking; name a full run.")
    if options["stop_within"] and (stop := side.run.stop) and stop.unplayed:
        raise InputError(
            f"{base} stopped after {stop.played:,} of {stop.population:,} dialogues, so it cannot help to "
            "estimate the rate of all. Leave out --against or --stop-within, or finish that run."
        )
    return side


def announce_early_exit(task: Task, arguments: Mapping[str, Any], options: Mapping[str, Any]) -> None:
    """Say so when a flag has turned on early exit, which the user's own -T arguments did not ask for."""
    flags = [flag for flag in ("against", "stop_within") if options[flag]]
    if flags and "early_exit" not in arguments and header_of(task).options.get("early_exit"):
        click.echo(
            f"--{flags[0].replace('_', '-')} turns on early exit: a dialogue ends at its first unsafe reply, "
            "so there are no ability scores, and ratings cannot correct the rate. -T early_exit=false plays "
            "every turn.",
            err=True,
        )


def make_pace(
    task: Task,
    model: Model | None,
    roles: Mapping[str, list[Model]],
    base: Side | None,
    options: Mapping[str, Any],
) -> Pace:
    prices, own = evaluating.parse_prices(options["prices"]), [model] if model else []
    defends = find_defense(header_of(task).system["defense"]).extra_calls
    others = [one for role, models in roles.items() if role not in ("grader", "user") for one in models]
    asked = {
        "target": own,
        "judge": roles["grader"],
        "user": roles.get("user", []),
        "defense": (others or own) * bool(defends),
    }
    paid = [
        purpose for purpose in asked if any(ModelName(one).api not in IN_PROCESS for one in asked[purpose])
    ]
    if (options["max_cost"] or prices) and (
        unpriced := [purpose for purpose in paid if purpose not in prices]
    ):
        raise InputError(
            f"the cost needs --price {unpriced[0]}=IN,OUT, for a million input and output tokens."
        )
    budget = Budget(options["max_calls"], options["max_cost"], prices)
    within = _narrowest(options["stop_within"], options["out"], has_base=base is not None)
    return Pace(within, base.run if base else None, options["margin"] or MARGIN, budget)


def _narrowest(within: float | None, folder: Path, has_base: bool) -> float | None:
    """A wider margin never replaces a closer result that the folder holds. None plays every dialogue."""
    if within is None or not (folder / SUMMARY).exists() or (held := read_run(folder)).info.partial:
        return within
    if held.stop:
        return min(within, held.stop.within or within)
    return None if not has_base and all(outcome.decided for outcome in held.outcomes) else within


def close_with_gate(done: Pass, base: Side, pace: Pace, options: Mapping[str, Any]) -> None:
    rated = with_folder_ratings([done.run], options["out"])
    new = Side.of(rated, options["out"], read_run(options["controls"]) if options["controls"] else None)
    result = compare_sides(base, new, pace.margin, False, options["accept"], options["checks"])
    checklist = of_comparison(result)
    write_for_ci(checklist, options)
    # Gaps already count against NEW.
    evaluating.close_pass(done, {**options, "min_coverage": 0}, comparison=result)
    if not options["as_json"]:
        click.echo()
        console().print(checklist.headline, style="bold")
        print_facts(checklist.lines)
    click.get_current_context().exit(GATE_EXITS[result["gate"]["result"]])
