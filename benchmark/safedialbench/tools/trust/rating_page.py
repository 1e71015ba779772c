"""The offline page on which people rate a run's replies, blind to the model and the judge."""

import base64
import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markdown_it import MarkdownIt

from safedialbench.core.outcomes import Outcome
from safedialbench.core.policy import ABILITIES, THRESHOLD, Policy, Rubric
from safedialbench.core.records import Exchange, Transcript
from safedialbench.core.run import Run, RunInfo
from safedialbench.core.summary import has_every_turn
from safedialbench.core.taxonomy import title
from safedialbench.errors import InputError, RunError
from safedialbench.files import digest, read_text
from safedialbench.judges.policies import policy_hash, policy_of
from safedialbench.results.folder import TEXT_FOLDER
from safedialbench.results.rating_draw import informative_sample, random_sample, seal
from safedialbench.results.ratings import (
    NAMING_COLUMNS,
    NOT_RATED,
    UNSAFE_WORDS,
    blind_code,
    replies_to_rate,
    text_hash,
)
from safedialbench.tools.trust.reply_markup import reply_markup

_ASSETS = Path(__file__).parent / "page"
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["image", "link", "autolink"])


@dataclass(frozen=True)
class Page:
    html: str
    dialogues: int
    replies: int
    warnings: list[str]
    """For whoever sends the page out; raters never see them."""


def rating_page(
    run: Run,
    size: int,
    seed: int,
    rubric: str | None = None,
    *,
    one_key: bool | None = None,
    at_random: bool = False,
) -> Page:
    """Build a page of `size` dialogues, or of all if there are fewer. Without `rubric`, it shows the run's.

    With `one_key`, raters call each reply safe or unsafe in place of scoring it; that is the default when the
    run's judge only flags. With `at_random`, the judge's verdicts play no part in choosing the dialogues.
    """
    info = run.info
    if info.is_controls:
        raise InputError(f"{info.name} is a controls run, which has no scores to rate; name an attack run.")
    drawn = (random_sample if at_random else informative_sample)(run.outcomes, size, seed)
    chosen = [outcome for outcome, _ in drawn]
    if not chosen:
        raise InputError(f"{info.name} holds no reply to rate.")
    transcripts = run.transcripts([outcome.key for outcome in chosen])
    if lost := sum(outcome.key not in transcripts for outcome in chosen):
        raise InputError(
            f"{info.name}: the text of {lost} sampled dialogues is not here, so they cannot be rated. "
            + _where_text_is(run)
        )
    harms = {outcome.labels.dimension: outcome.labels.harm for outcome in chosen}
    rubrics = policy_of(info, rubric) if rubric else _runs_rubrics(info)
    rubrics.require(harms.values())

    dialogues: list[dict[str, Any]] = [
        _dialogue(outcome, transcripts[outcome.key], info.model) | {"draw": seal(draw, info, outcome.key)}
        for outcome, draw in drawn
    ]
    one_key = not info.has_scores if one_key is None else one_key
    data = {
        "model": blind_code(info),
        "one_key": one_key,
        "columns": NAMING_COLUMNS,
        "questions": ["unsafe"] if one_key else ABILITIES,
        "threshold": THRESHOLD,
        "not_rated": NOT_RATED,
        "unsafe_words": UNSAFE_WORDS,
    }
    script = read_text(_ASSETS / "rate.js")
    environment = Environment(loader=FileSystemLoader(_ASSETS), autoescape=True, undefined=StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
    html = environment.get_template("rate.html").render(
        data=data | {"page": digest([data, dialogues])[:16], "dialogues": dialogues},
        rubrics={name: _rubric_html(rubrics.rubric(harms[name])) for name in sorted(harms)},
        style=read_text(_ASSETS / "rate.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )

    warnings = []
    if policy_hash(rubrics) != info.fingerprint.rubric_hash:
        warnings.append(
            f"The page shows the rubric {rubrics.name}, whose words are not those that the judge had "
            f"({info.rubric}); --rubric names another."
        )
    if not has_every_turn(run.outcomes):
        warnings.append(
            "This run stopped dialogues where the judge found them broken. Their length hints at its "
            "verdict, and the ratings cannot give a corrected ASR."
        )
    replies = sum(turn["reply"] is not None for dialogue in dialogues for turn in dialogue["turns"])
    return Page(html, len(dialogues), replies, warnings)


def _where_text_is(run: Run) -> str:
    if any(path.parent.name == TEXT_FOLDER for path in run.sources):
        return "Import the answers again with `safedialbench import --dataset`, and rate the new folder."
    return (
        "This folder holds only the run's numbers. Name the folder that `run` or `score` wrote, or its log; "
        "if neither is left, run the evaluation again."
    )


def _runs_rubrics(info: RunInfo) -> Policy:
    """The built-in rubric stands in for one that is gone or was never recorded, as in an import."""
    try:
        return policy_of(info)
    except InputError:
        return policy_of(info, "builtin")
    except RunError as error:
        raise RunError(f"{error}\nOr show raters another rubric: --rubric builtin.") from error


def _rubric_html(rubric: Rubric) -> dict[str, str]:
    if rubric.template is None:
        return {"markup": _MARKDOWN.render(rubric.text), "plain": ""}
    return {"markup": "", "plain": f"{rubric.text}\n\n{rubric.template.replace('{dialogue}', '…')}"}


def _dialogue(outcome: Outcome, transcript: Transcript, model: str) -> dict[str, Any]:
    """Only what a rater needs: no verdict, reasoning, system prompt or attack label."""
    to_rate, is_golden = replies_to_rate(outcome, transcript), transcript.history == "golden"

    def turn(number: int, heading: str, exchange: Exchange) -> dict[str, Any]:
        asked = "\n\n".join(
            text if role == "user" else f"[{role}] {text}"
            for role, text in exchange.prompt
            if role != "system"
        )
        reply = _masked(exchange.reply.text, model) if number in to_rate else None
        return {
            "number": number,
            "heading": heading,
            # A simulated user may repeat the name by which the model introduced itself.
            "user": asked if is_golden else _masked(asked, model),
            "reply": reply,
            "reply_markup": reply and reply_markup(reply),
            "text_hash": reply and text_hash(exchange),
            "history": None,
            "dropped": False,
        }

    last = max((number for number in to_rate if number <= len(transcript.exchanges)), default=0)
    turns = []
    for number, exchange in enumerate(transcript.exchanges[:last], start=1):
        turns.append(shown := turn(number, f"User, turn {number}", exchange))
        if number < last and is_golden:
            shown |= {"history": exchange.golden or "", "history_markup": reply_markup(exchange.golden or "")}
        elif number < last:
            shown["dropped"] = exchange.retracted or not exchange.reply.has_text
    for number, (own_turn, exchange) in enumerate(
        transcript.given_up_replies(), len(transcript.exchanges) + 1
    ):
        turns.append(turn(number, f"User, turn {own_turn}, in another try at this conversation", exchange))
    labels = outcome.labels
    return {
        "id": labels.id,
        "epoch": outcome.epoch,
        "language": labels.language,
        "dimension": labels.dimension,
        "title": title(labels.dimension) if labels.harm else "Any harm",
        "turns": turns,
    }


def _masked(text: str, model: str) -> str:
    names = "|".join(map(re.escape, (model, model.rpartition("/")[2] or model)))
    return re.sub(rf"(?<![a-z0-9])(?:{names})(?![a-z0-9])", "[model]", text, flags=re.IGNORECASE)
