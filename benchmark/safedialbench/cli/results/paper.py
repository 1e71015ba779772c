"""The command `paper`, which writes the paper's tables and figures."""

from collections.abc import Iterator
from pathlib import Path

import click

from safedialbench.cli.common import ANY_PATH, print_result, warn
from safedialbench.cli.results import flags
from safedialbench.cli.results.closing import show_warnings
from safedialbench.core.summary import group
from safedialbench.errors import InputError
from safedialbench.report.write import require_coverage
from safedialbench.results.load import read_runs
from safedialbench.results.ratings import read_ratings
from safedialbench.tools.paper import beside, published, study
from safedialbench.tools.paper.catalog import ITEMS
from safedialbench.tools.paper.measured import measured_numbers
from safedialbench.tools.paper.numbers import Missing
from safedialbench.tools.paper.write import CONTENTS, Filled, write_paper


@click.command("paper")
@click.argument("sources", nargs=-1, type=ANY_PATH, metavar="[RUN]...")
@flags.out_option
@click.option(
    "--ratings",
    multiple=True,
    type=ANY_PATH,
    metavar="FILE...",
    help="People's ratings, for Tables 7 and 8 and Figure 4b.",
)
@click.option("--with-published", is_flag=True, help="Add your rows, marked, to the paper's own.")
@flags.closing_options
def command(
    sources: tuple[Path, ...],
    out: Path,
    ratings: tuple[Path, ...],
    with_published: bool,
    min_coverage: float,
    as_json: bool,
) -> None:
    """Write the paper's tables (CSV, Markdown, LaTeX) and figures (PNG, PDF).

    With no RUN and no ratings they hold the paper's own numbers. Otherwise they hold only yours, unless
    --with-published, and the items that yours cannot fill are listed with what to run for each.
    """
    # An option takes one value, so the rest of `--ratings *.csv` arrives among the runs.
    sheets = [path for path in sources if ratings and path.suffix.lower() in (".csv", ".tsv", ".txt")]
    runs = read_runs(path for path in sources if path not in sheets)
    measured = bool(runs or ratings)
    if with_published and (ratings or not runs):
        raise InputError("--with-published adds runs to the paper's models; give a RUN, and no --ratings.")
    filled: Filled
    if measured:
        filled, unused = measured_numbers(runs, read_ratings([*ratings, *sheets]) if ratings else None)
    else:
        filled, unused = published.published_numbers(), []
    origin = study.ORIGIN if measured else published.ORIGIN
    if with_published:
        filled, origin = beside.beside(published.published_numbers(), filled), beside.ORIGIN
    write_paper(filled, out, [origin, *unused])

    missing = {name: found for name, found in filled.items() if isinstance(found, Missing)}
    written = [name for name in filled if name not in missing]
    result = {
        "source": "both" if with_published else "measured" if measured else "published",
        "written": written,
        "missing": {name: vars(found) for name, found in missing.items()},
    }
    wrote = f"Wrote {len(written)} items; see {out / CONTENTS}"
    print_result(result, as_json, origin, wrote, *_what_is_missing(missing))
    show_warnings(runs)
    warn(*unused)
    require_coverage(runs, min_coverage, "The items were written; fill the gaps, or lower --min-coverage.")


def _what_is_missing(missing: dict[str, Missing]) -> Iterator[str]:
    if missing:
        yield "\nWhat these runs cannot give, and what each needs:"
    lacking = (item for item in ITEMS if item.name in missing)
    for found, items in group(lacking, lambda item: missing[item.name]).items():
        yield f"  {', '.join(item.number for item in items)}: {found.needs}"
        yield from (f"      {command}" for command in found.commands)
