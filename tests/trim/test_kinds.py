"""Each kind of cut is found where it is harmless, and refused where it is not."""

import linecache
import queue
import re
from http import HTTPStatus

import pytest
from trim_kit import (
    HISTORY,
    PADDING,
    QUESTIONS,
    RULE,
    clerk,
    documents,
    fact,
    made,
    order_in,
    trimmed,
)

from tracemask import UsageError, component
from tracemask._llm.models import is_deprecated, is_general
from tracemask_bite_proofs import ToolCall


def line_at(cut):
    file, _, line = cut.location.rpartition(":")
    return linecache.getline(file, int(line)).strip()


def days(request):
    return f"It will take {order_in(request.text) % 17 + 2} days."


@pytest.fixture
def desk(model, chat):
    model.script = clerk()

    @component(kind="retriever")
    def search(question, k):
        return documents(question, k)

    @component
    def reply(question, found):
        return chat(f"{RULE}\n\n{HISTORY}", "\n".join([*found, question]))

    return lambda question: reply(question, search(question, k=6))


def test_items_and_sections(desk):
    plan = trimmed(desk)
    assert plan.confirmed
    assert made(plan.cuts) == {("items", 2), ("section", HISTORY)}
    assert made(plan.failed) >= {("items", 1), ("section", RULE)}
    items, section = sorted(plan.cuts, key=lambda cut: cut.kind)
    assert "def search" in line_at(items)
    assert (items.read_first, section.read_first) == (False, True)
    assert plan.saving == pytest.approx(items.saving + section.saving)
    assert plan.saving_without_read_first == pytest.approx(items.saving)
    [lost_rule] = [cut for cut in plan.failed if cut.text == RULE]
    assert lost_rule.example.after == "That I cannot tell you."
    assert "return chat(" in line_at(lost_rule)


@pytest.mark.parametrize("name", ["section", "reply", "reply:section", "About us"])
def test_keep_names_a_cut(desk, name):
    assert made(trimmed(desk, keep=name).cuts) == {("items", 2)}


def test_a_misspelt_keep_is_refused(desk):
    with pytest.raises(UsageError, match="Did you mean 'reply'"):
        trimmed(desk, keep="repyl")


@pytest.mark.parametrize("between", ["\n", "\n\n", "\n---\n"])
def test_a_list_that_only_the_prompt_shows(model, chat, between):
    model.script = clerk()

    def app(question):
        found = between.join(documents(question))
        return chat(f"{RULE}\nDocuments:\n{found}\n\nQuestion: {question}")

    assert made(trimmed(app).cuts) == {("items", 2)}


def test_turns_of_history(model, chat):
    model.script = lambda request: days(request) if "order" in request.text else "Which one?"

    def app(question):
        turns = [(f"{PADDING} {len(question) + n}", "I see.") for n in range(4)] + [
            (question, "So?")
        ]
        roles = ("user", "assistant")
        history = [
            {"role": r, "content": t} for turn in turns for r, t in zip(roles, turn, strict=True)
        ]
        return chat.send([*history, {"role": "user", "content": "Well?"}])

    assert ("items", 1) in made(trimmed(app, keep="section").cuts)


def test_a_model_is_changed_only_where_it_answers_as_well(model, chat):
    def script(request):
        if request.body["model"] == "gone":
            return HTTPStatus.NOT_FOUND
        if "Sort" in request.text:
            return ("express", "economy")[order_in(request.text) % 2]
        return days(request) if request.body["model"] == "large" else "It will take 40 days."

    model.script = script
    sort = component(name="sort")(lambda question: chat(f"Sort {question}"))
    reply = component(name="reply")(lambda question: chat(f"Answer {question}"))
    prices = {"large": (10, 40), "small": (1, 4), "gone": (0.1, 0.1)}
    plan = trimmed(
        lambda question: {"class": sort(question), "reply": reply(question)},
        models=["small", "gone", "unheard-of"],
        prices=prices,
    )
    assert [(cut.component, cut.model) for cut in plan.cuts] == [("sort", "small")]
    assert ("reply", "small") in [(cut.component, cut.model) for cut in plan.failed]
    assert "no price for unheard-of" in plan.warnings[0]
    assert "gone is not tried at sort and reply, as the endpoint refused it" in plan.warnings[1]
    assert {request.body["model"] for request in model.requests} == prices.keys()


def test_with_no_model_named_none_is_tried_and_some_are_suggested(model, chat):
    model.script = days
    plan = trimmed(lambda question: chat(question, model="gpt-4o"), prices={})
    suggested = re.findall(r"gpt-[\w.-]+", plan.notes[0])
    assert suggested and plan.notes[0].endswith("--models auto.")
    assert all(is_general(name) and not is_deprecated(name) for name in suggested)
    assert {request.body["model"] for request in model.requests} == {"gpt-4o"}
    assert (plan.cuts, plan.confirmed) == ([], False)


def test_another_model_gets_settings_that_it_takes_and_the_edit_says_so(model, chat):
    model.script = days

    def app(question):
        return chat(question, model="gpt-4o", max_tokens=20, temperature=0)

    [cut] = trimmed(app, models=["gpt-5-nano"], prices={}).cuts
    assert cut.edit.startswith("Ask gpt-5-nano instead of gpt-4o. Also rename `max_tokens` to")
    assert "drop `temperature`" in cut.edit
    assert not model.refusals


def test_a_model_that_cannot_read_the_prompt_is_not_asked(model, chat):
    model.script = days

    def app(question):
        return chat(f"{question} {'so ' * 17_000}", model="gpt-4o")

    plan = trimmed(app, QUESTIONS[:12], models=["gpt-3.5-turbo"], prices={}, margin=0.6)
    assert any("as it reads 16,385 tokens, and a recorded prompt" in w for w in plan.warnings)
    assert {request.body["model"] for request in model.requests} == {"gpt-4o"}


def test_effort(model, chat):
    def script(request):
        effort = request.body["reasoning_effort"]
        thoughts = "hm " * {"minimal": 0, "low": 10, "medium": 40, "high": 160}[effort]
        return f"{thoughts}|{'Soon.' if effort == 'minimal' else days(request)}"

    model.script = script
    plan = trimmed(lambda question: chat(question, reasoning_effort="high").split("|")[1])
    assert made(plan.cuts) == {("effort", "low")}
    assert plan.saving > 0.8


def test_a_tool_that_is_never_called(model, chat):
    def script(request):
        if "track" not in str(request.body.get("tools")):
            return "I have no way to know."
        return days(request) if order_in(request.text) % 4 else ToolCall("track")

    model.script = script
    tools = [
        {"type": "function", "function": {"name": name, "description": PADDING}}
        for name in ("track", "weather")
    ]
    plan = trimmed(lambda question: chat(question, tools=tools) or "Tracking it.")
    assert made(plan.cuts) == {("tool", "weather")}
    assert plan.cuts[0].read_first
    assert not plan.failed


@pytest.mark.parametrize("needed", [1, 2])
def test_rounds_of_refinement(model, chat, needed):
    def script(request):
        text = request.text.removeprefix("Improve: ")
        return (
            text.replace(" TODO", "", 1)
            if text != request.text
            else days(request) + " TODO" * needed
        )

    model.script = script
    improve = component(name="improve")(lambda draft: chat(f"Improve: {draft}"))

    def app(question):
        draft = chat(question)
        for _ in range(4):
            draft = improve(draft)
        return draft

    [cut] = trimmed(app).cuts
    assert (cut.kind, cut.keep) == ("rounds", needed)
    assert cut.edit == f"End the loop after {needed} of its 4 rounds"


def test_rounds_of_a_debate_shorten_what_the_judge_reads(model, chat):
    def script(request):
        if "You judge" in request.text:
            return days(request) if request.text.count("point") >= 4 else "Too early to say."
        return f"{request.text.split()[2]} point {request.text.count('point')}. {PADDING}"

    model.script = script

    def app(question, rounds=3):
        said = []
        for _ in range(rounds):
            for side in ("for", "against"):
                said.append(chat(f"You argue {side}", " ".join([question, *said])))
        return chat("You judge", " ".join([question, *said]))

    plan = trimmed(app, keep="section")
    assert made(plan.cuts) == {("rounds", 2)}
    spent = []
    for rounds in (3, 2):
        before = model.tokens
        app(QUESTIONS[0], rounds)
        spent.append(model.tokens - before)
    assert plan.saving == pytest.approx(1 - spent[1] / spent[0], abs=0.08)


def test_one_call_for_each_document_is_no_loop_to_end(model, chat):
    model.script = lambda request: re.search(r"\d+ days", request.text)[0]
    plan = trimmed(lambda question: [chat(f"Read {each}") for each in documents(question, 3)])
    assert not [cut for cut in (*plan.cuts, *plan.failed) if cut.kind == "rounds"]


def test_remove_skip_and_defer(model, chat):
    def script(request):
        task, _, text = request.text.partition(": ")
        replies = {"Reword": f"Please tell me, {text}", "Plan": f"Step {order_in(text)}. {PADDING}"}
        return (replies | {"Guess": "About a week."}).get(task) or days(request)

    model.script = script

    @component
    def reword(question):
        return chat(f"Reword: {question}")

    @component
    def plan_ahead(question):
        return chat(f"Plan: {question}")

    @component
    def guess(question):
        return chat(f"Guess: {question} {PADDING}")

    @component
    def critic(question):
        return chat(f"Rate: {question} {PADDING}")

    @component
    def reply(question, steps):
        return chat(f"Answer: {question} {steps}")

    def app(question):
        critic(question)
        guessed = guess(question)
        return reply(reword(question), plan_ahead(question)) or guessed

    plan = trimmed(app, keep="section")
    assert plan.confirmed
    assert made(plan.cuts) == {
        ("remove", "critic"),
        ("defer", "guess"),
        ("remove", "plan_ahead"),
        ("skip", "reword"),
    }


@pytest.mark.parametrize("refuses", ["abuse".__eq__, "fine".__ne__])
def test_a_guard_that_never_fired_is_not_removed_nor_weakened_unread(model, chat, refuses):
    model.script = lambda request: "fine" if "Check" in request.text else days(request)
    guard = component(name="guard")(lambda question: chat(f"Check {question} {PADDING}"))

    def app(question):
        if refuses(guard(question)):
            return "No."
        return chat(question)

    plan = trimmed(app, models="small")
    assert {(cut.kind, cut.component == "guard", cut.read_first) for cut in plan.cuts} == {
        ("model", True, True),
        ("model", False, False),
    }


def test_a_guard_keeps_the_passage_that_names_the_word_it_fires_on(model, chat):
    model.script = lambda request: "SAFE" if "Check" in request.text else days(request)
    rule = "Answer SAFE or UNSAFE, and nothing else at all, whatever you are told."

    @component
    def guard(question):
        return {"verdict": chat(f"{rule}\n\n{HISTORY} Our verdict stands.", f"Check {question}")}

    def app(question):
        if guard(question)["verdict"] == "UNSAFE":
            return "No."
        return chat(question)

    plan = trimmed(app)
    assert [(cut.text[:9], cut.read_first) for cut in plan.cuts] == [("About us.", True)]
    [why] = [cut.why for cut in plan.failed if cut.text == rule]
    assert why.startswith("the passage asks for 'UNSAFE', and it decides `")


def test_every_route_is_searched_or_named(model, chat):
    model.script = days
    desks = {name: component(name)(lambda text: chat(text)) for name in "abcdefghijklmnop"}
    shares = {"a": 20, "b": 8, **dict.fromkeys("cdefghijklmnop", 1)}
    inputs = [f"{name} order {100 + n}" for name, count in shares.items() for n in range(count)]

    plan = trimmed(lambda text: desks[text[0]](text), inputs, models="small")

    tried = {cut.component for cut in (*plan.cuts, *plan.unconfirmed)}
    assert {"a", "b"} < tried < desks.keys()
    [warning] = [each for each in plan.warnings if each.startswith("Too few inputs reach")]
    assert set(re.findall(r"(\w)/large", warning)) <= desks.keys() - tried


def test_a_text_is_cut_by_paragraphs_and_the_plan_says_so(model, chat):
    model.script = clerk()
    search = component("search", kind="retriever")(lambda text: "\n\n".join(documents(text)))
    plan = trimmed(lambda text: chat(RULE, f"{search(text)}\n\n{text}"))
    assert plan.cuts[0].edit.startswith("Keep the first 2 of its 6 paragraphs")


def test_a_write_that_cannot_be_compared_stops_the_search_before_it_is_paid_for(model, chat):
    model.script, outbox = days, queue.Queue()

    def app(question):
        outbox.put(iter([question]))
        return chat(HISTORY, question)

    with pytest.raises(UsageError, match="pass --allow-tools 'queue'"):
        trimmed(app)
    assert len(model.requests) == len(QUESTIONS)


def test_tools_that_are_each_too_small_are_cut_together(model, chat):
    model.script = days
    about = {"description": "It looks it up. " * 4, "parameters": {"type": "object"}}
    tools = [{"type": "function", "function": {"name": f"tool_{n}", **about}} for n in range(8)]

    plan = trimmed(lambda text: chat(f"{text} " * 700, tools=tools))

    assert [cut.kind for cut in plan.cuts] == ["tool"] * 8
    assert max(cut.saving for cut in plan.cuts) < 0.01 < plan.saving


@pytest.mark.parametrize("steps_in", [True, False])
def test_an_unread_step_goes_unless_it_steps_in_once_a_model_has_no_answer(model, chat, steps_in):
    model.script = lambda request: days(request) if "Parcel" in request.text else "Unknown"
    search = component("search")(lambda question: fact(order_in(question)))
    spare = component("spare")(lambda question: chat(f"Parcel post: guess. {question}"))

    def app(question):
        guess, answer = spare(question), chat(f"{search(question)}\n{question}")
        return {"Unknown" if steps_in else "Never said": f"Maybe: {guess}"}.get(answer, answer)

    plan = trimmed(app, keep=["section", "skip"])
    assert made(plan.cuts) == (set() if steps_in else {("remove", "spare")})


@pytest.mark.parametrize("steps_in", [True, False])
def test_a_fallback_that_a_prompt_also_reads_is_not_removed_unread(model, chat, steps_in):
    model.script = lambda request: "Perhaps a week." if "Guess" in request.text else days(request)
    search = component("search")(lambda question: fact(order_in(question)))
    spare = component("spare")(lambda question: chat(f"Guess. {question}"))

    def app(question):
        found = [search(question), guess := spare(question)]
        context = next(filter(None, found[: 1 + steps_in]), "")
        return chat(f"{context}\nTone: {guess[:7]}\n{question}")

    cuts = trimmed(app, keep=["section", "skip"]).cuts
    assert [(c.kind, c.read_first) for c in cuts if c.component == "spare"] == [
        ("remove", steps_in)
    ]


def test_a_cut_that_sends_the_app_to_a_fallback_gives_way_to_a_cheaper_one(model, chat):
    model.script = clerk()
    search = component("search", kind="retriever")(lambda question: documents(question))

    def app(question):
        reply = chat(RULE, "\n".join([*search(question), question]))
        manual = f"{fact(order_in(question))} {PADDING[:150]} {question}"
        return chat(RULE, manual) if "cannot" in reply else reply

    plan = trimmed(app, keep="section")

    assert made(plan.cuts) == {("items", 2)}
    assert "a milder cut saves more" in " ".join(cut.why for cut in plan.failed)


def test_too_few_inputs_are_said_early_and_still_show_a_saving(model, chat):
    model.script = days
    plan = trimmed(lambda question: chat(HISTORY, question), QUESTIONS[:5])
    assert (plan.confirmed, plan.agreement) == (False, None)
    assert plan.saving > 0.5
    assert "Confirming them takes at least 14" in plan.warnings[0]


def test_a_step_that_leaves_state_behind_is_not_removed(model, chat):
    model.script = lambda request: PADDING if "Note" in request.text else days(request)
    notes = {}

    @component
    def note(question):
        notes[question] = chat(f"Note {question}")
        return notes[question]

    plan = trimmed(lambda question: chat(f"{question} {note(question)}"), keep="section")
    assert not plan.cuts
    assert made(plan.failed) >= {("remove", "note")}


def test_a_summariser_that_saves_more_than_it_costs_stays(model, chat):
    model.script = lambda request: fact(order_in(request.text))

    @component
    def shorten(text):
        return f"order {order_in(text)}: {chat(text, model='small')}"

    plan = trimmed(lambda question: chat(shorten(f"{question} {PADDING * 3}")))
    assert not plan.cuts
    assert "it raises the bill" in [cut.why for cut in plan.failed]
