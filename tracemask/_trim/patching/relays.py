"""Proposals that put an agent which only hands on its input in the place of a skipped one.

An AutoGen team's prompts name each speaker, so without the agent they would not be those tested.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tracemask._trim.patching.files import Hunk
from tracemask._trim.patching.project import Project

_RELAY = '''from autogen_agentchat.agents import BaseChatAgent
from autogen_agentchat.base import Response
from autogen_agentchat.messages import TextMessage


class Relay(BaseChatAgent):
    """Says the last message again under its own name, and asks no model."""

    produced_message_types = (TextMessage,)

    async def on_messages(self, messages, cancellation_token):
        said = messages[-1].to_model_text()
        return Response(chat_message=TextMessage(content=said, source=self.name))

    async def on_reset(self, cancellation_token):
        pass
'''


def relays(project: Project, step: str) -> Iterator[Hunk]:
    """Yield replacements of each call that is given the agent's name, and so may build it."""
    if not project.goes_through(step, "autogen_agentchat") or project.reads("Relay"):
        return
    for mention in filter(project.is_tried, project.literals(step.rpartition("/")[2])):
        file, name = mention
        call = next((each for each in file.around(name) if isinstance(each, ast.Call)), None)
        imports = [
            each
            for each in (file.tree.body if file.tree else ())
            if isinstance(each, ast.Import | ast.ImportFrom) and file.span(each) < file.span(name)
        ]
        if call is None or not imports:
            continue
        given = (file.source(each.value) for each in call.keywords if each.arg == "description")
        description = next(given, '"Hands on the last message."')
        code = _RELAY.replace("    ", file.one_indent).replace("\n", file.newline)
        yield (
            file.replacing(call, f"Relay({mention.source}, {description})"),
            file.after_statement(imports[-1], code),
        )
