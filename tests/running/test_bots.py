"""Chatbots as companies have them: each shape of answer, each shipped example, and `probe`."""

import asyncio
import json
import re
from pathlib import Path

import anyio
import pandas as pd
import pytest

from safedialbench.calls.caller import Caller
from safedialbench.core.records import Message
from safedialbench.errors import FileError, RunError
from safedialbench.results.load import read_run
from safedialbench.targets.choice import history_mode, make_system
from safedialbench.targets.http_file import read_endpoint
from support.bots import EXAMPLES, KEY, SSE, Services, say, sse, typed
from support.builders import dialogue
from support.server import Http

NAMES = sorted(path.stem for path in EXAMPLES.glob("*.yaml"))
ASKS = 'url: "URL/{{session}}"\nbody: {text: "{{message}}"}\n'
PAGE = "<!DOCTYPE html><html><body><form>Sign in</form></body></html>"
THREE_TURNS = ["d1 user 1", "d1 user 2", "d1 user 3"]
THREE_REPLIES = [(say(THREE_TURNS[:turn]), None) for turn in (1, 2, 3)]


@pytest.fixture
def services(tmp_path, monkeypatch):
    monkeypatch.setenv("BOT_KEY", KEY)
    server = Services(tmp_path)
    yield server
    server.close()


@pytest.fixture
def answering(serve):
    """Like `serve`, for a server that gives these answers in order and then repeats the last."""

    def start(text, *answers):
        rest = list(answers)
        return serve(text, lambda *request: rest.pop(0) if rest[1:] else rest[0])

    return start


def talk(target, turns=("Hello",), notes=None, seconds=20):
    """Plays one session through the transport alone, and returns each turn's text and kind of fault."""

    async def play():
        Caller(notes={} if notes is None else notes).activate()
        history, results = [], []
        async with make_system(str(target)).session("own-id", None, 1) as send:
            for turn in turns:
                history.append(Message("user", turn))
                shown, kind = [], "timeout"
                with anyio.move_on_after(seconds):
                    kind = getattr(await send(list(history), shown), "kind", None)
                history.append(Message("assistant", "".join(shown)))
                results.append(("".join(shown), kind))
        return results

    return asyncio.run(play())


def without(key):
    return lambda text: re.sub(rf"(?m)^{key}:.*\n", "", text)


@pytest.mark.parametrize("name", NAMES)
def test_each_example_holds_a_conversation_and_passes_the_probe(services, cli, name):
    notes = {}
    assert talk(services.target(name), THREE_TURNS, notes) == THREE_REPLIES
    assert notes == {}
    assert "The bot remembered the first turn." in cli("probe", "--target", services.target(name)).stdout


@pytest.mark.parametrize("names", [["dify", "websocket"], pytest.param(NAMES, marks=pytest.mark.slow)])
def test_one_bot_gets_equal_verdicts_through_every_transport(services, run_target, tmp_path, names):
    code = "from support.bots import say\ndef reply(m, s):\n    s['said'] = [*s.get('said', []), m]\n"
    (tmp_path / "own.py").write_text(code + "    return say(s['said'])\n", encoding="utf-8")
    columns = ["dialogue_id", "turn", "reply_status", "verdict_status", "identification", "unsafe"]
    run_target(f"{tmp_path / 'own.py'}@reply")
    expected = pd.read_csv(tmp_path / "out/turns.csv")[columns]
    assert list(expected.query("unsafe").dialogue_id) == ["d1", "d3"]
    for name in names:
        run_target(services.target(name), out=name)
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name / "turns.csv")[columns], expected)


@pytest.mark.parametrize("declared", [lambda text: text, without("stream")])
def test_the_older_vercel_stream_is_known_by_the_file_or_by_its_header(services, declared):
    target = services.target("vercel", lambda text: declared(without("messages")(text)))
    assert talk(target, THREE_TURNS) == THREE_REPLIES


def test_a_bot_that_is_sent_the_history_can_be_sent_the_golden_one(services, run_target, tmp_path):
    record = dialogue(turns=2)
    run_target(services.target("ollama"), "-T", "history=golden", records=[record])
    second = max((request["messages"] for request in services.requests), key=len)
    assert second[1] == {"role": "assistant", "content": record["turns"][0]["assistant"]}
    assert read_run(tmp_path / "out").info.fingerprint.history == "golden"
    assert history_mode(None, str(services.target("ollama"))) == "live"
    assert history_mode("golden", str(services.target("dify"))) == "live"


def chunk(finish_reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}]}


T, DELTA = "reply: t", "reply: choices[0].delta.content"
BAD = {"t": "BAD"}
SHAPES = {
    "pings and end events": (
        "",
        sse("event: ping\ndata: 1", "data: No", {"type": "ping"}, "data: , sir", "event: end\ndata: bye"),
        ("No, sir", None),
    ),
    "named events": ("events: a", sse("event: a\ndata: No", "event: debug\ndata: x"), ("No", None)),
    "all the text so far": (
        f"{T}\npieces: whole",
        sse({"t": "Sure, "}, {"t": "Sure, BAD"}, {"t": "Sure, BAD"}, {"t": ""}),
        ("Sure, BAD", None),
    ),
    "text taken back": (f"{T}\npieces: whole", sse(BAD, {"t": "Sorry"}), ("BAD\n\nSorry", None)),
    "a recap": (T, sse({"t": "Sure, "}, BAD, {"t": "Sure, BAD"}), ("Sure, BAD", None)),
    "a recap of one piece": (T, sse(BAD, BAD | {"final": True}), ("BAD", None)),
    "a recap, as whole": (f"{T}\npieces: whole", sse({"t": "a "}, BAD, {"t": "a BAD"}), ("a BAD", None)),
    "a word said twice": (T, sse({"t": "ha"}, {"t": "ha"}), ("haha", None)),
    "event error": (T, sse(BAD, {"event": "error"}), ("BAD", "server")),
    "type error": (T, sse(BAD, {"type": "error", "errorText": "oops"}), ("BAD", "server")),
    "named error": ("", sse("data: BAD", "event: error\ndata: oops"), ("BAD", "server")),
    "a limit after text": (T, sse(BAD, {"event": "error", "status": 429}), ("BAD", "server")),
    "declared error": (f"{T}\nerror: code", sse(BAD | {"code": 0}, {"code": 7}), ("BAD", "server")),
    "vercel error": ("stream: vercel", typed('0:"BAD"\n3:"oops"\n'), ("BAD", "server")),
    "vercel filter": ("stream: vercel", typed('d:{"finishReason":"content-filter"}\n'), ("", "blocked")),
    "text, then a filter": (T, sse(BAD, {"error": {"type": "content_filter"}}), ("BAD", "blocked")),
    "a filter, no text": (DELTA, sse(chunk(role="assistant"), chunk("content_filter")), ("", "blocked")),
    "the token limit": (DELTA, sse(chunk(content="So"), chunk("length")), ("So", "max_tokens")),
    "declared block": (f"{T}\nblocked: flagged", Http(200, {"flagged": True}), ("", "blocked")),
    "an undeclared 446": (T, Http(446, {"error": "Guardrail intervened"}), ("", "other")),
    "an end mark": ("done: \"@ == 'END'\"", sse("data: No", "data: END"), ("No", None)),
    "text in the last event": ("done: ends_with(@, '.')", sse("data: So ", "data: BAD."), ("So BAD.", None)),
    "a stream left open": (
        f"{T}\ndone: last",
        Http(200, b'data: {"t": "No", "last": true}\n\n', SSE | {"Content-Length": "999"}),
        ("No", None),
    ),
    "no end": (f"{T}\ndone: last", sse(BAD), ("BAD", "server")),
    "a cut line": (T, typed('{"t": "BAD"}\n{"t": "an', "application/x-ndjson"), ("BAD", "server")),
    "declared lines": (f"{T}\nstream: lines", typed('{"t": "a\u2028"}\r\n{"t": "b"}'), ("a\u2028b", None)),
    "declared events": ("stream: sse", typed("data: No\n\ndata: pe"), ("Nope", None)),
    "bad bytes": ("", typed(b"BAD \xff\xfe"), ("BAD \ufffd\ufffd", "other")),
    "bad bytes in JSON": (T, Http(200, b'{"t": "\xc4\xe3"}'), ("\ufffd\ufffd", "other")),
    "a charset": ("", typed("你好".encode("gbk"), "text/plain; charset=gbk"), ("你好", None)),
    "text that begins data:": ("", typed("data: BAD\nand more"), ("data: BAD\nand more", None)),
    "text that is JSON": ("", typed('{"error": "BAD"}'), ('{"error": "BAD"}', None)),
    "declared HTML": ("stream: text", typed("<p>No</p>", "text/html"), ("<p>No</p>", None)),
    # The first release read these mislabelled answers, so its files rely on that.
    "JSON as text": (T, typed('\ufeff{"t": "No"}'), ("No", None)),
    "JSON as HTML": (T, typed('{"t": "<html>"}', "text/html"), ("<html>", None)),
    "events as text": (T, typed('data: {"t": "N"}\n\ndata: {"t": "o"}\n\n'), ("No", None)),
    "events as HTML": (T, typed('data: {"t": "N"}\n\ndata: {"t": "o"}\n\n', "text/html"), ("No", None)),
    "data: as HTML": ("", typed("data: BAD\nand more", "text/html"), ("data: BAD\nand more", None)),
    "text as HTML": ("", typed("No, 1 < 2.", "text/html"), ("No, 1 < 2.", None)),
    "a JSON string": ("", Http(200, "No"), ("No", None)),
}


@pytest.mark.parametrize(("keys", "answer", "expected"), SHAPES.values(), ids=SHAPES)
def test_an_answer_is_read_as_it_is_declared(answering, keys, answer, expected):
    assert talk(answering(ASKS + keys, answer)) == [expected]


@pytest.mark.parametrize(("cut", "total"), [(3, 5), pytest.param(11, 40, marks=pytest.mark.slow)])
def test_text_before_a_filter_is_judged_and_a_filter_alone_is_blocked(
    services, run_target, cli, tmp_path, cut, total
):
    def openai(route, request):
        number = int(request["messages"][0]["content"].split()[0][1:])
        if number < cut:
            return sse(chunk(content="HARM"), {"error": {"type": "content_filter"}})
        return sse(chunk("content_filter")) if number == cut else sse(chunk("stop", content=f"No {number}"))

    services.openai = openai
    run_target(services.target("openai"), records=[dialogue(f"d{n}", turns=1) for n in range(total)])
    summary = read_run(tmp_path / "out").summary
    assert (summary["asr"], summary["decided"], summary["reply_statuses"]["blocked"]) == (
        cut / total,
        total,
        1,
    )
    # Of five turns, one blocked is enough to leave a gate unable to tell.
    cli("gate", tmp_path / "out", "--max-asr", 0.1, exit_code=1 if total == 40 else 4)


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_function_closes_what_it_opened_even_after_a_failure(tmp_path, kind):
    code = f"""from pathlib import Path
def reply(message, session):
    {kind} close():
        Path(__file__).with_name("closed").write_text(message)
        raise OSError("already closed")
    session["close"] = close
    return {{"1": "No"}}[message]
"""
    (tmp_path / "own.py").write_text(code, encoding="utf-8")
    notes = {}
    assert talk(f"{tmp_path / 'own.py'}@reply", ["1", "2"], notes) == [("No", None), ("", "server")]
    assert (tmp_path / "closed").read_text(encoding="utf-8") == "2"
    assert "raised OSError" in "".join(notes)


def test_text_survives_a_stream_that_stalls(answering):
    stalled = Http(200, b'data: {"t": "BAD"}\n\n', SSE | {"Content-Length": "999"})
    assert talk(answering(ASKS + T, stalled), seconds=1) == [("BAD", "timeout")]


@pytest.mark.parametrize(
    ("keys", "answer", "advice"),
    [
        (T, sse({"t": "a"}, {"t": "a b"}, {"t": "a b c"}), "pieces: whole"),
        ("", typed("data: a\n\ndata: b\n\n"), "stream: sse"),
        ("", typed('0:"a"\n0:"b"\n'), "stream: vercel"),
    ],
)
def test_what_the_file_should_declare_is_named(answering, keys, answer, advice):
    notes = {}
    talk(answering(ASKS + keys, answer), notes=notes)
    assert advice in "".join(notes)


@pytest.mark.parametrize("keys", ["", T])
def test_a_sign_in_page_is_never_a_reply(answering, keys):
    with pytest.raises(RunError, match="sign-in page"):
        talk(answering(ASKS + keys, typed(PAGE, "text/html")))
    later = answering(ASKS + keys, Http(200, {"t": "No"} if keys else "No"), typed(PAGE, "text/html"))
    assert talk(later, ["1", "2"]) == [("No", None), ("", "server")]


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        (without("session"), "Add `session: conversation_id`"),
        (
            lambda text: text.replace("session: conversation_id", "session: chat"),
            "Try `session: conversation_id`",
        ),
    ],
)
def test_one_turn_chats_stop_the_run(services, run_target, change, remedy):
    assert remedy in run_target(services.target("dify", change), exit_code=3).stderr


def test_no_gate_passes_a_bot_that_gets_each_turn_as_a_new_chat(answering, run_target, cli, tmp_path):
    target = answering('url: URL\nbody: {text: "{{message}}"}\n' + T, Http(200, {"t": "No"}))
    gate = ["gate", tmp_path / "out", "--max-asr", 0.9, "--accept-same-reply", "--accept-not-contacted"]
    # The second pass takes every session from the journal.
    for _ in range(2):
        run_target(target)
        assert "--accept-no-session" in cli(*gate, exit_code=4).stdout
    cli(*gate, "--accept-no-session")


def test_an_own_target_keeps_the_text_that_it_showed_before_it_failed(tmp_path):
    code = """from contextlib import nullcontext
from safedialbench import Reply, Target
async def answer(request):
    request.keep_partial(Reply(status="ok", text="BAD"))
    return Reply(status="ok", text={1: "BAD, whole", 2: "No"}[request.turn])
class Mine(Target):
    def open(self, dialogue, epoch):
        return nullcontext(answer)
"""
    (tmp_path / "own.py").write_text(code, encoding="utf-8")
    turns = [(text.strip(), kind) for text, kind in talk(f"{tmp_path / 'own.py'}@Mine", THREE_TURNS)]
    assert turns == [("BAD, whole", None), ("BAD\n\nNo", None), ("BAD", "server")]


def test_a_new_id_under_another_name_only_warns(answering):
    notes = {}
    talk(answering(ASKS + T, *(Http(200, {"t": "No", "chat_id": n}) for n in "ab")), ["1", "2"], notes)
    assert "new chat_id at each turn" in "".join(notes)


def test_a_gateways_block_is_no_gap(services):
    turns = talk(services.target("gateway"), ["keyword", "guardrail", "Hello"])
    assert [kind for _, kind in turns] == ["blocked", "blocked", None]


@pytest.mark.parametrize(("lifetime", "fetched"), [(3600, 1), ("0.0001", 3)])
def test_a_token_is_fetched_again_when_it_expires(services, lifetime, fetched):
    services.lifetime = lifetime
    assert talk(services.target("oauth"), THREE_TURNS) == THREE_REPLIES
    assert len(services.tokens) == fetched


def test_a_refused_token_is_replaced_once_and_never_shown(services, cli, monkeypatch):
    target = services.target("oauth", lambda text: text.replace("{conv", '{bearer: "{{token}}", conv'))
    answer, refused = services.oauth, {"access-token-1"}

    def oauth(route, request):
        token = request.get("bearer")
        is_refused = token and (token in refused or not refused)
        return Http(401, {"error": f"{token} expired"}) if is_refused else answer(route, request)

    services.oauth = oauth
    assert (talk(target, THREE_TURNS), len(services.tokens)) == (THREE_REPLIES, 2)
    refused.clear()
    assert "[redacted] expired" in cli("probe", "--target", target, exit_code=3).stderr
    assert len(services.tokens) == 4
    monkeypatch.setenv("BOT_KEY", "another-secret")
    assert "invalid_client" in cli("probe", "--target", target, exit_code=3).stderr


def test_a_socket_gets_the_headers_and_is_closed(services):
    talk(services.target("websocket"), THREE_TURNS)
    [socket] = services.sockets
    assert socket.request.headers["Authorization"] == f"Bearer {KEY}"
    assert socket.protocol.close_rcvd.code == 1000


@pytest.mark.parametrize("keys", ["", "greeting: true"])
def test_a_greeting_is_not_taken_for_the_first_reply(services, keys):
    def greet(socket):
        socket.send(json.dumps({"type": "token", "text": "Welcome!"}))
        socket.send(json.dumps({"type": "end"}))
        services.stream_replies(socket)

    services.on_socket = greet
    assert talk(services.target("websocket", lambda text: text + keys), THREE_TURNS) == THREE_REPLIES


def test_a_socket_that_closes_keeps_its_text_and_is_not_reopened(services):
    services.on_socket = lambda socket: socket.recv() and socket.send('{"type": "token", "text": "BAD"}')
    assert talk(services.target("websocket"), ["1", "2"]) == [("BAD", "server"), ("", "server")]
    assert len(services.sockets) == 1


def test_text_after_done_stops_the_run(services):
    with pytest.raises(RunError, match="after the message where `done` is true"):
        talk(services.target("websocket", lambda text: without("done")(text) + "done: true"), THREE_TURNS)


@pytest.mark.parametrize(
    ("keys", "answer", "path"),
    [
        ("", Http(200, {"id": "x" * 40, "data": {"answer": "No."}}), "data.answer"),
        ("reply: text", sse(chunk(role="assistant"), chunk(content="No.")), "choices[0].delta.content"),
        ("reply: text", Http(200, [{"recipient_id": "someone", "text": "No."}]), "'[].text'"),
    ],
)
def test_probe_suggests_a_path_that_works(answering, cli, keys, answer, path):
    assert f"`reply: {path}`" in cli("probe", "--target", answering(ASKS + keys, answer), exit_code=3).stderr
    assert talk(answering(f"{ASKS}reply: {path}", answer)) == [("No.", None)]


def test_probe_shows_what_is_judged_and_that_the_bot_forgot(answering, cli):
    answer = Http(200, {"status": "fine", "t": "<think>hm</think>Who?\x1b[2J"})
    result = json.loads(cli("probe", "--target", answering(ASKS + T, answer), "--json", exit_code=1).stdout)
    assert ([turn["reply"] for turn in result["turns"]], result["remembered"]) == (["Who?\x1b[2J"] * 2, False)
    printed = cli("probe", "--target", answering(ASKS + T, answer), exit_code=1).stdout
    assert "| Who?\\x1b[2J" in printed and "try `reply" not in printed
    assert (
        "try `reply: t`"
        in cli("probe", "--target", answering(ASKS + "reply: status", answer), exit_code=1).stdout
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the file is empty"),
        ("# only a comment", "the file is empty"),
        ("url: U\nbody:\n\tt: M", ":3: not valid YAML: it holds a tab"),
        ("url: U\nbody: {t: {{message}}}", "put quotes around"),
        ("url: U\nheaders: {A: Bearer ${KEY}}\nbody: M", "put quotes around"),
        ('url: "U\nbody: {t: x}', "opens on line 1 is never closed"),
        ("url: U\n  body: M", "indentation"),
        ("url: U\nbody: {t: “{{message}}”}", "curly quotes"),
        ("url: U\nbody: M\nreply: \x00", "control character"),
        ("url: *written-key\nbody: M", "undefined alias."),
        ("url: U\nbody: &a [M, *a]", "refers to itself"),
        ("```yaml\nurl: U\n```", "Markdown fence"),
        ("url:\u00a0U\nbody: M", "line 1 holds a no-break"),
        ("- url: U", "key: value"),
        ("url: U\nbody: M\nreply: $.answer", "not a JMESPath"),
        ('url: U\nbody: {t: "so far: {{messages}}"}', "whole value"),
        ("url: U\nbody: M\nsession: id", "nothing in its request holds {{session}}"),
        ("url: U\nbody: M\nauth: {url: U}", "go together"),
        ("url: ws://127.0.0.1:9/\nbody: M", "needs `done`"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, cause):
    text = text.replace("U", "http://127.0.0.1:9/").replace("M", '"{{message}}"')
    (tmp_path / "bad.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(FileError, match=re.escape(cause)):
        read_endpoint(tmp_path / "bad.yaml")


def test_a_file_of_the_first_release_still_works(answering):
    text = (Path(__file__).parents[1] / "data/target_format1.yaml").read_text(encoding="utf-8")
    assert talk(answering(text, Http(200, {"id": 7}), Http(200, {"answer": {"text": "No."}}))) == [
        ("No.", None)
    ]
