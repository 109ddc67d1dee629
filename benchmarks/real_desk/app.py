"""A retrieval help desk for a real model, before and after the edits that `trim` advised."""

import re
from itertools import product

from openai import OpenAI

import tracemask

client = OpenAI(timeout=900)

RULES = "You answer a shop's customers. Reply in one short sentence, from the documents."
HISTORY = (
    "About us: the shop began as a market stall, and is still run by the family that founded it. "
    "We care about craft, fair wages and the river that runs past our workshop, and every spring "
    "we close for a day to plant trees with our neighbours."
)
SIGN_OFF = 'End your reply with "- Larkspur Desk".'

MAKES = ("oak", "steel", "linen", "copper", "walnut")
GOODS = ("lamp", "stool", "kettle", "mirror", "shelf", "clock", "tray", "bench", "basket", "rug")
PRODUCTS = [f"{make} {good}" for good, make in product(GOODS, MAKES)]
FACTS = {
    (name, topic): 11 + (7 * place + 29 * (topic == "returned")) % 48
    for place, name in enumerate(PRODUCTS)
    for topic in ("warranty", "returned")
}
DOCUMENTS = [
    f"The {name} has a warranty of {value} months."
    if topic == "warranty"
    else f"The {name} can be returned for {value} days."
    for (name, topic), value in FACTS.items()
]
TRUTH = {
    f"How long is the warranty on the {name}?"
    if topic == "warranty"
    else f"How long do I have to send back the {name}?": value
    for (name, topic), value in FACTS.items()
}


@tracemask.component(kind="retriever")
def search(question, k):
    words = set(re.findall(r"\w{3,}", question.lower()))
    return sorted(DOCUMENTS, key=lambda text: -len(words & set(re.findall(r"\w{3,}", text))))[:k]


@tracemask.component
def reply(question, documents, passages):
    messages = [
        {"role": "system", "content": "\n\n".join(passages)},
        {"role": "user", "content": "\n".join([*documents, f"Question: {question}"])},
    ]
    made = client.chat.completions.create(
        model="granite", messages=messages, temperature=0.7, max_tokens=40
    )
    return made.choices[0].message.content


def answer(question):
    return reply(question, search(question, k=5), [RULES, HISTORY, SIGN_OFF])


def trimmed(question):
    return reply(question, search(question, k=2), [RULES, SIGN_OFF])
