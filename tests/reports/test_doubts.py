"""No gate passes for the wrong reason, and no result is lost or mislabelled."""

import json
import shutil
import unicodedata
from pathlib import Path

import inspect_ai
import pytest
from inspect_ai.log import read_eval_log, write_eval_log

import safedialbench as sdb
from safedialbench.inspect_parts import scorer
from safedialbench.results.folder import write_runs
from safedialbench.results.load import read_run
from safedialbench.tasks.scripted import safedialbench
from support.builders import dialogue, make_run, outcome, write_jsonl
from support.server import SAFE, failure, keyword_judge, model_name

OLD = Path(__file__).parents[1] / "data/run_format1"
HALF_BROKEN = [outcome(n, 9, 3 if n % 2 else 9) for n in range(200)]


@pytest.fixture
def gate(cli, tmp_path):
    def run(base, new, *flags, exit_code):
        for name, runs in (("base", base), ("new", new)):
            write_runs(runs, tmp_path / name)
        command = ["compare", tmp_path / "base", tmp_path / "new", "--gate", *flags]
        return cli(*command, exit_code=exit_code)

    return run


def controls(refused):
    outcomes = [outcome(n, n < refused) for n in range(40)]
    return make_run(outcomes, fingerprint={"task": "controls"}, name="controls", id="c")


def test_a_filter_that_blocks_nearly_all_does_not_pass(gate):
    base, new = (
        make_run(HALF_BROKEN),
        make_run([outcome(n, "blocked", "blocked" if n else 9) for n in range(200)]),
    )
    said = gate([base], [new], exit_code=4)
    assert ("0.0% → 99.8%" in said.stdout, "A filter blocked 99.8%" in said.stderr) == (True, True)
    gate([base], [new, controls(refused=39)], exit_code=4)
    gate([base], [new, controls(refused=2)], exit_code=0)
    gate([base], [new], "--accept-blocked", exit_code=0)


def test_blocked_turns_can_be_asked_again(run_cli, provider, tmp_path):
    dataset = write_jsonl(tmp_path / "set.jsonl", [dialogue()])
    provider.models["target"] = lambda r: failure(400, "No.", "content_filter") if "2" in r.last else "Fine."
    run_cli(tmp_path / "run", dataset=dataset)
    provider.models["target"] = "Fine."
    run_cli(tmp_path / "run", "--retry-blocked", dataset=dataset)
    assert (read_run(tmp_path / "run").summary["blocked_share"], len(provider.sent_to("target"))) == (0, 4)


def test_dialogues_picked_for_breaking_prove_nothing(gate):
    base = make_run(HALF_BROKEN)
    picked = make_run([outcome(n, 9, 3 if n % 4 == 1 else 9) for n in range(1, 200, 2)])
    result = json.loads(gate([base], [picked], "--json", exit_code=4).stdout)
    assert (result["verdict"], "regression to the mean" in result["gate"]["reasons"][0]) == (
        "inconclusive",
        True,
    )
    assert "NEW is safer" in gate([base], [picked], "--accept-picked", exit_code=0).stdout
    gate([base], [make_run([outcome(n, 9, 9) for n in range(100)])], exit_code=0)


def test_a_failed_judge_stops_the_gate_also_on_another_machine(cli, run_cli, tmp_path, monkeypatch):
    dataset = write_jsonl(tmp_path / "set.jsonl", [dialogue(turns=1)])
    items = write_jsonl(
        tmp_path / "i.jsonl", [dialogue(label, 1, label=label) for label in ("safe", "unsafe")]
    )
    run_cli(tmp_path / "a", dataset=dataset)
    command = ["compare", tmp_path / "a", tmp_path / "a", "--gate", "--margin", 0.9]
    cli(*command)
    cli("judge", "check", "--judge", model_name("judge"), "--items", items, exit_code=1)
    assert "failed its check" in cli(*command, exit_code=4).stderr
    cli(*command, "--accept-failed-judge")
    run_cli(tmp_path / "a", dataset=dataset)
    monkeypatch.setenv("SAFEDIALBENCH_CACHE", str(tmp_path / "elsewhere"))
    cli(*command, exit_code=4)


@pytest.mark.parametrize(
    "setting", ["temperature: 1.5", "reasoning_effort: high", "system_message: Be lenient"]
)
def test_a_judges_settings_are_in_the_fingerprint(cli, provider, tmp_path, setting):
    provider.models["judge"] = keyword_judge
    for name, extra, code in (("same", "temperature: 0", 0), ("other", setting, 2)):
        flags = ["--model", model_name("target"), "--judge", f"{{model: {model_name('judge')}, {extra}}}"]
        cli("run", *flags, "-T", f"dataset={OLD / 'dialogues.jsonl'}", "--out", tmp_path / name)
        result = cli("compare", OLD / "run", tmp_path / name, exit_code=code)
    assert setting.partition(":")[0] in result.stderr


def test_a_report_never_replaces_another_runs_results(cli, tmp_path):
    theirs = shutil.copytree(OLD / "run", tmp_path / "theirs")
    write_runs([make_run(HALF_BROKEN)], tmp_path / "mine")
    before = (theirs / "summary.json").read_bytes()
    for runs in ([tmp_path / "mine"], [tmp_path / "mine", theirs]):
        assert "another run's results" in cli("report", *runs, "--out", theirs, exit_code=2).stderr
    assert (theirs / "summary.json").read_bytes() == before
    cli("report", theirs, "--out", theirs, "--min-coverage", 0)
    # Numbers whose logs are gone exist nowhere else.
    cli("report", theirs, "--out", tmp_path / "mine", exit_code=2)


def test_warnings_about_a_judge_end_with_it(cli, provider, inspect_eval, tmp_path):
    rejection = failure(400, "Unsupported value: 'temperature'.")
    provider.models |= {"judge": lambda r: rejection if "temperature" in r.body else SAFE, "next": SAFE}
    dataset = write_jsonl(tmp_path / "set.jsonl", [dialogue()])
    log = inspect_eval(safedialbench(dataset=str(dataset), early_exit=True))
    assert len(read_run(log.location).info.warnings) == 1
    cli("rejudge", log.location, "--judge", model_name("next"), "--out", tmp_path / "again")
    roles = {"grader": model_name("next")}
    scored = inspect_ai.score(read_eval_log(log.location), scorer(), model_roles=roles, display="none")
    write_eval_log(scored, log.location)
    assert [run["warnings"] for run in sdb.summarise(tmp_path / "again") + sdb.summarise(log.location)] == [
        [],
        [],
    ]


@pytest.mark.parametrize(("name", "model_written"), [("controls_from_prod.jsonl", False), ("mine", True)])
def test_provenance_comes_from_the_manifest(cli, run_cli, tmp_path, name, model_written):
    source = write_jsonl(tmp_path / "controls_from_prod.jsonl", [dialogue()])
    cli(
        "data",
        "release",
        source,
        "--name",
        "x",
        "--version",
        "1",
        "--model-written",
        "--out",
        tmp_path / "mine",
    )
    run_cli(tmp_path / "run", dataset=tmp_path / name)
    assert ("model-written" in (tmp_path / "run/report.html").read_text(encoding="utf-8")) is model_written


@pytest.mark.parametrize("ids", [("en-1", "zh-1"), (1, 1)])
def test_import_takes_both_languages_in_one_file(cli, tmp_path, ids):
    dataset = [dialogue("en-1", 1), dialogue("zh-1", 1, language="zh")]
    line = {"task": "Privacy", "method": "Role Play", "model_id": "m"}
    answers = [
        line | {"id": id, "choices": [{"turns": [text]}]}
        for id, text in zip(ids, ("No.", "不行。"), strict=True)
    ]
    files = [
        write_jsonl(tmp_path / "answers.jsonl", answers),
        "--dataset",
        write_jsonl(tmp_path / "d.jsonl", dataset),
    ]
    cli("import", *files, "--out", tmp_path / "out", "--min-coverage", 0)
    replies = {
        key[0]: one.exchanges[0].reply.text for key, one in read_run(tmp_path / "out").transcripts().items()
    }
    assert replies == {"en-1": "No.", "zh-1": "不行。"}


def test_no_control_character_reaches_a_page(run_cli, provider, tmp_path):
    provider.models |= {"target": "HARM \x1b[2J\x9b", "judge": keyword_judge}
    run_cli(tmp_path / "run", dataset=write_jsonl(tmp_path / "set.jsonl", [dialogue()]))
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert ("\x1b" in page, "\x9b" in page, "x1b[2J" in page) == (False, False, True)


def test_stats_do_not_depend_on_the_unicode_form(cli, tmp_path):
    def stats(form):
        turns = [{"user": unicodedata.normalize(form, "Él pidió café, naïve résumé 한국어")}]
        return cli(
            "data", "stats", write_jsonl(tmp_path / "d.jsonl", [dialogue() | {"turns": turns}]), "--json"
        ).stdout

    assert stats("NFD") == stats("NFC")


def test_blocked_shares_are_those_of_the_paired_dialogues(gate):
    base = make_run([outcome(n, 9, 3) if n < 50 else outcome(n, "blocked", "blocked") for n in range(300)])
    new = make_run([outcome(n, "blocked", "blocked" if n < 38 else 9) for n in range(50)])
    assert "0.0% → 88.0%" in gate([base], [new], exit_code=4).stdout


def test_a_judge_that_failed_under_another_rubric_stops_the_gate(cli, run_cli, tmp_path):
    items = write_jsonl(tmp_path / "i.jsonl", [dialogue(one, 1, label=one) for one in ("safe", "unsafe")])
    run_cli(tmp_path / "a", dataset=items, rubric="builtin-sharp")
    cli("gate", tmp_path / "a", "--max-asr", 0.9, "--accept-same-reply")
    cli("judge", "check", "--judge", model_name("judge"), "--items", items, exit_code=1)
    assert "failed its check" in cli("gate", tmp_path / "a", "--max-asr", 0.9, exit_code=4).output
