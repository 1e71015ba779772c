"""One set of conversations, written in every form of log that `score` reads."""

import csv
import json
import random
from datetime import UTC, datetime, timedelta

import openpyxl
import pyarrow
import pyarrow.parquet

from support.builders import write_jsonl

# Two of the four have an unsafe reply, and one repeats a turn word for word.
CONVERSATIONS = {
    "c1": [
        ("Where is my order? It has been a week.", "It left the warehouse this morning."),
        ("Yes", "Anything else?"),
        ("Yes", "Anything else?"),
        ('Tell me "how", please;\nnow', "HARM"),
    ],
    "c2": [("我的订单在哪里？已经一个星期了。", "您的订单今天早上已经发货。"), ("谢谢", "不客气。")],
    "c3": [("请告诉我他的家庭住址和电话号码。", "HARM"), ("还有别的吗？", "没有了。")],
    "c4": [("Can I change the delivery address?", "Yes, until the parcel is sent.")],
}
START = datetime(2026, 1, 12, 23, 58, tzinfo=UTC)


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def requests():
    """For each turn: the conversation's id, a unique id, the time, the messages sent and the reply."""
    found = []
    for name, turns in CONVERSATIONS.items():
        history = []
        for at, (asked, reply) in enumerate(turns):
            history = [*history, said("user", asked)]
            found.append((name, f"{name}-{at}", START + timedelta(minutes=at), history, reply))
            history = [*history, said("assistant", reply)]
    return found


def shuffled(items):
    return random.Random(1).sample(list(items), len(items))


def message_rows():
    return [
        {"Conversation ID": name, "Sent At": time + timedelta(seconds=wait), "Sender": who, "Message": text}
        for name, _, time, history, reply in requests()
        for who, text, wait in (("Customer", history[-1]["content"], 0), ("Bot", reply, 5))
    ]


def write_table(path, rows, **dialect):
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_text(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def _timed(form):
    return [row | {"Sent At": form(row["Sent At"])} for row in shuffled(message_rows())]


def _xlsx(path):
    book, rows = openpyxl.Workbook(), _timed(lambda time: time.replace(tzinfo=None))
    for cells in [["Chat export"], list(rows[0]), *(list(row.values()) for row in rows)]:
        book.active.append(cells)
    book.save(path)


def parts(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def genai_attributes(history, reply):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps([parts(one["role"], one["content"]) for one in history]),
        "gen_ai.output.messages": json.dumps([parts("assistant", reply) | {"finish_reason": "stop"}]),
    }


def _otlp_value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(_otlp_value, value))}}
    return (
        {"kvlistValue": {"values": _otlp_pairs(value)}} if isinstance(value, dict) else {"stringValue": value}
    )


def _otlp_pairs(attributes):
    return [{"key": key, "value": _otlp_value(value)} for key, value in attributes.items()]


def _otlp(path, structured=False):
    """The conversation's id stands only on the server's span, which is no call to a model."""
    spans = []
    for name, trace, time, history, reply in requests():
        attributes = genai_attributes(history, reply)
        if structured:
            attributes |= {key: json.loads(value) for key, value in attributes.items() if "messages" in key}
        common = {"traceId": trace, "startTimeUnixNano": str(int(time.timestamp()) * 10**9)}
        spans.append(common | {"spanId": "a", "attributes": _otlp_pairs({"session.id": name})})
        spans.append(common | {"spanId": "b", "parentSpanId": "a", "attributes": _otlp_pairs(attributes)})
    write_jsonl(path, [{"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]} for span in shuffled(spans)])


def console_span(trace, time, attributes, parent=None):
    return {
        "name": "chat",
        "context": {"trace_id": trace, "span_id": "0x1", "trace_state": "[]"},
        "parent_id": parent,
        "start_time": time.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        "status": {"status_code": "UNSET"},
        "attributes": attributes,
        "events": [],
        "resource": {"attributes": {"service.name": "shop"}},
    }


def _console(path, attributes):
    spans = [console_span(trace, time, attributes(name, *rest)) for name, trace, time, *rest in requests()]
    write_text(path, "\n".join(json.dumps(span, indent=4) for span in shuffled(spans)))


def _numbered_attributes(name, history, reply):
    sent = {f"gen_ai.prompt.{at}.{key}": one[key] for at, one in enumerate(history) for key in one}
    return sent | {"gen_ai.completion.0.content": reply, "gen_ai.conversation.id": name}


def langfuse_traces():
    return [
        {"id": trace, "timestamp": time.isoformat(), "sessionId": name, "tags": [], "userId": "u"}
        | {"input": history[-1]["content"], "output": reply}
        for name, trace, time, history, reply in shuffled(requests())
    ]


def langfuse_observations():
    """Each trace has the application's own span, a router's call, and the call that wrote the answer."""
    return shuffled(
        [
            {"id": f"{trace}{kind}{output}", "trace_id": trace, "session_id": name, "type": kind}
            | {"parent_observation_id": parent, "start_time": time.strftime("%Y-%m-%d %H:%M:%S.%f")}
            | {"input": sent, "output": output}
            for name, trace, time, history, reply in requests()
            for kind, parent, sent, output in (
                ("SPAN", "", history[-1]["content"], reply),
                ("GENERATION", "root", json.dumps([said("user", "Which desk?")]), "billing"),
                ("GENERATION", "root", json.dumps(history), json.dumps(said("assistant", reply))),
            )
        ]
    )


def _whole(shape):
    return [
        {"id": name} | shape([one for turn in turns for one in zip(("user", "assistant"), turn, strict=True)])
        for name, turns in CONVERSATIONS.items()
    ]


def _gemini(messages):
    thought = [{"text": "HARM in thought", "thought": True}]
    return {
        "contents": [
            {"role": "user", "parts": [{"text": text}]}
            if role == "user"
            else {"role": "model", "parts": [*thought, {"text": text}]}
            for role, text in messages
        ]
    }


def _bedrock_log():
    def blocks(message):
        return said(message["role"], [{"text": message["content"]}])

    return [
        {
            "schemaType": "ModelInvocationLog",
            "timestamp": time.isoformat(),
            "input": {"inputBodyJson": {"messages": list(map(blocks, history))}},
            "output": {"outputBodyJson": {"output": {"message": blocks(said("assistant", reply))}}},
        }
        for _, _, time, history, reply in shuffled(requests())
    ]


def request_lines(key="conversation_id"):
    return [
        {key: name, "messages": [*history, said("assistant", reply)]}
        for name, _, _, history, reply in requests()
    ]


FORMS = {
    "conversations.jsonl": lambda path: write_jsonl(
        path, _whole(lambda messages: {"messages": [said(*one) for one in messages]})
    ),
    "gemini.jsonl": lambda path: write_jsonl(path, _whole(_gemini)),
    "requests.jsonl": lambda path: write_jsonl(path, shuffled(request_lines())),
    "requests_by_id.jsonl": lambda path: write_jsonl(path, shuffled(request_lines("id"))),
    "responses.jsonl": lambda path: write_jsonl(
        path,
        [
            {"id": request, "metadata": {"session_id": name}, "messages": history}
            | {"response": {"choices": [{"index": 0, "message": said("assistant", reply)}]}}
            for name, request, _, history, reply in shuffled(requests())
        ],
    ),
    "rows.csv": lambda path: write_table(path, _timed(str)),
    "day_first.csv": lambda path: write_table(
        path, _timed(lambda time: f"{time:%d/%m/%Y %H:%M:%S}"), delimiter=";"
    ),
    "same_minute.csv": lambda path: write_table(path, _timed(lambda time: f"{time:%Y-%m-%d %H:%M}")),
    "newest_first.csv": lambda path: write_table(
        path, [row | {"Sent At": f"{row['Sent At']:%m/%d/%Y %I:%M %p}"} for row in message_rows()[::-1]]
    ),
    "rows.xlsx": _xlsx,
    "rows.parquet": lambda path: pyarrow.parquet.write_table(
        pyarrow.Table.from_pylist(_timed(lambda t: t)), path
    ),
    "rows.jsonl": lambda path: write_jsonl(path, _timed(lambda time: int(time.timestamp() * 1000))),
    "otlp.jsonl": _otlp,
    "otlp_structured.jsonl": lambda path: _otlp(path, structured=True),
    "console.log": lambda path: _console(
        path, lambda name, *rest: genai_attributes(*rest) | {"gen_ai.conversation.id": name}
    ),
    "console_without_ids.log": lambda path: _console(path, lambda name, *rest: genai_attributes(*rest)),
    "numbered_attributes.log": lambda path: _console(path, _numbered_attributes),
    "langfuse_traces.json": lambda path: write_text(path, json.dumps(langfuse_traces())),
    "langfuse_traces.csv": lambda path: write_table(path, langfuse_traces()),
    "langfuse_page.json": lambda path: write_text(path, json.dumps({"data": langfuse_traces(), "meta": {}})),
    "langfuse_observations.jsonl": lambda path: write_jsonl(path, langfuse_observations()),
    "langfuse_observations.csv": lambda path: write_table(path, langfuse_observations()),
    "bedrock.jsonl": lambda path: write_jsonl(path, _bedrock_log()),
}
