"""Uploading a release to the Hub: one commit, read back, then a tag that is never moved."""

from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete

from safedialbench.corpus.hub import check_repo, client, fetch_files, hub_errors, remote_manifest
from safedialbench.corpus.manifest import MANIFEST, Manifest, read_release
from safedialbench.corpus.reader import scan
from safedialbench.errors import InputError, RunError
from safedialbench.tools.authoring import official_data

# What the Hub puts in a new repository.
_SCAFFOLDING = {".gitattributes", "README.md"}


@dataclass(frozen=True)
class Upload:
    folder: Path
    manifest: Manifest
    repo: str

    @property
    def tag(self) -> str:
        return f"v{self.manifest.version}"

    @property
    def address(self) -> str:
        return f"hf://{self.repo}@{self.tag}"

    @property
    def files(self) -> list[str]:
        return [*self.manifest.files, MANIFEST]


@dataclass(frozen=True)
class Published:
    is_new: bool
    is_private: bool


def prepare(folder: Path, repo: str) -> Upload:
    """Every check that needs no network."""
    upload = Upload(folder, read_release(folder), check_repo(repo.removeprefix("hf://")))
    items = scan(folder).entries
    if (upload.manifest.provenance or {}).get("official_data") or official_data.by_form(items):
        sign = "by their form and ids"
    elif copied := official_data.by_content([item.entry for item in items]):
        sign = f"{len(copied)} by their text, such as {min(copied)!r}"
    else:
        return upload
    raise InputError(
        f"{folder} holds the SafeDialBench authors' data ({sign}), which may not be published again.\n"
        "Release only your own dialogues, in this package's form and under ids of your own."
    )


def publish(upload: Upload, public: bool) -> Published:
    """Safe to repeat: a step that was done before changes nothing."""
    api, repo = client(), upload.repo
    with hub_errors(repo, "publish to"):
        api.create_repo(repo, repo_type="dataset", private=not public, exist_ok=True)
        head = api.dataset_info(repo)
        if not public and not head.private:
            raise InputError(f"hf://{repo} exists and is public; add --public, or name another repository.")
        if upload.tag in {tag.name for tag in api.list_repo_refs(repo, repo_type="dataset").tags}:
            tagged = remote_manifest(repo, upload.tag)
            if tagged is None or tagged.checksum != upload.manifest.checksum:
                raise InputError(
                    f"{upload.address} exists with other content, and a tag is never moved; "
                    "release these files under a new version."
                )
            return Published(is_new=False, is_private=bool(head.private))

        commit = _commit(upload, head.sha or "main", {file.rfilename for file in head.siblings or []})
        if read_release(fetch_files(repo, commit)).checksum != upload.manifest.checksum:
            raise RunError(f"hf://{repo} holds other files than were sent, so no tag was made; try again.")
        api.create_tag(repo, tag=upload.tag, revision=commit, repo_type="dataset")
    return Published(is_new=True, is_private=bool(head.private))


def _commit(upload: Upload, parent: str, present: set[str]) -> str:
    earlier = remote_manifest(upload.repo, parent)
    if earlier is None and present - _SCAFFOLDING:
        raise InputError(f"hf://{upload.repo} holds files that are not a release; name another repository.")
    stale = (present & set(earlier.files if earlier else ())) - set(upload.files)
    additions = [CommitOperationAdd(name, upload.folder / name) for name in upload.files]
    return (
        client()
        .create_commit(
            upload.repo,
            [*additions, *map(CommitOperationDelete, sorted(stale))],
            commit_message=f"Release {upload.manifest.name} {upload.manifest.version}",
            repo_type="dataset",
            parent_commit=parent if parent != "main" else None,
        )
        .oid
    )
