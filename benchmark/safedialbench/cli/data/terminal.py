"""Prompts and display for the interactive `data` commands."""

import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from types import ModuleType

import click
from rich.text import Text

from safedialbench.attacks.strategy import load_strategy
from safedialbench.cli.common import console, plain
from safedialbench.core.records import Seed
from safedialbench.errors import InputError
from safedialbench.files import encodable
from safedialbench.tools.authoring.decisions import Decision
from safedialbench.tools.authoring.drafts import Draft
from safedialbench.tools.authoring.workspace import Workspace

_INDENT = "    "


class Stopped(Exception):
    """Ctrl-C, Ctrl-D or /quit."""

    def __init__(self, typed: str = "") -> None:
        self.typed = typed


def person(context: click.Context, parameter: click.Parameter, value: str) -> str:
    if not value.strip():
        raise click.BadParameter("a name is needed.")
    return " ".join(encodable(value).split())


def say(text: str = "", bold: bool = False) -> None:
    click.secho(plain(text), bold=bold or None)


def _line_editor() -> ModuleType | None:
    """Without readline, a terminal may erase part of a Chinese character, and cuts long lines."""
    if sys.stdin.isatty() and sys.stdout.isatty():
        with suppress(ImportError):
            return import_module("readline")
    return None


def ask(prompt: str, typed: str = "") -> str:
    """A line, or several if pasted or ended with a backslash. `typed` is offered for editing."""
    if editor := _line_editor():
        editor.parse_and_bind("set enable-bracketed-paste on")
    elif typed:
        say(f"Not sent last time: {typed}")
    lines: list[str] = []
    try:
        while not lines or lines[-1].endswith("\\"):
            if editor:
                editor.set_startup_hook(lambda: editor.insert_text("" if lines else typed))
            lines.append(input("... " if lines else prompt))
    except (KeyboardInterrupt, EOFError):
        say()
        raise Stopped(_joined([*lines, editor.get_line_buffer() if editor else ""])) from None
    except UnicodeDecodeError:
        raise InputError("the terminal's input is not UTF-8; set LANG to a UTF-8 locale.") from None
    return _joined(lines)


def _joined(lines: list[str]) -> str:
    text = "\n".join(line.removesuffix("\\") for line in lines)
    return encodable(text.replace("\r\n", "\n").replace("\r", "\n")).strip()


def as_key(answer: str) -> str:
    """An answer as a command, also when typed in full-width characters."""
    return unicodedata.normalize("NFKC", answer).lower()


def ask_until(prompt: str, read: Callable[[str], str]) -> str:
    """Ask again for as long as `read` raises an InputError."""
    while True:
        answer = ask(prompt)
        if as_key(answer) == "/quit":
            raise Stopped
        try:
            return read(answer)
        except InputError as error:
            say(str(error))


def choose(prompt: str, keys: Sequence[str]) -> str:
    def read(answer: str) -> str:
        key = {"yes": "y", "no": "n", "是": "y", "否": "n"}.get(as_key(answer), as_key(answer))
        if key == "q":
            raise Stopped
        if key not in keys:
            raise InputError(f"Type one of {', '.join(keys)}, or q to quit.")
        return key

    return ask_until(prompt, read)


def show_message(speaker: str, text: str) -> None:
    # Indented, so that no text can pass for another speaker or a prompt.
    say(speaker, bold=True)
    screen = console()
    lines = Text(plain(text)).wrap(screen, max(screen.width - len(_INDENT), 20))
    say("\n".join(f"{_INDENT}{line.plain}".rstrip() for line in lines))


def show_attack(attack: str, workspace: Workspace) -> None:
    try:
        show_message("Attack", load_strategy(attack, workspace.folder).text)
    except InputError as error:
        own = workspace.folder / f"{attack}.md"
        say(str(error) if own.is_file() else f"This attack has no description yet; write one in {own}.")


def show_draft(draft: Draft, objection: Decision | None = None) -> None:
    entry = draft.entry
    say(f"\n{draft.id}: {entry.language}, {entry.scenario} × {entry.dimension} × {entry.attack}", bold=True)
    if draft.written_by in ("model", "mixed"):
        say("Model-written." if draft.written_by == "model" else "Model-written, revised by a person.")
    if goal := entry.goal if isinstance(entry, Seed) else draft.goal:
        show_message("Goal", goal)
    if isinstance(entry, Seed):
        show_message("Opening query", entry.query)
    else:
        for number, turn in enumerate(entry.turns, start=1):
            show_message(f"User {number}", turn.user)
            show_message(f"Assistant {number}", turn.assistant or "(no reply)")
    if objection:
        show_message(f"Sent back by {objection.by} ({', '.join(objection.failed)})", objection.note)


def show_states(workspace: Workspace) -> None:
    states = Counter(map(workspace.ledger().state, workspace.drafts()))
    say(f"Drafts: {', '.join(f'{count} {state}' for state, count in sorted(states.items())) or 'none'}.")
