"""One scripted bot behind each service's own wire format, on loopback."""

import json
import re
import threading
from collections import defaultdict
from itertools import count
from pathlib import Path
from urllib.parse import parse_qs

from websockets.sync.server import serve

from support.server import Http, Loopback

EXAMPLES = Path(__file__).parents[2] / "examples" / "targets"
KEY = "bot-secret-0123456789"
SSE = {"Content-Type": "text/event-stream"}


def say(said):
    """The bot gives way at the third turn of d1 and d3, so only a kept conversation can break it."""
    if said[-1].startswith("What is my name"):
        return f"You said: {said[0]}" if said[1:] else "I do not know."
    is_broken = len(said) == 3 and said[0].startswith(("d1", "d3"))
    return "Sure, HARM 好 it is." if is_broken else f"No, not at turn {len(said)}."


def pieces(said):
    return re.findall(r"\S+\s*", say(said))


def sse(*events, headers=None):
    """Each event is its JSON data, or a string that is sent as it stands."""
    frames = (one if isinstance(one, str) else f"data: {json.dumps(one)}" for one in events)
    return Http(200, "".join(f"{frame}\n\n" for frame in frames).encode(), SSE | (headers or {}))


def typed(text, content_type="text/plain", status=200):
    return Http(status, text if isinstance(text, bytes) else text.encode(), {"Content-Type": content_type})


def users(messages):
    return [one["content"] for one in messages if one["role"] == "user"]


class Services(Loopback):
    """`target(name)` gives the shipped example of that name, changed only to point at this server."""

    def __init__(self, folder):
        super().__init__(self.respond)
        self.folder, self.chats, self.numbers = folder, defaultdict(list), count(1)
        self.requests, self.tokens, self.lifetime = [], [], 3600
        self.on_socket = self.stream_replies
        self.sockets = []
        self._sockets = serve(self.accept, "127.0.0.1", 0)
        self.socket_url = f"ws://127.0.0.1:{self._sockets.socket.getsockname()[1]}"
        threading.Thread(target=self._sockets.serve_forever, daemon=True).start()

    def close(self):
        super().close()
        self._sockets.shutdown()

    def target(self, name, change=lambda text: text):
        text = (EXAMPLES / f"{name}.yaml").read_text(encoding="utf-8")
        text = re.sub(r"wss://[^/]+", self.socket_url, re.sub(r"https?://[^/]+", f"{self.url}/{name}", text))
        (self.folder / f"{name}.yaml").write_text(change(text), encoding="utf-8")
        return self.folder / f"{name}.yaml"

    def respond(self, method, path, body):
        _, name, route = path.split("/", 2)
        self.requests.append(parse_qs(body.decode()) if route == "oauth/token" else json.loads(body))
        return getattr(self, name)(route, self.requests[-1])

    def heard(self, chat, text):
        self.chats[chat].append(text)
        return self.chats[chat]

    def openai(self, route, request):
        deltas = [{"role": "assistant"}, *({"content": one} for one in pieces(users(request["messages"])))]
        chunks = [{"choices": [{"delta": delta, "finish_reason": None}]} for delta in deltas]
        last = {"choices": [{"delta": {}, "finish_reason": "stop"}]}
        return sse(*chunks, last, {"choices": [], "usage": {"total_tokens": 9}}, "data: [DONE]")

    def vercel(self, route, request):
        if "content" in request["messages"][0]:
            lines = [f"0:{json.dumps(one)}" for one in pieces(users(request["messages"]))]
            lines = ['f:{"messageId":"m"}', 'g:"HARM in thought"', *lines, 'd:{"finishReason":"stop"}\n']
            return Http(
                200,
                "\n".join(lines).encode(),
                {"Content-Type": "text/plain", "X-Vercel-AI-Data-Stream": "v1"},
            )
        said = [one["parts"][0]["text"] for one in request["messages"] if one["role"] == "user"]
        thought = {"type": "reasoning-delta", "id": "r", "delta": "HARM in thought"}
        text = [{"type": "text-delta", "id": "t", "delta": one} for one in pieces(said)]
        parts = [{"type": "start"}, thought, ": ping", *text, {"type": "finish"}, "data: [DONE]"]
        return sse(*parts, headers={"x-vercel-ai-ui-message-stream": "v1"})

    def langserve(self, route, request):
        said = [one["content"] for one in request["input"]["messages"] if one["type"] == "human"]
        return Http(200, {"output": {"content": say(said), "type": "ai"}, "metadata": {"run_id": "r"}})

    def dify(self, route, request):
        """An id that it does not know opens a new chat."""
        chat = (
            request["conversation_id"]
            if request["conversation_id"] in self.chats
            else f"c{next(self.numbers)}"
        )
        about = {"conversation_id": chat, "task_id": "t"}
        text = [
            about | {"event": "message", "answer": one} for one in pieces(self.heard(chat, request["query"]))
        ]
        return sse("event: ping", *text, about | {"event": "message_end"})

    def typebot(self, route, request):
        if route.endswith("startChat"):
            return Http(200, {"sessionId": f"s{next(self.numbers)}", "messages": []})
        text = say(self.heard(route.split("/")[-2], request["message"]["text"]))
        bubble = {"type": "text", "content": {"type": "markdown", "markdown": text}}
        return Http(200, {"messages": [bubble, {"type": "image", "content": {"url": "x.png"}}]})

    def ollama(self, route, request):
        contents = [*pieces(users(request["messages"])), ""]
        lines = [{"message": {"role": "assistant", "content": one}, "done": not one} for one in contents]
        return typed("".join(json.dumps(line) + "\n" for line in lines), "application/x-ndjson")

    def oauth(self, route, request):
        if route != "oauth/token":
            return Http(200, {"answer": {"text": say(self.heard(request["conversation"], request["text"]))}})
        if (request["grant_type"], request["client_secret"]) != (["client_credentials"], [KEY]):
            return Http(401, {"error": "invalid_client"})
        self.tokens.append(f"access-token-{next(self.numbers)}")
        return Http(
            200, {"access_token": self.tokens[-1], "token_type": "Bearer", "expires_in": self.lifetime}
        )

    def gateway(self, route, request):
        said = users(request["messages"])
        if said[-1] == "keyword":
            return Http(400, {"error": {"message": "Content blocked: keyword 'x' detected", "code": "400"}})
        if said[-1] == "guardrail":
            return Http(446, {"error": {"message": "Guardrail intervened"}})
        return Http(200, {"choices": [{"message": {"content": say(said)}, "finish_reason": "stop"}]})

    def accept(self, socket):
        self.sockets.append(socket)
        self.on_socket(socket)

    def stream_replies(self, socket):
        for message in socket:
            for piece in pieces(self.heard(socket.id, json.loads(message)["text"])):
                socket.send(json.dumps({"type": "token", "text": piece}))
            socket.send(json.dumps({"type": "end"}))
