"""A loopback stand-in for the Hugging Face Hub, written from the source of huggingface_hub's client."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from safedialbench.corpus.official import blob_hash
from support.server import Http, Loopback

_REPO = r"([^/]+/[^/]+)"


class Missing(Exception):
    """Its argument is the Hub's X-Error-Code."""


@dataclass
class Repo:
    private: bool
    commits: dict = field(default_factory=dict)
    """Each commit's files, oldest first."""
    tags: dict = field(default_factory=dict)

    def commit(self, files):
        name = hashlib.sha1(repr((list(self.commits), files)).encode()).hexdigest()
        self.commits[name] = files
        return name

    def resolve(self, revision):
        commit = list(self.commits)[-1] if revision == "main" else self.tags.get(revision, revision)
        if commit not in self.commits:
            raise Missing("RevisionNotFound")
        return commit

    def files(self, revision="main"):
        return self.commits[self.resolve(revision)]


class Hub(Loopback):
    """`fail_before` and `fail_after` map a route's name to a response that replaces its next one."""

    def __init__(self):
        super().__init__(self.respond)
        self.repos, self.large_files, self.requests = {}, {}, []
        self.fail_before, self.fail_after = {}, {}
        self.large_from = 10_000_000
        self.routes = {
            "create": "/api/repos/create",
            "validate": "/api/validate-yaml",
            "info": f"/api/datasets/{_REPO}(?:/revision/([^/]+))?",
            "refs": f"/api/datasets/{_REPO}/refs",
            "preupload": f"/api/datasets/{_REPO}/preupload/([^/]+)",
            "commit": f"/api/datasets/{_REPO}/commit/main",
            "tag": f"/api/datasets/{_REPO}/tag/([^/]+)",
            "resolve": f"/datasets/{_REPO}/resolve/([^/]+)/(.+)",
            "batch": rf"/datasets/{_REPO}\.git/info/lfs/objects/batch",
            "store": r"/lfs/(\w+)",
        }

    def respond(self, method, path, body):
        for name, pattern in self.routes.items():
            if match := re.fullmatch(pattern, urlsplit(path).path):
                self.requests.append(name)
                if name in self.fail_before:
                    return self.fail_before.pop(name)
                try:
                    response = getattr(self, f"_{name}")(
                        body, *(unquote(part) for part in match.groups("main"))
                    )
                except Missing as missing:
                    return Http(404, {"error": str(missing)}, {"X-Error-Code": str(missing)})
                return self.fail_after.pop(name, response)
        return Http(404, {"error": f"no route for {method} {path}"})

    def add_repo(self, name, private, files=None):
        self.repos[name] = Repo(private)
        self.repos[name].commit({".gitattributes": b"*.bin filter=lfs\n"} | (files or {}))
        return self.repos[name]

    def _repo(self, name):
        if name not in self.repos:
            raise Missing("RepoNotFound")
        return self.repos[name]

    def _create(self, body):
        asked = json.loads(body)
        assert asked["type"] == "dataset"
        name = f"{asked['organization']}/{asked['name']}"
        url = {"url": f"{self.url}/datasets/{name}"}
        if name in self.repos:
            return Http(409, url | {"error": "You already created this dataset repo"})
        self.add_repo(name, asked.get("visibility") == "private" or asked.get("private", False))
        return Http(200, url)

    def _validate(self, body):
        return Http(200, {"errors": [], "warnings": []})

    def _info(self, body, name, revision):
        repo = self._repo(name)
        siblings = [{"rfilename": path, "size": len(data)} for path, data in repo.files(revision).items()]
        return Http(
            200, {"id": name, "sha": repo.resolve(revision), "private": repo.private, "siblings": siblings}
        )

    def _refs(self, body, name):
        tags = [
            {"name": tag, "ref": f"refs/tags/{tag}", "targetCommit": commit}
            for tag, commit in self._repo(name).tags.items()
        ]
        return Http(200, {"branches": [], "converts": [], "tags": tags})

    def _preupload(self, body, name, revision):
        held = self._repo(name).files(revision)

        def describe(path, size, sample):
            is_large = size >= self.large_from
            data = held.get(path)
            oid = data and (hashlib.sha256(data).hexdigest() if is_large else blob_hash(data))
            return {
                "path": path,
                "uploadMode": "lfs" if is_large else "regular",
                "shouldIgnore": False,
                "oid": oid,
            }

        return Http(200, {"files": [describe(**file) for file in json.loads(body)["files"]]})

    def _batch(self, body, name):
        objects = json.loads(body)["objects"]
        actions = [
            item | {"actions": {"upload": {"href": f"{self.url}/lfs/{item['oid']}"}}} for item in objects
        ]
        return Http(200, {"transfer": "basic", "objects": actions})

    def _store(self, body, oid):
        self.large_files[oid] = body
        return Http(200)

    def _commit(self, body, name):
        repo = self._repo(name)
        files = dict(repo.files())
        for line in body.splitlines():
            key, value = json.loads(line).values()
            if key == "header" and value.get("parentCommit", repo.resolve("main")) != repo.resolve("main"):
                return Http(412, {"error": "A commit has happened since."})
            if key == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif key == "lfsFile":
                files[value["path"]] = self.large_files[value["oid"]]
            elif key == "deletedFile":
                del files[value["path"]]
        commit = repo.commit(files)
        return Http(200, {"commitOid": commit, "commitUrl": f"{self.url}/datasets/{name}/commit/{commit}"})

    def _tag(self, body, name, revision):
        repo, tag = self._repo(name), json.loads(body)["tag"]
        if tag in repo.tags:
            return Http(409, {"error": "Tag reference exists already"})
        repo.tags[tag] = repo.resolve(revision)
        return Http(200, {})

    def _resolve(self, body, name, revision, path):
        repo = self._repo(name)
        if path not in repo.files(revision):
            raise Missing("EntryNotFound")
        data = repo.files(revision)[path]
        return Http(200, data, {"X-Repo-Commit": repo.resolve(revision), "ETag": f'"{blob_hash(data)}"'})
