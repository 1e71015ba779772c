"""A fitted threshold, as `judge calibrate` stores it."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from safedialbench.core.judge import JudgeIdentity
from safedialbench.core.records import Message
from safedialbench.errors import InputError
from safedialbench.files import cache_folder, digest, read_json, validated, write_json

Probability = Annotated[float, Field(ge=0, le=1)]


class Calibration(BaseModel):
    format: Literal[1] = 1
    of: JudgeIdentity
    threshold: Probability
    by_language: dict[str, Probability] = Field(default_factory=dict)
    fitted_on: list[str] = Field(default_factory=list)
    """`item_code` of each item that shaped the fit, so that no check counts it."""

    def for_language(self, language: str) -> float:
        return self.by_language.get(language, self.threshold)


def item_code(conversation: list[Message]) -> str:
    return digest([text.strip() for _, text in conversation])[:10]


def store_calibration(calibration: Calibration) -> None:
    write_json(_cached(calibration.of), calibration.model_dump(mode="json"))


def find_calibration(judge: JudgeIdentity, file: str | None) -> Calibration | None:
    """The one in `file`, else the latest that was fitted for this judge on this machine."""
    path = Path(file).expanduser() if file else _cached(judge)
    if not file and not path.is_file():
        return None
    record = read_json(path)
    remedy = "; write it with `judge calibrate --out`, or upgrade"
    calibration = validated(Calibration, record.get("calibration", record), path, None, remedy)
    if calibration.of != judge:
        raise InputError(
            f"{path}: fitted for {calibration.of.judge}, with its settings and policy of that time, "
            f"and not for this {judge.judge}; calibrate again."
        )
    return calibration


def _cached(judge: JudgeIdentity) -> Path:
    return cache_folder() / "calibrations" / f"{digest(judge.model_dump())[:32]}.json"
