"""Steps that write to a database without saying so."""

import asyncio
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from kit import FEW, QUICK
from sqlalchemy import create_engine, text

import tracemask
from tracemask import component

INSERT = "INSERT OR IGNORE INTO tickets VALUES (?)"


@pytest.fixture
def database():
    connection = sqlite3.connect("tickets.db", isolation_level=None, check_same_thread=False)
    connection.execute("CREATE TABLE tickets (question)")
    yield connection
    connection.close()


def by_the_driver(database, question):
    return database.execute(INSERT, [question]).lastrowid


def by_sqlalchemy(_, question):
    with create_engine("sqlite:///tickets.db").begin() as connection:
        return connection.execute(text("DELETE FROM tickets")).rowcount + 1


def on_a_thread(database, question):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(by_the_driver, database, question).result()


def only_reading(database, question):
    return database.execute("SELECT ?", [question]).fetchall()


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("use", [by_the_driver, by_sqlalchemy, on_a_thread, only_reading])
def test_a_step_that_writes_stays_and_draws_a_warning(database, use, is_async):
    file_it = component("file_it")(lambda question: use(database, question))

    def app(question):
        return (file_it(question), question)[-1]

    async def async_app(question):
        await asyncio.sleep(0)
        return app(question)

    report = tracemask.audit(async_app if is_async else app, FEW, **QUICK)

    if use is only_reading:
        assert (report.removable, report.warnings) == (["file_it"], [])
    else:
        assert report.removable == []
        assert "it writes through Connection.execute" in report["file_it"].kept_because
        assert report.warnings[0].startswith("file_it writes through Connection.execute")
    assert sys.getprofile() is None


def test_a_replay_that_ran_out_of_time_does_not_hang_the_next_audit():
    """On Python 3.11 the two can leave the interpreter spinning, so this has a process to kill."""
    script = """if True:
        import tracemask

        go_on = tracemask.component("go_on")(lambda question: True)

        def app(question):
            is_done = go_on(question)
            while not is_done:
                pass
            return question

        [trace] = tracemask.record(app, ["why"])
        print(tracemask.replay(app, trace, {"go_on": "null"}, timeout=0.2).status)
        print(tracemask.audit(app, timeout=1).valid)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert done.stdout.split() == [b"looped", b"True"]
