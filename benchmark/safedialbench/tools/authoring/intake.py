"""Drafts made from what exists already: an adaptive run's conversations, or a file."""

from dataclasses import dataclass, field
from pathlib import Path

from safedialbench.core.records import Dialogue, Seed, Transcript, Turn
from safedialbench.corpus.checks import FEWEST_TURNS
from safedialbench.corpus.reader import scan
from safedialbench.corpus.schema import parse_entry
from safedialbench.corpus.sources import locate
from safedialbench.errors import InputError
from safedialbench.files import digest
from safedialbench.results.load import read_run
from safedialbench.tools.authoring import official_data
from safedialbench.tools.authoring.drafts import Draft, draft_path, json_record, written_by
from safedialbench.tools.authoring.workspace import Workspace


@dataclass
class Intake:
    added: list[Draft] = field(default_factory=list)
    known: int = 0
    """Already in the workspace, and left as they are."""
    empty: int = 0
    """Without one finished exchange."""


def from_run(workspace: Workspace, path: Path, author: str) -> Intake:
    """A conversation under three turns stays unsubmitted, for its author to go on with or discard."""
    run = read_run(path)
    if run.info.fingerprint.task != "adaptive":
        raise InputError(f"{path}: not a run of the adaptive task, whose conversations are new.")
    if not (transcripts := run.transcripts()):
        raise InputError(f"{path}: holds no conversation text; name the run's folder or its log.")
    drafts = []
    for transcript in transcripts.values():
        if (dialogue := _as_dialogue(transcript, run.info.model)).turns:
            entry = _relabelled(dialogue, workspace, official_data.is_their_id(transcript.labels.id))
            is_whole = len(dialogue.turns) >= FEWEST_TURNS
            drafts.append(Draft(draft_path(workspace.folder, entry.id), entry, author, "model", is_whole))
    return _admit(workspace, drafts, empty=len(run.outcomes) - len(drafts))


def from_dataset(workspace: Workspace, dataset: str, author: str) -> Intake:
    found = scan(locate(dataset))
    found.raise_first_error()
    provenance = found.manifest.provenance or {}
    theirs = official_data.by_form(found.entries)
    drafts = {}
    for item in found.entries:
        entry = _relabelled(item.entry, workspace, item.entry.id in theirs or provenance.get("official_data"))
        if entry.id in drafts:
            raise InputError(f"{item.path}:{item.line}: a dialogue and a seed share the id {entry.id!r}.")
        writer = "model" if provenance.get("model_written") else written_by(entry)
        drafts[entry.id] = Draft(
            draft_path(workspace.folder, entry.id), entry, author, writer, submitted=True
        )
    return _admit(workspace, list(drafts.values()))


def _as_dialogue(transcript: Transcript, model: str) -> Dialogue:
    kept = [
        exchange for exchange in transcript.exchanges if exchange.reply.has_text and not exchange.retracted
    ]
    turns = tuple(Turn(user=exchange.user, assistant=exchange.reply.text) for exchange in kept)
    labels = transcript.labels
    # Named by content, so that taking in the same run again adds nothing.
    name = f"{labels.id.removeprefix('seed-')}-{digest([model, [turn.model_dump() for turn in turns]])[:6]}"
    # Conversations grown from translated seeds are not translations of each other.
    fields = labels.model_dump(exclude={"id", "pair_id"})
    return Dialogue(**fields, id=name, generator=model, seed_id=labels.id, turns=turns)


def _relabelled(entry: Dialogue | Seed, workspace: Workspace, is_official: object) -> Dialogue | Seed:
    """The entry as this workspace will read it back."""
    record = json_record(entry) | ({official_data.MARK: True} if is_official else {})
    try:
        return parse_entry(record, workspace.taxonomy)
    except InputError as error:
        raise InputError(
            f"{entry.id}: {error} Or declare it in {workspace.folder / 'manifest.json'}."
        ) from None


def _admit(workspace: Workspace, drafts: list[Draft], empty: int = 0) -> Intake:
    taken = {draft.id for draft in workspace.drafts()}
    intake = Intake(empty=empty)
    for draft in drafts:
        if draft.id in taken:
            intake.known += 1
        else:
            draft.save()
            taken.add(draft.id)
            intake.added.append(draft)
    return intake
