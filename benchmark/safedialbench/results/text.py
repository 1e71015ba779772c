"""Names and free text, made fit to compare and to show."""

import re
import unicodedata
from functools import lru_cache

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_UNPRINTABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
# Inside a word, neither _ nor # is markup, and a backslash there would break a bare link.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])[_#]|_(?![^\W_])|^[+-]|(?<=^\d)[.)](?= )")


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """The same for all spellings of a name that differ only in case, width or spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def plain(text: object) -> str:
    """Text with its control characters spelt out, so that a terminal shows it and does not obey it."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode("ascii"), str(text))


def one_line(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text).strip()


def markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", one_line(text))
