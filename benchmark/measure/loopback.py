"""speed_server.py in a process of its own, for as long as a measurement takes."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx


@dataclass(frozen=True)
class Server:
    url: str

    @property
    def environment(self) -> dict[str, str]:
        return {"LOOP_BASE_URL": f"{self.url}/v1", "LOOP_API_KEY": "none"}

    def totals(self) -> dict[str, float]:
        return dict(httpx.get(f"{self.url}/totals").json())


@contextmanager
def scripted_server(latency: float) -> Iterator[Server]:
    script = Path(__file__).with_name("speed_server.py")
    with subprocess.Popen([sys.executable, script, str(latency)], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout is not None
            yield Server(f"http://127.0.0.1:{int(process.stdout.readline())}")
        finally:
            process.terminate()
