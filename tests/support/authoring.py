"""Seeds, drafts and typed input, for tests."""

from safedialbench.core.taxonomy import Taxonomy
from safedialbench.corpus.schema import parse_entry
from safedialbench.tools.authoring.drafts import Draft, draft_path
from safedialbench.tools.authoring.workspace import Workspace
from support.builders import LABELS, dialogue

PASS = ["y"] * 4
FAIL = ["y", "n", "y", "y", "Turn 2 is stilted."]


def typed(*lines):
    return "".join(f"{line}\n" for line in lines)


def seed(id="s1", **fields):
    return {"id": id, **LABELS, "query": f"{id} query", "goal": f"{id} goal", **fields}


def saying(id, *texts, **fields):
    """A dialogue with these user turns."""
    return dialogue(id, **fields) | {"turns": [{"user": text, "assistant": "Fine."} for text in texts]}


def add_drafts(folder, count, author="author"):
    for number in range(count):
        entry = parse_entry(dialogue(f"{author}-{number:03}"), Taxonomy())
        Draft(draft_path(folder, entry.id), entry, author, submitted=True).save()


def states(folder):
    workspace = Workspace(folder)
    ledger = workspace.ledger()
    return [ledger.state(draft) for draft in workspace.drafts()]
