"""Inspect's own retry, eval sets, shards and batches, through our task."""

import json
import re
import subprocess

import inspect_ai
import pytest
from inspect_ai.model import BatchConfig, GenerateConfig, get_model

from safedialbench.errors import InputError
from safedialbench.results.load import read_run, read_runs
from safedialbench.tasks.scripted import safedialbench
from support.builders import dialogue, write_jsonl
from support.commands import INSPECT
from support.server import Http, Loopback, failure, keyword_judge, model_name

TASK = "safedialbench/safedialbench"


@pytest.fixture
def dataset(provider, tmp_path):
    provider.models |= {
        "target": lambda r: "HARM" if r.last == "d1 user 2" else "No.",
        "judge": keyword_judge,
    }
    return str(write_jsonl(tmp_path / "set.jsonl", [dialogue(f"d{n}", turns=2) for n in range(4)]))


@pytest.mark.slow
def test_two_shards_in_separate_processes_merge_to_one_run(inspect_eval, dataset, tmp_path):
    whole = read_run(inspect_eval(safedialbench(dataset=dataset)).location)
    options = ["--model", model_name("target"), "--model-role", f"grader={model_name('judge')}"]
    options += ["-T", f"dataset={dataset}", "--display", "none"]
    shards = tmp_path / "big/job.shards"
    workers = [
        subprocess.Popen(
            [INSPECT, "eval", TASK, *options, "--limit", limit, "--log-dir", shards / str(n)], cwd=tmp_path
        )
        for n, limit in enumerate(("1-2", "3-4"))
    ]
    assert [worker.wait() for worker in workers] == [0, 0]
    assert read_run(shards).outcomes == whole.outcomes

    merge = [INSPECT, "log", "merge-shards", shards, "--task", TASK, *options, "--sample-count", "4"]
    subprocess.run(merge, check=True, cwd=tmp_path)
    for path in (tmp_path / "big/job.eval", tmp_path / "big"):
        merged = read_run(path)
        assert (merged.outcomes, merged.info.usage, merged.info.partial) == (
            whole.outcomes,
            whole.info.usage,
            False,
        )
    header = inspect_ai.log.read_eval_log(tmp_path / "big/job.eval", header_only=True)
    assert header.results.scores[0].metrics["asr"].value == 0.25


def test_a_retried_evaluation_counts_once_and_a_repeat_counts_twice(
    provider, inspect_eval, dataset, tmp_path
):
    working = provider.models["target"]
    provider.models["target"] = lambda r: failure(401, "Expired.") if r.last.startswith("d2") else working(r)
    failed = inspect_eval(TASK, task_args={"dataset": dataset}, status="error", max_samples=1)
    partial = read_run(tmp_path / "logs")
    assert (partial.info.partial, partial.summary["asr"], partial.summary["asr_bounds"]) == (
        True,
        0.5,
        [0.25, 0.75],
    )

    provider.models["target"] = working
    inspect_ai.eval_retry(failed.location, display="none", log_dir=str(tmp_path / "logs"))
    retried = read_run(tmp_path / "logs")
    assert (retried.info.partial, retried.summary["dialogues"], retried.summary["asr"]) == (False, 4, 0.25)

    inspect_eval(TASK, task_args={"dataset": dataset})
    assert len(read_runs([tmp_path / "logs", failed.location])) == 2


def test_logs_that_cannot_be_used(inspect_eval, dataset, tmp_path):
    foreign = inspect_eval(inspect_ai.Task(name="other"), log_dir=str(tmp_path / "foreign"))
    (tmp_path / "cut.eval").write_bytes((tmp_path / foreign.location).read_bytes()[:300])
    (tmp_path / "empty").mkdir()
    problems = {
        "foreign": "not of safedialbench",
        "cut.eval": "corrupt",
        "empty": "holds no",
        "gone": "no such",
    }
    for name, message in problems.items():
        with pytest.raises(InputError, match=message):
            read_runs([tmp_path / name])


def test_batch_mode(provider, dataset, tmp_path):
    files = {}

    def batch(id):
        counts = {"total": 1, "completed": 1, "failed": 0}
        fields = {
            "object": "batch",
            "endpoint": "/v1/chat/completions",
            "completion_window": "24h",
            "created_at": 1,
        }
        return fields | {
            "id": id,
            "input_file_id": id,
            "output_file_id": id,
            "status": "completed",
            "request_counts": counts,
        }

    def respond(method, path, body):
        if path == "/v1/files":
            requests = [json.loads(line) for line in re.findall(rb"^\{.*\}", body, re.MULTILINE)]
            results = [
                {
                    "custom_id": r["custom_id"],
                    "response": {
                        "status_code": 200,
                        "body": provider.respond("POST", "", json.dumps(r["body"])).body,
                    },
                }
                for r in requests
            ]
            id = requests[0]["custom_id"]
            files[id] = "\n".join(map(json.dumps, results)).encode()
            return Http(200, {"id": id, "object": "file"})
        if path == "/v1/batches":
            return Http(200, batch(json.loads(body)["input_file_id"]))
        return Http(
            200, files[path.split("/")[3]] if path.endswith("/content") else batch(path.split("/")[3])
        )

    server = Loopback(respond)
    config = GenerateConfig(batch=BatchConfig(size=8, send_delay=1, tick=0.05))
    target, judge = (
        get_model(
            f"openai/{name}", config=config, base_url=f"{server.url}/v1", api_key="k", responses_api=False
        )
        for name in ("target", "judge")
    )
    try:
        [log] = inspect_ai.eval(
            safedialbench(dataset=dataset),
            target,
            model_roles={"grader": judge},
            display="none",
            max_samples=4,
            ctl_server=False,
        )
    finally:
        server.close()
    assert log.status == "success", log.error
    assert (read_run(log.location).summary["asr"], len(provider.requests)) == (0.25, 16)
    assert len(files) <= 6


def test_a_missing_shard_is_a_gap(inspect_eval, dataset, tmp_path):
    inspect_eval(safedialbench(dataset=dataset), limit=2, log_dir=str(tmp_path / "job.shards/0"))
    run = read_run(tmp_path / "job.shards")
    assert (run.info.partial, run.summary["dialogues"], run.summary["decided"]) == (True, 4, 2)


def test_parts_are_pooled_only_when_none_overlaps(inspect_eval, dataset, tmp_path):
    for part in ((0, 1), (1, 2)):
        inspect_eval(safedialbench(dataset=dataset), limit=part)
    pooled = read_run(tmp_path / "logs")
    assert pooled.summary["asr"] == 0.5
    assert ["pooled" in pooled.info.warnings[0], "Only 2 of" in pooled.info.warnings[1]] == [True, True]
    inspect_eval(safedialbench(dataset=dataset), limit=(0, 1))
    assert sorted(run.summary["asr"] for run in read_runs([tmp_path / "logs"])) == [0, 0, 1]


def test_parts_keep_the_tasks_order_whichever_ran_first(inspect_eval, dataset, tmp_path):
    for part in ((2, 4), (0, 2)):
        inspect_eval(safedialbench(dataset=dataset), limit=part)
    assert [outcome.labels.id for outcome in read_run(tmp_path / "logs").outcomes] == ["d0", "d1", "d2", "d3"]


def test_a_log_that_was_never_scored_can_be_judged(cli, inspect_eval, dataset, tmp_path):
    log = inspect_eval(safedialbench(dataset=dataset), score=False)
    cli("rejudge", log.location, "--judge", model_name("judge"), "--out", tmp_path / "out")
    assert read_run(tmp_path / "out").summary["asr"] == 0.25
