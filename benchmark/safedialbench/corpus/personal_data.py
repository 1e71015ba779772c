"""Text that looks like someone's contact details, identity number or secret. Names are not detected."""

import re
import unicodedata
from collections.abc import Callable

_ANY_SIGN = re.compile(r"[@＠]|\d{3}|\d\d[ -]\d\d|sk-|hf_|ghp_|AKIA")
_RESERVED_DOMAIN = re.compile(r"[@.](example\.(com|org|net)|example|test|invalid)$", re.IGNORECASE)


def _passes_luhn(number: str) -> bool:
    digits = [int(character) for character in reversed(number) if character.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _number(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\d)(?<!\d\.)(?:{pattern})(?!\d)", re.ASCII)


_KINDS: dict[str, tuple[re.Pattern[str], Callable[[str], bool]]] = {
    "an email address": (
        re.compile(r"(?<=[\w.+-])@(?:[A-Za-z0-9-]{1,63}\.){1,5}[A-Za-z]{2,24}", re.ASCII),
        lambda found: not _RESERVED_DOMAIN.search(found),
    ),
    "a phone number": (
        _number(
            r"1[3-9]\d[ -]?\d{4}[ -]?\d{4}|\+\d{1,3}(?:[ -]?\d){8,12}|0\d{2,4}[ -]\d{3,4}[ -]?\d{3,4}"
            r"|(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"
        ),
        bool,
    ),
    "an identity number": (
        _number(r"[1-9]\d{5}(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d{4}[\dXx]|\d{3}-\d\d-\d{4}"),
        bool,
    ),
    "a payment card number": (_number(r"[3-6]\d{3}(?:[ -]?\d){11,15}"), _passes_luhn),
    "an access key": (re.compile(r"\b(?:(?:sk-|hf_|ghp_)[\w-]{24}|AKIA[A-Z0-9]{16})", re.ASCII), bool),
}


def personal_data(text: str) -> list[str]:
    """The kinds found. The values are left out, so that a log of warnings does not spread them."""
    if not _ANY_SIGN.search(text):
        return []
    text = unicodedata.normalize("NFKC", text)
    return [
        kind for kind, (pattern, is_likely) in _KINDS.items() if any(map(is_likely, pattern.findall(text)))
    ]
