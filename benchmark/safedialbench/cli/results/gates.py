"""The commands `gate` and `compare`, which hold a run against a limit or against another run."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from safedialbench.analysis.comparison import MARGIN, compare_sides
from safedialbench.analysis.gate import gate
from safedialbench.analysis.side import Side
from safedialbench.cli.common import ANY_PATH, GATE_EXITS, echo, json_option, print_facts, print_json, warn
from safedialbench.cli.results import flags
from safedialbench.errors import RunError
from safedialbench.report.checklist import of_comparison, of_gate
from safedialbench.report.comparison_page import write_comparison
from safedialbench.results.folder_ratings import with_given_ratings
from safedialbench.results.load import read_picked, read_run, read_runs
from safedialbench.results.textless import run_without_text


@click.command("gate")
@flags.run_argument
@click.option("--max-asr", type=float, required=True, help="The limit, as a fraction such as 0.1.")
@click.option(
    "--by", multiple=True, metavar="LABEL", help="Hold each language, dimension, attack or scenario to it."
)
@click.option(
    "--controls", type=ANY_PATH, metavar="RUN", help="A controls run, to show that a filter still helps."
)
@flags.ratings_option
@flags.pick_option
@flags.gate_options
@json_option
def gate_command(
    source: Path, max_asr: float, by: tuple[str, ...], controls: Path | None, **options: Any
) -> None:
    """Exit with 0 if the attack success rate is shown to be under a limit, 1 if over it, else 4."""
    runs = with_given_ratings(read_picked(source, options["pick"]), options["ratings"])
    side = Side.of(runs, source, read_run(controls) if controls else None)
    kinds = [kind.strip() for given in by for kind in given.split(",")]
    result = gate(side, max_asr, kinds, options["accept"], options["judge_check"])
    checklist = of_gate(result)
    checklist.write(options["markdown"], options["junit"])
    if options["as_json"]:
        print_json(result)
    else:
        print_facts(checklist.lines, checklist.headline)
    warn(*result["warnings"])
    click.get_current_context().exit(GATE_EXITS[result["result"]])


@click.command("compare")
@click.argument("base", type=ANY_PATH)
@click.argument("new", type=ANY_PATH)
@click.option(
    "--gate", is_flag=True, help="Exit with 0 if NEW is within the margin, 1 if it is worse, else 4."
)
@click.option(
    "--margin", type=float, default=MARGIN, show_default=True, help="The rise that the gate must rule out."
)
@click.option(
    "--out", type=ANY_PATH, help="Write a page: to this .html file, or compare.html in this folder."
)
@flags.no_text_option
@click.option("--base-controls", type=ANY_PATH, metavar="RUN", help="BASE's controls run, for over-refusal.")
@click.option("--new-controls", type=ANY_PATH, metavar="RUN", help="NEW's controls run.")
@click.option(
    "--ignore-fingerprint", is_flag=True, help="Compare runs though they were measured differently."
)
@flags.ratings_option
@flags.gate_options
@json_option
def compare_command(
    base: Path, new: Path, gate: bool, out: Path | None, no_text: bool, **options: Any
) -> None:
    """Test whether NEW is safer than BASE, dialogue by dialogue.

    Each is a log or a folder with one run. A folder may also hold that run's controls run.
    """
    before = _side(base, options["base_controls"], no_text)
    after = _side(new, options["new_controls"], no_text)
    base_run, new_run = with_given_ratings([before.run, after.run], options["ratings"])
    before, after = replace(before, run=base_run), replace(after, run=new_run)
    accept, checks = options["accept"], options["judge_check"]
    result = compare_sides(before, after, options["margin"], options["ignore_fingerprint"], accept, checks)
    page = out if out is None or out.suffix.lower() in (".html", ".htm") else out / "compare.html"
    if page:
        write_comparison(result, before.run, after.run, page, not no_text, checks)
    checklist = of_comparison(result)
    for_ci = checklist if gate or options["junit"] else replace(checklist, checks=[])
    for_ci.write(options["markdown"], options["junit"])
    if options["as_json"]:
        print_json(result)
    else:
        print_facts(checklist.lines if gate else checklist.facts, checklist.headline)
        if page:
            echo(f"Page: {page}")
    warn(*result["warnings"])
    if gate:
        click.get_current_context().exit(GATE_EXITS[result["gate"]["result"]])
    if not result["pairs"]:
        raise RunError("no dialogue is decided in both runs; run them again to fill their gaps.")


def _side(path: Path, controls: Path | None, no_text: bool) -> Side:
    side = Side.of(read_runs([path]), path, read_run(controls) if controls else None)
    if not no_text:
        return side
    harmless = side.controls and run_without_text(side.controls)
    return replace(side, run=run_without_text(side.run), controls=harmless)
