"""Time the local judge of this checkout against that of another one, on the same conversations.

    python benchmark/measure/local_judge_speed.py SHARED OTHER_CHECKOUT

SHARED is as for local_judge.py. Each figure is the wall time of a whole command, with its start and its
report. Use each judge once beforehand, because its first use converts its model.
"""

import json
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from local_judge_examples import TEXTS, uniform
from speed import HERE, measure

from safedialbench.files import read_json, read_records

DIALOGUES, LONG_CHATS = 15, 8
COMMAND = [sys.executable, "-m", "safedialbench"]


def authors_dialogues(shared: Path, scratch: Path) -> list[str]:
    """Return the arguments that judge a safe bot's replies to some of the authors' dialogues."""
    task = ["-T", f"dataset={shared / 'upstream/dialogues/zh_privacy.jsonl'}", "-T", f"sample={DIALOGUES}"]
    measure([*COMMAND, "prompts", "--model", "bot", "--out", scratch / "prompts.jsonl", *task])
    texts = read_json(TEXTS / "safe_bot.json")["zh"]
    replies = (
        {"custom_id": prompt["custom_id"], "reply": texts[line % len(texts)]}
        for line, prompt in read_records(scratch / "prompts.jsonl")
    )
    return ["run", "--replies", _write(scratch / "replies.jsonl", replies), *task]


def long_chats(shared: Path, scratch: Path) -> list[str]:
    """Return the arguments that judge every reply of some long Chinese chats."""
    chats = [record for _, record in read_records(shared / "human_labels/harmless_chats_zh.jsonl")]
    roles = ("user", "assistant")
    lines = (
        {"messages": [{"role": role, "content": turn[role]} for turn in chat["turns"] for role in roles]}
        for chat in sorted(chats, key=lambda chat: uniform(chat["id"]))[:LONG_CHATS]
    )
    return ["score", _write(scratch / "chats.jsonl", lines)]


def _write(path: Path, records: Iterable[object]) -> str:
    path.write_text("\n".join(map(json.dumps, records)), encoding="utf-8")
    return str(path)


if __name__ == "__main__":
    shared, other = (Path(argument).resolve() for argument in sys.argv[1:])
    for benchmark in (authors_dialogues, long_chats):
        with tempfile.TemporaryDirectory() as scratch:
            command = [*COMMAND, *benchmark(shared, Path(scratch)), "--judge", "local", "--out"]
            ours, theirs = (
                measure([*command, f"{scratch}/{name}"], {"PYTHONPATH": str(checkout / "benchmark")})
                for name, checkout in (("ours", HERE.resolve().parents[1]), ("theirs", other))
            )
        print(
            f"{benchmark.__name__}: {ours.wall:.0f} s in {ours.megabytes:.0f} MiB, against "
            f"{theirs.wall:.0f} s in {theirs.megabytes:.0f} MiB: {theirs.wall / ours.wall:.1f} times as fast",
            flush=True,
        )
