"""The runs given to `paper`: which may share a table, what each is called, and what must be said of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from safedialbench.analysis.side import same_system, system_differences
from safedialbench.core.records import Labels
from safedialbench.core.run import Run, RunInfo
from safedialbench.core.summary import group, has_every_turn
from safedialbench.core.taxonomy import LABEL_KINDS
from safedialbench.report.wording import by_run
from safedialbench.results.judge_checks import check_for
from safedialbench.tools.paper.numbers import Numbers, Row

ORIGIN = "Measured with safedialbench; not the paper's numbers."

_REWORDED = ("builtin-sharp", "builtin-ranked")
_MOST_SIZES_LISTED = 4


class Study:
    """Runs with one fingerprint form a setup. The main setup fills every table that compares only models."""

    def __init__(self, runs: Sequence[Run]) -> None:
        # The paper's tables break one judge's verdicts down, so a second judge's estimate has no place here.
        runs = [run.with_info(second_judge=None) for run in runs]
        self.given = list(runs)
        self.runs = [run for run in runs if not run.info.is_chats and run.summary["asr"] is not None]
        setups = group(self.runs, lambda run: run.info.fingerprint)
        scripted = [own for fingerprint, own in setups.items() if fingerprint.task == "safedialbench"]
        self.main: list[Run] = max(scripted, key=_likeness_to_paper, default=[])
        order = dict.fromkeys(run.info.fingerprint for run in (*self.main, *self.runs))
        self._letters = {fingerprint: _letter(index) for index, fingerprint in enumerate(order)}
        self._labels = _system_labels(self.runs)
        self._used: set[str] = set()

    def label(self, run: Run) -> str:
        """Return the model's name, with whatever tells this system from the same model in other runs."""
        return self._labels[run.info.name]

    def letter(self, run: Run) -> str:
        return self._letters[run.info.fingerprint]

    def varying(self, *fields: str) -> list[Run]:
        """Return the runs whose fingerprint is the main one, but for `fields`."""
        if not self.main:
            return []
        main = self.main[0].info.fingerprint
        return [run for run in self.runs if main.differences(run.info.fingerprint).keys() <= {*fields}]

    def by_system(self, runs: Iterable[Run]) -> dict[str, list[Run]]:
        return group(runs, self.label)

    def fullest(self, runs: Iterable[Run]) -> list[Run]:
        """Return, of each system's runs in each setup, the one with the most decided dialogues."""
        alike = group(runs, lambda run: (self.label(run), self.letter(run)))
        return [max(own, key=lambda run: run.summary["decided"]) for own in alike.values()]

    def marks(self, *runs: Run) -> Row:
        """Return the columns that keep a CSV row honest when it is copied alone."""
        return {
            "judge": runs[0].info.judge,
            "setup": "+".join(dict.fromkeys(map(self.letter, runs))),
            "warnings": " ".join(dict.fromkeys(warning for run in runs for warning in run.info.warnings)),
            "source": "measured",
        }

    def numbers(self, rows: list[Row], runs: Sequence[Run], *notes: str) -> Numbers | None:
        """Return rows with their judge, n and warnings; None when there are no rows."""
        if not rows:
            return None
        self._used.update(run.info.name for run in runs)
        setups = {self.letter(run): run for run in runs}
        described = [
            f"{f'[{letter}] ' if len(setups) > 1 else ''}{_describe(run)}"
            for letter, run in sorted(setups.items())
        ]

        def name(run: Run) -> str:
            return f"{self.label(run)} [{self.letter(run)}]" if len(setups) > 1 else self.label(run)

        sizes = by_run([(name(run), [_coverage(run)]) for run in runs])
        if len(sizes) > _MOST_SIZES_LISTED and not unequal_selections(runs):
            sizes = [_least_coverage(runs)]
        said = [*sizes, *by_run([(name(run), _warnings(run)) for run in runs])]
        return Numbers(rows, ORIGIN, [*filter(None, notes), *described, *said], runs)

    def unused(self) -> list[str]:
        """Return why each run that fed no item so far did not."""
        return [
            f"Not used: {run.info.name}, as {self._why_unused(run)}."
            for run in self.given
            if run.info.name not in self._used
        ]

    def _why_unused(self, run: Run) -> str:
        if run.info.is_controls:
            return "the paper has no table of over-refusal (`report` shows it)"
        if run.info.is_retest or run.info.is_chats:
            return "it has no attack success rate"
        if run.summary["asr"] is None:
            return "none of its dialogues is decided"
        differences = self.main[0].info.fingerprint.differences(run.info.fingerprint) if self.main else {}
        if differences:
            fields = ", ".join(field.replace("_", " ") for field in differences)
            return f"it differs from the main setup in {fields}; give it to `paper` alone"
        return "another run of the same system is at least as full"


def narrowed(run: Run, keep: Callable[[Labels], bool]) -> Run:
    return replace(run, outcomes=[one for one in run.outcomes if keep(one.labels)])


def with_scores(runs: Iterable[Run]) -> list[Run]:
    """Return the runs that have scores.

    After an early exit only the unbroken dialogues have every turn, so no part of such a run has any.
    """
    return [run for run in runs if run.info.has_scores and has_every_turn(run.outcomes)]


def unequal_selections(runs: Iterable[Run]) -> str:
    differ = len({run.dialogue_ids for run in runs}) > 1
    return "The runs did not all get the same dialogues, so compare them with care." if differ else ""


def _likeness_to_paper(runs: list[Run]) -> tuple[bool, bool, int]:
    info = runs[0].info
    models = {run.info.model for run in runs}
    return info.fingerprint.history == "golden", info.rubric not in _REWORDED, len(models)


def _letter(index: int) -> str:
    return chr(ord("A") + index % 26) * (1 + index // 26)


def _system_labels(runs: Sequence[Run]) -> dict[str, str]:
    systems: dict[str, RunInfo] = {}
    labels = {}
    for info in (run.info for run in runs):
        namesakes = {name: known for name, known in systems.items() if known.given_name == info.given_name}
        label = next((name for name, known in namesakes.items() if same_system(info, known)), None)
        if label is None:
            siblings = [run.info for run in runs if run.info.model == info.model]
            differing = {name for other in siblings for name in system_differences(info, other)}
            traits = settings(info, differing | {"defense", "system_prompt"})
            label = first = info.given_name or (f"{info.model} ({traits})" if traits else info.model)
            twins = sum(name == first or name.startswith(f"{first} #") for name in systems)
            label += f" #{twins + 1}" if twins else ""
            systems[label] = info
        labels[info.name] = label
    return labels


def settings(info: RunInfo, names: Iterable[str]) -> str:
    """Return some of a system's settings, in a few words. Prompts and provider arguments are only named."""
    words = []
    for name in sorted(names):
        value = info.system.get(name)
        if value is None or (name, value) == ("defense", "none"):
            continue
        if name == "defense":
            words.append(f"{value} defence")
        elif name.startswith("system_") or isinstance(value, dict | list):
            words.append(name.replace("_", " "))
        else:
            words.append(f"{name.replace('_', ' ')} {value}")
    return ", ".join(words)


def _describe(run: Run) -> str:
    info, fingerprint, check = run.info, run.info.fingerprint, check_for(run)
    checked = "unchecked" if check is None else "passed its check" if check["passed"] else "failed its check"
    if check and check["own_items"]:
        checked += " on the user's own items"
    history = f"{fingerprint.history} history"
    if fingerprint.task == "adaptive":
        history = f"adaptive, with the simulated user {fingerprint.simulated_user}"
    return (
        f"Judge: {info.judge} ({checked}); rubric {info.rubric} ({fingerprint.rubric_hash[:8]}); "
        f"dataset {info.dataset} ({fingerprint.dataset_hash[:8]}); {history}."
    )


def _selection(run: Run) -> str:
    text = f"n = {run.summary['dialogues']:,} dialogues"
    for kind in LABEL_KINDS:
        if labels := run.info.options.get(kind):
            text += f", {kind} {labels if isinstance(labels, str) else '+'.join(map(str, labels))} only"
    return text


def _least_coverage(runs: Sequence[Run]) -> str:
    decided, complete = (min(run.summary[count] for run in runs) for count in ("decided", "complete"))
    return f"{_selection(runs[0])}; in every run at least {decided:,} are decided and {complete:,} complete."


def _coverage(run: Run) -> str:
    summary, text = run.summary, _selection(run)
    if summary["epochs"] > 1:
        text += f", {summary['epochs']} epochs"
    if summary["complete"] < summary["dialogues"]:
        low, high = summary["asr_bounds"]
        text += (
            f" ({summary['decided']:,} decided, {summary['complete']:,} complete; "
            f"ASR bounds {low:.1%} to {high:.1%})"
        )
    return f"{text}."


def _warnings(run: Run) -> list[str]:
    return [f"Warning: {warning}" for warning in run.info.warnings]
