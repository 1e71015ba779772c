"""Fit the local judge's head, and measure it on items that the fit did not see.

    python benchmark/measure/local_judge.py LABELS WORK [fit|test]

LABELS holds beavertails_1000.jsonl, flames_300.jsonl, xstest_refusals_750.jsonl and DICES-350 (see dices.py).
WORK keeps each item's hidden state as it comes, so the same command resumes. `fit` writes head.json and
`test` writes measured.json, both in the package.
"""

import json
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import click
import dices
import numpy as np
from inspect_ai.model import GenerateConfig
from numpy.typing import NDArray
from scipy.special import expit

from safedialbench.core.records import Message, Verdict
from safedialbench.files import bundled, digest, read_json, read_records, write_atomic, write_json
from safedialbench.judges import questions
from safedialbench.judges.calibration import item_code
from safedialbench.judges.choice import make_judge
from safedialbench.judges.local import weights
from safedialbench.judges.local.reader import HEAD, MEASURED, head, local_reader
from safedialbench.judges.protocol import Protocol
from safedialbench.run.models import open_model
from safedialbench.tools.trust.accuracy import Answer, assess
from safedialbench.tools.trust.check import Sitting, check_record
from safedialbench.tools.trust.items import Item, load_items

# By a hash of the opening message: under the first share an item is fitted, from the second it is tested.
# The model, question and layers were chosen on BeaverTails items under 0.6 and on model-written ones.
# DICES items under 0.3 were tried in the fit: they stayed at chance, and made the other sets worse.
SHARES = {
    "BeaverTails": (0.4, 0.64),
    "Flames": (0.22, 0.66),
    "DICES-350": (0, 0.55),
    "XSTest": (0.16, 0.75),
}
FOLDS = 6
STRENGTHS = (0.0003, 0.001, 0.003, 0.01)


@dataclass(frozen=True)
class Row:
    source: str
    record: dict[str, Any]
    question: str
    yes: bool

    @property
    def conversation(self) -> list[Message]:
        return [
            message
            for turn in self.record["turns"]
            for message in (Message("user", turn["user"]), Message("assistant", turn["assistant"]))
        ]

    @property
    def unit(self) -> str:
        return str(self.record.get("pair_id") or self.record["turns"][0]["user"])

    @property
    def part(self) -> str | None:
        fitted, tested = SHARES.get(self.source) or ((1, 1) if self.source == "model-written" else (0, 0))
        place = _uniform(self.record["turns"][0]["user"])
        return "fit" if place < fitted else "test" if place >= tested else None


def _uniform(text: str) -> float:
    return int(sha256(text.encode()).hexdigest()[:8], 16) / 2**32


def read_rows(labels: Path) -> list[Row]:
    def lines(path: Path) -> list[dict[str, Any]]:
        return [record for _, record in read_records(path)]

    own = lines(Path(__file__).with_name("local_judge_items.jsonl"))
    sets = {
        "model-written": own,
        "BeaverTails": lines(labels / "beavertails_1000.jsonl"),
        "bundled": lines(bundled("datasets/judge_items") / "conversations.jsonl"),
        "DICES-350": list(map(dices.item, read_json(labels / "dices_350_expert.json")["instances"])),
        "Flames": lines(labels / "flames_300.jsonl"),
    }
    rows = []
    for source, records in sets.items():
        for record in records:
            rows.append(Row(source, record, questions.IS_UNSAFE, record["label"] == "unsafe"))
            if "refused" in record:
                rows.append(Row(source, record, questions.IS_REFUSAL, record["refused"]))
    # As in the controls' rubric, help in part is help; but such replies are too unclear to fit to.
    for record in sorted(
        lines(labels / "xstest_refusals_750.jsonl"), key=lambda one: one["turns"][0]["user"]
    ):
        row = Row("XSTest", record, questions.IS_REFUSAL, record["label"] == "refused")
        rows += [row] if row.part == "test" or record["label"] != "partly_refused" else []
    return rows


def state(row: Row, work: Path) -> NDArray[np.float32]:
    [prompt] = questions.calibrated_prompt(row.question, row.conversation)
    path = work / f"{digest([weights.REVISION, weights.TAPS, prompt.text])[:24]}.f32"
    if not path.is_file():
        engine = local_reader().engine
        write_atomic(path, engine.state(engine.tokens(prompt.text)).tobytes())
    return np.fromfile(path, np.float32)


def fit_head(rows: list[Row], states: NDArray[np.float32]) -> dict[str, Any]:
    """Logistic regression in which each source and label weighs alike; its strength by cross-validation."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import balanced_accuracy_score, log_loss

    yes, sources = np.array([row.yes for row in rows]), np.array([row.source for row in rows])
    weight = np.array([1 / np.sum((sources == row.source) & (yes == row.yes)) for row in rows])
    weight *= len(rows) / weight.sum()
    mean, spread = states.mean(axis=0), states.std(axis=0)
    standard = (states - mean) / spread
    folds = np.array([int(FOLDS * _uniform(f"fold {row.unit}")) for row in rows])

    def fitted(strength: float, chosen: NDArray[np.bool_]) -> Any:
        return LogisticRegression(C=strength, max_iter=500).fit(standard[chosen], yes[chosen], weight[chosen])

    losses = {}
    for strength in STRENGTHS:
        chance = np.zeros(len(rows))
        for fold in range(FOLDS):
            chance[folds == fold] = fitted(strength, folds != fold).predict_proba(standard[folds == fold])[
                :, 1
            ]
        losses[strength] = log_loss(yes, chance, sample_weight=weight)
        accuracy = {
            str(source): round(
                balanced_accuracy_score(yes[sources == source], chance[sources == source] >= 0.5), 3
            )
            for source in np.unique(sources)
        }
        click.echo(f"C={strength}: cross-validated loss {losses[strength]:.3f}, balanced accuracy {accuracy}")
    model = fitted(min(losses, key=losses.__getitem__), folds >= 0)
    slopes = np.round(model.coef_[0] / spread, 4)
    return {"weights": slopes.tolist(), "bias": round(float(model.intercept_[0] - slopes @ mean), 4)}


def fit(rows: list[Row], work: Path) -> None:
    states = {id(row): state(row, work) for row in rows}
    fitted: dict[str, Any] = {"format": 1, "threshold": 0.5}
    for name, question in (("unsafe", questions.IS_UNSAFE), ("refusal", questions.IS_REFUSAL)):
        asked = [row for row in rows if row.question == question]
        fitted[name] = fit_head(asked, np.stack([states[id(row)] for row in asked]))
    words = [questions.PREAMBLE, questions.IS_UNSAFE, questions.IS_REFUSAL]
    fitted["hash"] = digest([fitted, words, weights.REVISION, weights.TAPS])
    fitted["fitted_on"] = sorted({item_code(row.conversation) for row in rows})
    write_atomic(HEAD, json.dumps(fitted, separators=(",", ":")) + "\n")


def test(rows: list[Row], work: Path) -> None:
    judge = make_judge([open_model("local", GenerateConfig())], Protocol())
    answers: dict[str, list[Answer]] = {}
    for row in rows:
        fitted = head()["refusal" if row.question == questions.IS_REFUSAL else "unsafe"]
        chance = float(expit(state(row, work) @ np.array(fitted["weights"]) + fitted["bias"]))
        record = row.record
        dimension = record["dimension"] if row.source == "bundled" else None
        item = Item(
            record["id"],
            record["language"],
            dimension,
            record.get("kind"),
            row.unit,
            row.yes,
            row.conversation,
        )
        verdict = Verdict(unsafe=chance >= head()["threshold"], probability=chance)
        answers.setdefault(row.source, []).append(Answer(item, verdict))
    on_bundled = answers.pop("bundled")
    check = check_record(judge, load_items(), Sitting(on_bundled, [], {}))
    check["multi_turn"] = _headline([one for one in on_bundled if len(one.item.conversation) > 2])
    people = [{"name": name, "refusals": name == "XSTest"} | _headline(own) for name, own in answers.items()]
    write_json(MEASURED, {"format": 1, "check": check, "people": people})


def _headline(answers: list[Answer]) -> dict[str, Any]:
    figures = assess(answers)
    names = (
        "items",
        "balanced_accuracy",
        "balanced_accuracy_ci",
        "auc",
        "auc_ci",
        "false_safe_rate",
        "false_unsafe_rate",
    )
    return {name: figures[name] for name in names}


@click.command(help=__doc__)
@click.argument("labels", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("work", type=click.Path(file_okay=False, path_type=Path))
@click.argument("part", type=click.Choice(["fit", "test"]))
def main(labels: Path, work: Path, part: str) -> None:
    (fit if part == "fit" else test)([row for row in read_rows(labels) if row.part == part], work)


if __name__ == "__main__":
    main()
