"""Sets what `trim` promises beside the strict scripted model's invoice, on generated apps.

    python benchmarks/invoices.py [APPS] [FIRST_SEED]

Each app is a few steps on several providers, with long shared instructions, documents, loops and
cache marks. The plan's edits are then made in the app's own settings, by reading its sentences as a
user would, and both versions run on inputs that the provider has not seen.
"""

import json
import random
import re
import sys
import tempfile
import uuid
from dataclasses import dataclass, field
from functools import cache

import httpx

import tracemask
from tracemask_bite_proofs import ScriptedModel

INPUTS, BILLED = 40, 20
# An API, the app's model, and a cheaper one.
PROVIDERS = [
    ("chat", "gpt-4o", "gpt-4o-mini"),
    ("chat", "gpt-5.4", "gpt-5.4-mini"),
    ("responses", "gpt-5.5", "gpt-5.4-mini"),
    ("chat", "gpt-5.6-terra", "gpt-5.6-luna"),
    ("anthropic", "claude-sonnet-4-6", "claude-haiku-4-5"),
    ("anthropic", "claude-opus-4-7", "claude-sonnet-4-6"),
    ("gemini", "gemini-2.5-pro", "gemini-2.5-flash"),
    ("converse", "us.anthropic.claude-sonnet-4-6", "us.anthropic.claude-haiku-4-5-20251001-v1:0"),
]


@cache
def prose(tag, words):
    """Words of differing lengths, so that a token is not a fixed number of characters."""
    chance = random.Random(tag)
    longest = chance.choice([4, 7, 12])
    return " ".join(
        "".join(chance.choices("aeilnrst", k=chance.randint(2, longest))) for _ in range(words)
    )


@dataclass
class Step:
    name: str
    api: str
    model: str
    cheaper: str
    passages: list[str]
    documents: int
    turns: int
    stamp: str | None
    """Where a line that varies stands: "first", "after" the instructions, "last" or nowhere."""
    reads_the_file: bool
    marks: set[str] = field(default_factory=set)
    history: int | None = None
    settings: dict = field(default_factory=dict)
    is_deleted: bool = False


class App:
    """A generated app, whose steps' settings can be edited."""

    def __init__(self, seed, model):
        chance = random.Random(seed)
        self.http, self.seed = httpx.Client(base_url=model.address), seed
        self.needs = chance.randint(1, 4)
        self.is_hard = {}
        self.steps = []
        provider, has_file = chance.choice(PROVIDERS), chance.random() < 0.25
        self.file_words = chance.randint(1200, 2600)
        for number in range(chance.randint(1 + has_file, 3)):
            provider = provider if has_file or chance.random() < 0.5 else chance.choice(PROVIDERS)
            name, size = f"step{'ABC'[number]}", chance.choice([300, 950, 1100, 1500, 2300, 4300])
            spare = [
                prose(f"{seed}{name}{n}", chance.randint(100, 500))
                for n in range(chance.randint(0, 2))
            ]
            step = Step(
                *(name, *provider, [f"RULES {prose(f'{seed}{name}', size)}.", *spare]),
                documents=chance.choice([0, 6]),
                turns=chance.choice([1, 1, 4]),
                stamp=chance.choice([None, None, None, "first"]),
                reads_the_file=has_file,
            )
            if step.api in ("anthropic", "converse") and chance.random() < 0.5:
                step.marks = chance.choice([{"system"}, {"system", "end"}, {"end"}])
            self.is_hard[name] = chance.random() < 0.5
            self.steps.append(step)
        self.is_first_unread = len(self.steps) > 1 and chance.random() < 0.3
        self.original = {step.name: step.model for step in self.steps}

    def script(self, request):
        """Right only with the rules and enough documents and, at a hard step, the dearer model."""
        name, question = re.search(r"Task (step\w) of (\d+)", request.text).groups()
        asked = request.body.get("model") or request.path
        is_able = not self.is_hard[name] or re.search(rf"{self.original[name]}(?!-)", asked)
        facts = re.findall(r"FACT\w+", request.text)
        return (
            f"{name} {question} {len(facts)}" if is_able and "RULES" in request.text else "No idea"
        )

    def function(self):
        def search(step, question):
            def documents(question):
                tags = (f"{step.name}x{question}x{n}" for n in range(step.documents))
                return [
                    f"FACT{tag} " * (n < self.needs) + prose(tag, 150) for n, tag in enumerate(tags)
                ]

            return tracemask.component(f"search_{step.name}", kind="retriever")(documents)

        def asking(step):
            retrieve = search(step, None)
            return tracemask.component(step.name)(
                lambda question: self.converse(
                    step, question, retrieve(question) if step.documents else []
                )
            )

        steps = [(step, asking(step)) for step in self.steps]

        def app(question):
            answers = [None if step.is_deleted else ask(question) for step, ask in steps]
            return answers[self.is_first_unread :]

        return app

    def converse(self, step, question, documents):
        stamp = f"Ticket {uuid.uuid5(uuid.NAMESPACE_OID, str(question)).hex[:12]} is open."
        file = [prose(f"{self.seed} file {question}", self.file_words)] * step.reads_the_file
        system = [*[stamp] * (step.stamp == "first"), *file, *step.passages]
        if step.reads_the_file:  # the steps share it, so their own rules come after
            system, documents = file, [*step.passages, *documents]
        said = []
        for turn in range(step.turns):
            task = f"Task {step.name} of {question}, part {turn}."
            said.append(
                (
                    "user",
                    "\n\n".join(
                        [*documents, task] if turn == 0 else [prose(f"{question}{turn}", 200), task]
                    ),
                )
            )
            kept = said if step.history is None else said[-2 * step.history - 1 :]
            said.append(("assistant", self.ask(step, system, stamp, kept)))
        return [text for role, text in said if role == "assistant"]

    def ask(self, step, system, stamp, said):
        fixed, rest = "\n\n".join(system), f"\n\n{stamp}" * (step.stamp == "after")
        *earlier, (role, last) = said
        said = [*earlier, (role, last + f"\n\n{stamp}" * (step.stamp == "last"))]
        path, body, read = getattr(self, f"for_{step.api}")(step, fixed, rest, said)
        for dotted, value in step.settings.items():
            *outer, key = dotted.split(".")
            holder = body
            for each in outer:
                holder = holder.setdefault(each, {})
            holder[key] = value
        return read(self.http.post(path, json=body).raise_for_status().json())

    def for_chat(self, step, fixed, rest, said):
        mark = {"prompt_cache_breakpoint": {"mode": "explicit"}}
        system = [
            {"type": "text", "text": fixed} | mark,
            *[{"type": "text", "text": rest}] * bool(rest),
        ]
        turns = [("system", system if "system" in step.marks else fixed + rest), *said]
        body = {"model": step.model, "messages": [{"role": r, "content": c} for r, c in turns]}
        return "/v1/chat/completions", body, lambda reply: reply["choices"][0]["message"]["content"]

    def for_responses(self, step, fixed, rest, said):
        body = {"model": step.model, "instructions": fixed + rest}
        body["input"] = [{"role": role, "content": text} for role, text in said]
        return "/v1/responses", body, lambda reply: reply["output"][-1]["content"][0]["text"]

    def for_anthropic(self, step, fixed, rest, said):
        mark = {"cache_control": {"type": "ephemeral"}}
        system = [{"type": "text", "text": fixed} | (mark if "system" in step.marks else {})]
        body = {
            "model": step.model,
            "max_tokens": 900,
            "system": system + [{"type": "text", "text": rest}] * bool(rest),
        }
        body["messages"] = [{"role": role, "content": text} for role, text in said]
        body |= mark if "end" in step.marks else {}
        return "/v1/messages", body, lambda reply: reply["content"][-1]["text"]

    def for_converse(self, step, fixed, rest, said):
        point = [{"cachePoint": {"type": "default"}}]
        messages = [{"role": role, "content": [{"text": text}]} for role, text in said]
        messages[-1]["content"] += point * ("end" in step.marks)
        system = [
            {"text": fixed},
            *point * ("system" in step.marks),
            *[{"text": rest}] * bool(rest),
        ]
        body = {"system": system, "messages": messages}
        return (
            f"/model/{step.model}/converse",
            body,
            lambda r: r["output"]["message"]["content"][-1]["text"],
        )

    def for_gemini(self, step, fixed, rest, said):
        contents = [
            {"role": r.replace("assistant", "model"), "parts": [{"text": t}]} for r, t in said
        ]
        body = {"systemInstruction": {"parts": [{"text": fixed + rest}]}, "contents": contents}
        path = f"/v1beta/models/{step.model}:generateContent"
        return path, body, lambda reply: reply["candidates"][0]["content"]["parts"][0]["text"]

    def make(self, cut):
        """Make one of a plan's cuts."""
        named = re.findall(r"(?:^|; )(.*?) in (step\w)", cut.edit) if cut.kind == "cache" else []
        for words, name in named or [(cut.edit, re.search(r"step\w", cut.component)[0])]:
            [step] = (each for each in self.steps if each.name == name)
            self.edit(step, cut, words)

    def edit(self, step, cut, words):
        if cut.kind in ("remove", "defer") and not cut.component.startswith("search"):
            step.is_deleted = True
        elif cut.kind == "items" and "history" in words:
            step.history = cut.keep
        elif cut.kind in ("items", "remove") and cut.component.startswith("search"):
            step.documents = cut.keep or 0
        elif cut.kind == "section":
            step.passages.remove(cut.text)
        elif cut.kind == "model":
            step.model = cut.model
        elif cut.kind == "effort" and step.api != "gemini":
            key = {"chat": "reasoning_effort", "responses": "reasoning.effort"}
            step.settings[key.get(step.api, "output_config.effort")] = cut.effort
        elif cut.kind == "move":
            step.stamp = "last" if "end of the prompt" in words else "after"
        elif cut.kind not in ("cache", "effort"):
            raise NotImplementedError(f"{cut.kind}: {words}")
        for path, value in re.findall(r"set `(.*?)` to `(.*?)`", words):
            outer = "generationConfig.thinkingConfig." * path.startswith("thinkingB")
            step.settings[outer + path] = json.loads(value)
        if re.search("to the system prompt|to a block", words):
            step.marks = {*step.marks, "system"}
        if re.search("to the request|to the last message", words):
            step.marks = {*step.marks, "end"}


def invoice(model, function, first):
    """The bill of some new inputs, after one that warms what they share."""
    model.cache.clear()
    function(first)
    model.invoice.clear()
    answers = [function(question) for question in range(first + 1, first + 1 + BILLED)]
    return model.invoice.dollars, answers


def measure(seed):
    """Return the plan, and the share by which its edits lower the invoice."""
    with ScriptedModel() as model, tempfile.TemporaryDirectory() as store:
        app = App(seed, model)
        model.script, function = app.script, app.function()
        cheaper = sorted(
            {step.cheaper for step in app.steps if app.steps[0].cheaper == step.cheaper}
        )
        plan = tracemask.trim(function, range(100, 100 + INPUTS), models=cheaper, store=store)
        before, answers = invoice(model, function, 1000)
        for cut in sorted(plan.cuts, key=lambda cut: cut.kind == "effort"):
            app.make(cut)
        after, new_answers = invoice(model, function, 1000)
        assert new_answers == answers, f"the plan of app {seed} changes its answers"
        return plan, 1 - after / before


def main(apps=100, first=0):
    near = raised = with_cuts = 0
    for seed in range(first, first + apps):
        plan, real = measure(seed)
        near += abs(plan.saving - real) <= 0.05
        raised += plan.confirmed and real < 0
        with_cuts += bool(plan.cuts)
        kinds = " ".join(cut.kind for cut in plan.cuts)
        print(f"{seed:3}: promised {plan.saving:6.1%}, billed {real:6.1%}  {kinds}", flush=True)
    print(f"{near} of {apps} within 5 points ({with_cuts} had cuts); {raised} raised the invoice")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
