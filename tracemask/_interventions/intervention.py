"""An intervention is data: a component, and an edit to its output or to its model requests."""

from __future__ import annotations

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, field
from typing import ClassVar, Literal

from tracemask._interventions.outputs import Outputs
from tracemask._interventions.paraphrases import Paraphraser
from tracemask._llm.request import ModelRequest
from tracemask._tracing.runs import Frame
from tracemask._values.encoding import Tree

When = Literal["after", "instead", "in gaps"]


class Unmaskable(Exception):
    """The error for an edit that does not apply to a call. The message says why."""


@dataclass(frozen=True)
class Site:
    """The context of an output edit: the call in progress, and what an edit may draw on."""

    frame: Frame
    canonical: Callable[[Tree], str]
    """Gives the text by which two outputs are compared."""
    outputs: Outputs
    paraphraser: Paraphraser
    seed: str
    """The same in every replay of one input."""

    def is_chunks(self, output: Tree) -> bool:
        """Whether the output is the list of a stream's chunks."""
        return self.frame.form in ("stream", "async_stream") and isinstance(output, list)

    def others(self) -> Iterator[Tree]:
        """Iterate over this component's outputs in every trace, from a place that `seed` picks."""
        outputs = self.outputs.of(self.frame.span.name)
        start = zlib.crc32(self.seed.encode()) % max(len(outputs), 1)
        return (output.tree for output in outputs[start:] + outputs[:start])


SHORT_NAMES: dict[Edit, str] = {}
"""Edits that go by a name of their own, which stores and reports hold."""


@dataclass(frozen=True)
class Edit:
    """The base class of masks: a change to an output or to a model request.

    An edit is wholly described by its fields, so equal edits give equal trials.
    """

    usage: ClassVar[str | None] = None
    """How users write it with its parameter, such as "first(N)". None: it is the audit's own."""
    changes_no_token: ClassVar[bool] = False
    """The model reads the same with it, as with a cache mark. So stored replies still answer."""

    def __str__(self) -> str:
        word = type(self).__name__.lower()
        return SHORT_NAMES.get(self) or (f"{word}({astuple(self)[-1]})" if self.usage else word)


@dataclass(frozen=True)
class OutputEdit(Edit, ABC):
    """An edit to what a component returns."""

    when: When = field(default="after", kw_only=True)
    """after: the component runs first. instead: it does not, and `apply` gets what it recorded.

    in gaps: as instead, but in a graph's state the result sets only the keys that are missing.
    """
    is_for_its_models: ClassVar[bool] = False
    """It edits its models' replies, and not the component's output. So `mute` lets its code run."""

    def concerns(self, stored_input: str) -> bool:
        """Whether the edit applies to this call of its component."""
        return True

    @property
    def spares(self) -> int:
        """How many of the first calls that it concerns are left alone, in each run."""
        return 0

    @abstractmethod
    def apply(self, output: Tree, site: Site) -> Tree: ...


@dataclass(frozen=True)
class RequestEdit(Edit, ABC):
    """An edit to a model request.

    It applies to each call of a generating model that the component is, or makes.
    """

    @abstractmethod
    def apply(self, request: ModelRequest) -> ModelRequest: ...


@dataclass(frozen=True)
class Intervention:
    """An edit, with the name of the component that it applies to."""

    target: str
    edit: Edit

    def __str__(self) -> str:
        return f"{self.target}={self.edit}"
