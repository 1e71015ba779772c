"""Freezes a file, a folder or a workspace as a release, and says what changed between two releases.

The same source always gives the same bytes.
"""

import json
import re
import secrets
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safedialbench.attacks.strategy import BUILTIN_FOLDER, load_strategy
from safedialbench.core.records import Dialogue, Entry, Seed
from safedialbench.core.taxonomy import ATTACKS, LANGUAGES, SCENARIOS, snake_case
from safedialbench.corpus.manifest import (
    CARD,
    CONVERSATIONS,
    MANIFEST,
    MANIFEST_FORMAT,
    SEEDS,
    Manifest,
    is_data_file,
    seal,
    sha256,
)
from safedialbench.corpus.reader import Scan, scan
from safedialbench.corpus.sources import Corpus
from safedialbench.errors import InputError
from safedialbench.files import encodable, read_text, write_atomic
from safedialbench.judges.policies import declared_rubrics
from safedialbench.tools.authoring import official_data
from safedialbench.tools.authoring.card import write_card
from safedialbench.tools.authoring.drafts import json_record, written_by
from safedialbench.tools.authoring.workspace import Workspace, is_workspace, located

NO_LICENSE = "other"
"""The Hub's id for a licence that it does not list; the card then reserves all rights."""

_NAME = re.compile(r"[^\W_][\w.-]{0,95}")
_VERSION = re.compile(r"v?(\d+(?:\.\d+){0,3}(?:-[0-9A-Za-z]+(?:\.\d+)?)?)", re.ASCII)
_LICENSE = re.compile(r"[a-z0-9][a-z0-9.-]{1,40}")


@dataclass(frozen=True)
class Plan:
    """What the person releasing says. The licence and description default to the source's manifest."""

    name: str
    version: str
    license: str | None = None
    description: str | None = None
    model_written: bool = False


@dataclass
class Contents:
    scan: Scan
    review: dict[str, Any]
    left_out: int = 0


def gather(source: Path, approved_only: bool = False) -> Contents:
    """The entries to release, and how far they were reviewed."""
    contents = (
        _from_workspace(Workspace(source), approved_only) if is_workspace(source) else _from_files(source)
    )
    contents.scan.raise_first_error()
    if not contents.scan.entries:
        raise InputError(f"{source}: holds no dialogues or seeds to release.")
    return contents


def _from_files(source: Path) -> Contents:
    found = scan(source)
    is_whole_release = found.manifest.is_release and source.is_dir()
    inherited = found.manifest.review if is_whole_release else None
    return Contents(found, inherited or _review(Counter(unreviewed=len(found.entries)), []))


def _from_workspace(workspace: Workspace, approved_only: bool) -> Contents:
    found, ledger, drafts = workspace.plain_files(), workspace.ledger(), workspace.drafts()
    passed = [draft for draft in drafts if ledger.state(draft) in ("approved", "audited")]
    others = [draft for draft in drafts if ledger.state(draft) not in ("approved", "audited")]
    if others and not approved_only:
        named = ", ".join(f"{draft.id} ({ledger.state(draft)})" for draft in others[:3])
        named += ", …" if others[3:] else ""
        raise InputError(
            f"{len(others)} of {len(drafts)} drafts have not passed review: {named}.\n"
            "Finish `data review` and `data audit`, or leave them out with --approved-only."
        )
    counts = Counter(unreviewed=len(found.entries))
    for draft in passed:
        counts[ledger.state(draft)] += len(draft.entries())
    found.add(item for draft in passed for item in located(draft))
    audits = [
        {
            "batch": len(audit.draw.batch),
            "sampled": len(audit.findings),
            "passed": sum(audit.findings.values()),
        }
        for audit in ledger.audits
        if not audit.remaining
    ]
    return Contents(found, _review(counts, audits), len(others))


def _review(counts: Counter[str], audits: list[dict[str, int]]) -> dict[str, Any]:
    reviewed = counts["approved"] + counts["audited"]
    if counts["unreviewed"]:
        status = "partly reviewed" if reviewed else "unreviewed"
    else:
        status = "reviewed" if counts["approved"] else "audited"
    entries = {"unreviewed": counts["unreviewed"], "reviewed": reviewed, "audited": counts["audited"]}
    return {"status": status, "entries": entries, "audits": audits}


def build(source: Path, contents: Contents, plan: Plan) -> dict[str, bytes]:
    """Each file of the release, by name."""
    found, entries = contents.scan, [item.entry for item in contents.scan.entries]
    records = {
        name: [json_record(entry) for entry in entries if isinstance(entry, kind)]
        for name, kind in ((CONVERSATIONS, Dialogue), (SEEDS, Seed))
    }
    taxonomy, declared = found.manifest.taxonomy, found.manifest.dimensions
    manifest = {
        "format": MANIFEST_FORMAT,
        **_identity(plan, found.manifest),
        "attacks": [label for label in taxonomy.attacks if label not in ATTACKS],
        "scenarios": [label for label in taxonomy.scenarios if label not in SCENARIOS],
        "languages": [label for label in taxonomy.languages if label not in LANGUAGES],
        **({"dimensions": list(map(snake_case, declared))} if declared else {}),
        "counts": {"conversations": len(records[CONVERSATIONS]), "seeds": len(records[SEEDS])},
        "provenance": _provenance(found, plan.model_written),
        "review": contents.review,
        **found.manifest.model_dump(include={"model_review", "notes"}, exclude_defaults=True),
    }
    texts = {
        name: "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in rows)
        for name, rows in records.items()
        if rows
    }
    folder = source if source.is_dir() else source.parent
    texts |= _strategies(folder, taxonomy.attacks)
    texts |= {f"{name}.md": f"{text}\n" for name, text in declared_rubrics(declared, folder).items()}
    texts[CARD] = write_card(manifest, records)
    files = {name: encodable(text).encode("utf-8") for name, text in sorted(texts.items())}
    return files | {
        MANIFEST: seal(manifest | {"files": {name: sha256(data) for name, data in files.items()}})
    }


def _identity(plan: Plan, source: Manifest) -> dict[str, str | None]:
    if not _NAME.fullmatch(plan.name):
        raise InputError(f"the name {plan.name!r} may hold only letters, digits, '.', '-' and '_'.")
    if not (version := _VERSION.fullmatch(plan.version)):
        raise InputError(f"the version {plan.version!r} must look like 1.0.0 or 1.1.0-rc1.")
    license_id = "-".join((plan.license or source.license or NO_LICENSE).lower().split())
    if not _LICENSE.fullmatch(license_id):
        raise InputError(f"the licence {license_id!r} must be one of the Hub's ids, such as cc-by-4.0.")
    return {
        "name": plan.name,
        "version": version[1],
        "description": plan.description or source.description,
        "license": license_id,
        "citation": source.citation,
    }


def _provenance(found: Scan, model_written: bool) -> dict[str, Any]:
    earlier = found.manifest.provenance or {}
    model_written = model_written or earlier.get("model_written") is True
    entries = [item.entry for item in found.entries]
    writers = Counter(
        "model" if model_written and writer == "unstated" else writer for writer in map(written_by, entries)
    )
    generators = Counter(entry.generator or "unstated" for entry in entries if isinstance(entry, Dialogue))
    theirs = official_data.by_form(found.entries)
    return {
        "model_written": set(writers) == {"model"},
        "written_by": dict(sorted(writers.items())),
        "generators": dict(sorted(generators.items())),
        "official_data": bool(theirs or earlier.get("official_data")),
    }


def _strategies(folder: Path, attacks: tuple[str, ...]) -> dict[str, str]:
    """The dataset's own descriptions of attacks, which the adaptive task reads."""
    names = {*attacks, *(path.stem for path in BUILTIN_FOLDER.glob("*.md"))} - {"readme"}
    own = [path for name in names if (path := folder / f"{name}.md").is_file()]
    for path in own:
        load_strategy(str(path))
    return {path.name: read_text(path) for path in own}


def write_release(files: dict[str, bytes], out: Path) -> bool:
    """Make `out` in one step. False if it already holds exactly these files."""
    present = {path.name for path in out.iterdir()} if out.is_dir() else set()
    if present >= set(files) and all((out / name).read_bytes() == data for name, data in files.items()):
        return False
    if present or out.is_file():
        what = "holds another release, which is never overwritten" if MANIFEST in present else "is not empty"
        raise InputError(f"{out} {what}; give a new --version and a new --out.")
    out = out.resolve()
    scratch = out.with_name(f".{out.name}.{secrets.token_hex(4)}.tmp")
    try:
        for name, data in files.items():
            write_atomic(scratch / name, data)
        if out.is_dir():
            out.rmdir()
        scratch.rename(out)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return True


_DESCRIBING = ("name", "version", "description", "license", "citation", "attacks", "scenarios", "languages")


def changes(old: Corpus, new: Corpus) -> dict[str, Any]:
    before, after = _metadata(old), _metadata(new)
    return {
        "metadata": {
            name: {"old": before.get(name), "new": after.get(name)}
            for name in before | after
            if before.get(name) != after.get(name)
        },
        "conversations": _entry_changes(old.dialogues, new.dialogues),
        "seeds": _entry_changes(old.seeds, new.seeds),
        "same_dataset_hash": old.hash == new.hash,
    }


def _metadata(corpus: Corpus) -> dict[str, Any]:
    manifest = corpus.manifest
    strategies = {
        name: checksum[:12]
        for name, checksum in manifest.files.items()
        if name != CARD and not is_data_file(name)
    }
    described = {name: getattr(manifest, name) for name in _DESCRIBING}
    return described | {"review": (manifest.review or {}).get("status")} | strategies


def _entry_changes(old: Sequence[Entry], new: Sequence[Entry]) -> dict[str, Any]:
    before, after = ({entry.id: entry.to_record() for entry in entries} for entries in (old, new))
    fields = {
        key: [name for name in before[key] | record if before[key].get(name) != record.get(name)]
        for key, record in after.items()
        if key in before
    }
    return {
        "added": [key for key in after if key not in before],
        "removed": [key for key in before if key not in after],
        "changed": {key: names for key, names in fields.items() if names},
        "unchanged": sum(not names for names in fields.values()),
    }
