"""Ways for a masked output to arrive all the same, and make a live component look dead."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from crewai.events import TaskCompletedEvent, crewai_event_bus
from crewai.flow import listen, start
from crewai.flow.persistence import SQLiteFlowPersistence, persist
from crewai.knowledge.knowledge import Knowledge
from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource
from crewai.memory.types import MemoryRecord
from crewai.tools import tool
from crewai_kit import (
    Echo,
    LightFlow,
    Records,
    Shelf,
    agent,
    crew,
    memory,
    saying,
    task,
)
from kit import audited, recorded, using
from pydantic import BaseModel

import tracemask

MASKS = pytest.mark.parametrize("mask", ["null", "drop"])
SECRET = "the secret"


def secret_task(name="first", **options):
    return task(name, "About {topic}", saying(SECRET), **options)


class Extractor(Echo):
    """Memory's own model: it saves a task's result as it is."""

    def call(self, messages, *_, **__):
        result = messages[-1]["content"].partition("Result: ")[2].split("\n")[0]
        return json.dumps({"memories": [result]})


@MASKS
def test_a_task_does_not_reach_the_next_through_memory(mask):
    records = Records()
    app = crew(secret_task(), task("second", context=[]), memory=memory(records, Extractor()))
    masked = recorded(app)
    writes = records.writes
    replay = masked("first", mask)

    assert SECRET in replay.baseline_answer and SECRET not in replay.answer
    assert records.writes == writes


def test_a_new_recall_neither_writes_nor_finds_the_recorded_runs_answer():
    records = Records(MemoryRecord(content="an old fact"))
    real = memory(records)
    rewrite = tracemask.component("rewrite")(lambda question: question.upper())

    def app(question):
        found = [match.record.content for match in real.recall(rewrite(question), depth="shallow")]
        real.remember("the answer", scope="/", categories=["any"], importance=0.5)
        return found

    masked = recorded(app)
    writes = records.writes
    assert masked("rewrite").answer == ["an old fact"]
    assert records.writes == writes


def test_a_task_that_only_later_runs_recall_matters():
    profile = task(
        "profile", "About {topic}", saying(SECRET, memory=memory(Records(), Extractor()))
    )
    app = crew(profile, task("reply", "Greet", context=[]))
    assert recorded(app)("profile", "drop").changed


@MASKS
def test_the_cache_of_a_reused_crew_hides_no_tool(mask, llm, model):
    @tool
    def lookup(query: str) -> str:
        """Look it up."""
        return SECRET

    model.script = using("lookup")
    reused = crew(task("first", by=agent(llm=llm, tools=[lookup])), cache=True)
    masked = recorded(lambda _: reused.kickoff())
    assert SECRET not in masked("lookup", mask).answer
    assert list(reused._cache_handler._cache.values()) == [SECRET]


@MASKS
def test_a_guardrail_neither_retries_a_mask_nor_fails_on_it(mask):
    first = secret_task(guardrail=lambda output: (SECRET in output.raw, output.raw))
    replay = recorded(crew(first, task("second")))("first", mask)
    assert (replay.status, replay.new_model_calls) == ("ok", 1)
    assert SECRET not in replay.answer


@MASKS
def test_no_field_of_a_masked_task_keeps_the_original(mask):
    def app(topic):
        first = secret_task()
        result = crew(first, task("second", context=[])).kickoff({"topic": topic})
        return repr([result.tasks_output[0], first.output.messages, first.agent.last_messages])

    replay = recorded(app)("first", mask)
    assert SECRET in replay.baseline_answer and SECRET not in replay.answer


def test_an_earlier_task_does_not_answer_for_a_dropped_last_one():
    app = crew(secret_task(), secret_task("last"))
    assert recorded(app)("last", "drop").answer.strip() == ""


@MASKS
def test_one_agents_first_task_does_not_reach_its_second_through_history(mask):
    worker = saying(lambda told: SECRET if "Find" in told and "Repeat" not in told else told)
    app = crew(task("first", "Find {topic}", worker), task("second", "Repeat", worker))
    replay = recorded(app)("first", mask)
    assert SECRET in replay.baseline_answer and SECRET not in replay.answer


class Notes(BaseModel):
    text: str = ""
    items: list[str] = ["kept"]
    by_name: dict[str, str] = {"kept": "too"}


@MASKS
def test_a_steps_mask_covers_its_writes_to_the_state_and_no_more(mask):
    class Noting(LightFlow):
        initial_state: object = Notes()

        @start()
        def note(self):
            self.state.text = SECRET
            self.state.items.append(SECRET)
            self.state.by_name["new"] = SECRET

        @listen(note)
        def tell(self):
            return f"{self.state.text} {self.state.items} {self.state.by_name}"

    answer = recorded(Noting, {})("note", mask).answer
    assert SECRET not in answer and "['kept'" in answer and "'kept': 'too'" in answer


class Remembering(LightFlow):
    @start()
    def note(self):
        self.state["note"] = SECRET

    @listen(note)
    def tell(self):
        return self.state.get("note")


def test_a_flow_as_the_app_starts_afresh_each_time():
    flow = Remembering()
    flow.kickoff()
    assert recorded(flow, {})("note", "drop").answer != SECRET


def test_a_flows_own_attributes_start_afresh_too():
    class Keeping(LightFlow):
        def __init__(self):
            super().__init__()
            self.found = {"notes": []}

        @start()
        def note(self):
            self.found["notes"][:] = [SECRET]
            return "noted"

        @listen(note)
        def tell(self):
            return str(self.found)

    assert recorded(Keeping(), {})("note", "drop").changed


def test_a_flow_that_the_app_reuses_gets_no_verdict():
    flow = Remembering()
    [trace] = tracemask.record(lambda _: flow.kickoff(), ["question"])
    replay = tracemask.replay(lambda _: flow.kickoff(), trace, {"note": "drop"})
    assert replay.changed is None and "reuses one Remembering" in replay.reason


def calling_once(name):
    def reply(told):
        if "Observation: <" in told:
            return told.rpartition("Observation: <")[2].partition(">")[0]
        return f"Action: {name}\nAction Input: {{}}"

    return reply


def test_a_tool_that_reads_a_tasks_output_is_not_served():
    first = secret_task()

    @tool
    def notes() -> str:
        """Read the notes."""
        return f"<{first.output.raw}>"

    app = crew(first, task("second", by=saying(calling_once("notes"), tools=[notes]), context=[]))
    masked = recorded(app)
    assert masked("first", "drop").changed is not False
    replay = masked("first", "drop", allow_tools="notes")
    assert replay.baseline_answer == SECRET and replay.changed


def test_a_tool_that_reads_the_flows_state_is_not_served():
    class Reading(Remembering):
        @listen("note")
        def tell(self):
            @tool
            def notes() -> str:
                """Read the notes."""
                return f"<{self.state.get('note')}>"

            return saying(calling_once("notes"), tools=[notes]).kickoff("Read them").raw

        @start()
        def note(self):
            self.state["note"] = SECRET

    replay = recorded(Reading, {})("note", "drop", allow_tools="notes")
    assert replay.baseline_answer == SECRET and replay.changed


def test_a_step_whose_output_becomes_knowledge_is_live():
    shelf = Shelf()
    scrape = tracemask.component("scrape")(lambda topic: f"All about {topic}")

    def app(topic):
        source = StringKnowledgeSource(content=scrape(topic))
        known = Knowledge("pages", sources=[source], storage=shelf)
        known.add_sources()
        return crew(task("answer"), knowledge=known).kickoff()

    masked = recorded(app)
    assert masked("scrape").changed
    assert shelf.writes == 1


@MASKS
def test_a_task_that_only_writes_its_file_matters_and_the_file_is_safe(mask):
    app = crew(secret_task(output_file="report.md"), task("second", context=[]))
    assert recorded(app)("first", mask).changed
    assert Path("report.md").read_text() == SECRET


def test_a_task_that_only_its_callback_reads_is_live_but_not_one_that_is_only_logged():
    mailed, logged = [], []
    tasks = [secret_task("mail", callback=mailed.append), secret_task("unread")]
    app = crew(*tasks, task("last", "On {topic}", context=[]), task_callback=logged.append)
    assert audited(app).verdicts == {"mail": "live", "unread": "dead", "last": "live"}


@pytest.mark.parametrize("hook", ["task_callback", "after_kickoff", "listener"])
def test_what_a_hook_writes_is_withheld_and_compared(hook):
    def save(output):
        if output.name == "first":
            Path("saved.txt").write_text(output.raw)

    options = {
        "task_callback": {"task_callback": save},
        "after_kickoff": {"after_kickoff_callbacks": [lambda o: save(o.tasks_output[0]) or o]},
    }
    app = crew(secret_task(), task("last", "On {topic}", context=[]), **options.get(hook, {}))
    with crewai_event_bus.scoped_handlers():
        if hook == "listener":
            crewai_event_bus.on(TaskCompletedEvent)(lambda _, event: save(event.output))
        replay = recorded(app)("first", "null")

    assert (replay.changed, Path("saved.txt").read_text()) == (True, SECRET)


def test_a_step_that_only_a_saving_step_reads_is_live():
    database = []

    class Saving(LightFlow):
        @start()
        def summarise(self):
            self.state["summary"] = f"About {self.state['topic']}"

        @listen(summarise)
        def unread(self):
            self.state["mood"] = "calm"

        @listen(unread)
        def save(self):
            database.append(self.state.get("summary"))

        @listen(save)
        def confirm(self):
            return f"Saved {self.state['topic']}"

    verdicts = audited(lambda topic: Saving().kickoff({"topic": topic})).verdicts
    assert (verdicts["summarise"], verdicts["unread"]) == ("live", "dead")


def test_a_crew_whose_result_a_step_writes_to_a_file_matters():
    class Guide(LightFlow):
        @start()
        def compile(self):
            self.state["sections"] = 1
            Path("guide.md").write_text(crew(task("section", by=saying(SECRET))).kickoff().raw)
            return "The guide is ready."

    assert recorded(Guide, {})("section", "drop").changed


def test_a_step_that_hands_the_whole_state_to_a_helper_counts_all_of_it():
    class Archiving(LightFlow):
        @start()
        def note(self):
            self.state["note"] = SECRET

        @listen(note)
        def finish(self):
            self._save()
            return "Done."

        def _save(self):
            Path("state.json").write_text(json.dumps(self.state))

    assert recorded(Archiving, {})("note", "drop").changed


def test_a_flow_that_returns_nothing_answers_with_its_state():
    class Quiet(LightFlow):
        @start()
        def write(self):
            self.state["poem"] = SECRET

    replay = recorded(Quiet, {})("write")
    assert replay.baseline_answer == {"poem": SECRET} and replay.changed


def test_persisted_state_counts_and_is_not_overwritten():
    store = SQLiteFlowPersistence("flows.db")

    @persist(store)
    class Chat(LightFlow):
        @start()
        def summarise(self):
            self.state["summary"] = self.state.get("summary", "") + SECRET

        @listen(summarise)
        def reply(self):
            return "Noted."

    assert recorded(Chat, {"id": "customer"})("summarise").changed
    assert store.load_state("customer")["summary"] == SECRET


@dataclass
class Draft:
    text: str = ""


class Loose(BaseModel, extra="allow"):
    draft: Draft = Draft()
    tags: set[str] = set()


@MASKS
def test_a_mask_covers_what_a_step_changes_inside_any_kind_of_state(mask):
    class Noting(LightFlow):
        @start()
        def note(self):
            self.state.draft.text = self.state.undeclared = SECRET
            self.state.tags.add(SECRET)

        @listen(note)
        def tell(self):
            return str(self.state.model_dump(exclude={"id"}))

    replay = recorded(lambda _: Noting(initial_state=Loose()).kickoff())("note", mask)
    assert replay.baseline_answer.count(SECRET) == 3 and SECRET not in replay.answer
