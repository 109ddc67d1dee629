"""A shop's order assistant, after a year of additions."""

from __future__ import annotations

import re

from tracemask._demo.model import recorded_model
from tracemask._tracing.component import component

MAX_TOKENS = 16

_CARRIERS = ("DHL", "UPS", "FedEx", "USPS")
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")
_BLOG = (
    "Autumn lookbook: five ways to wear a scarf.",
    "Meet the potter behind our stoneware.",
    "How to care for a linen shirt.",
)


def order_record(number: int) -> str:
    return f"Order {number} ships with {_CARRIERS[number % 4]} and arrives on {_DAYS[number % 5]}."


class Client:
    """A holder for the chat client that the app asks."""

    chat, _ = recorded_model()
    """`--live` puts another in its place."""


def ask(prompt: str) -> str:
    return Client.chat.ask(prompt, MAX_TOKENS)


@component
def order_by_regex(message: str) -> str:
    found = re.search(r"\b\d{5}\b", message)
    return found[0] if found else ""


@component
def order_by_model(message: str) -> str:
    """Added for the messages that the regex might miss."""
    reply = ask(f"Message: {message}\nReply with only the order number in the message.")
    found = re.search(r"\d{5}", reply)
    return found[0] if found else ""


@component(kind="retriever")
def look_up_order(number: str) -> list[str]:
    return [order_record(int(number))] if number.isdecimal() else []


@component(kind="retriever")
def search_blog(message: str) -> list[str]:
    """Added so that replies could mention the shop's articles."""
    return [_BLOG[len(message) % len(_BLOG)]]


@component
def delivery_day(documents: list[str]) -> str:
    facts = "\n".join(documents)
    reply = ask(f"{facts}\nOn which day does the order arrive? Reply with one word.")
    return next((day for day in _DAYS if day in reply), "a day we will confirm")


@component
def greeting(message: str) -> str:
    mood = ask(f"Message: {message}\nIs the customer happy or upset? Reply with one word.")
    return "Sorry for the wait." if "upset" in mood.lower() else "Thanks for writing."


@component
def critic(message: str, reply: str) -> str:
    """Added for a dashboard that has since been switched off."""
    return ask(f"Customer: {message}\nAgent: {reply}\nRate the agent's reply briefly.")


def answer(message: str) -> str:
    candidates = order_by_regex(message), order_by_model(message)
    number = candidates[0] or candidates[1]
    day = delivery_day(search_blog(message) + look_up_order(number))
    reply = f"{greeting(message)} Order {number} arrives on {day}."
    critic(message, reply)
    return reply


_MESSAGES = (
    "When will order {} arrive?",
    "Where is my order {}? I have waited two weeks!",
    "Hello, could you check on order {} for me?",
    "Order {} is late again and I am furious.",
    "I love your shop. When is order {} due?",
    "Still no sign of order {}. This is not acceptable.",
    "Quick question: which day does order {} come?",
)
MESSAGES = [_MESSAGES[i % len(_MESSAGES)].format(10_000 + i * 1_279 % 90_000) for i in range(70)]
