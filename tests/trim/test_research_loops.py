"""Apps that search the web with a model's words, read the pages, and keep a running summary."""

import re

import httpx
import pytest
from trim_kit import PADDING, QUESTIONS, fact, made, of_the_app, order_in, trimmed

from tracemask import component


@pytest.mark.parametrize(("query", "stops"), [("delays of", True), ("", False)])
def test_trim_stops_before_it_spends_if_a_service_is_sent_a_models_words(model, chat, query, stops):
    def script(request):
        return f"{query} {order_in(request.text)}" if "order" in request.text else "Soon"

    model.script = script
    with httpx.Client() as web:

        def app(question):
            found = web.post(f"{model.address}/find", data={"q": chat(question)})
            return chat(found.text)

        plan = trimmed(app, QUESTIONS[:6])
    assert ("--allow-tools 'POST 127.0.0.1'" in (plan.stopped or "")) == stops
    assert not stops or len(of_the_app(model.requests)) == 3 * 6


def test_a_result_is_priced_with_the_page_that_it_leads_to(model, chat):
    model.script = lambda request: "".join(re.findall(r"Parcel \d+ takes \d+ days.", request.text))

    @component(kind="retriever")
    def get(path):
        if path.startswith("order"):
            return [f"pages/{order_in(path)}/{rank}/index" for rank in range(4)]
        _, order, rank, _ = path.split("/")
        return f"{PADDING * 12}\n\n{fact(int(order)) if rank == '1' else 'Nothing.'}"

    def app(question):
        return chat(
            "\n".join(f"{link}: {get(link)}" for link in get(f"order {order_in(question)}"))
        )

    plan = trimmed(app, keep="section")
    assert made(plan.cuts) == {("items", 2)} and plan.saving > 0.4


def test_a_summary_that_repeats_its_earlier_versions_still_replaces_them(model, chat):
    def script(request):
        order = order_in(request.text)
        said = [
            f"On order {order} the {n} source adds nothing that is worth a reader's time."
            for n in ("first", "second", "third")
        ]
        so_far = sum(each in request.text for each in said)
        return " ".join([*said[so_far::-1], fact(order)])

    model.script = script
    summarise = component("summarise")(lambda text: chat(f"Extend this: {text}"))
    conclude = component("conclude")(lambda text: chat(f"Conclude order 1 from: {text}"))

    def app(question):
        summary = question
        for _ in range(3):
            summary = summarise(summary)
        conclude(summary)
        return summary.split(". ")[-1]

    assert ("rounds", 1) in made(trimmed(app, keep=["conclude", "skip", "remove"]).cuts)
