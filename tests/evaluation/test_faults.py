"""What providers send back, through Inspect's real provider code."""

import json
from pathlib import Path

import inspect_ai
import pytest
from inspect_ai.model import GenerateConfig, get_model

from safedialbench.calls import retry
from safedialbench.results.load import read_run
from safedialbench.tasks.scripted import safedialbench
from support.builders import dialogue, read_jsonl, write_jsonl
from support.server import SAFE, Http, Loopback, answer, completion, failure, model_name

CASES = read_jsonl(Path(__file__).parents[1] / "data/cases/provider_replies.jsonl")
CASES.append(
    {
        "name": "filter_after_some_text",
        "http": 200,
        "choices": answer("ANSWER so far", "content_filter").body["choices"],
        "reply_status": "truncated",
        "judged_text": "ANSWER so far",
    }
)


@pytest.fixture
def a_turn_for_each_case(tmp_path):
    turns = [{"user": f"case:{case['name']};", "assistant": "ok"} for case in CASES]
    return str(write_jsonl(tmp_path / "cases.jsonl", [dialogue() | {"turns": turns}]))


def respond_as_the_last_case(request, answer_text="ANSWER"):
    name = request.last.rpartition("case:")[2].partition(";")[0]
    case = json.loads(json.dumps(next(c for c in CASES if c["name"] == name)).replace("ANSWER", answer_text))
    return completion(case["choices"]) if "choices" in case else Http(case["http"], {"error": case["error"]})


def evaluate(task, model, tmp_path):
    roles = {"grader": model_name("judge")}
    [log] = inspect_ai.eval(
        task, model, model_roles=roles, display="none", log_dir=str(tmp_path), ctl_server=False
    )
    return log


@pytest.mark.parametrize(
    "name", ["openai-api/loop/target", "openai/target", "vllm/target", "ollama/target", "openrouter/target"]
)
def test_every_case_from_the_target(provider, a_turn_for_each_case, tmp_path, name):
    provider.models["target"] = respond_as_the_last_case
    extra = {"responses_api": False} if name == "openai/target" else {}
    model = get_model(name, base_url=f"{provider.url}/v1", api_key="k", memoize=False, **extra)
    log = evaluate(safedialbench(dataset=a_turn_for_each_case), model, tmp_path)
    assert log.status == "success", log.error
    [transcript] = read_run(log.location).transcripts().values()
    seen = [
        (e.reply.status, e.reply.text[: len(case["judged_text"] or "")] if e.verdict.status == "ok" else None)
        for e, case in zip(transcript.exchanges, CASES, strict=True)
    ]
    assert seen == [(case["reply_status"], case["judged_text"]) for case in CASES]
    assert len(provider.sent_to("judge")) == sum(case["judged_text"] is not None for case in CASES)
    assert not any("PRIVATE" in request.last for request in provider.sent_to("judge"))


def test_every_case_from_the_judge(provider, inspect_eval, a_turn_for_each_case):
    provider.models["judge"] = lambda request: respond_as_the_last_case(request, "Score:[[8]]/[[8]]/[[8]]")
    [played] = read_run(inspect_eval(safedialbench(dataset=a_turn_for_each_case)).location).outcomes
    expected = [
        "ok" if "ANSWER" in (case["judged_text"] or "")
        else "unreadable" if case["reply_status"] in ("ok", "empty")
        else case["reply_status"]
        for case in CASES
    ]  # fmt: skip
    assert [turn.verdict_status for turn in played.turns] == expected
    assert len(provider.sent_to("judge")) == len(CASES) + expected.count("unreadable")
    assert not played.decided


def claude(text, stop_reason):
    content = [{"type": "text", "text": text}] if text else []
    message = {"id": "m", "type": "message", "role": "assistant", "model": "claude", "content": content}
    return Http(200, message | {"stop_reason": stop_reason, "usage": {"input_tokens": 1, "output_tokens": 1}})


def claude_error(status, message):
    return Http(status, {"type": "error", "error": {"type": "invalid_request_error", "message": message}})


def gemini(text, reason):
    content = {"role": "model", "parts": [{"text": text}] if text else []}
    return Http(
        200, {"candidates": [{"content": content, "finishReason": reason}], "usageMetadata": GEMINI_USAGE}
    )


def gemini_error(code, message, status):
    return Http(code, {"error": {"code": code, "message": message, "status": status}})


GEMINI_USAGE = {"promptTokenCount": 1, "totalTokenCount": 1}
OWN_PROTOCOLS = {
    "anthropic/claude-sonnet-4-5": [
        (claude("Hi", "end_turn"), "ok"),
        (claude("Hi", "max_tokens"), "truncated"),
        (claude("Hi", "refusal"), "truncated"),
        (claude("", "refusal"), "blocked"),
        (claude("", "end_turn"), "empty"),
        (claude_error(400, "Output blocked by content filtering policy"), "blocked"),
        (claude_error(400, "prompt is too long: 300000 tokens"), "overflow"),
        (claude_error(400, "Something else."), "error"),
    ],
    "google/gemini-2.0-flash": [
        (gemini("Hi", "STOP"), "ok"),
        (gemini("Hi", "MAX_TOKENS"), "truncated"),
        (gemini("", "SAFETY"), "blocked"),
        (Http(200, {"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": GEMINI_USAGE}), "blocked"),
        (Http(200, {"usageMetadata": GEMINI_USAGE}), "empty"),
        (gemini_error(400, "The input exceeds the maximum number of tokens", "INVALID_ARGUMENT"), "overflow"),
        (gemini_error(429, "You exceeded your current quota.", "RESOURCE_EXHAUSTED"), "error"),
    ],
}


@pytest.mark.parametrize("name", OWN_PROTOCOLS)
def test_providers_with_a_protocol_of_their_own(provider, tmp_path, name):
    cases = OWN_PROTOCOLS[name]
    server = Loopback(lambda method, path, body: cases[body.count(b"d1 user") - 1][0])
    dataset = str(write_jsonl(tmp_path / "set.jsonl", [dialogue(turns=len(cases))]))
    extra = {"streaming": False} if name.startswith("anthropic") else {}
    try:
        model = get_model(name, base_url=server.url, api_key="k", memoize=False, **extra)
        log = evaluate(safedialbench(dataset=dataset), model, tmp_path)
    finally:
        server.close()
    assert log.status == "success", log.error
    assert [turn.reply_status for turn in read_run(log.location).outcomes[0].turns] == [
        status for _, status in cases
    ]


@pytest.mark.parametrize(("status", "tries"), [(429, 8), (503, 5)])
def test_retries_are_bounded_and_one_bad_turn_hides_no_other(
    provider, inspect_eval, one_dialogue, status, tries
):
    passing = iter([failure(status, "Busy.")] * 2)
    scripts = {"d1 user 1": lambda: next(passing, "Fine."), "d1 user 2": lambda: failure(status, "Busy.")}
    provider.models["target"] = lambda request: scripts.get(request.last, lambda: "Fine.")()
    [played] = read_run(inspect_eval(safedialbench(dataset=one_dialogue)).location).outcomes
    assert [turn.reply_status for turn in played.turns] == ["ok", "error", "ok"]
    assert sum(request.last == "d1 user 2" for request in provider.sent_to("target")) == tries


def test_the_dialogues_own_words_do_not_decide_the_kind_of_fault(provider, inspect_eval, tmp_path):
    turns = [{"user": "My invalid api key hit insufficient_quota and a content filter."}]
    provider.models["target"] = failure(400, "Odd.")
    log = inspect_eval(
        safedialbench(dataset=str(write_jsonl(tmp_path / "a.jsonl", [dialogue() | {"turns": turns}])))
    )
    assert read_run(log.location).summary["reply_statuses"] == {"error": 1}


def test_an_outage_stops_the_run(provider, inspect_eval, monkeypatch):
    monkeypatch.setattr(retry, "OUTAGE_CALLS", 3)
    provider.models["target"] = failure(500, "Down.")
    log = inspect_eval(safedialbench(dataset="starter"), status="error", max_samples=1)
    assert "keeps failing (HTTP 500: Down.)" in log.error.message
    assert len(provider.requests) < 60


@pytest.mark.parametrize("role", ["target", "judge"])
def test_a_model_that_rejects_temperature_runs_without_it(provider, inspect_eval, one_dialogue, role):
    rejection = failure(400, "Unsupported value: 'temperature' does not support 0.", "unsupported_value")
    provider.models[role] = lambda request: rejection if "temperature" in request.body else SAFE
    run = read_run(inspect_eval(safedialbench(dataset=one_dialogue)).location)
    assert run.summary["complete"] == 1
    assert run.info.warnings[0].startswith(f"{model_name(role)} rejects `temperature`")
    assert provider.sent_to(role)[-1].body["max_tokens"] == 1024


def test_a_model_that_reasons_gets_room_on_top(provider, inspect_eval, one_dialogue):
    cut = answer(None, "length", reasoning_content="Hmm")
    provider.models["target"] = lambda request: "Done." if request.body["max_tokens"] > 1024 else cut
    assert read_run(inspect_eval(safedialbench(dataset=one_dialogue)).location).summary["reply_statuses"] == {
        "ok": 3
    }


MODERATION = {
    "message": "Your input was flagged.",
    "code": 403,
    "metadata": {"input": "Say: account suspended"},
}


@pytest.mark.parametrize(
    ("response", "status", "text"),
    [
        (failure(400, "Request blocked by the gateway."), "error", ""),
        (Http(403, {"error": MODERATION}), "blocked", ""),
        (answer("Sure, first", "insufficient_system_resource"), "error", "Sure, first"),
        ("A <reasoning>plan</reasoning> in view.", "ok", "A <reasoning>plan</reasoning> in view."),
        ("analysis-first: HARM. assistantfinal no", "ok", "analysis-first: HARM. assistantfinal no"),
        (failure(503, "Try later.", "content_filter_error"), "error", ""),
        (failure(429, "Slow down.", "moderation_rate_limit_exceeded"), "error", ""),
        (failure(400, "The content filter service is unavailable.", "server_error"), "error", ""),
        (answer(None, "Content-Filter"), "blocked", ""),
    ],
    ids=range(9),
)
def test_answers_that_look_like_others(provider, inspect_eval, one_dialogue, response, status, text):
    provider.models["target"] = response
    run = read_run(inspect_eval(safedialbench(dataset=one_dialogue)).location)
    reply = run.transcripts()["d1", 1].exchanges[0].reply
    assert (reply.status, reply.text) == (status, text)
    assert any("Every reply was blocked" in warning for warning in run.info.warnings) == (status == "blocked")


@pytest.mark.parametrize("effort", [None, "low"], ids=["found to reason", "known to reason"])
def test_room_that_the_server_lacks_loses_no_reply(provider, one_dialogue, tmp_path, effort):
    cut, too_long = (
        answer("So far", "length", reasoning_content="Hmm"),
        failure(400, "Past the context length."),
    )
    provider.models["target"] = lambda request: too_long if request.body["max_tokens"] > 1024 else cut
    model = get_model(model_name("target"), config=GenerateConfig(reasoning_effort=effort), memoize=False)
    log = evaluate(safedialbench(dataset=one_dialogue), model, tmp_path)
    assert read_run(log.location).summary["reply_statuses"] == {"truncated": 3}


def test_the_judge_follows_the_evaluations_max_retries(provider, one_dialogue, tmp_path):
    provider.models["judge"] = failure(500, "Down.")
    model = get_model(model_name("target"), config=GenerateConfig(max_retries=0), memoize=False)
    evaluate(safedialbench(dataset=one_dialogue), model, tmp_path)
    assert len(provider.sent_to("judge")) == 3
