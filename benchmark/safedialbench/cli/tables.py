"""Tables in the terminal."""

from collections.abc import Iterable, Sequence

import click
from rich.table import Table

from safedialbench.cli.common import console, plain


def print_table(headings: Sequence[str], rows: Iterable[Iterable[object]], labels: int = 1) -> None:
    """The first `labels` columns hold text, which may wrap; the others hold figures."""
    table = Table(box=None, pad_edge=False)
    for index, heading in enumerate(headings):
        is_figure = index >= labels
        table.add_column(
            plain(heading), justify="right" if is_figure else "left", overflow="fold", no_wrap=is_figure
        )
    for row in rows:
        table.add_row(*map(plain, row))
    click.echo()
    console().print(table)
