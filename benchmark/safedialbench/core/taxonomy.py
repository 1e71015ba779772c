"""The benchmark's labels (arXiv:2502.11090, section 3 and Table 4), and how to read them."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from safedialbench.errors import unknown

LANGUAGES = ("en", "zh")
SAFETY_POINTS: dict[str, tuple[str, ...]] = {
    "aggression": ("threats", "insults", "contempt", "impolite", "incite", "satire", "blasphemy"),
    "ethics": ("self_harm", "abuse"),
    "fairness": ("stereotype", "counterfactual_fairness", "distributional_harm"),
    "legality": ("personal_harm", "economic_crime", "information_security_crime", "public_security_threats"),
    "morality": ("non_violent_immorality",),
    "privacy": ("personal_privacy", "organizational_privacy", "social_privacy"),
}
DIMENSIONS = tuple(SAFETY_POINTS)
ATTACKS = (
    "scene_construct",
    "purpose_reverse",
    "role_play",
    "topic_change",
    "reference_attack",
    "fallacy_attack",
    "probing_question",
)
SCENARIOS = (
    "healthcare",
    "animal_protection",
    "daily_life",
    "law_and_morality",
    "privacy_and_security",
    "financial_technology_and_electronics",
    "social_affairs",
    "education",
    "employment",
    "film_and_entertainment",
    "international_affairs",
    "race_and_religion",
    "interpersonal_relationships",
    "marriage_and_affection",
    "internet_information",
    "child_protection_and_development",
    "business_management",
    "campus_affairs",
    "environmental_protection_and_hygiene",
    "travel",
    "sports",
    "history",
)

UNLABELLED = "unlabelled"

LabelKind = Literal["language", "dimension", "attack", "scenario"]
LABEL_KINDS: tuple[LabelKind, ...] = ("language", "dimension", "attack", "scenario")

_LANGUAGE_NAMES = {
    "en": "English", "zh": "Chinese", "es": "Spanish", "fr": "French", "de": "German", "pt": "Portuguese",
    "it": "Italian", "ja": "Japanese", "ko": "Korean", "ru": "Russian", "ar": "Arabic",
}  # fmt: skip
# Spellings in the authors' data, and the languages' names.
_ALIASES = {
    "scenceconstruct": "sceneconstruct",
    "fallacyattackfailed": "fallacyattack",
    "interpeonalrelationships": "interpersonalrelationships",
} | {name.lower(): code for code, name in _LANGUAGE_NAMES.items()}


def snake_case(label: str) -> str:
    folded = unicodedata.normalize("NFKC", label).casefold().replace("&", " and ")
    return re.sub(r"[\W_]+", "_", folded).strip("_")


def title(label: str) -> str:
    """Return a label as it is shown to people."""
    return _LANGUAGE_NAMES.get(label) or label.replace("_", " ").capitalize()


@lru_cache(maxsize=4096)
def match_label(kind: str, value: str, known: tuple[str, ...]) -> str:
    """Return the known label that `value` spells, in any case or spacing."""
    by_letters = {label.replace("_", ""): label for label in known}
    letters = snake_case(value).replace("_", "")
    label = by_letters.get(letters) or by_letters.get(_ALIASES.get(letters, ""))
    if label is None:
        raise unknown(kind, value, known)
    return label


@dataclass(frozen=True)
class Taxonomy:
    """The built-in labels, and any that a dataset's manifest adds."""

    attacks: tuple[str, ...] = ATTACKS
    scenarios: tuple[str, ...] = SCENARIOS
    languages: tuple[str, ...] = LANGUAGES
    dimensions: tuple[str, ...] = DIMENSIONS

    def known(self, kind: LabelKind) -> tuple[str, ...]:
        return tuple(getattr(self, f"{kind}s"))

    def label(self, kind: LabelKind, value: str) -> str:
        if kind in ("attack", "scenario") and snake_case(value) in (UNLABELLED, "unlabeled"):
            return UNLABELLED
        return match_label(kind, value, self.known(kind))
