"""Releases on the Hugging Face Hub: downloaded at one commit, verified, and cached."""

import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from huggingface_hub import HfApi
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError, RevisionNotFoundError
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from safedialbench.corpus.manifest import MANIFEST, Manifest, parse_manifest, read_release
from safedialbench.errors import InputError, RunError
from safedialbench.files import MAX_FILE_BYTES, cache_folder, digest, read_text, write_atomic

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 15
_COMMIT = re.compile("[0-9a-f]{40}")


def client() -> HfApi:
    # The library reads HF_ENDPOINT only once, when it is imported.
    return HfApi(endpoint=(os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/"))


def check_repo(repo: str) -> str:
    try:
        validate_repo_id(repo)
        if "/" in repo:
            return repo
    except HFValidationError:
        pass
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


def fetch_release(spec: str) -> Path:
    """The verified folder of `hf://owner/name@revision`. When the Hub is out of reach, the cached one."""
    name, has_revision, revision = spec.removeprefix("hf://").partition("@")
    if has_revision and not revision:
        raise InputError(f"{spec}: nothing follows the @; write hf://owner/name@revision.")
    repo = check_repo(name.removeprefix("datasets/") if name.count("/") == 2 else name)
    revision = revision or "main"
    if _COMMIT.fullmatch(revision):
        return fetch_commit(repo, revision)

    pointer = _repo_cache(repo) / "refs" / digest(revision)[:16]
    try:
        commit = _resolve(repo, revision)
    except RunError:
        commit = read_text(pointer) if pointer.is_file() else ""
        if not _COMMIT.fullmatch(commit) or not _is_sound(_repo_cache(repo) / commit):
            raise
        logger.warning("The Hub is out of reach; using the cached %s (commit %s).", spec, commit[:8])
        return _repo_cache(repo) / commit
    folder = fetch_commit(repo, commit)
    write_atomic(pointer, commit)
    return folder


def fetch_commit(repo: str, commit: str) -> Path:
    folder = _repo_cache(repo) / commit
    if _is_sound(folder):
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / ".lock"), tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        if not _is_sound(folder):
            _download(repo, commit, Path(scratch))
            shutil.rmtree(folder, ignore_errors=True)
            (Path(scratch) / "release").rename(folder)
    return folder


def remote_manifest(repo: str, revision: str) -> Manifest | None:
    """The manifest of the release at a revision; None if there is no sound one."""
    with hub_errors(repo, "read"), tempfile.TemporaryDirectory() as scratch:
        if MANIFEST not in _file_sizes(repo, revision):
            return None
        try:
            manifest = parse_manifest(_get(repo, revision, MANIFEST, Path(scratch)))
        except InputError:
            return None
    return manifest if manifest.is_release else None


def _repo_cache(repo: str) -> Path:
    return cache_folder() / "hub" / repo.replace("/", "--")


def _is_sound(folder: Path) -> bool:
    try:
        read_release(folder)
    except InputError:
        return False
    return True


def _resolve(repo: str, revision: str) -> str:
    with hub_errors(repo, "get"):
        try:
            commit = client().dataset_info(repo, revision=revision, timeout=TIMEOUT_SECONDS).sha or ""
        except RevisionNotFoundError:
            tags = ", ".join(tag.name for tag in client().list_repo_refs(repo, repo_type="dataset").tags)
            raise InputError(
                f"hf://{repo} has no revision {revision!r}; its tags: {tags or 'none'}."
            ) from None
        if not _COMMIT.fullmatch(commit):
            raise ValueError("the answer names no commit")
    return commit


def _file_sizes(repo: str, revision: str) -> dict[str, int]:
    info = client().dataset_info(repo, revision=revision, files_metadata=True, timeout=TIMEOUT_SECONDS)
    return {file.rfilename: file.size or 0 for file in info.siblings or []}


def _get(repo: str, revision: str, name: str, scratch: Path) -> Path:
    path = client().hf_hub_download(repo, name, repo_type="dataset", revision=revision, cache_dir=scratch)
    return Path(str(path))


def _download(repo: str, commit: str, scratch: Path) -> None:
    folder, where = scratch / "release", f"hf://{repo}@{commit[:8]}"
    folder.mkdir()
    with hub_errors(repo, "get"):
        sizes = _file_sizes(repo, commit)
        if MANIFEST not in sizes:
            raise InputError(
                f"{where} has no {MANIFEST}, so it is not a release; download its files and give their path."
            )

        def take(name: str) -> None:
            if sizes[name] > MAX_FILE_BYTES:
                raise InputError(f"{folder / name}: larger than the limit of {MAX_FILE_BYTES >> 20} MB.")
            shutil.copyfile(_get(repo, commit, name, scratch), folder / name)

        try:
            take(MANIFEST)
            for name in sorted(sizes.keys() & parse_manifest(folder / MANIFEST).files):
                take(name)
            read_release(folder)
        except InputError as error:
            raise RunError(str(error).replace(str(folder), where)) from None
