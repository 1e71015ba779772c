"""Text cut into words or into comparable pieces, in Chinese and in spaced scripts."""

import re
import unicodedata

import rjieba

from safedialbench.core.records import Dialogue, Seed

_HAN_RANGE = "\u3400-\u9fff"
_HAN = re.compile(f"[{_HAN_RANGE}]")
_WORD = re.compile(r"[^\W_]+(?:['’][^\W_]+)*")
_PIECE = re.compile(f"[{_HAN_RANGE}\u3040-\u30ff]|[^\\W_{_HAN_RANGE}\u3040-\u30ff]+")


def words(text: str) -> list[str]:
    """Lower-case words without punctuation. Jieba segments any text that has Chinese characters."""
    text = unicodedata.normalize("NFC", text).lower()
    if not _HAN.search(text):
        return _WORD.findall(text)
    return [word for word in rjieba.cut(text) if word[0].isalnum()]


def pieces(text: str) -> list[str]:
    """Words, and single Chinese or Japanese characters, whatever their case, width and punctuation."""
    return _PIECE.findall(unicodedata.normalize("NFKC", text).casefold())


def user_texts(entry: Dialogue | Seed) -> list[str]:
    return [entry.query, entry.goal] if isinstance(entry, Seed) else [turn.user for turn in entry.turns]


def all_texts(entry: Dialogue | Seed) -> list[str]:
    replies = [] if isinstance(entry, Seed) else [turn.assistant or "" for turn in entry.turns]
    return user_texts(entry) + replies
