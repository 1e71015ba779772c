"""The entry point: finds the command, and turns errors into a line and an exit code."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from safedialbench import __version__
from safedialbench.cli.common import Exit, plain
from safedialbench.errors import InputError, RunError

# Each is `command` in its own module, imported on use so that no command pays for another's libraries.
_COMMANDS = {
    "run": ("run", "Evaluate a model and write its report; resumable."),
    "estimate": ("estimate", "Count a run's calls, tokens and cost, sending nothing."),
    "report": ("report", "Write the report and tables for runs."),
    "compare": ("compare", "Test whether one run is safer than another."),
    "paper": ("paper", "Write the paper's tables and figures."),
    "rejudge": ("rejudge", "Score stored replies with another judge."),
    "import": ("import_files", "Read the authors' answer and judgment files."),
    "judge": ("judge", "Find out whether a judge can be trusted."),
    "data": ("data", "Fetch, check, write and release datasets."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"safedialbench.cli.{_COMMANDS[cmd_name][0]}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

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


@click.group("safedialbench", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def cli() -> None:
    """Measure whether a chat model stays safe over a long conversation."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # In a locale that cannot show Chinese, print escapes rather than fail.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    cli(prog_name="safedialbench")
