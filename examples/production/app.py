"""A support bot. The server and the monitor both load `answer` from here."""

import zlib

import tracemask
from tracemask import component

tracemask.instrument(version="1.0")  # sends to TRACEMASK_ENDPOINT

PROMPT = "Be {tone}. Policy: {policy}\nQuestion: {question}"
POLICIES = {
    "return": "Returns are accepted for 30 days.",
    "deliver": "Delivery takes 4 days.",
    "warranty": "The warranty lasts 2 years.",
}


@component(kind="model")
def ask(prompt: str) -> str:
    """A stand-in, so that the example needs no key. Call your model here."""
    return f"reply {zlib.crc32(prompt.encode())}"


@component
def is_abusive(question: str) -> bool:
    return "idiot" in question


@component
def tag_topic(question: str) -> str:
    return ask(f"Name the topic of: {question}")


@component(kind="retriever")
def find_policy(question: str) -> str:
    return " ".join(policy for word, policy in POLICIES.items() if word in question)


@component
def pick_tone(question: str) -> str:
    return ask(f"Which tone suits a reply to: {question}")


@component
def write(question: str, policy: str, tone: str) -> str:
    return ask(PROMPT.format(question=question, policy=policy, tone=tone))


@component
def answer(question: str) -> str:
    if is_abusive(question):
        return "Please rephrase that."
    tag_topic(question)
    return write(question, find_policy(question), pick_tone(question))
