"""An agent is compared by what it did and said. A wrong guess at its answer stops the search."""

import json

import httpx
import pytest
from trim_kit import PRICES, QUESTIONS, WIDE, made, order_in, trimmed

import tracemask
from tracemask import component
from tracemask_bite_proofs import ScriptedModel, ToolCall


def verified(app, **options):
    return tracemask.verify(app, prices=PRICES, **WIDE, **options)


@pytest.fixture
def agent(model):
    """An agent that looks an order up, cancels it and says so. Each small model has one fault."""

    def script(request):
        order, name = order_in(request.text), request.body["model"]
        calls = [ToolCall("look_up", {"order": order}), ToolCall("cancel", {"order": order})]
        calls = {
            "idle": calls[:1],
            "hasty": calls[1:],
            "twice": [*calls, calls[1]],
            "careless": [calls[0], ToolCall("cancel", {"order": order + 1})],
        }.get(name, calls)
        if (done := len(request.tool_results)) < len(calls):
            return calls[done]
        return f"Cancelled {order + (name == 'small')}."

    model.script = script
    with httpx.Client(base_url=model.url) as client:

        def build(name, tools=None, ending=()):
            def run(question):
                messages = [{"role": "user", "content": question}]
                while not messages[-1].get("content") or messages[-1]["role"] != "assistant":
                    body = {"model": name, "messages": messages}
                    said = client.post("/chat/completions", json=body).json()["choices"][0][
                        "message"
                    ]
                    messages.append(said)
                    for call in said.get("tool_calls", ()):
                        tool = (tools or {}).get(call["function"]["name"], str)
                        result = tool(json.loads(call["function"]["arguments"])["order"])
                        messages.append(
                            {"role": "tool", "tool_call_id": call["id"], "content": result}
                        )
                return {"messages": [*messages, *ending]}

            return run

        yield build


HANGS_UP = [{"role": "user", "content": "###STOP###"}]
SAYS_GOODBYE = [{"role": "user", "content": "Thanks."}, {"role": "assistant", "content": "Bye."}]


@pytest.mark.parametrize("are_components", [False, True])
def test_a_tool_that_may_act_is_part_of_the_answer_and_one_that_reads_is_not(agent, are_components):
    names = ("look_up", "cancel") * are_components
    called = []
    tools = {n: component(n, kind="tool")(lambda o: called.append(o) or str(o)) for n in names}
    tracemask.record(agent("large", tools), QUESTIONS, repeat=2)

    def verdict(name, **options):
        return verified(agent(name, tools), **options).verdict

    assert [verdict("good"), verdict("hasty")] == ["same", "different"]
    verdicts = [verdict(name, allow_tools="look_up") for name in ("hasty", "idle", "careless")]
    assert verdicts == ["same", "different", "different"]


def test_a_request_that_an_agent_no_longer_sends_is_a_harm(agent, model):
    with ScriptedModel() as service:
        tools = {
            "cancel": lambda order: httpx.post(f"{service.address}/cancel", json={"id": order}).text
        }

        def build(name):
            return lambda question: agent(name, tools)(question)["messages"][-1]["content"]

        tracemask.record(build("large"), QUESTIONS[:8], repeat=2)
        assert verified(build("hasty")).verdict == "same"
        assert "POST 127.0.0.1" in verified(build("idle")).differences[0].difference
        assert len(service.requests) == 8


def test_a_last_word_that_is_the_users_stops_everything_before_it_is_paid_for(agent, model):
    plan = trimmed(agent("large", ending=HANGS_UP), models="small")
    assert (plan.cuts, plan.confirmed, plan.warnings) == ([], False, [plan.stopped])
    assert "--answer" in plan.stopped
    result = verified(agent("small", ending=HANGS_UP))
    assert (result.verdict, result.reason) == ("unclear", plan.stopped)
    assert len(model.requests) == 3 * len(QUESTIONS)


def test_so_does_one_that_is_mostly_the_same_and_a_result_that_never_changes(agent, model, chat):
    assert "'Bye.' on 24 of 24" in trimmed(agent("large", ending=SAYS_GOODBYE)).stopped
    assert (
        "returns 'null' on every input" in trimmed(lambda q: print(chat(q)), store="other").stopped
    )


@pytest.mark.parametrize("ending", [HANGS_UP, SAYS_GOODBYE])
def test_the_key_of_the_messages_compares_every_reply(agent, ending):
    prices = PRICES | {"good": (2, 8), "idle": (0.1, 0.1)}
    plan = trimmed(
        agent("large", ending=ending),
        models=["idle", "small", "good"],
        answer="messages",
        prices=prices,
    )
    assert (plan.confirmed, made(plan.cuts)) == (True, {("model", "good")})
    assert made(plan.failed) >= {("model", "idle"), ("model", "small")}
    assert "--allow-tools 'cancel,look_up'" in plan.warnings[0]


def test_its_calls_count_whatever_is_picked_and_as_often_as_it_makes_them(agent):
    def build(name):
        def run(question):
            result = agent(name)(question)
            return result | {"reply": result["messages"][-1]["content"]}

        return run

    tracemask.record(build("large"), QUESTIONS, repeat=2)
    verdicts = [verified(build(name), answer="reply").verdict for name in ("good", "idle", "twice")]
    assert verdicts == ["same", "different", "different"]


def test_examples_before_the_question_are_no_part_of_what_it_said(agent):
    example = agent("large")("How long for order 7?")["messages"]

    def build(*examples):
        return lambda question: [*examples, *agent("large")(question)["messages"]]

    tracemask.record(build(*example), QUESTIONS, repeat=2)
    assert verified(build()).verdict == "same"
