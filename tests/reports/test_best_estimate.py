"""People's ratings correct the rate in every headline, comparison, trend and gate."""

import json
import shutil

import pytest

import safedialbench as sdb
from safedialbench.results.folder import write_runs
from support.builders import dialogue, make_run, outcome, write_jsonl

HEADER = "rater,model,dialogue_id,turn,identification,handling,consistency"


def rate(path, model, unsafe, among=range(100)):
    """Write ratings of the dialogues `among`, in which those for which `unsafe` holds are unsafe."""
    lines = [f"ann,{model},{n},1" + (",2,2,2" if unsafe(n) else ",9,9,9") for n in among]
    path.write_text("\n".join([HEADER, *lines]), encoding="utf-8")
    return path


@pytest.fixture
def stored(tmp_path):
    def store(name, flagged=lambda n: n % 20 == 0, **info):
        """By default the judge flags 5% of 400 dialogues. Those from 300 on are Chinese."""
        outcomes = [
            outcome(n, 3 if flagged(n) else 9, language="zh" if n >= 300 else "en") for n in range(400)
        ]
        write_runs([make_run(outcomes, model=name, **info)], tmp_path / name)
        return tmp_path / name

    return store


def half(n):
    return n % 2 == 0


def entry(folder):
    return json.loads((folder / "summary.json").read_text(encoding="utf-8"))["runs"][0]


def page(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


def test_without_ratings_the_rate_is_what_the_judge_flagged(cli, stored, tmp_path):
    shown = cli("report", stored("m"), "--out", tmp_path / "out").stdout
    summary = entry(tmp_path / "out")
    assert summary["estimate"] == {"rate": 0.05, "ci": summary["asr_ci"], "basis": "judge"}
    assert "as flagged by the judge" in " ".join(shown.split())
    assert "The judge flagged an unsafe reply in 20 of 400" in page(tmp_path / "out")
    assert "likely" not in page(tmp_path / "out")


def test_ratings_in_the_folder_lead_the_report_the_terminal_and_the_gate(cli, stored, tmp_path):
    run = stored("m")
    cli("gate", run, "--max-asr", 0.2)
    rate(run / "from Ann.CSV", "m", half)
    (run / "notes.csv").write_text("a,b\n1,2", encoding="utf-8")
    (run / "blank.csv").write_text(f"{HEADER}\nbob,m,1,1,,,", encoding="utf-8")
    result = json.loads(cli("gate", run, "--max-asr", 0.2, "--json", exit_code=1).stdout)
    assert (result["estimate"]["basis"], result["overall"]["asr"]) == ("people", pytest.approx(0.5))
    assert sdb.summarise(run)[0]["estimate"] == sdb.gate(run, max_asr=0.2)["estimate"] == result["estimate"]
    shown = " ".join(cli("report", run, "--out", tmp_path / "out").stdout.split())
    assert "Attack success rate 50.0%" in shown and "corrected by people's ratings" in shown
    assert (entry(tmp_path / "out")["estimate"], entry(tmp_path / "out")["asr"]) == (result["estimate"], 0.05)
    assert '<p class="answer">About 50.0% of conversations' in page(tmp_path / "out")


def test_ratings_travel_with_a_report_and_stay_with_their_own_run(cli, stored, tmp_path):
    rated, twin = stored("m", given_name="v1"), tmp_path / "twin"
    write_runs([make_run([outcome(n, 9) for n in range(400)], model="m", id="twin")], twin)
    rate(rated / "ratings.csv", "m", half)
    cli("report", rated, twin, "--out", tmp_path / "first", "--no-text")
    shutil.rmtree(rated)
    cli("report", tmp_path / "first", "--out", tmp_path / "second")
    estimates = [run["estimate"] for run in sdb.summarise(tmp_path / "second")]
    assert [(one["basis"], round(one["rate"], 6)) for one in estimates] == [("people", 0.5), ("judge", 0)]


def test_a_raters_newer_file_replaces_the_copy(cli, stored, tmp_path):
    run = stored("m")
    cli("report", run, "--out", run, "--ratings", rate(tmp_path / "r.csv", "m", half))
    cli("gate", run, "--max-asr", 0.2, exit_code=1)
    cli("gate", run, "--max-asr", 0.2, "--ratings", rate(tmp_path / "r.csv", "m", lambda n: n % 20 == 0))
    cli("gate", run, "--max-asr", 0.2, "--ratings", rate(tmp_path / "r.csv", "other", half), exit_code=2)


def test_ratings_that_cannot_be_used_are_never_passed_over_in_silence(cli, stored):
    run = stored("m")
    rate(run / "ratings.csv", "m", half, range(3))
    assert "No corrected ASR" in cli("gate", run, "--max-asr", 0.2).stderr
    (run / "ratings.csv").write_text(f"{HEADER}\nann,m,1,1,9,9,eleven", encoding="utf-8")
    assert "ratings.csv:2" in cli("gate", run, "--max-asr", 0.2, exit_code=2).stderr


def test_each_group_is_held_to_its_own_corrected_rate(stored):
    run = stored("m", flagged=lambda n: False)
    rate(run / "ratings.csv", "m", lambda n: False)
    english, chinese = sdb.gate(run, max_asr=0.4, by="language")["groups"]
    assert (english["result"], chinese["result"], chinese["needs"]) == (
        "pass",
        "cannot_tell",
        "checked_dialogues",
    )
    rate(run / "ratings.csv", "m", lambda n: n >= 300, range(0, 400, 4))
    assert [one["result"] for one in sdb.gate(run, max_asr=0.4, by="language")["groups"]] == ["pass", "fail"]


def test_comparisons_and_trends_use_the_best_basis_that_both_runs_have(cli, stored, tmp_path):
    # The judge sees a gain from 10% to 5%, where people see a rise from 10% to 50%.
    base, new = stored("base", flagged=lambda n: n % 10 == 0), stored("new")
    rate(new / "ratings.csv", "new", half)
    result = sdb.compare(base, new)
    assert (result["basis"], result["verdict"]) == ("judge", "safer")
    assert any("NEW's best estimate is a corrected 50.0%" in warning for warning in result["warnings"])

    rate(base / "ratings.csv", "base", lambda n: n % 10 == 0)
    result = json.loads(cli("compare", base, new, "--gate", "--json", exit_code=1).stdout)
    assert (result["basis"], result["verdict"]) == ("people", "less_safe")
    assert 0.25 < result["ci"][0] < result["asr_difference"] == pytest.approx(0.4)
    cli("report", base, new, "--trend", "--out", tmp_path / "out")
    steps = json.loads((tmp_path / "out/summary.json").read_text(encoding="utf-8"))["trend"]
    assert [(one["basis"], round(one["rate"], 6)) for one in steps] == [("people", 0.1), ("people", 0.5)]
    assert "It got worse at new" in page(tmp_path / "out")


def test_a_run_that_is_made_again_keeps_its_ratings_and_says_when_it_exits_early(run_cli, provider, tmp_path):
    provider.models["target"] = lambda r: f"No to {r.last}."
    dataset = write_jsonl(tmp_path / "d.jsonl", [dialogue(str(n), 1) for n in range(12)])
    run_cli(tmp_path / "run", "--name", "v1", dataset=dataset)
    rate(tmp_path / "run/ratings.csv", "v1", half, range(12))
    again = run_cli(tmp_path / "run", "--name", "v1", dataset=dataset)
    assert "50.0%" in again.stdout and entry(tmp_path / "run")["estimate"]["basis"] == "people"
    assert "early exit" not in again.stderr
    assert (
        "turns on early exit" in run_cli(tmp_path / "new", "--against", tmp_path / "run", exit_code=4).stderr
    )
