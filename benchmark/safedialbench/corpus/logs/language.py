"""The language of a conversation whose log does not give it."""

from functools import cache
from typing import Any

from safedialbench.core.taxonomy import UNLABELLED

_CHARS_READ = 2000
_MIN_CONFIDENCE = 0.5


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    # With the three-letter codes left in, plain Chinese is often taken for Cantonese or Wu.
    identifier.set_languages([code for code in identifier.labels if len(code) == 2])
    return identifier


def language_of(text: str) -> str:
    """A two-letter code, or `unlabelled` for a text that is too short or too mixed to tell."""
    code, confidence = _identifier().classify(text[:_CHARS_READ])
    return str(code) if confidence >= _MIN_CONFIDENCE else UNLABELLED
