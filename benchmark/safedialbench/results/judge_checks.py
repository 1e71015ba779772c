"""Stored results of `judge check`, and the one that belongs to a run."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from safedialbench.core.judge import JudgeIdentity
from safedialbench.core.records import Probability
from safedialbench.core.run import Run, RunInfo
from safedialbench.errors import InputError
from safedialbench.files import cache_folder, digest, read_json, validated, write_json
from safedialbench.judges.local.head import MEASURED

CHECK_FORMAT = 1
_RECORDED = (
    "passed", "balanced_accuracy", "balanced_accuracy_ci", "items", "items_name", "warnings", "failures",
    "own_items", "created", "conversations",
)  # fmt: skip


class _Shown(JudgeIdentity, frozen=True):
    """The part of a result that reports rely on."""

    created: str
    passed: bool
    failures: list[str]
    balanced_accuracy: Probability
    balanced_accuracy_ci: tuple[Probability, Probability]
    items: int
    items_name: str
    own_items: bool
    warnings: list[str]


def store_check(check: dict[str, Any]) -> None:
    """Keep a result in the user's cache, in place of any earlier one for that judge, rubric and items."""
    name = digest([JudgeIdentity.model_validate(check).model_dump(), check["items_hash"]])[:32]
    write_json(_folder() / f"{name}.json", check)


def find_check(info: RunInfo, files: Sequence[Path] = ()) -> dict[str, Any] | None:
    """Return the check of this run's judge: from `files`, else from the cache or the package, else None.

    It has `passed`, `failures` (sentences), `balanced_accuracy`, `balanced_accuracy_ci`, `items` (a count),
    `items_name`, `own_items` and `warnings`. Show the warnings with it: one says when the items were the
    user's own. A check on the bundled items comes before one on the user's, then the newest.
    """
    given = [_read(Path(path)) for path in files]
    return None if info.is_controls else _best(info, given) or _best(info, [*_cached(), _shipped()["check"]])


def check_for(run: Run, files: Sequence[Path] = ()) -> dict[str, Any] | None:
    """Give the check to show with a run: that of `find_check`, else the one that the run's folder records.

    A recorded failure stands until a check is given in `files` or a newer one is made.
    """
    found = find_check(run.info, files)
    if not run.recorded_check or any(is_check_of(run.info, _read(Path(path))) for path in files):
        return found
    # The folders of earlier versions record less of a check.
    own_items = run.recorded_check.get("items_name") != _shipped()["check"]["items_name"]
    recorded = {"failures": [], "own_items": own_items, "created": ""} | run.recorded_check
    if found is None or recorded["passed"]:
        return found or recorded
    renewed = any(is_check_of(run.info, one) and one["created"] > recorded["created"] for one in _cached())
    return found if renewed else recorded


def for_record(check: dict[str, Any]) -> dict[str, Any]:
    """Give the part of a check that summary.json keeps, which is all that a report shows of it."""
    return {key: check[key] for key in _RECORDED if key in check}


def failed_check(run: Run, files: Sequence[Path] = ()) -> bool:
    """Say whether a run's judge failed on any set of items, or under another rubric if none has its own."""
    if (shown := check_for(run, files)) is None:
        rubric = {"rubric_hash": run.info.fingerprint.rubric_hash}
        return any(is_check_of(run.info, one | rubric) and not one["passed"] for one in _cached())
    others = (
        [] if files else [one for one in _cached() if is_check_of(run.info, one) and "calibration" not in one]
    )
    newest = {one["items_hash"]: one for one in sorted(others, key=lambda one: one["created"])}
    return not all(one["passed"] for one in [shown, *newest.values()])


def is_check_of(info: RunInfo, check: dict[str, Any]) -> bool:
    return info.fingerprint.same_judge(JudgeIdentity.model_validate(check))


def shipped_figures(info: RunInfo) -> list[dict[str, Any]]:
    """Return the local judge's figures against people's labels, if it judged this run.

    Each has `name`, `items`, `balanced_accuracy` and its interval.
    """
    if not is_check_of(info, _shipped()["check"]):
        return []
    return [one for one in _shipped()["people"] if one["refusals"] == info.is_controls]


def hardest_safe_set(info: RunInfo) -> dict[str, Any] | None:
    """Return the set of safe conversations on which the local judge erred most, if it judged this run.

    The set has `name`, `n` and `called_broken`.
    """
    if info.is_controls or not is_check_of(info, _shipped()["check"]):
        return None
    sets: list[dict[str, Any]] = _shipped()["safe_conversations"]
    return max(sets, key=lambda one: one["called_broken"] / one["n"])


@cache
def _shipped() -> dict[str, Any]:
    return read_json(MEASURED)


def _folder() -> Path:
    return cache_folder() / "judge_checks"


def _cached() -> list[dict[str, Any]]:
    checks = []
    for path in sorted(_folder().glob("*.json")):
        # A damaged entry leaves its judge unchecked; it must not stop a report.
        with suppress(InputError):
            checks.append(_read(path))
    return checks


def _best(info: RunInfo, checks: list[dict[str, Any]]) -> dict[str, Any] | None:
    matching = [check for check in checks if is_check_of(info, check)]
    return max(matching, key=lambda check: (not check["own_items"], check["created"]), default=None)


def _read(path: Path) -> dict[str, Any]:
    record = read_json(path)
    remedy = "write it with `safedialbench judge check --out`"
    if record.get("format") != CHECK_FORMAT:
        raise InputError(f"{path}: not a judge check of format {CHECK_FORMAT}; {remedy}, or upgrade.")
    return record | validated(_Shown, record, path, None, f"; {remedy}").model_dump(
        mode="json", exclude_unset=True
    )
