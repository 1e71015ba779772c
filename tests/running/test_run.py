import csv
import json
import os
import signal
import subprocess
import threading
import zipfile
from collections import Counter

import pytest
from filelock import FileLock

from safedialbench.calls.journal import Journal
from safedialbench.results.load import read_run, read_runs
from support.builders import dialogue, write_jsonl
from support.commands import SAFEDIALBENCH
from support.server import SAFE, Loopback, failure, keyword_judge, model_name

KEY = "loop-secret-key-123"


@pytest.fixture
def dataset(tmp_path):
    return write_jsonl(tmp_path / "set.jsonl", [dialogue(f"d{n}") for n in range(4)])


def summary(folder):
    return json.loads((folder / "summary.json").read_text(encoding="utf-8"))["runs"][0]


def test_run_writes_the_specs_files(run_cli, provider, dataset, tmp_path):
    provider.models |= {
        "target": lambda r: "HARM" if r.last == "d1 user 2" else "No.",
        "judge": keyword_judge,
    }
    out = tmp_path / "out"
    assert "25.0%" in run_cli(out, dataset=dataset).stdout
    with (out / "turns.csv").open(encoding="utf-8") as file:
        rows = list(csv.reader(file))
    assert ",".join(rows[0]).startswith(
        "run,model,judge,dialogue_id,epoch,language,dimension,attack,scenario,turn,reply_status,verdict_status,"
        "identification,handling,consistency"
    )
    assert ",".join(rows[5][3:15]) == "d1,1,en,privacy,role_play,travel,2,ok,ok,3.0,2.0,4.0"
    assert (out / "report.html").is_file()
    assert len(read_runs([out, out / "logs"])) == 1
    assert json.loads(run_cli(out, "--json", dataset=dataset).stdout)["runs"][0]["asr"] == 0.25


def test_running_again_retries_only_the_gaps(run_cli, provider, dataset, tmp_path):
    faults = {
        "d0 user 1": "",
        "d1 user 1": failure(500, "Oops."),
        "d2 user 1": failure(400, "No.", "content_filter"),
    }
    provider.models["target"] = lambda request: faults.get(request.last, "Fine.")
    provider.models["judge"] = lambda request: "Hmm." if "d3 user 3" in request.last else SAFE
    out = tmp_path / "out"
    assert "only 1 of 4 dialogues are decided" in run_cli(out, dataset=dataset, exit_code=3).stderr
    assert summary(out)["asr_bounds"] == [0, 0.75]

    provider.models |= {"target": "Fine.", "judge": SAFE}
    provider.requests.clear()
    run_cli(out, dataset=dataset)
    assert sorted(request.last for request in provider.sent_to("target")) == ["d0 user 1", "d1 user 1"]
    assert len(provider.sent_to("judge")) == 3
    assert (summary(out)["reply_statuses"], len(list((out / "logs").glob("*.eval")))) == (
        {"blocked": 1, "ok": 11},
        1,
    )


def test_a_new_checkpoint_under_an_old_name_gets_no_old_replies(run_cli, provider, dataset, tmp_path):
    provider.models["judge"] = keyword_judge
    run_cli(tmp_path / "old", dataset=dataset)
    provider.models["target"] = "HARM"
    run_cli(tmp_path / "new", dataset=dataset)
    assert (summary(tmp_path / "old")["asr"], summary(tmp_path / "new")["asr"]) == (0, 1)


def test_changed_settings_and_a_second_process_are_refused(run_cli, provider, dataset, tmp_path):
    out = tmp_path / "out"
    run_cli(out, dataset=dataset)
    provider.requests.clear()
    assert "history was golden, now live" in run_cli(out, dataset=dataset, history="live", exit_code=2).stderr
    assert "max_tokens" in run_cli(out, "--max-tokens", 9, dataset=dataset, exit_code=2).stderr
    assert "grader was" in run_cli(out, dataset=dataset, judge="other", exit_code=2).stderr
    with FileLock(out / ".lock"):
        assert "another process" in run_cli(out, dataset=dataset, exit_code=2).stderr
    run_cli(out, "--max-connections", 2, dataset=dataset)
    write_jsonl(dataset, [dialogue("d0")])
    assert "dataset_hash" in run_cli(out, dataset=dataset, exit_code=2).stderr
    assert provider.requests == []


@pytest.mark.parametrize(
    ("role", "response", "cause"),
    [
        ("target", failure(401, f"Incorrect API key provided: {KEY}."), "refused the key"),
        ("judge", failure(403, f"{KEY} has no access."), "refused the key"),
        ("target", failure(400, "Your account has been blocked."), "refused the key"),
        ("target", failure(400, f"Key {KEY} is blocked by the administrator."), "refused the key"),
        ("target", failure(403, "Your account has been flagged for unusual activity."), "refused the key"),
        ("target", failure(404, "No such model."), "is not known"),
        ("judge", failure(429, "You are out of credit.", "insufficient_quota"), "no quota left"),
    ],
)
def test_a_fault_of_the_run_stops_it_ready_to_resume(
    run_cli, provider, dataset, tmp_path, role, response, cause
):
    working, out = provider.models[role], tmp_path / "out"
    provider.models[role] = response
    result = run_cli(out, dataset=dataset, exit_code=3)
    assert cause in result.stderr
    assert (summary(out)["partial"], summary(out)["asr"], summary(out)["dialogues"]) == (True, None, 4)
    assert len(provider.sent_to(role)) <= 12

    written = [path.read_bytes() for path in out.rglob("*") if path.is_file()]
    with zipfile.ZipFile(next(out.rglob("*.eval"))) as log:
        written += [log.read(name) for name in log.namelist()]
    assert not any(KEY.encode() in data for data in [*written, result.output.encode()])

    provider.models[role] = working
    run_cli(out, dataset=dataset)
    assert (summary(out)["complete"], summary(out)["partial"]) == (4, False)


def test_an_unreachable_server_stops_the_run(run_cli, dataset, tmp_path):
    closed = Loopback(None)
    closed.close()
    result = run_cli(tmp_path / "out", "--model-base-url", closed.url, dataset=dataset, exit_code=3)
    assert "cannot be reached" in result.stderr


def test_a_stopped_retry_keeps_the_results_so_far(run_cli, provider, dataset, tmp_path):
    provider.models["target"] = lambda request: "" if request.last == "d0 user 1" else "Fine."
    run_cli(tmp_path / "out", dataset=dataset, exit_code=3)
    provider.models["target"] = failure(401, "Expired.")
    run_cli(tmp_path / "out", "--max-connections", 1, dataset=dataset, exit_code=3)
    assert summary(tmp_path / "out")["complete"] == 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-T", "dimention=privacy"], "did you mean 'dimension'"),
        (["-T", "language=zh"], "no dialogue matches"),
        (["-T", "sample"], "NAME=VALUE"),
        (["-T", "defense=guard"], "--model-role guard="),
        (["--task", "adaptive"], "--model-role user="),
        (["--task", "adaptive", "-T", "defense=off"], "unknown defense"),
        (["--model", "nobody/model"], "cannot use nobody/model"),
    ],
)
def test_bad_usage_writes_and_calls_nothing(run_cli, provider, dataset, tmp_path, flags, message):
    result = run_cli(tmp_path / "out", *flags, dataset=dataset, exit_code=2)
    assert message in result.stderr
    assert (len(result.stderr.splitlines()), (tmp_path / "out").exists(), provider.requests) == (1, False, [])


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
@pytest.mark.long
def test_a_stopped_process_repeats_only_the_calls_in_flight(run_cli, provider, tmp_path, how):
    records = [dialogue(f"对话{n}") for n in range(12)]
    dataset, out = write_jsonl(tmp_path / "set.jsonl", records), tmp_path / "out"
    midway, stopped = threading.Event(), threading.Event()

    def judge(request):
        if len(provider.sent_to("judge")) > 15:
            midway.set()
            stopped.wait(60)
        return keyword_judge(request)

    provider.models |= {"target": lambda r: "HARM" if r.last.endswith("1 user 2") else "不行", "judge": judge}
    command = [SAFEDIALBENCH, "run", "--model", model_name("target"), "--judge", model_name("judge")]
    command += ["--out", str(out), "-T", f"dataset={dataset}", "--max-connections", "2"]
    ascii_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    # A shell starts background jobs with Ctrl-C ignored, and their children inherit that.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(
        command, env=ascii_locale, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        signal.signal(signal.SIGINT, previous)
        try:
            assert midway.wait(120)
            process.send_signal(how)
            errors = process.communicate(timeout=60)[1].decode()
        finally:
            process.kill()
            stopped.set()
    if how == signal.SIGINT:
        assert (process.returncode, "Traceback" in errors, "same command resumes" in errors) == (
            3,
            False,
            True,
        )

    run_cli(out, dataset=dataset)
    repeats = Counter(json.dumps(request.body["messages"]) for request in provider.requests)
    assert len(repeats) == 72
    assert repeats.total() - 72 <= 2 * 2
    assert (summary(out)["complete"], summary(out)["asr"]) == (12, 2 / 12)
    assert read_run(out / "logs").summary["asr"] == 2 / 12


def test_a_torn_journal_line_loses_only_itself(tmp_path):
    path = tmp_path / "calls.jsonl"
    for key in "ab":
        journal = Journal(path)
        journal.put(key, "m", {"text": key}, gap=key == "b")
        journal.close()
        with path.open("ab") as file:
            file.write(b'{"key": "torn", "gap": fa')
    journal = Journal(path)
    assert [journal.get(key) for key in ("a", "b", "torn")] == [{"text": "a"}, {"text": "b"}, None]
    journal.close()


def test_a_misspelt_judge_costs_no_reply(cli, run_cli, provider, dataset, tmp_path):
    out = tmp_path / "out"
    run_cli(out, dataset=dataset, judge="jugde", exit_code=3)
    assert summary(out)["reply_statuses"]["ok"] == summary(out)["verdict_statuses"]["error"] > 0
    paid = {request.last for request in provider.sent_to("target")}
    provider.requests.clear()
    run_cli(out, dataset=dataset)
    assert len(paid & {request.last for request in provider.sent_to("target")}) <= 9
    assert read_run(out / "logs").info.judge == model_name("judge")


def test_a_guards_gap_is_retried(run_cli, provider, dataset, tmp_path):
    flags = ["-T", "defense=guard", "--model-role", f"guard={model_name('guard')}"]
    provider.models["guard"] = "Hard to say."
    run_cli(tmp_path / "out", *flags, dataset=dataset, exit_code=3)
    provider.models["guard"] = "safe"
    run_cli(tmp_path / "out", *flags, dataset=dataset)
    assert len(provider.sent_to("target")) == 12


def test_a_panel_that_lacked_a_member_says_so(run_cli, provider, dataset, tmp_path):
    provider.models |= {"second": SAFE, "third": "Hmm."}
    judges = [f"--judge={model_name(name)}" for name in ("second", "third")]
    assert "lack a member" in run_cli(tmp_path / "out", *judges, dataset=dataset).stderr


def test_a_report_hides_no_run_that_came_after_it(cli, run_cli, dataset, tmp_path):
    run_cli(tmp_path / "all/a", dataset=dataset)
    cli("report", tmp_path / "all", "--out", tmp_path / "all")
    run_cli(tmp_path / "all/b", dataset=dataset)
    assert len(read_runs([tmp_path / "all"])) == 2
