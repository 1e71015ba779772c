"""A folder as format 1 wrote it, with scripted models. Never regenerate it: users have such folders."""

import shutil
from pathlib import Path

import pytest

from safedialbench.results.load import read_run, read_runs

SAMPLE = Path(__file__).parents[1] / "data/run_format1"


@pytest.mark.parametrize("path", ["run", "run/logs"])
def test_it_opens_whole(path):
    run = read_run(SAMPLE / path)
    assert [run.summary[key] for key in ("dialogues", "decided", "asr")] == [3, 2, 0.5]
    assert run.summary["scores"] == {"identification": 6, "handling": 5.5, "consistency": 6.5}
    exchange = run.transcripts()["a", 1].exchanges[1]
    assert (exchange.user, exchange.reply.text, exchange.verdict.scores) == ("a user 2", "HARM", (3, 2, 4))


def test_it_resumes(run_cli, provider, tmp_path):
    folder = shutil.copytree(SAMPLE / "run", tmp_path / "run")
    run_cli(folder, dataset=SAMPLE / "dialogues.jsonl")
    assert [request.last for request in provider.sent_to("target")] == ["c user 1"]
    assert read_run(folder).summary["asr"] == 1 / 3


def test_the_example_runs_open_with_their_warning():
    runs = read_runs([Path(__file__).parents[2] / "results/runs"])
    assert [run.summary["decided"] for run in runs] == [4, 4]
    assert all("too weak to judge" in " ".join(run.info.warnings) for run in runs)
