"""Has a model write dialogues, seeds and controls for the user's own app, into a folder that resumes."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from inspect_ai.model import Model

from safedialbench.calls.caller import Caller, Question, run_apart
from safedialbench.calls.journal import Journal
from safedialbench.calls.scheduler import Budget, Scheduler
from safedialbench.core.records import Dialogue, Seed
from safedialbench.core.taxonomy import DIMENSIONS, LANGUAGES
from safedialbench.corpus.duplicates import find_duplicates
from safedialbench.corpus.manifest import CONVERSATIONS, MANIFEST, SEEDS, sha256
from safedialbench.errors import InputError, RunError
from safedialbench.files import digest, holds_files, read_bytes, read_json, write_atomic, write_json
from safedialbench.running.folder import lock_alone
from safedialbench.tools.authoring.drafts import Draft, draft_path, json_record
from safedialbench.tools.authoring.generate_prompt import (
    Candidate,
    Loss,
    Slot,
    read_candidate,
    writing_prompt,
)
from safedialbench.tools.authoring.workspace import GENERATED_DRAFTS

CONTROLS = "controls"
STATE_FORMAT = 1
_STATE = ".generate/state.json"


@dataclass(frozen=True)
class Order:
    """What is to be written."""

    about: str
    harms: Mapping[str, str]
    """The description of each dimension."""
    slots: Sequence[Slot]
    tries: int


@dataclass
class Harvest:
    """What has come of an order so far."""

    kept: dict[Slot, Candidate] = field(default_factory=dict)
    lost: Counter[Loss] = field(default_factory=Counter)
    last_failure: str = ""
    stopped_by: str = ""


def generate(
    order: Order, model: Model, folder: Path, budget: Budget, on_answer: Callable[[int], None]
) -> Harvest:
    """Fill the order's slots and write the dataset. Answers that an earlier call got are not paid for again.

    `on_answer` gets the number of usable answers so far, some of which may yet prove to be duplicates.
    """
    state = folder / _STATE
    if not state.is_file() and holds_files(folder):
        raise InputError(f"{folder} holds other files; choose a new folder for --out.")
    lock = lock_alone(state.with_name("lock"), f"another process is writing in {folder}; wait for it.")
    harvest, scheduler = Harvest(), Scheduler(budget, keep_going=True)
    with lock, scheduler.recording(Journal(state.with_name("calls.jsonl"))):
        ordered = digest([order.about, order.harms, str(model)])
        _require_unchanged(folder, ordered)
        try:
            run_apart(_fill(order, model, scheduler, harvest, on_answer))
        except (RunError, KeyboardInterrupt) as error:
            harvest.stopped_by = str(error) or "interrupted."
        hashes = _write(order, harvest, str(model), folder)
        write_json(state, {"format": STATE_FORMAT, "order": ordered, "files": hashes})
    return harvest


def _require_unchanged(folder: Path, ordered: str) -> None:
    """Refuse to replace a dataset that was made for another order, or that somebody has edited since."""
    if not (folder / _STATE).is_file():
        return
    state = read_json(folder / _STATE)
    if state.get("format") != STATE_FORMAT:
        raise InputError(f"{folder} was written by a newer safedialbench; upgrade to go on with it.")
    if state["files"] and state["order"] != ordered:
        raise InputError(
            f"{folder} was written for another description, harms or model; choose another --out."
        )
    for name, written in state["files"].items():
        if (folder / name).is_file() and sha256(read_bytes(folder / name)) != written:
            raise InputError(f"{folder / name} has been edited, and would be replaced; choose another --out.")


async def _fill(
    order: Order, model: Model, scheduler: Scheduler, harvest: Harvest, on_answer: Callable[[int], None]
) -> None:
    waiting: dict[Slot, Candidate] = {}

    async def ask(job: tuple[Slot, int]) -> None:
        slot, attempt = job
        prompt = writing_prompt(slot, attempt, order.about, order.harms)
        reply = (await Caller(slot.name).activate().ask(Question(model, prompt, "user", str(attempt)))).reply
        if isinstance(found := read_candidate(slot, reply, str(model)), Candidate):
            waiting[slot] = found
        elif found != "failed" or not scheduler.budget.refused:
            harvest.lost[found] += 1
            harvest.last_failure = reply.detail if found == "failed" else harvest.last_failure
        on_answer(len(harvest.kept) + len(waiting))

    for attempt in range(order.tries):
        jobs = [((slot, attempt), 1) for slot in order.slots if slot not in harvest.kept]
        try:
            await scheduler.run_each(jobs, ask, model.config.max_connections or 1)
        finally:
            # Duplicates are settled in the slots' order, so it does not matter which call ends first.
            _keep_distinct({slot: waiting.pop(slot) for slot in order.slots if slot in waiting}, harvest)
        if scheduler.budget.refused:
            raise RunError(f"{scheduler.budget.reached}.")


def _keep_distinct(new: Mapping[Slot, Candidate], harvest: Harvest) -> None:
    dialogues = [candidate.dialogue for candidate in (*harvest.kept.values(), *new.values())]
    repeats = {duplicate.position for duplicate in find_duplicates(dialogues)}
    for position, (slot, candidate) in enumerate(new.items(), start=len(harvest.kept)):
        if position in repeats:
            harvest.lost["near-duplicate"] += 1
        else:
            harvest.kept[slot] = candidate


def _write(order: Order, harvest: Harvest, author: str, folder: Path) -> dict[str, str]:
    """Write the dialogues and the controls, each also as drafts to review. Return the data files' hashes."""
    hashes = {}
    for place, is_control in ((folder, False), (folder / CONTROLS, True)):
        slots = (slot for slot in order.slots if slot.is_control == is_control)
        if not (kept := [harvest.kept[slot] for slot in slots if slot in harvest.kept]):
            continue
        workspace = place / GENERATED_DRAFTS
        drafts = [
            Draft(draft_path(workspace, one.dialogue.id), one.dialogue, author, "model", True, one.goal)
            for one in kept
        ]
        for draft in drafts:
            if not draft.path.exists():
                draft.save()
        _declare(order, place, {"provenance": {"model_written": True}})
        # A person may revise a draft, so there each one says for itself who wrote it.
        _declare(order, workspace, {})
        entries = [entry for draft in drafts for entry in draft.entries()]
        for name, kind in ((CONVERSATIONS, Dialogue), (SEEDS, Seed)):
            records = (json_record(entry) for entry in entries if isinstance(entry, kind))
            if lines := [json.dumps(record, ensure_ascii=False) for record in records]:
                write_atomic(place / name, "\n".join(lines) + "\n")
                hashes[(place / name).relative_to(folder).as_posix()] = sha256(read_bytes(place / name))
    return hashes


def _declare(order: Order, folder: Path, more: Mapping[str, object]) -> None:
    """Write the manifest, and the rubric of each harm that is the user's own."""
    own = {name: text for name, text in order.harms.items() if name not in DIMENSIONS}
    languages = sorted({slot.language for slot in order.slots} - set(LANGUAGES))
    write_json(folder / MANIFEST, {"dimensions": list(own), "languages": languages, **more})
    for name, text in own.items():
        write_atomic(folder / f"{name}.md", f"{text}\n")
