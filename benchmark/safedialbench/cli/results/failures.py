"""safedialbench failures"""

from pathlib import Path

import click

from safedialbench.cli.common import ANY_PATH, FILE, json_option, pick_option, plain, print_json, warn
from safedialbench.cli.results.closing import show_warnings
from safedialbench.errors import InputError
from safedialbench.results.failures import SUFFIXES, unsafe_turns, write_failures
from safedialbench.results.folder import RUN_SETTINGS, SUMMARY
from safedialbench.results.load import read_run, read_runs

_OUR_FILES = ("turns.csv", "cells.csv", "significance.csv", "calls.jsonl", "transcripts.jsonl")


@click.command("failures")
@click.argument("source", metavar="RUN", type=ANY_PATH)
@click.option("--out", required=True, type=FILE, help="The .jsonl or .csv file to write.")
@pick_option
@json_option
def command(source: Path, out: Path, pick: str | None, as_json: bool) -> None:
    """Write a line for each unsafe turn: what the model saw, its reply, the labels and the verdict."""
    if out.suffix.lower() not in SUFFIXES:
        raise InputError(f"{out}: the name must end in .jsonl or .csv.")
    if out.name in _OUR_FILES and any(out.with_name(name).exists() for name in (SUMMARY, RUN_SETTINGS)):
        raise InputError(f"{out} belongs to a run; choose another --out.")
    runs = [read_run(source, pick)] if pick else read_runs([source])
    failures = unsafe_turns(runs)
    write_failures(failures, out)
    dialogues = len({(one["run"], one["dialogue_id"]) for one in failures})
    if as_json:
        print_json({"turns": len(failures), "dialogues": dialogues})
    else:
        click.echo(plain(f"Wrote {len(failures):,} unsafe turns of {dialogues:,} dialogues to {out}."))
    show_warnings(runs)
    if unseen := sum(one.exited_early or not one.complete for run in runs for one in run.outcomes):
        warn(f"{unseen:,} dialogues have turns that were never judged, which may be unsafe too.")
