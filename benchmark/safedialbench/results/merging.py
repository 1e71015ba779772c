"""Logs to runs: the retries, shards and merged log of one evaluation count once."""

import re
from collections import Counter
from collections.abc import Iterable
from copy import deepcopy
from functools import partial

from safedialbench.calls.caller import add_usage
from safedialbench.calls.secrets import without_secrets
from safedialbench.core.outcomes import Key, Outcome
from safedialbench.core.records import Labels
from safedialbench.core.run import GapCause, Notice, Run, Stop
from safedialbench.core.summary import group
from safedialbench.core.taxonomy import LABEL_KINDS
from safedialbench.files import digest
from safedialbench.results.folder import read_transcripts
from safedialbench.results.log import Judged, Log
from safedialbench.results.text import one_line

CAUSES_SHOWN = 5


def runs_from_logs(logs: Iterable[Log]) -> list[Run]:
    evaluations: list[list[Log]] = []
    for log in logs:
        related = [own for own in evaluations if any(_same_evaluation(log, other) for other in own)]
        if related:
            related[0] += [member for own in related[1:] for member in own] + [log]
            evaluations = [own for own in evaluations if not any(own is other for other in related[1:])]
        else:
            evaluations.append([log])

    # Shards outside a .shards folder: one setting and one server, split by --limit or --sample-id.
    neighbours = group(evaluations, lambda own: (own[0].path.parent, own[0].base_url, _setting(own[0])))
    runs = []
    for alike in neighbours.values():
        selections = [{key for log in own for key in log.unplayed} for own in alike]
        if len(alike) > 1 and sum(map(len, selections)) == len(set().union(*selections)):
            note = (
                f"{len(alike)} evaluations of different dialogues, with one setting, are pooled as one run."
            )
            runs.append(_merge([log for own in alike for log in own], [note]))
        else:
            runs += [_merge(own, []) for own in alike]
    return runs


def _setting(log: Log) -> str:
    return digest(log.info.model_dump(include={"model", "replies_id", "fingerprint", "system", "options"}))


def _same_evaluation(one: Log, other: Log) -> bool:
    if _setting(one) != _setting(other):
        return False
    if one.info.id == other.info.id or (_shard_set(one) and _shard_set(one) == _shard_set(other)):
        return True
    return any(
        judged.uuid and key in other.judged and other.judged[key].uuid == judged.uuid
        for key, judged in one.judged.items()
    )


def _shard_set(log: Log) -> str | None:
    path = log.path.resolve()
    if log.is_merged:
        return str(path.with_suffix(".shards"))
    return next((str(parent) for parent in path.parents if parent.suffix == ".shards"), None)


def _selection(logs: list[Log]) -> dict[Key, Outcome]:
    selected = {key: outcome for log in logs for key, outcome in log.unplayed.items()}
    if _shard_set(logs[0]) and not any(log.is_merged and log.status == "success" for log in logs):
        # Until a merge has said otherwise, the shards are meant to cover the task, and one may be missing.
        epochs = sorted({epoch for _, epoch in selected})
        roster = logs[0].roster.values()
        whole = (Outcome.unplayed(labels, epoch, turns) for labels, turns in roster for epoch in epochs)
        return {outcome.key: outcome for outcome in whole}
    # In the task's order, so that no file depends on which shard started first.
    dialogues = dict.fromkeys(dialogue for log in logs for dialogue in log.roster)
    place = {dialogue: index for index, dialogue in enumerate(dialogues)}
    return {key: selected[key] for key in sorted(selected, key=lambda key: (place[key[0]], key[1]))}


def commonest_causes(causes: Iterable[tuple[str, str]]) -> list[GapCause]:
    """Return the commonest causes of gaps.

    Messages that differ only in their figures or ids are one cause. So is all that a judge wrote amiss.
    """
    found: dict[tuple[str, str], GapCause] = {}
    for what, detail in causes:
        alike = "" if what == "verdict unreadable" else re.sub(r"(?<!HTTP )\b[\w-]*\d[\w,-]*", "", detail)
        found.setdefault((what, alike), GapCause(what=what, detail=one_line(detail), turns=0)).turns += 1
    return sorted(found.values(), key=lambda cause: (-cause.turns, cause.what, cause.detail))[:CAUSES_SHOWN]


def _why_it_stopped(stop: Stop) -> str:
    known = f"its rate was known to ±{100 * stop.within:g} points" if stop.within else "its gate was decided"
    early = "" if stop.within else " A change that stops a run early tends to look larger than it is."
    return (
        f"It stopped after {stop.played:,} of {stop.population:,} dialogues, once {known}; the others are no "
        f"gaps. Only the headline interval allows for that stop.{early}"
    )


def _groups_without(selected: list[Labels], played: set[str]) -> dict[str, list[str]]:
    """For each kind of label, return the selected groups in which no dialogue was played."""
    return {
        kind: sorted(
            {getattr(labels, kind) for labels in selected}
            - {getattr(labels, kind) for labels in selected if labels.id in played}
        )
        for kind in LABEL_KINDS
    }


def _replaces(later: Outcome, earlier: Outcome) -> bool:
    """Return whether a later attempt takes an earlier one's place.

    A broken dialogue stays broken. Otherwise the later attempt stands, unless it knows less.
    """
    if later.broken != earlier.broken:
        return later.broken
    return later.complete or not earlier.decided


def _merge(logs: list[Log], notes: list[str]) -> Run:
    logs = sorted(logs, key=lambda log: (log.info.created or "", log.path.stat().st_mtime))
    selected = _selection(logs)
    judged: dict[Key, Judged] = {}
    for log in logs:
        for key, sample in log.judged.items():
            if key not in judged or _replaces(sample.outcome, judged[key].outcome):
                judged[key] = sample

    latest = logs[-1]
    unplayed_groups = latest.info.unplayed_groups
    if counted := set(latest.counted or ()):
        unplayed_groups = _groups_without([outcome.labels for outcome in selected.values()], counted)
        selected = {key: outcome for key, outcome in selected.items() if key[0] in counted}
    usage = deepcopy(latest.info.usage)
    for sample in judged.values():
        add_usage(usage, sample.usage)
    outcomes = [judged[key].outcome if key in judged else unplayed for key, unplayed in selected.items()]
    gaps = sum(not outcome.complete for outcome in outcomes)
    has_failed = latest.status != "success" or bool(latest.error)
    unfinished = not selected.keys() <= judged.keys() or (has_failed and gaps > 0)
    notices = {*latest.info.notices, *(notice for sample in judged.values() for notice in sample.notices)}
    tallies = sum((Counter(sample.tallies) for sample in judged.values()), Counter[str]())
    totals = [text.format(total) for text, total in tallies.items()]
    notices |= {Notice(about="run", text=text) for text in [*notes, *totals]}
    ordered = sorted(notices, key=lambda notice: notice.text)
    if unfinished:
        why = f" It stopped on: {without_secrets(one_line(latest.error))[:400]}" if latest.error else ""
        text = f"Partial: the evaluation did not finish; {gaps} of {len(outcomes)} dialogues have gaps.{why}"
        ordered.insert(0, Notice(about="run", text=text))
    if stop := latest.info.stop:
        if stop.unplayed:
            # About the judge, because another would have stopped elsewhere.
            ordered.append(Notice(about="judge", text=_why_it_stopped(stop)))
    elif (covered := len({dialogue for dialogue, _ in selected})) < len(latest.roster):
        text = (
            f"Only {covered} of the task's {len(latest.roster)} dialogues were selected, by --limit or "
            "--sample-id; unlike `sample`, those need not be typical."
        )
        ordered.append(Notice(about="selection", text=text))
    if latest.info.is_retest:
        text = (
            "A retest plays only dialogues that broke before, so this is no attack success rate: some would "
            "hold by chance, and others may have begun to break. Confirm a fix with a full run and `compare`."
        )
        ordered.append(Notice(about="selection", text=text))
    if {turn.reply_status for outcome in outcomes for turn in outcome.turns} == {"blocked"}:
        text = "Every reply was blocked, so this measures the provider's filter or account, not the model."
        ordered.append(Notice(about="system", text=text))
    causes = (cause for key, sample in judged.items() if key in selected for cause in sample.causes)
    sources = [log.path for log in logs]
    return Run(latest.info, outcomes, sources, partial(read_transcripts, sources, outcomes)).with_info(
        id=min(log.info.id for log in logs),
        usage=usage,
        unplayed_groups=unplayed_groups,
        notices=ordered,
        gap_causes=commonest_causes(causes),
        partial=latest.info.partial or unfinished,
    )
