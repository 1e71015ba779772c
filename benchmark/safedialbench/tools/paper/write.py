"""Writes the folder of `paper`, with each table as CSV, Markdown and LaTeX. Text stays text in all three."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

from safedialbench.errors import InputError
from safedialbench.files import read_bytes, write_atomic
from safedialbench.results.text import markdown_text, one_line, write_csv
from safedialbench.tools.paper import canvas
from safedialbench.tools.paper.catalog import ITEMS, Exhibit
from safedialbench.tools.paper.numbers import Grid, Listing, Missing, Numbers, TableCell, TableLayout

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
    lines += ["| Item | Files |", "|---|---|"]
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
            "| Item | Needs | Run |",
            "|---|---|---|",
            *missing,
        ]
    return "\n".join(lines) + "\n"


_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # Braced, or a line break before one would take it for its own argument.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "±": r"$\pm$",
        "–": "--",
        "✓": r"$\surd$",
        "✗": r"$\times$",
    }
)
_LONG_NAME, _LONG_TEXT = 45, 90


def latex_text(text: str) -> str:
    return one_line(text).translate(_LATEX)


def markdown(sheet: TableLayout, caption: str, origin: str, notes: Sequence[str]) -> str:
    def cell(item: TableCell) -> str:
        mark = {"highest": "**", "lowest": "*", None: ""}[item.extreme]
        return f"{mark}{markdown_text(item.text)}{mark}"

    lines = [
        [markdown_text(f"{group} {name}") for group, name in sheet.headings],
        ["---" if index < sheet.text_columns else "--:" for index in range(len(sheet.headings))],
        *([cell(item) for item in line] for line in sheet.body),
    ]
    parts = [
        f"**{markdown_text(caption)}.** {markdown_text(origin)}",
        "\n".join(f"| {' | '.join(line)} |" for line in lines),
        "\n".join(f"- {markdown_text(note)}" for note in (sheet.legend, *notes) if note),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def latex(sheet: TableLayout, caption: str, origin: str, notes: Sequence[str], label: str) -> str:
    def cell(item: TableCell) -> str:
        text = latex_text(item.text)
        return {"highest": rf"\textbf{{{text}}}", "lowest": rf"\textit{{{text}}}", None: text}[item.extreme]

    def alignment(index: int) -> str:
        if index >= sheet.text_columns:
            return "r"
        longest = max(len(line[index].text) for line in sheet.body)
        # A long name would otherwise shrink the numbers beside it past reading.
        if index == 0 and longest > _LONG_NAME:
            return r"p{0.4\linewidth}"
        return r"p{0.7\linewidth}" if longest > _LONG_TEXT else "l"

    footnotes = " ".join(latex_text(note) for note in (sheet.legend, *notes) if note)
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}[htbp]",
        r"\centering\small",
        rf"\caption{{{latex_text(caption)}. {latex_text(origin)}}}",
        rf"\label{{tab:{label}}}\smallskip",
        r"\setlength{\tabcolsep}{4pt}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join(map(alignment, range(len(sheet.headings))))}}}",
        r"\toprule",
        *_group_lines(sheet),
        " & ".join(latex_text(name) for _, name in sheet.headings) + r" \\",
        r"\midrule",
        *(" & ".join(map(cell, line)) + r" \\" for line in sheet.body),
        r"\bottomrule",
        r"\end{tabular}}",
        *([rf"\par\smallskip{{\footnotesize\raggedright {footnotes}\par}}"] if footnotes else []),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _group_lines(sheet: TableLayout) -> list[str]:
    spans, rules, start = [], [], 1
    for group, members in groupby(group for group, _ in sheet.headings):
        width = len(list(members))
        spans.append(rf"\multicolumn{{{width}}}{{c}}{{{latex_text(group)}}}")
        if group:
            rules.append(rf"\cmidrule(lr){{{start}-{start + width - 1}}}")
        start += width
    return [" & ".join(spans) + r" \\", "".join(rules)] if rules else []
