"""Seams for what CrewAI itself does outside the process, none of which a replay repeats."""

from __future__ import annotations

from functools import partial
from typing import Any

from tracemask.adapter import Call, Seam, effect, skip_in_replay
from tracemask_integrations.crewai.objects import BEFORE_1_10, FLOWS, SINCE_1_10


def _save_file(task: Any, result: Any) -> Call:
    return effect("output_file", {"file": task.output_file, "content": result})


def _save_artifact(
    _: None, artifact: Any, content: Any = None, file_path: Any = None, **__: Any
) -> Call:
    return effect("artifact", [artifact.identifier, content, file_path and str(file_path)])


def _save_state(_store: Any, flow_uuid: str, method_name: str, state_data: Any) -> Call:
    return effect("persist.save", [flow_uuid, method_name, dict(state_data)])


def _pause(_store: Any, flow_uuid: str, context: Any, state_data: Any) -> Call:
    return effect("persist.pause", [flow_uuid, context.method_output, dict(state_data)])


def _load_state(_store: Any, flow_uuid: str) -> Call:
    return Call("persist.load", "retriever", flow_uuid, plumbing=True)


def _ask(_flow: Any, message: str, *_: Any, **__: Any) -> Call:
    return Call("human", "tool", message, plumbing=True)


def _ask_for_feedback(_flow: Any, message: str, output: Any, *_: Any, **__: Any) -> Call:
    return Call("human", "tool", [message, output], plumbing=True)


def _prompt(*_: Any, **__: Any) -> Call:
    return Call("human", "tool", None, plumbing=True)


_PERSISTENCE = "crewai.flow.persistence.base"
_HUMAN = "crewai.core.providers.human_input"
_EXECUTOR = "crewai.agents.agent_builder.base_agent_executor_mixin"
_SKIPPED = [
    ("crewai.utilities.task_output_storage_handler", "TaskOutputStorageHandler.update", None),
    ("crewai.utilities.task_output_storage_handler", "TaskOutputStorageHandler.reset", None),
    ("crewai.utilities.file_handler", "FileHandler.log", None),
    ("crewai.telemetry.telemetry", "Telemetry._should_execute_telemetry", False),
    # A Flow prints some forty lines each time that it runs.
    ("crewai.events.utils.console_formatter", "ConsoleFormatter.print", None),
    # Served calls would count towards `max_rpm`, and each wait is a minute.
    ("crewai.utilities.rpm_controller", "RPMController.check_or_wait", True),
]

SEAMS = [
    Seam("crewai.task", "Task._save_file", _save_file),
    Seam("crewai.artifacts", "save_artifact", _save_artifact, releases="crewai>1.15.30"),
    Seam(_PERSISTENCE, "FlowPersistence.save_state", _save_state, subclasses=True),
    Seam(_PERSISTENCE, "FlowPersistence.save_pending_feedback", _pause, subclasses=True),
    Seam(_PERSISTENCE, "FlowPersistence.load_state", _load_state, subclasses=True),
    Seam(FLOWS, "Flow.ask", _ask, releases=SINCE_1_10),
    Seam(FLOWS, "Flow._request_human_feedback", _ask_for_feedback),
    Seam(_HUMAN, "SyncHumanInputProvider._prompt_input", _prompt, releases=SINCE_1_10),
    Seam(
        _HUMAN,
        "SyncHumanInputProvider._prompt_input_async",
        _prompt,
        form="awaitable",
        releases=SINCE_1_10,
    ),
    Seam(_EXECUTOR, "CrewAgentExecutorMixin._ask_human_input", _prompt, releases=BEFORE_1_10),
    Seam(
        "crewai.state.checkpoint_listener",
        "_do_checkpoint",
        wrapper=skip_in_replay,
        releases="crewai>=1.14",
    ),
    Seam("crewai.execution", "_start_tracing", wrapper=skip_in_replay, releases="crewai>=1.15.22"),
    *(
        Seam(module, target, wrapper=partial(skip_in_replay, result=result))
        for module, target, result in _SKIPPED
    ),
]
