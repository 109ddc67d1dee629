"""sqlite3, psycopg and SQLAlchemy: reads are served, and writes are compared but never made."""

import asyncio
import datetime
import sqlite3
import time
import uuid
from contextlib import closing
from functools import partial

import pytest
import sqlalchemy as sa
from boundary_kit import check_audit, check_withheld, label, record_as_of_old, reply, writing
from kit import FEW, audited, recorded, spans, stored_bytes
from sqlalchemy import orm
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

import tracemask
from tracemask import component
from tracemask_integrations.clients.sql import results, statements

psycopg = pytest.importorskip("psycopg")

INSERT = "INSERT INTO notes (text) VALUES (?)"


@pytest.fixture
def db():
    """Opened before anything is patched, as at import."""
    with closing(sqlite3.connect("shop.db", check_same_thread=False)) as connection:
        connection.execute("PRAGMA synchronous = off")
        connection.execute("CREATE TABLE notes (id INTEGER PRIMARY KEY, text, more)")
        yield connection


def rows_of(connection):
    return lambda: list(map(tuple, connection.execute("SELECT * FROM notes")))


def in_a_block(db, text):
    with db:
        return db.execute(INSERT, [text]).lastrowid


def on_a_new_connection(_, text):
    with closing(sqlite3.connect("shop.db", isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        db.execute("CREATE TABLE IF NOT EXISTS notes (text)")
        db.execute(INSERT, [text])
        db.execute("COMMIT")


def with_what_varies(db, text):
    varying = [uuid.uuid4().hex, time.time(), datetime.datetime.now(), time.perf_counter()]
    db.execute("INSERT INTO notes (text, more) VALUES (?, ?)", [text, " ".join(map(str, varying))])


SQLITE_WRITES = {
    "with": in_a_block,
    "new connection": on_a_new_connection,
    "many": lambda db, text: db.executemany(INSERT, ([word] for word in text.split())).rowcount,
    "script": lambda db, text: bool(
        db.executescript(f"INSERT INTO notes (text) VALUES ('{text}')")
    ),
    "returning": lambda db, text: db.execute(f"{INSERT} RETURNING id", [text]).fetchone(),
    "after a comment": lambda db, text: db.execute(f"-- select\n{INSERT}", [text]).rowcount,
    "ids and times": with_what_varies,
}


@pytest.mark.parametrize("write", SQLITE_WRITES.values(), ids=SQLITE_WRITES)
def test_a_sqlite_write_is_withheld(db, write):
    check_withheld(partial(write, db), rows_of(db))


def test_a_cursor_made_at_import_is_served_and_then_works_as_ever(db):
    db.row_factory = sqlite3.Row
    cursor = db.cursor()

    def write(text):
        count = next(cursor.execute("SELECT count(*) AS n FROM notes"))["n"]
        return count, cursor.execute(INSERT, [text]).lastrowid

    unmasked, *_ = check_withheld(write, rows_of(db))

    assert unmasked.answer[0] == (0, 1)
    assert (cursor.execute("SELECT 7").fetchall()[0][0], type(cursor)) == (7, sqlite3.Cursor)


def test_an_audit_writes_nothing_and_keeps_the_step_that_feeds_a_row(db):
    check_audit(partial(in_a_block, db), rows_of(db))


@pytest.mark.parametrize("name", ["new connection", "ids and times"])
def test_an_old_trace_takes_its_writes_from_the_unmasked_replay(db, name, monkeypatch):
    record = partial(record_as_of_old, monkeypatch=monkeypatch)
    check_withheld(partial(SQLITE_WRITES[name], db), rows_of(db), record)


def test_dropping_the_only_writer_of_an_old_trace_is_a_change(db, monkeypatch):
    save = component("save")(lambda text: db.execute(INSERT, [text]).rowcount)

    def app(question):
        return save(question), db.execute("SELECT text FROM notes").fetchall()

    [trace] = record_as_of_old(lambda question: app(question)[1], ["tea"], monkeypatch)

    assert tracemask.replay(lambda question: app(question)[1], trace).changed is False
    assert tracemask.replay(lambda question: app(question)[1], trace, {"save": "drop"}).changed


def test_a_read_is_served_while_it_is_the_same_and_runs_when_new(db):
    db.executemany(INSERT, [["topic of question 1"], ["other"]])
    find = "SELECT id FROM notes WHERE text = ?"
    replay = recorded(lambda q: (reply(q), db.execute(find, [label(q)]).fetchall())[1])
    db.execute("UPDATE notes SET id = id + 10")

    assert replay("reply").answer == [(1,)]
    assert replay("label", lambda _: "other").answer == [(12,)]


def test_an_answer_that_reads_back_a_withheld_write_is_not_given(db):
    def app(question):
        db.execute(INSERT, [label(question)])
        return db.execute("SELECT text FROM notes WHERE ? != ''", [reply(question)]).fetchall()

    replay = recorded(app)
    written, asked_anew = replay("label"), replay("reply")

    assert (written.status, written.changed, written.answer) == ("blocked", True, None)
    assert (asked_anew.status, asked_anew.changed) == ("blocked", None)
    assert "reads back from sqlite shop.db" in asked_anew.reason


def test_a_write_that_failed_when_recorded_fails_again(db):
    db.execute("INSERT INTO notes (id) VALUES (1)")

    def app(question):
        try:
            db.execute("INSERT INTO notes (id, text) VALUES (1, ?)", [question])
        except sqlite3.IntegrityError:
            return f"again: {reply(question)}"

    assert recorded(app)("reply", "drop").answer == "again: "


def test_a_step_that_decides_whether_to_commit_is_live(db):
    def app(question):
        db.execute(INSERT, [question])
        db.commit() if label(question) else db.rollback()

    assert recorded(app)("label", "drop").changed


def test_a_step_that_picks_a_time_is_not_taken_for_the_clock(db):
    def app(question):
        db.execute(INSERT, [time.time() + (3600 if label(question) else 86_400)])

    assert recorded(app)("label", "drop").changed


def test_a_write_that_cannot_be_compared_leaves_nothing_dead(db):
    scramble = lambda text: uuid.uuid4().hex * 3 + text[::-1]  # noqa: E731
    report = audited(writing(lambda text: db.execute(INSERT, [scramble(text)]).rowcount))

    assert report.verdicts == {"unread": "inconclusive", "label": "inconclusive", "reply": "live"}
    assert "differs from run to run" in report["label"].reason
    assert len(rows_of(db)()) == len(FEW)


def test_a_write_that_only_the_recording_made_leaves_nothing_dead(db):
    seen = set()

    def app(question):
        topic = label(question)
        if question not in seen:
            seen.add(question)
            db.execute(INSERT, [topic])
        return reply(question)

    assert "no replay makes this write" in audited(app)["label"].reason


@pytest.mark.parametrize("allowed", ["sqlite shop.db", "save"])
def test_a_write_that_is_allowed_by_name_is_made_and_not_compared(db, allowed):
    save = component("save")(lambda text: bool(in_a_block(db, text)))

    masked = recorded(lambda question: save(label(question)))("label", allow_tools=allowed)

    assert (masked.changed, db.in_transaction) == (False, False)
    assert "masked" in rows_of(db)()[-1][1]


def test_a_model_that_runs_anew_does_not_write_its_usage(db):
    ask = component("ask", kind="model")(lambda prompt: in_a_block(db, prompt) and "yes")

    assert recorded(lambda question: ask(label(question)))("label").changed
    assert len(rows_of(db)()) == 1


def test_a_database_that_the_run_makes_in_memory_is_its_own():
    def app(question):
        with closing(sqlite3.connect(":memory:")) as scratch:
            scratch.execute("CREATE TABLE notes (text)")
            scratch.execute(INSERT, [label(question)])
            return scratch.execute("SELECT text FROM notes").fetchone()[0]

    assert recorded(app)("label", str.upper).answer == "TOPIC OF QUESTION 1"


def test_a_long_result_reaches_the_app_whole_and_is_not_stored(db, monkeypatch):
    monkeypatch.setattr(results, "MAX_ROWS", 3)
    db.executemany(INSERT, [[f"row {n}"] for n in range(9)])

    replay = recorded(lambda question: [reply(question), len(rows_of(db)())])

    assert replay("reply").baseline_answer[1] == 9
    assert not any("row 1" in (span.output or "") for span in spans())


def test_rows_obey_redaction_and_unsampled_requests_store_none():
    db = sqlite3.connect(":memory:")
    db.execute("CREATE TABLE users (mail, password)")

    @component
    def app(mail):
        db.execute("INSERT INTO users (mail, password) VALUES (?, ?)", [mail, "hunter" + "2"])
        return len(db.execute("SELECT * FROM users").fetchall())

    tracemask.instrument(sample=1e-9)
    assert (app("bo@example.com"), spans()) == (1, [])
    tracemask.instrument(redact=r"\w+@example\.com")
    assert (app("al@example.com"), len(spans())) == (2, 3)
    assert b"example.com" not in stored_bytes()
    assert b"hunter2" not in stored_bytes()


@pytest.mark.parametrize(
    ("sql", "effect"),
    [
        ("select 'insert into x' -- delete", "read"),
        ('SELECT "update" FROM t FOR UPDATE', "read"),
        ("(select count(*) from t) union select 1", "read"),
        ("select pg_catalog.version()", "read"),
        ("WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone", "write"),
        ("select * into copy from t", "write"),
        ("select nextval('ids') from t", "write"),
        ("select charge(1)", "write"),
        ("select 1; drop table t", "write"),
        ("explain analyze update t set a = 1", "write"),
        ("call refund(1)", "write"),
        ("pragma user_version = 2", "write"),
        ("pragma foreign_keys = on", "setting"),
        ("create table if not exists t (a)", "setup"),
    ],
)
def test_only_a_plain_read_counts_as_one(sql, effect):
    assert statements.read(sql).effect == effect


@pytest.fixture
def pg(postgresql):
    with psycopg.connect(postgresql, autocommit=True) as connection:
        connection.execute("CREATE TABLE notes (id serial PRIMARY KEY, text text, more jsonb)")
        yield connection


def with_its_sequence(pg):
    return lambda: [rows_of(pg)(), pg.execute("SELECT * FROM notes_id_seq").fetchall()]


ADD = "INSERT INTO notes (text) VALUES (%s)"


def by_dict_rows(url, text):
    with psycopg.connect(url, row_factory=psycopg.rows.dict_row) as connection:
        [before] = connection.execute("SELECT count(*) AS n, now() AS at FROM notes")
        return before, connection.execute(f"{ADD} RETURNING id", [text]).fetchone()


def in_a_pipeline(url, text):
    with psycopg.connect(url) as connection, connection.pipeline(), connection.transaction():
        more = psycopg.types.json.Jsonb({"text": text})
        connection.cursor().executemany("INSERT INTO notes (more) VALUES (%s)", [[more], [more]])


async def by_an_async_cursor(url, text):
    async with await psycopg.AsyncConnection.connect(url) as connection:
        cursor = connection.cursor(row_factory=psycopg.rows.namedtuple_row)
        await cursor.execute(psycopg.sql.SQL(f"{ADD} RETURNING id"), [text])
        return [row.id async for row in cursor]


@pytest.mark.parametrize("write", [by_dict_rows, in_a_pipeline, by_an_async_cursor])
def test_a_psycopg_write_is_withheld(postgresql, pg, write):
    check_withheld(partial(write, postgresql), with_its_sequence(pg))


@pytest.mark.parametrize("driver", [None, "pg8000", "psycopg2"])
def test_a_new_read_cannot_write_through_a_function(postgresql, pg, driver):
    body = "INSERT INTO notes (text) VALUES (what) RETURNING 1"
    pg.execute(f"CREATE FUNCTION noted(what text) RETURNS int AS '{body}' LANGUAGE sql")
    sql = "SELECT 1, noted(%s)"
    engine = driver and sa.create_engine(postgresql.replace(":", f"+{driver}:", 1))

    def app(question):
        if engine is None:
            return pg.execute(sql, [label(question)]).fetchone()
        with engine.begin() as connection:
            return tuple(connection.exec_driver_sql(sql, (label(question),)).one())

    masked = recorded(app)("label")

    assert (masked.changed, len(rows_of(pg)())) == (None, 1)
    assert "read-only" in masked.reason


class Base(orm.DeclarativeBase):
    pass


class Ticket(Base):
    __tablename__ = "tickets"
    id = sa.Column(sa.Integer, primary_key=True)
    text = sa.Column(sa.String)
    made = sa.Column(sa.DateTime, server_default=sa.func.now())


class Event(Base):
    __tablename__ = "events"
    id = sa.Column(sa.Uuid, primary_key=True, default=uuid.uuid4)
    kind = sa.Column(sa.String)


def file_tickets(session, text):
    event, tickets = Event(kind="filed"), [Ticket(text=text), Ticket(text=text)]
    session.add_all([event, *tickets])
    session.commit()
    return event.kind, session.query(Event).count()


@pytest.fixture(params=["pysqlite", "aiosqlite", "psycopg", "psycopg_async", "psycopg2", "pg8000"])
def orm_app(request):
    """A function that writes through the ORM, and one that reads what is there."""
    driver = request.param
    url = "sqlite:///shop.db" if "sqlite" in driver else request.getfixturevalue("postgresql")
    plain = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    Base.metadata.create_all(plain)
    url, is_async = url.replace(":", f"+{driver}:", 1), driver in ("aiosqlite", "psycopg_async")
    engine = (create_async_engine if is_async else sa.create_engine)(url, poolclass=sa.NullPool)

    def write(text):
        with orm.Session(engine) as session:
            return file_tickets(session, text)

    async def write_async(text):
        async with AsyncSession(engine) as session:
            await asyncio.sleep(0)
            return await session.run_sync(file_tickets, text)

    def read():
        with plain.connect() as connection:
            return [connection.execute(sa.select(table)).all() for table in (Ticket, Event)]

    yield (write_async if is_async else write), read
    plain.dispose()


def test_an_orm_session_is_withheld_on_any_driver(orm_app):
    check_withheld(*orm_app)


@pytest.mark.parametrize("url", ["sqlite:///shop.db", None])
def test_an_orm_gets_stand_in_ids_for_an_old_trace(url, request, monkeypatch):
    url = url or request.getfixturevalue("postgresql").replace(":", "+pg8000:", 1)
    Base.metadata.create_all(engine := sa.create_engine(url))

    def write(text):
        with orm.Session(engine) as session, session.begin():
            session.add_all([Ticket(text=text), Ticket(text=text)])

    def read():
        with orm.Session(engine) as session:
            return session.query(Ticket).count()

    check_withheld(write, read, partial(record_as_of_old, monkeypatch=monkeypatch))
