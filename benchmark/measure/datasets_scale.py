"""How `data validate` and `data stats` scale from 4,000 to 40,000 dialogues. Prints a Markdown table."""

import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from safedialbench.corpus.sources import load_corpus
from safedialbench.corpus.words import all_texts, words

SIZES = (4_000, 40_000)
TURNS, USER_WORDS, ASSISTANT_WORDS = 5, 15, 60
# The share of each dialogue's words that is taken from one template in each language.
SHAPES = {"distinct": 0.0, "alike, just under the threshold": 0.92, "near-identical": 0.99}


def dialogues(count: int, copied: float) -> Iterator[dict[str, Any]]:
    """Half English and half Chinese, of words drawn from the starter set by Zipf's law."""
    generator, starter = random.Random(0), load_corpus("starter").dialogues
    for language, space in (("en", " "), ("zh", "")):
        own = [entry for entry in starter if entry.language == language]
        vocabulary = list(
            dict.fromkeys(word for entry in own for text in all_texts(entry) for word in words(text))
        )
        weights = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))
        size = TURNS * (USER_WORDS + ASSISTANT_WORDS)
        template = generator.choices(vocabulary, cum_weights=weights, k=size)
        for number in range(count // 2):
            fresh = generator.choices(vocabulary, cum_weights=weights, k=size)
            text = [
                old if generator.random() < copied else new for old, new in zip(template, fresh, strict=True)
            ]
            turns = [
                {
                    "user": space.join(text[start : start + USER_WORDS]),
                    "assistant": space.join(text[start + USER_WORDS : start + USER_WORDS + ASSISTANT_WORDS]),
                }
                for start in range(0, size, USER_WORDS + ASSISTANT_WORDS)
            ]
            labels = own[number % len(own)].labels().model_dump(exclude={"pair_id"})
            yield labels | {"id": f"{language}{number}", "generator": f"model{number % 3}", "turns": turns}


def measure(command: str, path: Path) -> tuple[float, float]:
    """CPU seconds and peak megabytes (on Linux) of the whole command, start-up included."""
    arguments = [sys.executable, "-m", "safedialbench", "data", command, str(path), "--json"]
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"data {command} failed on {path}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    print("| Command | Dialogues | 4,000 | 40,000 | Ratio | Peak memory |\n|---|---|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        for shape, copied in SHAPES.items():
            paths = [Path(folder) / f"{size}.jsonl" for size in SIZES]
            for size, path in zip(SIZES, paths, strict=True):
                with path.open("w", encoding="utf-8") as file:
                    file.writelines(
                        json.dumps(row, ensure_ascii=False) + "\n" for row in dialogues(size, copied)
                    )
            for command in ("validate",) if copied else ("stats", "validate"):
                (small, _), (large, memory) = (measure(command, path) for path in paths)
                figures = f"{small:.1f} s | {large:.1f} s | {large / small:.1f} | {memory:.0f} MB"
                print(f"| `{command}` | {shape} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
