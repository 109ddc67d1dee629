"""What a RunnableConfig says about a call."""

from __future__ import annotations

from typing import Any


def tag(manager: object, prefix: str) -> str | None:
    """The rest of the position tag that a runnable's direct parent gave it."""
    tags: list[str] = getattr(manager, "tags", None) or []
    for each in reversed(tags):
        if each.startswith(prefix):
            return each.removeprefix(prefix)
    return None


def position(config: Any, prefix: str) -> str | None:
    return tag((config or {}).get("callbacks"), prefix)


def branch_key(config: Any) -> str | None:
    """The key under which a RunnableParallel or `assign` runs this call."""
    return position(config, "map:key:")


def run_name(config: Any) -> str | None:
    name: str | None = (config or {}).get("run_name")
    return name


def configurable(config: Any) -> dict[str, Any]:
    """The app's own `configurable` values, without LangGraph's."""
    from langchain_core.runnables.config import ensure_config

    values = ensure_config(config)["configurable"]
    return {
        key: value
        for key, value in values.items()
        if not key.startswith("__") and key not in ("checkpoint_ns", "checkpoint_map")
    }


def settings(config: Any) -> dict[str, Any]:
    """The `configurable` values that may shape a reply: not those that only name the thread."""
    values = configurable(config)
    return {key: values[key] for key in values if key not in ("thread_id", "checkpoint_id")}
