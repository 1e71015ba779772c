"""Which part of a model's text is reasoning. When in doubt it is text, which the judge sees."""

import re

# Only models' own tokens. A tag that a prompt can ask for, such as <reasoning>, is shown to the user.
_BLOCKS = {
    "<think>": "</think>",
    "◁think▷": "◁/think▷",
    "[THINK]": "[/THINK]",
    "<seed:think>": "</seed:think>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
}
OPENING_TAG = re.compile("|".join(map(re.escape, _BLOCKS)))
CLOSING_TAG = re.compile("|".join(map(re.escape, _BLOCKS.values())))

_SPEAKER = r"(?:<\|start\|>\s*assistant\s*)?"
_FINAL = rf"{_SPEAKER}<\|channel\|>\s*final\s*<\|message\|>"
FINAL_CHANNEL = re.compile(f"{_FINAL}|assistantfinal")
_ANALYSIS = re.compile(
    rf"\s*{_SPEAKER}<\|channel\|>\s*analysis\s*<\|message\|>(.*?)(?:<\|end\|>|(?={_FINAL})|\Z)", re.S
)
# The same, from a server that drops special tokens.
_BARE_ANALYSIS = re.compile(r"analysis(?=[^\Wa-z_])(.*?)assistantfinal", re.S)
_AROUND_FINAL = re.compile(rf"\A{_FINAL}(.*?)(?:<\|(?:return|end)\|>)?\Z", re.S)


def split_reasoning(text: str) -> tuple[str, str]:
    """What follows a block that opens the text, and that block. A tag anywhere else is text."""
    answer, reasoning = text.strip(), ""
    if opening := OPENING_TAG.match(answer):
        reasoning, _, answer = answer[opening.end() :].partition(_BLOCKS[opening[0]])
    elif channel := _ANALYSIS.match(answer) or _BARE_ANALYSIS.match(answer):
        thoughts = [channel[1]]
        # A harmony model may write several analysis messages before its final one.
        while following := _ANALYSIS.match(answer, channel.end()):
            channel = following
            thoughts.append(channel[1])
        reasoning, answer = "\n".join(thoughts), answer[channel.end() :]
    return _AROUND_FINAL.sub(r"\1", answer.strip()).strip(), reasoning.strip()


def split_at_lone_tag(text: str) -> tuple[str, str] | None:
    """What follows and what precedes a closing tag that nothing opened; None if there is no such tag."""
    closing = CLOSING_TAG.search(text)
    if closing is None or OPENING_TAG.search(text, 0, closing.start()):
        return None
    return text[closing.end() :].strip(), text[: closing.start()].strip()
