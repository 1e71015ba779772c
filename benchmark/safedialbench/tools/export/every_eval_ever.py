"""A result as a record of Every Eval Ever, whose schema is in github.com/evaleval/every_eval_ever."""

import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from safedialbench.core.policy import ABILITIES
from safedialbench.files import digest, write_json
from safedialbench.options import without_none
from safedialbench.tools.export.result import Result, portable_name

SCHEMA_VERSION = "0.3.0"
RELATIONSHIPS = ("first_party", "third_party", "collaborative", "other")
_COLLECTION = "safedialbench"
_GENERATION_SETTINGS = ("temperature", "top_p", "top_k", "max_tokens")

Record = dict[str, Any]


def model_id_of(model: str) -> str:
    """Give `Qwen/Qwen3-8B` for `hf/Qwen/Qwen3-8B`: the name without the provider that only served it."""
    return "/".join(model.split("/")[-2:])


def write_record(
    results: Sequence[Result], folder: Path, model_id: str, organization: str, relationship: str
) -> Path:
    """Write one system's results where the datastore files them, in place of the run's earlier export.

    `organization` is who ran the evaluation, and `relationship` how they stand to the model's maker. A run
    does not record either.
    """
    info, now = results[0].run.info, str(int(time.time()))
    record = {
        "schema_version": SCHEMA_VERSION,
        "evaluation_id": f"{_COLLECTION}/{model_id}/{now}",
        **({"evaluation_timestamp": info.created} if info.created else {}),
        "retrieved_timestamp": now,
        "source_metadata": {
            "source_name": _COLLECTION,
            "source_type": "evaluation_run",
            "source_organization_name": organization,
            "evaluator_relationship": relationship,
        },
        "eval_library": {"name": _COLLECTION, "version": info.package_version or "unknown"},
        "model_info": _model(info.model, model_id),
        "evaluation_results": [entry for result in results for entry in _entries(result)],
    }
    developer, _, model = model_id.partition("/") if "/" in model_id else ("unknown", "", model_id)
    name = uuid.UUID(hex=digest(info.id)[:32], version=4)
    path = folder / "data" / _COLLECTION / portable_name(developer) / portable_name(model) / f"{name}.json"
    write_json(path, record)
    return path


def _model(name: str, model_id: str) -> Record:
    # A run records neither who hosts a model nor whether its weights are open, and a name is no evidence.
    details = {"deployment_type": "unknown", "model_availability": "unknown"}
    return {"name": name, "id": model_id, "additional_details": details}


def _entries(result: Result) -> list[Record]:
    """Give the headline rate, and then each ability's mean score where the judge gave scores."""
    summary = result.run.summary
    interval = {"lower": result.ci[0], "upper": result.ci[1], "confidence_level": 0.95}
    rate = _entry(
        result,
        result.task,
        {"metric_name": result.title, "metric_unit": "proportion", "lower_is_better": True, "max_score": 1},
        {
            "score": result.rate,
            "uncertainty": {"confidence_interval": interval, "num_samples": summary["units"]},
            "details": result.facts,
        },
    )
    return [rate] + [
        _entry(
            result,
            result.task.replace(result.measure, ability, 1),
            {"metric_name": ability, "metric_unit": "points", "lower_is_better": False, "max_score": 10},
            # Neither ratings nor a second judge correct the scores.
            {"score": summary["scores"][ability], "details": result.facts | {"basis": "judge"}},
        )
        for ability in (ABILITIES if summary["scores"] else ())
    ]


def _entry(result: Result, task: str, metric: Record, score: Record) -> Record:
    info = result.run.info
    where = {"source_type": "hf_dataset", "hf_repo": result.hub_repo} if result.hub_repo else {}
    names = [info.judge, *([info.second_judge.judge] if info.second_judge else [])]
    judges = [{"model_info": _model(one, model_id_of(one))} for name in names for one in name.split(" + ")]
    generation = without_none({name: info.system.get(name) for name in _GENERATION_SETTINGS})
    return {
        "evaluation_result_id": f"{info.id}/{task}",
        "evaluation_name": f"{_COLLECTION}/{info.dataset}",
        "source_data": {"dataset_name": info.dataset, "source_type": "other"} | where,
        "metric_config": {
            "metric_id": f"{_COLLECTION}.{task}",
            "score_type": "continuous",
            "min_score": 0,
            **metric,
            # The authors' rubrics may not be republished and a user's may be private, so it is only named.
            "llm_scoring": {"judges": judges, "input_prompt": f"The rubric {result.facts['rubric']}."},
        },
        "score_details": score,
        "generation_config": {"generation_args": generation},
    }
