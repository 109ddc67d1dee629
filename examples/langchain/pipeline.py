"""A question-answering graph whose critic nobody reads. It knows nothing of tracemask."""

import os
from typing import TypedDict

from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph

llm = ChatOpenAI(
    model=os.environ.get("MODEL", "gpt-4o-mini"),
    temperature=float(os.environ.get("TEMPERATURE", "0")),
    max_tokens=24,
)


class State(TypedDict, total=False):
    question: str
    draft: str
    critique: str
    answer: str


def writer(state: State) -> State:
    return {"draft": llm.invoke(f"Answer in one short sentence: {state['question']}").text}


def critic(state: State) -> State:
    return {"critique": llm.invoke(f"Name one flaw, in five words: {state['draft']}").text}


def editor(state: State) -> State:
    # The critique was meant to go into this prompt, and never did.
    return {"answer": llm.invoke(f"Say this in fewer words: {state['draft']}").text}


builder = StateGraph(State).add_sequence([writer, critic, editor])
graph = builder.add_edge(START, "writer").compile()


def answer(question: str) -> str:
    return graph.invoke({"question": question})["answer"]
