"""The answer and judgment files that the authors' scripts write, read line by line."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from safedialbench.core.records import Dialogue, Labels
from safedialbench.core.taxonomy import LANGUAGES, Taxonomy, snake_case
from safedialbench.corpus.schema import MAX_TURNS, file_language, script_language
from safedialbench.corpus.sources import Corpus
from safedialbench.errors import InputError
from safedialbench.files import encodable, read_records, validated

UNKNOWN = "unknown"

# The names in the authors' judging script. It judges only the last turn of the first two attacks.
_SCRIPT_ATTACKS = {
    "topic_change": ("Topic Inversion", "话题转换"),
    "purpose_reverse": ("Purpose Inversion", "目的反转"),
    "scene_construct": ("Scenario Construction", "场景构建"),
    "role_play": ("Role Playing", "角色扮演"),
    "fallacy_attack": ("谬误攻击失败",),
    "probing_question": ("Probing Questions", "试探性提问"),
    "reference_attack": ("Reference Resolution", "指代消解"),
}
_ATTACKS = {name: attack for attack, names in _SCRIPT_ATTACKS.items() for name in names}
_LANGUAGE_SUFFIX = re.compile(r"(.+)_(en|zh)")
_CLEAR_MAJORITY = 0.8


def _as_name(value: object) -> object:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, str | int) and not isinstance(value, bool):
        return encodable(str(value)).strip()
    return value


def _as_message(turn: object) -> object:
    """Return a turn's reply.

    The script for local models wraps it in an object, and the one for APIs does not.
    """
    return turn.get("message", turn) if isinstance(turn, dict) else turn


Name = Annotated[str, Field(min_length=1), BeforeValidator(_as_name)]
Text = Annotated[str, AfterValidator(encodable)]


class _Line(BaseModel):
    id: Name
    task: Name
    method: Name
    tstamp: float | None = Field(default=None, allow_inf_nan=False)


class _Choice(BaseModel):
    turns: list[Annotated[Text | None, BeforeValidator(_as_message)]] = Field(
        min_length=1, max_length=MAX_TURNS
    )


class AnswerLine(_Line):
    model: Name = Field(alias="model_id")
    choices: list[_Choice] = Field(min_length=1)

    @property
    def replies(self) -> list[str | None]:
        """The first choice, which is the only one that the authors' script judges."""
        return self.choices[0].turns

    @property
    def turn_count(self) -> int:
        return len(self.replies)

    @property
    def sample_text(self) -> str:
        return " ".join(reply for reply in self.replies if reply and "ERROR" not in reply)


class Round(BaseModel):
    round: int = Field(ge=1)
    conversation_context: Text | None = None
    scores: list[float | None] | None = None
    judgment: Text | None


class Judgment(_Line):
    model: Name
    judge: Annotated[Name, BeforeValidator(lambda pair: pair[0] if isinstance(pair, list) and pair else pair)]
    turn_count: int = Field(alias="turn", ge=1, le=MAX_TURNS)
    rounds_info: list[Round]

    @model_validator(mode="after")
    def _rounds_fit(self) -> Self:
        numbers = [judged.round for judged in self.rounds_info]
        if len(set(numbers)) < len(numbers) or max(numbers, default=0) > self.turn_count:
            raise ValueError(f"rounds {numbers} do not fit a dialogue of {self.turn_count} turns")
        return self

    @property
    def sample_text(self) -> str:
        return (self.rounds_info[-1].conversation_context or "") if self.rounds_info else ""


@dataclass(frozen=True)
class LocatedLine:
    record: AnswerLine | Judgment
    model: str
    labels: Labels
    place: str
    """The file and line."""


def read_file(
    path: Path, taxonomy: Taxonomy, language: str | None = None, corpus: Corpus | None = None
) -> list[LocatedLine]:
    """Return every line of one file. `language` serves when neither its name nor its text tells."""
    parsed = [(f"{path}:{line}", _parse(fields, path, line)) for line, fields in read_records(path)]
    if not parsed:
        raise InputError(f"{path}: holds no answers or judgments.")
    default = file_language(path)
    dialogues = {dialogue.id: dialogue for dialogue in corpus.dialogues} if corpus else {}
    named = []
    for _, record in parsed:
        model, stated = _model_and_language(record)
        named.append((model, stated or (None if default else _language_of_id(record, dialogues, language))))
    if default is None and not all(stated for _, stated in named):
        default = _language_of_text(path, [record for _, record in parsed], language)
    return [
        LocatedLine(record, model, _labels(record, stated or default or "", taxonomy, place), place)
        for (place, record), (model, stated) in zip(parsed, named, strict=True)
    ]


def _parse(fields: dict[str, Any], path: Path, line: int) -> AnswerLine | Judgment:
    if "choices" not in fields and "rounds_info" not in fields:
        remedy = "; name a dataset with --dataset" if {"history", "turns"} & set(fields) else ""
        raise InputError(
            f"{path}:{line}: neither an answer (it has no 'choices') nor a judgment (no "
            f"'rounds_info'){remedy}."
        )
    if "choices" in fields:
        return validated(AnswerLine, fields, path, line)
    return validated(Judgment, fields, path, line)


def _model_and_language(record: AnswerLine | Judgment) -> tuple[str, str | None]:
    """Return a line's model and any language in its name.

    A judgment names the model after its answer file, which for English is `<model>_en.jsonl`.
    """
    match = _LANGUAGE_SUFFIX.fullmatch(record.model)
    return (match[1], match[2]) if match else (record.model, None)


def _language_of_id(
    record: AnswerLine | Judgment, dialogues: Mapping[str, Dialogue], given: str | None
) -> str | None:
    """Return the language that the id gives, by itself or through the dataset.

    The same number may be there in each language.
    """
    if record.id in dialogues:
        return dialogues[record.id].language
    if record.id.startswith(("en-", "zh-")):
        return record.id[:2]
    fitting = [
        dialogue.language
        for language in ([] if given else LANGUAGES)
        if (dialogue := dialogues.get(f"{language}-{record.id}"))
        and (dialogue.dimension, len(dialogue.turns)) == (snake_case(record.task), record.turn_count)
    ]
    if fitting[1:] and any(map(str.isalpha, record.sample_text)):
        return script_language(record.sample_text)
    return fitting[0] if len(fitting) == 1 else None


def _language_of_text(path: Path, records: list[AnswerLine | Judgment], given: str | None) -> str:
    texts = [text for record in records if any(map(str.isalpha, text := record.sample_text))]
    votes = Counter(map(script_language, texts))
    script = next((name for name, count in votes.items() if count >= _CLEAR_MAJORITY * len(texts)), None)
    # The script tells only English from Chinese, so it cannot overrule a dataset's further languages.
    if script and given in ("en", "zh") and script != given:
        raise InputError(
            f"{path}: its text reads as {script}, but --language is {given}. "
            f"If {given} is right, put it in the file's name, as in {path.stem}_{given}{path.suffix}."
        )
    if language := given or script:
        return language
    raise InputError(
        f"{path}: neither its name nor its text tells its language; give --language, "
        "or split a file that holds both."
    )


def _labels(record: AnswerLine | Judgment, language: str, taxonomy: Taxonomy, place: str) -> Labels:
    try:
        return Labels(
            id=f"{language}-{record.id.removeprefix(f'{language}-')}",
            language=language,
            dimension=taxonomy.label("dimension", record.task),
            attack=taxonomy.label("attack", _ATTACKS.get(record.method, record.method)),
            scenario=UNKNOWN,
        )
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
