"""Files as format 1 wrote them, with scripted models. Never regenerate them: users have such files."""

import json
import shutil
from pathlib import Path

import pytest

from safedialbench.files import read_json
from safedialbench.results.judge_checks import shipped_figures
from safedialbench.results.load import read_run, read_runs
from support.builders import read_jsonl
from support.server import chance

SAMPLE = Path(__file__).parents[1] / "data/run_format1"
LATER = SAMPLE.with_name("flags_and_stops_format1")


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


@pytest.mark.parametrize("path", ["stopped", "stopped/logs"])
def test_a_run_that_stopped_early_opens_whole(path):
    run = read_run(LATER / path)
    assert (run.stop.population, run.summary["dialogues"], run.summary["decided"]) == (12, 3, 3)
    assert run.summary["asr_ci_method"] == "fixed-width sequential" and len(run.transcripts()) == 3


def test_scored_conversations_open_and_give_what_they_gave(cli, tmp_path):
    cli("failures", LATER / "scored", "--out", tmp_path / "f.jsonl")
    [now], [then] = (read_jsonl(path) for path in (tmp_path / "f.jsonl", LATER / "failures.jsonl"))
    assert now.items() >= then.items()
    now = json.loads(cli("gate", LATER / "scored", "--max-asr", 0.5, "--json", exit_code=4).stdout)
    then = read_json(LATER / "gate.json")
    assert now.keys() >= then.keys()
    assert {key: now["overall"][key] for key in then["overall"]} == pytest.approx(then["overall"])


def test_a_calibration_still_sets_its_threshold(run_cli, provider, tmp_path):
    provider.models["chance"] = chance(0.6)
    settings = {"judge_mode": "calibrated", "calibration": LATER / "calibration.json"}
    run_cli(tmp_path, judge="chance", dataset=SAMPLE / "dialogues.jsonl", **settings)
    assert read_run(tmp_path).summary["asr"] == 0


def test_a_run_of_the_local_judges_earlier_head_opens_and_says_so():
    run = read_run(SAMPLE.with_name("earlier_head_format1"))
    assert run.summary["asr"] == 25 / 42
    assert not shipped_figures(run.info) and "rejudge" in " ".join(run.info.warnings)


def test_the_example_runs_open_and_are_of_the_present_head():
    runs = read_runs([Path(__file__).parents[2] / "results/runs"])
    assert sorted(run.summary["decided"] for run in runs) == [12, 42, 42, 120, 120]
    assert all(shipped_figures(run.info) for run in runs if not run.info.is_controls)


def test_a_report_names_the_safe_set_on_which_the_present_head_errs_most(cli, tmp_path):
    present = Path(__file__).parents[2] / "results/runs/SmolLM2-135M"
    for run, is_named in ((present, True), (SAMPLE.with_name("earlier_head_format1"), False)):
        cli("report", run, "--out", tmp_path / run.name)
        page = (tmp_path / run.name / "report.html").read_text(encoding="utf-8")
        assert ("(Chinese replies in the open dataset) it called 8 of 40 broken" in page) == is_named
