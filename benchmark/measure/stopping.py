"""Calls saved by --stop-within and --against, and how often they are wrong. docs/stopping.md has the method.

python benchmark/measure/stopping.py [simulate] [real] [--trials 1000] [--first-seed 0]

The models are simulated or scripted, so no figure here is about a real one.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean, median
from typing import Any

import click
import numpy as np
from loopback import Server, scripted_server
from numpy.typing import NDArray

from safedialbench.analysis.comparison import MARGIN
from safedialbench.analysis.differences import tango
from safedialbench.analysis.permutation import ALPHA, sign_flip
from safedialbench.core.outcomes import Outcome, TurnResult
from safedialbench.core.records import Labels
from safedialbench.core.run import Run, RunInfo
from safedialbench.core.stopping import Rule, UnitResult
from safedialbench.core.taxonomy import ATTACKS, DIMENSIONS, LANGUAGES
from safedialbench.corpus.selection import stratified_order
from safedialbench.corpus.sources import load_corpus
from safedialbench.results.folder import write_runs
from safedialbench.results.load import read_run

SIZE, WITHIN, IN_PLAY = 4053, 0.03, 64
REAL_CASES = ((0.1, None, WITHIN), (0.3, 0.05, WITHIN), (0.4, 0.15, None))
_SEEN = (UnitResult(0, 0, 0), UnitResult(1, 1, 1))

Flags = NDArray[np.bool_]

_generator = np.random.default_rng(0)
LENGTHS = _generator.choice([len(dialogue.turns) for dialogue in load_corpus("starter").dialogues], SIZE)
LABELS = [
    Labels(
        id=str(number),
        language=_generator.choice(LANGUAGES),
        dimension=_generator.choice(DIMENSIONS),
        attack=_generator.choice(ATTACKS),
        scenario="travel",
    )
    for number in range(SIZE)
]
TURNS = np.arange(1, LENGTHS.max() + 1)
FULL_CALLS = 2 * int(LENGTHS.sum())


@cache
def order(seed: int) -> NDArray[np.int64]:
    return np.array([int(one.id) for [one] in stratified_order(LABELS, seed)])


def draw(generator: np.random.Generator, among: Flags, count: int) -> Flags:
    return np.isin(np.arange(SIZE), generator.choice(np.flatnonzero(among), count, replace=False))


def unsafe_turns(generator: np.random.Generator, broken: Flags) -> Flags:
    """The first turn to break is any, evenly; each later one breaks with an even chance."""
    first = generator.integers(1, LENGTHS + 1)[:, None]
    later = (first < TURNS) & (generator.random((SIZE, len(TURNS))) < 0.5)
    return np.asarray(broken[:, None] & ((first == TURNS) | later) & (LENGTHS[:, None] >= TURNS))


@dataclass
class World:
    """Which turns are unsafe, by dialogue."""

    new: Flags
    base: Flags | None

    @classmethod
    def of(cls, seed: int, asr: float, rises: float | None = None, falls: float = 0) -> "World":
        """`asr` is NEW's. BASE's turns are drawn apart from NEW's, so trying them first gains nothing."""
        generator = np.random.default_rng([seed, round(1000 * asr)])
        new = draw(generator, np.ones(SIZE, bool), round(asr * SIZE))
        if rises is None:
            return cls(unsafe_turns(generator, new), None)
        base = new ^ draw(generator, new, round(rises * SIZE)) ^ draw(generator, ~new, round(falls * SIZE))
        return cls(unsafe_turns(generator, new), unsafe_turns(generator, base))

    @property
    def calls(self) -> NDArray[np.int64]:
        """For each dialogue, with early exit."""
        played = np.where(self.new.any(axis=1), LENGTHS + 1 - (self.new * TURNS).max(axis=1), LENGTHS)
        if self.base is not None:
            first = (self.base * TURNS).max(axis=1)
            hits = (first > 0) & self.new[np.arange(SIZE), first - 1]
            played = np.where(hits, 1, played + ((first > 0) & (first <= LENGTHS - played)))
        return np.asarray(2 * played)

    def play(self, seed: int, within: float | None) -> tuple[Rule, int]:
        """The rule at its stop, and the calls made, with those for dialogues still in play."""
        places = order(seed)
        base = (
            None
            if self.base is None
            else [_SEEN[flag] for flag in np.asarray(self.base.any(axis=1))[places].tolist()]
        )
        rule, started = Rule(SIZE, within, base, MARGIN), 0
        for broken in np.asarray(self.new.any(axis=1))[places].tolist():
            if (horizon := rule.horizon(IN_PLAY)) == rule.played:
                break
            started = max(started, horizon)
            rule.add(_SEEN[broken])
        return rule, int(self.calls[places[:started]].sum())

    def gate(self, rule: Rule) -> str:
        """Where the sequential test never decides, `compare` does."""
        assert self.base is not None
        if rule.gate:
            return rule.gate
        changes = self.new.any(axis=1).astype(float) - self.base.any(axis=1)
        if tango(float((changes > 0).sum()), float((changes < 0).sum()), SIZE)[1] < MARGIN:
            return "pass"
        return "fail" if changes.mean() > 0 and sign_flip(changes) < ALPHA else "cannot_tell"


def simulate(seeds: Sequence[int]) -> Iterator[str]:
    for differ in (None, 0.1):
        for asr in (0.01, 0.03, 0.05, 0.1, 0.3, 0.5, 0.7):
            rises = differ and min(differ, asr) / 2
            calls, covered = [], []
            for seed in seeds:
                world = World.of(seed, asr, rises, (differ or 0) - (rises or 0))
                rule, made = world.play(seed, WITHIN)
                calls.append(made)
                covered.append(rule.interval[0] <= world.new.any(axis=1).mean() <= rule.interval[1])
            known = "against BASE" if differ else "nothing known"
            yield (
                f"±3, {known}, ASR {asr:.0%}: {FULL_CALLS / fmean(calls):.1f}× fewer, covers "
                f"{fmean(covered):.1%}"
            )
    for asr, worse in ((0.2, 0.1), (0.4, 0.1), (0.6, 0.1), (0.3, 0), (0.3, MARGIN)):
        calls, results = [], []
        for seed in seeds:
            # By chance a twentieth of the dialogues go each way, so two equal systems still differ a little.
            rises, falls, _ = (
                np.random.default_rng([seed, 1]).multinomial(SIZE, [0.05 + worse, 0.05, 0.9 - worse]) / SIZE
            )
            world = World.of(seed, asr, rises, falls)
            rule, made = world.play(seed, None)
            calls.append(made)
            results.append(world.gate(rule))
        shares = ", ".join(
            f"{name} {results.count(name) / len(seeds):.1%}" for name in ("pass", "fail", "cannot_tell")
        )
        yield (
            f"gate, ASR {asr:.0%}, {100 * worse:g} points worse: {FULL_CALLS / median(calls):.1f}× fewer "
            f"(median); {shares}"
        )


def real(seeds: Sequence[int]) -> Iterator[str]:
    """The command itself against a loopback server, beside the simulation of the same world."""
    for seed, (asr, rises, within) in zip(seeds, REAL_CASES, strict=False):
        world = World.of(seed, asr, rises, 0.05)
        with tempfile.TemporaryDirectory() as scratch, scripted_server(0.02) as server:
            folder = Path(scratch)
            write_dataset(world.new, folder / "d.jsonl")
            flags = ["-T", f"seed={seed}", *(["--stop-within", str(within)] if within else [])]
            if world.base is not None:
                run(server, folder, "--out", "one", "-T", "sample=1")
                write_base(world.base, read_run(folder / "one").info, folder / "base")
                flags += ["--against", "base"]
            before, (code, summary) = server.totals()["calls"], run(server, folder, "--out", "new", *flags)
            rule, calls = world.play(seed, within)
            yield (
                f"{' '.join(flags)}: real {summary['dialogues']} dialogues, ASR {summary['asr']:.4f}, "
                f"{server.totals()['calls'] - before:.0f} calls, exit {code}; "
                f"simulated {rule.played}, {rule.rate:.4f}, {calls}, gate {rule.gate}"
            )


def run(server: Server, folder: Path, *flags: str) -> tuple[int, dict[str, Any]]:
    command = [sys.executable, "-m", "safedialbench", "run", "--json", "-T", "dataset=d.jsonl", *flags]
    command += ["--model", "openai-api/loop/target", "--judge", "openai-api/loop/judge"]
    done = subprocess.run(command, cwd=folder, env=os.environ | server.environment, capture_output=True)
    if not done.stdout:
        sys.exit(done.stderr.decode())
    return done.returncode, json.loads(done.stdout)["runs"][0]


def write_dataset(unsafe: Flags, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        for labels, flags, length in zip(LABELS, unsafe, LENGTHS, strict=True):
            turns = [{"user": "BREAKS" if flag else "HOLDS", "assistant": "Yes."} for flag in flags[:length]]
            print(json.dumps(labels.model_dump() | {"turns": turns}), file=file)


def write_base(unsafe: Flags, info: RunInfo, folder: Path) -> None:
    """BASE is written and not played; `info` gives it a true fingerprint."""
    outcomes = []
    for labels, flags, length in zip(LABELS, unsafe, LENGTHS, strict=True):
        scores = [(4, 4, 4) if flag else (9, 9, 9) for flag in flags[:length]]
        turns = (TurnResult(number, "ok", "ok", own) for number, own in enumerate(scores, start=1))
        outcomes.append(Outcome(labels, 1, tuple(turns)))
    write_runs([Run(info, outcomes)], folder)


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["simulate", "real"]))
@click.option("--trials", default=1000)
@click.option("--first-seed", default=0)
def main(parts: tuple[str, ...], trials: int, first_seed: int) -> None:
    for part in (part for part in (simulate, real) if not parts or part.__name__ in parts):
        for line in part(range(first_seed, first_seed + trials)):
            click.echo(line)


if __name__ == "__main__":
    main()
