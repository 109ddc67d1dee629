"""Agents that hold a generated conversation with the scripted model, in each provider's API."""

import json
from dataclasses import dataclass, field

from hypothesis import strategies as st

from tracemask_bite_proofs import ToolCall

RULES, MANNERS, REMINDER, SAVED = "Follow the manual.", "Be polite.", "Now answer.", "Saved."
PASSAGES = (RULES, MANNERS, REMINDER, SAVED, "Question 0", "Noted.")
TOOLS = ("save", "find", "send")
DEVELOPER = "Never refund."
MARK = {"type": "ephemeral"}

GPTS = ("gpt-4o", "gpt-4.1-mini", "o3", "gpt-5-nano", "gpt-5.4-mini", "gpt-5.5", "gpt-5.6-luna")
CLAUDES = tuple(
    f"claude-{name}"
    for name in ("haiku-4-5", "opus-4-5", "sonnet-4-6", "opus-4-7", "sonnet-5", "haiku-5-5")
)
GEMINIS = tuple(
    f"gemini-{name}"
    for name in ("2.0-flash", "2.5-flash", "2.5-pro", "3.1-pro-preview", "3.5-flash", "3.8-flash")
)


@dataclass(frozen=True)
class Turn:
    has_image: bool
    calls: int
    """How many tools the model calls at once, before it answers."""
    has_reminder: bool
    """Whether the app adds a text to the tools' results."""


@dataclass
class Agent:
    """An app that sends its whole history, with the model's replies as they came."""

    model: str
    turns: list[Turn]
    settings: dict
    marked: frozenset
    """Where the prompt has cache marks: among "tool", "rules", "manners" and "question"."""
    limits_tools: bool
    history: list = field(default_factory=list)

    def talk(self, model, send):
        """Hold the conversation. `send` is given each request's body, and returns the reply."""
        self.history = []
        for number, turn in enumerate(self.turns):
            self.ask(f"Question {number}", turn.has_image, is_first=not number)
            if turn.calls:
                model.script = lambda _, turn=turn: [ToolCall("save")] * turn.calls
                self.answer_calls(self.hear(send(self.body())), turn.has_reminder)
            model.script = lambda _: "Noted."
            self.hear(send(self.body()))

    def given(self, **paths):
        """The agent's settings, each at its dotted path."""
        body = {}
        for name in paths.keys() & self.settings.keys():
            *outer, key = paths[name].split(".")
            holder = body
            for each in outer:
                holder = holder.setdefault(each, {})
            holder[key] = self.settings[name]
        return body


class Chat(Agent):
    dialect, models = "chat", GPTS

    def path(self, model):
        return "/v1/chat/completions"

    def body(self):
        tools = [{"type": "function", "function": {"name": name}} for name in TOOLS]
        allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": tools[:2]}}
        limit = "max_tokens" if self.model.startswith("gpt-4") else "max_completion_tokens"
        system = {"role": "system", "content": f"{RULES}\n\n{MANNERS}"}
        return (
            {"model": self.model, "messages": [system, *self.history], "tools": tools}
            | ({"tool_choice": allowed} if self.limits_tools else {})
            | self.given(limit=limit, effort="reasoning_effort", stop="stop")
            | self.given(temperature="temperature", top_p="top_p")
        )

    def ask(self, text, has_image, is_first):
        image = [{"type": "image_url", "image_url": {"url": "goose.png"}}] * has_image
        self.history.append({"role": "user", "content": [*image, {"type": "text", "text": text}]})
        self.history += [{"role": "developer", "content": DEVELOPER}] * is_first

    def hear(self, reply):
        self.history.append(message := reply["choices"][0]["message"])
        return [call["id"] for call in message.get("tool_calls", ())]

    def answer_calls(self, ids, has_reminder):
        self.history += [{"role": "tool", "tool_call_id": id, "content": SAVED} for id in ids]
        self.history += [{"role": "user", "content": REMINDER}] * has_reminder


class Responses(Agent):
    dialect, models = "responses", GPTS

    def path(self, model):
        return "/v1/responses"

    def body(self):
        tools = [{"type": "function", "name": name} for name in TOOLS]
        allowed = {"type": "allowed_tools", "mode": "auto", "tools": tools[:2]}
        return (
            {"model": self.model, "instructions": f"{RULES}\n\n{MANNERS}", "tools": tools}
            | {"input": [*self.history]}
            | ({"tool_choice": allowed} if self.limits_tools else {})
            | self.given(limit="max_output_tokens", effort="reasoning.effort")
            | self.given(temperature="temperature", top_p="top_p")
        )

    def ask(self, text, has_image, is_first):
        image = [{"type": "input_image", "image_url": "goose.png"}] * has_image
        said = [*image, {"type": "input_text", "text": text}]
        self.history.append({"role": "user", "content": said})
        self.history += [{"role": "developer", "content": DEVELOPER}] * is_first

    def hear(self, reply):
        self.history += reply["output"]
        return [item["call_id"] for item in reply["output"] if "call_id" in item]

    def answer_calls(self, ids, has_reminder):
        result = {"type": "function_call_output", "output": SAVED}
        self.history += [result | {"call_id": id} for id in ids]
        self.history += [{"role": "user", "content": REMINDER}] * has_reminder


class Anthropic(Agent):
    dialect, models = "anthropic", CLAUDES

    def path(self, model):
        return "/v1/messages"

    def text(self, text, place=None):
        mark = {"cache_control": MARK} if place in self.marked else {}
        return [{"type": "text", "text": text} | mark]

    def body(self):
        tools = [{"name": name} for name in TOOLS]
        tools[-1] |= {"cache_control": MARK} if "tool" in self.marked else {}
        system = self.text(RULES, "rules") + self.text(MANNERS, "manners")
        return (
            {"model": self.model, "system": system, "messages": [*self.history], "tools": tools}
            | {"max_tokens": 4000}
            | self.given(limit="max_tokens", effort="output_config.effort", thinking="thinking")
            | self.given(temperature="temperature", top_p="top_p")
        )

    def ask(self, text, has_image, is_first):
        image = [{"type": "image", "source": {"type": "url", "url": "goose.png"}}] * has_image
        said = image + self.text(text, is_first and "question")
        self.history.append({"role": "user", "content": said})

    def hear(self, reply):
        self.history.append({"role": "assistant", "content": reply["content"]})
        return [block["id"] for block in reply["content"] if block["type"] == "tool_use"]

    def answer_calls(self, ids, has_reminder):
        said = [{"type": "tool_result", "tool_use_id": id, "content": SAVED} for id in ids]
        self.history.append({"role": "user", "content": said + self.text(REMINDER) * has_reminder})


class Converse(Agent):
    dialect, models = "converse", tuple(f"us.anthropic.{name}" for name in CLAUDES)

    def path(self, model):
        return f"/model/{model}/converse"

    def point(self, place):
        return [{"cachePoint": {"type": "default"}}] * (place in self.marked)

    def body(self):
        tools = [{"toolSpec": {"name": name}} for name in TOOLS] + self.point("tool")
        system = [{"text": RULES}, *self.point("rules"), {"text": MANNERS}, *self.point("manners")]
        return (
            {"model": self.model, "system": system, "messages": [*self.history]}
            | {"toolConfig": {"tools": tools}}
            | self.given(
                limit="inferenceConfig.maxTokens",
                temperature="inferenceConfig.temperature",
                top_p="inferenceConfig.topP",
                effort="outputConfig.effort",
                thinking="additionalModelRequestFields.thinking",
            )
        )

    def ask(self, text, has_image, is_first):
        image = [{"image": {"source": {"s3Location": {"uri": "goose.png"}}}}] * has_image
        said = [*image, {"text": text}, *self.point(is_first and "question")]
        self.history.append({"role": "user", "content": said})

    def hear(self, reply):
        self.history.append(message := reply["output"]["message"])
        return [block["toolUse"]["toolUseId"] for block in message["content"] if "toolUse" in block]

    def answer_calls(self, ids, has_reminder):
        said = [{"toolResult": {"toolUseId": id, "content": [{"text": SAVED}]}} for id in ids]
        self.history.append({"role": "user", "content": said + [{"text": REMINDER}] * has_reminder})


class Gemini(Agent):
    dialect, models = "gemini", GEMINIS

    def path(self, model):
        return f"/v1beta/models/{model}:generateContent"

    def body(self):
        allowed = {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": [*TOOLS[:2]]}}
        return (
            {"model": self.model, "contents": [*self.history]}
            | {"systemInstruction": {"parts": [{"text": RULES}, {"text": MANNERS}]}}
            | {"tools": [{"functionDeclarations": [{"name": name} for name in TOOLS]}]}
            | ({"toolConfig": allowed} if self.limits_tools else {})
            | self.given(
                limit="generationConfig.maxOutputTokens",
                temperature="generationConfig.temperature",
                effort="generationConfig.thinkingConfig.thinkingLevel",
                budget="generationConfig.thinkingConfig.thinkingBudget",
            )
        )

    def ask(self, text, has_image, is_first):
        image = [{"fileData": {"fileUri": "goose.png"}}] * has_image
        self.history.append({"role": "user", "parts": [*image, {"text": text}]})

    def hear(self, reply):
        self.history.append(content := reply["candidates"][0]["content"])
        return [part["functionCall"]["id"] for part in content["parts"] if "functionCall" in part]

    def answer_calls(self, ids, has_reminder):
        result = {"name": "save", "response": {"result": SAVED}}
        said = [{"functionResponse": result | {"id": id}} for id in ids]
        self.history.append({"role": "user", "parts": said + [{"text": REMINDER}] * has_reminder})


KINDS = (Chat, Responses, Anthropic, Converse, Gemini)

_SETTINGS = {
    "limit": (4000, 100_000),
    "temperature": (0,),
    "top_p": (0.9,),
    "stop": (["END"],),
    "effort": ("none", "minimal", "low", "high", "xhigh", "max"),
    "thinking": (
        {"type": "adaptive"},
        {"type": "disabled"},
        {"type": "enabled", "budget_tokens": 2000},
        {"type": "enabled", "budget_tokens": 90_000},
    ),
    "budget": (0, 2000),
}


def agents(kind):
    """A strategy for agents. Their settings are drawn blindly, so see `settle`."""
    turns = st.builds(Turn, st.booleans(), st.integers(0, 2), st.booleans())
    settings = {name: st.sampled_from(values) for name, values in _SETTINGS.items()}
    return st.builds(
        kind,
        st.sampled_from(kind.models),
        st.lists(turns, min_size=1, max_size=3),
        st.fixed_dictionaries({}, optional=settings),
        st.frozensets(st.sampled_from(["tool", "rules", "manners", "question"])),
        st.booleans(),
    )


def settle(agent, is_taken):
    """Keep those of an agent's settings that its own model takes, as its author would have."""
    drawn, agent.settings = agent.settings, {}
    agent.history = []
    agent.ask("Question", False, is_first=True)
    if "luna" in agent.model:
        agent.settings["effort"] = "none"
    for name, value in drawn.items():
        kept, agent.settings = agent.settings, agent.settings | {name: value}
        if not is_taken(agent.body()):
            agent.settings = kept


def count(word, body):
    return json.dumps(body).count(word)
