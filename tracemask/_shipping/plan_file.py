"""The file that `trim --plan` writes and `apply` reads. It is data, and names no code to run."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    PositiveInt,
    TypeAdapter,
    field_validator,
)

from tracemask._interventions.caching import Cache, Move
from tracemask._interventions.cuts import (
    Brief,
    Clip,
    Effort,
    FirstInLists,
    FirstInPrompt,
    LastTurns,
    WithoutPassage,
    WithoutTool,
)
from tracemask._interventions.edits import First, Model
from tracemask._interventions.intervention import Edit
from tracemask._shipping.prompts import Template
from tracemask._values import content

_LARGEST = 5_000_000
EDITS: dict[str, type[Edit]] = {
    kind.__name__: kind
    for kind in (
        *(Model, Effort, Brief, Clip, Cache, Move, First),
        *(FirstInLists, FirstInPrompt, LastTurns, WithoutPassage, WithoutTool),
    )
}
"""The only edits that a file can ask for."""


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class EditOf(_Strict):
    """An edit to a step's requests or to its output."""

    step: str
    edit: str
    fields: dict[str, JsonValue]

    @classmethod
    def spelling(cls, step: str, edit: Edit) -> EditOf:
        fields = TypeAdapter(type(edit)).dump_python(edit, mode="json", exclude_defaults=True)
        return cls(step=step, edit=type(edit).__name__, fields=fields)

    def built(self) -> Edit:
        if self.edit not in EDITS:
            raise ValueError(f"{self.edit[:40]!r} is no edit")
        return TypeAdapter(EDITS[self.edit]).validate_python(self.fields)


class Stub(_Strict):
    """What a step returns without being run."""

    step: str
    gives: Literal["a value", "its input", "an empty reply", "a form"]
    value: JsonValue = None
    form: JsonValue = None
    """See `stand_ins`. It is used only once the step has itself returned the classes in it."""
    only_fills_gaps: bool = False
    argument: str | None = None
    """Of several, the one that is handed on."""
    is_awaited: bool = False

    @field_validator("value")
    @classmethod
    def _is_plain(cls, value: Any) -> Any:
        if any(isinstance(node, dict) and "$" in node for node in content.nodes(value)):
            raise ValueError("a value may name no class")
        return value


class Loop(_Strict):
    """The calls of a model step that play one part in a loop, and are not all to be made."""

    step: str
    openings: tuple[str, ...]
    """How messages start in their requests."""
    calls: PositiveInt
    """How many the model answers in a run. Later ones get the last reply again."""
    accumulates: bool
    """The app collects the replies, so later ones are empty instead."""
    longest: PositiveInt
    """The most in a tested run. Any more go to the model, or a loop that waits would never end."""


class PlannedCut(_Strict):
    """One cut, as the changes that make it."""

    kind: str
    component: str
    edits: list[EditOf] = Field(default_factory=list)
    stubs: list[Stub] = Field(default_factory=list)
    loops: list[Loop] = Field(default_factory=list)


class CutSet(_Strict):
    """Cuts that were confirmed together."""

    saving: float = 0
    """A share of the bill."""
    cuts: list[PlannedCut] = Field(default_factory=list)
    left_out: list[str] = Field(default_factory=list)
    """The plan's other cuts, each with the reason."""


class PlanFile(_Strict):
    """The cuts to make in one app, and the prompts that they were tested on."""

    format: Literal[1] = 1
    id: str
    entry: str | None
    """The app's function, as "module:name", if it is one."""
    root: str
    """The name of its traces' root."""
    plain: CutSet
    with_read_first: CutSet
    steps: dict[str, list[Template]]
    """By model step, the kinds of request that it sent."""

    @classmethod
    def read(cls, path: Path) -> PlanFile | None:
        """Return the plan in a file, or None if it is empty. Raises `OSError` or `ValueError`."""
        if path.stat().st_size > _LARGEST:
            raise ValueError(f"it is larger than {_LARGEST:,} bytes")
        text = path.read_text(encoding="utf-8-sig").strip()
        return None if text in ("", "{}", "[]", "null") else cls.model_validate_json(text)
