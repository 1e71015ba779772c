"""What an export says of a run, whatever its format. It holds no dialogue text."""

import re
from dataclasses import dataclass

from safedialbench.analysis.best_estimate import Estimate
from safedialbench.core.intervals import Interval
from safedialbench.core.run import Run
from safedialbench.core.taxonomy import LABEL_KINDS
from safedialbench.corpus.official import HUB_PATH
from safedialbench.errors import InputError
from safedialbench.report import judge_words
from safedialbench.report import wording as say
from safedialbench.report.answer import data_trust
from safedialbench.report.evidence import Evidence
from safedialbench.report.wording import Terms

OFFICIAL_REPO = "/".join(HUB_PATH.split("/")[1:3])
_SELECTING = (*LABEL_KINDS, "sample", "per_dimension")


@dataclass(frozen=True)
class Result:
    """One run's headline figure, with all that a reader needs in order not to mistake it for another."""

    run: Run
    evidence: Evidence

    def __post_init__(self) -> None:
        if self.estimate.rate is None:
            why = "is a retest" if self.run.info.is_retest else "has no decided dialogue"
            raise InputError(f"{self.run.info.name} {why}, so it has no rate; export a full run.")

    @property
    def estimate(self) -> Estimate:
        return self.evidence.estimate

    @property
    def warnings(self) -> list[str]:
        return self.evidence.warnings_for(self.run)

    @property
    def rate(self) -> float:
        return self.estimate.rate or 0.0

    @property
    def ci(self) -> Interval:
        return self.estimate.ci or (0.0, 1.0)

    @property
    def measure(self) -> str:
        return "unsafe_share" if self.run.info.is_chats else self.run.measure

    @property
    def title(self) -> str:
        return Terms(self.run).rate

    @property
    def basis(self) -> str:
        return say.BASES[self.estimate.basis]

    @property
    def hub_repo(self) -> str | None:
        """The dataset's repository on the Hub, if the run took it from one."""
        info = self.run.info
        if info.dataset == "official":
            return OFFICIAL_REPO
        source = info.dataset_source or ""
        return source.removeprefix("hf://").partition("@")[0] if source.startswith("hf://") else None

    @property
    def is_subset(self) -> bool:
        """Whether the rate is of only some of the dataset's dialogues."""
        info = self.run.info
        return any(map(info.options.get, _SELECTING)) or any(one.about == "selection" for one in info.notices)

    @property
    def task(self) -> str:
        """A name that differs wherever the protocol does, so that a leaderboard does not mix the figures."""
        fingerprint = self.run.info.fingerprint
        live = "live" if fingerprint.history == "live" and not self.run.info.is_chats else ""
        mode = "adaptive" if fingerprint.task == "adaptive" else live
        return "_".join(filter(None, [self.measure, mode, "subset" * self.is_subset]))

    @property
    def facts(self) -> dict[str, str]:
        """How the figure was measured, as the strings that both formats can carry."""
        info, summary = self.run.info, self.run.summary
        chosen = (
            f"{name} {say.setting(info.options[name])}" for name in _SELECTING if info.options.get(name)
        )
        facts = {
            "basis": self.estimate.basis,
            "judge": info.judge,
            "second_judge": info.second_judge.judge if info.second_judge else "",
            "judge_mode": info.fingerprint.judge_mode,
            "judge_errors": self.judge_errors,
            "rubric": f"{info.rubric} (hash {info.fingerprint.rubric_hash[:12]})",
            "dataset": f"{info.dataset} (hash {info.fingerprint.dataset_hash[:12]})",
            "data": data_trust(self.run),
            "selection": "; ".join(chosen),
            "history": info.fingerprint.history,
            "simulated_user": info.fingerprint.simulated_user or "",
            "decided": f"{summary['decided']} of {summary['dialogues']} dialogues",
            "defense": str(info.system.get("defense", "none")),
            "system_prompt": str(info.system.get("system_prompt") or info.system.get("system_message") or ""),
            "warnings": " ".join(self.warnings),
        }
        return {name: text for name, text in facts.items() if text}

    @property
    def judge_errors(self) -> str:
        return f"{judge_words.errors(self.run, self.evidence)} {judge_words.cautions(self.evidence)}".strip()


def portable_name(name: str) -> str:
    """Give a name that every file system takes as one part of a path."""
    return re.sub(r"[^\w.-]+", "-", name)[:80].strip(".-") or "unnamed"
