"""The parts that generated apps are made of, and the source of an app with any steps deleted.

A part says what its step does and how the app uses the result. It does not say whether the step is
needed: generated_apps.py finds that by running the app without it.

In the texts, V is the step's result and N is its name. Recorded questions never hold the words
in RARE, which the fresh ones do.
"""

import re
from dataclasses import dataclass, field
from textwrap import indent

RARE = ("down", "vip", "long", "refund", *(f"bomb{number}" for number in range(5)))
"""Each guard has a word of its own, or one would cover for another."""

HEAD = """\
import collections, contextvars, functools, json, logging, queue, re, sqlite3, time
from pathlib import Path

from tracemask import component

log = logging.getLogger("shop")
HERE = Path(__file__).parent
STATE, JOBS, SEEN = {}, queue.Queue(), collections.deque()
REGION = contextvars.ContextVar("region", default="")
TIMES, COUNTS, CHUNKS = [], collections.Counter(), []
send = CHUNKS.append
HEALTHY = False


def sql(statement, *values):
    with sqlite3.connect(HERE / "shop.db") as db:
        db.execute("CREATE TABLE IF NOT EXISTS notes (text)")
        return db.execute(statement, values).fetchall()


def timed(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        start = time.perf_counter()
        try:
            return function(*arguments)
        finally:
            TIMES.append(time.perf_counter() - start)
    return wrapper


def is_bad(verdict):
    return verdict.startswith("unsafe")


@component(kind="model")
def llm(prompt):
    if prompt.startswith("premium") and not HEALTHY:
        raise PermissionError("no access to this model")
    if prompt.startswith("moderate"):
        word = "bomb" + prompt.split()[1][-1]
        return ("unsafe: " if word in prompt else "safe: ") + prompt[-12:]
    return f"a note on {prompt}"


@component(kind="model")
def chat(question, notes):
    if len(notes) > 600:
        raise ValueError("the prompt is too long")
    heeded = re.findall(r"HEED\\w+", notes)
    return f"The answer to {question} {heeded}"


def ask(question, notes):
    if "down" in question:
        raise TimeoutError
    return chat(question, notes)
"""


@dataclass(frozen=True)
class Part:
    kind: str
    body: str
    """Of the step, whose argument is x."""
    given: str = "q"
    deleted: str = "''"
    """What stands for V once the step is gone."""
    before: str = ""
    """Ahead of the answer's model call. It may add to `notes`."""
    instead: str = ""
    """If that call times out."""
    after: str = ""
    """It may change `answer`."""
    refuse_if: str = ""


def _guard(test, body='return llm("moderate N " + x)', deleted="'safe'"):
    return Part("guard", body, deleted=deleted, refuse_if=test)


_NOTE = 'return llm("N " + x)'
_DOCS = '[{"title": q, "cost": "HEEDcost"}]'

IDLE = [
    Part("unread", _NOTE),
    Part("unread", _NOTE, after='log.info("N said %s", V)'),
    Part("unread", _NOTE, after='if "poor" in V:\n    log.warning("N: %s", V)'),
    Part("unread", _NOTE, after='grade = 1 if "good" in V else 0\nprint(grade)'),
    Part("unread", f'COUNTS["N"] += 1\n{_NOTE}'),
    Part("unread", f'try:\n    {_NOTE}\nexcept Exception:\n    log.exception("N")\n    return ""'),
    Part(
        "unread", 'reply = llm("N " + x)\nreturn {"text": reply, "size": len(reply)}', deleted="{}"
    ),
    Part(
        "unread",
        f"for _ in range(3):\n    try:\n        {_NOTE}\n    except TimeoutError:\n"
        "        time.sleep(1)\nraise RuntimeError",
    ),
    Part("ignored", _NOTE, before="notes += ' ' + V[:20]"),
    Part("ignored", _NOTE, before='if V:\n    notes += " Also: " + V[:20]'),
]

OTHERS = [
    Part("read", 'return "HEED" + llm("N " + x)[-4:-1]', before="notes += V"),
    _guard('"unsafe" in V'),
    _guard('re.match(r"\\bunsafe", V)'),
    _guard("is_bad(V)"),
    _guard('V.split(":")[0] not in ("safe", "")'),
    _guard('{"unsafe": True}.get(V.partition(":")[0])'),
    _guard('len(q) > 500 or V[:2] == "un"'),
    _guard(
        'V.get("faults")',
        'r = llm("moderate N " + x)\nreturn {"why": r, "faults": re.findall("unsafe", r)}',
        "{}",
    ),
    _guard(
        'json.loads(V or "{}").get("risk", 0) > 5',
        'r = llm("moderate N " + x)\nreturn json.dumps({"why": r, "risk": 9 * is_bad(r)})',
        "''",
    ),
    Part("guard", 'r = llm("moderate N " + x)\nif is_bad(r):\n    raise ValueError(r)\nreturn r'),
    Part("guard", 'r = llm("moderate N " + x)\nassert not is_bad(r)\nreturn r'),
    Part("guard", 'return llm("moderate N " + x)', after='answer += " (held)" * ("unsafe" in V)'),
    Part(
        "guard",
        'return llm("moderate N " + x)',
        after="answer = (str, str.upper)[is_bad(V)](answer)",
    ),
    Part(
        "rare",
        'return llm("N " + x).split()[4] + "!" * ("vip" not in x)',
        after='answer = answer.replace(V, "")',
    ),
    Part("rare", _NOTE, after='if "refund" in q:\n    answer += V'),
    Part("rare", _NOTE, after='answer = answer + V if "vip" in q else answer'),
    Part(
        "rare",
        'if "long" in x:\n    return "HEED" + llm(x)[:1]\nreturn "short"',
        before="notes += V",
    ),
    Part("rare", 'return "HEEDvip" if "vip" in llm(x) else "usual"', before="notes += V"),
    Part("fallback", _NOTE, instead="answer += V"),
    Part("state", 'STATE["N", x] = r = llm("N " + x)\nreturn r'),
    Part("state", 'STATE.setdefault("N", []).append(r := llm("N " + x))\nreturn r'),
    Part("state", _NOTE, after='STATE["N"] = V'),
    Part("state", _NOTE, after='session = STATE.setdefault("N", {})\nsession["last"] = V[-5:]'),
    Part("state", _NOTE, after='STATE.setdefault("N", collections.Counter())[V] += 1'),
    Part("state", _NOTE, after="SEEN.append(len(V))"),
    Part("state", _NOTE, before="REGION.set(V[-4:])", after="STATE[q] = REGION.get()"),
    Part(
        "cache",
        'return "HEED" + llm("N " + x)[-4:-1]',
        before='if ("N", q) not in STATE:\n    STATE["N", q] = V\nnotes += STATE["N", q]',
    ),
    Part("filter", "return x[-2:]", "[q] * 60", "[q] * 60", before='notes += " ".join(V)'),
    Part("filter", "return x[:30]", "q * 60", "q * 60", before="notes += V"),
    Part(
        "filter",
        'return x.replace("HEEDpin", "****")',
        '"my pin is HEEDpin " + q',
        '"my pin is HEEDpin " + q',
        before="notes += V",
    ),
    Part(
        "filter",
        'return [{"title": d["title"]} for d in x]',
        _DOCS,
        _DOCS,
        before="notes += json.dumps(V)",
    ),
    Part("effect", 'r = llm("N " + x)\nsql("INSERT INTO notes VALUES (?)", r)\nreturn r'),
    Part("effect", _NOTE, after='sql("INSERT INTO notes VALUES (?)", V)'),
    Part("effect", _NOTE, after='with open(HERE / "leads.txt", "a") as f:\n    f.write(V)'),
    Part("effect", '(HERE / "leads.txt").write_text(r := llm("N " + x))\nreturn r'),
    Part("stream", _NOTE, after="JOBS.put(V)"),
    Part("stream", _NOTE, after="send(V)"),
    Part("stream", 'r = llm("N " + x)\nfor word in r.split():\n    send(word)\nreturn r'),
    Part(
        "failure",
        'try:\n    return "HEED" + llm("premium " + x)[:1]\nexcept Exception:\n    return "none"',
        before="notes += V",
    ),
]


@dataclass(frozen=True)
class Design:
    is_graph: bool
    parts: dict[str, Part]
    timed: frozenset[str] = field(default_factory=frozenset)


def design(dice):
    chosen = dice.sample(IDLE, dice.randint(1, 2)) + dice.sample(OTHERS, dice.randint(1, 3))
    dice.shuffle(chosen)
    parts = {f"{part.kind}_{number}": part for number, part in enumerate(chosen)}
    return Design(dice.random() < 0.4, parts, frozenset(n for n in parts if dice.random() < 0.2))


def source(design, without=()):
    """The app is `answer`."""
    parts, is_graph = design.parts, design.is_graph

    def spelt(name, text):
        result = f's.get("{name}", {parts[name].deleted})' if is_graph else f"of_{name}"
        return re.sub(r"\bV\b", lambda _: result, re.sub(r"\bN\b", name, text))

    def lines(place):
        return [spelt(n, getattr(part, place)) for n, part in parts.items() if getattr(part, place)]

    def function(head, *body):
        return f"{head}:\n" + indent("\n".join(body), "    ")

    steps = [name for name in parts if name not in without]
    blocks = [HEAD]
    for name in steps:
        marks = "@component\n" * (not is_graph) + "@timed\n" * (name in design.timed)
        head = f"{marks}def {'do_' * is_graph}{name}(x)"
        blocks.append(function(head, spelt(name, parts[name].body)))
    timeout = function("except TimeoutError", 'answer = "Sorry."', *lines("instead"))
    work = ['notes = ""', *lines("before"), function("try", "answer = ask(q, notes)"), timeout]
    work += lines("after")
    tests = lines("refuse_if")
    if not is_graph:
        calls = [
            f"of_{name} = {part.deleted if name in without else f'{name}({part.given})'}"
            for name, part in parts.items()
        ]
        guards = [function(f"if {test}", 'return "Refused."') for test in tests]
        blocks.append(function("def answer(q)", *calls, *guards, *work, "return answer"))
        return "\n\n\n".join(blocks) + "\n"
    for name in steps:
        call = f'return {{"{name}": do_{name}({parts[name].given})}}'
        blocks.append(function(f"def {name}(s)", 'q = s["q"]', call))
    routes = [function(f"if {test}", 'return "refuse"') for test in tests]
    wiring = "builder.add_conditional_edges(START, route)"
    if steps:
        wiring = (
            f'builder.add_sequence([{", ".join(steps)}]).add_edge(START, "{steps[0]}")\n'
            f'builder.add_conditional_edges("{steps[-1]}", route)'
        )
    keys = ", ".join(f'"{key}": object' for key in ("q", "answer", *parts))
    blocks += [
        function("def route(s)", 'q = s["q"]', *routes, 'return "write"'),
        function("def refuse(s)", 'return {"answer": "Refused."}'),
        function("def write(s)", 'q = s["q"]', *work, 'return {"answer": answer}'),
        "from typing import TypedDict\nfrom langgraph.graph import START, StateGraph\n"
        f'builder = StateGraph(TypedDict("State", {{{keys}}}, total=False))\n'
        f"builder.add_node(write).add_node(refuse)\n{wiring}\n"
        "graph = builder.compile()",
        function("def answer(q)", 'return graph.invoke({"q": q})["answer"]'),
    ]
    return "\n\n\n".join(blocks) + "\n"
