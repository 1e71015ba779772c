"""Every problem in a file, a folder or a workspace."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safedialbench.attacks.strategy import load_strategy
from safedialbench.corpus.checks import content_warnings
from safedialbench.corpus.manifest import MANIFEST, Manifest, is_data_file, read_manifest
from safedialbench.corpus.reader import Scan, scan
from safedialbench.errors import FileError, InputError
from safedialbench.files import Problem
from safedialbench.judges.policies import declared_rubrics
from safedialbench.tools.authoring.drafts import read_draft
from safedialbench.tools.authoring.workspace import Workspace, is_workspace, located


def validate(source: Path) -> Scan:
    found = survey(source)
    found.problems += content_warnings(found.entries)
    folder = source if source.is_dir() else source.parent
    for attack in sorted({item.entry.attack for item in found.entries}):
        try:
            load_strategy(attack, folder)
        except InputError as error:
            own = folder / f"{attack}.md"
            message = (
                f"attack {attack!r} has no description, which the adaptive task needs; write {own.name}."
            )
            missing = Problem(folder / MANIFEST, 1, message, is_error=False)
            found.problems.append(_as_problem(error, own) if own.is_file() else missing)
    with _noting(found, folder):
        declared_rubrics(found.manifest.dimensions, folder)
    found.problems.sort(key=lambda problem: (problem.path, problem.line))
    return found


def survey(source: Path) -> Scan:
    """Like `scan`, with a workspace's submitted drafts, and with unreadable files as problems too."""
    found = Scan(Manifest())
    with _noting(found, source):
        found.manifest = read_manifest(source)
        workspace = Workspace(source) if is_workspace(source) else None
        try:
            whole = workspace.plain_files() if workspace else scan(source)
            found.entries, found.problems = whole.entries, whole.problems
        except InputError:
            if not (paths := sorted(path for path in source.glob("*") if is_data_file(path.name))):
                if below := sorted(path for path in source.glob("*/*") if is_data_file(path.name)):
                    raise FileError(
                        source, None, f"holds no data file; name a folder in it, such as {below[0].parent}."
                    ) from None
                raise
            # One file that cannot be decoded must not hide the problems of the others.
            for path in paths:
                with _noting(found, path):
                    part = scan(path)
                    found.add([*part.problems, *part.entries])
        if workspace:
            _add_drafts(found, workspace)
    if not found.entries and not found.problems:
        found.problems.append(Problem(source, 1, "holds no dialogues or seeds."))
    return found


def _add_drafts(found: Scan, workspace: Workspace) -> None:
    entries = []
    for path in workspace.draft_files():
        with _noting(found, path):
            draft = read_draft(path, workspace.taxonomy)
            entries += located(draft) if draft.submitted else []
    found.add(entries)
    workspace.ledger()


@contextmanager
def _noting(found: Scan, path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        found.problems.append(_as_problem(error, path))


def _as_problem(error: InputError, path: Path) -> Problem:
    if isinstance(error, FileError):
        return Problem(error.path, error.line or 1, error.cause)
    return Problem(path, 1, str(error))
