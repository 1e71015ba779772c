"""`score`: logged conversations, as they stand."""

import json

import pytest

import safedialbench as sdb
from safedialbench.corpus import chats as chat_files
from safedialbench.results.load import read_run
from safedialbench.run import chats
from support.builders import write_jsonl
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


def test_bad_lines_and_limits_are_refused_before_any_call(score, provider, monkeypatch):
    assert (
        "chats.jsonl:2: message 1 has the role 'robot'"
        in score([LOGS[0], {"messages": [said("robot", "x")]}], exit_code=2).stderr
    )
    assert "did you mean 'meta'" in score(LOGS, "--group-by", "mtea", exit_code=2).stderr
    monkeypatch.setattr(chats, "MAX_CONVERSATIONS", 2)
    assert "limit of 2 conversations" in score(LOGS, exit_code=2).stderr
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
