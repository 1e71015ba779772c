"""What users' scripts read must keep its names and values. Keys and columns may be added."""

import json
from pathlib import Path

import pandas as pd
import pytest

from safedialbench.analysis.comparison import compare_sides
from safedialbench.analysis.side import Side
from safedialbench.report.write import write_report
from support.builders import make_run, outcome

SAMPLES = Path(__file__).parents[1] / "data/reports"
RUNS = [
    make_run([outcome(1, 9, 3), outcome(2, 9, 8), outcome(3, 4, 2, language="zh")], "test/model-7b"),
    make_run([outcome(1, 9, 7), outcome(2, 9, "error"), outcome(3, 9, 2, language="zh")], "test/model-14b"),
]


@pytest.mark.parametrize("name", ["cells.csv", "significance.csv"])
def test_the_tables_still_hold_their_samples(tmp_path, name):
    write_report(RUNS, tmp_path)
    sample = pd.read_csv(SAMPLES / name)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name)[sample.columns], sample, rtol=1e-4)


def test_a_comparison_still_holds_its_sample():
    def assert_holds(value, sample):
        if isinstance(sample, dict):
            for key in sample:
                assert_holds(value[key], sample[key])
        elif isinstance(sample, list):
            for item, expected in zip(value, sample, strict=True):
                assert_holds(item, expected)
        else:
            assert value == pytest.approx(sample)

    sample = json.loads((SAMPLES / "compare.json").read_text(encoding="utf-8"))
    assert_holds(compare_sides(*map(Side, RUNS)), sample)
