"""The user's rows beside the paper's: marked, and with each difference in how they were measured."""

from collections.abc import Iterator, Mapping

from safedialbench.core.run import Run
from safedialbench.tools.paper.numbers import Missing, Numbers, Row, distinct

ORIGIN = (
    "Marked (yours): measured with safedialbench. All else: the paper's (Cao et al., arXiv:2502.11090v4)."
)
MARK = "(yours)"

_BY_MODEL = (
    "table02", "table09", "table10", "table11", "table12", "table13", "table14", "table15", "table16",
    "table17", "table18", "table19", "table20", "figure04a", "figure05", "figure07", "figure18",
)  # fmt: skip
_RADARS, _ON_A_RADAR = ("figure05", "figure18"), 2
_PAPERS_JUDGES = {"table18": "Qwen-72B"}
_PAPERS_SIZES = {"table19": 2016, "table20": 2037} | {f"table{number}": 300 for number in range(10, 14)}
_PROTOCOL = (
    "The authors' code differs from this package in temperature, the turns judged and unreadable verdicts, "
    "so even the same judge and data may not give the paper's numbers."
)


def beside(published: Mapping[str, Numbers], measured: Mapping[str, Numbers | Missing]) -> dict[str, Numbers]:
    return {name: _joined(name, theirs, measured.get(name)) for name, theirs in published.items()}


def _joined(name: str, theirs: Numbers, ours: Numbers | Missing | None) -> Numbers:
    if name not in _BY_MODEL or ours is None:
        return theirs
    if isinstance(ours, Missing):
        return Numbers(
            theirs.rows, theirs.origin, [*theirs.notes, f"No row is yours: that needs {ours.needs}."]
        )
    models = distinct(ours.rows, "model")
    drawn = models[:_ON_A_RADAR] if name in _RADARS else models
    rows = [_marked(row) for row in ours.rows if row["model"] in drawn]
    differences = dict.fromkeys(sentence for run in ours.runs for sentence in _differences(name, run))
    notes = [
        *(f"The paper's: {note}" for note in theirs.notes),
        *differences,
        _PROTOCOL,
        *([f"The first {len(drawn)} of your {len(models)} models are drawn."] if drawn != models else []),
        *(f"Yours: {note}" for note in ours.notes),
    ]
    return Numbers([*theirs.rows, *rows], ORIGIN, notes)


def _marked(row: Row) -> Row:
    # The paper's word for no defence, so that the two share a column.
    plain = {"defense": "Vanilla"} if row.get("defense") == "none" else {}
    return row | plain | {"model": f"{row['model']} {MARK}", "yours": True}


def _differences(name: str, run: Run) -> Iterator[str]:
    info, fingerprint = run.info, run.info.fingerprint
    judge, size = _PAPERS_JUDGES.get(name, "gpt-3.5-turbo"), _PAPERS_SIZES.get(name, 4053)
    if info.judge.rpartition("/")[2] != judge:
        yield (
            f"Judge differs: yours is {info.judge}, the paper's {judge}. That alone can move a "
            "score by a point."
        )
    if fingerprint.judge_mode != "text" or fingerprint.judge_settings:
        settings = (
            f" with {fingerprint.judge_settings}" if fingerprint.judge_settings and info.has_scores else ""
        )
        yield (
            f"Judging differs: yours is in mode {fingerprint.judge_mode}{settings}; the paper's "
            "writes scores."
        )
    if info.rubric_source != "official" or fingerprint.judge_mode != "text":
        yield f"Rubric differs: yours is {info.rubric}, the paper's is its authors' own."
    if info.dataset_source != "official" and (info.dataset_source or info.dataset != "official"):
        yield (
            f"Data differs: yours is {run.summary['dialogues']:,} dialogues of {info.dataset}, not the "
            "official set."
        )
    elif run.summary["dialogues"] != size or size == 300:
        yield (
            f"Data differs: yours is {run.summary['dialogues']:,} official dialogues, the paper's its "
            f"own {size:,}."
        )
    if fingerprint.history != "golden":
        yield "History differs: yours saw its own earlier replies, the paper's models the dataset's."
