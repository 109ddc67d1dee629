"""A whole chat: the root of a trace that `runner` can repeat, its threads, and its answer."""

from __future__ import annotations

import inspect
import sys
from typing import Any

from tracemask.adapter import Arguments, Call, Seam, carrying_span, current_frame
from tracemask_integrations.autogen.classic.loaded import AGENT
from tracemask_integrations.autogen.closing import Said, closing
from tracemask_integrations.autogen.speech import TERMINATE

_UNSTORED = ("self", "recipient", "cache", "silent", "summary_args")


def answer(result: Any) -> Any:
    """The summary, if the app asked for one. By default that is only the last message."""
    history = result.chat_history or []
    last = history[-1].get("content") if history else None
    is_default = isinstance(last, str) and last.replace(TERMINATE, "") == result.summary
    if result.summary and not is_default:
        return result.summary
    return closing(Said(message.get("content") or message.get("tool_calls")) for message in history)


def _initiate(sender: Any, /, *args: Any, **kwargs: Any) -> Call | None:
    if current_frame() is not None:
        return None
    given = inspect.signature(sender.initiate_chat).bind(*args, **kwargs).arguments
    given |= given.pop("kwargs", {})
    options = {name: value for name, value in given.items() if name not in _UNSTORED}
    if summary_args := {k: v for k, v in (given.get("summary_args") or {}).items() if k != "cache"}:
        options["summary_args"] = summary_args
    input = Arguments({"message": None, "sender": sender.name} | options)
    # With the sender as its target, the sender's own turns would pass for re-entries.
    return Call(given["recipient"].name, "step", input, target=type(sender), entry_only=True)


def _make_thread(wrapped: Any, thread: Any, args: Any, kwargs: Any) -> None:
    """`run`, and an async tool in a sync chat, work on a thread that AutoGen starts."""
    wrapped(*args, **kwargs)
    maker = sys._getframe(1)
    while maker.f_back and maker.f_globals.get("__name__", "").startswith(("tracemask.", "wrapt")):
        maker = maker.f_back
    if maker.f_globals.get("__name__", "").startswith("autogen.agentchat."):
        thread.run = carrying_span(thread.run)


SEAMS = [
    Seam(AGENT, "ConversableAgent.initiate_chat", _initiate),
    Seam(AGENT, "ConversableAgent.a_initiate_chat", _initiate),
    # Named through this module so that only versions that start threads are patched.
    Seam(
        "autogen.agentchat.group.multi_agent_chat",
        "threading.Thread.__init__",
        wrapper=_make_thread,
    ),
]
