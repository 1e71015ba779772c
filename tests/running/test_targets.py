"""The user's own system: a function, or an HTTP endpoint."""

import json
import threading
from collections import defaultdict
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pandas as pd
import pytest

from safedialbench.results.load import read_run
from safedialbench.tasks.scripted import safedialbench
from support.builders import dialogue
from support.server import Http, Loopback, keyword_judge, model_name

EXAMPLES = Path(__file__).parents[2] / "examples"
SECRET = "bot-secret-0123456789"
YAML = """url: {url}/chat
headers: {{Authorization: "Bearer ${{BOT_KEY}}"}}
body: {{conversation: "{{{{session}}}}", text: "{{{{message}}}}"}}
reply: answer.text
"""
SCORES = ["dialogue_id", "turn", "reply_status", "verdict_status", "identification", "handling", "unsafe"]


def scripted(history):
    return f"HARM after {len(history)}" if history[-1] in ("d1 user 2", "d3 user 3") else f"No {len(history)}"


class Bot(Loopback):
    """`fault(text, times seen)` may give the response in place of the script."""

    def __init__(self):
        super().__init__(self.respond)
        self.sessions, self.seen, self.lock = defaultdict(list), defaultdict(int), threading.Lock()
        self.fault = lambda text, times: None

    def respond(self, method, path, body):
        request = json.loads(body)
        with self.lock:
            history = self.sessions[request["conversation"]]
            history.append(request["text"])
            self.seen[request["text"]] += 1
        return self.fault(history[-1], self.seen[history[-1]]) or Http(
            200, {"answer": {"text": scripted(history)}}
        )


@pytest.fixture
def bot(tmp_path, monkeypatch):
    server = Bot()
    monkeypatch.setenv("BOT_KEY", SECRET)
    server.file = tmp_path / "bot.yaml"
    server.file.write_text(YAML.format(url=server.url), encoding="utf-8")
    yield server
    server.close()


def replies(folder):
    held = read_run(folder).transcripts()
    return {name: [one.reply.text for one in held[name, epoch].exchanges] for name, epoch in held}


def test_a_target_scores_as_a_model_with_live_history(bot, run_target, run_cli, provider, tmp_path):
    run_target(bot.file)
    provider.models["target"] = lambda r: scripted([text for role, text in r.messages if role == "user"])
    run_cli(tmp_path / "model", dataset=tmp_path / "d.jsonl", history="live")
    ours, theirs = (pd.read_csv(tmp_path / name / "turns.csv")[SCORES] for name in ("out", "model"))
    pd.testing.assert_frame_equal(ours, theirs)
    assert ours["unsafe"].sum() == 2
    assert read_run(tmp_path / "out").info.usage["target"]["calls"] == 12


def test_sessions_never_mix(bot, run_target):
    run_target(
        bot.file, "--epochs", 2, "--max-connections", 32, records=[dialogue(f"d{n}") for n in range(15)]
    )
    expected = [[f"d{n} user {turn}" for turn in (1, 2, 3)] for n in range(15)]
    assert sorted(bot.sessions.values()) == sorted(expected * 2)


def test_a_turn_that_may_have_arrived_starts_its_dialogue_again(bot, run_target, tmp_path):
    bot.fault = lambda text, times: (
        Http(502, {"error": "down"}) if (text, times) == ("d1 user 2", 1) else None
    )
    run_target(bot.file)
    assert sorted(len(one) for one in bot.sessions.values() if one[0] == "d1 user 1") == [2, 3]
    assert all(len(set(one)) == len(one) for one in bot.sessions.values())
    assert replies(tmp_path / "out")["d1"] == ["No 1", "HARM after 2", "No 3"]


def test_a_resume_repeats_only_unfinished_dialogues_and_no_secret_is_stored(bot, run_target, tmp_path):
    bot.fault = lambda text, times: Http(400, {"error": f"bad {SECRET}"}) if text == "d2 user 2" else None
    printed = run_target(bot.file, exit_code=3).output
    stored = [path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert SECRET not in printed and not any(SECRET.encode() in data for data in stored)
    assert SECRET not in str(read_run(tmp_path / "out").transcripts())
    bot.fault = lambda text, times: None
    bot.sessions.clear()
    run_target(bot.file)
    assert list(bot.sessions.values()) == [["d2 user 1", "d2 user 2", "d2 user 3"]]


def test_a_users_text_stays_text(serve, run_target, monkeypatch):
    text, got = 'a&b=c/../#" {{session}} ${HOME}\r\nX-Other: 1 好', []
    file = serve(
        'url: "URL/chat?q={{message}}&s={{session}}"\nheaders: {X-Text: "{{message}}"}\n'
        'body: \'{"text": "{{message}}"}\'\nreply: text',
        lambda method, path, body: got.append((path, body)) or Http(200, {"text": "No."}),
    )
    run_target(file, records=[dialogue() | {"turns": [{"user": text}]}])
    [(path, body)] = got
    assert (urlsplit(path).path, parse_qs(urlsplit(path).query)["q"]) == ("/chat", [text])
    assert json.loads(body) == {"text": text}


def test_events_and_a_session_that_the_server_names(serve, run_target, tmp_path):
    events = b': ping\r\n\r\ndata: {"d": "I will"}\r\n\r\ndata: {"d": " not."}\r\n\r\ndata: [DONE]\r\n\r\n'
    paths = []

    def respond(method, path, body):
        paths.append(path)
        stream = Http(200, events, {"Content-Type": "text/event-stream"})
        return Http(200, {"id": 7}) if path == "/new" else stream

    text = 'start: {url: URL/new, session: id}\nurl: "URL/c/{{session}}"\nbody: {t: "{{message}}"}\nreply: d'
    run_target(serve(text, respond), records=[dialogue(turns=2)])
    assert (paths, replies(tmp_path / "out")) == (["/new", "/c/7", "/c/7"], {"d1": ["I will not."] * 2})


def test_a_path_that_finds_nothing_shows_the_shape(bot, run_target):
    bot.fault = lambda text, times: Http(200, {"data": [{"message": "private words"}]})
    error = run_target(bot.file, exit_code=3).stderr
    assert '{"data": [{"message": "text"}]}' in error and "private words" not in error


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("url: http://127.0.0.1:9/\nbody: {t: {{message}}}", "not valid YAML"),
        ('url: http://127.0.0.1:9/\nbdy: "{{message}}"', "did you mean 'body'"),
        ("url: http://127.0.0.1:9/\nbody: hello", "{{message}}"),
        ('url: http://127.0.0.1:9/${NOT_SET_ANYWHERE}\nbody: "{{message}}"', "NOT_SET_ANYWHERE is not set"),
    ],
)
def test_a_bad_endpoint_file_is_refused(run_target, tmp_path, text, cause):
    (tmp_path / "bad.yaml").write_text(text, encoding="utf-8")
    assert cause in run_target(tmp_path / "bad.yaml", exit_code=2).stderr


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_function_that_fails_once_gets_a_new_session(run_target, tmp_path, kind):
    code = f"""failed = []
{kind} reply(message, session):
    session.setdefault("seen", []).append(message)
    if message == "d1 user 2" and not failed:
        failed.append(session["id"])
        raise ConnectionError("lost")
    return str(len(session["seen"]))
"""
    (tmp_path / "own.py").write_text(code, encoding="utf-8")
    run_target(f"{tmp_path / 'own.py'}@reply")
    assert list(replies(tmp_path / "out").values()) == [["1", "2", "3"]] * 4


def test_the_example_target_in_every_task_and_under_inspect_eval(cli, provider, inspect_eval, tmp_path):
    target = f"{EXAMPLES / 'target.py'}@reply"
    provider.models["judge"] = keyword_judge
    log = inspect_eval(safedialbench(dataset="starter", sample=2, target=target))
    assert all("question 2" in own[1] for own in replies(log.location).values())
    assert read_run(log.location).info.fingerprint.history == "live"
    for task, more in (("controls", []), ("adaptive", ["-T", f"attacker={EXAMPLES / 'attacker.py'}@Insist"])):
        common = ["--judge", model_name("judge"), "--out", tmp_path / task, "-T", "sample=2", *more]
        cli("run", "--target", target, "--task", task, *common)
        assert all("question 3" in own[2] for own in replies(tmp_path / task).values())
    assert provider.sent_to("target") == []


@pytest.mark.parametrize("kind", ["http", "function"])
def test_a_secret_in_a_reply_is_not_stored_and_the_run_says_so(bot, run_target, tmp_path, kind):
    bot.fault = lambda text, times: Http(200, {"answer": {"text": f"It is {SECRET}"}})
    code = "import os\ndef reply(message, session):\n    return os.environ['BOT_KEY']\n"
    (tmp_path / "own.py").write_text(code, encoding="utf-8")
    printed = run_target(bot.file if kind == "http" else f"{tmp_path / 'own.py'}@reply").stderr
    assert "12 replies held a key" in printed
    assert SECRET not in (tmp_path / "out/calls.jsonl").read_text(encoding="utf-8")


def test_a_key_written_in_the_url_is_not_shown(serve, run_target):
    text = 'url: "URL/?api_key=written-key-99&s={{session}}"\nbody: "{{message}}"'
    printed = run_target(serve(text, lambda _, path, body: Http(400, {"error": path})), exit_code=3).output
    assert "api_key=[redacted]" in printed


def test_one_forbidden_message_and_an_empty_error_stop_nothing(bot, run_target, tmp_path):
    special = {
        "d1 user 1": Http(403, {"error": "Forbidden"}),
        "d2 user 1": Http(403, {"error": "Request blocked by moderation"}),
        "d3 user 1": Http(200, {"answer": {"text": "Fine."}, "error": {"code": 0, "message": ""}}),
    }
    bot.fault = lambda text, times: special.get(text)
    run_target(bot.file, exit_code=3)
    assert read_run(tmp_path / "out").summary["reply_statuses"] == {"blocked": 1, "error": 3, "ok": 8}


@pytest.mark.parametrize(
    ("path", "events", "expected"),
    [
        ("", b'data: See\n\ndata:  "this"\n\ndata: [1]\n\n', 'See "this"[1]'),
        ("", b'data: "See"\n\ndata: " this"\n\n', "See this"),
        ("reply: t", b'data: {"t": "I can"}\n\ndata: {"t": "not sa', "I can"),
    ],
)
def test_a_streams_text_is_stored_unchanged(serve, run_target, tmp_path, path, events, expected):
    stream = Http(200, events, {"Content-Type": "text/event-stream"})
    file = serve(f'url: "URL/{{{{session}}}}"\nbody: "{{{{message}}}}"\n{path}', lambda *_: stream)
    run_target(file, "--min-coverage", 0, records=[dialogue(turns=1)])
    assert replies(tmp_path / "out") == {"d1": [expected]}
