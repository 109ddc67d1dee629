"""What a witness adds to a replay: its CPU, the supervisor's included, beside that with none.

    python benchmarks/boundary.py

TRACEMASK_CONFINE=0 measures the observer. The model is scripted, and every call is served.
"""

import os
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import TypedDict

import httpx
import openai
import psutil
from langchain_openai import ChatOpenAI
from langgraph.graph import StateGraph

import tracemask
from tracemask._apps.calling import App
from tracemask._interventions.edits import DROP
from tracemask._interventions.outputs import Outputs
from tracemask._replay.cache.recordings import load_recordings
from tracemask._replay.conditions import Condition
from tracemask._replay.replayer import Replayer
from tracemask._replay.settings import ReplaySettings
from tracemask._tracing import oversight
from tracemask_bite_proofs import ScriptedModel
from tracemask_collector.store import Store

PASSES, REPLAYS = 3, 100

llm = tracemask.component("llm", kind="model")(lambda prompt: f"reply to {prompt}")
unread = tracemask.component("unread")(lambda question: llm(f"Check {question}"))


def apps(url):
    steps = [
        tracemask.component(f"step{n}")(lambda text, n=n: llm(f"{n} {text}")) for n in range(40)
    ]
    http, sdk = httpx.Client(base_url=url), openai.AsyncOpenAI(base_url=url, api_key="none")
    chat = ChatOpenAI(model="m", base_url=url, api_key="none")

    def request(question):
        return {"model": "m", "messages": [{"role": "user", "content": question}]}

    def over_http(question):
        return unread(question) and None, http.post(
            "/chat/completions", json=request(question)
        ).text

    async def awaiting(question):
        unread(question)
        return (await sdk.chat.completions.create(**request(question))).choices[0].message.content

    class State(TypedDict):
        text: str

    def draft(state):
        unread(state["text"])
        return {"text": chat.invoke(state["text"]).content}

    graph = StateGraph(State).add_node(draft).set_entry_point("draft").compile()
    return {
        "3 steps": lambda question: [unread(question), *(s(question) for s in steps[:2])][1:],
        "41 steps": lambda question: [unread(question), *(s(question) for s in steps)][1:],
        "httpx": over_http,
        "OpenAI SDK, async": awaiting,
        "LangGraph": lambda question: graph.invoke({"text": question}),
    }


def cpu_seconds():
    children = (Path(f"/proc/{each.pid}/schedstat") for each in psutil.Process().children())
    return time.process_time() + sum(int(file.read_text().split()[0]) for file in children) / 1e9


def measure(name, app):
    store, settings = Store(name), ReplaySettings()
    traces = tracemask.record(app, ["Why?"], store=name)
    recordings = list(load_recordings(store, traces, settings).values())
    replayer = Replayer(App(app), store, settings, Outputs(store, traces), audit_id="0")
    replayer.calibrate(recordings)
    condition = Condition.of({"unread": DROP})

    def cost(*, is_overseen):
        with oversight.paused(unless=is_overseen):
            time.sleep(0 if is_overseen else 1.2)  # until the supervisor has let go
            started = cpu_seconds()
            for _ in range(REPLAYS):
                assert replayer.trial(recordings, condition).status == "ok"
            return (cpu_seconds() - started) / REPLAYS

    pairs = [(cost(is_overseen=False), cost(is_overseen=True)) for _ in range(PASSES)]
    bare, ratio = median(bare for bare, _ in pairs), median(full / bare for bare, full in pairs)
    print(f"{name:18} {bare * 1000:5.2f} ms with no witness, and {ratio:.2f} times that with one")


with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
    os.chdir(folder)
    for name, app in apps(model.url).items():
        measure(name, app)
