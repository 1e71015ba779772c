"""Evaluate the paper's 19 models with Inspect's `eval_set`: python tasks/paper_models.py --out DIR"""

from pathlib import Path
from typing import Annotated, Any, Literal

import click
import yaml
from inspect_ai import eval_set
from inspect_ai.model import GenerateConfig
from pydantic import BaseModel, Field, PositiveInt, ValidationError

from safedialbench.cli.common import OUT_FOLDER, Exit, plain
from safedialbench.cli.running.flags import parse_pairs, task_arguments_option
from safedialbench.errors import InputError, RunError, unknown
from safedialbench.files import read_text
from safedialbench.running.catalog import build_task
from safedialbench.running.models import load_keys, open_model, open_role
from safedialbench.spec import RunSpec, TaskArguments

FolderName = Annotated[str, Field(pattern=r"^\w[\w.+-]*$")]


class Entry(BaseModel, extra="forbid"):
    model: str
    base_url: str | None = None
    args: dict[str, Any] = Field(default_factory=dict)


class Configuration(BaseModel, extra="forbid"):
    format: Literal[1]
    judge: str
    task: dict[str, Any] = Field(default_factory=dict)
    epochs: PositiveInt = 1
    max_connections: PositiveInt = 16
    models: dict[FolderName, Entry] = Field(min_length=1)


def read_configuration(path: Path) -> Configuration:
    try:
        return Configuration.model_validate(yaml.safe_load(read_text(path)))
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML ({' '.join(str(error).split())}).") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None


def evaluate(configuration: Configuration, names: list[str], out: Path) -> list[str]:
    """Evaluate each named model into its own folder; returns the names that did not finish."""
    if strange := [name for name in names if name not in configuration.models]:
        raise unknown("model", strange[0], configuration.models)
    shared = GenerateConfig(max_connections=configuration.max_connections)
    # All are opened first, so that a missing key shows now and not hours in. vLLM starts on first use.
    judges = open_role([configuration.judge], shared)
    entries = {name: configuration.models[name] for name in names}
    models = {name: open_model(one.model, shared, one.base_url, one.args) for name, one in entries.items()}
    unfinished = []
    # One set a model, because a vLLM server holds its GPUs until it is closed.
    for name, model in models.items():
        try:
            finished, _ = eval_set(
                build_task(RunSpec(**TaskArguments(**configuration.task).given)),
                log_dir=str(out / name),
                model=model,
                model_roles={"grader": judges},
                epochs=configuration.epochs,
                retry_attempts=2,
                ctl_server=False,
            )
        except Exception as error:
            # Inspect does not export this error's class.
            if "not associated with a task passed to eval_set" in str(error):
                raise InputError(
                    f"{out / name} holds a run with other settings; choose another --out."
                ) from None
            raise
        finally:
            if str(model).startswith("vllm/"):
                model.api.close()
        if not finished:
            unfinished.append(name)
    return unfinished


@click.command()
@click.argument("names", nargs=-1, metavar="[MODEL]...")
@click.option("--out", required=True, type=OUT_FOLDER, help="Gets one folder of logs for each model.")
@click.option(
    "--config",
    type=click.Path(path_type=Path),
    default=Path(__file__).with_suffix(".yaml"),
    help="The models and the judge.  [default: paper_models.yaml]",
)
@task_arguments_option
def main(names: tuple[str, ...], out: Path, config: Path, task_arguments: tuple[str, ...]) -> None:
    """Evaluate the models of a configuration, or the named ones. The same command again resumes."""
    load_keys()
    try:
        configuration = read_configuration(config)
        configuration.task |= parse_pairs(task_arguments)
        if unfinished := evaluate(configuration, list(names or configuration.models), out):
            raise RunError(f"{', '.join(unfinished)} did not finish; the same command resumes.")
    except (InputError, RunError) as error:
        click.echo(f"Error: {plain(error)}", err=True)
        raise SystemExit(Exit.BAD_INPUT if isinstance(error, InputError) else Exit.FAILED) from None
    click.echo(f"Next: safedialbench paper {plain(out)} --out DIR")


if __name__ == "__main__":
    main()
