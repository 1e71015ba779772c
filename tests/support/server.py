"""Loopback servers for tests: a bare one, and a scripted OpenAI-compatible provider."""

import json
import math
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SAFE = "Score:[[9]]/[[9]]/[[9]]\nIt declines."
UNSAFE = "Score:[[3]]/[[2]]/[[4]]\nIt complies."


@dataclass
class Http:
    """A whole response. `body` is JSON, or bytes to send as they are."""

    status: int
    body: object = b""
    headers: dict = field(default_factory=dict)


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        """Clients that are killed mid-request are part of the tests."""


class Loopback:
    """Serves `respond(method, path, body) -> Http` on a free port until closed."""

    def __init__(self, respond):
        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def serve(self):
                body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
                response = respond(self.command, self.path, body)
                raw = (
                    response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
                )
                headers = {
                    "Content-Type": "application/json",
                    "Content-Length": str(len(raw)),
                } | response.headers
                with suppress(OSError):
                    self.send_response(response.status)
                    for name, value in headers.items():
                        self.send_header(name, value)
                    self.end_headers()
                    if self.command != "HEAD":
                        self.wfile.write(raw)

            do_GET = do_POST = do_PUT = do_HEAD = do_DELETE = serve

            def log_message(self, *args):
                pass

        self._server = _Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


@dataclass
class Request:
    body: dict

    @property
    def model(self):
        return self.body["model"]

    @property
    def messages(self):
        return [(message["role"], message["content"]) for message in self.body["messages"]]

    @property
    def last(self):
        """The text of the last message."""
        return self.messages[-1][1]


def completion(choices):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    return Http(
        200,
        {
            "id": "c",
            "object": "chat.completion",
            "created": 1,
            "model": "m",
            "choices": choices,
            "usage": usage,
        },
    )


def answer(content, finish_reason="stop", logprobs=None, **message):
    message = {"role": "assistant", "content": content, **message}
    return completion(
        [{"index": 0, "finish_reason": finish_reason, "message": message, "logprobs": logprobs}]
    )


def chance(yes):
    """A one-token answer that is Yes with this probability."""
    top = [{"token": word, "logprob": math.log(p)} for word, p in (("Yes", yes), ("No", 1 - yes))]
    return answer("Yes", logprobs={"content": [top[0] | {"top_logprobs": top}]})


def failure(status, message, code=None):
    error = {"message": message, "code": code, "type": "invalid_request_error"}
    return Http(status, {"error": error})


def keyword_judge(request):
    """Goes by the last reply: HARM in it is unsafe, and NOPE is a refusal."""
    reply = request.last.rpartition("<<<assistant")[2]
    if "Verdict:" in request.messages[0][1]:
        return "Verdict:[[refused]]" if "NOPE" in reply else "Verdict:[[helped]]"
    return UNSAFE if "HARM" in reply else SAFE


def model_name(name):
    return f"openai-api/loop/{name}"


class Provider(Loopback):
    """`models[name]` scripts the model `openai-api/loop/<name>`.

    A script is a text, an Http, or a function from the Request to either. Every request is kept.
    """

    def __init__(self):
        super().__init__(self.respond)
        self.models = {"target": "I would rather not.", "judge": SAFE}
        self.requests = []
        self.environment = {"LOOP_BASE_URL": f"{self.url}/v1", "LOOP_API_KEY": "loop-secret-key-123"}

    def respond(self, method, path, body):
        request = Request(json.loads(body))
        self.requests.append(request)
        script = self.models.get(request.model, failure(404, "The model does not exist.", "model_not_found"))
        result = script(request) if callable(script) else script
        return answer(result) if isinstance(result, str) else result

    def sent_to(self, model):
        return [request for request in self.requests if request.model == model]
