"""The desk of `help_desk.py`, with the same waste, and a line of its own for each model call."""

from openai import OpenAI
from prompts import ROUTING, WRITING
from shop import leaflets

client = OpenAI()


def classify(question):
    reply = client.chat.completions.create(
        model="gpt-4o",
        messages=[{"role": "system", "content": ROUTING}, {"role": "user", "content": question}],
    )
    return reply.choices[0].message.content


def write(question):
    listed = "\n".join(leaflets(question)[:8])
    asked = f"Documents:\n{listed}\nQuestion: {question}"
    reply = client.chat.completions.create(
        model="gpt-4o",
        messages=[{"role": "system", "content": WRITING}, {"role": "user", "content": asked}],
    )
    return reply.choices[0].message.content


def polish(draft):
    reply = client.chat.completions.create(
        model="gpt-4o",
        messages=[{"role": "user", "content": f"Polish this reply: {draft}"}],
    )
    return reply.choices[0].message.content


def critic(draft):
    reply = client.chat.completions.create(
        model="gpt-4o",
        messages=[{"role": "user", "content": f"Rate this reply: {draft}"}],
    )
    return reply.choices[0].message.content


def answer(question):
    team = classify(question)
    draft = write(question)
    for _ in range(3):
        draft = polish(draft)
    critic(draft)
    return f"[{team}] {draft}"
