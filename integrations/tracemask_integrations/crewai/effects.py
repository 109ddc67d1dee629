"""What CrewAI itself does outside the process, none of which a replay repeats."""

from __future__ import annotations

from functools import partial
from typing import Any

from tracemask.adapter import Call, Seam, effect, skip_in_replay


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
_SKIPPED = [
    ("crewai.utilities.task_output_storage_handler", "TaskOutputStorageHandler.update", None),
    ("crewai.utilities.task_output_storage_handler", "TaskOutputStorageHandler.reset", None),
    ("crewai.utilities.file_handler", "FileHandler.log", None),
    ("crewai.state.checkpoint_listener", "_do_checkpoint", None),
    ("crewai.execution", "_start_tracing", None),
    # A Flow prints some forty lines each time that it runs.
    ("crewai.events.utils.console_formatter", "ConsoleFormatter.print", None),
    # Served calls would count towards `max_rpm`, and each wait is a minute.
    ("crewai.utilities.rpm_controller", "RPMController.check_or_wait", True),
]

SEAMS = [
    Seam("crewai.task", "Task._save_file", _save_file),
    Seam("crewai.artifacts", "save_artifact", _save_artifact),
    Seam(_PERSISTENCE, "FlowPersistence.save_state", _save_state, subclasses=True),
    Seam(_PERSISTENCE, "FlowPersistence.save_pending_feedback", _pause, subclasses=True),
    Seam(_PERSISTENCE, "FlowPersistence.load_state", _load_state, subclasses=True),
    Seam("crewai.flow.runtime", "Flow.ask", _ask),
    Seam("crewai.flow.runtime", "Flow._request_human_feedback", _ask_for_feedback),
    Seam(_HUMAN, "SyncHumanInputProvider._prompt_input", _prompt),
    Seam(_HUMAN, "SyncHumanInputProvider._prompt_input_async", _prompt, form="awaitable"),
    *(
        Seam(module, target, wrapper=partial(skip_in_replay, result=result))
        for module, target, result in _SKIPPED
    ),
]
