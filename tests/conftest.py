import os
import tempfile

import pytest
from hypothesis import settings

import tracemask
from tracemask._audit.proofs import QUIET_ENVIRONMENT
from tracemask_bite_proofs import ScriptedModel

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

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    """The default store, .tracemask, is then new in each test."""
    monkeypatch.chdir(tmp_path)
    yield
    tracemask.uninstrument()


@pytest.fixture
def model(monkeypatch):
    """A scripted model that the SDKs find through the environment. Set `model.script`."""
    with ScriptedModel() as scripted:
        monkeypatch.setenv("OPENAI_BASE_URL", scripted.url)
        monkeypatch.setenv("OPENAI_API_BASE", scripted.url)
        monkeypatch.setenv("OPENAI_API_KEY", "scripted")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", scripted.address)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "scripted")
        yield scripted
