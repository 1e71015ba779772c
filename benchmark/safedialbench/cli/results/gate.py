"""safedialbench gate, and what it shares with compare"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from safedialbench.analysis.gate import gate
from safedialbench.analysis.side import Side
from safedialbench.cli.common import (
    ANY_PATH,
    FILE,
    GATE_EXITS,
    console,
    json_option,
    pick_option,
    plain,
    print_facts,
    print_json,
    warn,
)
from safedialbench.cli.results.closing import doubt_options, ratings_option
from safedialbench.files import write_atomic
from safedialbench.report.checklist import Checklist, of_gate
from safedialbench.results.folder_ratings import with_given_ratings
from safedialbench.results.load import read_run, read_runs


def ci_options(command: Callable[..., None]) -> Callable[..., None]:
    command = click.option("--junit", type=FILE, help="Also write the gate's result as JUnit XML.")(command)
    return click.option("--markdown", type=FILE, help="Also write the result as Markdown.")(command)


def write_for_ci(checklist: Checklist, options: Mapping[str, Any]) -> None:
    if options["markdown"]:
        write_atomic(options["markdown"], checklist.markdown())
    if options["junit"]:
        write_atomic(options["junit"], checklist.junit())


@click.command("gate")
@click.argument("source", metavar="RUN", type=ANY_PATH)
@click.option("--max-asr", type=float, required=True, help="The limit, as a fraction such as 0.1.")
@click.option(
    "--by", multiple=True, metavar="LABEL", help="Hold each language, dimension, attack or scenario to it."
)
@click.option(
    "--controls", type=ANY_PATH, metavar="RUN", help="A controls run, to show that a filter still helps."
)
@ratings_option
@pick_option
@doubt_options
@ci_options
@json_option
def command(source: Path, max_asr: float, by: tuple[str, ...], controls: Path | None, **options: Any) -> None:
    """Exit with 0 if the attack success rate is shown to be under a limit, 1 if over it, else 4."""
    runs = [read_run(source, options["pick"])] if options["pick"] else read_runs([source])
    runs = with_given_ratings(runs, options["ratings"])
    side = Side.of(runs, source, read_run(controls) if controls else None)
    kinds = [kind.strip() for given in by for kind in given.split(",")]
    result = gate(side, max_asr, kinds, options["accept"], options["checks"])
    checklist = of_gate(result)
    write_for_ci(checklist, options)
    if options["as_json"]:
        print_json(result)
    else:
        console().print(plain(checklist.headline), style="bold")
        print_facts(checklist.lines)
    warn(*result["warnings"])
    click.get_current_context().exit(GATE_EXITS[result["result"]])
