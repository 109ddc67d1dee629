"""Probes that a replay leaves CrewAI's stores, files and people alone.

What only some releases have is imported by the probe that needs it.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

from crewai.agents.cache.cache_handler import CacheHandler
from crewai.events.utils.console_formatter import ConsoleFormatter
from crewai.flow.persistence.base import FlowPersistence
from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource
from crewai.telemetry.telemetry import Telemetry
from crewai.utilities.file_handler import FileHandler
from crewai.utilities.rpm_controller import RPMController
from crewai.utilities.task_output_storage_handler import TaskOutputStorageHandler

import tracemask
from tracemask_bite_proofs import Probe, isolates
from tracemask_bite_proofs.crewai.kit import LightFlow, crew, knowledge, task
from tracemask_integrations.crewai.objects import FLOWS

_Act = Callable[[mock.Mock], object]
"""Does something, with a mock standing where the outside world would be."""


def _watching(act: _Act, _: object) -> Any:
    world = mock.MagicMock(return_value="")

    def app(_question: str) -> Any:
        result = act(world)
        return result if hasattr(result, "__await__") else None

    return app, lambda: len(world.mock_calls)


def _knowledge(method: str, _: object) -> Any:
    shelf = knowledge()
    shelf.sources = [StringKnowledgeSource(content="a fact")]
    return lambda _question: getattr(shelf, method)(), lambda: shelf.storage.writes


def _writing(write: Callable[[Path], object], _: object) -> Any:
    file = Path(os.environ["CREWAI_STORAGE_DIR"], "written.txt")
    writes = 0

    def count() -> int:
        nonlocal writes
        writes += file.exists()
        file.unlink(missing_ok=True)
        return writes

    return lambda _question: write(file), count


def _output_file(file: Path) -> object:
    writer = task("writer")
    writer.output_file = str(file)
    return crew(writer).kickoff()


def _log_file(file: Path) -> None:
    FileHandler(str(file)).log(status="started")


def _cache(method: str, world: mock.Mock) -> None:
    cache = CacheHandler()
    cache._cache = world
    arguments = ("lookup", "{}", "result")[: 3 if method == "add" else 2]
    in_an_agent = tracemask.component("Worker", kind="agent")
    in_an_agent(lambda: getattr(cache, method)(*arguments) and None)()


def _artifact(world: mock.Mock) -> None:
    from crewai import artifacts

    report = artifacts.Artifact(identifier="report", title="Report", kind="markdown")
    world.save.side_effect = OSError  # before CrewAI announces it
    with mock.patch.object(artifacts, "get_artifact_store", lambda: world), suppress(OSError):
        artifacts.save_output_artifact(report, content="text", name="report")


def _persistence(method: str, arguments: tuple[Any, ...], world: mock.Mock) -> None:
    def touch(*_: Any) -> None:
        world()

    methods = ("init_db", "save_state", "load_state", "save_pending_feedback")
    store = type(FlowPersistence)("Store", (FlowPersistence,), dict.fromkeys(methods, touch))
    getattr(store(), method)("id", *arguments)


def _ask(method: str, arguments: tuple[Any, ...], world: mock.Mock) -> None:
    with mock.patch("builtins.input", world):
        getattr(LightFlow(), method)(*arguments)


def _prompt_in_executor(world: mock.Mock) -> None:
    from crewai.agents.agent_builder.base_agent_executor_mixin import CrewAgentExecutorMixin

    with mock.patch("builtins.input", world):
        CrewAgentExecutorMixin._ask_human_input(SimpleNamespace(crew=None), "draft")


def _prompt(world: mock.Mock) -> None:
    from crewai.core.providers.human_input import SyncHumanInputProvider

    with mock.patch("builtins.input", world):
        SyncHumanInputProvider._prompt_input(None)


async def _prompt_async(world: mock.Mock) -> None:
    from crewai.core.providers.human_input import SyncHumanInputProvider

    async def read_line() -> Any:
        return world()

    with mock.patch("crewai.core.providers.human_input._async_readline", read_line):
        await SyncHumanInputProvider._prompt_input_async(None)


def _task_log(method: str, arguments: tuple[Any, ...], world: mock.Mock) -> None:
    handler = TaskOutputStorageHandler()
    handler.storage = world.storage
    getattr(handler, method)(*arguments)


def _checkpoint(world: mock.Mock) -> None:
    from crewai.state import checkpoint_listener

    with mock.patch.object(checkpoint_listener, "time", world.time), suppress(OSError):
        world.time.perf_counter.side_effect = OSError
        state = SimpleNamespace(_parent_id=None, _branch="main")
        config = SimpleNamespace(provider=None, location="nowhere")
        checkpoint_listener._do_checkpoint(state, config)


def _hosted_tracing(world: mock.Mock) -> None:
    from crewai import execution

    # It finds tracing switched off, so nothing is sent even with the seam sabotaged.
    with mock.patch.object(execution, "_tracing_disabled", world.disabled):
        execution.end_execution(execution.begin_execution(tracing=False))


def _telemetry(world: mock.Mock) -> None:
    """Ask whether to report, on an object that has no exporter."""
    telemetry = object.__new__(Telemetry)
    vars(telemetry).update(ready=True, _is_telemetry_disabled=world)
    telemetry._should_execute_telemetry()


def _console(world: mock.Mock) -> None:
    formatter = ConsoleFormatter()
    formatter.console = world.console
    formatter.print("Flow started")


def _rate_limit(world: mock.Mock) -> None:
    limit = RPMController()
    limit.max_rpm = 0
    with mock.patch.object(RPMController, "_wait_for_next_minute", world):
        limit.check_or_wait()


_PERSISTENCE = "crewai.flow.persistence.base:FlowPersistence"
_HUMAN = "crewai.core.providers.human_input:SyncHumanInputProvider"
_EXECUTOR = "crewai.agents.agent_builder.base_agent_executor_mixin:CrewAgentExecutorMixin"
_TASK_LOG = "crewai.utilities.task_output_storage_handler:TaskOutputStorageHandler"
_CACHE = "crewai.agents.cache.cache_handler:CacheHandler"
_PAUSED = SimpleNamespace(method_output="draft")

_ACTS: dict[str, _Act] = {
    f"{_CACHE}.read": partial(_cache, "read"),
    f"{_CACHE}.add": partial(_cache, "add"),
    "crewai.artifacts:save_artifact": _artifact,
    f"{_PERSISTENCE}.save_state": partial(_persistence, "save_state", ("step", {})),
    f"{_PERSISTENCE}.load_state": partial(_persistence, "load_state", ()),
    f"{_PERSISTENCE}.save_pending_feedback": partial(
        _persistence, "save_pending_feedback", (_PAUSED, {})
    ),
    f"{FLOWS}:Flow.ask": partial(_ask, "ask", ("Which?",)),
    f"{FLOWS}:Flow._request_human_feedback": partial(
        _ask, "_request_human_feedback", ("Good?", "draft")
    ),
    f"{_EXECUTOR}._ask_human_input": _prompt_in_executor,
    f"{_HUMAN}._prompt_input": _prompt,
    f"{_HUMAN}._prompt_input_async": _prompt_async,
    f"{_TASK_LOG}.update": partial(_task_log, "update", (0, {})),
    f"{_TASK_LOG}.reset": partial(_task_log, "reset", ()),
    "crewai.state.checkpoint_listener:_do_checkpoint": _checkpoint,
    "crewai.events.utils.console_formatter:ConsoleFormatter.print": _console,
    "crewai.telemetry.telemetry:Telemetry._should_execute_telemetry": _telemetry,
    "crewai.execution:_start_tracing": _hosted_tracing,
    "crewai.utilities.rpm_controller:RPMController.check_or_wait": _rate_limit,
}


def probes() -> Iterator[Probe]:
    for seam, act in _ACTS.items():
        yield isolates(seam.partition(":")[2], [seam], partial(_watching, act))
    for method in ("add_sources", "aadd_sources", "reset", "areset"):
        seam = f"crewai.knowledge.knowledge:Knowledge.{method}"
        yield isolates(f"knowledge {method}", [seam], partial(_knowledge, method))
    yield isolates("output file", ["crewai.task:Task._save_file"], partial(_writing, _output_file))
    seam = "crewai.utilities.file_handler:FileHandler.log"
    yield isolates("log file", [seam], partial(_writing, _log_file))
