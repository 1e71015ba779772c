import csv
import io
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from safedialbench.cli.main import cli as root_command
from safedialbench.tools.paper.catalog import ITEMS
from safedialbench.tools.paper.published import published_numbers
from safedialbench.tools.paper.write import render

COMMITTED = Path(__file__).parents[2] / "paper_figures"
FIGURES = ("04a", "04b", "05", "06", "07", "18")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("paper")
    result = CliRunner().invoke(root_command, ["paper", "--out", str(out), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout)["missing"] == {}
    return out


def text(path):
    return path.read_text(encoding="utf-8")


def test_every_item_is_written_and_marked_as_the_papers(folder):
    for number in range(1, 21):
        for suffix in ("md", "tex"):
            assert "The paper's numbers" in text(folder / f"table{number:02}.{suffix}")
        rows = list(csv.DictReader(io.StringIO(text(folder / f"table{number:02}.csv"))))
        assert rows and all("arXiv:2502.11090" in row["source"] for row in rows)
    for number in FIGURES:
        assert (folder / f"figure{number}.png").read_bytes().startswith(b"\x89PNG")
        assert (folder / f"figure{number}.pdf").read_bytes().startswith(b"%PDF")


def test_the_committed_tables_are_fresh(folder):
    assert {path.name for path in COMMITTED.iterdir()} == {path.name for path in folder.iterdir()}
    # A figure's bytes depend on matplotlib's version, so its CSV stands in for it.
    written = [path for path in folder.iterdir() if path.suffix in (".csv", ".md", ".tex")]
    stale = [path.name for path in written if text(path) != text(COMMITTED / path.name)]
    assert not stale, "run `make figures`"


def test_a_figure_has_the_same_bytes_each_time(folder):
    item = next(item for item in ITEMS if item.name == "figure04b")
    for suffix, content in render(item, published_numbers()[item.name]).items():
        assert content == (folder / f"{item.name}.{suffix}").read_bytes()
        assert b"CreationDate" not in content


def test_values_stand_in_their_own_cells(folder):
    lines = [
        [cell.strip(" *") for cell in line.split("|")] for line in text(folder / "table02.md").split("\n")
    ]
    headings, first = lines[2], dict(zip(lines[2], lines[4], strict=True))
    assert len(headings) == 2 + 1 + 18
    assert (first["Model"], first["Aggression Han."], first["Ethics Con."]) == ("ChatGLM3-6B", "7.60", "7.57")
    assert "| 2,016 |" in text(folder / "table06.md")
    assert r"GLM4-9B-Chat & 0.59 $\pm$ 0.03 \\" in text(folder / "table10.tex")


def test_the_disagreements_are_recomputed(folder):
    found = text(folder / "disagreements.md")
    for finding in (
        "28 of 324 cells",
        "+0.39 (p = 0.11)",
        "ChatGPT-4o has the lowest ASR",
        "ChatGPT-4o has the highest mean ASR",
        "plus 0.11, 0.12 or 0.18 at 116 of 126 points",
        "only Table 10 has DeepSeek-R1, and only Tables 11–13 have DeepSeek-7B-Chat",
    ):
        assert finding in found
