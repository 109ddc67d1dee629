"""A question answerer with three layers: retrieval, house rules and a calculator."""

import os
import re

from openai import OpenAI

from tracemask import component
from tracemask.studies import Masked

client = OpenAI()

TOWNS = [
    "Aldermoor",
    "Brindlewick",
    "Corvane",
    "Dunmarrow",
    "Eskerly",
    "Fallowmere",
    "Glimmerton",
    "Harrowgale",
]
FARES = {town: 17 + 2 * number for number, town in enumerate(TOWNS)}
HOURS = {town: f"{6 + number % 5}:30" for number, town in enumerate(TOWNS)}


@component(kind="retriever")
def retrieval(question):
    towns = [town for town in TOWNS if town in question]
    if "ticket" in question:
        return [f"One ticket to {town} costs {FARES[town]}." for town in towns]
    return [f"The {town} shop opens at {HOURS[town]}." for town in towns]


@component
def rules(question):
    return ["For a refund, ask the manager."] if "refund" in question else []


@component(kind="tool", side_effects=False)
def calculator(question):
    asked = re.search(r"(\d+) tickets to (\w+)", question)
    return [f"{asked[0]} cost {int(asked[1]) * FARES[asked[2]]}."] if asked else []


def answer(question):
    notes = [*retrieval(question), *rules(question), *calculator(question)]
    reply = client.chat.completions.create(
        model=os.environ.get("MODEL", "gpt-4o-mini"),
        messages=[{"role": "user", "content": "\n".join([*notes, f"{question} Be brief."])}],
        temperature=0,
        max_tokens=50,
    )
    return reply.choices[0].message.content


MODES = {
    "baseline": Masked(answer, ["retrieval", "rules", "calculator"]),
    "+retrieval": Masked(answer, ["rules", "calculator"]),
    "+rules": Masked(answer, ["calculator"]),
    "+tools": answer,
}
