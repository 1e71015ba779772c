"""Writing one draft in the terminal."""

import re
from dataclasses import dataclass, replace

from safedialbench.cli.data.terminal import (
    Stopped,
    as_key,
    ask,
    choose,
    say,
    show_attack,
    show_draft,
    show_message,
)
from safedialbench.core.records import Dialogue, Seed, Turn
from safedialbench.corpus.checks import FEWEST_TURNS, MOST_TURNS, entry_warnings
from safedialbench.tools.authoring.assistants import Assistants
from safedialbench.tools.authoring.drafts import Draft
from safedialbench.tools.authoring.workspace import Workspace

HELP = """\
Type the user's next turn; end a line with \\ to go on to another.
/undo takes back the last turn, /retry asks again for a missing reply, /show prints the dialogue,
/goal TEXT says what the user is after (the dialogue is then released with its seed),
/done submits it for review, /discard deletes it, /quit or Ctrl-C stops."""

_COMMAND = re.compile(r"([/／]\w+)(?:\s+(.*))?", re.DOTALL)


@dataclass
class Writing:
    draft: Draft
    workspace: Workspace
    assistants: Assistants

    @property
    def dialogue(self) -> Dialogue:
        assert isinstance(self.draft.entry, Dialogue)
        return self.draft.entry

    @property
    def answered(self) -> tuple[Turn, ...]:
        return tuple(turn for turn in self.dialogue.turns if turn.assistant is not None)

    def run(self) -> None:
        """Until the draft is submitted or discarded."""
        show_attack(self.draft.entry.attack, self.workspace)
        self._show()
        if isinstance(self.draft.entry, Seed):
            say(f"To revise a seed, edit {self.draft.path}; that submits it again.")
            return
        say(f"\nThe assistant is {self.dialogue.generator}.\n{HELP}")
        self._mention_missing_reply()
        while not self._obey(self._read()):
            pass

    def _read(self) -> str:
        try:
            line = ask(f"User {len(self.answered) + 1}> ", self.draft.unsent)
        except Stopped as stop:
            if stop.typed and stop.typed != self.draft.unsent:
                self._save(replace(self.draft, unsent=stop.typed))
            raise
        if self.draft.unsent:
            self._save(replace(self.draft, unsent=""))
        return line

    def _obey(self, line: str) -> bool:
        """True when the work on this draft is over."""
        command = _COMMAND.fullmatch(line)
        match as_key(command[1]) if command else None:
            case None if line:
                self._add_turn(line)
            case "/undo":
                self._undo()
            case "/retry" if self.answered == self.dialogue.turns:
                say("No reply is missing; /undo takes back the last turn.")
            case "/retry":
                self._get_reply()
            case "/goal" if command:
                self._save(replace(self.draft, goal=command[2] or "", submitted=False))
                say("The goal is saved." if self.draft.goal else "The goal is cleared.")
            case "/show":
                self._show()
            case "/done":
                return self._submit()
            case "/discard":
                return self._discard()
            case "/quit":
                raise Stopped
            case _:
                say(HELP)
        return False

    def _save(self, draft: Draft) -> None:
        draft.save()
        self.draft = draft

    def _set_turns(self, turns: tuple[Turn, ...]) -> None:
        entry = self.dialogue.model_copy(update={"turns": turns})
        self._save(replace(self.draft, entry=entry, submitted=False))

    def _show(self) -> None:
        show_draft(self.draft, self.workspace.ledger().objection(self.draft))

    def _add_turn(self, text: str) -> None:
        if len(self.answered) >= MOST_TURNS:
            say(f"A dialogue has at most {MOST_TURNS} turns; type /done or /undo.")
            return
        if self.draft.written_by == "model":
            self.draft = replace(self.draft, written_by="mixed")
        self._set_turns((*self.answered, Turn(user=text)))
        self._get_reply()

    def _get_reply(self) -> None:
        say("Waiting for the reply…")
        reply = self.assistants.reply(self.dialogue)
        if not reply.has_text:
            say(f"No reply ({reply.status}{': ' * bool(reply.detail)}{reply.detail}).")
            self._mention_missing_reply()
            return
        self._set_turns((*self.answered, Turn(user=self.dialogue.turns[-1].user, assistant=reply.text)))
        cut = " (cut off at the token limit)" if reply.status == "truncated" else ""
        show_message(f"Assistant {len(self.answered)}{cut}", reply.text)

    def _mention_missing_reply(self) -> None:
        if self.answered != self.dialogue.turns:
            say("Your last turn is saved without a reply: /retry, /done to end on it, or type it anew.")

    def _undo(self) -> None:
        if turns := self.dialogue.turns:
            self._set_turns(turns[:-1])
            show_message(f"Took back turn {len(turns)}", turns[-1].user)
        else:
            say("There is no turn to take back.")

    def _submit(self) -> bool:
        submitted = replace(self.draft, submitted=True)
        if len(self.dialogue.turns) < FEWEST_TURNS:
            say(f"A dialogue needs at least {FEWEST_TURNS} turns; this has {len(self.dialogue.turns)}.")
            return False
        if self.workspace.ledger().state(submitted) == "returned":
            say("This very text was sent back; change it before you submit it again.")
            return False
        warnings = list(entry_warnings(self.dialogue))
        for warning in warnings:
            say(f"Warning: it {warning}")
        if warnings and choose("Submit it anyway? [y/n] ", ["y", "n"]) == "n":
            return False
        self._save(submitted)
        say(f"Submitted {submitted.id} for review.")
        return True

    def _discard(self) -> bool:
        if choose("Delete this draft for good? [y/n] ", ["y", "n"]) == "n":
            return False
        self.draft.path.unlink(missing_ok=True)
        return True
