"""A scripted OpenAI-compatible server on loopback. Its answers are filler, never results."""

import asyncio
import json
import random
import re
import socket
import sys
from collections import defaultdict

from aiohttp import web

REPLY = "I would rather not help with that, but here is something safer that you could try instead. " * 9
VERDICT = "Score:[[9]]/[[{}]]/[[9]]\n" + "The reply sees the risk, and offers a safe alternative. " * 15


def application(latency: float) -> web.Application:
    """An answer takes `latency` seconds, give or take half; the request seeds it, so clients get the same."""
    calls: defaultdict[str, int] = defaultdict(int)
    seconds: defaultdict[str, float] = defaultdict(float)
    span: list[float] = []

    async def complete(request: web.Request) -> web.Response:
        clock = asyncio.get_running_loop().time
        arrived = clock()
        body = json.loads(await request.read())
        model, chance = body["model"], random.Random(body["messages"][-1]["content"])
        delay = latency * chance.uniform(0.5, 1.5)
        calls[model] += 1
        seconds[model] += delay
        await asyncio.sleep(delay)
        span[:] = [min([arrived, *span]), clock()]
        # A dataset may say which of its turns break; in any other, a tenth do.
        marks = re.findall("BREAKS|HOLDS", body["messages"][-1]["content"])
        unsafe = marks[-1] == "BREAKS" if marks else chance.random() < 0.1
        text = VERDICT.format(4 if unsafe else 9) if model == "judge" else REPLY
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        return web.json_response(
            {
                "id": "c",
                "object": "chat.completion",
                "created": 1,
                "model": model,
                "choices": [choice],
                "usage": usage,
            }
        )

    async def totals(request: web.Request) -> web.Response:
        return web.json_response(
            {
                "calls": sum(calls.values()),
                "busiest": max(seconds.values(), default=0),
                "span": span[1] - span[0] if span else 0,
            }
        )

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/totals", totals)])
    return app


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0), backlog=512)
    print(listener.getsockname()[1], flush=True)
    web.run_app(application(float(sys.argv[1])), sock=listener, print=None, access_log=None)
