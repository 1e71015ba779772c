"""The folder that `paper` writes."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from safedialbench.errors import InputError
from safedialbench.files import read_bytes, write_atomic
from safedialbench.results.spreadsheet import write_csv
from safedialbench.results.text import markdown_text
from safedialbench.tools.paper import canvas
from safedialbench.tools.paper.catalog import ITEMS, Exhibit
from safedialbench.tools.paper.layout import Grid, Listing
from safedialbench.tools.paper.markup import latex, markdown
from safedialbench.tools.paper.numbers import Missing, Numbers

CONTENTS = "contents.md"
_HEADING = "# SafeDialBench tables and figures"

Filled = Mapping[str, Numbers | Missing]


def write_paper(filled: Filled, folder: Path, remarks: Sequence[str] = ()) -> None:
    """Write each item that has numbers, and a page that lists them all."""
    contents = folder / CONTENTS
    ours = contents.exists() and read_bytes(contents).startswith(_HEADING.encode())
    if not ours and (taken := [path for path in _all_paths(folder) if path.exists()]):
        raise InputError(f"{taken[0]} exists and `paper` did not write it; choose another --out.")
    written = [(item, numbers) for item in ITEMS if isinstance(numbers := filled.get(item.name), Numbers)]
    # Drawn before anything is written, so that an interruption leaves the folder as it was.
    files = {
        f"{item.name}.{suffix}": content
        for item, numbers in written
        for suffix, content in render(item, numbers).items()
    }
    # An earlier call's item would pass for one of these runs'.
    for path in _all_paths(folder) if ours else ():
        if path.name != CONTENTS:
            path.unlink(missing_ok=True)
    write_atomic(contents, _contents(filled, remarks))
    for name, content in files.items():
        write_atomic(folder / name, content)
    for item, numbers in written:
        write_rows(folder / f"{item.name}.csv", numbers)


def render(item: Exhibit, numbers: Numbers) -> Mapping[str, str | bytes]:
    """The item's files other than its CSV, by suffix."""
    if not isinstance(item.form, Grid | Listing):
        return canvas.render(partial(item.form, numbers.rows), item.caption, [numbers.origin, *numbers.notes])
    sheet = item.form.arrange(numbers.rows)
    return {
        "md": markdown(sheet, item.caption, numbers.origin, numbers.notes),
        "tex": latex(sheet, item.title, numbers.origin, numbers.notes, item.name),
    }


def write_rows(path: Path, numbers: Numbers) -> None:
    fields = list(dict.fromkeys(field for row in numbers.rows for field in row))
    values = ([row.get(field) for field in fields] for row in numbers.rows)
    rounded = ([round(value, 6) if isinstance(value, float) else value for value in row] for row in values)
    write_csv(path, fields, rounded)


def _suffixes(item: Exhibit) -> tuple[str, ...]:
    return ("csv", "md", "tex") if isinstance(item.form, Grid | Listing) else ("csv", "png", "pdf")


def _all_paths(folder: Path) -> list[Path]:
    names = [f"{item.name}.{suffix}" for item in ITEMS for suffix in _suffixes(item)]
    return [folder / name for name in (CONTENTS, *names)]


def _contents(filled: Filled, remarks: Sequence[str]) -> str:
    lines = [_HEADING, "", "Written by `safedialbench paper`; edits are lost when it runs again.", ""]
    lines += [line for remark in remarks for line in (markdown_text(remark), "")]
    lines += ["| Exhibit | Files |", "|---|---|"]
    missing = []
    for item in ITEMS:
        numbers = filled.get(item.name)
        if isinstance(numbers, Numbers):
            links = ", ".join(f"[{suffix}]({item.name}.{suffix})" for suffix in _suffixes(item))
            lines.append(f"| {item.caption} | {links} |")
        elif numbers is not None:
            commands = "<br>".join(f"`{command}`" for command in numbers.commands)
            missing.append(f"| {item.caption} | {numbers.needs} | {commands} |")
    if missing:
        lines += [
            "",
            "## What these runs cannot give",
            "",
            "| Exhibit | Needs | Run |",
            "|---|---|---|",
            *missing,
        ]
    return "\n".join(lines) + "\n"
