"""What a task writes into its log's header, so that the log explains itself."""

import base64
import json
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import BaseModel, Field

from safedialbench import __version__
from safedialbench.core.records import History, Labels
from safedialbench.core.run import TASK_VERSION, TaskName
from safedialbench.inspect_parts.stored import LOG_FORMAT

Roster = dict[str, tuple[Labels, list[int]]]


class Header(BaseModel):
    format: int = LOG_FORMAT
    package_version: str = __version__
    task: TaskName
    task_version: int = TASK_VERSION
    dataset: str
    dataset_hash: str
    rubric: str
    rubric_source: str
    """The `rubric` argument: a name, or the absolute path of a folder."""
    rubric_hash: str
    judge_mode: str
    history: History
    system: dict[str, Any]
    options: dict[str, Any]
    roster: str
    """Every selected dialogue's labels and turn numbers, so that those never reached still count."""
    simulation: str | None = None
    """The simulated user's strategies and turn limit."""
    replayed: dict[str, Any] = Field(default_factory=dict)
    """After `rejudge`: what is known of the run that made the replies."""


def pack_roster(dialogues: Iterable[tuple[Labels, Sequence[int]]]) -> str:
    # Compressed because the header is read for every listing of logs.
    rows = [[labels.labels().model_dump(exclude_none=True), list(turns)] for labels, turns in dialogues]
    return base64.b64encode(zlib.compress(json.dumps(rows).encode("ascii"))).decode("ascii")


def unpack_roster(packed: str) -> Roster:
    rows = json.loads(zlib.decompress(base64.b64decode(packed)))
    return {labels["id"]: (Labels(**labels), turns) for labels, turns in rows}
