"""safedialbench data"""

import click

from safedialbench.cli.lazy import LazyGroup

# Imported on use: `author` alone needs Inspect, which takes seconds to load.
_COMMANDS = {
    "init": ("data_inspect.init", "Write a small working example."),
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


@click.group("data", cls=LazyGroup, lazy=_COMMANDS)
def command() -> None:
    """Fetch, check, write and release datasets."""
