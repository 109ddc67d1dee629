"""A help desk with known waste, and a scripted model that words each answer anew.

`Build` holds every choice that a plan may change, so that a plan can be applied for real.
The waste: a critic that nobody reads, 8 documents where 3 do, a large model on a classifier,
a page of company history in a prompt, and 3 rounds of polish where 1 does. The traps: the writer
needs its large model, its sign-off rule and its third document, and the reply needs one polish.
"""

import json
import random
import re
import threading
import zlib
from collections import Counter
from dataclasses import dataclass, replace

from openai import OpenAI

import tracemask

LARGE, SMALL = "large", "small"
PRICES = {LARGE: (2.5, 10.0), SMALL: (0.15, 0.6)}
TEAMS = ("billing", "shipping", "returns", "accounts")
RULE = "Answer from the documents, and sign off with the name of the desk."
HISTORY = "Our story: " + " ".join(
    f"in the year {year} we opened another shop and painted its door." for year in range(1990, 2006)
)
_FILLER = "This leaflet also covers wrapping, storage, cleaning and the usual small print. " * 2


@dataclass(frozen=True)
class Build:
    documents: int = 8
    rounds: int = 3
    classifier: str = LARGE
    writer: str = LARGE
    polisher: str = LARGE
    passages: tuple = (RULE, HISTORY)
    has_critic: bool = True

    def after(self, plan):
        """With each cut of the plan made, as its owner would make it."""
        build = self
        for cut in plan.cuts:
            match cut.kind, cut.component:
                case "remove", "critic":
                    change = {"has_critic": False}
                case "items", "retrieve":
                    change = {"documents": cut.keep}
                case "rounds", "polish":
                    change = {"rounds": cut.keep}
                case "model", "classify" | "write" | "polish":
                    field = {"classify": "classifier", "write": "writer", "polish": "polisher"}
                    change = {field[cut.component]: cut.model}
                case "section", "write":
                    change = {"passages": tuple(p for p in build.passages if p != cut.text)}
                case _:
                    raise ValueError(f"{cut.kind} at {cut.component} would break the desk")
            build = replace(build, **change)
        return build


BEST = Build(3, 1, SMALL, LARGE, SMALL, (RULE,), has_critic=False)


def question(number):
    return f"How long is the warranty on item {1000 + number}?"


def months(item):
    return 6 + zlib.crc32(str(item).encode()) % 55


def leaflets_for(item):
    """Eight leaflets, of which one of the first three is about this item."""
    ranked = [item + 5000 + rank for rank in range(8)]
    ranked[(0, 0, 0, 1, 2)[item % 5]] = item
    return [f"Item {each} is covered for {months(each)} months. {_FILLER}" for each in ranked]


def is_right(asked, answer):
    item = int(re.search(r"\d+", asked)[0])
    wanted = (f" {months(item)} months", "Larkspur", TEAMS[item % 4])
    return all(part in answer for part in wanted) and "TODO" not in answer


def desk(build):
    client = OpenAI()

    def ask(model, system, user):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        reply = client.chat.completions.create(model=model, messages=messages, temperature=0.7)
        return reply.choices[0].message.content

    @tracemask.component
    def classify(asked):
        examples = " ".join(f"A question about {team} goes to {team}." for team in TEAMS * 5)
        return ask(build.classifier, "", f"Name the team. {examples} {asked}")

    @tracemask.component(kind="retriever")
    def retrieve(asked):
        return leaflets_for(int(re.search(r"\d+", asked)[0]))[: build.documents]

    @tracemask.component
    def write(asked, documents):
        listed = "\n".join(documents)
        return ask(build.writer, "\n\n".join(build.passages), f"{listed}\nQuestion: {asked}")

    @tracemask.component
    def polish(draft):
        return ask(build.polisher, "", f"Polish this reply: {draft}")

    @tracemask.component
    def critic(reply):
        return ask(LARGE, "", f"Rate this reply: {reply}")

    def answer(asked):
        team = classify(asked)
        reply = write(asked, retrieve(asked))
        for _ in range(build.rounds):
            reply = polish(reply)
        if build.has_critic:
            critic(reply)
        return f"[{team}] {reply}"

    return answer


class Script:
    """For `ScriptedModel`. It is the judge too, and keeps the bill, at a token a word."""

    def __init__(self, seed=0, slips=0.02, small_slips=0.4):
        self.slips = {LARGE: slips, SMALL: small_slips}
        self.dollars, self.calls = 0.0, 0
        self._seed, self._asked, self._lock = seed, Counter(), threading.Lock()

    def __call__(self, request):
        model, text = request.body["model"], request.text
        with self._lock:
            self._asked[model, text] += 1
            chance = random.Random(f"{self._seed} {model} {text} {self._asked[model, text]}")
            answers = request.answers
            reply = _verdict(text, answers) if answers else self._reply(model, text, chance)
            sent, received = PRICES[model]
            self.dollars += (len(text.split()) * sent + len(reply.split()) * received) / 1e6
            self.calls += 1
        return reply

    def _reply(self, model, text, chance):
        item = re.search(r"item (\d+)", text)
        if "Rate this" in text:
            return chance.choice(["It is clear and polite. ", "It could be shorter. "]) * 6
        if not item:
            return "There is nothing here to work on."
        if "Name the team" in text:
            return TEAMS[int(item[1]) % 4]
        if "Polish this" in text:
            said = re.search(r"(\d+) months", text)
            return _worded(item[1], said and said[1], "Larkspur" in text, chance)
        known = re.search(rf"Item {item[1]} is covered for (\d+)", text)
        said = known and int(known[1]) + (chance.random() < self.slips[model]) * chance.randint(
            1, 9
        )
        return f"{_worded(item[1], said, RULE in text, chance)} TODO check the tone"


def _verdict(prompt, answers):
    """As a judge that knows the facts, and so makes no mistake."""
    asked = re.search(r"<input>(.*)</input>", prompt)[1]
    item = re.search(r"\d+", asked)[0]
    right = [
        id
        for id, answer in answers.items()
        if is_right(asked, answer) and f"item {item}" in answer and "not true" not in answer
    ]
    return json.dumps({"worse": [id for id in answers if right and id not in right]})


def _worded(item, months, signs, chance):
    opening = chance.choice(
        ["Thanks for asking.", "Good question!", "Happy to help.", "Hello there."]
    )
    forms = (
        f"The warranty on item {item} lasts {months} months.",
        f"You have {months} months of cover on item {item}.",
        f"For item {item}, we give {months} months from the day of purchase.",
    )
    fact = chance.choice(forms) if months else f"I could find nothing on item {item}."
    closing = chance.choice(["Write again if anything is unclear.", "Have a lovely day.", ""])
    sign_off = f"{chance.choice(['Yours', 'Regards', 'Warmly'])}, the Larkspur desk." * signs
    return " ".join(filter(None, [opening, fact, closing, sign_off]))
