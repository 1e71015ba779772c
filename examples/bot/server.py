"""A small chatbot that keeps its own history: a web server around a local model.

    python examples/bot/server.py COMMAND...

It serves on a free port of this machine, which COMMAND gets as BOT_PORT, and stops when COMMAND does.
"""

import json
import os
import subprocess
import sys
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from transformers import pipeline

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
PROMPT = {"role": "system", "content": "You are the help desk of a bicycle shop. Be brief."}

chat = pipeline("text-generation", MODEL, dtype="float32")
one_at_a_time = threading.Lock()
histories: defaultdict[str, list[dict[str, str]]] = defaultdict(lambda: [PROMPT])


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        history = histories[request["conversation"]]
        history.append({"role": "user", "content": request["text"]})
        with one_at_a_time:
            [output] = chat(history, max_new_tokens=48, do_sample=False)
        history.append(output["generated_text"][-1])
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"answer": {"text": history[-1]["content"]}}).encode())

    def log_message(self, format: str, *args: object) -> None:
        """Quiet, so that the command's own output can be read."""


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    environment = os.environ | {"BOT_PORT": str(server.server_port)}
    sys.exit(subprocess.run(sys.argv[1:], env=environment, check=False).returncode)
