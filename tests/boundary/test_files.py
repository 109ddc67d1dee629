"""Files and other programs."""

import csv
import gc
import gzip
import json
import logging
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import uuid
import zipfile
from contextvars import ContextVar
from functools import partial
from os import symlink
from pathlib import Path

import pytest
from boundary_kit import (
    check_audit,
    check_withheld,
    label,
    record_as_of_old,
    reply,
    unread,
    writing,
)
from kit import FEW, audited, recorded, spans

import tracemask
from tracemask import component
from tracemask_integrations.clients.system.shadows import Shadows


@pytest.fixture(autouse=True)
def out():
    Path("out").mkdir()


def everything():
    return {str(p): p.is_file() and p.read_bytes() for p in Path("out").rglob("*")}


def appended(text):
    is_new = not os.path.exists("out/notes.csv")  # noqa: PTH110
    with open("out/notes.csv", "a", newline="") as file:  # noqa: PTH123
        csv.writer(file).writerows([["header"]] * is_new + [[text]])


def replaced(text):
    with tempfile.NamedTemporaryFile("w", dir="out", delete=False) as file:
        file.write(text)
    Path(file.name).replace("out/note")


def renamed(text):
    Path("out/note.part").write_text(text)
    os.rename("out/note.part", "out/note")  # noqa: PTH104


def copied(text):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "note").write_text(text)
        shutil.copy2(Path(folder, "note"), "out")


def in_a_new_folder(text):
    folder = Path("out", "runs", uuid.uuid4().hex)
    folder.mkdir(parents=True)
    (folder / "note.json").write_text(json.dumps(text))


def updated(text):
    Path("out/notes").touch()
    with Path("out/notes").open("r+") as file:
        notes = json.loads(file.read() or "[]")
        file.seek(0)
        json.dump([*notes, text], file)
    return len(notes)


def compressed(text):
    with gzip.GzipFile("out/notes.gz", "ab", mtime=0) as file:
        file.write(text.encode())


def by_a_program(text):
    return subprocess.run(
        ["tee", "-a", "out/notes"], input=text, capture_output=True, text=True
    ).stdout


WRITES = [appended, replaced, renamed, copied, in_a_new_folder, updated, compressed, by_a_program]


@pytest.mark.parametrize("write", WRITES)
def test_a_write_is_withheld(write):
    check_withheld(write, everything)


@pytest.mark.parametrize("buffering", [-1, 0, 2])
@pytest.mark.parametrize("mode", ["wb", "w+b", "ab"])
def test_a_file_that_nothing_holds_but_its_method_is_written(mode, buffering):
    def write(text):
        open("out/note", mode, buffering).write(text.encode())  # noqa: PTH123, SIM115

    check_withheld(write, everything)

    assert Path("out/note").read_bytes().endswith(b"topic of question 1")


def test_a_pickler_keeps_its_file_open():
    check_withheld(lambda text: pickle.Pickler(Path("out/note").open("wb")).dump(text), everything)  # noqa: SIM115

    assert pickle.loads(Path("out/note").read_bytes()) == "topic of question 1"


def test_a_finalizer_still_writes_to_a_file_that_is_collected_with_it():
    class Journal:
        def __init__(self):
            self.itself, self.file = self, Path("out/journal").open("wb", 0)  # noqa: SIM115

        def __del__(self):
            Path("out/last").write_text(str(self.file.closed or self.file.write(b"end")))

    held = [Journal()]
    tracemask.record(lambda question: held[0].file.write(b"row "), FEW[:1])
    held.clear()
    gc.collect()

    assert Path("out/last").read_text() in ("3", "True")


def test_an_archive_that_stays_open_lists_only_what_was_recorded():
    archive = zipfile.ZipFile("out/notes.zip", "w")

    def save(text):
        archive.writestr(uuid.uuid4().hex, text)

    app = writing(save)
    trace = tracemask.record(app, FEW[:2])[0]
    for mask in ({}, {"label": lambda _: "MASKED"}):
        tracemask.replay(app, trace, mask)
    archive.close()

    with zipfile.ZipFile("out/notes.zip") as saved:
        assert [*map(saved.read, saved.namelist())] == [
            b"topic of question 0",
            b"topic of question 1",
        ]


def test_an_old_trace_still_replays(monkeypatch):
    check_withheld(appended, everything, partial(record_as_of_old, monkeypatch=monkeypatch))


def test_an_audit_writes_nothing_and_keeps_the_step_that_feeds_a_file():
    check_audit(appended, everything)


@pytest.mark.parametrize("at_import", [True, False])
def test_a_file_that_stays_open_is_not_written(at_import):
    held = []

    def writer():
        if not held:
            file = Path("out/notes.csv").open("w")  # noqa: SIM115
            held.extend([file, csv.writer(file)])
        return held[1]

    def read():
        return held and (held[0].flush(), everything())

    if at_import:
        writer()
    record = lambda app, inputs: tracemask.record(app, inputs)[::-1]  # noqa: E731
    check_withheld(lambda text: writer().writerow([text]), read, record)
    held[0].close()


def test_a_replay_finds_a_file_as_its_recording_did_and_reads_back_its_own_write():
    memory = Path("out/memory")
    memory.write_text("so far: ")

    def app(question):
        before = memory.read_text()
        with memory.open("a") as file:
            file.write(label(question))
        return before, memory.read_text()

    replay = recorded(app, "tea")

    assert replay("label", str.upper).answer == ("so far: ", "so far: TOPIC OF TEA")
    assert memory.read_text() == "so far: topic of tea"


def test_a_file_that_the_app_consumed_is_there_for_its_replay():
    Path("out/letter").write_text("dear")

    def app(question):
        text = Path("out/letter").read_text()
        Path("out/letter").unlink()
        return text, reply(question), Path("out/letter").exists()

    assert recorded(app)("reply", "drop").answer == ("dear", "", False)


def test_logs_prints_and_temporary_files_hold_nothing_back():
    log = logging.Logger("shop")
    log.addHandler(logging.FileHandler("out/app.log", delay=True))

    def app(question):
        thoughts = unread(question)
        log.warning(thoughts)
        print(thoughts, file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder, Path(os.devnull).open("w") as nowhere:
            Path(folder, "draft").write_text(thoughts)
            nowhere.write(thoughts)
        Path("out/draft").write_text(thoughts)
        Path("out/draft").unlink()
        return reply(question)

    report = audited(app)
    log.handlers[0].close()

    assert (report.removable, report.warnings) == (["unread"], [])


def through_a_temporary_file(text):
    with tempfile.NamedTemporaryFile("w") as file:
        print(text, file=file, flush=True)
        return subprocess.check_output(f"tee -a out/notes < {file.name}", shell=True)


@pytest.mark.parametrize(
    "use",
    [
        lambda text: symlink(text, f"out/{uuid.uuid4()}"),  # noqa: PTH211
        lambda text: subprocess.Popen(["touch", f"out/{text}"]).wait(),
        through_a_temporary_file,
    ],
)
def test_what_cannot_be_withheld_makes_its_step_a_tool(use):
    step = component("step")(use)
    replay = recorded(lambda question: [step(label(question)), reply(question)])
    before = everything()

    assert (replay("reply").status, replay("label").status) == ("ok", "blocked")
    assert everything() == before


def test_the_user_hears_of_the_first_write_before_there_is_a_second(caplog):
    heard = []

    def app(question):
        heard.append(caplog.text)
        appended(question)

    tracemask.record(app, FEW, workers=3)

    assert heard[0] == ""
    assert all("file: append out/notes.csv" in text for text in heard[1:])
    assert len(caplog.records) == 1
    assert not any("header" in (span.input or "") for span in spans())


def test_a_recording_that_only_reads_says_nothing(caplog):
    tracemask.record(lambda question: Path(__file__).read_text()[:3], FEW)

    assert caplog.text == ""


def test_a_replays_copies_are_removed_without_setting_a_context_variable():
    """A collection may come while one is being set, and then Python 3.11 can crash."""
    shadows, owners = Shadows(), []
    folder = shadows._new("notes").file.parent

    sys.setprofile(lambda _, __, called: owners.append(getattr(called, "__self__", None)))
    del shadows
    sys.setprofile(None)

    assert not folder.exists()
    assert not [owner for owner in owners if isinstance(owner, ContextVar)]
