"""`trim --diff`: every patch is applied with git, and the patched app is then run for real."""

import subprocess
import sys
from pathlib import Path

import pytest
from providers_kit import CLAUDE as CLAUDE_ON_BEDROCK
from trim_kit import order_in

import tracemask
from tracemask._apps.loading import load
from tracemask._source.usercode import forget_modules
from tracemask._trim.patching.calls import removals
from tracemask._trim.patching.files import SourceFile, edited, unified
from tracemask._trim.patching.footprints import Footprints
from tracemask._trim.patching.project import Project

ORDERS = [f"order {number}" for number in range(100, 116)]
SHOP = '''import os

import httpx
import settings
import yaml

import tracemask

http = httpx.Client(base_url=os.environ["OPENAI_BASE_URL"])
CONFIG = yaml.safe_load(open("config.yaml"))


def ask(prompt):  # shared by every step
    said = [{"role": "user", "content": prompt}]
    reply = http.post("/chat/completions", json={"model": settings.MODEL, "messages": said})
    return reply.json()["choices"][0]["message"]["content"]


def find(order, limit, timeout):
    return [f"Page {n} of {order}. " + "Text. " * 40 for n in range(limit)]


@tracemask.component(kind="retriever")
def search(order):
    return find(order, timeout=5, limit=settings.TOP_K)


@tracemask.component(kind="retriever")
def reviews(order):
    return find(order + " reviews", CONFIG["reviews"], 4)


@tracemask.component
def mood(order):
    return ask(f"Guess the mood of {order}. " + "Look closely. " * 60)


@tracemask.component
def sort(order):
    return ask(f"Sort {order}. " + "Take care. " * 60)


@tracemask.component
def write(order, kind, pages):
    return ask(f"Write on {order}, a {kind}.\\n" + "\\n".join(pages))


def report():
    """No input reaches this."""
    return ask("Sum up the day")


def answer(order):
    felt = mood(order)  # for later
    kind = sort(order)
    return write(order, kind, search(order) + reviews(order))
'''


def shop(request):
    text, order = request.text, order_in(request.text)
    if not text.startswith("Write"):
        return f"kind{order}"
    needs = (f"Page 1 of order {order}.", f"Page 0 of order {order} reviews", f"kind{order}")
    is_right = request.body["model"] == "gpt-4o" and all(each in text for each in needs)
    return f"Sent {order}" if is_right else "No idea"


def patched(model, files, call="app.answer(order)", **options):
    """Trims app.py:answer and applies the patch. Returns the plan, and the invoice's fall."""
    for name, text in files.items():
        Path(name).write_bytes(text.encode())
    answers = f"[{call} for order in map('order {{}}'.format, range(900, 906))]"
    code = f"import app, asyncio\nasync def main(): print({answers})\nasyncio.run(main())"
    run = [sys.executable, "-c", code]

    def billed():
        model.invoice.clear()
        return subprocess.check_output(run), model.invoice.dollars

    plan = tracemask.trim(load("app.py:answer"), ORDERS, margin=0.36, diff="plan.patch", **options)
    assert {name: Path(name).read_bytes().decode() for name in files} == files
    answers, before = billed()
    subprocess.run(["git", "apply", "plan.patch"], check=True)
    new_answers, after = billed()
    assert new_answers == answers
    return plan, 1 - after / before


def test_a_patch_reaches_settings_and_one_use_of_a_shared_helper_and_keeps_the_rest(model):
    model.script = shop
    files = {
        "app.py": SHOP,
        "settings.py": 'MODEL = "gpt-4o"\r\nTOP_K = 5  # pages',
        "config.yaml": "retries: 4\nreviews: 4  # of customers\n",
    }
    plan, saved = patched(model, files, models="gpt-4o-mini", keep="section")

    assert Path("settings.py").read_bytes() == b'MODEL = "gpt-4o"\r\nTOP_K = 2  # pages'
    assert Path("config.yaml").read_text() == "retries: 4\nreviews: 1  # of customers\n"
    code = Path("app.py").read_text()
    assert "timeout=5" in code and "felt" not in code and "# shared by every step" in code
    assert code.count('model="gpt-4o-mini"') == 1 and 'ask("Sum up the day")' in code
    assert saved == pytest.approx(plan.saving, abs=0.02)
    places = {cut.component: cut.location for cut in plan.cuts}
    assert (places["search"], places["reviews"]) == ("settings.py:2", "config.yaml:2")
    assert "```diff\n--- a/settings.py" in plan.to_markdown()
    assert "<ins>+TOP_K = 2" in plan.to_html()


CLAUDE = """import anthropic

client = anthropic.Anthropic()
RULES = "Be exact. " * 800


def answer(order):
    said = [{"role": "user", "content": order}]
    for _ in range(3):
        reply = client.messages.create(
            model="claude-sonnet-4-6",
            max_tokens=500,
            system=RULES,
            messages=said,
        )
        said += [
            {"role": "assistant", "content": reply.content[0].text},
            {"role": "user", "content": f"More on {order}. " * 100},
        ]
    return [each["content"] for each in said[1::2]]
"""


def test_cache_marks_are_patched_in(model):
    model.script = lambda request: f"Part {len(request.messages)} of {order_in(request.text)}"
    plan, saved = patched(model, {"app.py": CLAUDE}, keep=["section", "items"])
    assert [cut.kind for cut in plan.cuts] == ["cache"] and saved > 0.6
    assert '"text": RULES, "cache_control"' in Path("app.py").read_text()
    assert '\n            cache_control={"type": "ephemeral"},\n' in Path("app.py").read_text()


@pytest.mark.parametrize("name", ["anthropic/claude-sonnet-4-6", f"bedrock/{CLAUDE_ON_BEDROCK}"])
@pytest.mark.slow
def test_cache_marks_are_patched_in_through_litellm(model, monkeypatch, name):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    model.script = lambda request: f"Part {len(request.messages)} of {order_in(request.text)}"
    app = (
        CLAUDE.replace("import anthropic\n\nclient = anthropic.Anthropic()", "import litellm\n")
        .replace("client.messages.create", "litellm.completion")
        .replace('"claude-sonnet-4-6"', f'"{name}", api_base="{model.address}"')
        .replace("system=RULES,\n            messages=said", "messages=[SYSTEM, *said]")
        .replace("reply.content[0].text", "reply.choices[0].message.content")
    ) + 'SYSTEM = {"role": "system", "content": RULES}\n'
    plan, saved = patched(model, {"app.py": app}, keep=["section", "items"])
    assert [cut.kind for cut in plan.cuts] == ["cache"] and saved > 0.6
    assert 'points=[{"location": "message", "index": 0}' in Path("app.py").read_text()


GRAPH = """from typing import TypedDict

from langchain_openai import ChatOpenAI
from langgraph.graph import StateGraph

llm = ChatOpenAI(model="gpt-4o")


class State(TypedDict, total=False):
    order: str
    mood: str
    kind: str
    text: str


def mood(state):
    return {"mood": llm.invoke(f"Guess {state['order']}").content}


def sort(state):
    return {"kind": llm.invoke(f"Sort {state['order']}").content}


def write(state):
    pages = f"Page 1 of {state['order']}. Page 0 of {state['order']} reviews"
    return {"text": llm.invoke(f"Write {pages} {state['kind']}").content}


graph = StateGraph(State).add_sequence([mood, sort, write]).set_entry_point("mood").compile()


def answer(order):
    return graph.invoke({"order": order})["text"]
"""


@pytest.mark.slow
def test_one_node_of_a_graph_gets_a_client_of_its_own(model):
    model.script = shop
    plan, saved = patched(model, {"app.py": GRAPH}, models="gpt-4o-mini")
    assert all(cut.hunk for cut in plan.cuts) and len(plan.cuts) == 2
    assert 'llm = ChatOpenAI(model="gpt-4o")\nllm_gpt_4o_mini = ' in Path("app.py").read_text()
    assert saved == pytest.approx(plan.saving, abs=0.02)


def test_without_a_proof_a_cut_is_at_its_own_step_and_not_at_the_wrapper(model, chat):
    model.script = lambda request: f"Code for order {order_in(request.text)}"

    def first(order):
        return chat(f"Find {order}", model="gpt-4o")

    def second(code):
        return chat(f"Restate {code}", model="gpt-4o")

    def run(order):
        return second(first(order))

    def wrapper(order):
        return run(order)

    plan = tracemask.trim(wrapper, ORDERS, margin=0.36, models="gpt-4o-mini", diff="plan.patch")
    lines = {int(cut.location.rpartition(":")[2]) for cut in plan.cuts}
    assert lines == {each.__code__.co_firstlineno for each in (first, second)}
    assert Path("plan.patch").read_text() == "" and "No patch was made" in " ".join(plan.notes)


def test_splices_keep_a_byte_order_mark_and_text_that_is_not_ascii():
    Path("my app.py").write_text("\ufeffé = f('ü', 5)\n", encoding="utf-8")
    file = SourceFile(Path("my app.py"), "my app.py")
    [five] = (node for node in file.nodes if vars(node).get("value") == 5)
    Path("edit.patch").write_bytes(unified([file.replacing(five, "2")]).encode())
    subprocess.run(["git", "apply", "edit.patch"], check=True)
    assert Path("my app.py").read_text(encoding="utf-8") == "\ufeffé = f('ü', 2)\n"


LOOP = """import os

import httpx

import tracemask

http = httpx.Client(base_url=os.environ["OPENAI_BASE_URL"])
REVISIONS = 3


def ask(prompt):
    said = [{"role": "user", "content": prompt}]
    reply = http.post("/chat/completions", json={"model": "gpt-4o", "messages": said})
    return reply.json()["choices"][0]["message"]["content"]


@tracemask.component(kind="retriever")
def search(order):
    return [f"Page {n} of {order}. " + "Text. " * 40 for n in range(9)]


@tracemask.component
def write(prompt):
    return ask(prompt)


@tracemask.component
def review(draft):
    return ask(f"Review this: {draft}")


def pages(order, limit):
    return " ".join(search(order)[:limit])


def answer(order):
    draft, note, found = "", "", pages(order, limit=4)
    for turn in range(REVISIONS + 1):
        draft = write(f"Write on {order}. {found} {draft} {note}")
        note = review(draft)
    return draft
"""


def reviser(request):
    text, order = request.text, order_in(request.text)
    if text.startswith("Review"):
        return f"Polish order {order}"
    quality = "good" if "Polish" in text else "rough"
    return f"A {quality} draft for order {order}" if "Page 1" in text else "No idea"


def test_a_file_with_tabs_and_windows_line_ends_keeps_them(model):
    model.script = reviser
    app = LOOP.replace("found = ", "found = 'é' * 0 or ").replace("limit=4", "limit=(4),")
    patched(
        model, {"app.py": app.replace("    ", "\t").replace("\n", "\r\n").strip()}, keep="section"
    )
    code = Path("app.py").read_bytes().decode()
    assert "REVISIONS = 1" in code and "limit=(2)," in code and "\r\n\t\t\tbreak\r\n" in code
    assert "\n" not in code.replace("\r\n", "") and code.endswith("return draft")


def test_a_loop_ends_sooner_without_its_last_call_by_patch_and_by_apply(model):
    model.script = reviser
    plan, saved = patched(model, {"app.py": LOOP}, plan="plan.json", keep="section")
    code = Path("app.py").read_text()
    assert "REVISIONS = 1" in code and "limit=2" in code and "break" in code
    assert saved == pytest.approx(plan.saving, abs=0.02)

    def billed():
        model.invoice.clear()
        assert answer("order 900") == "A good draft for order 900"
        return model.invoice.dollars

    answer = sys.modules["app"].answer  # as it was before the patch
    before = billed()
    tracemask.apply("plan.json")
    try:
        assert 1 - billed() / before == pytest.approx(plan.saving, abs=0.02)
        answer.__globals__["REVISIONS"] = 5
        billed()
        assert len(model.invoice.lines) == 3 + 4  # rounds beyond those tested are really made
    finally:
        tracemask.apply(None)


STEPS = (
    LOOP.partition("@tracemask")[0]
    + """from dataclasses import dataclass


@dataclass
class Query:
    text: str


@tracemask.component
def tidy(ticket):
    reply = ask(f"Tidy {ticket['order']}" + " well" * 50)
    return Query(reply)


def answer(order):
    return ask(f"Write on {tidy({'order': order}).text}")
"""
)


def test_a_skipped_step_that_builds_an_object_is_shipped_both_ways(model):
    def script(request):
        order = "".join(filter(str.isdecimal, request.text))
        return f"Sent order {order}" if request.text.startswith("Write") else f"my order {order}"

    model.script = script
    plan, saved = patched(model, {"app.py": STEPS}, plan="plan.json", keep="section")
    assert [cut.kind for cut in plan.cuts] == ["skip"]
    assert saved == pytest.approx(plan.saving, abs=0.02)
    assert "order 1" not in Path("plan.json").read_text()

    answer = sys.modules["app"].answer  # as it was before the patch
    tracemask.apply("plan.json")
    try:
        for order, calls in [("order 900", 2), ("order 901", 1)]:  # the first shows the class
            model.requests.clear()
            assert (answer(order), len(model.requests)) == (f"Sent {order}", calls)
    finally:
        tracemask.apply(None)


TEAM = """from autogen_agentchat.agents import AssistantAgent, MessageFilterAgent
from autogen_agentchat.agents import MessageFilterConfig, PerSourceFilter
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient


def reading(source, name, task):
    client = OpenAIChatCompletionClient(model="gpt-4o", include_name_in_message=NAMES)
    agent = AssistantAgent(name, client, system_message=task)
    only = MessageFilterConfig(per_source=[PerSourceFilter(source=source)])
    return MessageFilterAgent(name, agent, only)


def build():
    agents = [
        reading("user", "tidier", "Tidy it."),
        reading("tidier", "writer", "Write on it."),
        reading("writer", "sender", "Send it."),
    ]
    return RoundRobinGroupChat(agents, max_turns=len(agents))


answer = build()
"""


@pytest.mark.parametrize("has_names", [False, True])
@pytest.mark.slow
def test_agents_that_are_built_at_import_go_by_their_names(model, has_names):
    def script(request):
        order = "".join(filter(str.isdecimal, request.text))
        if request.text.startswith("Send"):
            return f"Sent order {order}" if "Draft" in request.text else "No draft"
        return f"Draft for {order}" if request.text.startswith("Write") else f"my order {order}"

    model.script = script
    call = "((await app.answer.run(task=order)).messages[-1].content, await app.answer.reset())"
    files = {"app.py": TEAM.replace("NAMES", str(has_names))}
    plan, saved = patched(model, files, call, keep="section")
    assert [(cut.kind, cut.component) for cut in plan.cuts] == [("skip", "tidier")]
    assert saved == pytest.approx(plan.saving, abs=0.02)
    stays = 'Relay("tidier"' if has_names else 'reading("user", "writer"'
    assert stays in Path("app.py").read_text()


WORKFLOW = """from llama_index.core.workflow import Event, StartEvent, StopEvent, Workflow, step
from llama_index.llms.openai import OpenAI

llm = OpenAI(model="gpt-4o")


class Order(StartEvent):
    order: str


class Draft(Event):
    text: str


class Reviewed(Event):
    text: str
    flaw: str


class Desk(Workflow):
    @step
    async def write(self, event: Order) -> Draft:
        return Draft(text=(await llm.acomplete(f"Write on {event.order}")).text)

    @step
    async def review(self, event: Draft) -> Reviewed:
        flaw = await llm.acomplete(f"Name a flaw of {event.text}")
        return Reviewed(text=event.text, flaw=flaw.text)

    @step
    async def reply(self, event: Reviewed) -> StopEvent:
        return StopEvent((await llm.acomplete(f"Sign {event.text}")).text)


answer = Desk()
"""


@pytest.mark.slow
def test_a_workflows_unread_step_is_no_fallback_and_loses_its_model_call(model):
    model.script = lambda request: f"{request.text[:4]}: {request.text.partition(' ')[2]}"
    call = "await app.answer.run(order=order)"
    plan, saved = patched(model, {"app.py": WORKFLOW}, call, keep=["section", "skip"])
    assert [(cut.kind, cut.component) for cut in plan.cuts] == [("remove", "review")]
    assert 'flaw="")' in Path("app.py").read_text()
    assert saved == pytest.approx(plan.saving, abs=0.02)


@pytest.mark.parametrize(
    ("use", "is_tried"),
    [
        ("app = build()", True),
        ("def make():\n    return build()\napp = make()", True),
        ("app = build()\ndef other(app):\n    return app", True),
        ("app = build()\ndef other():\n    return app", False),
        ("app = build()\ndef other():\n    return build()", False),
        ("routes = [build]", False),
        ("later = lambda: build()", False),
        ("", False),
    ],
)
def test_a_function_that_no_replay_ran_is_edited_only_if_it_just_builds_the_app(use, is_tried):
    Path("app.py").write_text(f"def build():\n    return ['critic']\n{use}\nanswer = str.upper")
    load("app.py:answer")
    forget_modules()
    project = Project(Footprints())
    assert list(map(project.is_tried, project.literals("critic"))) == [is_tried]


def test_a_step_that_only_a_text_names_is_taken_out_of_its_list():
    Path("app.py").write_text("answer = [dict(name='clerk'), dict(name='critic')]  # in turn")
    load("app.py:answer")
    forget_modules()
    [hunk] = removals(Project(Footprints()), "critic", None, '""')
    assert list(edited(hunk).values()) == ["answer = [dict(name='clerk')]  # in turn"]


NOTES = """from pathlib import Path

import yaml
from openai import OpenAI

client = OpenAI()
TASK = {task}


def answer(order):
    notes = client.chat.completions.create(
        messages=[{{"role": "system", "content": TASK}}, {{"role": "user", "content": order}}],
        model="gpt-4o",
    )
    said = [{{"role": "user", "content": notes.choices[0].message.content}}]
    return client.chat.completions.create(model="gpt-4o", messages=said).choices[0].message.content
"""


@pytest.mark.parametrize(
    ("task", "files", "where"),
    [
        ('"""Take notes.\n"""', {}, "app.py"),
        ('Path("task.txt").read_text()', {"task.txt": "Take notes.\r\n"}, "task.txt"),
        (
            'yaml.safe_load(open("t.yaml"))["task"]',
            {"t.yaml": "task: |\n  Take notes.\nn: 1\n"},
            "app.py",
        ),
    ],
)
@pytest.mark.slow
def test_brevity_is_asked_for_after_a_prompt_that_ends_in_a_line_break(model, task, files, where):
    def script(request):
        count = (40 if "at most" in request.text else 400) * ("Take notes" in request.text)
        return f"order {order_in(request.text)}" + " note" * count

    model.script = script
    files = {"app.py": NOTES.format(task=task), **files}
    plan, saved = patched(model, files, keep=["section", "skip", "remove"])
    assert [cut.kind for cut in plan.cuts] == ["brief"]
    assert "Reply in at most" in Path(where).read_text()
    assert saved == pytest.approx(plan.saving, abs=0.02)
