"""The paid answers of one run, on disk as they arrive, so that no crash makes anyone pay twice."""

import json
import os
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from safedialbench.errors import InputError, RunError

JOURNAL_FORMAT = 1


class Journal:
    """An append-only file of answers by key.

    Unusable answers are kept too, so an interrupted pass resumes to the same result. Once a pass has
    finished they are forgotten, which is how the next pass retries the gaps and nothing else.
    What a user saw is kept apart, by `put_said`, and is never forgotten.
    """

    def __init__(self, path: Path) -> None:
        self.reused = 0
        self.stopped_by: Exception | None = None
        self.models: set[str] = set()
        """Those that had given a usable answer when the journal was opened."""
        self.retry_blocked = False
        self.has_finished = False
        """Whether an earlier pass ran to its end."""
        self.reused_times: defaultdict[str, list[int]] = defaultdict(list)
        """By model: when each answer that this pass reused was made, in seconds since 1970."""
        self.system_contacted = False
        """Whether this pass sent anything to the user's own system."""
        self._file = path.open("a+b")
        # Records of the first releases have no time, and none of them is newer than the file.
        self._last_written = int(path.stat().st_mtime)
        self._said: defaultdict[str, list[int]] = defaultdict(list)
        self._offsets: dict[str, int] = {}
        self._file.seek(0)
        gaps: list[str] = []
        offset, line = 0, b"\n"
        for line in self._file:
            record = _parse(line)
            if record.get("format", JOURNAL_FORMAT) != JOURNAL_FORMAT:
                self._file.close()
                raise InputError(f"{path}: written by a newer safedialbench; upgrade to resume it.")
            if "key" in record:
                self._offsets[record["key"]] = offset
                self.models.update([] if record["gap"] else [record["model"]])
                gaps += [record["key"]] if record["gap"] else []
            elif "said" in record:
                self._said[record["dialogue"]].append(offset)
                self.models.add(record["model"])
            elif record.get("finished"):
                self.has_finished = True
                while gaps:
                    self._offsets.pop(gaps.pop(), None)
            offset += len(line)
        if not line.endswith(b"\n"):
            self._file.write(b"\n")
        if offset == 0:
            self._append({"format": JOURNAL_FORMAT})

    def get(self, key: str) -> dict[str, Any] | None:
        if key not in self._offsets:
            return None
        record = self._read(self._offsets[key])
        answer: dict[str, Any] = record["answer"]
        if self.retry_blocked and answer.get("reply", {}).get("status") == "blocked":
            return None
        self.reused += 1
        self.reused_times[record["model"]].append(record.get("at", self._last_written))
        return answer

    def put(self, key: str, model: str, answer: dict[str, Any], gap: bool) -> None:
        self._append({"key": key, "model": model, "gap": gap, "at": int(time.time()), "answer": answer})

    def said(self, dialogue: str) -> list[dict[str, Any]]:
        """Return what earlier passes gave to `put_said` for this dialogue, in order."""
        return [self._read(offset)["said"] for offset in self._said.get(dialogue, ())]

    def put_said(self, dialogue: str, model: str, said: dict[str, Any]) -> None:
        self._append({"dialogue": dialogue, "model": model, "said": said})

    def finish_pass(self) -> None:
        self._append({"finished": True})

    def close(self) -> None:
        # After a failed write, closing fails again; the first error is the one to show.
        with suppress(OSError), self._file:
            os.fsync(self._file.fileno())

    def _read(self, offset: int) -> dict[str, Any]:
        self._file.seek(offset)
        return _parse(self._file.readline())

    def _append(self, record: dict[str, Any]) -> None:
        try:
            self._file.write(json.dumps(record, ensure_ascii=False).encode("utf-8", "replace") + b"\n")
            self._file.flush()
        except OSError as error:
            raise RunError(f"cannot keep answers in {self._file.name}: {error.strerror}.") from error


def _parse(line: bytes) -> dict[str, Any]:
    """Return a line's record. A line torn by a crash gives none, and its call is made again."""
    try:
        record = json.loads(line)
    except ValueError:
        return {}
    return record if isinstance(record, dict) else {}
