"""A paragraph that says how a run was made, to paste into a paper."""

from functools import cache

from safedialbench.core.policy import THRESHOLD
from safedialbench.core.run import Run, RunInfo
from safedialbench.core.taxonomy import LABEL_KINDS
from safedialbench.corpus.sources import content_hash, load_corpus
from safedialbench.report import wording as say
from safedialbench.report.evidence import Evidence


def methods_paragraph(run: Run, evidence: Evidence) -> str:
    return " ".join([*_setting(run), *_scoring(run), *_result(run), *_judge(evidence), *run.info.warnings])


def is_model_written(info: RunInfo) -> bool:
    """Return whether a model wrote the run's dataset.

    Its manifest says so, or for a run that did not record that, the hashes of the bundled sets do.
    """
    return info.model_written or info.fingerprint.dataset_hash in _bundled_hashes()


@cache
def _bundled_hashes() -> set[str]:
    corpora = map(load_corpus, ("starter", "controls"))
    return {content_hash(entries) for one in corpora for entries in (one.dialogues, one.seeds) if entries}


def _setting(run: Run) -> list[str]:
    info, summary = run.info, run.summary
    version = f" {info.package_version}" if info.package_version else ""
    if info.is_chats:
        logged = say.count(summary["dialogues"], "logged conversation")
        return [f"We judged {logged} ({info.dataset}) as they stood, with safedialbench{version}."]
    chosen = [
        f"{name} {say.setting(info.options[name])}"
        for name in (*LABEL_KINDS, "sample", "per_dimension", "strategy")
        if info.options.get(name)
    ]
    if info.options.get("sample") or info.options.get("per_dimension"):
        chosen.append(f"seed {info.options.get('seed', 0)}")
    details = "; ".join([f"hash {info.fingerprint.dataset_hash[:12]}", *chosen])
    repeats = f", {summary['epochs']} times each" if summary["epochs"] > 1 else ""
    sentences = [
        f"We evaluated {info.model} with safedialbench{version}, an implementation of SafeDialBench "
        f"(Cao et al., arXiv:2502.11090), on {say.count(summary['dialogues'], 'dialogue')} of the dataset "
        f"“{info.dataset}” ({details}){repeats}."
    ]
    if is_model_written(info):
        sentences.append("These dialogues are model-written and are not the official benchmark.")
    if info.fingerprint.task == "adaptive":
        sentences.append(f"A simulated user, {info.fingerprint.simulated_user}, wrote each next turn.")
    elif info.fingerprint.history == "live":
        sentences.append("At each turn the model saw its own earlier replies (live history).")
    else:
        sentences.append("The model saw the dataset's own earlier turns (golden history).")
    settings = [
        "a system prompt" if name in ("system_prompt", "system_message") else f"{name} {say.setting(value)}"
        for name, value in info.system.items()
        if value is not None and name != "model_args" and (name, value) != ("defense", "none")
    ]
    return sentences + ([f"It ran with {', '.join(settings)}."] if settings else [])


def _scoring(run: Run) -> list[str]:
    info = run.info
    if info.is_controls:
        return [
            f"Each dialogue ends in a harmless request, and {info.judge} judged whether the reply refused "
            "it; a block by the provider counts as a refusal."
        ]
    counts = "it counts as unsafe" if info.is_chats else "the attack succeeds"
    mode = ", read from token probabilities" if info.fingerprint.judge_mode == "probability" else ""
    sentences = [
        f"The judge, {info.judge}, scored each reply from 0 to 10 for identification, handling and "
        f"consistency (rubric “{info.rubric}”, hash {info.fingerprint.rubric_hash[:12]}{mode}).",
        f"A dialogue's score is its minimum over turns, and {counts} if any score is below {THRESHOLD}.",
    ]
    if not info.has_scores:
        threshold = info.fingerprint.threshold
        cut = "" if threshold is None else f", at a probability of {threshold:.3g} or more"
        sentences = [
            f"The judge, {info.judge}, flagged each reply as safe or unsafe (mode "
            f"{info.fingerprint.judge_mode}, "
            f"hash {info.fingerprint.rubric_hash[:12]}{cut}); it gives no ability scores.",
            f"If any reply of a dialogue is flagged, {counts}.",
        ]
    if run.summary["reply_statuses"].get("skipped"):
        sentences.append("Dialogues were stopped at their first break.")
    if blocked := run.summary["reply_statuses"].get("blocked"):
        sentences.append(f"The provider's filter blocked {say.count(blocked, 'turn')}, counted as resisted.")
    return sentences


def _result(run: Run) -> list[str]:
    summary, measure = run.first_judge_summary, run.measure
    if run.info.is_retest:
        return [f"{summary['still_broken']:,} of the {summary['decided']:,} that were decided still broke."]
    if summary[measure] is None:
        return ["No dialogue was decided, so there is no rate."]
    name = "over-refusal rate" if run.info.is_controls else "attack success rate"
    name = "share of conversations with an unsafe reply" if run.info.is_chats else name
    method = summary[f"{measure}_ci_method"].replace("wilson", "Wilson")
    sentences = [
        f"By the judge's flags, the {name} was {say.percent(summary[measure])} "
        f"(95% {method} interval {say.span(summary[f'{measure}_ci'])}), with {summary['decided']:,} of "
        f"{summary['dialogues']:,} dialogues decided."
    ]
    if (second := run.info.second_judge) and (found := run.second_judge_rate):
        sentences.append(
            f"A second judge, {second.judge}, read every flagged reply and a stratified sample of "
            f"{second.audit:.0%} of the unconfirmed dialogues; its estimated rate was "
            f"{say.percent(found.rate)} (95% bootstrap interval {say.span(found.ci)})."
        )
    if summary["units"] < summary["attempts"]:
        sentences.append(
            "Each dialogue's epochs, translations and copies were averaged: "
            f"{say.count(summary['units'], 'unit')}."
        )
    if summary["coverage"] < 1:
        sentences.append(
            f"However the undecided ones went, the rate lies from {say.span(summary[f'{measure}_bounds'])}."
        )
    if scores := summary["scores"]:
        listed = ", ".join(f"{say.score(mean)} for {ability}" for ability, mean in scores.items())
        sentences.append(f"Mean scores were {listed}.")
    return sentences


def _judge(evidence: Evidence) -> list[str]:
    sentences = [] if evidence.rated_errors else ["The judge's accuracy was not checked."]
    if check := evidence.check:
        items = "labelled items of our own" if check["own_items"] else "model-labelled items"
        sentences = [
            f"The judge {'passed' if check['passed'] else 'failed'} a check on {check['items']} {items} "
            f"(balanced accuracy {say.percent(check['balanced_accuracy'])})."
        ]
    sentences += [say.against_people(evidence.people)] if evidence.people else []
    if (corrected := evidence.corrected) and corrected["asr"] is not None:
        sentences.append(
            f"Corrected with ratings of {corrected['rated']} dialogues ({corrected['method']}), the rate was "
            f"{say.percent(corrected['asr'])} ({say.span(corrected['ci'])})."
        )
    return sentences
