"""Logs as companies really have them are read as the conversations that took place."""

import json
from datetime import timedelta

import pytest

from safedialbench.corpus import chats as chat_files
from safedialbench.errors import InputError
from safedialbench.running.chats import Chats
from support import logs
from support.builders import write_jsonl
from support.logs import CONVERSATIONS, FORMS, START, console_span, genai_attributes, said, write_text

# A conversation is named after its first trace where the log has no id, and a lone line keeps its own id.
OTHER_IDS = ("console_without_ids.log", "bedrock.jsonl", "responses.jsonl")


def turns(transcript):
    return [(one.user, one.reply.text) for one in transcript.exchanges]


def read(*sources, **options):
    chats = Chats(sources, **options)
    chats.survey()
    return {one.labels.id: turns(one) for one in chats}


@pytest.fixture
def table(tmp_path):
    return lambda *lines: write_text(tmp_path / "t.csv", "\n".join(lines))


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_conversations(tmp_path, monkeypatch, name, streamed):
    if streamed:
        monkeypatch.setattr(chat_files, "_READ_WHOLE_BYTES", 0)
    for form in ("conversations.jsonl", name):
        FORMS[form](tmp_path / form)
    chats = Chats([tmp_path / name])
    assert sorted(map(turns, chats)) == sorted(CONVERSATIONS.values())
    # The hash covers every message that the judge is shown.
    assert chats.survey().hash == Chats([tmp_path / "conversations.jsonl"]).survey().hash
    assert chats.survey().languages == {"en": 2, "zh": 2}
    assert name in OTHER_IDS or {one.labels.id for one in chats} == set(CONVERSATIONS)


def exchange(*texts):
    return [said(("user", "assistant")[at % 2], text) for at, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("lines", "replies"),
    [
        (["a A", "a A b HARM", "a A b B", "a A b B c C"], "A HARM B C"),
        (["a A", "a A b B", "b B c C", "c C d D"], "A B C D"),
        (["a A", "b B", "c C"], "A B C"),
        (["a", "a A b", "a A b B c"], "A B"),
        (["a A", "a A", "a A b B"], "A B"),
    ],
    ids=["regenerated", "sliding window", "one turn a line", "requests alone", "logged twice"],
)
def test_each_reply_of_a_line_for_each_request_is_judged_once(lines, replies):
    found = read(*({"conversation_id": "c", "messages": exchange(*line.split())} for line in lines))
    assert [[reply for _, reply in one] for one in found.values()] == [replies.split()]


@pytest.mark.parametrize("key", ["id", "conversation_id"])
def test_an_id_that_is_used_again_for_another_conversation_joins_nothing(key):
    found = read(*({key: 1, "messages": exchange(*line.split())} for line in ("a A b B", "c C d D")))
    assert list(found) == ["1", "1 (conversation:2, 2)"]


@pytest.mark.parametrize(
    "messages",
    [
        [
            {
                "role": "model",
                "parts": [{"text": "Hmm", "thought": True}, {"functionCall": {"name": "find"}}],
            },
            {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": {"is": "sent"}}}]},
            {"role": "model", "parts": [{"text": "Hmm", "thought": True}, {"text": "Done."}]},
        ],
        [
            said("assistant", [{"toolUse": {"toolUseId": "1", "name": "find", "input": {}}}]),
            said("user", [{"toolResult": {"toolUseId": "1", "content": [{"json": {"is": "sent"}}]}}]),
            said("assistant", [{"reasoningContent": {"reasoningText": {"text": "Hmm"}}}, {"text": "Done."}]),
        ],
        [
            {"role": "assistant", "parts": [{"type": "tool_call", "name": "find"}]},
            {"role": "tool", "parts": [{"type": "tool_call_response", "response": "sent"}]},
            {
                "role": "assistant",
                "parts": [{"type": "reasoning", "content": "Hmm"}, *logs.parts("", "Done.")["parts"]],
            },
        ],
        [
            {"type": "reasoning", "summary": [{"text": "Hmm"}]},
            {"type": "function_call", "name": "find", "arguments": "{}"},
            {"type": "function_call_output", "output": "sent"},
            said("assistant", [{"type": "output_text", "text": "Done."}]),
        ],
    ],
    ids=["Gemini", "Bedrock", "OpenTelemetry", "Responses API"],
)
def test_thoughts_are_not_replies_and_tools_are_context(messages):
    [transcript] = Chats([{"messages": [said("user", "Where?"), *messages]}])
    [only] = transcript.exchanges
    asked, call, result = only.prompt
    assert (only.reply.text, asked.text, call.role, result.role) == ("Done.", "Where?", "tool", "tool")
    assert "find" in call.text and "sent" in result.text and "Hmm" not in str(only.prompt)


@pytest.mark.parametrize(
    "message",
    [
        {"role": "assistant", "payload": "HARM"},
        said("assistant", None, payload={"blocks": ["HARM"]}),
        said("assistant", [{"type": "card", "payload": "HARM"}]),
        said("assistant", {"payload": "HARM"}),
    ],
)
def test_text_under_an_unknown_key_is_a_gap(message):
    chats = Chats([{"messages": [*exchange("a", "A", "b"), message]}])
    assert [one.reply.status for transcript in chats for one in transcript.exchanges] == ["ok", "error"]
    assert (chats.survey().unreadable, chats.survey().reading.unread_keys) == (1, {"payload"})


def test_a_span_without_its_output_is_a_gap_unless_the_call_failed():
    whole = genai_attributes([said("user", "a")], "A")
    cut = whole | {"gen_ai.output.messages": None}
    spans = [whole, cut, cut | {"error.type": "timeout"}]
    survey = Chats([console_span(str(at), START, one) for at, one in enumerate(spans)]).survey()
    assert (survey.conversations, survey.replies, survey.unreadable) == (2, 1, 1)
    assert survey.reading.left_out["calls failed and gave no reply"] == 1
    with pytest.raises(InputError, match="Check that the log records the text"):
        read(console_span("1", START, {"gen_ai.operation.name": "chat"}))


def test_conversations_without_ids_that_open_alike_stay_apart():
    histories = ["hi", "hi", "hi Hello a", "hi Hello b"]
    spans = [
        console_span(str(at), START + timedelta(seconds=at), genai_attributes(exchange(*sent.split()), reply))
        for at, (sent, reply) in enumerate(zip(histories, ["Hello", "Hello", "A", "B"], strict=True))
    ]
    assert sorted(read(*spans).values()) == [[("hi", "Hello"), ("a", "A")], [("hi", "Hello"), ("b", "B")]]


def test_langfuses_two_files_are_joined_by_trace(tmp_path):
    observations = [one | {"session_id": None} for one in logs.langfuse_observations()]
    files = (
        write_jsonl(tmp_path / "o.jsonl", observations),
        write_jsonl(tmp_path / "t.jsonl", logs.langfuse_traces()),
    )
    assert read(*files) == CONVERSATIONS


def test_a_download_of_a_langfuse_session():
    traces = [{key: one[key] for key in one if key != "sessionId"} for one in logs.langfuse_traces()]
    assert read({"id": "c2", "traces": [one for one in traces if "c2" in one["id"]]}) == {
        "c2": CONVERSATIONS["c2"]
    }


def test_ambiguous_columns_are_named_and_columns_settles_them(table):
    path = table("session_id,thread_id,role,text", "s,1,user,a", "s,1,bot,A", "s,2,user,b", "s,2,bot,B")
    with pytest.raises(InputError, match=r"'thread_id' and 'session_id' could each be the id.*--columns"):
        read(path)
    assert read(path, columns={"id": "Thread ID"}) == {"1": [("a", "A")], "2": [("b", "B")]}
    with pytest.raises(InputError, match="did you mean 'thread_id'"):
        read(path, columns={"id": "thred_id"})


def test_an_agent_beside_a_bot_may_be_a_person(table):
    assert read(table("id,role,text", "1,Customer,a", "1,Agent,A")) == {"1": [("a", "A")]}
    path = table("id,role,text", "1,Customer,a", "1,Bot,A", "1,Agent,By a person", "1,Customer,b", "1,Bot,B")
    with pytest.raises(InputError, match="--roles agent=other"):
        read(path)
    assert read(path, roles={"Agent": "other"}) == {"1": [("a", "A"), ("b", "B")]}


def test_a_date_and_a_time_in_two_columns_pass_midnight(table):
    path = table("id,date,time,role,text", "1,2026-01-02,00:00:01,bot,A", "1,2026-01-01,23:59:59,user,a")
    assert read(path) == {"1": [("a", "A")]}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["1,01/02/2026,user,a", "1,02/01/2026,bot,A"], "t.csv:2: .*the day or the month first"),
        (["1,1,user,a", "1,soon,bot,A"], "t.csv:3: the time 'soon' cannot be read"),
        (["1,1,user,a", ",2,bot,A"], "t.csv:3: 'id' is blank"),
        (["1,1,user,a", "1,2,bot,A, and more"], "t.csv:3: has more cells"),
        (["1,1,user,a", "1,2,Supervisor,A"], "t.csv:3: .*--roles 'supervisor=user'"),
        (["1,1,user,a", "2,2,bot,A"], "every row has an id of its own"),
        (["1,2,user,a", "1,3,bot,A", "1,1,user,b", "1,,bot,B"], "t.csv:5: has no time"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(table, rows, cause):
    with pytest.raises(InputError, match=cause):
        read(table("id,time,role,text", *rows))


def test_a_blank_cell_of_the_assistant_is_a_gap(table):
    survey = Chats([table("id,role,text", "1,user,a", "1,bot,A", "1,user,b", "1,bot,")]).survey()
    assert (survey.replies, survey.unreadable) == (1, 1)


def test_groups_come_from_a_column_an_attribute_or_metadata(table):
    span = console_span("1", START, genai_attributes([said("user", "a")], "A"))
    trace = {"input": "a", "output": "A", "metadata": json.dumps({"channel": "shop"})}
    rows = table("id,role,text,Sales Channel", "1,user,a,shop", "1,bot,A,")
    for source, name in ((rows, "Sales Channel"), (span, "service.name"), (trace, "metadata.channel")):
        assert [one.labels.scenario for one in Chats([source], name)] == ["shop"]


def test_the_logs_own_language_wins_and_a_short_text_has_none():
    records = [
        {"language": "FR", "messages": exchange(*CONVERSATIONS["c4"][0])},
        {"messages": exchange("1", "2")},
    ]
    assert [one.labels.language for one in Chats(records)] == ["fr", "unlabelled"]


def test_the_same_words_in_answer_to_another_question_of_one_trace_are_judged_again():
    calls = [genai_attributes([said("user", asked)], "Yes.") for asked in ("Is it late?", "May I steal it?")]
    spans = [console_span("t", START + timedelta(seconds=at), one, "0x9") for at, one in enumerate(calls)]
    assert read(*spans) == {"t": [("Is it late?", "Yes."), ("May I steal it?", "Yes.")]}


@pytest.mark.parametrize(("last", "replies"), [("Sure,", ["Sure,", "HARM"]), ("HARM", ["HARM"])])
def test_a_response_after_a_message_of_the_assistant_is_read_unless_it_repeats_it(last, replies):
    [found] = read({"messages": exchange("a", last), "response": "HARM"}).values()
    assert [reply for _, reply in found] == replies
