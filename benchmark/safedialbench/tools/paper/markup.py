"""A sheet as Markdown and as LaTeX. Text stays text in both."""

from collections.abc import Sequence
from itertools import groupby

from safedialbench.results.text import markdown_text, one_line
from safedialbench.tools.paper.layout import TableCell, TableLayout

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
