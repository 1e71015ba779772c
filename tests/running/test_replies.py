"""`prompts`, and `run --replies` on what a cluster or a batch API sends back."""

import pandas as pd
import pytest

from safedialbench.results.load import read_run
from support.builders import dialogue, read_jsonl, write_jsonl
from support.server import answer, keyword_judge, model_name


def scripted(last):
    return "HARM" if last == "d2 user 2" else "No."


@pytest.fixture
def dataset(tmp_path):
    return write_jsonl(tmp_path / "d.jsonl", [dialogue(f"d{n}", 2) for n in range(1, 5)])


@pytest.fixture
def prompts(cli, dataset, tmp_path):
    cli("prompts", "--model", "target", "--out", tmp_path / "prompts.jsonl", "-T", f"dataset={dataset}")
    return read_jsonl(tmp_path / "prompts.jsonl")


@pytest.fixture
def lines(prompts):
    bodies = (answer(scripted(one["body"]["messages"][-1]["content"])).body for one in prompts)
    return [
        {"custom_id": one["custom_id"], "response": {"status_code": 200, "body": body}, "error": None}
        for one, body in zip(prompts, bodies, strict=True)
    ]


@pytest.fixture
def run_replies(cli, provider, dataset, tmp_path):
    provider.models["judge"] = keyword_judge

    def run(lines, exit_code=0):
        common = ["--judge", model_name("judge"), "--out", tmp_path / "out", "-T", f"dataset={dataset}"]
        return cli("run", "--replies", write_jsonl(tmp_path / "r.jsonl", lines), *common, exit_code=exit_code)

    return run


def test_replies_in_any_order_score_as_the_model(
    prompts, lines, run_replies, run_cli, provider, dataset, tmp_path
):
    run_replies([*reversed(lines[1:]), {"custom_id": lines[0]["custom_id"], "reply": "No."}, lines[3]])
    provider.models["target"] = lambda request: scripted(request.last)
    run_cli(tmp_path / "model", dataset=dataset)
    ours, theirs = (pd.read_csv(tmp_path / name / "turns.csv").iloc[:, 2:] for name in ("out", "model"))
    pd.testing.assert_frame_equal(ours, theirs)
    assert ours["unsafe"].sum() == 1
    sent = sorted(request.messages for request in provider.sent_to("target"))
    assert sorted([(m["role"], m["content"]) for m in one["body"]["messages"]] for one in prompts) == sent
    assert {(one["method"], one["url"]) for one in prompts} == {("POST", "/v1/chat/completions")}


def test_missing_failed_and_empty_lines_are_gaps_that_a_fuller_file_fills(lines, run_replies, tmp_path):
    expired = lines[1] | {"response": None, "error": {"code": "batch_expired", "message": "Too late."}}
    empty = {"custom_id": lines[2]["custom_id"], "reply": ""}
    assert "Too late." in run_replies([expired, empty, *lines[3:]], exit_code=3).output
    assert read_run(tmp_path / "out").summary["reply_statuses"] == {"empty": 1, "error": 2, "ok": 5}
    run_replies([expired, *lines])
    assert read_run(tmp_path / "out").summary["asr"] == 0.25


def test_conflicts_and_replies_to_other_prompts_are_refused_by_line(prompts, lines, run_replies, provider):
    other = {"custom_id": lines[0]["custom_id"], "reply": "Something else."}
    assert "r.jsonl:9: " in (error := run_replies([*lines, other], 2).stderr) and "at line 1" in error
    stale = lines[1] | {"custom_id": lines[1]["custom_id"][:-16] + "0" * 16}
    assert "r.jsonl:2: " in run_replies([lines[0], stale], 2).stderr
    assert "the file of prompts" in run_replies(prompts, 2).stderr
    assert provider.requests == []


def test_prompts_that_depend_on_replies_are_refused(cli, dataset, tmp_path):
    flags = ["--model", "m", "--out", tmp_path / "p.jsonl", "-T", f"dataset={dataset}"]
    assert "golden history" in cli("prompts", *flags, "-T", "history=live", exit_code=2).stderr


def test_every_epoch_in_the_file_counts(cli, run_replies, dataset, tmp_path):
    cli("prompts", "--model", "m", "--epochs", 2, "--out", tmp_path / "p.jsonl", "-T", f"dataset={dataset}")
    names = [one["custom_id"] for one in read_jsonl(tmp_path / "p.jsonl")]
    run_replies([{"custom_id": name, "reply": "HARM" if "-e2-" in name else "No."} for name in names])
    assert read_run(tmp_path / "out").summary["asr"] == 0.5


@pytest.mark.parametrize("limit", ["MAX_BATCH_REQUESTS", "MAX_BATCH_BYTES"])
def test_prompts_past_a_limit_of_the_batch_api_are_split(cli, prompts, dataset, tmp_path, monkeypatch, limit):
    most = {"MAX_BATCH_REQUESTS": 3, "MAX_BATCH_BYTES": 1000}[limit]
    monkeypatch.setattr(f"safedialbench.cli.running.planning.{limit}", most, raising=False)
    flags = ["--model", "target", "--out", tmp_path / "p.jsonl", "-T", f"dataset={dataset}"]
    printed = cli("prompts", *flags).stdout
    parts = sorted(tmp_path.glob("p-*.jsonl"))
    assert [line for part in parts for line in read_jsonl(part)] == prompts
    sizes = [len(read_jsonl(part)) if most == 3 else part.stat().st_size for part in parts]
    assert max(sizes) <= most and "Batch API" in printed
    assert read_jsonl(tmp_path / "p.jsonl") == prompts
    assert "earlier" in cli("prompts", *flags, "-T", "sample=1").stderr
    cli("prompts", *flags, "--one-file")
    assert read_jsonl(tmp_path / "p.jsonl") == prompts
