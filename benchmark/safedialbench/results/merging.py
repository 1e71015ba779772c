"""Logs to runs: the retries, shards and merged log of one evaluation count once."""

from collections.abc import Iterable
from copy import deepcopy
from functools import partial

from safedialbench.calls.caller import add_usage
from safedialbench.results.folder import read_transcripts
from safedialbench.results.log import Judged, Log
from safedialbench.results.run import Key, Run


def runs_from_logs(logs: Iterable[Log]) -> list[Run]:
    evaluations: list[list[Log]] = []
    for log in logs:
        related = [group for group in evaluations if _belongs(log, group)]
        if related:
            related[0] += [member for group in related[1:] for member in group] + [log]
            evaluations = [group for group in evaluations if not any(group is other for other in related[1:])]
        else:
            evaluations.append([log])
    return [_merge(group) for group in evaluations]


def _belongs(log: Log, group: list[Log]) -> bool:
    same_setting = {"model", "replies_id", "fingerprint", "system", "options"}
    if log.info.model_dump(include=same_setting) != group[0].info.model_dump(include=same_setting):
        return False
    if any(_same_evaluation(log, other) for other in group):
        return True
    # Shards outside a .shards folder: one setting, split by --limit or --sample-id, in one folder.
    return all(
        other.path.parent == log.path.parent and other.unplayed.keys().isdisjoint(log.unplayed)
        for other in group
    )


def _same_evaluation(one: Log, other: Log) -> bool:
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


def _merge(logs: list[Log]) -> Run:
    logs = sorted(logs, key=lambda log: (log.info.created or "", log.path.stat().st_mtime))
    selected = {key: outcome for log in logs for key, outcome in log.unplayed.items()}
    judged: dict[Key, Judged] = {}
    for log in logs:
        for key, sample in log.judged.items():
            # A later attempt replaces an earlier one, unless it knows less.
            if key not in judged or sample.outcome.complete or not judged[key].outcome.decided:
                judged[key] = sample

    latest = logs[-1]
    usage = deepcopy(latest.info.usage)
    for sample in judged.values():
        add_usage(usage, sample.usage)
    warnings = sorted({*latest.info.warnings, *(note for sample in judged.values() for note in sample.notes)})
    missing = len(selected) - len(judged)
    stopped = latest.status != "success" and any(not sample.outcome.complete for sample in judged.values())
    if missing or stopped:
        warnings.insert(
            0,
            f"Partial: the evaluation did not finish; {missing} of {len(selected)} dialogues have no result.",
        )
    info = latest.info.model_copy(
        update={
            "id": min(log.info.id for log in logs),
            "usage": usage,
            "warnings": warnings,
            "partial": latest.info.partial or bool(missing) or stopped,
        }
    )
    outcomes = [judged[key].outcome if key in judged else unplayed for key, unplayed in selected.items()]
    sources = [log.path for log in logs]
    return Run(info, outcomes, sources, partial(read_transcripts, sources, outcomes))
