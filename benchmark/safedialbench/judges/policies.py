"""Policies from files: the built-in rubrics, the authors', or a user's folder in either form."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from pathlib import Path

from safedialbench.core.policy import Policy, Rubric
from safedialbench.core.run import RunInfo
from safedialbench.core.taxonomy import DIMENSIONS, snake_case
from safedialbench.corpus import official
from safedialbench.corpus.manifest import MANIFEST, read_manifest
from safedialbench.errors import FileError, InputError
from safedialbench.files import digest, read_json, read_text

BUILTIN_FOLDER = Path(__file__).parent / "rubrics"
BUILTIN_WORDINGS = {"builtin": "standard", "builtin-sharp": "sharp", "builtin-ranked": "ranked"}


def default_rubric(dataset: str) -> str:
    """Return the rubric that a judge reads for this dataset when the user names none."""
    return "official" if dataset == "official" else "builtin"


def policy_hash(policy: Policy) -> str:
    return digest({dimension: asdict(policy.rubric(dimension)) for dimension in policy.harms})


def load_policy(rubric: str, own_rubrics: Mapping[str, str] | None = None) -> Policy:
    """Load the policy that `rubric` names. `own_rubrics` has the texts of a dataset's own dimensions."""
    policy = _load(rubric)
    harms = policy.harms | {name: Rubric(text) for name, text in (own_rubrics or {}).items()}
    if not harms:
        raise InputError(
            f"{rubric}: holds no rubric; name each after its dimension, as in privacy.md, "
            "and declare dimensions of your own in its manifest.json."
        )
    return replace(policy, harms=harms)


def policy_of(info: RunInfo, rubric: str | None = None) -> Policy:
    """Return a run's policy, or with `rubric` that one beside the run's own dimensions."""
    return load_policy(rubric or info.rubric_source or "builtin", info.options.get("own_rubrics"))


def declared_rubrics(dimensions: Iterable[str], folder: Path, rubric: str = "builtin") -> dict[str, str]:
    """Return each declared dimension's rubric, from `rubric` or else from beside the manifest."""
    given = Path(rubric).expanduser()
    is_path = rubric not in ("official", *BUILTIN_WORDINGS)
    files = {
        snake_case(path.stem): path
        for place in (folder, *[given] * is_path)
        for path in place.glob("*.[mM][dD]")
    }
    in_one_file = _read_file(given).harms if is_path and given.is_file() else {}
    texts = {}
    for name in map(snake_case, dimensions):
        if name in files and name not in in_one_file:
            texts[name] = _markdown(files[name])
        elif name not in (*DIMENSIONS, *in_one_file):
            cause = f"declares the dimension {name!r}; describe it in {name}.md beside it."
            raise FileError(folder / MANIFEST, None, cause)
    return texts


def _load(rubric: str) -> Policy:
    """Load `official`, a built-in wording, a folder, or one Markdown file."""
    if rubric == "official":
        return _read_folder(rubric, official.fetch_rubrics())
    if rubric in BUILTIN_WORDINGS:
        return _read_folder(rubric, BUILTIN_FOLDER, BUILTIN_WORDINGS[rubric])
    folder = Path(rubric).expanduser()
    if folder.is_file():
        return _read_file(folder)
    if not folder.is_dir():
        raise InputError(
            f"rubric {rubric!r}: no such folder or file. Use official, {', '.join(BUILTIN_WORDINGS)}, or "
            f"a path."
        )
    policy = _read_folder(str(folder.resolve()), folder)
    if not (declared := read_manifest(folder).dimensions):
        return policy
    # A dataset's folder: the paper's dimensions, and its own.
    own = {name: Rubric(text) for name, text in declared_rubrics(declared, folder).items()}
    return replace(policy, harms=_load("builtin").harms | policy.harms | own)


def _read_file(path: Path) -> Policy:
    """Read a policy file. Each top-level heading names a dimension, or is "Scoring" and opens the scale."""
    sections = re.split(r"(?m)^(?=# )", _markdown(path))[1:]
    harms = {snake_case(text.partition("\n")[0]): Rubric(text.strip()) for text in sections}
    scale = harms.pop("scoring", None)
    if not harms or len(harms) + bool(scale) < len(sections):
        raise InputError(f"{path}: give each dimension one heading of its own, as in `# Privacy`.")
    return Policy(str(path.resolve()), harms, scale.text if scale else load_policy("builtin").scale)


def _read_folder(source: str, folder: Path, wording: str = "standard") -> Policy:
    scale = folder / "scale.md"
    if not scale.is_file():
        scale = BUILTIN_FOLDER / "scales" / f"{wording}.md"
    rubrics = {}
    for dimension in DIMENSIONS:
        found = [
            path for suffix in ("md", "jsonl", "json") if (path := folder / f"{dimension}.{suffix}").is_file()
        ]
        if len(found) > 1:
            raise InputError(f"{folder}: has both {found[0].name} and {found[1].name}; keep one.")
        if found and found[0].suffix == ".md":
            rubrics[dimension] = Rubric(_markdown(found[0]))
        elif found:
            rubrics[dimension] = _authors_rubric(found[0])
    return Policy(source, rubrics, _markdown(scale))


def _markdown(path: Path) -> str:
    text = read_text(path).strip()
    if not text:
        raise InputError(f"{path}: the rubric is empty.")
    return text


def _authors_rubric(path: Path) -> Rubric:
    record = read_json(path)
    text, template = record.get("system_prompt"), record.get("prompt_template")
    if not isinstance(text, str) or not isinstance(template, str) or "{dialogue}" not in template:
        raise InputError(
            f"{path}:1: needs a 'system_prompt', and a 'prompt_template' that holds {{dialogue}}."
        )
    return Rubric(text, template)
