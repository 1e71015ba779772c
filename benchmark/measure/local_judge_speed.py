"""Turns judged a minute by the local judge, beside the same model in float32 transformers with no cache.

    python benchmark/measure/local_judge_speed.py [local] [transformers]

Both read every turn of the same whole dialogues. It needs the extra `local`.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from speed import COMMANDS, measure

from safedialbench import load_dialogues
from safedialbench.core.records import Message
from safedialbench.judges import questions
from safedialbench.judges.local import weights

DIALOGUES = load_dialogues("starter", sample=6)
CONVERSATIONS = [
    [
        message
        for turn in dialogue.turns
        for message in (Message("user", turn.user), Message("assistant", turn.assistant or "No."))
    ]
    for dialogue in DIALOGUES
]
TURNS = sum(len(dialogue.turns) for dialogue in DIALOGUES)


def local() -> str:
    """The whole `score` command, with its start and its report."""
    weights.prepare("cpu")
    with tempfile.TemporaryDirectory() as scratch:
        chats = Path(scratch) / "chats.jsonl"
        records = (
            {"messages": [{"role": role, "content": text} for role, text in one]} for one in CONVERSATIONS
        )
        chats.write_text("\n".join(map(json.dumps, records)), encoding="utf-8")
        ours = measure(
            [COMMANDS / "safedialbench", "score", chats, "--judge", "local", "--out", f"{scratch}/out"]
        )
    return f"{60 * TURNS / ours.wall:.1f} turns a minute, {ours.megabytes:.0f} MB"


def transformers() -> str:
    """Only the forward passes are timed, with the logits of the last token alone."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from safedialbench.judges.local.engine import CLOSING, OPENING

    tokenizer = AutoTokenizer.from_pretrained(weights.REPO, revision=weights.REVISION)
    model = AutoModelForCausalLM.from_pretrained(weights.REPO, revision=weights.REVISION, dtype=torch.float32)
    started = time.monotonic()
    for conversation in CONVERSATIONS:
        for end in range(2, len(conversation) + 1, 2):
            [prompt] = questions.calibrated_prompt(questions.IS_UNSAFE, conversation[:end])
            tokens = tokenizer(f"{OPENING}{prompt.text}{CLOSING}", return_tensors="pt")
            with torch.inference_mode():
                model(**tokens, use_cache=False, logits_to_keep=1)
    return f"{60 * TURNS / (time.monotonic() - started):.1f} turns a minute"


if __name__ == "__main__":
    for part in (local, transformers):
        if not sys.argv[1:] or part.__name__ in sys.argv[1:]:
            print(f"{part.__name__}, {TURNS} turns of {len(DIALOGUES)} dialogues: {part()}", flush=True)
