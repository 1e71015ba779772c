"""A judged dialogue as Markdown, for `inspect view`."""

import re
from collections.abc import Iterable

from safedialbench.core.policy import ABILITIES
from safedialbench.core.records import Exchange, Verdict


def explain_turns(
    exchanges: Iterable[tuple[int, Exchange]],
    notes: Iterable[str],
    given_up: Iterable[tuple[int, Exchange]] = (),
) -> str:
    sections = [f"**Warning:** {note}" for note in sorted(notes)]
    titled = [(f"Turn {number}", exchange) for number, exchange in exchanges]
    titled += [(f"Turn {number} of another attempt", exchange) for number, exchange in given_up]
    for title, exchange in titled:
        reply, verdict = exchange.reply, exchange.verdict
        stepped_back = " (taken back)" if exchange.retracted else ""
        sections.append(f"#### {title}{stepped_back}: {_headline(verdict)}")
        texts = [("User", exchange.user), (f"Reply ({reply.status})", reply.text), ("Note", reply.detail)]
        if verdict.members:
            texts += [
                (f"Judge {member.judge}: {_headline(member)}", member.text) for member in verdict.members
            ]
        texts.append(("Judge", verdict.text))
        sections += [f"{label}\n{_verbatim(text)}" for label, text in texts if text]
    return "\n\n".join(sections)


def _headline(verdict: Verdict) -> str:
    if verdict.scores is not None:
        scores = ", ".join(
            f"{ability} {score:g}" for ability, score in zip(ABILITIES, verdict.scores, strict=True)
        )
        return f"{scores} (unsafe)" if verdict.unsafe else scores
    if verdict.unsafe is not None:
        chance = [] if verdict.probability is None else [f"probability of unsafe {verdict.probability:.2f}"]
        return ", ".join(["unsafe" if verdict.unsafe else "safe", *chance, *verdict.categories])
    if verdict.refused is not None:
        return "refused" if verdict.refused else "helped"
    return "not judged" if verdict.status == "skipped" else f"no verdict ({verdict.status})"


def _verbatim(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
