"""The apps that speed.py times. The environment gives their size, and the model's address."""

import os

import httpx

from tracemask import component

SIZE = int(os.environ["SIZE"])
http = httpx.Client(base_url=os.environ["MODEL_URL"])
LOOK_UP = {
    "type": "function",
    "function": {
        "name": "look_up",
        "description": "Read one page of the case file.",
        "parameters": {"type": "object", "properties": {"page": {"type": "integer"}}},
    },
}


def ask(messages, **settings):
    body = {"model": "gpt-4o", "messages": messages, **settings}
    return http.post("/chat/completions", json=body).json()["choices"][0]["message"]


def step(number):
    rules = " ".join(f"Rule {number}.{n} is to keep each figure as it is." for n in range(8))
    task = "Calculate." if number % 2 else "Copy."

    def work(text):
        system = {"role": "system", "content": f"{task} {rules}"}
        return ask([system, {"role": "user", "content": text}])["content"]

    return component(f"step{number}")(work)


steps = [step(number) for number in range(SIZE)]


def pipeline(question):
    """Every fourth step is unread, and a cheaper model can do every second."""
    text = question
    for number, each in enumerate(steps):
        if number % 4 == 3:
            each(text)
        else:
            text = each(text)
    return text


@component
def reply(code):
    system = {"role": "system", "content": "Tell the customer their code."}
    return ask([system, {"role": "user", "content": code}])["content"]


def desk(question):
    """Its answer is worded anew each time, and so needs a judge."""
    return reply(pipeline(question))


@component(kind="tool", side_effects=False)
def look_up(question, page):
    return " ".join(f"Page {page}, line {line}, of {question}." for line in range(15))


def agent(question):
    """It reads a page in each turn, and sends its whole history again."""
    messages = [
        {"role": "system", "content": f"Read {SIZE} pages of the case file, then answer."},
        {"role": "user", "content": question},
    ]
    while (said := ask(messages, tools=[LOOK_UP])).get("tool_calls"):
        found = look_up(question, len(messages) // 2)
        result = {"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": found}
        messages += [said, result]
    return said["content"]
