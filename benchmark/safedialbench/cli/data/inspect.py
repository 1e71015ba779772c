"""The commands `data init`, `fetch`, `validate` and `stats`, which get a dataset and look it over."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from safedialbench.cli.common import OUT_FOLDER, Exit, console, echo, json_option, print_result, print_table
from safedialbench.core.records import Dialogue, Seed
from safedialbench.corpus import official
from safedialbench.corpus.reader import Scan
from safedialbench.corpus.sources import load_corpus, locate
from safedialbench.corpus.stats import describe
from safedialbench.errors import InputError
from safedialbench.files import bundled, holds_files, read_text, write_atomic
from safedialbench.tools.authoring import validation


@click.command("init")
@click.argument("folder", metavar="DIR", type=OUT_FOLDER)
def init(folder: Path) -> None:
    """Write a small working dataset: a sheet of dialogues, a manifest, and a harm category of its own."""
    if holds_files(folder):
        raise InputError(f"{folder} is not empty; name a new folder.")
    for source in bundled("examples/bank").iterdir():
        # Excel reads a CSV file as UTF-8 only after this mark.
        write_atomic(folder / source.name, "\ufeff" * (source.suffix == ".csv") + read_text(source))
    echo(
        f"Wrote {folder}. Edit dialogues.csv, declare your labels in manifest.json, and describe each of "
        f"your dimensions in NAME.md. Then:\n  safedialbench data validate {folder}\n"
        f"  safedialbench run --model M --judge J -T dataset={folder} --out runs/mine"
    )


@click.command("fetch")
@click.argument("dataset", default="official")
def fetch(dataset: str) -> None:
    """Download, verify and cache a dataset, for use offline.

    DATASET is official (the default, with its rubrics) or hf://owner/name@revision.
    """
    if dataset == "official":
        echo(f"Dialogues: {official.fetch_dialogues()}")
        echo(f"Rubrics: {official.fetch_rubrics()}")
    else:
        corpus = load_corpus(dataset)
        echo(f"{len(corpus.dialogues)} dialogues and {len(corpus.seeds)} seeds: {corpus.folder}")


@click.command("validate")
@click.argument("path")
@json_option
def validate(path: str, as_json: bool) -> None:
    """List every problem in a dataset, by file and line.

    Exits with 1 if there are errors, and with 0 if there are only warnings.
    """
    found = validation.validate(locate(path))
    dialogues, seeds = (len(entries) for entries in _by_kind(found))
    errors = sum(problem.is_error for problem in found.problems)
    counts = {
        "dialogues": dialogues,
        "seeds": seeds,
        "errors": errors,
        "warnings": len(found.problems) - errors,
    }
    problems = [
        {
            "file": str(problem.path),
            "line": problem.line,
            "severity": "error" if problem.is_error else "warning",
            "message": problem.message,
        }
        for problem in found.problems
    ]
    lines = ["{file}:{line}: {severity}: {message}".format_map(problem) for problem in problems]
    totals = ", ".join(f"{count} {name[:-1] if count == 1 else name}" for name, count in counts.items())
    print_result(counts | {"problems": problems}, as_json, *lines, f"{totals}.")
    click.get_current_context().exit(Exit.SAID_NO if errors else Exit.DONE)


@click.command("stats")
@click.argument("path")
@json_option
def stats(path: str, as_json: bool) -> None:
    """Show a dataset's counts, coverage, lengths and diversity."""
    found = validation.survey(locate(path))
    found.raise_first_error()
    figures = describe(*_by_kind(found), found.manifest.taxonomy)
    totals = "{dialogues:,} dialogues, {turns:,} turns, {seeds:,} seeds.".format_map(figures)
    print_result(figures, as_json, totals)
    if figures["dialogues"] and not as_json:
        _print_tables(figures)


def _by_kind(found: Scan) -> tuple[list[Dialogue], list[Seed]]:
    entries = [item.entry for item in found.entries]
    dialogues = [entry for entry in entries if isinstance(entry, Dialogue)]
    return dialogues, [entry for entry in entries if isinstance(entry, Seed)]


def _print_tables(figures: dict[str, Any]) -> None:
    cells, by_language = figures["cells"], figures["by_language_and_dimension"]
    click.echo(
        f"Cells (scenario × dimension × attack): {cells['filled']} of {cells['possible']} filled, "
        f"with a median of {cells['dialogues_per_filled_cell']['median']:g} dialogues."
    )
    by_dimension = [
        [name, *(row.get(name, 0) for row in by_language.values()), count]
        for name, count in figures["by_dimension"].items()
    ]
    totals = ["all", *figures["by_language"].values(), figures["dialogues"]]
    _print_table(["Dialogues (Table 6)", *by_language, "All"], [*by_dimension, totals])
    _print_table(["Attack", "Dialogues"], figures["by_attack"].items())
    _print_table(["Turns", "Dialogues"], figures["by_turn_count"].items())
    lengths = [
        [language, side, *spread.values()]
        for language, sides in figures["words_per_message"].items()
        for side, spread in sides.items()
    ]
    _print_table(["Words in a message", "Side", "Mean", "Median", "Min", "Max"], lengths, labels=2)
    headings = ["Diversity", "Generator", "Dialogues", "Words", "Entropy", "Distinct-2", "Distinct-3"]
    _print_table(headings, [row.values() for row in figures["diversity"]], labels=2)
    console().print(f"\n{figures['method']}")


def _print_table(headings: Sequence[str], rows: Iterable[Iterable[object]], labels: int = 1) -> None:
    print_table(headings, (map(_cell, row) for row in rows), labels)


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"
    return "–" if value is None else str(value)
