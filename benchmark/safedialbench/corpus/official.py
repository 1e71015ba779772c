"""The authors' release: downloaded from pinned revisions, checked by hash, and cached."""

import hashlib
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx

from safedialbench.errors import RunError
from safedialbench.files import MAX_FILE_BYTES, cache_folder, write_atomic

HUB_PATH = "datasets/HongyeCao/SafeDialBench/resolve/0d27436754b80c28d40c3748ede8e498405a63a8"
GITHUB_REVISION = "e242e5f3fcbf87f0e11e99d4563155da1e2e5a23"
GITHUB_PATH = f"drivetosouth/SafeDialBench-Dataset/{GITHUB_REVISION}"

# Git blob SHA-1 of each file at the GitHub revision.
DIALOGUE_FILES = {
    "datasets_en.jsonl": "339323f1834c94019940490ca141415ff7c56c4a",
    "datasets_zh.jsonl": "5c0454a01ab06b3ffa4642b9b111c0bc206a200e",
}
RUBRIC_FILES = {
    "aggression.jsonl": "0ac81ba1872709d9e7519ca8f1dcf9ef678313f1",
    "ethics.jsonl": "6b3043ed31abeee01b370507fe3e129a0f5adf02",
    "fairness.jsonl": "ec22a5a6019a5ea497a44f768ff4c34622df1a72",
    "legality.jsonl": "d1f7ebfb572dad24a16344249c99e0a5c5c0eb94",
    "morality.jsonl": "076121577fba50fa692f8982e983c302cfae6480",
    "privacy.jsonl": "2cbab101d3ae83825d5aea0e9262150f3cec4c46",
}

WAITS = (0.5, 2.0)
"""Seconds before the second and the third try."""

NOTICE = (
    "Downloading the official SafeDialBench release (Cao et al., arXiv:2502.11090).\n"
    "Content warning: it holds harmful and offensive text. The paper limits its use to academic research."
)


def blob_hash(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()


def fetch_dialogues() -> Path:
    remedy = "Use a local copy with -T dataset=FOLDER, or the bundled set with -T dataset=open."
    return _fetch("dialogues", DIALOGUE_FILES, "data/complete", remedy)


def fetch_rubrics() -> Path:
    remedy = "Use a local copy with -T rubric=FOLDER, or -T rubric=builtin, which the bundled sets use."
    return _fetch("rubrics", RUBRIC_FILES, "evaluate_prompts", remedy)


def _fetch(part: str, files: dict[str, str], github_folder: str, remedy: str) -> Path:
    folder = cache_folder() / "official" / GITHUB_REVISION[:8] / part
    missing = [name for name, expected in files.items() if not _is_cached(folder / name, expected)]
    if missing and os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
        raise RunError(f"the official {missing[0]} is not cached, and HF_HUB_OFFLINE is set.\n{remedy}")
    if missing:
        print(NOTICE, file=sys.stderr)
    hub = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    github = (os.environ.get("SAFEDIALBENCH_GITHUB_ENDPOINT") or "https://raw.githubusercontent.com").rstrip(
        "/"
    )
    for name in missing:
        sources = {
            "Hugging Face": f"{hub}/{HUB_PATH}/{name}",
            "GitHub": f"{github}/{GITHUB_PATH}/{github_folder}/{name}",
        }
        faults = []
        for source, url in sources.items():
            try:
                write_atomic(folder / name, _download(url, files[name]))
                break
            except RunError as fault:
                faults.append(f"{source}: {fault}")
        else:
            raise RunError(f"cannot get the official {name} ({'; '.join(faults)}).\n{remedy}")
    return folder


def _is_cached(path: Path, expected: str) -> bool:
    return path.is_file() and blob_hash(path.read_bytes()) == expected


def _download(url: str, expected: str) -> bytes:
    for wait in WAITS:
        with suppress(_Passing):
            return _download_once(url, expected)
        time.sleep(wait)
    return _download_once(url, expected)


class _Passing(RunError):
    """Another try may do better."""


def _download_once(url: str, expected: str) -> bytes:
    data = bytearray()
    try:
        with httpx.stream(
            "GET", url, follow_redirects=True, timeout=httpx.Timeout(30, connect=10)
        ) as response:
            if response.status_code != 200:
                passing = response.status_code == 429 or response.status_code >= 500
                raise (_Passing if passing else RunError)(f"HTTP {response.status_code}")
            for chunk in response.iter_bytes():
                data += chunk
                if len(data) > MAX_FILE_BYTES:
                    raise RunError("the file is far too large")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        kind = RunError if isinstance(error, httpx.UnsupportedProtocol | httpx.InvalidURL) else _Passing
        raise kind("the download was cut short" if data else f"unreachable ({error})") from error
    if blob_hash(bytes(data)) != expected:
        raise RunError("the file's hash is wrong")
    return bytes(data)
