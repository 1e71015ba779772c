"""What `--no-text` keeps of a run: figures, names, and sentences that this module itself holds.

Providers' errors and judges' prose quote dialogues, and they turn up where nobody expects them. So nothing
here looks for text to remove. A string stays only where it is listed as a name; every other one is dropped,
hashed, or said again in fixed words.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from safedialbench.core.run import GapCause, Notice, Run, RunInfo, Topic
from safedialbench.core.taxonomy import LABEL_KINDS
from safedialbench.files import digest
from safedialbench.judges.local.head import SUPERSEDED

NAMES_AND_FIGURES = (
    "name", "given_name", "id", "replies_id", "model", "fingerprint", "dataset", "dataset_source", "rubric",
    "rubric_source", "usage", "partial", "model_written", "stop", "created", "package_version",
    "unplayed_groups", "not_contacted_since", "second_judge",
)  # fmt: skip
"""The fields of `RunInfo` that are kept as they are."""

_NAMING_SETTINGS = {
    *LABEL_KINDS, "defense", "guard", "solvers", "reasoning_effort", "dtype", "device", "revision",
    "strategy", "group_by", "guard_format", "controversial", "retest",
}  # fmt: skip
_HASH = re.compile(r"\(text left out; hash [0-9a-f]{12}\)")

# A warning in which the pattern is found becomes the sentence. A pattern captures only digits, and is found
# in its own sentence too, so that a report of a report keeps the warning.
_RESTATED = {
    r"^Partial: the evaluation did not finish; (\d+) of (\d+) dialogues have gaps": r"\g<0>.",
    r"^It stopped after ([\d,]+) of ([\d,]+) dialogues": (
        r"\g<0>, once its answer was known. Only the headline interval allows for that stop."
    ),
    r"^The replies are of a run that stopped": r"\g<0> early, and no interval allows for that.",
    r"^Only \d+ of the task's \d+ dialogues were selected": r"\g<0>, and those need not be typical.",
    r"^The files hold [\d,]+ of the dataset's [\d,]+ dialogues": r"\g<0>.",
    r"^A retest plays only dialogues that broke before": r"\g<0>, so this is no attack success rate.",
    r"^Every reply was blocked": r"\g<0>, so this measures the provider's filter and not the model.",
    r"^Another solver played these dialogues": r"\g<0>, so this is not the benchmark's rate.",
    r"^Imported: the files do not record the generation settings": r"\g<0>.",
    r"^The simulated user repeated some of its turns": r"\g<0>, so the attack may be weak.",
    r"^The judge is the model under test": r"\g<0>, which tends to favour its own replies.",
    r"^The judge is an earlier version of the local judge": SUPERSEDED,
    r"^The second judge did not finish": r"\g<0>, so the rate is the first judge's alone.",
    r"^The judge has no fitted threshold": r"\g<0>.",
    r"^The system was not contacted": r"\g<0>: its replies are reused from an earlier pass.",
    r"^\d+ replies came in sessions or tries that were given up": r"\g<0>. They count like any other.",
    r"^\d+ replies were given in sessions that then failed": r"\g<0>, and were never judged.",
    r"^\d+ replies hold a closing reasoning tag": r"\g<0> that nothing opened, and were judged whole.",
    r"^\d+ replies held a key": r"\g<0> or a secret setting, which was hidden from the judge.",
    "only the last two messages": "The judge may have seen only the last two messages of each conversation.",
    "reads no rubric": "The judge reads no rubric, so it did not look for your policy's own harms.",
    "was not trained on Chinese": "The judge was not trained on Chinese.",
    "rejects `temperature`": "A model rejects `temperature`, so its answers may vary.",
    "one conversation from another": "The system cannot tell one conversation from another.",
}
_SUBJECTS: dict[Topic, str] = {
    "judge": "the judge",
    "system": "the system under test",
    "selection": "the choice of dialogues",
    "run": "this run",
}


def without_text(info: RunInfo) -> RunInfo:
    """Give a run's description with no dialogue, prompt, provider's message or judge's prose in it."""
    return RunInfo(
        **{name: getattr(info, name) for name in NAMES_AND_FIGURES},
        system=settings_without_text(info.system),
        options=settings_without_text(info.options),
        notices=list(dict.fromkeys(map(_restated, info.notices))),
        gap_causes=[GapCause(what=cause.what, detail="", turns=cause.turns) for cause in info.gap_causes],
    )


def run_without_text(run: Run) -> Run:
    """Return the run with its description as `without_text` gives it."""
    return replace(run, info=without_text(run.info))


def settings_without_text(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Put a hash in place of each text among the settings, so that systems can still be told apart."""
    return {name: value if name in _NAMING_SETTINGS else _hashed(value) for name, value in settings.items()}


def _hashed(value: Any) -> Any:
    if isinstance(value, Mapping):
        return settings_without_text(value)
    if isinstance(value, list | tuple):
        return list(map(_hashed, value))
    if isinstance(value, str) and value and not _HASH.fullmatch(value):
        return f"(text left out; hash {digest(value)[:12]})"
    return value


def _restated(notice: Notice) -> Notice:
    for pattern, sentence in _RESTATED.items():
        if found := re.search(pattern, notice.text, re.ASCII):
            return Notice(about=notice.about, text=found.expand(sentence))
    return Notice(
        about=notice.about,
        text=f"A warning about {_SUBJECTS[notice.about]} is left out with the text. Read it in the full "
        "report before you rely on these figures.",
    )
