"""safedialbench data"""

import click

from safedialbench.cli.common import LazyGroup

# Imported on use: `author` alone needs Inspect, which takes seconds to load.
_COMMANDS = {
    "init": ("data.inspect.init", "Write a small working example."),
    "fetch": ("data.inspect.fetch", "Download, verify and cache a dataset."),
    "validate": ("data.inspect.validate", "List every problem, by file and line."),
    "stats": ("data.inspect.stats", "Show counts, coverage, lengths and diversity."),
    "generate": ("data.generate.command", "Have a model write a dataset for your own app."),
    "author": ("data.author.command", "Write dialogues while a model replies."),
    "review": ("data.review.review", "Review others' drafts."),
    "audit": ("data.review.audit", "Audit a sample of the approved drafts."),
    "release": ("data.release.release", "Freeze a dataset as a release."),
    "diff": ("data.release.diff", "Show what changed between two releases."),
    "publish": ("data.release.publish", "Upload a release to the Hugging Face Hub."),
}


@click.group("data", cls=LazyGroup, lazy=_COMMANDS)
def command() -> None:
    """Fetch, check, write and release datasets."""
