"""The package as users get it: installed into a new environment, and run away from the checkout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.server import model_name

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[2]


def test_from_a_wheel_and_from_a_git_url(provider, tmp_path):
    def call(*command):
        return subprocess.run(command, check=True, cwd=tmp_path, stdout=subprocess.PIPE, text=True).stdout

    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", ROOT)
    call(sys.executable, "-m", "venv", "env")
    commands = tmp_path / "env/bin"
    for number, source in enumerate([next(tmp_path.glob("dist/*.whl")), f"git+{ROOT.as_uri()}"]):
        call(commands / "pip", "install", "--quiet", "--no-compile", "-c", ROOT / "constraints.txt", source)
        assert "torch" not in call(commands / "pip", "freeze")

        target, judge = model_name("target"), model_name("judge")
        call(
            *(commands / "inspect", "eval", "safedialbench/safedialbench", "-T", "dataset=starter"),
            *(
                "--model",
                target,
                "--model-role",
                f"grader={judge}",
                "--log-dir",
                f"logs{number}",
                "--display",
                "none",
            ),
        )
        summary = json.loads(
            call(commands / "safedialbench", "report", f"logs{number}", "--out", f"out{number}", "--json")
        )
        assert summary["runs"][0]["complete"] == 84
        for name, size in (("open", 924), ("open-controls", 210)):
            assert (
                json.loads(call(commands / "safedialbench", "data", "stats", name, "--json"))["dialogues"]
                == size
            )
        call(commands / "safedialbench", "paper", "--out", f"paper{number}")
        assert (tmp_path / f"paper{number}/table02.csv").is_file()
        call(commands / "pip", "uninstall", "--quiet", "--yes", "safedialbench")
