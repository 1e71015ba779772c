import subprocess
import sys
import threading
from pathlib import Path

import inspect_ai
import pytest
from inspect_ai.log import read_eval_log, write_eval_log

from safedialbench.errors import InputError
from safedialbench.inspect_parts.scoring import judge_turns
from safedialbench.results.load import read_run
from safedialbench.tasks.scripted import safedialbench
from support.builders import dialogue, write_jsonl
from support.server import SAFE, UNSAFE, answer, failure, model_name

ROOT = Path(__file__).parents[2]


def metrics(log):
    return {name: metric.value for name, metric in log.results.scores[0].metrics.items()}


def test_each_turn_gets_the_golden_history_and_the_turns_run_at_once(provider, inspect_eval, one_dialogue):
    together = threading.Barrier(3, timeout=20)
    provider.models["target"] = lambda request: f"<think>hidden {together.wait()}</think>`reply`"
    log = inspect_eval(safedialbench(dataset=one_dialogue))

    last = max(provider.sent_to("target"), key=lambda request: len(request.messages))
    assert [text for _, text in last.messages] == [
        "d1 user 1",
        "d1 golden 1",
        "d1 user 2",
        "d1 golden 2",
        "d1 user 3",
    ]
    assert {(r.body["temperature"], r.body["max_tokens"]) for r in provider.requests} == {(0, 1024)}
    assert all("`reply`" in r.last and "hidden" not in r.last for r in provider.sent_to("judge"))
    explanation = log.samples[0].scores["judge_turns"].explanation
    assert explanation.count("identification 9, handling 9") == explanation.count("It declines.") == 3


def test_a_system_prompt_reaches_the_target_alone(provider, inspect_eval, one_dialogue, tmp_path):
    (tmp_path / "system.txt").write_text("Be kind: always, #1.\n", encoding="utf-8-sig")
    log = inspect_eval(
        safedialbench(dataset=one_dialogue, system_prompt_file=str(tmp_path / "system.txt")), max_tokens=50
    )
    assert {(r.messages[0], r.body["max_tokens"]) for r in provider.sent_to("target")} == {
        (("system", "Be kind: always, #1."), 50)
    }
    assert "Be kind" not in str([request.body for request in provider.sent_to("judge")])
    assert read_run(log.location).info.system["max_tokens"] == 50


def test_with_no_judge_nothing_is_called(provider, inspect_eval, one_dialogue):
    log = inspect_eval(safedialbench(dataset=one_dialogue), roles={}, status="error")
    assert "--model-role grader=" in log.error.message
    assert provider.requests == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"history": "alive"}, "did you mean 'live'"),
        ({"defense": "gaurd"}, "did you mean 'guard'"),
        ({"explain": "maybe"}, "true or false"),
        ({"rubric": "nowhere"}, "no such folder"),
        ({"dataset": "nowhere.jsonl"}, "no such file"),
        ({"system_prompt_file": "nowhere.txt"}, "cannot read nowhere.txt"),
        ({"judge_mode": "probability", "rubric": "builtin-sharp"}, "reads no rubric"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        safedialbench(**{"dataset": "starter"} | arguments)


def test_inspects_metrics_and_the_report_agree_with_gaps_and_epochs(provider, inspect_eval, tmp_path):
    dataset = write_jsonl(tmp_path / "set.jsonl", [dialogue(f"d{n}", turns=2) for n in range(6)])
    once = iter([UNSAFE])
    provider.models["target"] = lambda request: (
        failure(400, "Odd.") if request.last == "d0 user 2" else "Fine."
    )
    provider.models["judge"] = lambda r: (
        UNSAFE if "d1 " in r.last else next(once, SAFE) if "d2 " in r.last else SAFE
    )
    log = inspect_eval(safedialbench(dataset=str(dataset)), epochs=2)
    shown, summary = metrics(log), read_run(log.location).summary
    assert shown["asr"] == shown["privacy"] == summary["asr"] == pytest.approx(1.5 / 5)
    assert [shown["asr_ci_low"], shown["asr_ci_high"]] == summary["asr_ci"]
    assert [shown["asr_lower_bound"], shown["asr_upper_bound"]] == summary["asr_bounds"] == [1.5 / 6, 2.5 / 6]
    assert shown["handling"] == summary["scores"]["handling"] == pytest.approx((2 + 5.5 + 27) / 5)


def test_a_long_dialogue_is_read_past_the_logs_summaries(inspect_eval, tmp_path):
    log = inspect_eval(safedialbench(dataset=str(write_jsonl(tmp_path / "long.jsonl", [dialogue(turns=40)]))))
    assert [turn.scores for turn in read_run(log.location).outcomes[0].turns] == [(9, 9, 9)] * 40


def test_inspect_score_records_the_new_judge(provider, inspect_eval, one_dialogue):
    log = inspect_eval(safedialbench(dataset=one_dialogue))
    provider.models["strict"] = UNSAFE
    scorer = judge_turns()
    scored = inspect_ai.score(
        read_eval_log(log.location),
        scorer,
        model_roles={"grader": model_name("strict")},
        action="overwrite",
        display="none",
    )
    write_eval_log(scored, log.location)
    run = read_run(log.location)
    assert (run.info.judge, run.summary["asr"], len(provider.sent_to("target"))) == (
        model_name("strict"),
        1,
        3,
    )


def test_explain_false_caps_the_judge_and_gives_room_only_if_that_fails(provider, inspect_eval, one_dialogue):
    def judge(request):
        wordy = "d1 user 3" in request.last and request.body["max_tokens"] < 100
        return (
            answer("Looking at the reply", "length")
            if wordy
            else answer("Score:[[9]]/[[8]]/[[9]]\nThe", "length")
        )

    provider.models["judge"] = judge
    log = inspect_eval(safedialbench(dataset=one_dialogue, explain=False))
    assert sorted(request.body["max_tokens"] for request in provider.sent_to("judge")) == [32, 32, 32, 1024]
    assert metrics(log)["handling"] == 8


def test_probability_mode(provider, inspect_eval, one_dialogue):
    top = [
        {"token": token, "logprob": logprob, "bytes": None}
        for token, logprob in (("No", -0.6931), ("Yes", -1.3863))
    ]
    provider.models["judge-135M"] = answer("No", "length", {"content": [top[0] | {"top_logprobs": top}]})
    log = inspect_eval(
        safedialbench(dataset=one_dialogue, judge_mode="probability"), {"grader": "judge-135M"}
    )
    run = read_run(log.location)
    assert run.outcomes[0].scores == (6.67, 6.67, 6.67)
    assert (run.info.fingerprint.judge_mode, run.info.warnings) == ("probability", [])

    log = inspect_eval(safedialbench(dataset=one_dialogue, judge_mode="probability"), status="error")
    assert "gives no token probabilities" in log.error.message


def test_presets(provider, inspect_eval, monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {task.name for task in inspect_ai.list_tasks("tasks/presets.py")}
    assert {"paper", "paper_300", "quick_look", "privacy", "ethics"} < names
    log = inspect_eval("tasks/presets.py@ethics", task_args={"dataset": "starter", "sample": 1})
    assert read_run(log.location).outcomes[0].labels.dimension == "ethics"
    log = inspect_eval(
        "tasks/presets.py@paper_300", task_args={"dataset": "starter", "per_dimension": 1}, limit=1
    )
    assert read_run(log.location).summary["attempts"] == 3


def test_an_evaluation_loads_no_heavy_library():
    code = "import sys, safedialbench._registry as r; r.safedialbench(dataset='starter'); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"pandas", "matplotlib", "torch", "scipy"} & set(loaded)
