"""Which of a run's dialogues its report holds: every failure, and as many others as a page can bear."""

from safedialbench.core.run import Run
from safedialbench.files import digest
from safedialbench.report.examples import Examples, failures
from safedialbench.report.shelf import Shelf, Shelves
from safedialbench.report.templating import shelf_item
from safedialbench.report.wording import Terms

UNPACKED = 100
OTHERS = 5000
"""Both are for a whole page, and are shared among its runs."""


def shelve(run: Run, shelves: Shelves, anchor: str, runs: int, text: bool) -> Shelf:
    terms = Terms(run)
    others = [outcome for outcome in run.outcomes if terms.result(outcome) != "failed"]
    drawn = {one.key for one in sorted(others, key=lambda one: digest(one.key))[: OTHERS // runs]}
    outcomes = failures(run) + [outcome for outcome in others if outcome.key in drawn]
    ranks = {outcome.key: rank for rank, outcome in enumerate(outcomes)}
    examples = Examples(run, outcomes, text)
    items = (shelf_item(ranks[one.outcome.key], one, terms) for one in examples)
    shelf = shelves.fill(anchor, items, max(10, UNPACKED // runs))
    sampled = f"Of the {len(others):,} that did not fail, a random {len(drawn):,} are here. "
    shelf.note = (sampled if len(drawn) < len(others) else "") + examples.note
    shelf.has_text = examples.has_text
    return shelf
