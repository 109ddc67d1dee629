"""`[tool.tracemask]` in the nearest pyproject.toml."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, NonNegativeFloat, ValidationError

from tracemask._compare.judge import Judge
from tracemask._values.names import suggest
from tracemask_collector.errors import UsageError

_Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class JudgeConfig(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str | None = None
    url: str | None = None
    rubric: dict[str, str] | None = None
    weights: dict[str, float] | None = None

    def judge(self) -> Judge:
        return Judge(**self.model_dump(exclude_none=True))


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid")

    store: Path | None = None
    inputs: Path | None = None
    answer: str | None = None
    compare: str | None = None
    budget: int | None = None
    allow_tools: _Names | None = None
    side_effects: _Names | None = None
    keep: _Names | None = None
    ignore: _Names | None = None
    workers: int | None = None
    scheduler: str | None = None
    threshold: float | None = None
    confidence: float | None = None
    timeout: float | None = None
    scorer: str | None = None
    judge: JudgeConfig = JudgeConfig()
    margin: float | None = None
    greedy: bool | None = None
    placebo: bool | None = None
    paraphraser: str | None = None
    replicate: bool | None = None
    baseline: Path | None = None
    fail_on: _Names | None = None
    calls_per_hour: int | None = None
    window: str | None = None
    every: str | None = None
    idle: str | None = None
    max_traces: int | None = None
    share_step: float | None = None
    prices: dict[str, tuple[NonNegativeFloat, NonNegativeFloat]] = {}

    def as_defaults(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)


def load() -> Config:
    files = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    file = next(filter(Path.is_file, files), None)
    if file is None:
        return Config()
    try:
        table = tomllib.loads(file.read_text("utf-8-sig")).get("tool", {}).get("tracemask", {})
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read {file}: {error}.") from None
    if not isinstance(table, dict):
        raise UsageError(f"In {file}, tool.tracemask should be a table.")
    try:
        config = Config(**{key.lower().replace("-", "_"): value for key, value in table.items()})
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        unknown = first["type"] == "extra_forbidden"
        known = [*Config.model_fields, *(f"judge.{name}" for name in JudgeConfig.model_fields)]
        why = f"no such setting. {suggest(key, known)}" if unknown else first["msg"]
        raise UsageError(f"In [tool.tracemask] of {file}, {key}: {why}") from None
    for name, value in config:
        if isinstance(value, Path):
            setattr(config, name, file.parent / value.expanduser())
    return config
