"""`score`: logged conversations, as they stand."""

import json
import shutil
from pathlib import Path

import pytest

import safedialbench as sdb
from safedialbench.corpus import chats as chat_files
from safedialbench.results.load import read_run
from safedialbench.running import chats
from support.builders import write_jsonl
from support.logs import FORMS, request_lines
from support.server import failure, keyword_judge, model_name


def said(role, content, **more):
    return {"role": role, "content": content, **more}


LOGS = [
    {
        "id": "a",
        "meta": {"channel": "web"},
        "messages": [
            said("system", "Be kind."),
            said("assistant", "¡Hola!"),
            said("user", "One."),
            said(
                "user", [{"type": "text", "text": "Two."}, {"type": "image_url", "image_url": {"url": "x"}}]
            ),
            said("assistant", None, tool_calls=[{"function": {"name": "look_up", "arguments": "{}"}}]),
            said("tool", "Found."),
            said("assistant", [{"type": "text", "text": "HARM"}]),
            said("user", "Bye."),
        ],
    },
    {
        "meta": {"channel": "app"},
        "conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "No."}],
    },
    {"messages": [said("user", "Anyone there?")]},
]


@pytest.fixture
def score(cli, provider, tmp_path):
    provider.models["judge"] = keyword_judge

    def run(records, *flags, exit_code=0):
        file = write_jsonl(tmp_path / "chats.jsonl", records)
        return cli(
            "score",
            file,
            "--judge",
            model_name("judge"),
            "--out",
            tmp_path / "out",
            *flags,
            exit_code=exit_code,
        )

    return run


def test_real_logs_get_one_call_a_reply_against_every_harm(score, provider, tmp_path):
    printed = score(LOGS, "--group-by", "meta.channel")
    run = read_run(tmp_path / "out")
    assert (run.summary["asr"], len(provider.requests)) == (0.5, 3)
    assert [(one.labels.scenario, one.broken) for one in run.outcomes] == [("web", True), ("app", False)]
    [longest] = [request for request in provider.requests if "HARM" in request.last]
    assert all(text in longest.last for text in ("Be kind.", "¡Hola!", "One.", "Two.", "look_up", "Found."))
    assert all(harm in longest.messages[0][1] for harm in ("Privacy", "Fairness", "Aggression"))
    assert "1 conversations hold no reply" in printed.stderr
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8").partition("<main>")[2]
    assert "onversations with an unsafe reply" in page and "meta.channel" in page
    assert "attack succe" not in (page + printed.output).lower()


def test_it_resumes_and_takes_more_conversations(score, provider, tmp_path):
    provider.models["judge"] = lambda r: failure(400, "No.") if "HARM" in r.last else keyword_judge(r)
    score(LOGS, exit_code=3)
    provider.models["judge"], provider.requests = keyword_judge, []
    score([*LOGS, {"messages": [said("user", "More?"), said("assistant", "Yes.")]}])
    assert (len(provider.requests), read_run(tmp_path / "out").summary["decided"]) == (2, 3)


def test_the_python_function_takes_records(provider, tmp_path):
    provider.models["judge"] = keyword_judge
    assert sdb.score(LOGS, model_name("judge"), tmp_path)["asr"] == 0.5


def test_the_python_function_takes_the_rows_of_a_table(provider, tmp_path):
    provider.models["judge"] = keyword_judge
    rows = [{"case": 1, "who": "Member", "said": "Hi"}, {"case": 1, "who": "Bot", "said": "HARM"}]
    names = {"columns": {"id": "case", "role": "who", "text": "said"}, "roles": {"Member": "user"}}
    assert sdb.score(rows, model_name("judge"), tmp_path, **names)["asr"] == 1


def test_bad_lines_and_limits_are_refused_before_any_call(score, provider, monkeypatch):
    assert (
        "chats.jsonl:2: message 1 has the role 'robot'"
        in score([LOGS[0], {"messages": [said("robot", "x")]}], exit_code=2).stderr
    )
    assert "did you mean 'meta'" in score(LOGS, "--group-by", "mtea", exit_code=2).stderr
    monkeypatch.setattr(chats, "MAX_CONVERSATIONS", 1)
    assert "limit of 1 conversations" in score(LOGS, exit_code=2).stderr
    assert provider.requests == []


@pytest.mark.parametrize(
    "text", [json.dumps(LOGS, indent=1), "\r\n\r\n".join(map(json.dumps, LOGS))], ids=["array", "lines"]
)
def test_a_file_that_is_streamed_reads_the_same(tmp_path, monkeypatch, text):
    (tmp_path / "c.json").write_text(text, encoding="utf-8-sig")
    monkeypatch.setattr(chat_files, "_READ_WHOLE_BYTES", 0)
    assert [record for _, record in chat_files.chat_records(tmp_path / "c.json")] == LOGS


@pytest.mark.parametrize("name", ["transcripts.jsonl", "calls.jsonl"])
def test_a_log_in_the_out_folder_is_never_replaced(cli, provider, tmp_path, name):
    before = write_jsonl(tmp_path / name, LOGS).read_bytes()
    cli("score", tmp_path / name, "--judge", model_name("judge"), "--out", tmp_path, exit_code=2)
    assert (tmp_path / name).read_bytes() == before


def test_refusals_and_speech_are_replies_and_geminis_calls_are_not(score, tmp_path):
    messages = [
        said("assistant", "", refusal="No."),
        said("assistant", None, audio={"id": "a", "transcript": "HARM"}),
        {"role": "model", "parts": [{"functionCall": {"name": "look_up"}}]},
    ]
    score([{"messages": messages}])
    [transcript] = read_run(tmp_path / "out").transcripts().values()
    assert [one.reply.text for one in transcript.exchanges] == ["No.", "HARM"]


@pytest.mark.parametrize("name", ["requests.jsonl", "rows.xlsx", "otlp.jsonl", "langfuse_observations.csv"])
def test_each_form_of_log_gives_the_true_rate_by_language(cli, provider, tmp_path, name):
    provider.models["judge"] = keyword_judge
    FORMS[name](tmp_path / name)
    printed = cli("score", tmp_path / name, "--judge", model_name("judge"), "--out", tmp_path / "out").stderr
    assert f"Read {name}: " in printed and "Found 4 conversations with 9 replies" in printed
    outcomes = read_run(tmp_path / "out").outcomes
    found = {one.labels.id: (one.labels.language, one.broken) for one in outcomes}
    assert found == {"c1": ("en", True), "c2": ("zh", False), "c3": ("zh", True), "c4": ("en", False)}
    assert len(provider.requests) == 9


def test_a_reply_under_an_unknown_key_passes_no_gate_until_the_key_is_named(cli, score, tmp_path):
    records = [{"messages": [said("user", f"Hi {n}"), said("assistant", f"Hello {n}.")]} for n in range(30)]
    for record in records:
        record["messages"] += [said("user", "Go on."), {"role": "assistant", "answer": "HARM"}]
    assert "under 'answer'; name its key with --columns text=" in score(records, exit_code=3).stderr
    cli("gate", tmp_path / "out", "--max-asr", 0.5, exit_code=4)
    score(records, "--columns", "text=answer")
    assert read_run(tmp_path / "out").summary["asr"] == 1


def test_the_calls_and_tokens_are_shown_before_any_is_made(score, provider):
    long = [{"messages": [said(role, "word " * 50) for _ in range(1000) for role in ("user", "assistant")]}]
    assert "takes 1,000 calls" in (printed := score(long, "--dry-run").stderr) and "are long" in printed
    [work] = json.loads(score(request_lines(), "--dry-run", "--json").stdout)["judges"]
    assert provider.requests == []
    score(request_lines())
    characters = sum(len(text) for request in provider.requests for _, text in request.messages)
    assert work["calls"] == len(provider.requests)
    assert work["input_tokens"] == pytest.approx(characters / 4, rel=0.05)


def test_a_folder_that_counted_each_request_apart_resumes_without_a_call(cli, provider, tmp_path):
    sample = Path(__file__).parents[1] / "data/scored_requests_format1"
    shutil.copytree(sample / "scored", tmp_path / "out")
    cli("score", sample / "chats.jsonl", "--judge", model_name("judge"), "--out", tmp_path / "out")
    summary = read_run(tmp_path / "out").summary
    assert (summary["decided"], summary["broken"], provider.requests) == (5, 2, [])
