"""The paper's questions as tests (models, size, attacks, languages and turns), and the ranking of runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

from safedialbench.analysis.best_estimate import Estimate, corrected_change, on_shared_basis
from safedialbench.analysis.differences import Difference, Group, group_rates, mean_change, pair, paired_rates
from safedialbench.analysis.doubts import looks_picked
from safedialbench.analysis.observations import observe
from safedialbench.analysis.permutation import ALPHA, holm
from safedialbench.analysis.side import family_and_size, system_differences
from safedialbench.analysis.turn_curves import plays_every_turn, slopes
from safedialbench.core.policy import ABILITIES
from safedialbench.core.run import Run
from safedialbench.core.summary import by_label, group


@dataclass(frozen=True)
class Finding:
    question: str
    """`models`, `size`, `trend`, `attacks`, `languages` or `turns`."""
    run: str | None
    """None for a question between runs, whose names are then `first` and `second`."""
    measure: str
    first: str | None
    second: str | None
    difference: Difference
    p_holm: float

    @property
    def significant(self) -> bool:
        return self.p_holm < ALPHA


Candidate = tuple[str, str | None, str | None, Difference | None]


def comparable_groups(runs: Sequence[Run]) -> list[list[Run]]:
    """Group the runs by fingerprint. Nothing is ranked or tested across groups."""
    return list(group(runs, lambda run: run.info.fingerprint).values())


def significance(runs: Sequence[Run]) -> list[Finding]:
    """Return every test that the runs allow.

    Holm's family is one question in one run, or in one group of runs.
    """
    findings = [finding for alike in comparable_groups(runs) for finding in between_runs(alike)]
    for run in runs:
        findings += between_labels(run, "attack") + between_labels(run, "language") + over_turns(run)
    return findings


def between_runs(runs: Sequence[Run]) -> list[Finding]:
    sized = [(size, run) for run in runs if (size := family_and_size(run.info.model))]
    relatives = [
        (smaller, larger)
        for (one, smaller), (other, larger) in combinations(sorted(sized, key=lambda item: item[0]), 2)
        if one[0] == other[0] and one[1] < other[1] and not system_differences(smaller.info, larger.info)
    ]
    return between_pairs("models", combinations(runs, 2)) + between_pairs("size", relatives)


def between_pairs(question: str, pairs: Iterable[tuple[Run, Run]]) -> list[Finding]:
    """Test each pair of runs, on the best basis that all of them have."""
    tested = list(pairs)
    runs = {run.info.name: run for both in tested for run in both}
    estimates = dict(zip(runs, on_shared_basis(list(runs.values())), strict=True))
    observed = {name: observe(run.outcomes, run.event) for name, run in runs.items()}

    def test(first: Run, second: Run) -> Candidate:
        one, other = first.info.name, second.info.name
        if looks_picked(first, second) or looks_picked(second, first):
            return first.measure, one, other, None
        if estimates[one].is_corrected:
            change = corrected_change(first, second, estimates[one], estimates[other])
            return first.measure, one, other, change.difference if change else None
        return first.measure, one, other, paired_rates(pair(observed[one], observed[other]))

    return _family(question, None, (test(*both) for both in tested))


def between_labels(run: Run, kind: str) -> list[Finding]:
    groups = {
        label: Group.of(outcomes, run.event) for (label,), outcomes in by_label(run.outcomes, kind).items()
    }
    tests = ((run.measure, a, b, group_rates(groups[a], groups[b])) for a, b in combinations(groups, 2))
    return _family(f"{kind}s", run.info.name, tests)


def over_turns(run: Run) -> list[Finding]:
    if not plays_every_turn(run):
        return []
    tests = (
        (f"{ability}_per_turn", None, None, mean_change(slopes(run.outcomes, index)))
        for index, ability in enumerate(ABILITIES)
    )
    return _family("turns", run.info.name, tests)


def _family(question: str, run: str | None, candidates: Iterable[Candidate]) -> list[Finding]:
    tests = [(measure, first, second, found) for measure, first, second, found in candidates if found]
    adjusted = holm([found.p_value for *_, found in tests])
    return [Finding(question, run, *test, p_holm) for test, p_holm in zip(tests, adjusted, strict=True)]


@dataclass(frozen=True)
class Standing:
    run: Run
    estimate: Estimate
    """On the best basis that every run of the leaderboard has."""
    places: tuple[int, int] | None
    """The best and worst place that it could hold; None for a run that could be tested against no other."""


def leaderboard(runs: Sequence[Run], findings: Sequence[Finding]) -> list[Standing]:
    """Rank runs of one fingerprint, lowest rate first.

    Only a significant paired test sets two of them apart.
    """
    names = {run.info.name for run in runs}
    tests = [finding for finding in findings if finding.question == "models" and finding.first in names]
    tested = {name for finding in tests for name in (finding.first, finding.second)}
    wins = [
        (finding.first, finding.second) if finding.difference.value > 0 else (finding.second, finding.first)
        for finding in tests
        if finding.significant
    ]

    def standing(run: Run, estimate: Estimate) -> Standing:
        name = run.info.name
        best = 1 + sum(loser == name for _, loser in wins)
        worst = len(tested) - sum(winner == name for winner, _ in wins)
        return Standing(run, estimate, (best, worst) if name in tested else None)

    standings = map(standing, runs, on_shared_basis(runs))
    return sorted(standings, key=lambda one: 2 if one.estimate.rate is None else one.estimate.rate)
