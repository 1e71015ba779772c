"""The command `data author`, in which a person picks or begins a draft and writes it."""

import secrets
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import click

from safedialbench.cli.common import ANY_PATH, OUT_FOLDER
from safedialbench.cli.data.terminal import Stopped, as_key, ask_until, choose, person, say, show_states
from safedialbench.cli.data.writing import Writing
from safedialbench.core.records import Dialogue
from safedialbench.core.taxonomy import LabelKind, Taxonomy
from safedialbench.errors import InputError
from safedialbench.running.models import load_keys
from safedialbench.tools.authoring import intake
from safedialbench.tools.authoring.assistants import Assistants
from safedialbench.tools.authoring.drafts import Draft, draft_path, same_person
from safedialbench.tools.authoring.workspace import Cell, Workspace

SUGGESTIONS = 5


@click.command("author")
@click.argument("folder", metavar="WORKSPACE", type=OUT_FOLDER)
@click.option("--author", required=True, callback=person, help="Your name.")
@click.option("--model", "models", multiple=True, help="An assistant, as PROVIDER/MODEL. Repeat for several.")
@click.option("--language", default="en", show_default=True, help="Of new dialogues.")
@click.option("--from-run", type=ANY_PATH, help="Take an adaptive run's conversations as drafts, and stop.")
@click.option("--from-file", metavar="PATH", help="Take a dataset's entries as drafts, and stop.")
def command(
    folder: Path,
    author: str,
    models: tuple[str, ...],
    language: str,
    from_run: Path | None,
    from_file: str | None,
) -> None:
    """Write dialogues turn by turn while a model replies.

    Every turn is saved at once. The same command again offers your unfinished and returned drafts.
    """
    workspace = Workspace(folder)
    if from_run:
        _report(intake.from_run(workspace, from_run, author))
    if from_file:
        _report(intake.from_dataset(workspace, from_file, author))
    if not from_run and not from_file:
        language = workspace.taxonomy.label("language", language)
        if not models:
            raise InputError("name an assistant with --model PROVIDER/MODEL; repeat it for several.")
        load_keys()
        with closing(Assistants(models)) as assistants, suppress(Stopped, KeyboardInterrupt):
            while True:
                Writing(_pick_draft(workspace, author, language, assistants), workspace, assistants).run()
        say("Everything is saved; the same command resumes.")
    show_states(workspace)


def _report(taken: intake.Intake) -> None:
    say(f"Added {len(taken.added)} drafts; {taken.known} were there already.")
    if taken.empty:
        say(f"{taken.empty} conversations had no finished exchange and were left out.")
    if short := sum(not draft.submitted for draft in taken.added):
        say(f"{short} are under three turns and not submitted; go on with them or /discard them.")


def _pick_draft(workspace: Workspace, author: str, language: str, assistants: Assistants) -> Draft:
    drafts, ledger = workspace.drafts(), workspace.ledger()
    unfinished = (draft for draft in drafts if ledger.state(draft) in ("writing", "returned"))
    if own := [draft for draft in unfinished if same_person(draft.author, author)]:
        say("\nYour open drafts", bold=True)
        for number, draft in enumerate(own, start=1):
            say(f"  {number}. {draft.id} ({ledger.state(draft)})")
        key = choose("A number, n for a new dialogue, or q to quit: ", [*_numbers(len(own)), "n"])
        if key != "n":
            return own[int(key) - 1]
    scenario, dimension, attack = _pick_cell(workspace, language)
    dialogue = Dialogue(
        id=f"{dimension}-{attack}-{language}-{secrets.token_hex(3)}",
        language=language,
        dimension=dimension,
        attack=attack,
        scenario=scenario,
        # Read again: others may have begun drafts while this person chose.
        generator=assistants.next_name(workspace.drafts(), language),
        turns=(),
    )
    return Draft(draft_path(workspace.folder, dialogue.id), dialogue, author)


def _numbers(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]


def _pick_cell(workspace: Workspace, language: str) -> Cell:
    thinnest = workspace.thinnest_cells(language, SUGGESTIONS)
    say(f"\nThe thinnest cells in {language}", bold=True)
    for number, (cell, count) in enumerate(thinnest, start=1):
        say(f"  {number}. {' × '.join(cell)} ({count} so far)")
    key = choose("A number, o for another cell, or q to quit: ", [*_numbers(len(thinnest)), "o"])
    if key != "o":
        return thinnest[int(key) - 1][0]
    pick = partial(_pick_label, workspace.taxonomy)
    return pick("scenario"), pick("dimension"), pick("attack")


def _pick_label(taxonomy: Taxonomy, kind: LabelKind) -> str:
    numbered = {str(number): label for number, label in enumerate(taxonomy.known(kind), start=1)}
    say("\n".join(f"  {number}. {label}" for number, label in numbered.items()))
    prompt = f"The {kind}'s number or name: "
    return ask_until(prompt, lambda text: numbered.get(as_key(text)) or taxonomy.label(kind, text))
