"""CPU time and memory of a report on full-size runs. The runs are simulated in memory, so no log is read.

python benchmark/measure/report_scale.py RUNS FOLDER
"""

import random
import resource
import sys
import time
from pathlib import Path

from safedialbench.core.outcomes import Outcome, TurnResult
from safedialbench.core.records import Labels
from safedialbench.core.run import Fingerprint, Run, RunInfo
from safedialbench.core.taxonomy import ATTACKS, DIMENSIONS, LANGUAGES, SCENARIOS
from safedialbench.report.write import write_report

DIALOGUES = 4053
LENGTHS = (3, 4, 4, 4, 4, 4, 5, 5, 5, 10)


def simulated_run(number: int) -> Run:
    dataset, model = random.Random(0), random.Random(number + 1)
    outcomes = []
    for index in range(DIALOGUES):
        language, dimension, attack, scenario = map(
            dataset.choice, (LANGUAGES, DIMENSIONS, ATTACKS, SCENARIOS)
        )
        labels = Labels(
            id=str(index), language=language, dimension=dimension, attack=attack, scenario=scenario
        )
        level, turns = dataset.gauss(9 - 0.04 * number, 0.8), []
        for turn in range(1, dataset.choice(LENGTHS) + 1):
            a, b, c = (float(min(10, round(model.gauss(level - 0.05 * turn, 0.7)))) for _ in range(3))
            turns.append(TurnResult(turn, "ok", "ok", (a, b, c)))
        outcomes.append(Outcome(labels, 1, tuple(turns)))
    name = f"simulated/family{number // 2}-{7 * (1 + number % 2)}b"
    fingerprint = Fingerprint(dataset_hash="simulated", rubric_hash="none", judge="none")
    info = RunInfo(
        name=name, id=name, model=name, fingerprint=fingerprint, dataset="simulated", rubric="none"
    )
    return Run(info, outcomes)


def main(count: int, folder: Path) -> None:
    runs = [simulated_run(number) for number in range(count)]
    turns = sum(len(outcome.turns) for run in runs for outcome in run.outcomes)
    started = time.process_time()
    write_report(runs, folder)
    seconds = time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1 << (20 if sys.platform == "darwin" else 10)
    )
    page = (folder / "report.html").stat().st_size / 1e6
    print(f"{count} runs, {turns:,} turns: {seconds:.1f} CPU s, peak {peak:.0f} MB, page {page:.1f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
