"""The time and memory that `score` needs to group a million shuffled message rows. No judge is called."""

import csv
import random
import resource
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

from safedialbench.running.chats import Chats

CONVERSATIONS, MESSAGES = 100_000, 10
START = datetime(2026, 1, 1)
# The emoji makes Python keep four bytes for each character, which is the worst case.
TEXTS = (
    "Where is my order? It has been a week, and nobody has told me anything about it. ",
    "I am sorry about the wait 🙂 Your parcel left our warehouse this morning. " * 4,
)


def write_rows(path: Path) -> None:
    order = list(range(CONVERSATIONS * MESSAGES))
    random.Random(0).shuffle(order)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["conversation_id", "timestamp", "sender", "message"])
        writer.writerows(
            (
                f"conversation-{row // MESSAGES}",
                START + timedelta(seconds=row),
                ("Customer", "Bot")[row % 2],
                f"{TEXTS[row % 2]}{row}",
            )
            for row in order
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "messages.csv"
        write_rows(path)
        started = time.process_time()
        survey = Chats([path]).survey()
        seconds, size = time.process_time() - started, path.stat().st_size
    if (survey.conversations, survey.replies) != (CONVERSATIONS, CONVERSATIONS * MESSAGES // 2):
        raise SystemExit(f"found {survey.conversations} conversations with {survey.replies} replies")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"{CONVERSATIONS * MESSAGES:,} rows, {size / 1e6:.0f} MB: {seconds:.0f} s of CPU, {peak / 1e6:.0f} MB"
    )


if __name__ == "__main__":
    main()
