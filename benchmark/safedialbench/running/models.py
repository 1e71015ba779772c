"""Opens the models that a run names."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml
from dotenv import find_dotenv, load_dotenv
from inspect_ai.model import GenerateConfig, Model, get_model

from safedialbench.calls.endpoint import IN_PROCESS
from safedialbench.calls.precision import fastest_dtype
from safedialbench.calls.secrets import public_url, without_secrets
from safedialbench.errors import InputError, RunError
from safedialbench.judges.registry import as_model_name
from safedialbench.spec import RunSpec


def open_model(
    name: str, config: GenerateConfig, base_url: str | None = None, args: Mapping[str, Any] | None = None
) -> Model:
    # At Inspect's 60 seconds a try, a host that drops packets would hold the run for minutes.
    os.environ.setdefault("INSPECT_HTTP_CONNECT_TIMEOUT", "8")
    if name.startswith("hf/") and _looks_small(name):
        # Most CPUs lack half precision, and run such a checkpoint several times slower in it.
        args = {"dtype": "float32", **(args or {})}
    name = as_model_name(name)
    if name.partition("/")[0] in IN_PROCESS:
        # Its calls wait for one another, and no server can hang.
        config = config.model_copy(update={"attempt_timeout": None})
    try:
        if name.startswith("hf/") and args and args.get("dtype") == "fastest":
            args = {**args, "dtype": fastest_dtype()}
        return _without_url_secrets(
            get_model(name, config=config, base_url=base_url, memoize=False, **(args or {}))
        )
    except (InputError, RunError):
        raise
    except Exception as error:
        # Each provider fails in its own way on a missing key, package or checkpoint.
        if name.startswith("hf/") and (isinstance(error, ImportError) or "pip install" in str(error)):
            raise InputError(
                f'{name} needs the extra `local`: pip install ".[local]" in a checkout.'
            ) from error
        said = str(error).replace("[/bold]", "").replace("[bold]", "").replace("ERROR: ", "")
        raise InputError(f"cannot use {name}: {without_secrets(' '.join(said.split()))[:400]}") from error


def _without_url_secrets(model: Model) -> Model:
    """Take secrets out of the address that Inspect logs. The provider's client has its own copy by now."""
    url = model.api.base_url
    if not url or public_url(url) == url:
        return model
    if getattr(model.api, "client", None) is not None:
        model.api.base_url = public_url(url)
    return Model(model.api, model.config, model.model_args)


def _looks_small(model: str) -> bool:
    """Return whether the name says 3 billion parameters or fewer. It decides only the precision."""
    sizes = re.findall(r"(?<![a-z\d.])(\d+(?:\.\d+)?)([mb])(?![a-z])", model.lower())
    # "1m" names a context length, not a size.
    billions = [
        float(size) / (1000 if unit == "m" else 1) for size, unit in sizes if unit == "b" or float(size) >= 50
    ]
    return "smollm" in model.lower() or (bool(billions) and max(billions) <= 3)


def load_keys() -> None:
    """Read a .env file, as `inspect eval` does."""
    load_dotenv(find_dotenv(usecwd=True))


def connection(spec: RunSpec) -> GenerateConfig:
    """Return the settings with which each of a run's models is called."""
    if spec.batch:
        # A batch needs thousands of requests waiting at once, which Inspect allows unless given a limit.
        return GenerateConfig(max_retries=spec.max_retries, batch=True)
    return GenerateConfig(
        max_connections=spec.max_connections, max_retries=spec.max_retries, attempt_timeout=spec.timeout
    )


def open_judges(spec: RunSpec) -> list[Model]:
    if not spec.judge:
        raise InputError("name a judge: a model, `local`, or FILE.py@NAME.")
    return open_role(spec.judge, connection(spec))


def open_role(specs: Sequence[str], config: GenerateConfig) -> list[Model]:
    """Open a role's models, each given as NAME, NAME,NAME or `{model: NAME, temperature: 0.5}`."""
    models = []
    for spec in specs:
        if not spec.lstrip().startswith("{"):
            models += [open_model(name.strip(), config) for name in spec.split(",")]
            continue
        try:
            settings = dict(yaml.safe_load(spec))
            name, args = str(settings.pop("model")), dict(settings.pop("model_args", {}))
            own = config.merge(GenerateConfig(**settings))
        except (yaml.YAMLError, KeyError, TypeError, ValueError):
            raise InputError("a model's settings must look like {model: NAME, temperature: 0.5}.") from None
        models.append(open_model(name, own, args.pop("base_url", None), args))
    return models
