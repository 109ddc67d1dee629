"""The classic API: ConversableAgent, GroupChat and the group patterns."""

import pytest
from autogen import ConversableAgent, GroupChat, GroupChatManager, register_function
from autogen.agentchat import initiate_group_chat
from autogen.agentchat.group import AgentTarget, ContextVariables, ReplyResult, TerminateTarget
from autogen.agentchat.group.patterns import DefaultPattern
from autogen.cache.in_memory_cache import InMemoryCache
from autogen.coding import LocalCommandLineCodeExecutor
from autogen_kit import SECRET, echo, lookup, told
from kit import audited, check_sampling, components, recorded, spans, using

import tracemask
from tracemask_bite_proofs import ToolCall
from tracemask_collector.errors import UsageError

MODEL = {"config_list": [{"model": "gpt-4o-mini"}], "temperature": 0, "cache_seed": None}


@pytest.fixture
def agent(cast):
    def make(name, reply=echo, **options):
        cast.roles[name] = reply
        options = {"llm_config": MODEL, "human_input_mode": "NEVER"} | options
        return ConversableAgent(name, name, **options)

    return make


def proxy(**options):
    return ConversableAgent("user", llm_config=False, **{"human_input_mode": "NEVER"} | options)


def group(*agents, **options):
    options = {"max_round": len(agents) + 1, "speaker_selection_method": "round_robin"} | options
    return GroupChatManager(GroupChat(list(agents), messages=[], **options), llm_config=False)


def finding(request):
    reply = using("lookup")(request)
    return f"{reply} TERMINATE" if request.tool_results else reply


@pytest.mark.parametrize("name", ["lookup", "user"])
@pytest.mark.parametrize("kind", ["null", "drop"])
def test_a_masked_tool_result_reaches_no_model(agent, model, name, kind):
    user = proxy(is_termination_msg=lambda message: "TERMINATE" in (message["content"] or ""))
    finder = agent("finder", finding)
    register_function(lookup, caller=finder, executor=user, description="Looks up.")
    mask = recorded((user, finder))
    model.requests.clear()
    replay = mask(name, kind)

    assert (replay.status, replay.changed) == ("ok", True)
    assert not told(model)
    [call], result = model.requests[0].messages[-2]["tool_calls"], model.requests[0].messages[-1]
    assert result["tool_call_id"] == call["id"]


def test_a_lone_agent_runs_its_own_tools(agent):
    finder = agent("finder", using("lookup"), functions=[lookup])

    assert recorded(finder)("lookup", str.upper).answer == "Found ['KUMQUAT FOR QUESTION 1']"


@pytest.mark.parametrize("kind", ["null", "drop"])
@pytest.mark.parametrize(
    ("reply", "test"),
    [("TERMINATE", None), ("It is 4. FIN", lambda message: message["content"].endswith("FIN"))],
)
def test_a_stop_word_is_kept(agent, model, reply, test, kind):
    mask = recorded((proxy(is_termination_msg=test), agent("solver", reply)))

    assert mask("solver", kind).status == "ok"
    assert len(model.requests) == 1


def test_a_chat_that_a_mask_keeps_from_stopping_is_capped(agent, model):
    user = proxy(is_termination_msg=lambda message: "four" in message["content"])

    assert recorded((user, agent("solver", "It is four")))("solver").status == "looped"
    assert len(model.requests) <= 10


def test_a_group_with_an_unread_member_and_a_sign_off(agent):
    writer = agent("writer", lambda request: f"On {request.messages[1]['content']}")
    report = audited(group(agent("muser"), writer, agent("boss", "TERMINATE")))

    assert (report.verdicts["muser"], report.verdicts["writer"]) == ("dead", "live")
    assert report.verdicts["boss"] != "dead"


def test_a_speaker_function_knows_its_agents_and_their_history_is_kept(agent):
    first, second = agent("first"), agent("second")
    manager = group(
        second, first, speaker_selection_method=lambda last, _: second if last is first else first
    )
    proxy().initiate_chat(manager, message="Earlier.", silent=True)
    before = (list(manager.groupchat.messages), list(first.chat_messages[manager]))
    replay = recorded(manager)("first", lambda _: "pear")

    assert replay.answer == "Heard question 1 | pear"
    assert (manager.groupchat.messages, first.chat_messages[manager]) == before


def test_a_models_choice_of_speaker_is_one_component(agent, cast):
    cast.roles["selector"] = lambda r: "even" if r.messages[1]["content"][-1] in "024" else "odd"
    manager = group(
        agent("even", "Two"),
        agent("odd", "One"),
        max_round=2,
        speaker_selection_method="auto",
        select_speaker_message_template="selector",
        select_speaker_auto_llm_config=MODEL,
    )

    report = audited(manager)
    assert report.verdicts == dict.fromkeys(["speaker_selector", "even", "odd"], "live")
    assert not report["speaker_selector"].skippable


def test_a_selector_that_only_takes_turns_can_be_skipped(agent, cast):
    cast.roles["selector"] = lambda r: "second" if "Heard" in r.text else "first"
    manager = group(
        agent("first"),
        agent("second", lambda r: f"Second {r.text}"),
        max_round=3,
        speaker_selection_method="auto",
        select_speaker_message_template="selector",
        select_speaker_auto_llm_config=MODEL,
    )

    selector = audited(manager)["speaker_selector"]
    assert selector.reason.endswith("in its place goes the next speaker in round-robin order")


def test_a_nested_chats_agent_is_a_component(agent):
    user, outer = proxy(max_consecutive_auto_reply=0), agent("outer")
    outer.register_nested_chats([{"recipient": agent("inner"), "max_turns": 1}], trigger=user)

    assert recorded((user, outer))("inner", lambda _: "pear").answer == "pear"


def test_a_summary_is_the_answer_and_is_carried_over(agent):
    user, first, second = proxy(), agent("first"), agent("second")

    def app(task):
        chat = {"message": task, "max_turns": 1}
        summed = {"recipient": first, "summary_method": "reflection_with_llm"}
        return user.initiate_chats([chat | summed, chat | {"recipient": second}])[-1]

    assert set(audited(app).verdicts.values()) == {"live"}


def test_a_live_chat_is_one_trace_that_its_recipient_replays(agent):
    user, writer = proxy(), agent("writer")
    tracemask.instrument()
    user.initiate_chat(writer, message="a question", max_turns=2)
    tracemask.uninstrument()
    [trace] = {span.trace_id for span in spans()}

    assert components() == {"user", "writer"}
    assert tracemask.replay(writer, trace).changed is False
    assert tracemask.replay(writer, trace, {"writer": "null"}).changed


def test_a_person_is_not_asked_again(agent, monkeypatch):
    typed = []
    monkeypatch.setattr("builtins.input", lambda _: typed.append(1) or "exit")
    mask = recorded((proxy(human_input_mode="ALWAYS"), agent("writer")))

    assert mask("writer").status == "blocked"
    assert len(typed) == 1


def test_code_is_not_run_again(agent, tmp_path):
    user = proxy(
        code_execution_config={"executor": LocalCommandLineCodeExecutor(work_dir=tmp_path)}
    )
    code = f"```sh\necho ran >> log; echo {SECRET}\n```"
    coder = agent("coder", lambda r: f"Got {r.last}" if "exitcode" in r.last else code)
    mask = recorded(lambda task: user.initiate_chat(coder, message=task, max_turns=2))

    assert SECRET not in mask("user/code_execution").answer
    assert (tmp_path / "log").read_text() == "ran\n"
    assert isinstance(user.code_executor, LocalCommandLineCodeExecutor)


def test_a_cached_reply_replays_and_the_cache_is_not_written(agent, model):
    cache, user, writer = InMemoryCache(), proxy(), agent("writer")

    def app(task):
        return user.initiate_chat(writer, message=task, max_turns=2, cache=cache)

    recorded(app)
    mask = recorded(app)

    assert len(model.requests) == 2
    assert mask("user", lambda _: "pear").changed
    assert len(cache._cache) == 2


def test_a_tool_that_only_sets_a_context_variable_is_live(agent):
    def note(query: str, context_variables: ContextVariables) -> ReplyResult:
        context_variables["note"] = query
        return ReplyResult(message="noted", target=AgentTarget(reader))

    def read(context_variables: ContextVariables) -> ReplyResult:
        return ReplyResult(
            message=f"It says {context_variables.get('note')}", target=TerminateTarget()
        )

    def app(task):
        nonlocal reader
        noter = agent("noter", using("note"), functions=[note])
        reader = agent("reader", lambda _: ToolCall("read"), functions=[read])
        pattern = DefaultPattern(noter, [noter, reader], context_variables=ContextVariables())
        return initiate_group_chat(pattern, task)[0]

    reader = None
    replay = recorded(app)("note", "drop", allow_tools=["read"])

    assert replay.answer == "It says None"


def test_a_result_that_holds_no_reply_is_refused(agent):
    manager = group(agent("first"), agent("second"))

    with pytest.raises(UsageError, match="holds no reply"):
        audited(lambda task: proxy().initiate_chat(manager, message=task))


def test_a_tool_that_reads_the_groups_transcript(agent):
    user, drafter, sender = proxy(), agent("drafter"), agent("sender", lambda _: ToolCall("fetch"))

    def fetch() -> str:
        return manager.groupchat.messages[1]["content"]

    register_function(fetch, caller=sender, executor=user, description="Fetches.")
    manager = group(drafter, sender, user)
    replay = recorded((agent("asker"), manager))("drafter", lambda _: "pear", allow_tools=["fetch"])

    assert replay.answer == "pear"


def test_a_chat_on_autogens_own_thread_is_sampled_whole():
    speaker = ConversableAgent("speaker", human_input_mode="NEVER", default_auto_reply="So.")

    @tracemask.component
    def app():
        response = speaker.run(message="Why?", max_turns=1, user_input=False)
        list(response.events)
        return response.summary

    check_sampling(app, runs=20)
