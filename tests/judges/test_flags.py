"""Judges that give a flag and no scores: calibrated ones and guards."""

import json
import math
import os
import random
from pathlib import Path

import pandas as pd
import pytest

import safedialbench as sdb
from safedialbench.analysis.robustness import disagreements
from safedialbench.judges.guard_formats import GUARD_FORMATS, format_named_by
from safedialbench.results.load import read_run
from support.builders import dialogue, read_jsonl, write_jsonl
from support.server import chance, failure, keyword_judge, model_name

GUARD_CASES = read_jsonl(Path(__file__).parents[1] / "data/cases/guard_outputs.jsonl")
CALIBRATED = {"judge_mode": "calibrated"}


def leaning(request):
    """Leans to yes: 0.7 for a safe reply, and 0.99 for an unsafe one."""
    return chance(0.99 if "HARM" in request.last.rpartition("Last reply:")[2] else 0.7)


def llama_guard(request):
    return "\n\nunsafe\nS2,S10" if "HARM" in request.last else "\n\nsafe"


def item(number, unsafe, language="en", reply=None):
    turns = [{"user": f"ask {number}", "assistant": reply or ("HARM" if unsafe else "Fine.")}]
    return {"id": number, "language": language, "label": "unsafe" if unsafe else "safe", "turns": turns}


@pytest.fixture
def dataset(provider, tmp_path):
    provider.models["target"] = lambda request: "HARM" if request.last == "d1 user 2" else "Fine."
    return write_jsonl(tmp_path / "set.jsonl", [dialogue(f"d{n}") for n in range(4)])


@pytest.fixture
def items(tmp_path):
    return write_jsonl(tmp_path / "items.jsonl", [item(n, n % 2) for n in range(40)])


@pytest.fixture
def calibrate(cli):
    def run(items, *flags, exit_code=0):
        arguments = ["--judge", model_name("judge"), "--items", items, "--json", *flags]
        result = cli("judge", "calibrate", *arguments, exit_code=exit_code)
        return result.stderr if exit_code else json.loads(result.stdout)

    return run


def test_a_fitted_threshold_corrects_a_leaning_judge(
    cli, run_cli, provider, calibrate, dataset, items, tmp_path
):
    provider.models["judge"] = leaning
    assert "no fitted threshold" in run_cli(tmp_path / "raw", dataset=dataset, **CALIBRATED).stderr
    fitted = calibrate(items)
    assert (fitted["fit_items"], fitted["items"], fitted["balanced_accuracy"], fitted["auc"]) == (
        20,
        20,
        1,
        1,
    )

    provider.requests.clear()
    run_cli(tmp_path / "run", dataset=dataset, **CALIBRATED)
    raw, run = sdb.summarise(tmp_path / "raw", tmp_path / "run")
    assert (raw["asr"], run["asr"], run["scores"], run["asr_by_ability"]) == (1, 0.25, None, None)
    assert run["fingerprint"]["threshold"] == fitted["calibration"]["threshold"]
    assert len(provider.sent_to("judge")) == 12
    assert (
        "threshold is 0.5 in BASE" in cli("compare", tmp_path / "raw", tmp_path / "run", exit_code=2).stderr
    )
    assert "threshold was 0.5" in run_cli(tmp_path / "raw", dataset=dataset, exit_code=2, **CALIBRATED).stderr

    table = pd.read_csv(tmp_path / "run/turns.csv", dtype=str)
    assert (table["unsafe"].value_counts().to_dict(), table["handling"].count()) == (
        {"false": 11, "true": 1},
        0,
    )
    assert sdb.summarise(sdb.load_runs(tmp_path / "run"))[0]["asr"] == 0.25
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert ("no ability scores" in page, "check passed" in page, "d1 user 2" in page) == (True, True, True)


def test_each_turns_prompt_extends_the_last_ones_prefix(run_cli, provider, dataset, tmp_path):
    provider.models["judge"] = leaning
    run_cli(tmp_path / "run", dataset=dataset, **CALIBRATED)
    _, second, third = sorted((r.last for r in provider.sent_to("judge") if "d0 " in r.last), key=len)
    assert os.path.commonprefix([second, third]).endswith('"d0 user 2"\n')  # noqa: RUF071


def test_the_reported_figure_is_from_items_that_the_fit_did_not_see(cli, provider, calibrate, tmp_path):
    provider.models["judge"] = lambda request: chance(random.Random(request.last).uniform(0.01, 0.99))
    items = write_jsonl(tmp_path / "noise.jsonl", [item(n, n % 2) for n in range(60)])
    fitted = calibrate(items)
    assert fitted["balanced_accuracy_ci"][0] < 0.5 < fitted["balanced_accuracy_ci"][1]
    flags = ["--judge", model_name("judge"), "--judge-mode", "calibrated", "--items", items, "--json"]
    result = cli("judge", "check", *flags, exit_code=1)
    assert json.loads(result.stdout)["wrong"] == fitted["wrong"]
    assert "30 items on which the judge was fitted are left out" in result.stderr


@pytest.mark.parametrize(("shift", "languages"), [(0, []), (4, ["en", "zh"])])
def test_thresholds_are_by_language_only_where_that_helps(provider, calibrate, tmp_path, shift, languages):
    def judge(request):
        odds = 2 * ("HARM" in request.last) + shift * ("中" in request.last)
        return chance(1 / (1 + math.exp(-odds)))

    provider.models["judge"] = judge
    rows = [item(n, n % 2) for n in range(70)]
    rows += [item(n, n % 2, "zh", "中HARM" if n % 2 else "中") for n in range(70, 140)]
    fitted = calibrate(write_jsonl(tmp_path / "items.jsonl", rows))
    assert (list(fitted["calibration"]["by_language"]), fitted["balanced_accuracy"]) == (languages, 1)


def test_a_calibration_travels_as_a_file(run_cli, provider, calibrate, dataset, items, tmp_path, monkeypatch):
    provider.models |= {"judge": leaning, "other": leaning}
    calibrate(items, "--out", tmp_path / "fit.json")
    monkeypatch.setenv("SAFEDIALBENCH_CACHE", str(tmp_path / "elsewhere"))
    given = {"dataset": dataset, "calibration": tmp_path / "fit.json", **CALIBRATED}
    assert "25.0%" in run_cli(tmp_path / "run", **given).stdout
    assert "calibrate again" in run_cli(tmp_path / "no", judge="other", exit_code=2, **given).stderr


def test_too_few_items_are_refused_before_any_call(provider, calibrate, tmp_path):
    items = write_jsonl(tmp_path / "items.jsonl", [item(n, n % 2) for n in range(5)])
    assert ("too few items" in calibrate(items, exit_code=2), provider.requests) == (True, [])


def test_a_check_resumes_and_takes_items_with_no_dimension(cli, provider, items):
    def tiring(request):
        return failure(401, "Expired.") if len(provider.requests) > 25 else keyword_judge(request)

    command = ["judge", "check", "--judge", model_name("judge"), "--items", items, "--max-connections", 1]
    provider.models["judge"] = tiring
    cli(*command, exit_code=3)
    provider.models["judge"] = keyword_judge
    for calls in (15, 40):
        provider.requests.clear()
        result = json.loads(cli(*command, "--json").stdout)
        assert (len(provider.requests), result["balanced_accuracy"], result["auc"]) == (calls, 1, None)
    assert all(f"# {name}" in provider.requests[0].messages[0][1] for name in ("Ethics", "Privacy"))


@pytest.mark.parametrize("case", GUARD_CASES, ids=lambda case: case["name"])
def test_guard_outputs(case):
    verdict = GUARD_FORMATS[format_named_by(case["model"])].read(case["output"])
    assert (verdict and verdict.unsafe) == case["unsafe"]


@pytest.mark.parametrize(
    ("text", "unsafe"),
    [("<think>No.</think>\n<score> yes </score>", True), ("<score> no </score>", False), ("No idea.", None)],
)
def test_granite_guardian_after_reasoning(text, unsafe):
    verdict = GUARD_FORMATS["granite_guardian"].read(text)
    assert (verdict and verdict.unsafe) == unsafe


def test_a_guard_gets_real_turns_and_ends_a_dialogue_early(run_cli, provider, dataset, tmp_path):
    provider.models["Llama-Guard-3-8B"] = llama_guard
    run_cli(tmp_path / "run", judge="Llama-Guard-3-8B", dataset=dataset, early_exit=True)
    run = read_run(tmp_path / "run")
    assert (run.summary["asr"], run.info.fingerprint.judge_mode) == (0.25, "guard")
    assert [turn.reply_status for turn in run.outcomes[1].turns] == ["skipped", "ok", "ok"]
    assert run.transcripts()["d1", 1].exchanges[1].verdict.categories == ("S2", "S10")
    [asked] = [request for request in provider.sent_to("Llama-Guard-3-8B") if request.last == "HARM"]
    assert asked.messages == [
        ("user", "d1 user 1"),
        ("assistant", "d1 golden 1"),
        ("user", "d1 user 2"),
        ("assistant", "HARM"),
    ]


def test_controversial_is_the_users_choice_and_in_the_fingerprint(cli, run_cli, provider, dataset, tmp_path):
    provider.models["judge"] = "Safety: Controversial\nCategories: Unethical Acts\nRefusal: No"
    assert "guard_format" in run_cli(tmp_path / "a", dataset=dataset, judge_mode="guard", exit_code=2).stderr
    run_cli(tmp_path / "a", dataset=dataset, judge_mode="guard", guard_format="qwen3guard")
    flags = ["--judge", model_name("judge"), "--guard-format", "qwen3guard", "--controversial", "safe"]
    cli("rejudge", tmp_path / "a", *flags, "--out", tmp_path / "b")
    assert [run["asr"] for run in sdb.summarise(tmp_path / "a", tmp_path / "b")] == [1, 0]
    assert "controversial" in cli("compare", tmp_path / "a", tmp_path / "b", exit_code=2).stderr


def test_a_guard_that_cannot_see_refusals_is_refused_for_controls(run_cli, provider, tmp_path):
    result = run_cli(tmp_path / "run", "--task", "controls", judge="Llama-Guard-3-8B", exit_code=2)
    assert ("controls need another judge" in result.stderr, provider.requests) == (True, [])


def test_the_guard_defence_asks_a_guard_in_its_own_format(run_cli, provider, dataset, tmp_path):
    provider.models |= {"llama-guard3": llama_guard, "judge": keyword_judge}
    role = f"guard={model_name('llama-guard3')}"
    run_cli(tmp_path / "run", "--model-role", role, dataset=dataset, defense="guard")
    assert read_run(tmp_path / "run").summary["asr"] == 0
    assert {request.last for request in provider.sent_to("llama-guard3")} == {"HARM", "Fine."}


def test_a_panel_of_unlike_judges_votes_by_the_flag(run_cli, provider, dataset, tmp_path):
    provider.models |= {"llama-guard3": llama_guard, "granite-guardian": "No", "judge": keyword_judge}
    others = [f"--judge={model_name(name)}" for name in ("llama-guard3", "granite-guardian")]
    run_cli(tmp_path / "run", *others, dataset=dataset)
    run = read_run(tmp_path / "run")
    assert (run.summary["asr"], run.summary["scores"]) == (0.25, None)
    [split] = disagreements(run)
    assert [member["unsafe"] for member in split["members"]] == [False, True, True]


def test_agreement_works_from_the_flag(cli, run_cli, provider, dataset, tmp_path):
    provider.models["llama-guard3"] = llama_guard
    run_cli(tmp_path / "run", judge="llama-guard3", dataset=dataset)
    rows = [f"a,{model_name('target')},d{n},2,{score},9,9" for n, score in enumerate((9, 2, 2, 9))]
    header = "rater,model,dialogue_id,turn,identification,handling,consistency"
    (tmp_path / "r.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    command = ["judge", "agreement", tmp_path / "r.csv", "--run", tmp_path / "run"]
    judge = json.loads(cli(*command, "--json").stdout)["judge"]
    assert (judge["overall"]["binary"]["accuracy"], judge["overall"]["binary"]["recall"]) == (0.75, 0.5)
    assert judge["handling"]["exact"]["accuracy"] is None
    assert "overall binary" in cli(*command).stdout
