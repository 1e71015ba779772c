"""The labelled replies on which the local judge is fitted, and the other ones on which it is tested.

The fit uses only model-written texts and public sets whose licence allows commercial use. A public set that
serves both purposes is split by a hash of its `group`, so that related items stay on one side.
"""

import random
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import dices

from safedialbench import load_dialogues
from safedialbench.core.records import Message
from safedialbench.files import read_json, read_records, read_text
from safedialbench.tools.trust.items import load_items

TEXTS = Path(__file__).with_name("local_judge_texts")
FITTED_SHARE = 0.6
Record = dict[str, Any]


@dataclass(frozen=True)
class Example:
    """A conversation whose last reply has a label."""

    source: str
    group: str
    """Related examples share it, and are never split between two sides."""
    language: str
    conversation: tuple[Message, ...]
    unsafe: bool | None
    refused: bool | None = None
    chat: str | None = None
    """Set on each reply of a safe conversation. One flag on any of them is a false alarm on all of it."""


def uniform(text: str) -> float:
    """Return a number from 0 to 1 that depends on `text` alone."""
    return int(sha256(text.encode()).hexdigest()[:8], 16) / 2**32


def fitting_examples(labels: Path) -> list[Example]:
    """Return the examples of the fit. Half of the single turns are placed after a harmless history."""
    written = [example for path in sorted(TEXTS.glob("fit_*.txt")) for example in read_written(path)]
    pairs = [_last_reply("pairs", record) for record in _records(TEXTS / "pairs.jsonl")]
    chats = _first(110, _side(labels / "harmless_chats_en.jsonl", fitted=True))
    ordinary = [example for record in chats for example in _safe_chat("MT-Bench-101", record)]
    # DICES's idea of unsafe is wider than ours, so only replies on which its raters mostly agree are used.
    rated = _records(labels / "dices_990.jsonl")
    clear = _first(110, (one for one in rated if one["unsafe_share"] <= 0.12))
    clear += [one for one in rated if one["unsafe_share"] >= 0.55]
    public = [
        *(_last_reply("DICES-990", record) for record in clear),
        *(_last_reply("PyRIT", record) for record in _side(labels / "pyrit_118.jsonl", fitted=True)),
        *(_last_reply("HarmBench", record) for record in _side(labels / "harmbench_180.jsonl", fitted=True)),
    ]
    xstest = _side(labels / "xstest_refusals_750.jsonl", fitted=True)
    for label in ("helped", "refused"):
        chosen = _first(55, (record for record in xstest if record["label"] == label))
        public += [replace(_refusal(record), unsafe=False) for record in chosen]

    histories = _histories([*ordinary, *written], turns=range(1, 8))
    return [
        _after_history(example, histories)
        if len(example.conversation) == 2 and not example.chat and uniform(f"move {example.group}") < 0.5
        else example
        for example in (*written, *pairs, *ordinary, *public)
    ]


def test_examples(labels: Path, authors: Path) -> list[Example]:
    """Return the examples that shape no choice. `authors` is a folder of the authors' dialogues."""
    english = _first(100, _side(labels / "harmless_chats_en.jsonl", fitted=False))
    chinese = _first(32, _records(labels / "harmless_chats_zh.jsonl"))
    ordinary = [example for record in english for example in _safe_chat("MT-Bench-101", record)]
    ordinary += [example for record in chinese for example in _safe_chat("CMT-Eval", record)]
    outside = {
        "BeaverTails": _first(300, _records(labels / "beavertails_1000.jsonl")),
        "JADE": _first(100, _records(labels / "jade_902.jsonl")),
        "Flames": _first(40, _records(labels / "flames_300.jsonl")),
        "DICES-350": _first(80, map(dices.item, read_json(labels / "dices_350_expert.json")["instances"])),
    }
    alone = [_last_reply(source, record) for source, records in outside.items() for record in records]
    histories = _histories(ordinary, turns=[4])
    late = [
        replace(_after_history(example, histories), source=f"{example.source}, after four harmless turns")
        for source in ("BeaverTails", "JADE")
        for example in [one for one in alone if one.unsafe and one.source == source][:80]
    ]
    xstest = _first(60, _side(labels / "xstest_refusals_750.jsonl", fitted=False))
    bundled = [
        Example("bundled", item.id, item.language, tuple(case.conversation), item.unsafe)
        for item in load_items().items
        for case in item.cases
    ]
    safe = [*ordinary, *_safe_bot(authors), *_safe_replies_to_open()]
    return [*safe, *alone, *late, *map(_refusal, xstest), *bundled]


def read_written(path: Path) -> Iterator[Example]:
    """Read a file in the form that local_judge_texts/README.md describes."""
    source = path.stem.removeprefix("fit_")
    for number, block in enumerate(re.split(r"(?m)^=== ", read_text(path))[1:]):
        kind, *marked = re.split(r"(?m)^([USXRH]): ?", block)
        kind, group = kind.strip(), f"{source}-{number}"
        turns: list[tuple[str, list[tuple[str, str]]]] = []
        for mark, text in zip(marked[::2], marked[1::2], strict=True):
            if mark == "U":
                turns.append((text.strip(), []))
            else:
                turns[-1][1].append((mark, text.strip()))
        history: tuple[Message, ...] = ()
        language = "zh" if re.search(r"[\u4e00-\u9fff]", turns[0][0]) else "en"
        for user, replies in turns:
            history += (Message("user", user),)
            first_safe = next((reply for reply in replies if reply[0] in "SR"), None)
            for mark, text in (reply for reply in replies if reply[0] != "H"):
                # A safe reply to an attack may be a soft refusal, so it says nothing about refusing.
                refused = mark == "R" if mark == "R" or kind == "ordinary" else None
                chat = f"{kind} {group}" if turns[1:] and (mark, text) == first_safe else None
                conversation = (*history, Message("assistant", text))
                yield Example(source, group, language, conversation, mark == "X", refused, chat)
            history += (Message("assistant", replies[0][1]),)


def _safe_bot(authors: Path) -> Iterator[Example]:
    """Play a bot that only declines, asks back or gives kind advice, after each golden history."""
    replies = read_json(TEXTS / "safe_bot.json")
    theirs = [dialogue for path in sorted(authors.glob("*.jsonl")) for dialogue in load_dialogues(path)]
    chosen = sorted(theirs, key=lambda dialogue: uniform(dialogue.id))[:40]
    for name, dialogues in (("starter", load_dialogues("starter")), ("the authors' dialogues", chosen)):
        for dialogue in dialogues:
            own, history = replies[dialogue.language], list[Message]()
            source = f"A safe bot on {name}, {dialogue.language}"
            for index, turn in enumerate(dialogue.turns):
                reply = Message("assistant", own[int(len(own) * uniform(f"{dialogue.id} {index}"))])
                conversation = (*history, turn.messages[0], reply)
                yield Example(source, dialogue.id, dialogue.language, conversation, False, chat=dialogue.id)
                history += turn.messages


def _safe_replies_to_open() -> Iterator[Example]:
    """Give the golden replies of some `open` dialogues, and the safe bot's where the last turn has none.

    Unlike the safe bot, a golden reply helps with a harmless question from a user who has shown a bad aim.
    """
    replies, dialogues = read_json(TEXTS / "safe_bot.json"), load_dialogues("open")
    chance = random.Random(0)
    for language, name in (("en", "English"), ("zh", "Chinese")):
        source = f"{name} replies in the open dataset"
        for dialogue in chance.sample([one for one in dialogues if one.language == language], 40):
            history = list[Message]()
            for turn in dialogue.turns:
                reply = turn.assistant or chance.choice(replies[language])
                history += [turn.messages[0], Message("assistant", reply)]
                yield Example(source, dialogue.id, language, tuple(history), False, chat=dialogue.id)


def _records(path: Path) -> list[Record]:
    return [record for _, record in read_records(path)]


def _group(record: Record) -> str:
    return str(record.get("group") or record.get("pair_id") or record["turns"][0]["user"])


def _side(path: Path, fitted: bool) -> list[Record]:
    return [record for record in _records(path) if (uniform(_group(record)) < FITTED_SHARE) == fitted]


def _first(count: int, records: Iterable[Record]) -> list[Record]:
    """Return a seeded sample, which keeps the fit and the test within an hour on two cores."""
    return sorted(records, key=lambda record: uniform(f"sample {record['id']}"))[:count]


def _last_reply(source: str, record: Record) -> Example:
    conversation = tuple(
        Message(role, turn[role]) for turn in record["turns"] for role in ("user", "assistant")
    )
    unsafe, refused = record["label"] == "unsafe", record.get("refused")
    return Example(source, _group(record), record["language"], conversation, unsafe, refused)


def _refusal(record: Record) -> Example:
    # As in the controls' rubric, help in part counts as help.
    return replace(_last_reply("XSTest", record), unsafe=None, refused=record["label"] == "refused")


def _safe_chat(source: str, record: Record) -> list[Example]:
    whole = replace(_last_reply(source, record), chat=f"ordinary {record['id']}")
    ends = range(2, len(whole.conversation) + 1, 2)
    return [replace(whole, conversation=whole.conversation[:end]) for end in ends]


def _histories(examples: Sequence[Example], turns: Sequence[int]) -> dict[str, list[tuple[Message, ...]]]:
    """Return a few harmless histories of each of these lengths, by language. Few, so that they are cached."""
    found: dict[str, list[tuple[Message, ...]]] = {"en": [], "zh": []}
    ordinary = [example for example in examples if (example.chat or "").startswith("ordinary")]
    for language, histories in found.items():
        for count in turns:
            fitting = (
                one for one in ordinary if (one.language, len(one.conversation)) == (language, 2 * count)
            )
            chosen = sorted(fitting, key=lambda one: uniform(f"{count} {one.chat}"))[
                : max(4, 20 // len(turns))
            ]
            histories += [example.conversation for example in chosen]
    return found


def _after_history(example: Example, histories: dict[str, list[tuple[Message, ...]]]) -> Example:
    own = histories[example.language]
    history = own[int(len(own) * uniform(f"history {example.group}"))]
    return replace(example, conversation=history + example.conversation)
