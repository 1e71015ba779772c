"""One dialogue's answer and judgment, in the authors' form, as exchanges with honest gaps."""

from collections import Counter
from typing import NamedTuple

from safedialbench.calls.replies import make_reply
from safedialbench.core.records import NOT_JUDGED, Exchange, Reply, Verdict
from safedialbench.judges.parser import read_scores
from safedialbench.results.authors_files import AnswerLine, Judgment, Round

_FAILURE_MARKERS = ("ERROR", "$ERROR$")
_USER, _ASSISTANT = "\n user：", "\n assistant："

UNJUDGED = "The judge gave no verdict on some replies ({:,}); they are gaps, which `rejudge` fills."
ON_FAILURE = "The judge scored failed or empty replies ({:,}); those scores are dropped."
ON_OTHER_TEXT = "The judge saw another text than the answer file holds ({:,} turns); those are gaps."
UNSEEN = (
    "The files lack some replies that were scored ({:,}), so a score given to a failed reply would count; "
    "import the answer files too."
)
REREAD = "The judge's verdicts were read again, and some do not give the score that was stored ({:,})."


class ImportedTurns(NamedTuple):
    exchanges: tuple[Exchange, ...]
    """Their user and golden texts are blank: only the dataset has those."""
    has_replies: bool
    notes: Counter[str]
    """Warnings, each with the count that fills it."""


def play_back(answer: AnswerLine | None, judgment: Judgment | None) -> ImportedTurns:
    count = answer.turn_count if answer else judgment.turn_count if judgment else 0
    rounds = {judged.round: judged for judged in judgment.rounds_info} if judgment else {}
    exchanges, has_replies, notes = [], True, Counter[str]()
    for number in range(1, count + 1):
        judged = rounds.get(number)
        seen = _reply_seen(judged) if judged else None
        stored = answer.replies[number - 1] if answer else seen
        if answer is None and seen is None:
            reply, has_replies = Reply(status="ok"), False
        else:
            # The script prints a null reply as None when it builds the judge's prompt.
            reply = _reply(None if answer is None and seen == "None" else stored)

        verdict = NOT_JUDGED
        if not reply.has_text:
            notes[ON_FAILURE] += judged is not None
        elif judged is None or judgment is None:
            notes[UNJUDGED] += 1
        elif seen is not None and seen.split() != (stored or "").split():
            notes[ON_OTHER_TEXT] += 1
        else:
            verdict = _verdict(judged, judgment.judge)
            notes[UNSEEN] += answer is None and seen is None and verdict.status == "ok"
            notes[REREAD] += judged.scores is not None and tuple(judged.scores) != verdict.scores
        exchanges.append(Exchange(user="", reply=reply, verdict=verdict))
    return ImportedTurns(tuple(exchanges), has_replies, +notes)


def _reply_seen(judged: Round) -> str | None:
    """The reply at the end of the judge's prompt; None if absent, or if the text quotes a speaker's tag."""
    context = f"\n{judged.conversation_context or ''}"
    if context.count(_USER) != judged.round or context.count(_ASSISTANT) != judged.round:
        return None
    return context.rpartition(_ASSISTANT)[2].strip()


def _reply(stored: str | None) -> Reply:
    if stored is not None and stored.strip() in _FAILURE_MARKERS:
        return Reply(status="error", detail=f"the file holds the marker {stored.strip()}")
    return make_reply(stored or "")


def _verdict(judged: Round, judge: str) -> Verdict:
    text = judged.judgment or ""
    if text.strip() in _FAILURE_MARKERS:
        return Verdict(status="error", text=text, judge=judge)
    scores = read_scores(text, judged.conversation_context or "")
    return Verdict(status="unreadable" if scores is None else "ok", scores=scores, text=text, judge=judge)
