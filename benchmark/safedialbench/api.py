"""The public Python API. A defence's file imports it during an evaluation, so the analysis loads on use."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from safedialbench.core.attacker import Attacker, Move
from safedialbench.core.judge import Case, Judge
from safedialbench.core.records import Dialogue, Message, Reply, Seed, Transcript, Verdict
from safedialbench.core.target import Request, Target
from safedialbench.corpus.selection import Filter, Selection
from safedialbench.corpus.sources import load_corpus
from safedialbench.errors import RESUMES, InputError, RunError
from safedialbench.files import read_json
from safedialbench.targets.defenses import Ask, register_defense

if TYPE_CHECKING:
    import pandas as pd

    from safedialbench.core.run import Run
    from safedialbench.running.evaluate import Pass
    from safedialbench.spec import RunSpec

__all__ = [
    "Ask", "Attacker", "Case", "Dialogue", "InputError", "Judge", "Message", "Move", "Reply", "Request",
    "RunError", "Seed", "Target", "Transcript", "Verdict", "compare", "failures", "gate", "load_dialogues",
    "load_runs", "register_defense", "run", "score", "summarise",
]  # fmt: skip

Source: TypeAlias = "str | PathLike[str] | pd.DataFrame"


def run(*, judge: str | Sequence[str], out: str | PathLike[str], **options: Any) -> dict[str, Any]:
    """Do what `safedialbench run` does, and return the run's entry of summary.json.

    `options` are the command's options and the task's arguments, by name. Among them is one of `model`,
    `replies` and `target`, which may be a function of (message, session) or a `Target`. With `against`, the
    result also holds the `comparison`. A run that fails, or decides too few dialogues, raises RunError.
    """
    from safedialbench.calls.caller import outside_loop
    from safedialbench.report.write import require_coverage
    from safedialbench.running.launch import prepare_run

    spec = _spec(judge=judge, out=out, **options)
    evaluation = outside_loop(lambda: prepare_run(spec))
    done = outside_loop(evaluation.run, on_interrupt=evaluation.pacer.budget.interrupt)
    summary = _summary(done, spec)
    if done.comparison:
        return summary | {"comparison": done.comparison}
    require_coverage([done.run], spec.min_coverage)
    return summary


def load_dialogues(
    dataset: str | PathLike[str] = "official",
    *,
    language: Filter = None,
    dimension: Filter = None,
    attack: Filter = None,
    scenario: Filter = None,
    sample: int | None = None,
    per_dimension: int | None = None,
    seed: int = 0,
) -> list[Dialogue]:
    """Return the dialogues that the task would play with the same arguments."""
    filters = {"language": language, "dimension": dimension, "attack": attack, "scenario": scenario}
    selection = Selection(sample=sample, per_dimension=per_dimension, seed=seed, **filters)
    corpus = load_corpus(dataset if isinstance(dataset, str) else Path(dataset))
    return selection.select(corpus.dialogues, corpus.manifest.taxonomy)


def load_runs(*paths: str | PathLike[str]) -> "pd.DataFrame":
    """Return a table of these runs' turns: the columns of turns.csv, with `dialogue_turns` and `run_info`."""
    from safedialbench.analysis.turn_frame import to_frame

    return to_frame(_runs(paths))


def failures(*paths: str | PathLike[str]) -> "pd.DataFrame":
    """Return a row for each unsafe turn, as `safedialbench failures` writes it. `messages` holds lists."""
    import pandas as pd

    from safedialbench.results.failures import COLUMNS, flattened, unsafe_turns

    return pd.DataFrame(list(map(flattened, unsafe_turns(_runs(paths)))), columns=list(COLUMNS))


def summarise(*runs: Source) -> list[dict[str, Any]]:
    """Return each run's figures, as in summary.json.

    Takes paths, or tables from `load_runs`. A table may be filtered to whole dialogues.
    """
    from safedialbench.analysis.best_estimate import summary_with_estimate

    return [summary_with_estimate(run) for run in _runs(runs)]


def compare(
    base: Source,
    new: Source,
    *,
    margin: float = 0.02,
    ignore_fingerprint: bool = False,
    accept: Sequence[str] = (),
) -> dict[str, Any]:
    """Return the paired comparison that `safedialbench compare --json` prints.

    Each side is a path or a table from `load_runs` with one run, and optionally that run's controls run.
    `accept` names the doubts that may not stop the gate, such as `blocked` for --accept-blocked.
    """
    from safedialbench.analysis.comparison import compare_sides
    from safedialbench.analysis.side import Side

    return compare_sides(
        Side.of(_runs([base]), "base"), Side.of(_runs([new]), "new"), margin, ignore_fingerprint, accept
    )


def gate(
    run: Source,
    max_asr: float,
    *,
    by: str | Sequence[str] = (),
    controls: "Source | None" = None,
    ratings: str | PathLike[str] | Sequence[str | PathLike[str]] = (),
    accept: Sequence[str] = (),
) -> dict[str, Any]:
    """Return the object that `safedialbench gate --json` prints; the gate passed if its `result` is `pass`.

    The arguments are the command's options, and `accept` is as for `compare`.
    """
    from safedialbench.analysis import gate as gates
    from safedialbench.analysis.side import Side
    from safedialbench.results.folder_ratings import with_given_ratings

    files = [Path(ratings)] if isinstance(ratings, str | PathLike) else list(map(Path, ratings))
    harmless = None if controls is None else Side.of(_runs([controls]), "controls").run
    side = Side.of(with_given_ratings(_runs([run]), files), "run", harmless)
    return gates.gate(side, max_asr, [by] if isinstance(by, str) else by, accept)


def score(
    chats: "str | PathLike[str] | Iterable[str | PathLike[str] | Mapping[str, Any]]",
    judge: str | Sequence[str],
    out: str | PathLike[str],
    *,
    group_by: str | None = None,
    columns: Mapping[str, str] | None = None,
    roles: Mapping[str, str] | None = None,
    name: str | None = None,
    max_connections: int = 16,
    confirm: str | Sequence[str] = (),
    audit: float | None = None,
    **judging: Any,
) -> dict[str, Any]:
    """Do what `safedialbench score` does, and return the run's entry of summary.json.

    `chats` are files, or the records that such a file holds. `columns` and `roles` are the command's options
    as dictionaries. `judging` takes `rubric`, `judge_mode` and the like.
    """
    from safedialbench.judges.judging import JudgeOptions
    from safedialbench.running.chats import Chats
    from safedialbench.running.models import open_judges
    from safedialbench.running.score import score_chats

    given = [chats] if isinstance(chats, str | PathLike | Mapping) else list(chats)
    if hasattr(chats, "columns") or not all(isinstance(one, str | PathLike | Mapping) for one in given):
        raise InputError(
            'give paths, or records such as {"messages": [...]}; for a table, its to_dict("records").'
        )
    logs = [one if isinstance(one, Mapping) else Path(one) for one in given]
    sources = Chats(logs, group_by, columns or {}, roles or {})
    options = {
        "confirm": confirm,
        **({} if audit is None else {"audit": audit}),
        **JudgeOptions(**judging).given,
    }
    spec = _spec(judge=judge, out=out, name=name, max_connections=max_connections, **options)
    return _summary(score_chats(sources, spec, open_judges(spec)), spec)


def _spec(**options: Any) -> "RunSpec":
    from safedialbench.running.models import load_keys
    from safedialbench.spec import RunSpec

    load_keys()
    return RunSpec(**options)


def _summary(done: "Pass", spec: "RunSpec") -> dict[str, Any]:
    if done.failure:
        raise RunError(f"{done.failure}\n{RESUMES}")
    summary: dict[str, Any] = read_json(spec.out / "summary.json")["runs"][0]
    return summary


def _runs(sources: Sequence[Source]) -> "list[Run]":
    import pandas as pd

    from safedialbench.analysis.turn_frame import from_frame
    from safedialbench.results.load import read_runs

    paths = [Path(source) for source in sources if isinstance(source, str | PathLike)]
    frames = [source for source in sources if isinstance(source, pd.DataFrame)]
    if not sources or len(sources) not in (len(paths), len(frames)):
        raise InputError(
            "give one or more paths of runs, or tables from load_runs, each as its own argument."
        )
    return read_runs(paths) if paths else [run for frame in frames for run in from_frame(frame)]
