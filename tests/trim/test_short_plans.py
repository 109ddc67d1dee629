"""What a plan leaves out, and what it offers apart."""

import pytest
from trim_kit import PADDING, QUESTIONS, RULE, fact, made, order_in, trimmed

from tracemask import component


def contract(question):
    order = order_in(question)
    return "\n\n".join(f"Clause {order + n} of order {order}. {PADDING}" for n in range(5))


@pytest.mark.parametrize("is_split", [False, True])
def test_the_text_that_the_user_sent_is_never_cut(model, chat, is_split):
    model.script = lambda request: f"Filed {order_in(request.text)}"
    split = component("split")(lambda text: text.split("\n\n"))

    def app(text):
        clauses = "\n\n".join(split(text)) if is_split else text
        return chat(f"Check this.\n<contract>\n{clauses}\n</contract>")

    plan = trimmed(app, list(map(contract, QUESTIONS)))
    assert "items" not in {cut.kind for cut in (*plan.cuts, *plan.unconfirmed, *plan.failed)}


def test_two_chapters_are_not_two_rounds(model, chat):
    model.script = lambda request: f"Text {len(request.text)} on order {order_in(request.text)}"
    write = component("write")(lambda prompt: chat(prompt))

    def app(question):
        text = ""
        for title in ("causes and origins", "remedies at law"):
            text = write(f"Write the next chapter, on {title}, for {question} So far: {text}")
        return text

    plan = trimmed(app)
    assert "rounds" not in {cut.kind for cut in (*plan.cuts, *plan.unconfirmed, *plan.failed)}


def test_a_loops_last_call_that_nothing_reads_is_left_out(model, chat):
    def script(request):
        order, level = order_in(request.text), request.text.count("better")
        if request.text.startswith("Review"):
            return f"Make order {order} {'much ' * level}better"
        return f"Draft for order {order}: {'better ' * min(request.text.count('much') + level, 9)}"

    model.script = script
    write = component("write")(lambda prompt: chat(prompt))
    review = component("review")(lambda draft: chat(f"Review this: {draft}"))

    def app(question):
        draft = note = ""
        for _ in range(3):
            draft = write(f"Write on {question} {draft} {note}")
            note = review(draft)
        return draft

    [cut] = trimmed(app).cuts
    assert (cut.kind, cut.edit) == ("rounds", "Do not call review in the last round")


def test_the_headline_holds_only_what_needs_no_reading_and_few_passages_are_offered(model, chat):
    model.script = lambda request: fact(order_in(request.text)) if RULE in request.text else "No"
    passages = [f"Note {letter}. {PADDING}" for letter in "abcdefghijkl"]
    system = "\n\n".join([RULE, *passages, "Be kind."])
    plan = trimmed(
        lambda question: chat(system, question),
        models="small",
        prices={"large": (10, 40), "small": (5, 20)},
    )
    plain = [cut for cut in plan.cuts if not cut.read_first]
    assert made(plain) == {("model", "small")} and len(plan.cuts) == 6
    assert plan.saving_without_read_first == pytest.approx(0.5) and plan.saving > 0.6
    assert "1 cut saves 50% of the bill" in plan.to_markdown()


def test_a_tool_that_the_instructions_count_on_stays(model, chat):
    model.script = lambda request: fact(order_in(request.text))
    tools = [
        {"type": "function", "function": {"name": name, "description": PADDING}}
        for name in ("exchange_items", "get_weather")
    ]
    system = "Help with parcels.\nAn item can be exchanged once."
    plan = trimmed(lambda question: chat(system, question, tools=tools), keep="section")
    assert made(plan.cuts) == {("tool", "get_weather")}
    [held] = plan.failed
    assert held.tool == "exchange_items" and "can be exchanged once" in held.why
