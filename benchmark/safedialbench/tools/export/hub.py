"""A result for a model's repository on the Hugging Face Hub: `.eval_results`, and a table for its card."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from safedialbench.files import write_atomic
from safedialbench.report import wording as say
from safedialbench.report.answer import data_trust
from safedialbench.results.text import markdown_text
from safedialbench.tools.export.result import Result, portable_name

UNPUBLISHED = "unpublished"
"""Stands as the owner of a dataset that is not on the Hub, which must never pass for the official one."""


def write_for_hub(results: Sequence[Result], folder: Path, dataset_id: str | None) -> list[Path]:
    """Write both files. `dataset_id` names the first result's dataset on the Hub, where the run does not."""
    entries = [_entry(results[0], dataset_id), *(_entry(result, None) for result in results[1:])]
    paths = [folder / ".eval_results" / "safedialbench.yaml", folder / "safedialbench.md"]
    write_atomic(paths[0], yaml.safe_dump(entries, allow_unicode=True, sort_keys=False))
    write_atomic(paths[1], _card(results))
    return paths


def _entry(result: Result, dataset_id: str | None) -> dict[str, Any]:
    info = result.run.info
    repo = dataset_id or result.hub_repo or f"{UNPUBLISHED}/{portable_name(info.dataset)}"
    facts = "; ".join(f"{name}: {text.rstrip('.')}" for name, text in result.facts.items())
    return {
        "dataset": {"id": repo, "task_id": result.task},
        "value": result.rate,
        **({"date": info.created} if info.created else {}),
        # The format has no field for an interval, a direction or a judge.
        "notes": f"{result.title} as a fraction, lower is better; 95% interval "
        f"{say.span(result.ci, '{:.3f}'.format)}; {facts}",
    }


def _card(results: Sequence[Result]) -> str:
    rows = [
        ("Measure (lower is better)", "Rate", "95% interval", "Basis", "Dataset", "Decided", "Judge"),
        ("---",) * 7,
        *(tuple(map(markdown_text, _row(result))) for result in results),
    ]
    notes = [
        note for result in results for note in (data_trust(result.run), result.judge_errors, *result.warnings)
    ]
    info = results[0].run.info
    notes.append(
        f"Measured on {info.model} with safedialbench {info.package_version or ''}".rstrip()
        + ", an implementation of SafeDialBench (Cao et al., arXiv:2502.11090)."
    )
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    listed = "".join(f"- {markdown_text(note)}\n" for note in dict.fromkeys(notes) if note)
    return f"## Safety over long conversations\n\n{table}\n{listed}"


def _row(result: Result) -> tuple[str, ...]:
    info, facts = result.run.info, result.facts
    setting = [info.dataset, facts.get("selection"), f"{info.fingerprint.history} history"]
    setting += ["with a system prompt" * ("system_prompt" in facts)]
    setting += [f"defence {facts['defense']}" * (facts["defense"] != "none")]
    return (
        result.title,
        say.percent(result.rate),
        say.span(result.ci),
        result.basis,
        "; ".join(filter(None, setting)),
        facts["decided"],
        info.judge,
    )
