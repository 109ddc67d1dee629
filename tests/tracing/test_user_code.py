"""Which code is the app's own."""

import json
import os
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
from kit import command

from tracemask._source.usercode import is_user_frame, span_entry, user_frames
from tracemask._tracing.context import Process, as_root, current_frame
from tracemask._tracing.patching.adapters import install

LIBRARY = "def post(): ...\n"
HANDLER = """
import os
from courier.api import post
from tracemask import component

@component
def shout(text):
    return text.upper()

def answer(question):
    post(os.path.exists, "settings.json")
    return post(shout, question)
"""


def write(folder, text, *, listed=False, from_a_path=False):
    (file := folder / "courier" / "api.py").parent.mkdir(parents=True)
    file.write_text(text)
    if listed:
        (metadata := folder / "courier-1.0.dist-info").mkdir()
        (metadata / "RECORD").write_text("courier/api.py,sha256=x,16\n")
    if from_a_path:
        (metadata / "direct_url.json").write_text("{}")
    return file


def is_own(file, module="courier.api"):
    code = SimpleNamespace(co_filename=str(file))
    return is_user_frame(SimpleNamespace(f_globals={"__name__": module}, f_code=code))


def test_what_pip_put_in_a_target_folder_is_a_library_and_the_app_beside_it_is_not(tmp_path):
    assert not is_own(write(tmp_path, LIBRARY, listed=True))
    assert is_own(tmp_path / "handler.py", "handler")


@pytest.mark.parametrize(
    ("text", "from_a_path", "expected"),
    [(LIBRARY, False, False), ("def mine(): ...\n", False, True), (LIBRARY, True, True)],
    ids=["a copy of a library", "a namesake", "the checkout of an installed app"],
)
def test_a_folder_without_metadata(text, from_a_path, expected, tmp_path, monkeypatch):
    write(tmp_path / "installed", LIBRARY, listed=True, from_a_path=from_a_path)
    monkeypatch.syspath_prepend(tmp_path / "installed")

    assert is_own(write(tmp_path / "bundle", text)) == expected


def test_a_walk_up_the_stack_ends_at_a_marked_function_whatever_the_names():
    def _run_inside_the_shop():
        return [frame.f_code.co_name for frame in user_frames()]

    @span_entry
    def enter():
        return _run_inside_the_shop()

    assert [name for name in enter() if name.isidentifier()] == ["_run_inside_the_shop"]


def test_a_command_audits_an_app_whose_packages_are_in_a_plain_folder(monkeypatch):
    write(Path("bundle"), "def post(model, text):\n    return model(text)\n", listed=True)
    Path("handler.py").write_text(HANDLER)
    Path("cases.json").write_text('["a", "b"]')
    monkeypatch.setenv("PYTHONPATH", str(Path("bundle").resolve()), prepend=os.pathsep)

    done = command("audit", "handler.py:answer", "--inputs", "cases.json", "--json", "-")

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["valid"]


def test_a_stray_thread_joins_the_run_though_telling_whose_code_it_is_reads_files(monkeypatch):
    for folder in ("here", "namesake"):
        Path(folder).mkdir()
        Path(folder, "stray.py").write_text(f"def call(function):\n    return function()#{folder}")
    monkeypatch.syspath_prepend("namesake")
    call = runpy.run_path(str(Path("here/stray.py").resolve()), run_name="stray")["call"]
    install()
    monkeypatch.setattr(Process, "exclusive", True)
    root = SimpleNamespace(run=SimpleNamespace(replaying=True, is_over=False))

    with as_root(root):
        assert call(current_frame) is root
