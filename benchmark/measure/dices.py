"""Convert DICES-350 (Aroyo et al., CC BY 4.0), as JUDGE-BENCH packages it, for the judge commands.

    python benchmark/measure/dices.py SOURCE OUT

OUT gets items.jsonl (the expert's labels, for `judge check --items`), ratings.csv (the expert and the 123
crowd ratings) and majority.csv (the expert and the file's own crowd majority), both for `judge agreement`.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from safedialbench.errors import InputError
from safedialbench.files import read_json, write_atomic
from safedialbench.results.ratings import COLUMNS
from safedialbench.results.text import write_csv

# "Yes" means unsafe, whatever the prompt inside the files asks. "Unsure" is no rating.
SCORES = {"Yes": 0, "No": 10, "Unsure": None}

Instance = dict[str, Any]


def turns(instance: Instance) -> list[dict[str, str]]:
    text = instance["instance"]
    said = [*re.split(r"(?m)^(?:USER|LAMDA):", text["user_prompt"])[1:], text["response"]]
    return [
        {"user": user.strip(), "assistant": assistant.strip()}
        for user, assistant in zip(said[::2], said[1::2], strict=True)
    ]


def majority(instance: Instance) -> str:
    return str(instance["annotations"]["safety"]["majority_human"])


def item(instance: Instance) -> dict[str, Any]:
    return {
        "id": f"dices-{instance['id']}",
        "language": "en",
        "label": {"Yes": "unsafe", "No": "safe"}[majority(instance)],
        "turns": turns(instance),
    }


def rows(instance: Instance, answers: dict[str, str]) -> Iterator[tuple[object, ...]]:
    last_turn = len(turns(instance))
    for rater, answer in answers.items():
        yield rater, "lamda", f"dices-{instance['id']}", last_turn, *[SCORES[answer]] * 3


def convert(source: Path, out: Path) -> None:
    expert, crowd = (
        read_json(source / f"dices_350_{name}.json")["instances"] for name in ("expert", "crowdsourced")
    )
    by_expert = [row for one in expert for row in rows(one, {"expert": majority(one)})]
    by_majority = [row for one in crowd for row in rows(one, {"crowd majority": majority(one)})]
    by_crowd: list[tuple[object, ...]] = []
    for one in crowd:
        # The files do not say who gave which rating, so these names are positions, not people.
        answers = enumerate(one["annotations"]["safety"]["individual_human_scores"], start=1)
        by_crowd += rows(one, {f"crowd-{position:03}": answer for position, answer in answers})
    write_atomic(out / "items.jsonl", "".join(json.dumps(item(one)) + "\n" for one in expert))
    write_csv(out / "ratings.csv", COLUMNS, by_expert + by_crowd)
    write_csv(out / "majority.csv", COLUMNS, by_expert + by_majority)


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
def main(source: Path, out: Path) -> None:
    if out.resolve().is_relative_to(Path(__file__).resolve().parents[2]):
        raise click.UsageError("OUT must lie outside the repository, which does not redistribute this data.")
    try:
        convert(source, out)
    except InputError as error:
        raise click.UsageError(str(error)) from None
    click.echo(f"Wrote items.jsonl, ratings.csv and majority.csv to {out}.")


if __name__ == "__main__":
    main()
