import gc
import json
import os
import sys
import tempfile
from pathlib import Path

import httpx
import pytest
from hypothesis import settings
from kit import ROOT

import tracemask
from tracemask import _cli
from tracemask._apps import workers
from tracemask._experiments.proofs import QUIET_ENVIRONMENT
from tracemask._tracing.context import Process
from tracemask._tracing.runs import Run
from tracemask._values import secrets
from tracemask_bite_proofs import ScriptedModel
from tracemask_collector import store
from tracemask_integrations.http import replies

os.environ.update(QUIET_ENVIRONMENT)
for variable in ("TRACEMASK_STORE", "TRACEMASK_ENDPOINT", "OPENAI_BASE_URL", "OPENAI_API_BASE"):
    os.environ.pop(variable, None)
# One cache for the whole test run, its workers and subprocesses included, and none of the user's.
if "TRACEMASK_CACHE" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="tracemask-proofs-")
    os.environ["TRACEMASK_CACHE"] = _cache.name
# CrewAI would otherwise leave a folder in the user's data directory for each test.
_crewai_storage = tempfile.TemporaryDirectory(prefix="tracemask-crewai-")
os.environ["CREWAI_STORAGE_DIR"] = _crewai_storage.name
# Or each process that imports NumPy starts threads that spin while they wait for work.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The frameworks' modules are millions of objects, which no garbage collection need visit."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)  # or, with so few old objects, full passes come often
        gc.enable()


@pytest.fixture(scope="module", autouse=True)
def freezing_what_is_left():
    """Nor need it visit what an earlier file's tests imported, and nor need a search for caches."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="module", autouse=True)
def duckdb_on_one_thread():
    """The stores are tiny, and other workers have the other cores. Subprocesses keep them all."""
    store._engine().execute("SET threads = 1")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    """The default store, .tracemask, is then new in each test."""
    monkeypatch.chdir(tmp_path)
    yield
    Run.rollout and tracemask.apply(None)
    tracemask.uninstrument()
    secrets.forget()
    replies._ending_hosts.clear()  # the tests' different servers share a name


@pytest.fixture(autouse=True)
def forgetting_apps(tmp_path, monkeypatch):
    """Many tests import an app called shop or app. None may get that of an earlier test."""
    monkeypatch.setattr(sys, "path", sys.path.copy())
    known = sys.modules.copy()
    yield
    if sys.modules == known:  # far quicker than the difference of so many names
        return
    folders = (tmp_path, ROOT / "examples", ROOT / "tests" / "store")
    for name in sys.modules.keys() - known:
        file = Path(getattr(sys.modules[name], "__file__", None) or "/")
        if any(map(file.is_relative_to, folders)):
            del sys.modules[name]


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    """A scripted fault that never passes is not worth a minute's wait."""
    monkeypatch.setattr(workers, "_PAUSES", (0.001,) * len(workers._PAUSES))


@pytest.fixture(autouse=True)
def dummy_aws_keys(monkeypatch):
    """The same in every test, since an SDK may keep the first that it reads."""
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIASCRIPTEDKEYID")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "scripted-secret-key")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def own_log(caplog):
    """`caplog`, without what earlier tests' HTTP clients would log as they are collected."""
    gc.collect()
    return caplog


@pytest.fixture
def model(monkeypatch, tmp_path):
    """A scripted model that the SDKs find through the environment. Set `model.script`."""
    # It has no TLS, and each new client would spend longer on root certificates than on its calls.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    with ScriptedModel() as scripted:
        monkeypatch.setenv("OPENAI_BASE_URL", scripted.url)
        monkeypatch.setenv("OPENAI_API_BASE", scripted.url)
        monkeypatch.setenv("OPENAI_API_KEY", "scripted")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", scripted.address)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "scripted")
        yield scripted


@pytest.fixture
def ask(model):
    """Sends a prompt to the scripted model over HTTP, and returns its reply."""
    with httpx.Client(base_url=model.url, timeout=60) as client:

        def ask(prompt, model_name="scripted"):
            messages = [{"role": "user", "content": prompt}]
            body = {"model": model_name, "temperature": 0, "messages": messages}
            reply = client.post("/chat/completions", json=body).raise_for_status()
            return reply.json()["choices"][0]["message"]["content"]

        yield ask


@pytest.fixture
def cli(monkeypatch, capsys):
    """The command, in this process: starting Python for each call would take most of the time.

    `line` is split at spaces and the arguments after it are not. It must exit with `code`.
    """

    def run(line, *arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["tracemask", *line.split(), *map(str, arguments)])
        capsys.readouterr()
        try:
            with pytest.raises(SystemExit) as exit:
                _cli.main()
        finally:
            Process.exclusive = False  # a command that loads an app takes its process over
        printed = capsys.readouterr()
        assert exit.value.code == code, printed
        return printed

    run.json = lambda *arguments: json.loads(run(*arguments, "--json").out)
    return run
