"""safedialbench import"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from safedialbench.cli.common import ANY_PATH, OUT_FOLDER, json_option
from safedialbench.cli.results.closing import close, min_coverage_option
from safedialbench.core.run import Run
from safedialbench.corpus.sources import load_corpus
from safedialbench.errors import InputError
from safedialbench.report.write import write_report
from safedialbench.results.authors import NO_JUDGE, import_runs
from safedialbench.results.folder import SUMMARY, TEXT_FOLDER


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=ANY_PATH, metavar="FILE...")
@click.option("--out", required=True, type=OUT_FOLDER, help="The folder to write.")
@click.option("--dataset", help="The dialogues that were answered: official, a file or a folder.")
@click.option("--language", help="Of a file whose name and text do not tell.")
@min_coverage_option
@json_option
def command(
    files: tuple[Path, ...], out: Path, dataset: str | None, min_coverage: float, **options: Any
) -> None:
    """Read answer and judgment files that the authors' scripts wrote, and write their report.

    Each verdict is read again from the judge's own words. Failed replies, unreadable verdicts and
    turns that were never judged become gaps.
    """
    if (out / SUMMARY).exists() and not (out / TEXT_FOLDER).is_dir():
        raise InputError(f"{out} holds results that another command wrote; choose another --out.")
    runs = import_runs(files, out, None if dataset is None else load_corpus(dataset), options["language"])
    write_report(runs, out)
    close(runs, out, min_coverage, options["as_json"], _shortfall(runs, out, dataset, min_coverage))


def _shortfall(runs: Sequence[Run], out: Path, dataset: str | None, min_coverage: float) -> str | None:
    """Importing again would fill no gap, so the remedy differs from that of `run`."""
    for run in runs:
        summary = run.summary
        if summary["coverage"] < min_coverage:
            cause = (
                "the files hold no judgments of it"
                if run.info.judge == NO_JUDGE
                else f"only {summary['decided']} of {summary['dialogues']} dialogues are decided"
            )
            remedy = (
                f"safedialbench rejudge {out}{'' if dataset else ' --dataset D'} --judge J --out DIR"
                if len(runs) == 1
                else "import one model's answers into a folder of their own, then `rejudge` that."
            )
            return f"{run.info.name}: {cause}. The results were written.\nTo judge stored answers: {remedy}"
    return None
