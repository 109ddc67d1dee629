"""A support bot that has grown stages over the years. It knows nothing of tracemask."""

import os
import re
from typing import TypedDict

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph

llm = ChatOpenAI(model=os.environ.get("MODEL", "gpt-4o-mini"), temperature=0, max_tokens=32)

PRODUCTS = [
    "kettle",
    "toaster",
    "blender",
    "fan",
    "lamp",
    "heater",
    "radio",
    "iron",
    "mixer",
    "grill",
]
POLICIES = {
    "warranty": "The {} warranty lasts {} months.",
    "return": "You can return the {} within {} days.",
    "delivery": "Delivery of the {} takes {} days.",
    "repair": "A {} repair costs {} euros.",
    "cable": "The {} cable is {} inches long.",
    "deposit": "The {} rental deposit is {} euros.",
    "discount": "The student discount on the {} is {} percent.",
}
NEWS = ["Our team ran the city marathon.", "We have moved to a new office by the river."]
CONTACT = "Still stuck? Write to help@example.com."


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


class HelpCentre(BaseRetriever):
    """Finds the articles whose product and topic the query names."""

    def _get_relevant_documents(self, query: str, **_: object) -> list[Document]:
        return [
            Document(text.format(product, 10 + 3 * row + column), metadata={"topic": topic})
            for row, product in enumerate(PRODUCTS)
            for column, (topic, text) in enumerate(POLICIES.items())
            if {product, topic} <= words(query)
        ]


class CompanyBlog(BaseRetriever):
    """Was to be a second source of answers, but the blog is all company news."""

    def _get_relevant_documents(self, query: str, **_: object) -> list[Document]:
        return [Document(max(NEWS, key=lambda post: len(words(post) & words(query))))]


help_centre = HelpCentre(name="help_centre")
blog = CompanyBlog(name="blog")


class State(TypedDict, total=False):
    question: str
    query: str
    documents: list[Document]
    grade: str
    draft: str
    footer: str
    signature: str
    answer: str


def rewriter(state: State) -> State:
    # The search is by keyword, and the customer's own words already hold the keywords.
    return {"query": llm.invoke(f"Rewrite as a search query: {state['question']}").text}


def search(state: State) -> State:
    return {"documents": help_centre.invoke(state["query"]) + blog.invoke(state["query"])}


def context(state: State) -> str:
    return "\n".join(document.page_content for document in state["documents"])


def grader(state: State) -> State:
    # A bad grade once led to a second search. That edge is gone.
    prompt = (
        f"Do these notes answer the question? Yes or no.\n{context(state)}\n{state['question']}"
    )
    return {"grade": llm.invoke(prompt).text}


def writer(state: State) -> State:
    prompt = f"Quote the note that answers the question.\n{context(state)}\n{state['question']}"
    return {"draft": llm.invoke(prompt).text}


def footer(state: State) -> State:
    return {"footer": CONTACT}


def signature(state: State) -> State:
    # Another team added the same line.
    return {"signature": CONTACT}


def send(state: State) -> State:
    closing = state.get("footer") or state.get("signature", "")
    return {"answer": f"{state['draft']}\n{closing}"}


builder = StateGraph(State)
builder.add_sequence([rewriter, search, grader, writer, footer, signature, send])
graph = builder.add_edge(START, "rewriter").compile()


def answer(question: str) -> str:
    return graph.invoke({"question": question})["answer"]
