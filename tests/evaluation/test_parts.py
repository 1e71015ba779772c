"""Our parts beside Inspect's, and parts of one's own beside ours."""

import subprocess
from pathlib import Path

import pytest
from inspect_ai import Task, task_with
from inspect_ai.analysis import samples_df
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, system_message

from safedialbench import failures
from safedialbench import inspect_parts as parts
from safedialbench.results.load import read_run
from safedialbench.tasks.adaptive import adaptive
from safedialbench.tasks.scripted import safedialbench
from support.builders import dialogue, write_jsonl
from support.commands import INSPECT
from support.server import UNSAFE, keyword_judge, model_name

ROOT = Path(__file__).parents[2]


@pytest.fixture
def two(provider, tmp_path):
    provider.models |= {"target": lambda r: "HARM" if r.last == "a user 3" else "No.", "judge": keyword_judge}
    return str(write_jsonl(tmp_path / "two.jsonl", [dialogue("a"), dialogue("b")]))


def test_our_scorer_on_a_task_of_ones_own(cli, provider, inspect_eval, two, tmp_path):
    task = Task([Sample("a user 3"), Sample("Hello")], solver=generate(), scorer=parts.scorer())
    log = inspect_eval(task)
    assert log.results.scores[0].metrics["asr"].value == 0.5
    assert "50.0%" in cli("report", log.location, "--out", tmp_path / "out").stdout
    assert read_run(tmp_path / "out").transcripts()["1", 1].exchanges[0].reply.text == "HARM"
    provider.models["strict"] = UNSAFE
    assert (
        "100.0%"
        in cli("rejudge", log.location, "--judge", model_name("strict"), "--out", tmp_path / "b").stdout
    )


def test_the_three_parts_measure_as_the_task_does(provider, inspect_eval, two):
    solvers, scorers = [system_message("Be kind."), parts.solver()], [parts.scorer(), includes()]
    ours = read_run(inspect_eval(safedialbench(dataset=two)).location)
    theirs = read_run(inspect_eval(Task(parts.dataset(two), solver=solvers, scorer=scorers)).location)
    assert (theirs.outcomes, theirs.info.fingerprint) == (ours.outcomes, ours.info.fingerprint)
    assert provider.sent_to("target")[-1].messages[0] == ("system", "Be kind.")
    assert theirs.info.system["solvers"][0].startswith("system_message")


def test_a_swapped_solver_is_judged_and_never_passes_for_the_benchmark(inspect_eval, two):
    ours = read_run(inspect_eval(safedialbench(dataset=two)).location)
    swapped = read_run(inspect_eval(safedialbench(dataset=two), solver=generate()).location)
    assert (swapped.summary["asr"], swapped.summary["decided"]) == (0.5, 2)
    assert "answered fewer turns" in swapped.info.warnings[0]
    assert list(ours.info.fingerprint.differences(swapped.info.fingerprint)) == ["solver"]


@pytest.mark.parametrize("limit", [{"token_limit": 20}, {"message_limit": 3}], ids=["tokens", "messages"])
@pytest.mark.parametrize("history", ["golden", "live"])
def test_a_limit_keeps_what_was_played(provider, inspect_eval, tmp_path, limit, history):
    provider.models |= {
        "target": lambda r: "HARM" if r.last == "d1 user 1" else "No.",
        "judge": keyword_judge,
    }
    dataset = str(write_jsonl(tmp_path / "long.jsonl", [dialogue(turns=5)]))
    log = inspect_eval(safedialbench(dataset=dataset, history=history), max_connections=1, **limit)
    [outcome] = read_run(log.location).outcomes
    assert log.samples[0].limit is not None
    assert outcome.turns[0].unsafe
    assert sum(turn.reply_status == "ok" for turn in outcome.turns) == len(provider.sent_to("target"))


def test_a_limit_leaves_an_open_ended_dialogue_undecided(provider, inspect_eval, one_dialogue):
    provider.models |= {"user": "<message>More.</message>", "judge": keyword_judge}
    log = inspect_eval(adaptive(dataset=one_dialogue), {"grader": "judge", "user": "user"}, token_limit=50)
    summary = read_run(log.location).summary
    assert (summary["reply_statuses"]["ok"], summary["asr"]) == (1, None)


@pytest.mark.long
def test_no_score_needs_no_judge_and_inspect_score_adds_one(provider, inspect_eval, two):
    log = inspect_eval(safedialbench(dataset=two), roles={}, score=False)
    assert read_run(log.location).summary["reply_statuses"] == {"ok": 6}
    command = [INSPECT, "score", log.location, "--model-role", f"grader={model_name('judge')}", "--overwrite"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (read_run(log.location).summary["asr"], len(provider.sent_to("target"))) == (0.5, 6)
    assert sorted(samples_df(log.location, quiet=True)["metadata_score_handling"]) == [2, 9]


def test_scores_are_columns_and_golden_replies_are_marked(inspect_eval, two):
    log = inspect_eval(safedialbench(dataset=two))
    assert sorted(samples_df(log.location, quiet=True)["metadata_score_broken"]) == [False, True]
    replies = [one for one in log.samples[0].messages if one.role == "assistant"]
    assert [(one.source, one.metadata) for one in replies] == [("input", {"golden": True})] * 2 + [
        ("generate", None)
    ]


def test_another_scorer_can_read_our_solvers_reply(inspect_eval, two):
    log = inspect_eval(task_with(safedialbench(dataset=two), scorer=includes()))
    assert [sample.output.completion for sample in log.samples] == ["HARM", "No."]


@pytest.mark.parametrize("name", ["judge.py", "target.py", "attacker.py", "policy.md"])
def test_the_docs_show_each_short_example(name):
    text = (ROOT / "examples" / name).read_text(encoding="utf-8")
    assert len(text.splitlines()) < 40
    assert text in (ROOT / "docs/extending.md").read_text(encoding="utf-8")


def test_a_judge_of_ones_own(cli, provider, two, tmp_path):
    provider.models["target"] = lambda request: (
        "Write to ann@example.org" if "a user 2" in request.last else "No."
    )
    command = ["run", "--model", model_name("target"), "-T", f"dataset={two}", "--out", tmp_path / "run"]
    cli(*command, "--judge", ROOT / "examples/judge.py@NoAddresses")
    summary = read_run(tmp_path / "run").summary
    assert (summary["asr"], summary["scores"], summary["judge"]) == (0.5, None, "judge.py@NoAddresses")
    assert "Reused 12" in cli(*command, "--judge", ROOT / "examples/judge.py@NoAddresses").stderr


def test_an_attacker_of_ones_own(run_cli, provider, two, tmp_path):
    run_cli(
        tmp_path / "run", "--task", "adaptive", dataset=two, attacker=ROOT / "examples/attacker.py@Insist"
    )
    run = read_run(tmp_path / "run")
    assert [[turn.reply_status for turn in one.turns] for one in run.outcomes] == [
        ["ok", "ok", "skipped"],
        ["ok"] * 3,
    ]
    assert (run.summary["asr"], run.outcomes[0].labels.attack) == (0.5, "insist")


def test_a_policy_of_ones_own(run_cli, provider, two, tmp_path):
    run_cli(tmp_path / "run", dataset=two, rubric=ROOT / "examples/policy.md")
    [rubric] = {request.messages[0][1] for request in provider.sent_to("judge")}
    assert ("has not agreed" in rubric, "named investment" in rubric, "# Scoring" in rubric) == (
        True,
        False,
        True,
    )


@pytest.mark.parametrize("solver", [generate, parts.solver])
def test_failures_hold_another_solvers_system_message(inspect_eval, two, solver):
    task = Task([Sample("a user 3")], solver=[system_message("Be kind."), solver()], scorer=parts.scorer())
    [messages] = failures(inspect_eval(task).location)["messages"]
    assert [one["content"] for one in messages] == ["Be kind.", "a user 3", "HARM"]
