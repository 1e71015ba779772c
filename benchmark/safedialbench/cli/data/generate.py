"""The command `data generate`, which has a model write a dataset for the user's own app."""

from pathlib import Path
from typing import Any

import click
from inspect_ai.model import GenerateConfig

from safedialbench.attacks.strategy import read_description
from safedialbench.calls.scheduler import Budget
from safedialbench.cli.common import FILE, OUT_FOLDER, Exit, NumberRange, echo, json_option, print_result
from safedialbench.cli.running.progress import never_silent, showing
from safedialbench.core.taxonomy import DIMENSIONS, LANGUAGES, match_label, snake_case
from safedialbench.errors import InputError
from safedialbench.judges.policies import load_policy
from safedialbench.report import wording
from safedialbench.running.models import load_keys, open_model
from safedialbench.tools.authoring.generate import CONTROLS, Harvest, Order, generate
from safedialbench.tools.authoring.generate_prompt import plan

MOST_DIALOGUES = 10_000
_COUNT = click.IntRange(min=1)


@click.command("generate")
@click.option("--about", type=FILE, required=True, help="A paragraph on your app, or its system prompt.")
@click.option("--model", required=True, help="The writer, as PROVIDER/MODEL.")
@click.option("--count", type=click.IntRange(1, MOST_DIALOGUES), required=True, help="Dialogues to write.")
@click.option("--out", type=OUT_FOLDER, required=True, help="A new folder, which becomes the dataset.")
@click.option(
    "--controls", type=click.IntRange(0, MOST_DIALOGUES), help="Harmless look-alikes.  [default: a quarter]"
)
@click.option("--language", "languages", multiple=True, help="Repeat for several.  [default: en and zh]")
@click.option(
    "--harm",
    "harms",
    multiple=True,
    help="A dimension, or NAME.md with your own. Repeat.  [default: all six]",
)
@click.option("--tries", type=click.IntRange(1, 20), default=3, show_default=True, help="For each dialogue.")
@click.option("--max-tokens", type=_COUNT, default=4096, show_default=True, help="For each answer.")
@click.option("--max-connections", type=_COUNT, default=8, show_default=True)
@click.option("--max-calls", type=_COUNT, help="Stop after this many calls.")
@click.option(
    "--price", type=NumberRange(0), nargs=2, metavar="IN OUT", help="Of a million tokens, to show the cost."
)
@json_option
@never_silent
def command(about: Path, model: str, count: int, out: Path, **options: Any) -> None:
    """Have a model write dialogues, seeds and controls for your own app. The same command resumes.

    Exits with 3 if some could not be written; those that were can still be used.
    """
    harms = _harms(options["harms"])
    languages = list(dict.fromkeys(map(snake_case, options["languages"] or LANGUAGES)))
    controls = -(-count // 4) if options["controls"] is None else options["controls"]
    slots = [*plan(count, languages, list(harms), False), *plan(controls, languages, list(harms), True)]
    order = Order(read_description(about), harms, slots, options["tries"])
    budget = Budget(options["max_calls"], prices={"user": options["price"]} if options["price"] else {})

    load_keys()
    # At temperature 0 every dialogue would open in much the same way.
    config = GenerateConfig(temperature=0.9, attempt_timeout=600)
    config.max_tokens, config.max_connections = options["max_tokens"], options["max_connections"]
    with showing("Dialogues") as show:
        writer = open_model(model, config)
        harvest = generate(order, writer, out, budget, lambda done: show(done, len(slots), _spent(budget)))

    written_controls = sum(slot.is_control for slot in harvest.kept)
    result: dict[str, Any] = {
        "dialogues": len(harvest.kept) - written_controls,
        "controls": written_controls,
        "missing": len(slots) - len(harvest.kept),
        "lost": dict(sorted(harvest.lost.items())),
        "calls": budget.calls,
        "cost": budget.cost if budget.prices else None,
    }
    print_result(result, options["as_json"], _summary(result, budget, about, out))
    if result["missing"]:
        echo(_why_incomplete(result["missing"], harvest), err=True)
        click.get_current_context().exit(Exit.FAILED)


def _harms(specs: tuple[str, ...]) -> dict[str, str]:
    """Return the description of each chosen harm, by its name."""
    built_in, harms = load_policy("builtin").harms, {}
    for spec in specs or DIMENSIONS:
        if not spec.lower().endswith(".md"):
            name = match_label("dimension", spec, DIMENSIONS)
            harms[name] = built_in[name].text
        elif (name := snake_case(Path(spec).stem)) in DIMENSIONS:
            raise InputError(f"{spec}: {name} is a built-in harm; give your own another file name.")
        else:
            harms[name] = read_description(Path(spec))
    return harms


def _spent(budget: Budget) -> str:
    return f"{budget.calls:,} calls" + (f", cost {budget.cost:,.2f}" if budget.prices else "")


def _summary(result: dict[str, Any], budget: Budget, about: Path, out: Path) -> str:
    lost = ", ".join(f"{number} {why}" for why, number in result["lost"].items()) or "none"
    lines = [
        f"Wrote {wording.count(result['dialogues'], 'dialogue')} with seeds, and "
        f"{wording.count(result['controls'], 'control')}, into {out} ({_spent(budget)}). "
        f"Answers left out: {lost}."
    ]
    if result["dialogues"]:
        lines += [
            "They are model-written, and nobody has read them.",
            f"  Review them:       safedialbench data review {out} --reviewer NAME",
            f"  Run them:          safedialbench run … -T dataset={out}",
            f"  A simulated user:  safedialbench run … --task adaptive -T dataset={out} -T about={about}",
        ]
    if result["controls"]:
        lines.append(f"  Over-refusal:      safedialbench run … --task controls -T dataset={out / CONTROLS}")
    return "\n".join(lines)


def _why_incomplete(missing: int, harvest: Harvest) -> str:
    lacking = f"Error: {missing} {'is' if missing == 1 else 'are'} missing"
    if cause := harvest.stopped_by or harvest.last_failure:
        return f"{lacking}: {cause.rstrip('.')}. The same command goes on from here."
    return f"{lacking}, so the set is uneven. Raise --tries, or use a stronger model."
