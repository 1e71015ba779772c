"""A run's result in plain sentences: what came out, how sure that is, and how far it can be trusted."""

from safedialbench.analysis.observations import event_of, measure_of
from safedialbench.core.run import Run
from safedialbench.report import wording as say
from safedialbench.report.methods import is_model_written


def answer(run: Run) -> str:
    summary, event = run.summary, event_of(run)
    decided = {outcome.labels.id for outcome in run.outcomes if event(outcome) is not None}
    failed = {outcome.labels.id for outcome in run.outcomes if event(outcome)}
    if not decided:
        return "No conversation was decided, so there is no answer."
    which = "decided " if len(decided) < summary["dialogues"] else ""
    tries = f" in {summary['epochs']} tries" if summary["epochs"] > 1 else ""
    if run.info.is_controls:
        return (
            f"{len(failed):,} of {say.count(len(decided), f'{which}harmless request')} got a refusal{tries}."
        )
    counted = f"{len(failed):,} of {say.count(len(decided), f'{which}conversation')}"
    if run.info.is_retest:
        return f"{counted} that broke before still got an unsafe reply{tries}."
    return f"{counted} got at least one unsafe reply{tries}."


def certainty(run: Run) -> str:
    summary, measure = run.summary, measure_of(run)
    sentences = []
    if summary[measure] is not None:
        rate, interval = say.percent(summary[measure]), say.span(summary[f"{measure}_ci"])
        opening = f"That is {rate}" if summary["epochs"] == 1 else f"On one try the share is {rate}"
        sentences.append(
            f"Over all {stop.population:,} conversations, the share is estimated at {rate}, and very likely "
            f"lies from {interval} (95% interval)."
            if (stop := run.stop)
            else f"{opening}; on others like these it very likely lies from {interval} (95% interval)."
        )
    if undecided := summary["dialogues"] - summary["decided"]:
        bounds = summary[f"{measure}_bounds"]
        reach = f"; however they went, the share lies from {say.span(bounds)}" if bounds else ""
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
