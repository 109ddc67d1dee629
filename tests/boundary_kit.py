"""An app whose `label` step feeds nothing but a write."""

import inspect
from contextlib import contextmanager

from kit import FEW, QUICK

import tracemask
from tracemask import component
from tracemask._tracing import oversight
from tracemask._tracing.context import Process
from tracemask._tracing.runs import Run
from tracemask._tracing.unwatched import unwatched
from tracemask_collector.spans import Attribute

label = component("label")(lambda question: f"topic of {question}")
unread = component("unread")(lambda question: f"thoughts on {question}")
reply = component("reply")(lambda question: f"reply to {question}")


def writing(write):
    def app(question):
        unread(question)
        return [write(label(question)), reply(question)]

    async def async_app(question):
        unread(question)
        return [await write(label(question)), reply(question)]

    return async_app if inspect.iscoroutinefunction(write) else app


def record_as_of_old(app, inputs, monkeypatch):
    """With no span for what a client does, as before the boundary was drawn."""
    finish = Run._finish

    def finish_unwatched(run, root):
        run.root_attributes.pop(Attribute.WATCHED)
        finish(run, root)

    with monkeypatch.context() as patch, unwatched():
        patch.setattr(Run, "_finish", finish_unwatched)
        assert not Process.exclusive
        return tracemask.record(app, inputs)


def check_withheld(write, read, record=tracemask.record, inputs=FEW[:2]):
    """Replays write nothing, and only the step that feeds the write changes their outcome."""
    app, before = writing(write), read()
    trace = record(app, inputs)[0]
    recorded = read()
    assert recorded != before

    replays = [
        tracemask.replay(app, trace, mask) for mask in ({}, {"unread": "drop"}, {"label": "null"})
    ]

    assert read() == recorded
    assert [each.changed for each in replays] == [False, False, True], replays
    return replays


def check_audit(write, read):
    app = writing(write)
    tracemask.record(app, FEW)
    recorded = read()

    report = tracemask.audit(app, **QUICK)
    tracemask.audit(app, dry_run=True, **QUICK)

    assert read() == recorded
    assert report.verdicts == {"unread": "dead", "label": "live", "reply": "live"}
    assert (report.removable, report.warnings) == (["unread"], [])


@contextmanager
def only_observing():
    """As on a system whose kernel cannot confine."""
    oversight.witness().stop()
    oversight._process.choose_witness(may_confine=False)
    try:
        yield
    finally:
        oversight._process.witness = None
