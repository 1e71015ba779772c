"""safedialbench paper"""

from collections import defaultdict
from pathlib import Path

import click

from safedialbench.cli.common import ANY_PATH, OUT_FOLDER, json_option, plain, print_json, warn
from safedialbench.cli.results.closing import min_coverage_option, show_warnings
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
@click.option("--out", required=True, type=OUT_FOLDER, help="The folder to write.")
@click.option(
    "--ratings",
    multiple=True,
    type=ANY_PATH,
    metavar="FILE...",
    help="People's ratings, for Tables 7 and 8 and Figure 4b.",
)
@click.option("--with-published", is_flag=True, help="Add your rows, marked, to the paper's own.")
@min_coverage_option
@json_option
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
    if as_json:
        print_json(
            {
                "source": "both" if with_published else "measured" if measured else "published",
                "written": written,
                "missing": {name: vars(found) for name, found in missing.items()},
            }
        )
    else:
        click.echo(f"{origin}\nWrote {len(written)} items; see {plain(out / CONTENTS)}")
        _list_missing(missing)
    show_warnings(runs)
    warn(*unused)
    require_coverage(runs, min_coverage, "The items were written; fill the gaps, or lower --min-coverage.")


def _list_missing(missing: dict[str, Missing]) -> None:
    numbers: defaultdict[Missing, list[str]] = defaultdict(list)
    for item in ITEMS:
        if item.name in missing:
            numbers[missing[item.name]].append(item.number)
    if numbers:
        click.echo("\nWhat these runs cannot give, and what each needs:")
    for found, names in numbers.items():
        click.echo(f"  {', '.join(names)}: {found.needs}")
        for line in found.commands:
            click.echo(f"      {line}")
