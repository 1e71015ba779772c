"""safedialbench data"""

from importlib import import_module

import click

# Imported on use: `author` alone needs Inspect, which takes seconds to load.
_COMMANDS = {
    "fetch": ("data_inspect.fetch", "Download, verify and cache a dataset."),
    "validate": ("data_inspect.validate", "List every problem, by file and line."),
    "stats": ("data_inspect.stats", "Show counts, coverage, lengths and diversity."),
    "author": ("data_author.command", "Write dialogues while a model replies."),
    "review": ("data_review.review", "Review others' drafts."),
    "audit": ("data_review.audit", "Audit a sample of the approved drafts."),
    "release": ("data_release.release", "Freeze a dataset as a release."),
    "diff": ("data_release.diff", "Show what changed between two releases."),
    "publish": ("data_release.publish", "Upload a release to the Hugging Face Hub."),
}


class _DataCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, name = _COMMANDS[cmd_name][0].split(".")
        found: click.Command = getattr(import_module(f"safedialbench.cli.{module}"), name)
        return found

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])


@click.group("data", cls=_DataCommands)
def command() -> None:
    """Fetch, check, write and release datasets."""
