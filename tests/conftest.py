import importlib.util
import os
import shutil
from pathlib import Path

import inspect_ai
import pytest
from click.testing import CliRunner
from hypothesis import settings
from inspect_ai.model import get_model

from safedialbench.calls import retry
from safedialbench.cli.main import cli as root_command
from safedialbench.corpus import official
from support.server import Provider, model_name

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# The Hub client reads this on import, and would otherwise call the real Hub.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(autouse=True)
def isolated(request, tmp_path_factory, monkeypatch):
    """No test touches the user's caches, reaches past loopback, or waits out a real back-off."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("SAFEDIALBENCH_CACHE", str(home / "cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    monkeypatch.setenv("INSPECT_LOG_DIR", str(home / "logs"))
    monkeypatch.setattr(retry, "FIRST_WAIT", 0.001)
    monkeypatch.setattr(official, "WAITS", (0, 0))
    if not request.node.get_closest_marker("local"):
        # An address that cannot be dialled: a test that needs one starts its own server.
        monkeypatch.setenv("HF_ENDPOINT", "unset://hub")
        monkeypatch.setenv("SAFEDIALBENCH_GITHUB_ENDPOINT", "unset://github")


@pytest.fixture
def provider(monkeypatch):
    server = Provider()
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    yield server
    server.close()


@pytest.fixture
def cli():
    """Run the command in this process and assert its exit code; returns click's Result."""

    def invoke(*arguments, exit_code=0, input=None):
        result = CliRunner().invoke(
            root_command, [str(a) for a in arguments], input=input, catch_exceptions=False
        )
        assert result.exit_code == exit_code, result.output
        return result

    return invoke


@pytest.fixture
def run_cli(cli, provider):
    """`safedialbench run` against the scripted provider; keywords are task arguments."""

    def run(out, *flags, model="target", judge="judge", exit_code=0, **task_arguments):
        pairs = [word for name, value in task_arguments.items() for word in ("-T", f"{name}={value}")]
        models = ["--model", model_name(model), "--judge", model_name(judge)]
        return cli("run", *models, "--out", out, *pairs, *flags, exit_code=exit_code)

    return run


@pytest.fixture
def inspect_eval(provider, tmp_path):
    """Inspect's `eval` on a task with the scripted provider; returns the log, whose status is asserted."""

    def evaluate(task, roles=None, model="target", status="success", **options):
        roles = {"grader": "judge"} if roles is None else roles
        bound = {
            role: [model_name(name) for name in ([names] if isinstance(names, str) else names)]
            for role, names in roles.items()
        }
        options = {"log_dir": str(tmp_path / "logs"), "log_realtime": False, "ctl_server": False} | options
        [log] = inspect_ai.eval(
            task,
            model=get_model(model_name(model), memoize=False),
            model_roles=bound,
            display="none",
            **options,
        )
        assert log.status == status, log.error
        return log

    return evaluate


@pytest.fixture
def shared():
    """The folder beside the checkout that holds others' data, which may not be committed."""
    if not (SHARED / "upstream").is_dir():
        pytest.skip("../shared is absent; it holds data that may not be redistributed")
    return SHARED


@pytest.fixture
def page():
    """A page of the system's Chromium, which fails the test if it asks the network for anything."""
    from playwright.sync_api import sync_playwright

    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    executable = next(filter(None, map(shutil.which, names)), None)
    if executable is None:
        pytest.skip("no Chromium on PATH; set CHROMIUM to its path")
    asked = []

    def refuse(route):
        asked.append(route.request.url)
        route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=executable, args=["--disable-background-networking"]
        )
        context = browser.new_context(accept_downloads=True)
        context.route(lambda url: not url.startswith(("file:", "data:", "blob:")), refuse)
        yield context.new_page()
        browser.close()
    assert asked == []


@pytest.fixture
def script():
    """A module of benchmark/measure, which is not part of the package."""

    def load(name):
        path = Path(__file__).parents[1] / "benchmark" / "measure" / f"{name}.py"
        spec = importlib.util.spec_from_file_location(name, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load
