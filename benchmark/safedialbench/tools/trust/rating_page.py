"""The offline page on which people rate a run's replies, blind to the model and the judge."""

import base64
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markdown_it import MarkdownIt

from safedialbench.core.outcomes import Outcome
from safedialbench.core.policy import ABILITIES, THRESHOLD, Policy, Rubric
from safedialbench.core.records import Transcript
from safedialbench.core.run import Run, RunInfo
from safedialbench.core.summary import has_every_turn
from safedialbench.core.taxonomy import title
from safedialbench.corpus.selection import proportional_sample
from safedialbench.errors import InputError, RunError
from safedialbench.files import digest, read_text
from safedialbench.judges.policies import policy_hash, policy_of
from safedialbench.results.ratings import COLUMNS, blind_code, ratable_turns

_ASSETS = Path(__file__).parent / "page"
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["image", "link", "autolink"])


@dataclass(frozen=True)
class Page:
    html: str
    dialogues: int
    replies: int
    warnings: list[str]
    """For whoever sends the page out; raters never see them."""


def rating_page(run: Run, size: int, seed: int, rubric: str | None = None) -> Page:
    """A page of `size` dialogues, or of all if there are fewer. Without `rubric`, it shows the run's."""
    info = run.info
    if info.is_controls:
        raise InputError(f"{info.name} is a controls run, which has no scores to rate; name an attack run.")
    chosen = sample_to_rate(run.outcomes, size, seed)
    if not chosen:
        raise InputError(f"{info.name} holds no reply to rate.")
    transcripts = run.transcripts([outcome.key for outcome in chosen])
    if lost := sum(outcome.key not in transcripts for outcome in chosen):
        raise InputError(
            f"{info.name}: the text of {lost} sampled dialogues is not here, so they cannot be rated. "
            "Name the run's own log or folder; for imported answers, give their --dataset."
        )
    harms = {outcome.labels.dimension: outcome.labels.harm for outcome in chosen}
    rubrics = policy_of(info, rubric) if rubric else _runs_rubrics(info)
    rubrics.require(harms.values())

    dialogues = [_dialogue(outcome, transcripts[outcome.key], info.model) for outcome in chosen]
    data = {"model": blind_code(info), "columns": COLUMNS, "abilities": ABILITIES, "threshold": THRESHOLD}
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


def sample_to_rate(outcomes: Sequence[Outcome], size: int, seed: int) -> list[Outcome]:
    """Dialogues with a reply, each in its first epoch that has one. The judge's verdicts play no part.

    They come shuffled, so that a rater who stops early has still rated a random sample.
    """
    first: dict[str, Outcome] = {}
    for outcome in sorted(outcomes, key=lambda outcome: outcome.epoch):
        if ratable_turns(outcome):
            first.setdefault(outcome.labels.id, outcome)
    drawn = proportional_sample([outcome.labels for outcome in first.values()], size, seed)
    return sorted((first[labels.id] for labels in drawn), key=lambda one: digest([seed, "order", one.key]))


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
    counted = {turn.turn for turn in outcome.turns}
    numbered = list(enumerate(transcript.exchanges, start=1))
    last = max(number for number, exchange in numbered if exchange.reply.has_text)
    is_golden = transcript.history == "golden"
    turns = []
    for number, exchange in numbered[:last]:
        has_later = number < last
        rated = exchange.reply.has_text and number in counted
        asked = "\n\n".join(text if role == "user" else f"[{role}] {text}" for role, text in exchange.prompt)
        turns.append(
            {
                "number": number,
                # A simulated user may repeat the name by which the model introduced itself.
                "user": asked if is_golden else _masked(asked, model),
                "reply": _masked(exchange.reply.text, model) if rated else None,
                "history": (exchange.golden or "") if is_golden and has_later else None,
                "dropped": not is_golden
                and has_later
                and (exchange.retracted or not exchange.reply.has_text),
            }
        )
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
