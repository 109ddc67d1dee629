"""Reading `[tool.tracemask]` from the nearest pyproject.toml."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    ValidationError,
    create_model,
)

from tracemask._apps.casefiles import CaseFileSettings
from tracemask._audit.fail_on import FailOn
from tracemask._audit.settings import AuditSettings
from tracemask._cli.flags import written_as
from tracemask._compare.judge import Judge
from tracemask._monitor.settings import MonitorSettings
from tracemask._options import Option, options_of
from tracemask._trim.settings import TrimSettings
from tracemask._values.names import suggest
from tracemask_collector.errors import UsageError

_Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class JudgeConfig(BaseModel):
    """The settings under `[tool.tracemask.judge]`."""

    model_config = ConfigDict(extra="forbid")

    model: str | None = None
    url: str | None = None
    rubric: dict[str, str] | None = None
    weights: dict[str, float] | None = None

    def judge(self) -> Judge:
        return Judge(**self.model_dump(exclude_none=True))


class _Arguments(BaseModel):
    """The keys of `[tool.tracemask]` that no settings class declares."""

    model_config = ConfigDict(extra="forbid")

    store: Path | None = None
    inputs: Path | None = None
    judge: JudgeConfig = JudgeConfig()


def _key(declared: Option) -> Any:
    if declared.form == "prices":
        return dict[str, Annotated[list[NonNegativeFloat], Field(min_length=2, max_length=5)]], {}
    if declared.form == "count":
        return int | Literal["auto"] | None, None
    kind = written_as(declared)
    return (_Names if kind == list[str] else kind) | None, None


Config = create_model(
    "Config",
    __base__=_Arguments,
    **{
        name: _key(declared)
        for settings in (AuditSettings, TrimSettings, CaseFileSettings, FailOn, MonitorSettings)
        for name, declared in options_of(settings).items()
        if declared.in_file
    },
)


def load() -> BaseModel:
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
