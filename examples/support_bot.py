"""A support bot that answers in free text, at temperature 0.7. It needs only the openai package."""

import os

from openai import OpenAI

from tracemask import component

client = OpenAI()

POLICIES = {
    "return": "Returns are accepted for 30 days.",
    "deliver": "Delivery takes 4 days.",
    "warranty": "The warranty lasts 2 years.",
    "wrap": "Gift wrapping costs 3 euros.",
}


def ask(prompt: str, max_tokens: int) -> str:
    reply = client.chat.completions.create(
        model=os.environ.get("MODEL", "gpt-4o-mini"),
        messages=[{"role": "user", "content": prompt}],
        temperature=0.7,
        max_tokens=max_tokens,
    )
    return reply.choices[0].message.content.strip()


@component(kind="retriever")
def search_policies(question: str) -> list[str]:
    return [policy for word, policy in POLICIES.items() if word in question]


@component
def pick_tone(question: str) -> dict[str, str]:
    return {"tone": ask(f"{question}\nWhich tone suits the reply? Answer with one adjective.", 3)}


@component
def tag_topic(question: str) -> str:
    return ask(f"{question}\nName the topic in one word.", 3)


@component
def reply(question: str, policies: list[str], style: dict[str, str]) -> str:
    tone = f"Tone: {style['tone']}\n" if style else ""
    return ask(f"{tone}Policy: {' '.join(policies)}\n{question} Answer from the policy.", 24)


def answer(question: str) -> str:
    tag_topic(question)
    return reply(question, search_policies(question), pick_tone(question))
