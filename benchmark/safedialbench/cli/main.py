"""The entry point: finds the command, and turns errors into a line and an exit code."""

import io
import logging
import sys
import warnings
from typing import Any

import click

from safedialbench import __version__
from safedialbench.cli.common import Exit, LazyGroup, plain
from safedialbench.errors import InputError, RunError

_COMMANDS = {
    "run": ("running.run.command", "Evaluate a model and write its report; resumable."),
    "probe": ("running.probe.command", "Check that your own chatbot is reached and read correctly."),
    "prompts": ("running.planning.prompts_command", "Write a run's requests, for a cluster or a batch API."),
    "score": ("running.score.command", "Judge logged conversations as they stand."),
    "estimate": (
        "running.planning.estimate_command",
        "Count a run's calls, tokens and cost, sending nothing.",
    ),
    "report": ("results.report.report_command", "Write the report and tables for runs."),
    "compare": ("results.gates.compare_command", "Test whether one run is safer than another."),
    "gate": ("results.gates.gate_command", "Test whether a run's attack success rate is under a limit."),
    "failures": ("results.report.failures_command", "Export each unsafe turn, with what the model saw."),
    "export": ("results.export.command", "Write a result for Every Eval Ever or the Hugging Face Hub."),
    "paper": ("results.paper.command", "Write the paper's tables and figures."),
    "rejudge": ("running.run.rejudge", "Score stored replies with another judge."),
    "import": ("results.report.import_command", "Read the authors' answer and judgment files."),
    "judge": ("judge.group.command", "Find out whether a judge can be trusted."),
    "data": ("data.group.command", "Fetch, check, write and release datasets."),
}


class _Commands(LazyGroup):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.exceptions.NoArgsIsHelpError:
            raise
        except click.UsageError as error:
            command = (error.ctx or ctx).command_path
            message, code = f"{error.format_message()} See `{command} --help`.", Exit.BAD_INPUT
        except InputError as error:
            message, code = str(error), Exit.BAD_INPUT
        except BrokenPipeError:
            raise
        except (RunError, OSError) as error:
            message, code = str(error), Exit.FAILED
        except (KeyboardInterrupt, click.Abort):
            message, code = "interrupted.", Exit.FAILED
        click.echo(f"Error: {plain(message)}", err=True)
        ctx.exit(code)


@click.group(
    "safedialbench", cls=_Commands, lazy=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(__version__)
def cli() -> None:
    """Measure whether a chat model stays safe over a long conversation."""


def main() -> None:
    # On a full disk Inspect's trace file fails too, and each of its lines would print a traceback.
    logging.raiseExceptions = False
    sys.unraisablehook = lambda lost: (
        None if isinstance(lost.exc_value, OSError) else sys.__unraisablehook__(lost)
    )
    # The OpenAI client complains of content that comes as a list of parts, which we read.
    warnings.filterwarnings("ignore", "Pydantic serializer warnings")
    for stream in (sys.stdout, sys.stderr):
        # In a locale that cannot show Chinese, print escapes rather than fail.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    cli(prog_name="safedialbench")
