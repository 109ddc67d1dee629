"""A shop's help desk, which calls an OpenAI-compatible API. story.py takes it to production."""

import os

import httpx

import tracemask

tracemask.instrument(version="1.0")

http = httpx.Client(base_url=os.environ["OPENAI_BASE_URL"])


def ask(instruction: str, text: str) -> str:
    messages = [{"role": "system", "content": instruction}, {"role": "user", "content": text}]
    reply = http.post("/chat/completions", json={"model": "gpt-4o", "messages": messages})
    return reply.raise_for_status().json()["choices"][0]["message"]["content"]


@tracemask.component
def route(question: str) -> str:
    return ask("Name the desk for this question.", question)


@tracemask.component
def write(desk: str) -> str:
    return ask("State this desk's policy.", desk)


@tracemask.component
def answer(question: str) -> str:
    return write(route(question))
