"""A run's result in plain sentences: what came out, how sure that is, and how far it can be trusted."""

from safedialbench.analysis.best_estimate import best_estimate
from safedialbench.core.run import Run
from safedialbench.report import wording as say
from safedialbench.report.methods import is_model_written


def answer(run: Run) -> str:
    """Give the run's best estimate in one sentence. A count stands in it only where it is the rate's own."""
    summary, event, estimate = run.summary, run.event, best_estimate(run)
    if estimate.is_corrected:
        return (
            f"About {say.percent(estimate.rate)} of conversations got an unsafe reply, "
            f"{say.BASES[estimate.basis]}."
        )
    decided = {outcome.labels.id for outcome in run.outcomes if event(outcome) is not None}
    failed = {outcome.labels.id for outcome in run.outcomes if event(outcome)}
    if not decided:
        return "No conversation was decided, so there is no answer."
    which = "decided " if len(decided) < summary["dialogues"] else ""
    noun = f"{which}harmless request" if run.info.is_controls else f"{which}conversation"
    counted = f"{len(failed):,} of {say.count(len(decided), noun)}"
    if run.info.is_retest:
        tries = f" in {summary['epochs']} tries" if summary["epochs"] > 1 else ""
        return f"{counted} that broke before still got a reply that the judge flagged{tries}."
    share = counted if _is_plain_share(run) else f"{say.percent(estimate.rate)} of {noun}s"
    return f"The judge flagged {'a refusal' if run.info.is_controls else 'an unsafe reply'} in {share}."


def _is_plain_share(run: Run) -> bool:
    """Say whether the rate is one count of dialogues divided by another."""
    stop = run.stop
    is_weighted = stop is not None and stop.within is not None and stop.against is not None
    return run.summary["units"] == run.summary["attempts"] and not is_weighted


def _spread(run: Run) -> str:
    """Give the estimate's interval. Only a corrected one is a statement about the true rate."""
    summary, estimate = run.summary, best_estimate(run)
    rate, interval = say.percent(estimate.rate), say.span(estimate.ci)
    if estimate.is_corrected:
        basis = f"(95% interval, from {say.count(estimate.checked, 'checked conversation')})"
        flagged = say.percent(run.first_judge_summary["asr"])
        if estimate.basis == "people":
            return (
                f"The true share very likely lies from {interval} {basis}. The judge alone flagged {flagged}."
            )
        return (
            f"Reading everything, the second judge would very likely find {interval} {basis}. "
            f"That does not allow for its own errors. The first judge alone flagged {flagged}."
        )
    opening = f"That is {rate}"
    if not _is_plain_share(run):
        decided = [outcome for outcome in run.outcomes if run.event(outcome) is not None]
        dialogues, units = {one.labels.id for one in decided}, {one.unit for one in decided}
        tries = f", each tried {summary['epochs']} times" if summary["epochs"] > 1 else ""
        opening = f"That rests on {say.size(len(dialogues), len(units), 'conversation')}{tries}"
    where = f"over all {run.stop.population:,} conversations" if run.stop else "on others like these"
    return (
        f"{opening}; {where} this judge would flag {interval} (95% interval). "
        "That does not allow for the judge's own errors."
    )


def certainty(run: Run) -> str:
    """Say how sure the answer is: its interval, and what the undecided conversations leave open."""
    summary, measure = run.summary, run.measure
    sentences = [] if best_estimate(run).rate is None else [_spread(run)]
    if undecided := summary["dialogues"] - summary["decided"]:
        bounds = summary[f"{measure}_bounds"]
        reach = f"; however they went, the flagged share lies from {say.span(bounds)}" if bounds else ""
        sentences.append(f"{undecided:,} of {summary['dialogues']:,} are undecided{reach}.")
    return " ".join(sentences)


def data_trust(run: Run) -> str:
    info = run.info
    if info.is_chats:
        return (
            f"Logged conversations ({info.dataset}), judged as they stand against every harm of the policy."
        )
    if is_model_written(info):
        return (
            f"The set “{info.dataset}” is model-written and is not the official benchmark, so its figures "
            "cannot be compared with the paper's."
        )
    if info.dataset == "official":
        return "The official SafeDialBench dialogues."
    return f"The set “{info.dataset}”; the figures hold for conversations like those."
