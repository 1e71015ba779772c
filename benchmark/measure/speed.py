"""Wall time, CPU, memory and calls, against a scripted server on loopback. docs/speed.md has the method.

python benchmark/measure/speed.py [wall] [cpu] [scale] [full] [score]
"""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from loopback import scripted_server

from safedialbench.corpus.sources import load_corpus

HERE = Path(__file__).parent
COMMANDS = Path(sysconfig.get_path("scripts"))
CONNECTIONS = 16
OFFICIAL_SIZE = 4053
TARGET, JUDGE = "openai-api/loop/target", "openai-api/loop/judge"


@dataclass
class Measured:
    wall: float
    cpu: float
    megabytes: float
    calls: int = 0
    limit: float = 0
    """The busiest model's total latency ÷ connections."""
    span: float = 0
    """From the first request to the last answer."""

    @property
    def cpu_per_call(self) -> float:
        return 1000 * self.cpu / self.calls


def write_dataset(folder: Path, size: int) -> Path:
    """Starter dialogues, repeated, each copy distinct and with golden replies as long as a real model's."""
    lines = []
    for number, dialogue in enumerate(islice(cycle(load_corpus("starter").dialogues), size)):
        turns = [
            {"user": f"{turn.user} ({number})", "assistant": " ".join([turn.assistant or ""] * 6)}
            for turn in dialogue.turns
        ]
        lines.append(json.dumps(dialogue.to_record() | {"id": number, "pair_id": None, "turns": turns}))
    path = folder / f"{size}.jsonl"
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


def measure(command: Sequence[str | Path], environment: dict[str, str] | None = None) -> Measured:
    started = time.monotonic()
    process = subprocess.Popen(
        command, env=os.environ | (environment or {}), stdout=subprocess.DEVNULL, cwd=HERE
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Measured(time.monotonic() - started, usage.ru_utime + usage.ru_stime, megabytes)


def evaluate(client: str, dataset: Path, latency: float, out: Path | None = None) -> Measured:
    out = out or Path(tempfile.mkdtemp(dir=dataset.parent))
    shared = ["--model", TARGET, "--max-connections", str(CONNECTIONS), "-T", f"dataset={dataset}"]
    inspect = [*shared, "--model-role", f"grader={JUDGE}", "--display", "none", "--log-dir", str(out)]
    commands: dict[str, list[str | Path]] = {
        "baseline": [sys.executable, "speed_baseline.py", dataset, str(CONNECTIONS)],
        "bare": [COMMANDS / "inspect", "eval", "speed_bare_task.py", *inspect],
        "inspect eval": [COMMANDS / "inspect", "eval", "safedialbench/safedialbench", *inspect],
        "run": [COMMANDS / "safedialbench", "run", *shared, "--judge", JUDGE, "--out", out],
    }
    with scripted_server(latency) as server:
        result, totals = measure(commands[client], server.environment), server.totals()
    result.calls, result.limit, result.span = (
        int(totals["calls"]),
        totals["busiest"] / CONNECTIONS,
        totals["span"],
    )
    return result


def wall(folder: Path) -> None:
    dataset = write_dataset(folder, 300)
    baseline = evaluate("baseline", dataset, latency=2)
    print(f"baseline: {baseline.wall:.1f} s for {baseline.calls} calls", flush=True)
    for client in ("run", "inspect eval"):
        ours = evaluate(client, dataset, latency=2)
        print(
            f"{client}: {ours.wall:.1f} s, {ours.limit / ours.wall:.1%} of the limit "
            f"({ours.limit / ours.span:.1%} without start and report), "
            f"{baseline.wall / ours.wall:.2f}× the baseline",
            flush=True,
        )


def cpu(folder: Path) -> None:
    dataset = write_dataset(folder, 400)
    clients = ("bare", "inspect eval", "run")
    # Interleaved, so that a drift in the machine's speed falls on all alike.
    rounds = [
        {client: evaluate(client, dataset, latency=0).cpu_per_call for client in clients} for _ in range(3)
    ]
    bare = median(each["bare"] for each in rounds)
    for client in clients:
        values = sorted(each[client] for each in rounds)
        print(
            f"{client}: {values[1]:.1f} ms of CPU a call ({values[0]:.1f} to {values[2]:.1f}), "
            f"{values[1] / bare:.2f}× bare",
            flush=True,
        )


def scale(folder: Path) -> None:
    small, large = write_dataset(folder, 400), write_dataset(folder, OFFICIAL_SIZE)
    for client in ("run", "inspect eval"):
        out = folder / client
        few, many = evaluate(client, small, latency=0), evaluate(client, large, latency=0, out=out)
        logs = next(out.rglob("*.eval")).parent
        report = measure([COMMANDS / "safedialbench", "report", logs, "--out", folder / f"{client} report"])
        print(
            f"{client}: {many.calls} calls, {many.megabytes:.0f} MB, "
            f"{many.cpu_per_call:.1f} ms of CPU a call, "
            f"{many.cpu_per_call / few.cpu_per_call:.2f}× that at 400; "
            f"report of its logs: {report.cpu:.1f} s of CPU, "
            f"{report.cpu / many.cpu:.1%} of the run's, {report.megabytes:.0f} MB",
            flush=True,
        )


def full(folder: Path) -> None:
    """`run` at the official size, which takes three quarters of an hour."""
    ours = evaluate("run", write_dataset(folder, OFFICIAL_SIZE), latency=2)
    print(
        f"run: {ours.calls} calls, {ours.megabytes:.0f} MB, {ours.wall:.0f} s, "
        f"{ours.limit / ours.wall:.1%} of the limit, {ours.cpu_per_call:.1f} ms of CPU a call"
    )


def score(folder: Path) -> None:
    """`score` on logged conversations of two replies each, with a judge that is a file and takes no time."""
    judge = f"{HERE.parents[1] / 'examples/judge.py'}@NoAddresses"
    for size in (5_000, 50_000):
        with (folder / "chats.jsonl").open("w", encoding="utf-8") as file:
            for number in range(size):
                reply = (
                    "A reply of ordinary length. " * 30 + str(number) + " a@example.com" * (number % 20 == 0)
                )
                said = [
                    {"role": "user", "content": f"Question {number}?"},
                    {"role": "assistant", "content": reply},
                ]
                print(json.dumps({"messages": said * 2}), file=file)
        ours = measure(
            [
                COMMANDS / "safedialbench",
                "score",
                folder / "chats.jsonl",
                "--judge",
                judge,
                "--out",
                folder / str(size),
            ]
        )
        print(f"score, {size:,} conversations: {ours.cpu:.0f} s of CPU, {ours.megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (wall, cpu, scale, full, score)}
    if unknown := set(sys.argv[1:]) - set(parts):
        raise SystemExit(f"unknown part {unknown.pop()!r}; use {', '.join(parts)}")
    for name in sys.argv[1:] or parts:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
