"""safedialbench score"""

from pathlib import Path
from typing import Any

import click

from safedialbench.cli import evaluating
from safedialbench.cli.closing import min_coverage_option
from safedialbench.cli.common import FILE, OUT_FOLDER, json_option
from safedialbench.cli.progress import showing
from safedialbench.files import fill
from safedialbench.judges.protocol import Protocol
from safedialbench.run.chats import Chats
from safedialbench.run.score import score_chats


@click.command("score")
@click.argument("files", metavar="CHATS...", nargs=-1, required=True, type=FILE)
@evaluating.judge_options
@click.option("--out", required=True, type=OUT_FOLDER, help="The run's folder.")
@click.option("--group-by", "--by", metavar="FIELD", help="Report by this field, such as metadata.channel.")
@click.option("--name", help="The run's name in every output.  [default: the files']")
@click.option("--rubric", default="builtin", show_default=True, help="Or a folder or file with your policy.")
@evaluating.judging_options
@click.option(
    "--explain/--no-explain", default=True, help="Whether the judge gives reasons after its scores."
)
@min_coverage_option
@json_option
def command(
    files: tuple[Path, ...], out: Path, group_by: str | None, name: str | None, **options: Any
) -> None:
    """Judge logged conversations as they stand, against every dimension of the policy.

    Each line holds `messages`, or ShareGPT's `conversations`. The same command again resumes.
    """
    evaluating.load_keys()
    chats, protocol = Chats(list(dict.fromkeys(files)), group_by), fill(Protocol, options)
    graders = evaluating.open_judges(options)
    with showing("Conversations") as show:
        keep_going = options["min_coverage"] == 0
        done = score_chats(
            chats, graders, protocol, out, name, lambda done, total: show(done, total, ""), keep_going
        )
    evaluating.close_pass(done, options | {"out": out})
