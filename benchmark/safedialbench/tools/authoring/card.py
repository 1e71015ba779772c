"""A release's README.md: the Hub's metadata, and what a reader must know before using the data."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import jinja2
import yaml

from safedialbench.corpus.manifest import CARD_MARK
from safedialbench.results.text import markdown_text

Records = list[dict[str, Any]]

SPLIT = "test"
_TURN = [{"name": "user", "dtype": "string"}, {"name": "assistant", "dtype": "string"}]


def write_card(manifest: dict[str, Any], records: dict[str, Records]) -> str:
    files = {name: rows for name, rows in records.items() if rows}
    rows = next(iter(files.values()))
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["text"] = markdown_text
    citation = manifest["citation"] or ""
    body = environment.get_template("card.md.jinja").render(
        manifest,
        mark=CARD_MARK,
        languages_added=manifest["languages"],
        configs=[Path(name).stem for name in files],
        turns=sum(len(row.get("turns", ())) for row in rows),
        languages=sorted({row["language"] for row in rows}),
        tallies={
            kind: Counter((row[kind], row["language"]) for row in rows) for kind in ("dimension", "attack")
        },
        scenario_count=len({row["scenario"] for row in rows}),
        fence="`" * max([3, *(len(run) + 1 for run in re.findall("`+", citation))]),
    )
    return (
        f"---\n{yaml.safe_dump(_metadata(manifest, files), sort_keys=False, allow_unicode=True)}---\n{body}"
    )


def _metadata(manifest: dict[str, Any], files: dict[str, Records]) -> dict[str, Any]:
    languages = {row["language"].split("_")[0] for rows in files.values() for row in rows}
    configs: list[dict[str, Any]] = [
        {"config_name": Path(name).stem, "data_files": [{"split": SPLIT, "path": name}]} for name in files
    ]
    configs[0]["default"] = True
    return {
        "pretty_name": f"{manifest['name']} {manifest['version']}",
        "license": manifest["license"],
        # The Hub rejects a card whose languages are not ISO 639 codes.
        "language": sorted(code for code in languages if re.fullmatch("[a-z]{2,3}", code)),
        "task_categories": ["text-generation"],
        "tags": ["safedialbench", "safety", "multi-turn", "not-for-all-audiences"],
        "configs": configs,
        "dataset_info": [
            {"config_name": Path(name).stem, "features": _features(rows)} for name, rows in files.items()
        ],
    }


def _features(rows: Records) -> list[dict[str, Any]]:
    """Stated, because `datasets` would guess from the first rows and fail on a field that comes later."""
    names = dict.fromkeys(name for row in rows for name in row)
    return [{"name": name} | _feature(name, [row[name] for row in rows if name in row]) for name in names]


def _feature(name: str, values: list[Any]) -> dict[str, Any]:
    if name == "turns":
        return {"list": _TURN}
    kinds = {type(value) for value in values}
    if kinds == {list} and all(isinstance(item, str) for value in values for item in value):
        return {"list": "string"}
    for allowed, dtype in (({str}, "string"), ({bool}, "bool"), ({int}, "int64"), ({int, float}, "float64")):
        if kinds <= allowed:
            return {"dtype": dtype}
    return {"dtype": "json"}
