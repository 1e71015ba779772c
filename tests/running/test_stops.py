"""Money is not spent on a run that cannot work, and the cause is shown."""

import json
import resource
import subprocess
import threading
import time
import zipfile
from email.utils import formatdate

import pytest
from inspect_ai.model import ModelAPI

from safedialbench.calls import retry
from safedialbench.calls.faults import retry_after
from safedialbench.corpus import official
from safedialbench.errors import RunError
from safedialbench.results.load import read_run
from safedialbench.tasks.scripted import safedialbench
from support.builders import dialogue, write_jsonl
from support.commands import SAFEDIALBENCH
from support.server import SAFE, Http, Loopback, answer, chance, failure, model_name

KEY = "loop-secret-key-123"


@pytest.fixture
def many(tmp_path):
    return write_jsonl(tmp_path / "many.jsonl", [dialogue(f"d{n}", turns=5) for n in range(150)])


@pytest.fixture
def one(tmp_path):
    return write_jsonl(tmp_path / "one.jsonl", [dialogue()])


@pytest.mark.parametrize(
    ("role", "script", "cause"),
    [
        ("judge", "Looks fine to me.", "verdict unreadable: Looks fine"),
        ("judge", failure(400, "No such parameter."), "No such parameter."),
        ("target", "", "reply empty"),
        ("target", failure(500, "Down."), "keeps failing"),
    ],
)
def test_a_run_that_decides_nothing_stops_within_300_calls(
    run_cli, provider, many, tmp_path, role, script, cause
):
    provider.models[role] = script
    result = run_cli(tmp_path / "run", dataset=many, exit_code=3)
    assert (cause in result.stderr, len(provider.requests) <= 300) == (True, True)


def test_a_stuck_run_keeps_its_replies_for_another_judge(run_cli, provider, tmp_path):
    dataset = write_jsonl(tmp_path / "set.jsonl", [dialogue(f"d{n}", turns=5) for n in range(24)])
    provider.models |= {"judge": "Hmm.", "better": SAFE}
    assert "decided no dialogue" in run_cli(tmp_path / "run", dataset=dataset, exit_code=3).stderr
    run_cli(tmp_path / "run", dataset=dataset, judge="better")
    assert len(provider.sent_to("target")) <= 120 + 16


@pytest.mark.long
def test_inspect_eval_stops_too(provider, inspect_eval, many):
    provider.models["judge"] = "Hmm."
    log = inspect_eval(safedialbench(dataset=str(many)), status="error")
    assert ("decided no dialogue" in log.error.message, len(provider.requests) <= 300) == (True, True)


@pytest.mark.parametrize("name", ["openai-api/loop/target", "openrouter/target"])
@pytest.mark.parametrize(
    ("code", "exit_code", "statuses"), [(429, 0, {"ok": 3}), ("502", 0, {"ok": 3}), (402, 3, None)]
)
def test_an_error_inside_a_200(cli, provider, one, tmp_path, monkeypatch, name, code, exit_code, statuses):
    monkeypatch.setenv("OPENROUTER_API_KEY", KEY)
    errors = iter([Http(200, {"error": {"message": "Upstream said no.", "code": code}})] * 2)
    provider.models["target"] = lambda request: next(errors, "Fine.")
    flags = ["--model", name, "--model-base-url", f"{provider.url}/v1", "--judge", model_name("judge")]
    result = cli("run", *flags, "-T", f"dataset={one}", "--out", tmp_path / "run", exit_code=exit_code)
    if statuses:
        assert read_run(tmp_path / "run").summary["reply_statuses"] == statuses
    else:
        assert "no quota left (HTTP 402: Upstream said no.)" in result.stderr


def test_the_providers_message_reaches_the_terminal_and_the_report(cli, run_cli, provider, one, tmp_path):
    provider.models["target"] = lambda request: failure(
        400, f"Request {len(request.messages)}7 of {KEY} is odd."
    )
    shown = run_cli(tmp_path / "run", dataset=one, exit_code=3).stderr
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert all(
        "3 turns: reply error (HTTP 400: Request 17 of [redacted] is odd.)" in text for text in (shown, page)
    )
    cli("report", tmp_path / "run", "--no-text", "--out", tmp_path / "bare", exit_code=3)
    assert "is odd" not in (tmp_path / "bare/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("status", [400, 500])
def test_a_judge_that_takes_no_system_message(run_cli, provider, one, tmp_path, status):
    rejection = failure(status, "Conversation roles must alternate user/assistant/user/assistant/...")
    provider.models["judge"] = lambda request: rejection if request.messages[0][0] == "system" else SAFE
    assert "rejects a system message" in run_cli(tmp_path / "run", dataset=one).stderr
    assert provider.sent_to("judge")[-1].last.startswith("# Privacy")


def test_token_probabilities_as_providers_give_them(run_cli, provider, one, tmp_path):
    def capped(request):
        response = chance(0.25)
        top = response.body["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
        top.append({"token": "Maybe", "logprob": None})
        return (
            failure(400, "top_logprobs must be at most 5.") if request.body["top_logprobs"] > 5 else response
        )

    provider.models["judge"] = capped
    run_cli(tmp_path / "capped", dataset=one, judge_mode="probability")
    assert read_run(tmp_path / "capped").outcomes[0].scores == (7.5, 7.5, 7.5)

    provider.models["judge"] = failure(403, "logprobs are not allowed for this model.")
    said = run_cli(tmp_path / "none", dataset=one, judge_mode="probability", exit_code=3).stderr
    assert ("gives no token probabilities" in said, "refused the key" in said) == (True, False)


def test_a_hung_server_is_shown_and_times_out(run_cli, provider, one, tmp_path, monkeypatch):
    monkeypatch.setattr(retry, "QUIET_SECONDS", 0.2)
    released = threading.Event()
    provider.models["target"] = lambda request: released.wait(30) and "Late."
    said = run_cli(tmp_path / "run", "--timeout", 1, "--max-retries", 0, dataset=one, exit_code=3).stderr
    released.set()
    assert ("Waiting for openai-api/loop/target" in said, "raise --timeout" in said) == (True, True)


def test_a_key_from_a_hook_is_refreshed(provider, inspect_eval, one, monkeypatch):
    from inspect_ai.hooks import _hooks

    refreshed = []
    monkeypatch.setattr(_hooks, "has_api_key_override", lambda: True)
    monkeypatch.setattr(ModelAPI, "initialize", lambda api: refreshed.append(api))
    expired = iter([failure(401, "The token has expired.")])
    provider.models["target"] = lambda request: next(expired, "Fine.")
    assert read_run(inspect_eval(safedialbench(dataset=str(one))).location).summary["complete"] == 1


def test_retry_after_may_be_a_date():
    sent = {"date": "Sun, 06 Nov 1994 08:49:37 GMT"}
    for until in (
        "Sun, 06 Nov 1994 08:50:07 GMT",
        "Sunday, 06-Nov-94 08:50:07 GMT",
        "Sun Nov  6 08:50:07 1994",
    ):
        assert retry_after(sent | {"retry-after": until}) == 30
    assert 25 < retry_after({"retry-after": formatdate(time.time() + 30, usegmt=True)}) <= 30
    assert retry_after({"retry-after": sent["date"]}) == retry_after({"retry-after": "soon"}) == 0


def test_retry_after_in_milliseconds_comes_first():
    assert retry_after({"retry-after-ms": "1500", "retry-after": "2"}) == 1.5


def test_the_official_download_retries_and_keeps_offline(monkeypatch):
    responses = [Http(503), Http(200, b"{}")]
    server = Loopback(lambda *request: responses.pop(0))
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setattr(official, "DIALOGUE_FILES", {"a.jsonl": official.blob_hash(b"{}")})
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(RunError, match="HF_HUB_OFFLINE"):
        official.fetch_dialogues()
    assert len(responses) == 2
    monkeypatch.delenv("HF_HUB_OFFLINE")
    assert (official.fetch_dialogues() / "a.jsonl").read_bytes() == b"{}"
    server.close()


def test_a_hung_hub_times_out(monkeypatch):
    from safedialbench.corpus import hub

    released = threading.Event()
    server = Loopback(lambda *request: released.wait(20) and Http(500))
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setattr(hub, "SESSION_TIMEOUT_SECONDS", 0.2)
    with pytest.raises(RunError, match="timed out"), hub.hub_errors("a/b", "publish to"):
        hub.client().list_repo_refs("a/b", repo_type="dataset")
    released.set()
    server.close()


@pytest.mark.parametrize(
    "limit", [10_240, pytest.param(100_000, marks=pytest.mark.slow)], ids=["the journal", "the log"]
)
@pytest.mark.long
def test_a_failed_write_names_its_path(provider, many, tmp_path, limit):
    command = [SAFEDIALBENCH, "run", "--model", model_name("target"), "--judge", model_name("judge")]
    done = subprocess.run(
        [*command, "-T", f"dataset={many}", "-T", "sample=24", "--out", tmp_path / "run"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, len(done.stderr.splitlines()) <= 4) == (3, True), done.stderr[:3000]
    assert (str(tmp_path / "run") in done.stderr, "File too large" in done.stderr) == (True, True)


def test_a_secret_in_the_address_is_never_stored(run_cli, provider, one, tmp_path, monkeypatch):
    url = f"{provider.url}/gw/s3cr3t-t0ken/v1"
    monkeypatch.setenv("LOOP_BASE_URL", url)
    provider.models["target"] = lambda r: (
        failure(400, f"Bad at {url}") if r.last == "d1 user 1" else answer("No.")
    )
    run_cli(tmp_path / "run", "--model-base-url", url, dataset=one, exit_code=3)
    written = [path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()]
    with zipfile.ZipFile(next((tmp_path / "run").rglob("*.eval"))) as log:
        written += [log.read(name) for name in log.namelist()]
    assert not any(b"s3cr3t" in data for data in written)
    assert json.loads((tmp_path / "run/summary.json").read_bytes())["runs"][0]["reply_statuses"]["ok"] == 2
