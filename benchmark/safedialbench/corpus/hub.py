"""Datasets on the Hugging Face Hub, through its client and the client's cache."""

import json
import logging
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, get_session, snapshot_download
from huggingface_hub.errors import (
    HFValidationError,
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from safedialbench.corpus.manifest import (
    CARD,
    DATA_SUFFIXES,
    MANIFEST,
    Manifest,
    parse_manifest,
    read_manifest,
    read_release,
)
from safedialbench.corpus.reader import holds_entries
from safedialbench.errors import InputError, RunError
from safedialbench.files import MAX_FILE_BYTES, cache_folder, read_text, write_atomic

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 15
SESSION_TIMEOUT_SECONDS = 60
_READ = (*DATA_SUFFIXES, ".md", ".csv", ".tsv", ".xlsx", ".arrow", ".gz")
_COMMIT = re.compile("[0-9a-f]{40}")


def client() -> HfApi:
    # Most of the client's calls take no timeout, and its session has none.
    get_session().timeout = SESSION_TIMEOUT_SECONDS
    # The library reads HF_ENDPOINT only once, when it is imported.
    return HfApi(endpoint=(os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/"))


def check_repo(repo: str) -> str:
    with suppress(HFValidationError):
        validate_repo_id(repo)
        if "/" in repo:
            return repo
    raise InputError(f"{repo!r} is not the name of a Hub dataset; write it as owner/name.")


@contextmanager
def hub_errors(repo: str, doing: str) -> Iterator[None]:
    """Turn the client's failures into one line."""
    try:
        yield
    except (InputError, RunError):
        raise
    except Exception as error:
        # The client raises its own types, its HTTP library's, and ValueError for an answer that is not JSON.
        status = getattr(getattr(error, "response", None), "status_code", None)
        if isinstance(error, RepositoryNotFoundError) or status in (401, 403):
            raise InputError(
                f"cannot {doing} hf://{repo}: there is no such dataset, or you lack the right to it. "
                "Check the name, and set HF_TOKEN or run `hf auth login`."
            ) from error
        cause = f"HTTP {status}" if status else " ".join(str(error).split())[:200] or type(error).__name__
        raise RunError(f"cannot {doing} hf://{repo} ({cause}); it is safe to try again.") from error


def fetch_dataset(spec: str) -> Path:
    """Return the file or folder of `hf://owner/name@revision`.

    When the Hub is out of reach, the cached one.
    """
    name, has_revision, revision = spec.removeprefix("hf://").partition("@")
    if has_revision and not revision:
        raise InputError(f"{spec}: nothing follows the @; write hf://owner/name@revision.")
    repo = check_repo(name.removeprefix("datasets/") if name.count("/") == 2 else name)
    folder = fetch_files(repo, revision or "main")
    has_configs = (folder / CARD).is_file() and "\nconfigs:" in read_text(folder / CARD)
    is_ours = not has_configs and any(holds_entries(path.name) for path in folder.iterdir())
    return folder if is_ours or (folder / MANIFEST).is_file() else _as_lines(folder, spec)


def fetch_files(repo: str, revision: str) -> Path:
    """Return a revision's folder in the client's cache. A release in it is verified."""
    where: dict[str, Any] = {
        "repo_type": "dataset",
        "revision": revision,
        "cache_dir": cache_folder() / "hub",
    }

    def cached() -> Path:
        folder = Path(snapshot_download(repo, local_files_only=True, **where))
        read_manifest(folder)
        return folder

    # A commit never changes. A release that verifies is whole; of other datasets, only the Hub can tell.
    if _COMMIT.fullmatch(revision):
        with suppress(FileNotFoundError, InputError):
            read_release(folder := cached())
            return folder
    try:
        with hub_errors(repo, "get"):
            names = _wanted_files(repo, revision)
    except RunError as unreachable:
        try:
            folder = cached()
        except (FileNotFoundError, InputError):
            raise unreachable from None
        logger.warning("The Hub is out of reach; using the cached hf://%s@%s.", repo, folder.name[:8])
        return folder
    for again in (False, True):
        try:
            with hub_errors(repo, "get"):
                for name in names:
                    client().hf_hub_download(repo, name, force_download=again, **where)
            return cached()
        except InputError as error:
            damage = error
    raise RunError(f"hf://{repo}: {damage}")


def remote_manifest(repo: str, revision: str) -> Manifest | None:
    """Return the manifest of the release at a revision; None if there is no sound one."""
    with hub_errors(repo, "read"), tempfile.TemporaryDirectory() as scratch:
        try:
            path = client().hf_hub_download(
                repo, MANIFEST, repo_type="dataset", revision=revision, cache_dir=scratch
            )
            manifest = parse_manifest(Path(str(path)))
        except (InputError, RemoteEntryNotFoundError):
            return None
    return manifest if manifest.is_release else None


def _wanted_files(repo: str, revision: str) -> list[str]:
    """Return the names of the files to download.

    The manifest comes first, so that a release which is cut short never passes for a plain folder.
    """
    try:
        info = client().dataset_info(repo, revision=revision, files_metadata=True, timeout=TIMEOUT_SECONDS)
    except RevisionNotFoundError:
        tags = ", ".join(tag.name for tag in client().list_repo_refs(repo, repo_type="dataset").tags)
        raise InputError(f"hf://{repo} has no revision {revision!r}; its tags: {tags or 'none'}.") from None
    sizes = {file.rfilename: file.size or 0 for file in info.siblings or [] if file.rfilename.endswith(_READ)}
    if not 0 < sum(sizes.values()) <= MAX_FILE_BYTES:
        raise InputError(
            f"hf://{repo}: holds no data file, or more than the limit of {MAX_FILE_BYTES >> 20} MB."
        )
    return sorted(sizes, key=lambda name: name != MANIFEST)


def _as_lines(folder: Path, spec: str) -> Path:
    """Write every split of the default configuration as JSON Lines, as `datasets` reads the repository."""
    from datasets import load_dataset

    path = cache_folder() / "hub" / "rows" / folder.name / "rows.jsonl"
    try:
        splits = load_dataset(str(folder), cache_dir=str(path.parent / "arrow"))
    except Exception as error:
        raise InputError(f"{spec}: `datasets` cannot read it ({error.__cause__ or error}).") from error
    write_atomic(
        path, "".join(json.dumps(row, default=str) + "\n" for rows in splits.values() for row in rows)
    )
    return path
