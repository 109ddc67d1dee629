"""Logging to a stream or a file is harmless, and a handler that sends is traffic."""

import logging
import queue
import socket
from logging import handlers
from pathlib import Path

import pytest
from kit import FEW, audited, recorded

from tracemask import component

note = component("note")(str.upper)


@pytest.fixture
def log():
    logger = logging.Logger("shop")
    yield logger
    for handler in logger.handlers:
        handler.close()


@pytest.fixture
def inbox():
    with socket.socket(type=socket.SOCK_DGRAM) as inbox:
        inbox.bind(("127.0.0.1", 0))
        inbox.settimeout(0.02)
        yield inbox


def received(inbox):
    count = 0
    try:
        while inbox.recv(9999):
            count += 1
    except TimeoutError:
        return count


def logging_app(log):
    return lambda text: [log.warning("%s", note(text)), text]


def test_a_log_file_is_harmless(log):
    log.addHandler(handlers.RotatingFileHandler("app.log", 50, 1, delay=True))
    assert audited(logging_app(log)).verdicts == {"note": "dead"}
    assert Path("app.log").read_text()


@pytest.mark.parametrize("make", [handlers.SysLogHandler, lambda at: handlers.DatagramHandler(*at)])
def test_a_send_is_withheld_and_compared(log, inbox, make):
    log.addHandler(make(inbox.getsockname()))
    app = logging_app(log)
    assert audited(app).verdicts == {"note": "live"}
    assert audited(app, logs="log").verdicts == {"note": "dead"}
    assert received(inbox) == len(FEW)


def test_a_librarys_own_record_is_withheld_and_not_compared(log, inbox):
    log.addHandler(handlers.DatagramHandler(*inbox.getsockname()))

    def app(text):
        log.handle(logging.LogRecord("pytest", 30, pytest.__file__, 1, note(text), (), None))

    assert (recorded(app)("note").changed, received(inbox)) == (False, 1)


def test_a_post_is_withheld(log, model):
    log.addHandler(handlers.HTTPHandler(model.url.split("/")[2], "/logs", "POST"))
    assert recorded(logging_app(log))("note").changed
    assert len(model.requests) == 1


def test_a_replays_record_is_not_left_for_a_later_send(log, inbox):
    line, sender = queue.Queue(), handlers.DatagramHandler(*inbox.getsockname())
    log.addHandler(handlers.QueueHandler(line))
    log.addHandler(buffer := handlers.MemoryHandler(100, target=sender))
    recorded(logging_app(log))("note")
    buffer.flush()
    sender.close()
    assert (line.qsize(), received(inbox)) == (1, 1)


def test_another_handlers_traffic_stops_a_replay_although_it_is_swallowed(log, inbox):
    class Own(logging.Handler):
        def emit(self, record):
            try:
                inbox.sendto(b"a record", inbox.getsockname())
            except Exception:
                self.handleError(record)

    log.addHandler(Own())
    step = component("step")(logging_app(log))
    assert recorded(lambda text: step(component("draft")(str.upper)(text)))("draft").changed is None
    assert received(inbox) == 1
